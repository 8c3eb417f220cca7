"""What a simulation reports."""

from pathlib import Path
from typing import Literal

import msgspec

from edge_node.learning.plan import Plan
from simulators.metrics import Scores
from simulators.pages import write_pages


class PlantResult(msgspec.Struct):
    name: str
    classes: list[str]
    recorded_s: float
    accuracy_alone: float | None
    """On the whole test part, after the same training on its own data only."""


class Report(msgspec.Struct, kw_only=True):
    format: Literal[1] = 1
    accuracy: float
    rounds: int
    seconds_per_round: float
    parameters: int
    upload_bytes_per_round: int
    cipher: str
    key_bits: int
    data: str
    seed: int
    plan: Plan
    model_version: str
    bit_identical: bool
    """Whether every plant ended with the same weights and optimiser state."""
    test_windows: int
    scores: Scores
    curve: list[tuple[int, float]]
    """Accuracy on the validation part, by round."""
    plants: list[PlantResult]
    seconds: float

    def summary(self, folder: Path) -> str:
        alone = [plant.accuracy_alone for plant in self.plants if plant.accuracy_alone is not None]
        return (
            f"Test accuracy {self.accuracy:.1%} on {self.test_windows} windows"
            + (f"; the best plant alone reaches {max(alone):.1%}" if alone else "")
            + f".\n{self.rounds} rounds of {self.seconds_per_round:.3g} s, in which a plant sends "
            f"{self.upload_bytes_per_round / 1000:,.1f} kB (cipher {self.cipher}).\n"
            f"Wrote model.onnx, report.json and report.html in {folder}"
        )


def write_report(folder: Path, report: Report) -> None:
    from simulators.charts import confusion, curves

    rounds, accuracies = [point[0] for point in report.curve], [100 * point[1] for point in report.curve]
    write_pages(
        folder,
        "simulation.html",
        report,
        curve=curves({"federation": (rounds, accuracies)}, "round", "validation accuracy, %"),
        confusion=confusion(report.scores.confusion, report.plan.classes),
    )
