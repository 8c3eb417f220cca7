"""Changing the sample rate: one polyphase filter, as a matrix product, for training and serving alike."""

import math
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from edge_node.machinery import Samples

# A Kaiser-windowed sinc, cut off at half the lower rate: flat to 5/6 of that, 80 dB down from 7/6.
_HALF_WIDTH = 16  # in samples of the lower rate
_KAISER_BETA = 8.0
_GROUP = 32  # outputs that share one matrix; more would multiply mostly zeros
_MAX_PERIOD = 4096  # samples; holds any ratio to about 1 part in 10,000, and common ones exactly
_PASS_OUTPUTS = 1 << 15  # keeps a pass over a long signal in the cache


class _Filter(NamedTuple):
    """A period of `outputs` samples is made from `inputs` samples, in groups."""

    inputs: int
    outputs: int
    margin: int
    starts: np.ndarray  # (groups,): the first padded input of each group
    weights: Samples  # (groups, taps, outputs of a group)


@lru_cache(maxsize=32)
def _design(from_hz: float, to_hz: float) -> _Filter:
    slower = Fraction(min(from_hz, to_hz) / max(from_hz, to_hz))
    slower = slower.limit_denominator(max(_MAX_PERIOD, math.ceil(1 / slower)))
    ratio = slower if from_hz < to_hz else 1 / slower
    repeats = max(1, _GROUP // ratio.denominator)
    inputs, outputs = ratio.numerator * repeats, ratio.denominator * repeats
    stretch = max(1.0, float(ratio))
    margin = math.ceil(_HALF_WIDTH * stretch)
    group = min(_GROUP, outputs)
    positions = np.arange(-(-outputs // group) * group).reshape(-1, 1, group) * inputs / outputs
    starts = positions[:, :, :1].astype(np.intp)
    taps = np.arange(math.ceil(group * ratio) + 2 * margin).reshape(1, -1, 1)
    distance = (starts + taps - margin - positions) / stretch
    # Interpolating the taper costs a tenth of evaluating a Bessel function at every tap.
    grid = np.linspace(-_HALF_WIDTH, _HALF_WIDTH, 8193)
    weights = np.sinc(distance) * np.interp(distance, grid, np.kaiser(len(grid), _KAISER_BETA), 0, 0)
    weights /= weights.sum(axis=1, keepdims=True)
    return _Filter(inputs, outputs, margin, starts.ravel(), weights.astype(np.float32))


def resample(samples: Samples, from_hz: float, to_hz: float, count: int | None = None) -> Samples:
    """Resample along the last axis, without delay, to `count` samples (by default, the same duration).

    The signal is mirrored at both ends, so a window needs no sample from outside itself.
    """
    samples = np.asarray(samples, np.float32)
    *rows, length = samples.shape
    if count is None:
        count = round(length * to_hz / from_hz)
    if from_hz == to_hz or not samples.size:
        return samples[..., :count] if length >= count else np.zeros((*rows, count), np.float32)
    design = _design(from_hz, to_hz)
    result = np.empty((*rows, count), np.float32)
    step = max(1, _PASS_OUTPUTS // design.outputs) * design.outputs
    with np.errstate(invalid="ignore", over="ignore"):  # a window that is not finite stays so
        for source, target in zip(samples.reshape(-1, length), result.reshape(-1, count or 1), strict=False):
            for first in range(0, count, step):
                _filter(design, source, first // design.outputs * design.inputs, target[first : first + step])
    return result


def _filter(design: _Filter, source: Samples, first: int, target: Samples) -> None:
    periods = -(-len(target) // design.outputs)
    taps = design.weights.shape[1]
    starts = design.starts[:, None] + np.arange(periods) * design.inputs
    low, length = first - design.margin, len(source)
    high = low + int(starts[-1, -1]) + taps
    before, after = _mirror(low, 0, length), _mirror(length, high, length)
    padded = np.concatenate((source[before], source[max(low, 0) : high], source[after]))
    # Filtering about an offset keeps a flat line exactly flat, which is how a dead sensor is told.
    offset = padded[0] if math.isfinite(padded[0]) else np.float32(0)
    padded -= offset
    frames = as_strided(padded, (len(padded) - taps + 1, taps), padded.strides * 2)[starts]
    filtered = (frames @ design.weights).transpose(1, 0, 2).reshape(periods, -1)
    np.add(filtered[:, : design.outputs].reshape(-1)[: len(target)], offset, out=target)


@lru_cache(maxsize=256)  # every window of a stream has the same ends
def _mirror(low: int, high: int, length: int) -> np.ndarray:
    last = max(1, length - 1)
    return np.minimum(np.abs((np.arange(low, high) + last) % (2 * last) - last), length - 1)
