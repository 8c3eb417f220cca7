"""The part of a job that everyone may read, the aggregator too."""

import math
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from protocol.identity import Name

CipherName = Literal["paillier", "aes", "none"]
CIPHERS = ("paillier", "aes", "none")
MAX_VALUES = 60_000_000

TRAILER = 11
"""Slots after the update, 16 bits each: the weight (2), the clipped share (1) and two tags (4 each)."""


class Terms(msgspec.Struct, frozen=True, kw_only=True):
    size: Annotated[int, Meta(ge=1, le=MAX_VALUES)]
    """Values in an update."""
    steps: Annotated[int, Meta(ge=0)]
    """Sums to apply. A job with none only stops the job before it."""
    max_weight: Annotated[int, Meta(ge=1, lt=1 << 32)]
    """W: a plant's batch or sample count counts up to this."""
    cipher: CipherName = "paillier"
    clip: Annotated[float, Meta(gt=0, le=1e6)] = 8.0
    precision_bits: Annotated[int, Meta(ge=17, le=32)] = 17
    """A Paillier slot has these, and ⌈log₂ N⌉ more to add N plants in, up to 32."""
    min_cohort: Annotated[int, Meta(ge=1)] = 3
    fixed_cohorts: tuple[tuple[Name, ...], ...] | None = None
    """If given, a round has just these cohorts, and waits for all of them."""
    deadline_s: Annotated[float, Meta(gt=0, le=86_400)] = 600.0
    heartbeat_s: Annotated[float, Meta(gt=0, le=3600)] = 1.0
    checkpoint_every: Annotated[int, Meta(ge=1)] = 10

    @property
    def silence_s(self) -> float:
        """A plant unheard for this long is taken to be gone. It is silent while it encrypts."""
        crypto_s = self.size * (1e-4 if self.cipher == "paillier" else 5e-6)
        return max(3 * self.heartbeat_s, min(self.deadline_s, 15 * self.heartbeat_s + crypto_s))

    def slot_bits(self, members: int) -> int:
        if self.cipher != "paillier":
            return 32
        return min(32, self.precision_bits + math.ceil(math.log2(members)))


def heartbeat_for(members: int) -> float:
    """So that the aggregator hears no more than a hundred heartbeats a second."""
    return max(1.0, members / 100)
