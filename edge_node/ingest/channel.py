"""What every file reader returns, and how a channel is chosen among a file's."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from edge_node.machinery import Samples
from protocol.errors import InputError

PIECE = 1 << 19  # samples read at a time
STANDARD_GRAVITY = 9.80665  # m/s²

G_PER_UNIT = {
    "g": 1.0,
    "mg": 1e-3,
    "m/s2": 1 / STANDARD_GRAVITY,
    "cm/s2": 1e-2 / STANDARD_GRAVITY,
    "mm/s2": 1e-3 / STANDARD_GRAVITY,
    "ft/s2": 0.3048 / STANDARD_GRAVITY,
    "in/s2": 0.0254 / STANDARD_GRAVITY,
}
NOT_ACCELERATION = {"m/s", "mm/s", "um/s", "in/s", "ips", "mm", "um", "mil", "mils", "rpm", "hz"}
NOT_ACCELERATION |= {"cm/s", "ft/s", "velocity", "displacement"}
TIME_NAME = re.compile(  # matched against a `plain_name`
    r"(t|time|timestamp|elapsed|zeit|temps|tiempo)(in)?(s|ms|us|μs|ns|secs?|seconds)?|seconds"
)


@dataclass(frozen=True)
class Seekable:
    """Samples that can be read from anywhere, so that a late stretch costs no more than an early one."""

    count: int
    read: Callable[[int, int], np.ndarray]  # from a start to a stop, or fewer


class Channel(NamedTuple):
    """One signal of a file. `samples` can be read once, while the file is open."""

    samples: Seekable | Iterator[np.ndarray]
    rate_hz: float | None = None
    rpm: float | None = None
    unit: str = ""


def plain_unit(text: str) -> str:
    """`[m/s²]`, `m/s^2` and `m/sec2` are all `m/s2`."""
    unit = unicodedata.normalize("NFKC", text).lower().replace("μ", "u").replace("sec", "s")
    return re.sub(r"[\s()\[\]^*]", "", unit).replace("\ufffd", "2").replace("s/s", "s2")


def plain_name(text: str) -> str:
    """A name without its letter case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())


def scaled(samples: np.ndarray, scale: float) -> Samples:
    """A sample too large for float32 becomes infinite, and is diagnosed as the sensor's fault."""
    with np.errstate(over="ignore", invalid="ignore"):
        return np.multiply(samples, scale, dtype=np.float32)


def choose(names: Sequence[str], wanted: str | None, signals: Sequence[int] | None = None) -> int:
    """The index that `wanted` means: a name, a number from 0, or the name without its group or unit.

    With nothing wanted, there must be just one signal (by default, every name is one).
    """
    offered = range(len(names)) if signals is None else signals
    if wanted is None:
        found = list(offered)
    else:
        tests: list[Callable[[int, str], bool]] = [
            lambda index, name: name == wanted and not name.isdecimal(),
            lambda index, name: str(index) == wanted,
            lambda index, name: plain_name(name) == plain_name(wanted),
            lambda index, name: plain_name(re.sub(r"\s*[(\[].*", "", name)) == plain_name(wanted),
            lambda index, name: plain_name(re.split("[./]", name)[-1]) == plain_name(wanted),
        ]
        matches = ([index for index, name in enumerate(names) if test(index, name)] for test in tests)
        found = next(filter(None, matches), [])
    if len(found) == 1:
        return found[0]
    if not offered:
        raise InputError("holds no signal")
    listed = found or offered
    choices = ", ".join(f"{i} ({names[i]})" if names[i] else str(i) for i in listed[:20])
    choices += ", …" * (len(listed) > 20)
    if wanted is None:
        raise InputError(f"holds several channels, so name one with `channel`: {choices}")
    raise InputError(f"has {'more than one' if found else 'no'} channel {wanted!r}; choose from {choices}")


def choose_column(array: Any, wanted: str | None) -> Seekable:
    """One signal of a vector or matrix that can be sliced, whose longer side is time."""
    if array.dtype.kind not in "fiu":
        raise InputError(f"holds {array.dtype} values, not real numbers")
    shape = array.shape
    if not shape or 0 in shape:
        raise InputError("holds no signal")
    time = shape.index(max(shape))
    sides = [axis for axis, size in enumerate(shape) if axis != time and size > 1]
    if len(sides) > 1:
        raise InputError(f"holds an array of shape {shape}; a recording is a vector, or samples × channels")
    column = choose([""] * (shape[sides[0]] if sides else 1), wanted)
    index: list[int | slice] = [column if axis in sides else 0 for axis in range(len(shape))]
    return Seekable(
        shape[time], lambda start, stop: array[(*index[:time], slice(start, stop), *index[time + 1 :])]
    )


def rate_from_step(step_s: float | None) -> float | None:
    """A step written with six digits, such as 1.52588E-05, means a whole rate where one fits it."""
    if not step_s or step_s == 1:  # LabVIEW writes 1 when it was not told
        return None
    rate_hz = 1 / float(step_s)
    return float(round(rate_hz)) if abs(round(rate_hz) / rate_hz - 1) < 5e-6 else rate_hz
