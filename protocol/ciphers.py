"""How slots are masked and encrypted, and how the aggregator adds the results without any secret."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from gmpy2 import f_mod_2exp, mpz
from numpy.typing import NDArray

from protocol.errors import ProtocolError
from protocol.keystream import Stream, derive
from protocol.paillier import KEY_BITS, ORDER_BITS, Big, PrivateKey
from protocol.quantise import BLOCK, Slots
from protocol.terms import TRAILER, Terms


class Mask(NamedTuple):
    key: bytes
    added: bool


class Adder(Protocol):
    """What can be done with no key."""

    upload_bytes: int

    def parse(self, data: bytes) -> Any: ...
    def add(self, total: Any, addend: Any) -> Any: ...
    def dump(self, total: Any) -> bytes: ...


class ArrayAdder:
    def __init__(self, count: int, wire: str, total: str) -> None:
        self.upload_bytes, self._wire, self._total = 4 * count, wire, total

    def parse(self, data: bytes) -> NDArray:
        _check_length(data, self.upload_bytes)
        return np.frombuffer(data, self._wire)

    def add(self, total: NDArray, addend: NDArray) -> NDArray:
        return np.add(total, addend, out=total if total.flags.writeable else None, dtype=self._total)

    def dump(self, total: NDArray) -> bytes:
        return total.astype(self._wire, copy=False).tobytes()


class PaillierAdder:
    def __init__(self, count: int, slot_bits: int, n: Big) -> None:
        self.count, self.slot_bits = count, slot_bits
        self.slots_each = (n.bit_length() - 1) // slot_bits
        self.plaintexts = -(-count // self.slots_each)
        self._square = n * n
        self._width = (self._square.bit_length() + 7) // 8
        self.upload_bytes = self.plaintexts * self._width

    def parse(self, data: bytes) -> list[Big]:
        _check_length(data, self.upload_bytes)
        return _numbers(data, self._width)

    def add(self, total: list[Big], addend: list[Big]) -> list[Big]:
        return [a * b % self._square for a, b in zip(total, addend, strict=True)]

    def dump(self, total: list[Big]) -> bytes:
        return b"".join(number.to_bytes(self._width, "little") for number in total)


def adder_for(terms: Terms, members: int, modulus: bytes) -> Any:
    if terms.cipher == "paillier":
        return PaillierAdder(terms.size + TRAILER, terms.slot_bits(members), mpz.from_bytes(modulus))
    if terms.cipher == "aes":
        return ArrayAdder(terms.size + TRAILER, "<u4", "uint32")
    return ArrayAdder(terms.size + 1, "<f4", "float64")


class PaillierCipher:
    """Slots packed into plaintexts, masked mod n, and encrypted.

    The randomisers' exponents come from the masks too, so in a whole cohort's sum only the pad's are left.
    """

    def __init__(self, adder: PaillierAdder, key: PrivateKey) -> None:
        self._adder, self._key = adder, key
        self._packed_bits = adder.slots_each * adder.slot_bits
        self._packed_bytes = (self._packed_bits + 7) // 8

    def encrypt(self, slots: Slots, masks: Sequence[Mask], pads: Sequence[bytes]) -> bytes:
        plaintexts = _add_streams(self._pack(slots), KEY_BITS, masks, "plaintexts")
        exponents = self._exponents([*masks, *(Mask(pad, added=True) for pad in pads)])
        return self._adder.dump(list(map(self._key.encrypt, plaintexts, *exponents)))

    def decrypt(self, data: bytes, pads: Sequence[bytes]) -> tuple[Slots, bool]:
        """The slots, and whether they are all that the plaintexts hold."""
        exponents = self._exponents([Mask(pad, added=True) for pad in pads])
        plaintexts = list(map(self._key.decrypt, self._adder.parse(data), *exponents))
        packed = [f_mod_2exp(plaintext, self._packed_bits) for plaintext in plaintexts]
        return self._unpack(packed), sum(packed) == sum(plaintexts)

    def _exponents(self, masks: Sequence[Mask]) -> tuple[list[Big], list[Big]]:
        both = _add_streams([mpz(0)] * 2 * self._adder.plaintexts, ORDER_BITS, masks, "exponents")
        return both[::2], both[1::2]

    def _pack(self, slots: Slots) -> list[Big]:
        adder = self._adder
        grid = np.zeros((adder.plaintexts, adder.slots_each), "<u4")
        grid.flat[: adder.count] = slots
        bits = np.unpackbits(grid.view("u1"), bitorder="little").reshape(-1, 32)[:, : adder.slot_bits]
        packed = np.packbits(bits.reshape(adder.plaintexts, -1), axis=1, bitorder="little")
        return _numbers(packed.tobytes(), self._packed_bytes)

    def _unpack(self, plaintexts: list[Big]) -> Slots:
        adder = self._adder
        data = b"".join(plaintext.to_bytes(self._packed_bytes, "little") for plaintext in plaintexts)
        rows = np.unpackbits(np.frombuffer(data, "u1"), bitorder="little").reshape(adder.plaintexts, -1)
        bits = np.zeros((adder.plaintexts * adder.slots_each, 32), "u1")
        bits[:, : adder.slot_bits] = rows[:, : self._packed_bits].reshape(-1, adder.slot_bits)
        return np.packbits(bits, bitorder="little").view("<u4")[: adder.count]


class AesCipher:
    """Masks mod 2³². One member of each cohort adds a pad that only members can take off."""

    def __init__(self, adder: ArrayAdder) -> None:
        self._adder = adder

    def encrypt(self, slots: Slots, masks: Sequence[Mask], pads: Sequence[bytes]) -> bytes:
        return self._adder.dump(_apply(slots, [*masks, *(Mask(pad, added=True) for pad in pads)]))

    def decrypt(self, data: bytes, pads: Sequence[bytes]) -> tuple[Slots, bool]:
        return _apply(self._adder.parse(data).copy(), [Mask(pad, added=False) for pad in pads]), True


def _apply(slots: Slots, masks: Sequence[Mask]) -> Slots:
    streams = [(Stream(mask.key), np.add if mask.added else np.subtract) for mask in masks]
    for start in range(0, len(slots), BLOCK):
        block = slots[start : start + BLOCK]
        for stream, combine in streams:
            combine(block, stream.read(len(block), "<u4"), out=block)
    return slots


def _add_streams(numbers: list[Big], bits: int, masks: Sequence[Mask], purpose: str) -> list[Big]:
    width = (bits + 128) // 8  # 128 spare bits make a mask uniform for any modulus of that size
    for mask in masks:
        stream = Stream(derive(mask.key, purpose)).read(width * len(numbers), "u1")
        numbers = list(
            map(operator.add if mask.added else operator.sub, numbers, _numbers(stream.tobytes(), width))
        )
    return numbers


def _numbers(data: bytes, width: int) -> list[Big]:
    return [mpz.from_bytes(data[start : start + width], "little") for start in range(0, len(data), width)]


def _check_length(data: bytes, wanted: int) -> None:
    if len(data) != wanted:
        raise ProtocolError(f"{len(data)} bytes of ciphertext where the job has {wanted}")
