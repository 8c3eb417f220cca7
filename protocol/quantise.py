"""Floats to slots that N plants can add without overflow, and back."""

import numpy as np
from numpy.typing import NDArray

from protocol.terms import Terms

BLOCK = 1 << 15
"""Values to work on at a time, so that the passes over a large model stay in the processor's cache."""

Slots = NDArray[np.uint32]
Scale = float | NDArray
"""u: 1 for gradients, and max(1, |global value|) for weight changes."""


class Quantiser:
    def __init__(self, terms: Terms, members: int) -> None:
        self._clip, self._max_weight = terms.clip, terms.max_weight
        self.limit = ((1 << (terms.slot_bits(members) - 1)) - 1) // members  # L
        self._mean = np.empty(terms.size)  # reused, since fresh memory costs more than the arithmetic

    def encode(self, values: NDArray, scale: Scale, weight: int, slots: Slots) -> float:
        """Fill `slots` with q + L, q = rint(clip(v/u, −C, C) · (w/W) · L/C). Returns the share clipped."""
        gain = weight / self._max_weight * self.limit / self._clip
        scales, clipped = np.broadcast_to(scale, values.shape), 0
        for start in range(0, len(values), BLOCK):
            part = slice(start, start + BLOCK)
            block = np.divide(values[part], scales[part], dtype=np.float64)
            if block.max() > self._clip or block.min() < -self._clip:
                clipped += int(np.count_nonzero(np.abs(block) > self._clip))
                block.clip(-self._clip, self._clip, out=block)
            block *= gain
            np.rint(block, out=block)
            block += self.limit
            slots[part] = block
        return clipped / len(values)

    def mean(self, slots: Slots, scale: Scale, plants: int, weight: int) -> NDArray[np.float64]:
        """The weighted mean over `plants`, whose weights add up to `weight`. Valid until the next."""
        mean = np.subtract(slots, plants * self.limit, out=self._mean, dtype=np.float64)
        mean *= self._clip * self._max_weight / (self.limit * weight)
        mean *= scale
        return mean
