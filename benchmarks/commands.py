"""Each command as a user calls it, start-up included, on a small input and on one 10 and 100 times as large.

A size of n is a manifest of n recordings of a second each, or of n stretches of one file; a store with n
cases, n labels and 5n captured waveforms at n/10 points; a federation of n/10 plants; and a public data
set of n/10 files. `rounds` times `simulate`, and `live` times `edge`.

`growth` is the CPU time added by the last step in size over that added by the one before: 10 if linear,
and 100 if quadratic. It is left out where the time hardly grows.
"""

import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.live_gateway import pumps
from benchmarks.meters import cost_of
from benchmarks.report import figure, parser_for
from edge_node.config import EdgeConfig
from edge_node.diagnosis.model import STARTER, Model
from edge_node.ingest.manifest import Row, write_manifest
from edge_node.machinery import STANDARD_CLASSES, Bearing
from edge_node.store import Store
from edge_node.store.cases import Finding
from edge_node.store.waveforms import Waveform
from protocol.broker import Broker
from protocol.enrolment.applicant import make_request
from protocol.enrolment.register import Register
from protocol.files import save_settings
from simulators.broker import local_broker
from simulators.fleet import FEDVIB, Fleet
from simulators.processes import Child

RATE_HZ, HOUR_NS = 12_000, 3600 * 10**9


def write_recordings(folder, size):
    """`files.csv` lists a file for each second, and `wav.csv` and `txt.csv` each second of one file."""
    noise = np.random.default_rng(0).standard_normal((size, RATE_HZ), np.float32) / 8
    row = partial(Row, rate_hz=RATE_HZ, rpm=1770, bearing=Bearing.parse("6205"))
    labels = [STANDARD_CLASSES[k % len(STANDARD_CLASSES)] for k in range(size)]
    (folder / "files").mkdir()
    for k, second in enumerate(noise):
        np.save(folder / f"files/{k}.npy", second)
    soundfile.write(folder / "long.wav", noise.ravel(), RATE_HZ)
    write_manifest(folder / "files.csv", [row(k, folder / f"files/{k}.npy", labels[k]) for k in range(size)])
    (folder / "long.txt").write_text("".join(f"{value:.4f}\n" for value in noise[0]) * size)
    for kind in ("wav", "txt"):
        stretches = [row(k, folder / f"long.{kind}", labels[k], start_s=k, end_s=k + 1) for k in range(size)]
        write_manifest(folder / f"{kind}.csv", stretches)


def write_gateway(folder, size, url):
    """Each point has ten cases, of which the last is open. The first point's are 1 to 10."""
    config = EdgeConfig("north", folder / "data", Broker(url), machines=pumps(size // 10))
    save_settings(folder / "edge.toml", config)
    store, noise = Store(config.data_dir), np.random.default_rng(1)
    with store.database.transaction():
        for number, facts in enumerate(config.facts):
            where = {"machine": facts.machine, "point": facts.point, "state": "ok", "rate_hz": RATE_HZ}
            for hour in range(50):
                at_ns = time.time_ns() - (60 - hour) * HOUR_NS
                waveform = Waveform(start_ns=at_ns, end_ns=at_ns + 10**9, count=8192, **where)
                store.waveforms.capture(waveform, noise.standard_normal(8192, np.float32))
                if hour % 5 == 4:
                    finding = Finding(
                        facts.point, "model", "ball", "the model finds ball", 0.9, 0.8, at_ns, at_ns
                    )
                    store.cases.report(facts.machine, [finding], at_ns)
                    if hour < 49:
                        store.cases.close(10 * number + hour // 5 + 1, "ball", at_ns)
    store.database.close()


def files(folder, size, url):
    write_recordings(folder, size)
    for manifest in ("files.csv", "wav.csv", "txt.csv"):
        yield f"diagnose --manifest {manifest}"
        yield f"evaluate {manifest}"
    yield "diagnose long.wav"
    yield "replay files.csv --speed 1e6", "--broker", url
    (folder / "phm2009").mkdir()
    volts = "".join(f"{k % 7 / 100} {k % 5 / 100} {5.0 * (k % 222 < 111)}\n" for k in range(20_000))
    for k in range(size // 10):
        (folder / f"phm2009/spur 1_30hz_High_{k}.txt").write_text(volts)
    yield "dataset phm2009 phm2009"


def gateway(folder, size, url):
    write_recordings(folder, size)
    write_gateway(folder, size, url)
    for words, *more in (
        ["cases list --all"],
        ["cases show 10"],
        ["cases acknowledge 10"],
        ["cases shelve 10 --until 7d"],
        ["cases close 10 --found ball"],
        ["cases relearn", "Pump 0"],
        ["label healthy --point p0 --start 2d --end 1d"],
        ["label"],
        ["recordings import files.csv"],
        ["recordings list"],
        ["recordings export exported"],
        ["models offer", STARTER],
        ["models list"],
        ["models approve", Model.starter().version],
        ["models rollback"],
        ["train --rounds 20"],
        ["backup backup.zip"],
        ["restore backup.zip"],
        ["recordings remove --manifest files.csv"],
    ):
        yield words, *more, "--config", "edge.toml"
    write_manifest(folder / "live.csv", [Row(k, folder / "long.wav", end_s=20) for k in range(size // 10)])
    points = [f"--point=p{k}" for k in range(size // 10)]
    with Child([*FEDVIB, "replay", folder / "live.csv", "--loop", *points, "--broker", url], folder / "log"):
        yield "check", "--config", "edge.toml"


def federation(folder, size, url):
    names = [f"plant-{k}" for k in range(max(3, size // 10))]
    yield "enrol found bearings --name founder"
    yield "enrol request --name last --folder last"
    register = Register(folder / "federation")
    for name in ("aggregator", *names):
        register.admit(request := make_request(folder / name, name), request.fingerprint)
    register.publish(folder / "welcomes")
    save_settings(folder / "last.request", request := make_request(folder / "last", "last"))
    yield "enrol admit last.request", "--fingerprint", request.fingerprint
    fingerprint = Register(folder / "federation").roster().fingerprint
    yield "enrol approve welcomes/last.welcome --folder last", "--fingerprint", fingerprint
    yield "enrol members"
    yield "job start"
    yield "job stop"
    yield "enrol remove last"
    with Fleet(folder / "fleet", folder / "logs", Broker(url), names) as fleet:
        fleet.add_aggregator()
        fleet.start()
        status = "--config", fleet.config_file("aggregator")
        cost_of(*FEDVIB, "status", "--timeout", 30, *status)  # waits until it has started
        yield "status", *status


def main():
    parts = {part.__name__: part for part in (files, gateway, federation)}
    parser = parser_for(__doc__)
    parser.add_argument("--part", action="append", choices=parts, help="(default: all)")
    parser.add_argument("--size", type=int, default=20, help="of the small input, from 10 (default: 20)")
    given = parser.parse_args()
    sizes = [given.size * step for step in (1, 10, 100)]
    for name in given.part or parts:
        costs = defaultdict(list)
        for size in sizes:
            with tempfile.TemporaryDirectory() as folder, local_broker() as url:
                for call in parts[name](Path(folder), size, url):
                    words, *more = [call] if isinstance(call, str) else call
                    costs[words].append(cost_of(*FEDVIB, *words.split(), *more, cwd=folder))
        for words, (small, middle, large) in costs.items():
            note = f"{small.seconds:.2f} s at {sizes[0]}, {middle.seconds:.2f} s at {sizes[1]}"
            note += f"; {small.megabytes:.0f} to {large.megabytes:.0f} MB"
            if (step_s := middle.cpu_s - small.cpu_s) > 0.1:
                note += f"; growth {(large.cpu_s - middle.cpu_s) / step_s:.0f}"
            figure(words, large.seconds, f"s at {sizes[2]}", note=note)


if __name__ == "__main__":
    main()
