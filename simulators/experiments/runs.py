"""One training run of an experiment: its settings, how it is measured, and its result."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np

from edge_node.ingest.manifest import load_rows, read_manifest
from edge_node.learning.learner import Learner, State
from edge_node.learning.plan import Plan, make_plan
from edge_node.machinery import Recording, Samples
from protocol.errors import InputError
from protocol.terms import CipherName
from simulators.baselines import pooled_learner, train_svm
from simulators.in_memory import train
from simulators.metrics import Scores, score
from simulators.partitions import partition, split_in_time
from simulators.resume import RunFolder, data_digest

CLEAN = "clean"
_FORMAT = 1
_CURVE_POINTS = 30


class Run(msgspec.Struct, frozen=True):
    """All that decides a result, but for the seed and the data."""

    plan: dict[str, Any]  # arguments of `make_plan`
    plants: int
    partition: str
    method: Literal["federated", "pooled", "svm"] = "federated"
    cipher: CipherName = "none"
    svm_windows: int = 0
    test_hop: int | None = None
    train_snr_db: float | None = None  # white noise on the training and validation recordings
    test_snr_db: tuple[float, ...] = ()  # further tests, with white noise on the recordings
    test_sigmas: tuple[float, ...] = ()  # further tests, with Gaussian noise on the network's input
    timed: bool = False  # keeps its result apart, so that it can be redone on a quiet machine

    def but(self, **changes: Any) -> "Run":
        """A copy with other fields, or other arguments of the plan."""
        fields = {name: changes.pop(name) for name in self.__struct_fields__ if name in changes}
        return msgspec.structs.replace(self, plan=self.plan | changes, **fields)


class Point(msgspec.Struct, frozen=True):
    """The global model on the validation part, after so many rounds and seconds of training."""

    round: int
    seconds: float
    accuracy: float
    loss: float


class Result(msgspec.Struct, frozen=True):
    settings: Any
    tests: dict[str, Scores]  # under CLEAN, `sigma_test` and `snr_test`
    curve: list[Point]
    train_s: float
    test_s: float


def sigma_test(sigma: float) -> str:
    return f"σ = {sigma:g}"


def snr_test(snr_db: float) -> str:
    return f"{snr_db:g} dB".replace("-", "−")


def with_noise(recording: Recording, snr_db: float | None, generator: np.random.Generator) -> Recording:
    if snr_db is None:
        return recording
    sigma = float(recording.samples.std()) * 10 ** (-snr_db / 20)
    return replace(recording, samples=_noisy(recording.samples, sigma, generator))


def _noisy(values: Samples, sigma: float, generator: np.random.Generator) -> Samples:
    return values + sigma * generator.standard_normal(values.shape, np.float32)


class Bench:
    """A data set, cut 3:1:1 in time, and the results of runs on it: one file each."""

    def __init__(self, manifest: Path, folder: Path) -> None:
        self._rows = read_manifest(manifest, labelled=True)
        recordings = list(load_rows(self._rows))
        self._training, self._validation, self._test = zip(*map(split_in_time, recordings), strict=True)
        self.classes = sorted({str(row.label) for row in self._rows})
        self._runs = RunFolder(folder)
        self._origin = {"format": _FORMAT, "data": data_digest(self._rows, recordings)}

    def path(self, run: Run, seed: int) -> Path:
        return self._runs.path(self._settings(run, seed))

    def result(self, run: Run, seed: int, on_progress: Callable[[float], None] = lambda _: None) -> Result:
        """`on_progress` is told the share of the training that is done."""
        return self._runs.result(
            self._settings(run, seed), Result, lambda: self._measure(run, seed, on_progress)
        )

    def _plan(self, run: Run) -> Plan:
        return make_plan(self.classes, **run.plan)

    def _settings(self, run: Run, seed: int) -> dict[str, Any]:
        """With the whole plan, so that equal runs share a result, and a changed default does not."""
        return self._origin | msgspec.structs.asdict(run) | {"plan": self._plan(run), "seed": seed}

    def _measure(self, run: Run, seed: int, on_progress: Callable[[float], None]) -> Result:
        plan, noise = self._plan(run), np.random.default_rng([seed, 0])
        training = [with_noise(r, run.train_snr_db, noise) for r in self._training]
        held = list(partition(self._rows, training, run.plants, run.partition, seed).values())
        judge = Learner(plan, [], seed)
        validation, answers = judge.features_of(
            [with_noise(r, run.train_snr_db, noise) for r in self._validation]
        )
        if not len(answers):
            raise InputError(f"no recording's fifth is as long as a window of the model {plan.model}")
        curve: list[Point] = []
        started = time.perf_counter()

        def on_step(step: int, state: State) -> None:
            nonlocal started
            on_progress(step / plan.rounds)
            if (plan.rounds - step) % -(-plan.rounds // _CURVE_POINTS) == 0:
                seconds = time.perf_counter() - started
                p = judge.predict(state, validation)
                loss = -np.log(p[np.arange(len(p)), answers] + 1e-12).mean()
                curve.append(Point(step, seconds, float(np.mean(p.argmax(axis=1) == answers)), float(loss)))
                started = time.perf_counter() - seconds  # the clock stands still while we watch

        predict: Callable[[Samples], Any]
        if run.method == "svm":
            predict = train_svm(plan, held, run.svm_windows, seed)
        else:
            learners = (
                [pooled_learner(plan, held, seed)]
                if run.method == "pooled"
                else [Learner(plan, own, 1000 * seed + number) for number, own in enumerate(held)]
            )
            state = train(learners, judge.start_state(seed), cipher=run.cipher, on_step=on_step)
            predict = partial(judge.predict, state)
        train_s = time.perf_counter() - started

        inputs, truth = judge.features_of(self._test, run.test_hop)
        started = time.perf_counter()
        found = {CLEAN: predict(inputs)}
        test_s = time.perf_counter() - started
        noise = np.random.default_rng([seed, 1])  # the same for every method
        for sigma in run.test_sigmas:
            found[sigma_test(sigma)] = predict(_noisy(inputs, sigma, noise))
        for snr_db in run.test_snr_db:
            noisy = [with_noise(r, snr_db, noise) for r in self._test]
            found[snr_test(snr_db)] = predict(judge.features_of(noisy, run.test_hop)[0])
        tests = {name: score(probabilities, truth, plan.classes) for name, probabilities in found.items()}
        return Result(self._settings(run, seed), tests, curve, train_s, test_s)
