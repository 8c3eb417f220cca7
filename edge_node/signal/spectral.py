"""The default model's features. Each is of order 1, and 0 where it needs an unknown speed or bearing."""

from itertools import accumulate, pairwise

import numpy as np

from edge_node.machinery import Samples
from edge_node.signal.envelope import BIN_HZ, BINS, RATE_HZ, WINDOW, spectra
from edge_node.signal.envelope_lines import CLUES, FAULTS, SPEED_UNIT, Levels, find_faults, find_shaft, read
from edge_node.signal.features import FeatureSet, Floats

_WIDTHS = (48, 64, 3, 32, 23, 1, len(FAULTS) * CLUES, 3, 2)
(
    FLOOR,  # bands of the noise floor, in standard deviations: the structure, which speed does not move
    BANDS,  # bands of power, likewise: mostly tones, which outlast heavy noise
    SPREAD,  # those two deviations, and kurtosis
    ORDERS,  # power over the floor in bands of four orders
    SHAFT,  # the envelope at 8 harmonics, the spectrum at the same, and the envelope below shaft speed
    SHAFT_SPEED,  # where those were found
    LINES,  # `find_faults`
    KIND,  # which of `KINDS` steps BPFI, BPFO and shaft speed each fall in, from 1
    TEXTURE,  # the mean levels of the spectrum and the envelope spectrum: far from usual for a test signal
) = (slice(*ends) for ends in pairwise(accumulate(_WIDTHS, initial=0)))
WIDTH = TEXTURE.stop
KINDS = 80

_FLOOR_EDGES = np.rint(4 + (BINS - 4) * np.linspace(0, 1, 49) ** 1.2).astype(np.intp)
_ORDER_EDGES = np.arange(0.5, 129, 4, dtype=np.float32)
_BELOW_SHAFT = np.linspace(1 / 8, 1, 42, endpoint=False, dtype=np.float32).reshape(7, 6)
_SHAFT_RANGE_HZ = 1.5, 500.0
_BPFO_RANGE_HZ = 8, 700  # slower, a window holds too few impacts; faster, harmonics leave the envelope
_KIND_RANGES = np.log([[3.0, 2.0, _SHAFT_RANGE_HZ[0]], [24.0, 20.0, _SHAFT_RANGE_HZ[1]]])

_BATCH = 32  # windows: about 15 MB of temporaries

# Once it has freed a block this large, glibc keeps such memory instead of mapping it afresh for each batch
# (mallopt(3), "dynamic mmap threshold"). Those page faults would double the cost of a window.
np.empty(16 << 20, np.uint8)


def _in_batches(windows: Samples, shaft_hz: Floats, orders: Floats) -> Floats:
    parts = (slice(start, start + _BATCH) for start in range(0, len(windows), _BATCH))
    return np.concatenate([_compute(windows[at], shaft_hz[at], orders[at]) for at in parts])


def _compute(windows: Samples, shaft_hz: Floats, orders: Floats) -> Floats:
    has_speed = (shaft_hz >= _SHAFT_RANGE_HZ[0]) & (shaft_hz <= _SHAFT_RANGE_HZ[1])
    bpfo_hz = shaft_hz * orders[:, 1]
    has_lines = has_speed & (bpfo_hz >= _BPFO_RANGE_HZ[0]) & (bpfo_hz <= _BPFO_RANGE_HZ[1])
    shaft_hz = np.where(has_speed, shaft_hz, 30).astype(np.float32)
    orders = np.where(has_lines[:, None], orders, 1).astype(np.float32)

    measured = spectra(windows)
    levels = Levels.of(measured)
    shaft = find_shaft(levels, shaft_hz)
    floor = np.add.reduceat(np.log(measured.power), _FLOOR_EDGES[:-1], axis=1) / np.diff(_FLOOR_EDGES)
    bands = np.log(measured.power.reshape(len(windows), 64, -1).mean(axis=2))
    deviations = np.column_stack([floor.std(axis=1), bands.std(axis=1)]) + 1e-3
    edges = np.minimum(shaft_hz[:, None] * _ORDER_EDGES / BIN_HZ, BINS - 1).astype(np.intp)
    sums = np.take_along_axis(measured.over_floor.cumsum(axis=1, dtype=np.float64), edges, axis=1)
    kind = np.log(np.column_stack([orders[:, :2], shaft_hz]))
    kind = 1 + (KINDS - 2) * ((kind - _KIND_RANGES[0]) / np.diff(_KIND_RANGES, axis=0)).clip(0, 1)

    x = np.empty((len(windows), WIDTH), np.float32)
    x[:, FLOOR] = (floor - floor.mean(axis=1, keepdims=True)) / deviations[:, :1]
    x[:, BANDS] = (bands - bands.mean(axis=1, keepdims=True)) / deviations[:, 1:]
    x[:, SPREAD] = np.log(np.column_stack([deviations, measured.kurtosis / 3]))
    x[:, ORDERS] = np.log((np.diff(sums) + 1) / (np.diff(edges) + 1))
    below = read(levels.envelope, shaft_hz[:, None, None] * _BELOW_SHAFT).max(axis=2)
    x[:, SHAFT] = np.column_stack([shaft.envelope[:, :8], shaft.spectrum[:, :8], below]) / 2
    x[:, SHAFT_SPEED] = (shaft.ratio[:, None] - 1) / SPEED_UNIT
    x[:, LINES] = find_faults(levels, shaft, orders).reshape(len(x), -1)
    x[:, KIND] = kind
    x[:, TEXTURE] = 8 * np.column_stack(
        [levels.spectrum[:, 64:960].mean(axis=1), levels.envelope.mean(axis=1)]
    )
    forget(x, ~has_speed, ~has_lines)
    return x


def forget(x: Samples, speed: np.ndarray, bearing: np.ndarray) -> None:
    """Make the marked rows what they would be if their speed, or their bearing, were not known."""
    x[speed, ORDERS.start : KIND.stop] = 0
    x[bearing, LINES.start : KIND.stop - 1] = 0


SPECTRAL = FeatureSet("spectral-1", RATE_HZ, WINDOW, (WIDTH,), 3000.0, _in_batches)
FEATURE_SETS = (SPECTRAL,)
