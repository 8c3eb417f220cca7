"""The lines of the envelope spectrum that an analyst would put a cursor on."""

import numpy as np

from edge_node.machinery import Samples
from edge_node.signal.envelope import POINTS, STEP_HZ
from edge_node.signal.envelope_lines import (
    CLUES,
    HARMONIC_CLUES,
    MODULATOR_CLUES,
    SPEED_CLUE,
    SPEED_UNIT,
    decibels,
)
from edge_node.signal.features import FeatureSet, Floats
from edge_node.signal.line import Line
from edge_node.signal.spectral import KIND, LINES, SHAFT, SHAFT_SPEED, SPECTRAL

CLEAR_DB = 10  # noise alone gives a line this high in only a few windows of a hundred
_NAMES = (
    ("BPFI", "2x BPFI", "3x BPFI"),
    ("BPFO", "2x BPFO", "3x BPFO"),
    ("2x BSF", "4x BSF", "6x BSF"),
    ("FTF", "2x FTF", "3x FTF"),
    ("shaft", "2x shaft", "3x shaft"),
)


def evidence(features: FeatureSet, x: Samples, shaft_hz: Floats, orders: Floats) -> list[tuple[Line, ...]]:
    """Each window's lines, strongest first, read back from the features that the network saw.

    They are every clear line, and each bearing fault's fundamental however low: its absence is evidence too.
    """
    if features is not SPECTRAL or not len(x):
        return [()] * len(x)
    clues = x[:, LINES].reshape(len(x), -1, CLUES)
    db = decibels(
        2
        * np.concatenate(
            [clues[:, :, HARMONIC_CLUES], clues[:, 2:, MODULATOR_CLUES], x[:, None, SHAFT][..., :3]], axis=1
        )
    )
    ratios = 1 + SPEED_UNIT * np.column_stack([clues[:, [0, 1, 2, 2], SPEED_CLUE], x[:, SHAFT_SPEED]])
    hz = (shaft_hz[:, None] * np.column_stack([orders, np.ones(len(x))]) * ratios)[..., None] * (1, 2, 3)
    shown = db >= CLEAR_DB
    shown[:, :3, 0] = True
    shown &= (x[:, KIND][:, [0, 0, 0, 0, 2], None] > 0) & (hz < (POINTS - 1) * STEP_HZ)
    found: list[list[Line]] = [[] for _ in x]
    columns = *np.nonzero(shown), hz[shown].round(1), db[shown].astype(float).round(1)
    for row, family, harmonic, line_hz, line_db in zip(*(column.tolist() for column in columns), strict=True):
        found[row].append(Line(_NAMES[family][harmonic], line_hz, line_db))
    return [tuple(sorted(lines, key=lambda line: -line.db)) for lines in found]
