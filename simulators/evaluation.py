"""Scoring a model file on labelled recordings, through the same code that diagnoses."""

from collections import Counter, defaultdict
from collections.abc import Iterable

import msgspec
import numpy as np
from msgspec.structs import replace

from edge_node.machinery import plain_label
from protocol.errors import InputError

_CONFIDENCE_STEPS = 10


class Call(msgspec.Struct, frozen=True):
    """What a model made of one window."""

    truth: str
    label: str
    confidence: float
    state: str


class Evaluation(msgspec.Struct, frozen=True):
    """Shares are from 0 to 1. The first five cover only windows of a class that the model has."""

    accuracy: float
    mean_recall: float
    recall: dict[str, float]
    unknown: float  # the share in that state, whose labels count all the same
    calibration_error: float  # the mean gap between confidence and accuracy, over ten steps of confidence
    unknown_of_other_classes: float | None
    windows: int
    confusion: dict[str, dict[str, int]]  # [true class][label]


def evaluate(calls: Iterable[Call], classes: Iterable[str]) -> Evaluation:
    classes = tuple(classes)
    meant = {plain_label(name): name for name in classes}  # `Normal` is scored as `healthy`
    calls = [
        call if call.truth in classes else replace(call, truth=meant.get(plain_label(call.truth), call.truth))
        for call in calls
    ]
    known = [call for call in calls if call.truth in classes]
    if not known:
        raise InputError(f"there is no whole window of any of the model's classes: {', '.join(classes)}")
    confusion: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for call in calls:
        confusion[call.truth][call.label] += 1
    recall = {name: confusion[name][name] / confusion[name].total() for name in classes if name in confusion}
    right = np.array([call.label == call.truth for call in known])
    confidence = np.array([call.confidence for call in known])
    steps = np.minimum(confidence * _CONFIDENCE_STEPS, _CONFIDENCE_STEPS - 1).astype(int)
    others = [call.state == "unknown" for call in calls if call.truth not in classes]
    return Evaluation(
        accuracy=float(right.mean()),
        mean_recall=float(np.mean(list(recall.values()))),
        recall=recall,
        unknown=float(np.mean([call.state == "unknown" for call in known])),
        calibration_error=float(abs(np.bincount(steps, confidence - right)).sum() / len(known)),
        unknown_of_other_classes=float(np.mean(others)) if others else None,
        windows=len(calls),
        confusion={truth: dict(labels.most_common()) for truth, labels in confusion.items()},
    )


def markdown(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """A table that reads in a terminal too."""
    table = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in table)
