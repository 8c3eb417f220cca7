"""Diagnosing recorded signals, for Python callers and for `fedvib diagnose`."""

from collections.abc import Iterator
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from edge_node.diagnosis.evidence import Line
from edge_node.diagnosis.model import Diagnosis, Model, State
from edge_node.diagnosis.screening import QUIET_G, drifts, is_clipped, is_hiss, is_still
from edge_node.ingest.block import Block
from edge_node.ingest.channel import PIECE, scaled
from edge_node.ingest.manifest import Stream, check_range
from edge_node.machinery import STOPPED_BELOW_G, Bearing, Samples
from edge_node.signal.indicators import measure
from edge_node.signal.windows import Window, Windower, raw_length
from fedvib.ahead import map_ahead
from protocol.errors import InputError

_BATCH = 32  # windows

WindowState = State | Literal["stopped"]


class TooShort(InputError):
    """A signal that does not fill one of the model's windows."""


class WindowDiagnosis(msgspec.Struct, frozen=True):
    start_s: float
    end_s: float
    label: str  # the likeliest class, whatever the state
    confidence: float
    state: WindowState
    probabilities: dict[str, float]
    evidence: tuple[Line, ...]
    reason: str | None  # why the state is neither `ok` nor `fault`


_starter = cache(Model.starter)


def load_model(path: str | Path | None = None) -> Model:
    """An ONNX file that fedvib wrote or, with no path, the starter model."""
    return _starter() if path is None else Model.load(path)


def diagnose(
    samples: ArrayLike,
    rate_hz: float,
    *,
    rpm: float | None = None,
    bearing: str | Bearing | None = None,
    model: Model | str | Path | None = None,
    g_per_unit: float | None = None,
) -> list[WindowDiagnosis]:
    """One diagnosis for each whole window of one channel of acceleration, at any sample rate."""
    signal = np.squeeze(np.asarray(samples))
    if signal.ndim != 1 or signal.dtype.kind not in "fiu":
        raise InputError(
            f"samples must be one channel of real numbers, not {signal.dtype} of shape {signal.shape}"
        )
    check_range("rate_hz", rate_hz)
    check_range("rpm", rpm)
    check_range("g_per_unit", g_per_unit)
    pieces = (scaled(signal[at : at + PIECE], g_per_unit or 1) for at in range(0, len(signal), PIECE))
    stream = Stream(pieces, float(rate_hz), rpm / 60 if rpm else None, 0.0, g_per_unit is not None)
    geometry = bearing if bearing is None or isinstance(bearing, Bearing) else Bearing.parse(str(bearing))
    return list(diagnose_stream(model if isinstance(model, Model) else load_model(model), stream, geometry))


def diagnose_stream(model: Model, stream: Stream, bearing: Bearing | None) -> Iterator[WindowDiagnosis]:
    """Holds a few pieces at a time."""

    def diagnosed(batch: list[Window]) -> tuple[list[Window], list[Diagnosis]]:
        samples, count = np.stack([window.samples for window in batch]), len(batch)
        return batch, model.diagnose(samples, [stream.shaft_hz] * count, [bearing] * count)

    done = 0
    windows = _windows(model, stream)
    for batch, diagnoses in map_ahead(diagnosed, iter(lambda: list(islice(windows, _BATCH)), [])):
        for window, found in zip(batch, diagnoses, strict=True):
            start_s = round(stream.start_s + done / stream.rate_hz, 6)
            done += len(window.raw)
            end_s = round(stream.start_s + done / stream.rate_hz, 6)
            state, reason = _screened(window.raw, stream, model, found.state)
            if state == "unknown":
                reason = reason or _why_unknown(found, stream, bearing)
            shown = found.label, found.confidence, state, found.probabilities, found.evidence
            yield WindowDiagnosis(start_s, end_s, *shown, reason)


def _screened(raw: Samples, stream: Stream, model: Model, state: State) -> tuple[WindowState, str | None]:
    """As on a gateway, but that no level counts unless the unit is known."""
    if state == "sensor_fault":
        return state, "the signal is flat, or a sample is missing"
    if drifts(raw, stream.rate_hz):
        return "sensor_fault", "the bias drifts"
    if stream.rate_hz < model.min_rate_hz:
        return "unknown", "sampled too slowly for the model"
    rms_g = raw.std() if stream.in_g else np.inf
    if rms_g < STOPPED_BELOW_G or (rms_g < QUIET_G and is_hiss(raw, stream.rate_hz)):  # measuring is slow
        levels = measure(raw[None], stream.rate_hz, [None], [None])[0].indicators
        if is_still(raw, stream.rate_hz, levels):
            return "stopped", "too faint for a running machine"
    # A severe fault clips too, so clipping only takes `ok` away.
    return ("unknown", "the signal is clipped") if state == "ok" and is_clipped(raw) else (state, None)


def _why_unknown(found: Diagnosis, stream: Stream, bearing: Bearing | None) -> str:
    if missing := [name for name, fact in (("rpm", stream.shaft_hz), ("bearing", bearing)) if not fact]:
        return f"no machine that the model knows; give the {' and the '.join(missing)} to read bearing lines"
    if not any(line.name == "BPFO" for line in found.evidence):
        return "no machine that the model knows, and at this speed its bearing lines cannot be read"
    return "the signal is unlike any that the model knows"


def _windows(model: Model, stream: Stream) -> Iterator[Window]:
    windower = Windower(model.rate_hz, model.window)
    length = raw_length(model.window, model.rate_hz, stream.rate_hz)
    read = 0
    for piece in stream.pieces:
        read += len(piece)
        for start in range(0, len(piece), _BATCH * length):  # a piece of a slow signal is many windows
            yield from windower.push(Block(piece[start : start + _BATCH * length], stream.rate_hz), 0)
    if read < length:
        raise TooShort(
            f"{read / stream.rate_hz:.3g} s of signal ({read} samples at {stream.rate_hz:g} Hz) is "
            f"shorter than the model's window of {model.window / model.rate_hz:.3g} s"
        )
