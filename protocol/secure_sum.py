"""A plant's side of the sum: quantise, append weight and tags, mask, encrypt; then open and check."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from protocol.ciphers import AesCipher, Mask, PaillierCipher, adder_for
from protocol.errors import ProtocolError
from protocol.jobs import MemberJob
from protocol.keystream import Stream, derive
from protocol.paillier import PrivateKey
from protocol.quantise import BLOCK, Quantiser, Scale, Slots
from protocol.terms import TRAILER

_TAGS = 8  # the trailer's last slots

_key = lru_cache(1)(PrivateKey)  # simulated plants in one process share its tables


class Seat(NamedTuple):
    """A plant's place in a cohort."""

    cohort: bytes
    """A hash of the members and their mask keys."""
    position: int
    pair_secrets: Sequence[bytes]
    """One for each other member, in order."""

    def masks(self, context: bytes) -> list[Mask]:
        # Each is bound to its pair's positions. Otherwise a member who signed another's public key as its
        # own would give a third plant two equal masks, which cancel and leave that plant's upload bare.
        others = (other for other in range(len(self.pair_secrets) + 1) if other != self.position)
        return [
            Mask(derive(secret, "mask", context, *sorted((self.position, other))), other > self.position)
            for other, secret in zip(others, self.pair_secrets, strict=True)
        ]


class Mean(NamedTuple):
    values: NDArray[np.float64]
    weight: int
    clipped_share: float


class SecureSum:
    def __init__(self, job: MemberJob) -> None:
        public, self._job = job.public, job
        self._size, self._members = public.terms.size, len(public.roster.members)
        self._quantiser = Quantiser(public.terms, self._members)
        adder = adder_for(public.terms, self._members, public.modulus)
        self._cipher = PaillierCipher(adder, _key(job.factors)) if job.factors else AesCipher(adder)

    def seal(
        self, values: NDArray, weight: int, scale: Scale, round_: int, digest: bytes, seat: Seat
    ) -> bytes:
        context = self._context(round_, digest, seat.cohort)
        slots = np.empty(self._size + TRAILER, np.uint32)
        clipped = self._quantiser.encode(values, scale, weight, slots[: self._size])
        slots[self._size : -_TAGS] = weight & 0xFFFF, weight >> 16, np.ceil(clipped * 0xFFFF)
        tags = self._products(slots, round_) + self._offsets(context, seat.position + 1)[-1]
        slots[-_TAGS:] = tags.astype("<u8").view("<u2")
        pads = [self._pad(context)] if seat.position == 0 else []
        return self._cipher.encrypt(slots, seat.masks(context), pads)

    def open(
        self, data: bytes, scale: Scale, round_: int, digest: bytes, cohorts: Sequence[tuple[bytes, int]]
    ) -> Mean:
        """Refuses all but the true sum of those whole cohorts, made in that round from that model state."""
        sizes = {self._context(round_, digest, cohort): size for cohort, size in cohorts}
        plants = sum(sizes.values())
        if not 0 < len(cohorts) == len(sizes) <= plants <= self._members:
            raise ProtocolError("the sum repeats a cohort, or has more plants than the job")
        slots, in_range = self._cipher.decrypt(data, list(map(self._pad, sizes)))
        expected = self._products(slots, round_)
        for context, size in sizes.items():
            expected += self._offsets(context, size).sum(axis=0)
        tags = slots[-_TAGS:].astype(np.uint64).reshape(2, 4) @ (1 << np.arange(0, 64, 16, dtype=np.uint64))
        low, high, clipped = map(int, slots[self._size : -_TAGS])
        weight = low + (high << 16)
        # One refusal, after all the work: an earlier one for a plaintext out of range would let the
        # aggregator find a sum's size by shifting it and timing the answer.
        if not (np.array_equal(tags, expected) & in_range and weight):
            raise ProtocolError("the sum was altered, or its masks did not cancel")
        mean = self._quantiser.mean(slots[: self._size], scale, plants, weight)
        return Mean(mean, weight, clipped / 0xFFFF / plants)

    def _context(self, round_: int, digest: bytes, cohort: bytes) -> bytes:
        return hashlib.sha256(msgspec.msgpack.encode((self._job.id, round_, digest, cohort))).digest()

    def _pad(self, context: bytes) -> bytes:
        """What a cohort's first member adds to the masks, and every member can take off the sum."""
        return derive(self._job.secret, "pad", context)

    def _products(self, slots: Slots, round_: int) -> NDArray[np.uint64]:
        """⟨r, q⟩ mod 2⁶⁴, for each of the two tags."""
        stream, tagged = Stream(derive(self._job.secret, "tag", round_)), slots[:-_TAGS]
        products = np.zeros(2, np.uint64)
        for start in range(0, len(tagged), BLOCK):
            block = tagged[start : start + BLOCK].astype(np.uint64)
            products += np.einsum("ij,j->i", stream.read(2 * len(block), "<u8").reshape(2, -1), block)
        return products

    def _offsets(self, context: bytes, plants: int) -> NDArray[np.uint64]:
        """s, for each tag of a cohort's first `plants` members."""
        return Stream(derive(self._job.secret, "offset", context)).read(2 * plants, "<u8").reshape(plants, 2)


class PlainSum:
    """Cipher `none`: weighted floats in the clear, to measure what the secure sum costs."""

    def __init__(self, job: MemberJob) -> None:
        self._adder = adder_for(job.public.terms, len(job.public.roster.members), b"")

    def seal(self, values: NDArray, weight: int, *_: object) -> bytes:
        return self._adder.dump(np.append(values * np.float32(weight), np.float32(weight)))

    def open(self, data: bytes, *_: object) -> Mean:
        total = self._adder.parse(data).astype(np.float64)
        if not (np.isfinite(total).all() and total[-1] >= 1):
            raise ProtocolError("the sum is not finite, or has no weight")
        return Mean(total[:-1] / total[-1], int(total[-1]), 0.0)
