"""The default model's features. Each is of order 1, and 0 where it needs an unknown speed or bearing."""

from itertools import accumulate, pairwise

import numpy as np

from edge_node.machinery import Samples
from edge_node.signal.envelope import BIN_HZ, BINS, POINTS, RATE_HZ, WINDOW, spectra
from edge_node.signal.envelope_lines import CLUES, FAULTS, SPEED_UNIT, Levels, find_faults, find_shaft, read
from edge_node.signal.features import FeatureSet, Floats

_WIDTHS = (64, 64, 3, 2, 32, 32, 16, 1, len(FAULTS) * CLUES, 3)
(
    FLOOR,  # bands of the noise floor, in standard deviations: the structure, which speed does not move
    BANDS,  # bands of power, likewise: mostly tones, which outlast heavy noise
    SPREAD,  # the logarithms of those two deviations, and of kurtosis
    TEXTURE,  # the mean levels of the spectrum and the envelope spectrum: far from usual for a test signal
    ORDERS,  # power over the floor round every fourth shaft order
    MODULATION,  # the envelope's peaks in eighths of an order, where other shafts, belts and cages show
    SHAFT,  # the envelope at 8 harmonics, and the spectrum at the same
    SHAFT_SPEED,  # where those were found
    LINES,  # `find_faults`
    KIND,  # which of `KINDS` steps BPFI, BPFO and shaft speed each fall in, from 1
) = (slice(*ends) for ends in pairwise(accumulate(_WIDTHS, initial=0)))
WIDTH = KIND.stop
KINDS = 80

_FLOOR_EDGES = np.rint(4 + (BINS - 4) * np.linspace(0, 1, 65) ** 1.3).astype(np.intp)
_FLOOR_BINS = np.diff(_FLOOR_EDGES)
_ORDER_EDGES = np.arange(0.5, 133, dtype=np.float32) / BIN_HZ
# Triangles that overlap, so that no tone jumps from one band to the next.
_ORDER_BANDS = np.maximum(0, 4 - abs(np.arange(1, 133)[:, None] - np.arange(4, 129, 4))) * (1.5 / 16)
_MODULATION_ORDERS = (np.arange(4, 132, dtype=np.float32) / 32).reshape(32, 4).T.copy()
_SHAFT_RANGE_HZ = 1.5, 500.0
_BPFO_RANGE_HZ = 8, 700  # slower, a window holds too few impacts; faster, harmonics leave the envelope
_KIND_LOW, _KIND_HIGH = np.log([[3.0, 2.0, _SHAFT_RANGE_HZ[0]], [24.0, 20.0, _SHAFT_RANGE_HZ[1]]])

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
    count, found_hz = len(windows), (shaft_hz * shaft.ratio)[:, None]
    x = np.empty((count, WIDTH), np.float32)

    x[:, FLOOR] = np.add.reduceat(np.log(measured.power), _FLOOR_EDGES[:-1], axis=1) / _FLOOR_BINS
    x[:, BANDS] = np.log(measured.power.reshape(count, 64, -1).sum(axis=2))
    both = x[:, : BANDS.stop].reshape(count, 2, 64)
    both = both - both.sum(axis=2, keepdims=True) / 64
    deviations = np.sqrt(np.vecdot(both, both) / 64) + 1e-3
    x[:, : BANDS.stop] = (both / deviations[..., None]).reshape(count, -1)
    x[:, SPREAD] = np.log(np.concatenate([deviations, measured.kurtosis[:, None] / 3], axis=1))
    x[:, TEXTURE.start] = levels.spectrum[:, 64:960].sum(axis=1) * (8 / 896)
    x[:, TEXTURE.start + 1] = levels.envelope.sum(axis=1) * (8 / POINTS)

    edges = np.minimum(found_hz * _ORDER_EDGES, BINS - 1).astype(np.intp)
    sums = measured.over_floor.cumsum(axis=1, dtype=np.float64)[np.arange(count)[:, None], edges]
    by_order = (sums[:, 1:] - sums[:, :-1] + 0.3) / (edges[:, 1:] - edges[:, :-1] + 0.3)
    x[:, ORDERS] = np.log(by_order) @ _ORDER_BANDS
    x[:, MODULATION] = read(levels.envelope, found_hz[..., None] * _MODULATION_ORDERS).max(axis=1) / 2
    x[:, SHAFT] = np.concatenate([shaft.envelope[:, :8], shaft.spectrum[:, :8]], axis=1) / 2
    x[:, SHAFT_SPEED.start] = (shaft.ratio - 1) / SPEED_UNIT
    x[:, LINES] = find_faults(levels, shaft, orders).reshape(count, -1)
    kind = np.log(np.concatenate([orders[:, :2], shaft_hz[:, None]], axis=1))
    x[:, KIND] = 1 + (KINDS - 2) * ((kind - _KIND_LOW) / (_KIND_HIGH - _KIND_LOW)).clip(0, 1)
    if not has_lines.all():
        forget(x, ~has_speed, ~has_lines)
    return x


def forget(x: Samples, speed: np.ndarray, bearing: np.ndarray) -> None:
    """Make the marked rows what they would be if their speed, or their bearing, were not known."""
    x[speed, ORDERS.start : KIND.stop] = 0
    x[bearing, LINES.start : KIND.stop - 1] = 0


SPECTRAL = FeatureSet("spectral-1", RATE_HZ, WINDOW, (WIDTH,), 3000.0, _in_batches)
FEATURE_SETS = (SPECTRAL,)
