"""Paillier with randomisers from small secret subgroups (Paillier 1999, section 6).

p = 2au + 1 and q = 2bv + 1, with secret 256-bit primes a and b. A randomiser has order a mod p² and b mod q².
It is a power of one fixed base for each, so encrypting is a walk through a table. Decrypting is the same
walk for whoever knows the exponents, as the members of a job do for a sum.
"""

import secrets
from functools import cached_property
from typing import Any, Self

import gmpy2
import msgspec
from gmpy2 import mpz
from phe import PaillierPrivateKey, PaillierPublicKey

from protocol.errors import ProtocolError

KEY_BITS = 3072
ORDER_BITS = 256

Big = Any  # gmpy2.mpz, whose arithmetic has no usable annotations


def _to_bytes(number: Big) -> bytes:
    return number.to_bytes((number.bit_length() + 7) // 8, "big")


class Factor(msgspec.Struct, frozen=True, array_like=True):
    prime: bytes
    order: bytes
    base: bytes
    """Of exactly that order, mod the prime's square."""

    @classmethod
    def generate(cls, bits: int) -> Self:
        order = gmpy2.next_prime(secrets.randbits(ORDER_BITS - 1) | 1 << (ORDER_BITS - 1))
        # With its top two bits set, the product of two such primes has all of its bits.
        low, high = (3 << (bits - 2)) // (2 * order) + 1, (1 << bits) // (2 * order)
        prime = base = mpz(1)
        while not gmpy2.is_prime(prime, 40):
            prime = 2 * order * (low + secrets.randbelow(int(high - low))) + 1
        while base <= 1:
            base = pow(mpz(secrets.randbelow(int(prime**2))), prime * (prime - 1) // order, prime**2)
        return cls(*map(_to_bytes, (prime, order, base)))


def modulus_of(factors: tuple[Factor, Factor]) -> Big:
    return mpz.from_bytes(factors[0].prime) * mpz.from_bytes(factors[1].prime)


def generate_factors() -> tuple[Factor, Factor]:
    while True:
        p, q = Factor.generate(KEY_BITS // 2), Factor.generate(KEY_BITS // 2)
        n = modulus_of((p, q))
        if p.order != q.order and all((n - 1) % mpz.from_bytes(factor.order) for factor in (p, q)):
            return p, q


class _Half:
    """The work mod one prime's square."""

    def __init__(self, factor: Factor, n: Big) -> None:
        self.prime: Big = mpz.from_bytes(factor.prime)
        self.square = self.prime**2
        self._order, self._base = mpz.from_bytes(factor.order), mpz.from_bytes(factor.base)
        self._cofactor = n // self.prime
        self._undo = gmpy2.invert(self._cofactor, self.prime)

    @cached_property
    def _table(self) -> list[list[Big]]:
        """Row i holds base^(d · 256^i) for each byte d."""
        rows, power = [], self._base
        for _ in range(ORDER_BITS // 8):
            row = [mpz(1)]
            for _ in range(256):
                row.append(row[-1] * power % self.square)
            power = row.pop()
            rows.append(row)
        return rows

    def encrypt(self, plaintext: Big, exponent: Big) -> Big:
        power = 1 + plaintext % self.prime * self._cofactor % self.prime * self.prime  # (1 + n)^m
        return self._times_base(power, exponent)

    def decrypt(self, ciphertext: Big, exponent: Big) -> tuple[Big, bool]:
        # c · base^−e = 1 + m·n mod p²
        multiple, rest = divmod(self._times_base(ciphertext % self.square, -exponent), self.prime)
        return multiple * self._undo % self.prime, rest == 1

    def _times_base(self, value: Big, exponent: Big) -> Big:
        square, digits = self.square, (exponent % self._order).to_bytes(ORDER_BITS // 8, "little")
        for row, digit in zip(self._table, digits, strict=True):
            value = value * row[digit] % square
        return value


class PrivateKey:
    def __init__(self, factors: tuple[Factor, Factor]) -> None:
        p, q = (int.from_bytes(factor.prime) for factor in factors)
        self.phe = PaillierPrivateKey(PaillierPublicKey(p * q), p, q)
        self.n: Big = mpz(self.phe.public_key.n)
        self._p, self._q = (_Half(factor, self.n) for factor in factors)
        self._join_primes = gmpy2.invert(self._p.prime, self._q.prime)
        self._join_squares = gmpy2.invert(self._p.square, self._q.square)

    def encrypt(self, plaintext: Big, exponent_p: Big, exponent_q: Big) -> Big:
        """To all who lack this key, the exponents must look fresh, independent and uniform."""
        low, high = self._p.encrypt(plaintext, exponent_p), self._q.encrypt(plaintext, exponent_q)
        return low + (high - low) * self._join_squares % self._q.square * self._p.square

    def decrypt(self, ciphertext: Big, exponent_p: Big, exponent_q: Big) -> Big:
        """For a product of ciphertexts, the exponents are the sums of theirs."""
        low, low_fits = self._p.decrypt(ciphertext, exponent_p)
        high, high_fits = self._q.decrypt(ciphertext, exponent_q)
        if not (low_fits and high_fits):
            raise ProtocolError("the sum was altered, or its masks did not cancel")
        return low + (high - low) * self._join_primes % self._q.prime * self._p.prime
