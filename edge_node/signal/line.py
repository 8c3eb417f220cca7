"""A line of the envelope spectrum, as diagnoses show it and cases keep it."""

import msgspec


class Line(msgspec.Struct, frozen=True):
    name: str
    frequency_hz: float  # where it was found, which may be a few percent from where the stated speed puts it
    db: float  # above the local floor
