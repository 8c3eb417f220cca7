import secrets
from functools import cache, reduce
from unittest.mock import Mock

import numpy as np
import pytest
from gmpy2 import is_prime, mpz
from hypothesis import given, settings
from hypothesis import strategies as st

from protocol.ciphers import adder_for
from protocol.errors import ProtocolError
from protocol.paillier import PrivateKey
from protocol.quantise import Quantiser
from protocol.secure_sum import Seat, SecureSum
from protocol.terms import Terms
from tests.toy import Parties

SIZE, DIGEST, COHORT = 400, b"d" * 32, b"c" * 32
BOTH = pytest.mark.parametrize("cipher", ["paillier", "aes"])


@cache
def setting(cipher):
    parties = Parties(5)
    job = parties.opened(parties.start(size=SIZE, cipher=cipher))
    return job, SecureSum(job), adder_for(job.public.terms, 5, job.public.modulus)


def seal(cipher, updates, weights=(32,) * 5, scale=1.0, round_=1):
    seats = [
        Seat(COHORT, i, [bytes([min(i, j), max(i, j)]) * 16 for j in range(5) if j != i]) for i in range(5)
    ]
    return [
        setting(cipher)[1].seal(update, weight, scale, round_, DIGEST, seat)
        for update, weight, seat in zip(updates, weights, seats, strict=True)
    ]


def add(cipher, uploads):
    adder = setting(cipher)[2]
    return adder.dump(reduce(adder.add, map(adder.parse, uploads)))


def open_sum(cipher, data, scale=1.0, round_=1, digest=DIGEST, cohorts=((COHORT, 5),)):
    return setting(cipher)[1].open(data, scale, round_, digest, cohorts)


def updates(seed=0):
    return np.random.default_rng(seed).normal(size=(5, SIZE)).astype(np.float32)


@BOTH
def test_the_sum_is_the_weighted_mean(cipher):
    weights, scale = (32, 1, 7, 20, 32), np.linspace(1, 50, SIZE)
    values = updates() * scale
    mean = open_sum(cipher, add(cipher, seal(cipher, values, weights, scale)), scale)
    assert (mean.weight, mean.clipped_share) == (92, 0)
    assert np.abs((mean.values - np.average(values, 0, weights)) / scale).max() < 1e-4


@BOTH
@pytest.mark.parametrize("extreme", [8, 1e6, np.finfo(np.float32).max])
def test_extreme_values_cannot_overflow_a_slot(cipher, extreme):
    signs = np.resize([1, 1, -1, 1, -1, -1, 0], SIZE)
    mean = open_sum(cipher, add(cipher, seal(cipher, np.float32(extreme) * np.float32([signs] * 5))))
    np.testing.assert_allclose(mean.values, 8 * signs, atol=1e-9)
    assert mean.clipped_share == pytest.approx(np.mean(signs != 0) * (extreme > 8), abs=1e-4)


@given(
    st.integers(1, 2000), st.integers(17, 32), st.integers(1, 2**32 - 1), st.floats(width=32, allow_nan=False)
)
def test_no_number_of_plants_overflows(members, precision_bits, weight, value):
    terms = Terms(size=1, steps=1, max_weight=weight, precision_bits=precision_bits)
    slots = np.zeros(1, np.uint32)
    Quantiser(terms, members).encode(np.float32([value]), 1.0, weight, slots)
    assert int(slots[0]) * members < 2 ** terms.slot_bits(members)
    assert 0xFFFF * members < 2 ** terms.slot_bits(members)


def test_phe_opens_our_ciphertexts():
    key = PrivateKey(setting("paillier")[0].factors)
    assert key.phe.public_key.n.bit_length() == 3072
    for plaintext in (0, 1, 2**3000 + 12345, int(key.n) - 1):
        exponents = mpz(secrets.randbits(384)), -mpz(secrets.randbits(384))
        ciphertext = key.encrypt(plaintext, *exponents)
        assert key.phe.raw_decrypt(int(ciphertext)) == key.decrypt(ciphertext, *exponents) == plaintext


def test_every_randomiser_is_fresh_even_in_the_sum():
    job, _, adder = setting("paillier")
    randomisers = []
    for round_ in (1, 2):
        uploads = seal("paillier", np.zeros((5, SIZE)), round_=round_)
        ciphertexts = [c for data in (*uploads, add("paillier", uploads)) for c in adder.parse(data)]
        randomisers += [c % mpz.from_bytes(factor.prime) for c in ciphertexts for factor in job.factors]
    assert len({1, *randomisers}) == 1 + 2 * 6 * adder.plaintexts * 2


def test_the_key_has_the_stated_structure():
    factors = setting("paillier")[0].factors
    n = PrivateKey(factors).n
    for factor in factors:
        prime, order, base = map(mpz.from_bytes, (factor.prime, factor.order, factor.base))
        assert is_prime(order) and order.bit_length() == 256 and (prime - 1) % (2 * order) == 0
        assert (n - 1) % order and base != 1 and pow(base, order, prime**2) == 1


def looks_uniform(data):
    counts = np.bincount(np.frombuffer(data, np.uint8), minlength=256)
    return ((counts - counts.mean()) ** 2 / counts.mean()).sum() < 450  # χ² with 255 degrees: 1 in 10¹²


def plaintexts(data):
    job, _, adder = setting("paillier")
    key = PrivateKey(job.factors)
    return b"".join(key.phe.raw_decrypt(int(c)).to_bytes(384, "little")[:370] for c in adder.parse(data))


def test_one_upload_is_noise_even_with_the_private_key():
    silence = np.zeros((5, SIZE))
    uploads = seal("paillier", silence)
    assert all(looks_uniform(plaintexts(upload)) for upload in uploads)
    assert looks_uniform(plaintexts(add("paillier", uploads[:4])))
    assert not looks_uniform(plaintexts(add("paillier", uploads)))
    assert plaintexts(uploads[0])[:16] != plaintexts(seal("paillier", silence, round_=2)[0])[:16]


@BOTH
def test_equal_pair_secrets_do_not_cancel_within_one_upload(cipher):
    """They are equal when a member signs another's public mask key as its own."""
    upload = setting(cipher)[1].seal(np.zeros(SIZE), 32, 1.0, 1, DIGEST, Seat(COHORT, 1, [b"s" * 32] * 2))
    assert looks_uniform(plaintexts(upload) if cipher == "paillier" else upload)


def test_under_aes_the_aggregator_sees_noise_even_in_the_sum():
    uploads = seal("aes", np.zeros((5, SIZE)))
    assert all(map(looks_uniform, [*uploads, add("aes", uploads)]))


@BOTH
@settings(max_examples=25)
@given(bit=st.integers(0, 8 * 4 * SIZE))
def test_a_flipped_bit_is_refused(cipher, bit):
    data = bytearray(add(cipher, seal(cipher, updates())))
    data[bit // 8] ^= 1 << bit % 8
    with pytest.raises(ProtocolError, match="altered"):
        open_sum(cipher, bytes(data))


@pytest.mark.parametrize("slot", [0, 100, SIZE % 153, SIZE % 153 + 3])  # values, the weight and a tag
def test_a_sum_shifted_under_the_encryption_is_refused(slot):
    job, _, adder = setting("paillier")
    n, total = mpz.from_bytes(job.public.modulus), adder.parse(add("paillier", seal("paillier", updates())))
    total[-1] = total[-1] * (1 + (1 << 20 * slot) * n) % n**2  # needs only the public key
    with pytest.raises(ProtocolError, match="altered"):
        open_sum("paillier", adder.dump(total))


@pytest.mark.parametrize("shift", [1, 2**3060, -(2**3060)], ids=["in range", "above", "below"])
def test_a_shifted_sum_is_refused_after_the_same_work_wherever_it_lands(shift, monkeypatch):
    """A quicker refusal of a plaintext that is out of range would tell the aggregator how large it is."""
    job, secure, adder = setting("paillier")
    n, total = mpz.from_bytes(job.public.modulus), adder.parse(add("paillier", seal("paillier", updates())))
    total[0] = total[0] * (1 + shift * n) % n**2
    monkeypatch.setattr(secure, "_products", products := Mock(wraps=secure._products))
    with pytest.raises(ProtocolError, match="altered"):
        open_sum("paillier", adder.dump(total))
    products.assert_called_once()


@BOTH
def test_only_the_whole_cohort_in_its_own_round_opens(cipher):
    uploads = seal(cipher, updates())
    whole = add(cipher, uploads)
    for data, claims in [
        (add(cipher, uploads[:4]), {"cohorts": [(COHORT, 4)]}),
        (add(cipher, uploads * 2), {}),
        (add(cipher, uploads * 2), {"cohorts": [(COHORT, 5)] * 2}),
        (whole, {"cohorts": []}),
        (whole, {"round_": 2}),
        (whole, {"digest": b"e" * 32}),
        (whole[:-1], {}),
    ]:
        with pytest.raises(ProtocolError):
            open_sum(cipher, data, **claims)


def test_at_most_six_bytes_a_value():
    modulus = setting("paillier")[0].public.modulus
    assert adder_for(Terms(size=10_000, steps=1, max_weight=32), 5, modulus).upload_bytes == 66 * 768
