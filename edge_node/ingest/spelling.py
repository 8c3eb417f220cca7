"""Numbers as people and spreadsheets spell them, in manifests and in recordings."""

import re

MISSING = {"", "na", "n/a", "null", "none", "-", "–", "—", "?"}
MISSING |= {"#n/a", "#div/0!", "#value!", "#num!", "#ref!"}  # a spreadsheet's errors
TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,420 is a thousand to some, and one to others

# Thousands are certain when set off by blanks or apostrophes, or by one mark when the other follows.
_GROUPED = (
    r"[-+]?\d{1,3}(?:(?:[ '’]\d{3})+(?:[.,]\d+)?|(?P<mark>[.,])\d{3}(?:(?P=mark)\d{3})*(?!(?P=mark))[.,]\d+)"
)
NUMBER = re.compile(
    rf"[-+]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?|nan|inf|infinity)|{_GROUPED}", re.IGNORECASE
)


def to_number(cell: str) -> float:
    """A lone comma or point is the decimal mark. Raises ValueError."""
    if (found := NUMBER.fullmatch(cell)) is None:
        raise ValueError(cell)
    return float(re.sub(f"[ '’{found['mark'] or ''}]", "", cell).replace(",", "."))
