"""A trained model, served by ONNX Runtime."""

import hashlib
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
import onnxruntime

from edge_node.diagnosis.evidence import evidence
from edge_node.machinery import HEALTHY, Bearing, Samples, plain_label
from edge_node.signal.features import feature_set, kinematics
from edge_node.signal.line import Line
from protocol.errors import InputError

FORMAT = 1
STARTER = Path(__file__).with_name("starter.onnx")
SENSOR_FAULT: Literal["sensor_fault"] = "sensor_fault"
_BATCH = 32  # windows; keeps the working set in cache, and an image network's memory bounded

State = Literal["ok", "fault", "unknown", "sensor_fault"]


class Diagnosis(msgspec.Struct, frozen=True):
    """One window's verdict. A flat or non-finite window is labelled `sensor_fault`, with no confidence."""

    label: str
    confidence: float
    state: State
    probabilities: dict[str, float]
    features_s: float
    inference_s: float
    _lines: Callable[[], list[tuple[Line, ...]]] = lambda: [()]
    _row: int = 0

    @property
    def evidence(self) -> tuple[Line, ...]:
        """Worked out for its whole batch when first asked for, which a gateway seldom does."""
        return self._lines()[self._row]


class _Version(msgspec.Struct):
    format: int


class _Metadata(_Version):
    model: str
    features: str
    rate_hz: float
    window: int
    classes: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]


class Model:
    def __init__(self, onnx: bytes, origin: str = "the model") -> None:
        """Check the file's contents and warm it up, so that a model that loads also runs."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.log_severity_level = 4
        self.version = hashlib.sha256(onnx).hexdigest()[:12]
        try:
            self._session = onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
            metadata = _read_metadata(self._session.get_modelmeta().custom_metadata_map)
            self.name, self.classes = metadata.model, metadata.classes
            self.features = feature_set(metadata.features)
            self.rate_hz, self.window = self.features.rate_hz, self.features.window
            self.min_rate_hz = self.features.min_rate_hz
            if (metadata.rate_hz, metadata.window) != (self.rate_hz, self.window):
                raise InputError(f"its rate and window are not those of {metadata.features}")
            noise = np.random.default_rng(0).standard_normal((2, self.window), np.float32)
            trials = self.diagnose(noise, [30.0, None], [Bearing.parse("6205"), None])
            if not np.allclose([sum(trial.probabilities.values()) for trial in trials], 1, atol=1e-3):
                raise InputError("its probabilities do not add up to 1")
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{origin} is not a usable fedvib model: {error}") from error

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            return cls(Path(path).read_bytes(), str(path))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error

    @classmethod
    def starter(cls) -> Self:
        """The model that ships with fedvib, trained on synthetic machines alone."""
        return cls.load(STARTER)

    def diagnose(
        self, windows: Samples, shaft_hz: Sequence[float | None], bearings: Sequence[Bearing | None]
    ) -> list[Diagnosis]:
        """One diagnosis for each of (n, window) samples in g at `rate_hz`. Each stands alone."""
        parts = (slice(start, start + _BATCH) for start in range(0, len(windows), _BATCH))
        return [each for at in parts for each in self._diagnose(windows[at], shaft_hz[at], bearings[at])]

    def _diagnose(
        self, windows: Samples, shaft_hz: Sequence[float | None], bearings: Sequence[Bearing | None]
    ) -> list[Diagnosis]:
        started = time.perf_counter()
        speeds, orders = kinematics(shaft_hz, bearings)
        with np.errstate(all="ignore"):
            quarters = windows.reshape(len(windows), 4, -1)
            lows, highs = quarters.min(axis=2), quarters.max(axis=2)
            high = highs.max(axis=1)
            span = high - lows.min(axis=1)
            # Resampling leaves a stuck sensor's constant with a ripple, hence the relative bound.
            usable = np.isfinite(span) & (span > 1e-4 * np.abs(high) + 1e-12)
            drops_out = (highs - lows).min(axis=1) < 1e-5 * span
            if not usable.all():
                windows, speeds, orders = windows[usable], speeds[usable], orders[usable]
            inputs = self.features(windows, speeds, orders)
        featured = time.perf_counter()
        names = ["probabilities", "strangeness"]
        outputs = self._session.run(names, {"features": inputs}) if len(inputs) else ()
        times = featured - started, time.perf_counter() - featured
        lines = cache(partial(evidence, self.features, inputs, speeds, orders))
        diagnoses = [Diagnosis(SENSOR_FAULT, 0.0, SENSOR_FAULT, dict.fromkeys(self.classes, 0.0), *times)]
        diagnoses *= len(usable)
        for at, (row, chances, strangeness) in enumerate(zip(usable.nonzero()[0], *outputs, strict=True)):
            if np.isfinite(chances).all():
                probabilities = dict(zip(self.classes, chances.tolist(), strict=True))
                label = self.classes[chances.argmax()]
                state: State = "ok" if plain_label(label) == HEALTHY else "fault"
                # A machine is never silent, so a window with a flat quarter cannot show that it is sound.
                if strangeness > 0 or (state == "ok" and drops_out[row]):
                    state = "unknown"
                diagnoses[row] = Diagnosis(
                    label, probabilities[label], state, probabilities, *times, lines, at
                )
        return diagnoses


def _read_metadata(entries: dict[str, str]) -> _Metadata:
    if "fedvib" not in entries:
        raise InputError("it has no `fedvib` metadata")
    if (version := msgspec.json.decode(entries["fedvib"], type=_Version).format) > FORMAT:
        raise InputError(f"its format is {version}, and this fedvib reads up to {FORMAT}; upgrade fedvib")
    return msgspec.json.decode(entries["fedvib"], type=_Metadata)
