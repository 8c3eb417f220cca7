"""The `[federation]` table of a gateway's config."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from protocol.broker import Broker
from protocol.files import Settings


class Membership(Settings, frozen=True):
    broker: Broker
    """The federation's broker. Waveforms, labels and diagnoses never go there."""
    folder: Path
    """This plant's keys, the member list that its operator approved, and its audit log."""
    min_cohort: Annotated[int, Meta(ge=2)] = 3
    """The fewest plants to be summed with. With 2, the sum gives each the other's update."""
    allow_unencrypted: bool = False
    """Accept jobs with cipher `none`, whose updates anyone on the broker can read."""
    seed: int | None = None
    """For drawing batches, in experiments. Keys and masks never come from it."""
    keep_states: Annotated[int, Meta(ge=0)] = 0
    """How many evenly spaced model states of a job to keep, for a training curve."""

    def __post_init__(self) -> None:
        self.broker.require_tls()
