"""Keys and streams derived from a secret: HKDF-SHA256, then AES-256-CTR."""

import msgspec
import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

_ZEROS = memoryview(bytes(1 << 18))


def derive(secret: bytes, *labels: str | bytes | int) -> bytes:
    return HKDF(SHA256(), 32, salt=b"fedvib", info=msgspec.msgpack.encode(labels)).derive(secret)


class Stream:
    """Each key is for one stream only, so the counter can start from zero."""

    def __init__(self, key: bytes) -> None:
        self._cipher = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    def read(self, count: int, dtype: str) -> NDArray:
        values = np.empty(count, dtype)
        target = values.data.cast("B")
        for start in range(0, len(target), len(_ZEROS)):
            part = target[start : start + len(_ZEROS)]
            self._cipher.update_into(_ZEROS[: len(part)], part)
        return values
