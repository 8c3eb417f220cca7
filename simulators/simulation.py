"""One federated training run on a manifest, from dealing out the data to the figures of its report."""

import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from edge_node.diagnosis.model import Model
from edge_node.federation import folder as files
from edge_node.federation.audit import AuditLog
from edge_node.federation.founding import found_job
from edge_node.ingest.manifest import load_rows, read_manifest
from edge_node.learning.learner import Labelled, Learner
from edge_node.learning.plan import make_plan
from edge_node.store import Store
from protocol.broker import Broker
from protocol.errors import InputError
from protocol.files import replace_file
from protocol.jobs import State
from protocol.paillier import KEY_BITS
from protocol.terms import CipherName
from simulators import in_memory
from simulators.broker import local_broker
from simulators.fleet import Fleet
from simulators.metrics import score
from simulators.partitions import partition, split_in_time
from simulators.report import PlantResult, Report, write_report

Progress = Callable[[str, int, int, str], None]
"""A stage's name, its steps done and in all, and a note."""

MAX_PLANTS = 50
_CURVE_POINTS = 25


@dataclass(frozen=True)
class Options:
    data: Path
    out: Path
    plants: int = 5
    partition: str | None = None
    recipe: str = "refl"
    model: str = "spectral"
    cipher: CipherName = "paillier"
    rounds: int | None = None
    seed: int = 0
    broker: str | list[str] | None = None
    alone: bool = True
    settings: Mapping[str, Any] = field(default_factory=dict)


class Simulation:
    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self._progress, self._started = options, progress, time.monotonic()
        if options.seed < 0:
            raise InputError("the seed cannot be negative")
        if options.broker:
            Broker(options.broker).require_tls()
        rows = read_manifest(options.data, labelled=True)
        if (plants := max(options.plants, len({row.plant for row in rows if row.plant}))) > MAX_PLANTS:
            raise InputError(f"a simulation has at most {MAX_PLANTS} plants, not {plants}")
        classes = list(dict.fromkeys(row.label or "" for row in rows))
        self.plan = make_plan(classes, options.recipe, options.model, options.rounds, **options.settings)
        parts = []
        for recording in load_rows(rows):
            parts.append(split_in_time(recording))
            progress("Reading recordings", len(parts), len(rows), "")
        training, self.validation, self.test = map(list, zip(*parts, strict=True))
        shares = partition(rows, training, options.plants, options.partition, options.seed)
        # The manifest's names for plants are any text, so they stay out of topics and paths.
        self.titles = {f"plant-{number}": title for number, title in enumerate(shares, 1)}
        self.shares = dict(zip(self.titles, shares.values(), strict=True))
        self.seeds = {name: 1000 * options.seed + number for number, name in enumerate(self.shares)}
        self.learners = {
            name: Learner(self.plan, held, self.seeds[name]) for name, held in self.shares.items()
        }
        self.training = [name for name, learner in self.learners.items() if learner.weight]
        if len(self.training) < 2:
            raise InputError(
                f"a federation needs two plants with enough to train on, not {len(self.training)}"
            )
        self._min_cohort = min(3, len(self.training))
        self.judge = self.learners[self.training[0]]
        self.start = self.judge.start_state(options.seed)
        self._test = self.judge.features_of(self.test)
        if not len(self._test[1]):
            raise InputError(f"{options.data}: the last fifth of every recording is shorter than a window")

    @contextmanager
    def fleet(self, gateway_options: Mapping[str, Mapping[str, Any]] | None = None) -> Iterator[Fleet]:
        """Keys and the plants' copies of the data last only as long as this block."""
        options = self.options
        with (
            tempfile.TemporaryDirectory(prefix="fedvib-") as folder,
            local_broker(options.broker) as url,
            Fleet(Path(folder), options.out / "logs", Broker(url), list(self.shares)) as fleet,
        ):
            fleet.add_aggregator()
            for name, held in self.shares.items():
                store, own = Store(fleet.data(name)), self.labels(name)
                for recording in held:
                    store.recordings.add(recording, held_back=False)
                for recording in self.validation:
                    if recording.label in own:
                        store.recordings.add(recording, held_back=True)
                membership = fleet.membership(
                    name,
                    min_cohort=self._min_cohort,
                    allow_unencrypted=options.cipher == "none",
                    seed=self.seeds[name],
                    keep_states=_CURVE_POINTS if name == self.training[0] else 0,
                )
                fleet.add_gateway(name, membership, **(gateway_options or {}).get(name, {}))
            fleet.start()
            yield fleet

    def train(self, fleet: Fleet) -> Report:
        """Run the job, and write the model and the reports."""
        options, plan = self.options, self.plan
        # A killed plant is noticed when it comes back, so the deadline need only outlast the slowest model.
        terms = in_memory.terms_for(
            self.learners, options.cipher, min_cohort=self._min_cohort, deadline_s=3600.0
        )
        serial = found_job(fleet.keys(fleet.plants[0]), terms, msgspec.json.encode(plan), self.start)
        stage = f"Training {len(self.shares)} plants, cipher {options.cipher}"
        self._progress(stage, 0, plan.rounds, "starting the gateways")
        finals = fleet.finish(
            serial, lambda s: self._progress(stage, s.step, plan.rounds, f"waiting for {s.waiting_for}")
        )
        self._progress(stage, plan.rounds, plan.rounds, "")
        state = finals[0].state
        replace_file(options.out / "model.onnx", onnx := self.judge.export(state))
        log = AuditLog(fleet.keys(self.training[0])).entries(datetime.fromtimestamp(0, UTC))
        uploads = [entry for entry in log if entry.sent == "upload"]
        times = [(b.time - a.time).total_seconds() for a, b in pairwise(uploads)]
        ended = (fleet.keys(self.training[0]) / files.LAST_MODEL).stat().st_mtime
        scores = score(self.judge.predict(state, self._test[0]), self._test[1], plan.classes)
        report = Report(
            accuracy=scores.accuracy,
            rounds=plan.rounds,
            seconds_per_round=statistics.median(times or [ended - uploads[0].time.timestamp()]),
            parameters=self.judge.parameters,
            upload_bytes_per_round=statistics.median_high(entry.bytes for entry in uploads),
            cipher=options.cipher,
            key_bits={"paillier": KEY_BITS, "aes": 256, "none": 0}[options.cipher],
            data=options.data.name,
            seed=options.seed,
            plan=plan,
            model_version=Model(onnx, "the trained model").version,
            bit_identical=len({final.raw_state for final in finals}) == 1,
            test_windows=len(self._test[1]),
            scores=scores,
            curve=self._curve(fleet.keys(self.training[0]) / files.STATES),
            plants=self._each_alone(),
            seconds=time.monotonic() - self._started,
        )
        write_report(options.out, report)
        return report

    def labels(self, name: str) -> list[str]:
        held = {recording.label for recording in self.shares[name]}
        return [label for label in self.plan.classes if label in held]

    def _accuracy(self, state: State, windows: Labelled) -> float:
        return float(np.mean(self.judge.predict(state, windows[0]).argmax(axis=1) == windows[1]))

    def _curve(self, folder: Path) -> list[tuple[int, float]]:
        windows = self.judge.features_of(self.validation)
        kept = filter(None, (files.load(path, files.Trained) for path in folder.glob("*.msgpack")))
        return sorted((each.step, self._accuracy(each.state, windows)) for each in kept if len(windows[1]))

    def _each_alone(self) -> list[PlantResult]:
        """The same training on each plant's data only. Threads serve, as NumPy and torch do the work."""
        names = self.training if self.options.alone else []
        steps, ended = dict.fromkeys(names, 0), threading.Event()

        def train(name: str) -> State:
            def count(step: int, _state: State) -> None:
                steps[name] = step
                if ended.is_set():
                    raise InterruptedError

            return in_memory.train([self.learners[name]], self.start, on_step=count)

        with ThreadPoolExecutor((os.cpu_count() or 1) + 1) as pool:
            try:
                runs = {name: pool.submit(train, name) for name in names}
                waiting = set(runs.values())
                while waiting:
                    waiting = wait(waiting, 0.25).not_done
                    self._progress("Each plant alone", sum(steps.values()), self.plan.rounds * len(names), "")
            finally:
                ended.set()
        return [
            PlantResult(
                self.titles[name],
                self.labels(name),
                sum(recording.seconds for recording in held),
                self._accuracy(runs[name].result(), self._test) if name in runs else None,
            )
            for name, held in self.shares.items()
        ]
