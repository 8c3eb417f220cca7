import argparse
import base64
import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from edge_node.ingest.manifest import Row, read_manifest, write_manifest
from edge_node.learning.plan import make_plan
from edge_node.machinery import Recording
from fedvib.commands import reproduce
from protocol.errors import InputError
from simulators import charts
from simulators.baselines import pooled_learner
from simulators.experiments import fscl, refl
from simulators.experiments.experiment import FAILS, HOLDS, UNCLEAR, verdict
from simulators.experiments.runs import CLEAN, Bench, Run, with_noise

LABELS = ["<script>", "_b", "$c$", "d", "歯車"]


@pytest.fixture
def manifest(tmp_path):
    rows, generator = [], np.random.default_rng(0)
    for number in range(10):
        tone = np.sin(np.arange(48_000) * 0.02 * 2.5 ** (number // 2)) + generator.normal(0, 0.1, 48_000)
        np.save(path := tmp_path / f"{number}.npy", tone)
        rows.append(Row(number, path, LABELS[number // 2], 12_000, condition=f"load {number % 2}"))
    write_manifest(tmp_path / "manifest.csv", rows)
    return tmp_path / "manifest.csv"


def command(*words):
    reproduce.add_arguments(parser := argparse.ArgumentParser())
    reproduce.run(parser.parse_args(map(str, words)))


def written(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "runs").iterdir()}


def test_a_sweep_reports_resumes_and_redoes(manifest, tmp_path):
    out = tmp_path / "out"
    words = ["fscl", "--data", manifest.parent, "--out", out, "--quick", "--model", "gaf-small", "--seeds", 2]
    command(*words, "--only", "similarity")
    first = written(out)
    assert len(first) == 4
    (out / "runs" / (torn := min(first))).write_text('{"settings"')
    command(*words, "--only", "similarity", "--only", "noise")
    second = written(out)
    assert len(second) == 6  # the noise experiment shares the cosine run
    assert [name for name in first if first[name] != second[name]] == [torn]
    report = json.loads((out / "noise-similarity" / "report.json").read_text())
    command(*words, "--only", "similarity", "--only", "noise", "--redo", "similarity")
    assert {name for name, time in written(out).items() if time != second[name]} == set(first)
    assert (
        json.loads((out / "noise-similarity" / "report.json").read_text()) == report
    )  # a seed fixes a result
    assert len(report["sections"][0]["table"]["Euclidean"]["AUC"]) == 2
    page = (out / "noise-similarity" / "report.html").read_text()
    for text in ("Cosine is ahead of Euclidean", "unencrypted", "quick setting", "data:image/svg+xml"):
        assert text in page


@pytest.mark.parametrize("paper", [refl, fscl])
def test_every_experiment_has_valid_plans_and_claims_about_its_own_table(paper):
    for experiment in (
        e for model in paper.MODELS for quick in (0, 1) for e in paper.experiments(model, quick)
    ):
        assert all(make_plan("ab", **run.plan) for run in experiment.rows.values())
        assert set(experiment.confusions) <= set(experiment.rows)
        for cell in (cell for claim in experiment.claims for cell in (claim.first, claim.second)):
            assert cell.column in experiment.columns
            assert set(cell.rows) <= set(experiment.rows)


@pytest.mark.parametrize("method", ["federated", "pooled", "svm"])
def test_each_method_learns_tones_and_suffers_from_noise(manifest, tmp_path, method):
    plan = {"model": "cnn", "rounds": 30, "batch": 4, "learning_rate": 0.003}
    run = Run(plan, 5, "disjoint", method, svm_windows=200, test_sigmas=(20.0,), test_snr_db=(-30.0,))
    tests = Bench(manifest, tmp_path).result(run, 0).tests
    assert tests.pop(CLEAN).accuracy > 0.95
    assert [scores.accuracy < 0.7 for scores in tests.values()] == [True, True]


def test_a_result_is_keyed_by_its_settings_seed_and_data(manifest, tmp_path):
    bench, run = Bench(manifest, tmp_path), Run({"model": "cnn"}, 5, "iid")
    paths = [bench.path(r, seed) for r in (run, run.but(plants=4), run.but(epsilon=0.1)) for seed in (0, 1)]
    assert bench.path(run.but(epsilon=0.05), 0) == paths[0]
    rows = read_manifest(manifest, labelled=True)
    write_manifest(manifest, [replace(rows[0], label="d"), *rows[1:]])
    paths.append(Bench(manifest, tmp_path).path(run, 0))
    np.save(rows[0].path, np.load(rows[0].path)[::-1])
    paths.append(Bench(manifest, tmp_path).path(run, 0))
    assert len(set(paths)) == 8


@pytest.mark.parametrize(("recipe", "weight"), [("refl", 3 * 32), ("fedavg", 3 * 20)])
def test_pooled_training_sees_as_many_windows_as_the_plants_together(recipe, weight):
    held = [[Recording(np.zeros(120_000, np.float32), 12_000, label=label)] for label in "abc"]
    assert pooled_learner(make_plan("abc", recipe, "cnn", max_windows=20), held, 0).weight == weight


def test_noise_at_minus_6_db_has_four_times_the_power():
    clean = Recording(np.float32(5 + np.sin(np.arange(100_000))), 12_000)
    noise = with_noise(clean, -6, np.random.default_rng(0)).samples - clean.samples
    assert noise.var() / 0.5 == pytest.approx(10**0.6, rel=0.02)


@pytest.mark.parametrize(
    ("differences", "margin", "expected"),
    [
        ([1, 1.2, 0.8], None, HOLDS),
        ([-1, -1.2, -0.8], None, FAILS),
        ([3, 0.1, 0.2], None, UNCLEAR),
        ([0, 0, 0], None, UNCLEAR),
        ([9], None, UNCLEAR),
        ([-0.4, -0.5, -0.3], 0.5, HOLDS),
        ([-0.6, -0.7, -0.5], 0.5, FAILS),
    ],
)
def test_verdicts(differences, margin, expected):
    assert verdict(np.array(differences, float), margin) == expected


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(InputError, match="no experiment 'case9': choose from case1"):
        command("refl", "--only", "case9")
    with pytest.raises(InputError, match="name the manifest with --data"):
        command("refl", "--data", tmp_path)


def test_names_stay_text_in_charts(recwarn):
    names = [*LABELS, "$\\frac$"]
    lines = charts.curves({name: ([0, 1], [0, 1]) for name in names}, "round", "accuracy")
    for address in (lines, charts.confusion(np.eye(6, dtype=int), names)):
        picture = ElementTree.fromstring(base64.b64decode(address.partition(",")[2]))
        assert set(names) <= {element.text for element in picture.findall(".//{*}text")}
    assert not recwarn.list
