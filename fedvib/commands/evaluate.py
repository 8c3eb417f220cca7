"""Score a model on a labelled manifest, or measure how well training carries over to data that it never saw.

With --splits, --fgsm or --table it trains five plants in memory and unencrypted. Each result is kept in OUT,
so the same command resumes. A row that cannot be read is named and left out, and the exit status is then 1.
"""

import argparse
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path

from edge_node.learning.plan import MODELS
from protocol.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    source = parser.add_mutually_exclusive_group(required=True).add_argument
    source("data", nargs="?", type=Path, metavar="MANIFEST", help="labelled recordings")
    source("--manifest", "--data", type=Path, metavar="FILE", help="the same")
    source("--table", type=Path, metavar="DIR", help="the documented table, from DIR/cwru, mfpt and phm2009")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--model", type=Path, metavar="FILE", help="the ONNX file to score (default: the starter model)")
    mode("--splits", action="store_true", help="train and test, split by time, condition and specimen")
    mode("--fgsm", action="store_true", help="choose FGSM's ρ and ε on the validation parts")
    add("--json", action="store_true", help="print a model's scores as JSON")
    add = parser.add_argument_group("training").add_argument
    add("--test", type=Path, metavar="MANIFEST", help="with --splits: another data set to test on")
    add("--train", action="append", choices=MODELS, help="(default: spectral, and also cnn with --table)")
    add("--seeds", type=int, default=3, metavar="N", help="(default: 3)")
    add("--only", action="append", metavar="TEXT", help="only the rows whose title holds this text")
    add("--rounds", type=int, metavar="N", help="(default: the model's own)")
    add("--out", type=Path, default=Path("evaluation"), metavar="DIR", help="(default: evaluation)")


def run(arguments: argparse.Namespace) -> int:
    arguments.data = arguments.data or arguments.manifest
    trains = arguments.table or arguments.splits or arguments.fgsm
    if arguments.table and (arguments.model or arguments.fgsm):
        raise InputError("--table goes with neither --model nor --fgsm")
    if arguments.test and not (arguments.splits and arguments.data):
        raise InputError("--test goes with a manifest and --splits")
    if (trains and arguments.json) or (
        not trains and (arguments.train or arguments.rounds is not None or arguments.only)
    ):
        raise InputError("--train, --only and --rounds need --splits, --fgsm or --table; --json takes none")
    if not 1 <= arguments.seeds <= 100:
        raise InputError("--seeds must be from 1 to 100")
    notes = []

    def skipped(note: str) -> None:
        notes.append(note)
        print(f"fedvib: {note}", file=sys.stderr)

    print(_train(arguments, skipped) if trains else _score(arguments, skipped))
    return int(bool(notes))


def _score(arguments: argparse.Namespace, skipped: Callable[[str], None]) -> str:
    import msgspec

    from edge_node.ingest.manifest import in_turn, read_manifest
    from fedvib.api import diagnose_stream, load_model
    from fedvib.progress import stages
    from simulators.evaluation import Call, evaluate, markdown

    rows, model = read_manifest(arguments.data, labelled=True), load_model(arguments.model)
    calls = []
    with stages() as progress:
        for row, cursors in in_turn(progress.track("Diagnosing", rows)):
            try:
                with row.open(cursors) as stream:
                    windows = diagnose_stream(model, stream, row.bearing)
                    calls += [Call(str(row.label), w.label, w.confidence, w.state) for w in windows]
            except InputError as error:
                skipped(f"row {row.number} is left out: {error}")
    scores = evaluate(calls, model.classes)
    if arguments.json:
        return msgspec.json.encode(scores).decode()
    table = [
        (
            truth,
            f"{scores.recall[truth]:.1%}" if truth in scores.recall else "not a class of the model",
            ", ".join(f"{windows} {label}" for label, windows in labels.items()),
        )
        for truth, labels in scores.confusion.items()
    ]
    others = scores.unknown_of_other_classes
    return (
        f"{markdown(('class', 'recall', 'windows called'), table)}\n\n"
        f"mean recall {scores.mean_recall:.1%}, accuracy {scores.accuracy:.1%}, "
        f"calibration error {scores.calibration_error:.1%}, state unknown {scores.unknown:.1%}"
        + ("" if others is None else f" (and {others:.1%} of the classes that the model lacks)")
    )


def _train(arguments: argparse.Namespace, skipped: Callable[[str], None]) -> str:
    from fedvib.progress import stages
    from simulators import evaluation_fgsm as fgsm
    from simulators.evaluation_splits import (
        Trainer,
        load,
        require_testable,
        runs,
        splits,
        standard_trials,
        table,
    )

    models = list(dict.fromkeys(arguments.train or ["spectral", *["cnn"] * bool(arguments.table)]))
    seeds, done = arguments.seeds, count(1)
    if arguments.table:
        trials = standard_trials(arguments.table, skipped)
    else:
        items = load(arguments.data, skipped)
        require_testable(items, models)
        trials = splits(items, load(arguments.test, skipped) if arguments.test else ())
    trials = [trial for trial in trials if any(text in trial.title for text in arguments.only or [""])]
    if not trials:
        raise InputError(f"no row's title holds {' or '.join(map(repr, arguments.only))}")
    folds = sum(len(trial.folds) for trial, _ in runs(trials, models))
    total = seeds * (len(fgsm.GRID) * len(models) if arguments.fgsm else folds)
    with stages() as progress:
        progress("Training", 0, total)
        trainer = Trainer(
            arguments.out, lambda: progress("Training", next(done), total), rounds=arguments.rounds
        )
        if arguments.fgsm:
            return "\n\n".join(f"{name}\n\n{fgsm.sweep(items, name, seeds, trainer)}" for name in models)
        return table(trials, models, seeds, trainer)
