"""Rerun a paper's experiments, and write one report with the paper's claims beside our results.

Each run's result is kept in OUT/runs, so the same command resumes after an interruption.
"""

import argparse
import importlib
from functools import partial
from pathlib import Path

from edge_node.learning.plan import MODELS
from protocol.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paper", choices=("refl", "fscl"))
    add("--data", type=Path, help="a manifest or its folder (default: data/cwru, or data/phm2009 for fscl)")
    add("--out", type=Path, help="folder for the report and the runs (default: reproduce-PAPER)")
    add("--model", action="append", choices=MODELS, help="(default: cnn, or gaf-small and spectral for fscl)")
    add("--seeds", type=int, choices=range(1, 101), metavar="N", help="(default: 3, or 1 with --quick)")
    add("--quick", action="store_true", help="barely train, to see in about a minute that everything runs")
    add("--only", action="append", metavar="EXPERIMENT", help="run and report only this experiment")
    add("--redo", action="append", metavar="EXPERIMENT", help="run this one again, though it has results")


def run(arguments: argparse.Namespace) -> None:
    from fedvib.progress import stages
    from simulators.experiments.report import draw, section, write_report
    from simulators.experiments.runs import Bench, Run

    paper = importlib.import_module(f"simulators.experiments.{arguments.paper}")
    models = dict.fromkeys(arguments.model or paper.MODELS)
    chosen = [(model, each) for model in models for each in paper.experiments(model, arguments.quick)]
    names = list(dict.fromkeys(experiment.name for _, experiment in chosen))
    only, redo = arguments.only or names, arguments.redo or []
    for name in only + redo:
        if name not in names:
            raise InputError(f"{arguments.paper} has no experiment {name!r}: choose from {', '.join(names)}")
    if unrun := set(redo) - set(only):
        raise InputError(f"--redo {min(unrun)} needs that experiment among --only too")
    chosen = [(model, experiment) for model, experiment in chosen if experiment.name in only]
    seeds = range(arguments.seeds or (1 if arguments.quick else 3))
    manifest = _manifest(arguments.data, Path("data", paper.DATA))
    out = arguments.out or Path(f"reproduce-{arguments.paper}" + "-quick" * arguments.quick)
    bench = Bench(manifest, out / "runs")

    wanted: dict[Path, tuple[str, Run, int]] = {}
    for model, experiment in chosen:
        for row, settings in experiment.rows.items():
            for seed in seeds:
                path = bench.path(settings, seed)
                wanted.setdefault(path, (f"{model}: {row}, seed {seed}", settings, seed))
                if experiment.name in redo:
                    path.unlink(missing_ok=True)
    missing = [job for path, job in wanted.items() if not path.exists()]
    with stages() as show:

        def report_on(done: int, name: str, share: float) -> None:
            show("Runs", done + share, len(missing), name)

        for done, (name, settings, seed) in enumerate(missing):
            report_on(done, name, 0)
            bench.result(settings, seed, partial(report_on, done, name))

    sections, pictures = [], []
    for model, experiment in chosen:
        results = {row: [bench.result(each, seed) for seed in seeds] for row, each in experiment.rows.items()}
        sections.append(section(model, experiment, results))
        pictures.append(draw(experiment, results, bench.classes))
        for finding in [] if arguments.quick else sections[-1]["findings"]:
            print(f"{finding['verdict']:14} {model}: {finding['claim']}: {finding['ours']}")
    report = {"title": paper.TITLE, "data": manifest.name, "classes": bench.classes, "seeds": len(seeds)}
    if arguments.only:  # so that part of a report never replaces the whole
        (out := out / "-".join(sorted(set(only)))).mkdir(exist_ok=True)
    print(write_report(out, report | {"quick": arguments.quick, "sections": sections}, pictures))


def _manifest(given: Path | None, usual: Path) -> Path:
    path = given or usual.parent
    if not path.exists():
        raise InputError(f"{path} is not there: give a manifest with --data (`fedvib dataset` writes one)")
    if not path.is_dir():
        return path
    for name in (usual.name, "manifest.csv"):
        if (path / name).exists():
            return path / name
    raise InputError(f"{path} holds neither {usual.name} nor manifest.csv: name the manifest with --data")
