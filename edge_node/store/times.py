"""Times as people type and read them."""

import re
from datetime import UTC, datetime, timedelta

from protocol.errors import InputError

_UNIT_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def parse_time(text: str, now_ns: int, *, ahead: bool = False) -> int:
    """`now`, ISO 8601 (local time if it has no offset), or a span such as `30d`: ago, or `ahead` from now."""
    text = text.strip()
    if text == "now":
        return now_ns
    if span := re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?([smhdw])", text):
        return now_ns + (1 if ahead else -1) * round(float(span[1]) * _UNIT_S[span[2]] * 1e9)
    try:
        moment = datetime.fromisoformat(text)
        first, second = (moment.replace(fold=fold).astimezone() for fold in (0, 1))
    except (ValueError, OverflowError, OSError):
        raise InputError(f"{text!r} is not a time such as 2027-01-31T14:00, 30d or now") from None
    if first != second:
        raise InputError(f"the clocks change at {text}: add its offset, such as +01:00")
    return (first - _EPOCH) // timedelta(microseconds=1) * 1000


def format_time(time_ns: int) -> str:
    """Local time with its offset, which `parse_time` reads back."""
    return (_EPOCH + timedelta(microseconds=time_ns // 1000)).astimezone().isoformat(timespec="seconds")
