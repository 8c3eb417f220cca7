"""A paper's results as one page, with the same tables and findings as JSON beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulators import charts
from simulators.experiments.experiment import Experiment, Results
from simulators.pages import write_pages


def section(model: str, experiment: Experiment, results: Results) -> dict[str, Any]:
    """Its table, with a value for each seed, and its findings."""
    table = {row: {c: experiment.values(results, c, row) for c in experiment.columns} for row in results}
    return {
        "model": model,
        "name": experiment.name,
        "title": experiment.title,
        "note": experiment.note,
        "table": {row: {c: values.tolist() for c, values in cells.items()} for row, cells in table.items()},
        "findings": [experiment.judge(claim, results)._asdict() for claim in experiment.claims],
    }


def draw(experiment: Experiment, results: Results, classes: Sequence[str]) -> list[tuple[str, str]]:
    """Captions and pictures. Curves are means over the seeds, and confusion matrices are sums."""
    pictures = []
    for name, unit in (("accuracy", 100), ("loss", 1)) if experiment.curves else ():
        series = {
            row: (
                [point.round for point in runs[0].curve],
                unit * np.mean([[getattr(point, name) for point in run.curve] for run in runs], axis=0),
            )
            for row, runs in results.items()
        }
        pictures.append((f"Validation {name}", charts.curves(series, "round", name)))
    for row, test in experiment.confusions.items():
        counts = np.sum([result.tests[test].confusion for result in results[row]], axis=0)
        pictures.append((f"{row}: test windows, {test}", charts.confusion(counts, classes)))
    return pictures


def spread(values: Sequence[float] | NDArray[np.float64]) -> str:
    """Mean ± standard deviation over the seeds."""
    mean = np.mean(values)
    digits = 2 if mean >= 1 else 3
    if np.isnan(mean):
        return "–"
    return f"{mean:.{digits}f}" + (f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else "")


def write_report(folder: Path, report: dict[str, Any], pictures: Sequence[list[tuple[str, str]]]) -> Path:
    """`pictures` has a list for each of the report's sections."""
    return write_pages(folder, "experiments.html", {"format": 1} | report, pictures=pictures, spread=spread)
