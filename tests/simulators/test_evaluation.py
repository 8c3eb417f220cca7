import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from edge_node.learning.models.base import Network
from protocol.errors import InputError
from simulators import evaluation_splits
from simulators.evaluation import Call, evaluate, markdown
from simulators.evaluation_fgsm import attack, choose, sweep
from simulators.evaluation_splits import (
    Trainer,
    by_condition,
    by_specimen,
    load,
    require_testable,
    splits,
    table,
)
from simulators.machines import write_demo_data


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return write_demo_data(tmp_path_factory.mktemp("data"), 0)


@pytest.fixture(scope="module")
def items(manifest):
    return [item for item in load(manifest, pytest.fail) if item.row.label in ("healthy", "chipped_tooth")]


def test_scores_worked_by_hand():
    calls = [Call("a", "a", 0.95, "ok")] * 3 + [Call("a", "b", 0.95, "fault"), Call("b", "b", 0.6, "unknown")]
    scores = evaluate([*calls, Call("c", "a", 0.5, "unknown"), Call("c", "a", 0.5, "ok")], ["a", "b", "z"])
    assert (scores.accuracy, scores.mean_recall, scores.recall) == (0.8, 0.875, {"a": 0.75, "b": 1})
    assert (scores.unknown, scores.unknown_of_other_classes) == (0.2, 0.5)
    assert scores.calibration_error == pytest.approx(0.8 * 0.2 + 0.2 * 0.4)
    with pytest.raises(InputError, match="x, y"):
        evaluate(calls, ["x", "y"])


def test_another_word_for_healthy_is_scored_as_healthy():
    calls = [Call("Normal", "ball", 0.9, "fault"), Call("ball", "ball", 0.9, "fault")]
    assert evaluate(calls, ["healthy", "ball"]).recall == {"healthy": 0, "ball": 1}


def test_a_split_that_could_score_nothing_is_not_made(items):
    third = [item._replace(row=replace(item.row, label="other")) for item in items[:1]]
    assert not by_condition([i._replace(row=replace(i.row, condition=i.row.label)) for i in items + third])
    require_testable(items, ["spectral"])
    short = [i._replace(test=i.test.part(0, 0.1)) if i.row.label == "healthy" else i for i in items]
    require_testable(short, ["cnn"])
    with pytest.raises(InputError, match=r"^healthy: .* 3\.5 s"):
        require_testable(short, ["cnn", "spectral"])


def test_a_label_cannot_break_the_table():
    assert markdown(["h"], [["a|\nb"]]).splitlines()[2:] == ["| a\\| b |"]


def test_no_split_tests_on_training_or_validation_samples(items):
    named = [
        item._replace(row=replace(item.row, specimen=f"{item.row.label}{item.row.rpm}")) for item in items
    ]
    trials = splits(named)
    assert [len(trial.folds) for trial in trials] == [1, 3, 3]
    for fold in (fold for trial in trials for fold in trial.folds):
        unfair = [item.training for item in fold.training] + [item.validation for item in named]
        assert not any(np.shares_memory(a.samples, b.samples) for a in fold.test for b in unfair)
        assert {recording.label for recording in fold.test} == {"healthy", "chipped_tooth"}
    for fold in by_condition(named) + by_specimen(named):
        assert not {item.whole.shaft_hz for item in fold.training} & {part.shaft_hz for part in fold.test}


def test_a_table_resumes_without_training(items, tmp_path, monkeypatch):
    trials, trainer = splits(items)[:1], Trainer(tmp_path, lambda: None, rounds=20, batch=8)
    first = table(trials, ["spectral"], 1, trainer)
    assert float(first.splitlines()[2].split("|")[2]) > 95
    monkeypatch.setattr(evaluation_splits, "train", lambda *_: pytest.fail("trained again"))
    assert table(trials, ["spectral"], 1, trainer) == first


def test_attacks_reach_the_worst_corner_of_a_linear_model():
    network = Network()
    network.forward = lambda x: x @ torch.tensor([[1.0, 0], [-2, 0]])
    for steps in 1, 10:
        moved = attack(network, torch.zeros(1, 2), torch.tensor([0]), 0.1, steps)
        assert moved[0].tolist() == pytest.approx([-0.1, 0.1])


def test_robustness_is_not_bought_with_accuracy():
    assert choose(np.array([[100, 99.4, 80, 70], [100, 99.3, 90, 85], [100, 98, 99, 99]])) == 1


def test_the_sweep_gives_settings(items, tmp_path):
    short = [item._replace(validation=item.validation.part(0, 0.2)) for item in items]
    text = sweep(short, "spectral", 1, Trainer(tmp_path, lambda: None, rounds=2, batch=4))
    assert "--set epsilon=" in text
    assert len(list(tmp_path.glob("*.json"))) == 6


def test_the_command_scores_what_it_can_read_and_names_the_rest(manifest):
    longer = manifest.with_name("longer.csv")
    longer.write_text(manifest.read_text() + "gone.npy,healthy,12000\n")
    command = [sys.executable, "-m", "fedvib", "evaluate", "--json", str(longer)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert "row 18 is left out" in done.stderr
    scores = json.loads(done.stdout)
    assert scores["mean_recall"] > 0.97
    knocks = scores["confusion"]["chipped_tooth"]
    assert knocks["healthy"] > 0.97 * sum(knocks.values())  # a gear's knock is no bearing fault
