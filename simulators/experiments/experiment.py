"""An experiment is a table of runs and measures, with a paper's claims, which the results then judge."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from simulators.experiments.runs import CLEAN, Result, Run

Measure = Callable[[Result], float | None]
Results = Mapping[str, Sequence[Result]]  # by row, then by seed

HOLDS, FAILS, UNCLEAR = "holds", "does not hold", "not shown"


def percent(name: str, test: str = CLEAN) -> Measure:
    """A field of `Scores`."""
    return lambda result: None if (share := getattr(result.tests[test], name)) is None else 100 * share


def mean_validation(result: Result) -> float:
    """Accuracy over the whole training curve, which is the higher the sooner a method learns."""
    return 100 * float(np.mean([point.accuracy for point in result.curve]))


class Cell(NamedTuple):
    """A column's mean over one or more rows."""

    column: str
    rows: Sequence[str]


def pair(column: str, first: str, second: str) -> tuple[Cell, Cell]:
    return Cell(column, [first]), Cell(column, [second])


class Claim(NamedTuple):
    """`first` is greater than `second`. Given a margin: `first` is at most so far below `second`."""

    text: str
    first: Cell
    second: Cell
    margin: float | None = None


class Finding(NamedTuple):
    claim: str
    ours: str
    verdict: str


@dataclass(frozen=True)
class Experiment:
    name: str  # for the command line
    title: str
    rows: Mapping[str, Run]
    columns: Mapping[str, Measure]
    claims: Sequence[Claim]
    note: str = ""
    curves: bool = False
    confusions: Mapping[str, str] = field(default_factory=dict)  # row: test

    def values(self, results: Results, column: str, *rows: str) -> NDArray[np.float64]:
        """One a seed, and NaN where the measure does not apply."""
        return np.array([list(map(self.columns[column], results[row])) for row in rows], float).mean(axis=0)

    def judge(self, claim: Claim, results: Results) -> Finding:
        first, second = (self.values(results, c.column, *c.rows) for c in (claim.first, claim.second))
        ours = f"{first.mean():.2f} against {second.mean():.2f}"
        return Finding(claim.text, ours, verdict(first - second, claim.margin))


def verdict(differences: NDArray[np.float64], margin: float | None) -> str:
    """A margin is held against the mean. A lead must pass a one-sided paired t-test over seeds, at 5 %."""
    mean, seeds = differences.mean(), len(differences)
    if margin is not None:
        return HOLDS if mean >= -margin else FAILS
    if seeds < 2:
        return UNCLEAR
    doubt = stdtrit(seeds - 1, 0.95) * differences.std(ddof=1) / seeds**0.5
    return HOLDS if mean > doubt else FAILS if mean < -doubt else UNCLEAR
