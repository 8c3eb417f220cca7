"""CPU time for one plant of five to tag, mask, encrypt, decrypt and check a value, against `phe`."""

import os
import time
from functools import reduce
from itertools import count
from statistics import median

import numpy as np
from phe import generate_paillier_keypair

from benchmarks.meters import median_s
from benchmarks.report import figure, parser_for
from protocol.ciphers import adder_for
from protocol.secure_sum import Seat, SecureSum
from tests.toy import Parties

PLANTS, DIGEST, COHORT = 5, bytes(32), bytes(32)


def ours(size):
    parties = Parties(PLANTS)
    job = parties.opened(parties.start(size=size, cipher="paillier"))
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
    secure, rounds = SecureSum(parties.opened(parties.start(size=size, cipher="paillier"))), count()

    def seal():
        return secure.seal(np.ones(size, np.float32), 32, 1.0, next(rounds), DIGEST, seat)

    return median_s(seal, 20, time.process_time), len(seal())


def peer(values=50):
    public, private = generate_paillier_keypair(n_length=3072)
    began = time.process_time()
    for value in np.random.default_rng(0).normal(size=values).tolist():
        assert abs(private.decrypt(public.encrypt(value)) - value) < 1e-9
    return (time.process_time() - began) / values


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--values", type=int, nargs="+", default=[1000, 10_000, 100_000])
    sizes, phe_s = parser.parse_args().values, peer()
    for size in sizes:
        seconds, wire = ours(size)
        note = f"{wire:.2f} B a value"
        figure(
            f"Paillier at 3072 bits, {size:,} values", 1e6 * seconds, "µs a value", ("phe", 1e6 * phe_s), note
        )


if __name__ == "__main__":
    main()
