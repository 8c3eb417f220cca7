"""Training on one part of the data and testing on another, from the easy split to the hard ones."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edge_node.diagnosis.model import Model
from edge_node.ingest.manifest import Row, in_turn, read_manifest
from edge_node.learning.learner import Learner, State
from edge_node.learning.plan import find_architecture, make_plan
from edge_node.machinery import HEALTHY, Recording, Samples
from edge_node.signal.features import feature_set
from edge_node.signal.windows import cut
from protocol.errors import InputError
from simulators.evaluation import Call, Evaluation, evaluate, markdown
from simulators.in_memory import train
from simulators.partitions import partition, split_in_time
from simulators.resume import RunFolder, data_digest

_PLANTS = 5
_HOP_S = 0.1  # test windows overlap, since a fifth of a recording may hold only one


class Item(NamedTuple):
    row: Row
    whole: Recording
    training: Recording
    validation: Recording
    test: Recording


class Fold(NamedTuple):
    training: Sequence[Item]  # none for the starter
    test: Sequence[Recording]


@dataclass(frozen=True)
class Trial:
    title: str
    folds: Sequence[Fold]
    snr_db: float | None = None
    only_spectral: bool = False
    measures: Mapping[str, Callable[[Evaluation], float | None]] = field(default_factory=dict)


def load(manifest: Path, skipped: Callable[[str], None]) -> list[Item]:
    items = []
    for row, cursors in in_turn(read_manifest(manifest, labelled=True)):
        try:
            recording = row.load(cursors)
            items.append(Item(row, recording, *split_in_time(recording)))
        except InputError as error:
            skipped(f"{manifest}: row {row.number} is left out: {error}")
    if not items:
        raise InputError(f"{manifest}: no row could be read")
    return items


def by_time(items: Sequence[Item]) -> Fold:
    return Fold(items, [item.test for item in items])


def leaving_out(items: Sequence[Item], left_out: Callable[[Row], bool]) -> Fold:
    """A validation part is never tested on. A class with no row left out is tested on its last fifth."""
    kept, out = [item for item in items if not left_out(item.row)], [i for i in items if left_out(i.row)]
    labels = {item.row.label for item in out}
    test = [part for item in out for part in (item.training, item.test)]
    return Fold(kept, test + [item.test for item in kept if item.row.label not in labels])


def by_condition(items: Sequence[Item]) -> list[Fold]:
    conditions = sorted({item.row.condition for item in items if item.row.condition})
    folds = []
    for each in conditions:
        fold = leaving_out(items, lambda row, it=each: row.condition == it)  # type: ignore[misc]
        trained = _labels(fold.training)
        # If its classes were recorded in no other condition, nothing that was left out could be scored.
        if len(trained) > 1 and any(i.row.condition == each and i.row.label in trained for i in items):
            folds.append(fold)
    return folds


def by_specimen(items: Sequence[Item]) -> list[Fold]:
    """Fold k leaves out the k-th specimen of each class that has more than one."""
    specimens = [
        sorted({item.row.specimen for item in items if item.row.label == label and item.row.specimen})
        for label in _labels(items)
    ]
    several = [names for names in specimens if len(names) > 1]
    turns = [
        [names[k] for names in several if k < len(names)] for k in range(max(map(len, several), default=0))
    ]
    return [leaving_out(items, lambda row, out=turn: row.specimen in out) for turn in turns]  # type: ignore[misc]


def _labels(items: Sequence[Item]) -> list[str]:
    return list(dict.fromkeys(str(item.row.label) for item in items))


def require_testable(items: Sequence[Item], models: Sequence[str]) -> None:
    """Or a class would drop out of the mean unseen."""
    sets = [feature_set(find_architecture(model).features) for model in models]
    window_s = max(each.window / each.rate_hz for each in sets)
    testable = _labels([i for i in items if min(i.validation.seconds, i.test.seconds) >= window_s])
    if short := [label for label in _labels(items) if label not in testable]:
        least_s = 5 * window_s + 0.05
        raise InputError(f"{', '.join(short)}: to be split in fifths, a recording must last {least_s:.1f} s")


def splits(items: Sequence[Item], other: Sequence[Item] = ()) -> list[Trial]:
    """Every split that the manifest's columns allow."""
    trials = [
        Trial("the last fifth of each recording", [by_time(items)]),
        Trial("each condition left out in turn", by_condition(items)),
        Trial("each specimen left out in turn", by_specimen(items)),
        Trial("another data set", [Fold(items, [item.whole for item in other])] if other else []),
    ]
    return [trial for trial in trials if trial.folds]


def standard_trials(data: Path, skipped: Callable[[str], None]) -> list[Trial]:
    """The project's own table, from a folder that holds the CWRU, MFPT and PHM 2009 manifests."""
    names = "cwru/ten_classes.csv", "cwru/fault_types.csv", "mfpt/fault_types.csv", "phm2009/spur.csv"
    ten, types, mfpt, phm = (load(data / name, skipped) for name in names)
    loads = sorted({str(item.row.condition) for item in ten if item.row.label == HEALTHY})
    at_one_load = [leaving_out(ten, lambda row, it=each: row.condition != it) for each in loads]  # type: ignore[misc]
    strangers = [item.whole for item in mfpt]
    healthy = {"healthy": lambda scores: scores.recall.get(HEALTHY)}
    new_states = [Fold([i for i in phm if i.row.label != each], by_time(phm).test) for each in _labels(phm)]
    return [
        Trial("CWRU, ten classes, last fifth of each file", [by_time(ten)]),
        Trial("CWRU, ten classes, white noise at −6 dB", [by_time(ten)], snr_db=-6),
        Trial("trained on CWRU fault types, tested on MFPT", [Fold(types, strangers)], measures=healthy),
        Trial("starter on MFPT", [Fold([], strangers)], only_spectral=True, measures=healthy),
        Trial("CWRU, ten classes, trained at one load, tested at the others", at_one_load),
        Trial("CWRU fault types, each fault size left out", by_specimen(types)),
        Trial("PHM gearbox, 40 Hz left out", [leaving_out(phm, lambda row: "40hz" in str(row.condition))]),
        Trial(
            "PHM gearbox, each state left out",
            new_states,
            only_spectral=True,  # no other model ever says unknown
            measures={"that state called unknown": lambda scores: scores.unknown_of_other_classes},
        ),
    ]


class Trainer:
    """Trains as `fedvib simulate` does, but in memory and unencrypted. Keeps each result, to resume."""

    def __init__(self, folder: Path, on_run: Callable[[], None], **settings: Any) -> None:
        self._kept, self._on_run, self._settings = RunFolder(folder), on_run, settings

    def train(self, items: Sequence[Item], seed: int, **settings: Any) -> tuple[Learner, State]:
        plan = make_plan(_labels(items), **self._settings | settings)
        judge = Learner(plan, [], seed)
        rows, parts = [item.row for item in items], [item.training for item in items]

        def run() -> bytes:
            held = partition(rows, parts, _PLANTS, None, seed)
            learners = [Learner(plan, own, 1000 * seed + number) for number, own in enumerate(held.values())]
            return train(learners, judge.start_state(seed)).tobytes()

        state = self._kept.result([plan, seed, judge.size, data_digest(rows, parts)], bytes, run)
        self._on_run()
        return judge, np.frombuffer(state, np.float32).copy()

    def model(self, items: Sequence[Item], seed: int, **settings: Any) -> Model:
        if not items:
            self._on_run()
            return Model.starter()
        judge, state = self.train(items, seed, **settings)
        return Model(judge.export(state))


def windows_of(
    recordings: Sequence[Recording], rate_hz: float, window: int, snr_db: float | None, seed: int
) -> Iterator[tuple[Recording, Samples]]:
    """Noise is added at the model's rate, so that a recording's own rate does not change what it means."""
    rng, piece_s = np.random.default_rng(seed), 60
    for recording in recordings:
        pieces = int(recording.seconds // piece_s) + 1
        for number in range(pieces):
            piece = recording.part(number / pieces, (number + 1) / pieces)
            windows = cut(piece, rate_hz, window, round(_HOP_S * rate_hz))
            if snr_db is not None:
                sigma = windows.std(axis=1, keepdims=True) * 10 ** (-snr_db / 20)
                windows = windows + sigma * rng.standard_normal(windows.shape, np.float32)
            yield recording, windows


def _test(model: Model, recordings: Sequence[Recording], snr_db: float | None, seed: int) -> Evaluation:
    calls = (
        Call(str(recording.label), found.label, found.confidence, found.state)
        for recording, windows in windows_of(recordings, model.rate_hz, model.window, snr_db, seed)
        for found in model.diagnose(
            windows, [recording.shaft_hz] * len(windows), [recording.bearing] * len(windows)
        )
    )
    return evaluate(calls, model.classes)


def runs(trials: Sequence[Trial], models: Sequence[str]) -> list[tuple[Trial, str]]:
    return [
        (trial, name) for name in models for trial in trials if name == "spectral" or not trial.only_spectral
    ]


def table(trials: Sequence[Trial], models: Sequence[str], seeds: int, trainer: Trainer) -> str:
    """In %: the mean over folds and seeds, and in brackets the worst and best seed."""
    cells: dict[tuple[str, str], list[str]] = {}
    for trial, name in runs(trials, models):
        scores = [
            [
                _test(trainer.model(fold.training, seed, model=name), fold.test, trial.snr_db, seed)
                for fold in trial.folds
            ]
            for seed in range(seeds)
        ]
        notes = [f"; {note} {_percent(scores, measure)}" for note, measure in trial.measures.items()]
        cells[trial.title, name] = [
            _percent(scores, lambda each: each.mean_recall) + "".join(notes),
            *(_percent(scores, lambda each: each.unknown, spread=False),) * (name == "spectral"),
            _percent(scores, lambda each: each.calibration_error, spread=False),
        ]
    columns = {name: [name, *["unknown"] * (name == "spectral"), "calibration error"] for name in models}
    rows = [
        [trial.title, *(cell for n in models for cell in cells.get((trial.title, n), [""] * len(columns[n])))]
        for trial in trials
    ]
    return markdown(["mean recall, %", *(cell for name in models for cell in columns[name])], rows)


def _percent(
    scores: Sequence[Sequence[Evaluation]], measure: Callable[[Evaluation], float | None], spread: bool = True
) -> str:
    by_seed = 100 * np.array([list(map(measure, folds)) for folds in scores], float).mean(axis=1)
    ends = f" ({by_seed.min():.1f}–{by_seed.max():.1f})" if spread and np.ptp(by_seed) > 0 else ""
    return f"{by_seed.mean():.1f}{ends}"
