"""The papers' measures of a classifier."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from protocol.errors import InputError


class Scores(msgspec.Struct, frozen=True):
    """From 0 to 1. All but accuracy are one class against the rest, averaged over the classes present."""

    accuracy: float
    precision: float
    recall: float  # also called sensitivity
    specificity: float | None  # None, as is the AUC, when only one class is present
    f1: float
    auc: float | None
    confusion: list[list[int]]  # [true class][diagnosed class]


def score(probabilities: NDArray[np.floating], truth: NDArray[np.integer], classes: Sequence[str]) -> Scores:
    if not len(truth):
        raise InputError("there is nothing to score: no labelled recording is as long as a window")
    count = len(classes)
    confusion = np.bincount(truth * count + probabilities.argmax(axis=1), minlength=count**2)
    confusion = confusion.reshape(count, count)
    present = np.unique(truth)
    hits, actual, called = (a[present] for a in (confusion.diagonal(), confusion.sum(1), confusion.sum(0)))
    specificity = auc = None
    if len(present) > 1:
        specificity = float(np.mean(1 - (called - hits) / (len(truth) - actual)))
        auc = float(np.mean([_auc(probabilities[:, c], truth == c) for c in present]))
    return Scores(
        accuracy=float(hits.sum() / len(truth)),
        precision=float(np.mean(hits / np.maximum(called, 1))),
        recall=float(np.mean(hits / actual)),
        specificity=specificity,
        f1=float(np.mean(2 * hits / (actual + called))),
        auc=auc,
        confusion=confusion.tolist(),
    )


def _auc(values: NDArray[np.floating], positive: NDArray[np.bool_]) -> float:
    """The chance that a positive outranks a negative, with ties counted as half."""
    negatives, positives = np.sort(values[~positive]), values[positive]
    below, up_to = negatives.searchsorted(positives, "left"), negatives.searchsorted(positives, "right")
    return float(np.mean(below + up_to) / 2 / len(negatives))
