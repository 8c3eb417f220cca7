"""CPU time for one plant of five to tag, mask, encrypt, decrypt and check a value, against `phe`."""

import argparse
import os
import time
from functools import reduce
from statistics import median

import numpy as np
from phe import generate_paillier_keypair

from protocol.ciphers import adder_for
from protocol.secure_sum import Seat, SecureSum
from tests.toy import Parties

PLANTS, DIGEST, COHORT = 5, bytes(32), bytes(32)


def ours(cipher, size):
    parties = Parties(PLANTS)
    job = parties.opened(parties.start(size=size, cipher=cipher))
    secure, adder = SecureSum(job), adder_for(job.public.terms, PLANTS, job.public.modulus)
    pairs = {frozenset((i, j)): os.urandom(32) for i in range(PLANTS) for j in range(i)}
    seats = [
        Seat(COHORT, i, [pairs[frozenset((i, j))] for j in range(PLANTS) if j != i]) for i in range(PLANTS)
    ]
    values, seconds = np.random.default_rng(0).normal(size=size).astype(np.float32), []
    for round_ in range(5):
        began = time.process_time()
        uploads = [secure.seal(values, 32, 1.0, round_, DIGEST, seat) for seat in seats]
        sealing = (time.process_time() - began) / PLANTS
        total = adder.dump(reduce(adder.add, map(adder.parse, uploads)))
        began = time.process_time()
        mean = secure.open(total, 1.0, round_, DIGEST, [(COHORT, PLANTS)])
        seconds.append(sealing + time.process_time() - began)
        assert np.abs(mean.values - values).max() < 1e-4
    return median(seconds) / size, len(uploads[0]) / size


def sealing_s(members, size):
    """The CPU time and bytes of one Paillier upload in a federation of that many."""
    parties, seat = Parties(members), Seat(COHORT, 1, [os.urandom(32)] * (PLANTS - 1))
    secure, seconds = SecureSum(parties.opened(parties.start(size=size, cipher="paillier"))), []
    for round_ in range(20):
        began = time.process_time()
        upload = secure.seal(np.ones(size, np.float32), 32, 1.0, round_, DIGEST, seat)
        seconds.append(time.process_time() - began)
    return median(seconds), len(upload)


def peer(count=50):
    public, private = generate_paillier_keypair(n_length=3072)
    began = time.process_time()
    for value in np.random.default_rng(0).normal(size=count).tolist():
        assert abs(private.decrypt(public.encrypt(value)) - value) < 1e-9
    return (time.process_time() - began) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", type=int, nargs="+", default=[1000, 10_000, 100_000])
    sizes, phe_s = parser.parse_args().values, peer()
    print(f"phe with gmpy2, 3072 bits: {1e6 * phe_s:,.0f} µs and 768 bytes a value")
    for size in sizes:
        seconds, wire = ours("paillier", size)
        print(f"paillier, {size:,} values: {1e6 * seconds:.2f} µs and {wire:.2f} bytes a value, ", end="")
        print(f"{phe_s / seconds:,.0f} times as fast as phe")


if __name__ == "__main__":
    main()
