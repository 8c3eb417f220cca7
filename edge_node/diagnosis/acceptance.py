"""A plant's own test of a new model, which is its guard against a bad or harmful one."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from edge_node.diagnosis.model import Model
from edge_node.machinery import HEALTHY, Recording, plain_label
from edge_node.signal.windows import cut
from edge_node.store import Store
from edge_node.store.models import ModelRecord, ModelStatus
from protocol.errors import InputError

_SECONDS_A_RECORDING = 60.0


def active_model(store: Store) -> Model:
    """The model in use. One whose file no longer loads is rolled back."""
    while version := store.models.active():
        try:
            return Model.load(store.models.path(version))
        except InputError as error:
            store.models.roll_back(str(error))
    return Model.starter()


def adopt_model(store: Store, path: Path) -> None:
    """Install the model that the config names, the first time that it is seen. Later ones then replace it."""
    version = Model.load(path).version
    if store.models.get(version) is None:
        store.models.add(version, path.read_bytes(), path.name, "active", "named in the config")


def offer_model(store: Store, onnx: bytes, origin: str) -> ModelRecord:
    """Install a model if it does no worse than the one in use on the held-back recordings.

    Unless they hold both health and a fault, it waits for approval. The record gives the verdict.
    """
    version = hashlib.sha256(onnx).hexdigest()[:12]
    if (known := store.models.get(version)) and known.status in ("active", "retired", "rolled_back"):
        return known
    try:
        candidate = Model(onnx, "the file")
    except InputError as error:
        return store.models.add(version, None, origin, "refused", str(error))
    current, recordings = active_model(store), store.recordings.held_back()
    new, old = _recalls(candidate, recordings), _recalls(current, recordings)
    if not (labels := new.keys() | old.keys()):
        return store.models.add(version, onnx, origin, "waiting", "no held-back recordings to test it on")
    score, to_beat = (sum(recalls.values()) / len(labels) for recalls in (new, old))
    reason = f"it scores {score:.1%} on held-back recordings, against {to_beat:.1%} for {current.version}"
    status: ModelStatus = "active" if score >= to_beat - 1e-9 else "refused"
    if status == "active" and labels == {HEALTHY}:
        status, reason = "waiting", f"{reason}, but they hold no fault, so a blind model would pass"
    elif status == "active" and HEALTHY not in labels:
        status, reason = (
            "waiting",
            f"{reason}, but none is healthy, so one that always finds a fault would pass",
        )
    return store.models.add(version, onnx, origin, status, reason, score)


def _recalls(model: Model, recordings: Sequence[Recording]) -> dict[str, float]:
    """For each label, the share of windows that the gateway would show with it."""
    hits: dict[str, list[bool]] = defaultdict(list)
    for recording in recordings:
        if recording.rate_hz >= model.min_rate_hz and recording.seconds > 0:
            label = plain_label(recording.label or "")
            part = recording.part(0, min(1.0, _SECONDS_A_RECORDING / recording.seconds))
            windows = cut(part, model.rate_hz, model.window)
            facts = [recording.shaft_hz] * len(windows), [recording.bearing] * len(windows)
            for each in model.diagnose(windows, *facts):
                hits[label].append(plain_label(each.label) == label and each.state != "unknown")
    return {label: sum(found) / len(found) for label, found in hits.items()}
