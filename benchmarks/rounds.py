"""The wall time of an encrypted round of five plants over Mosquitto, beside NVIDIA FLARE and Flower.

The peers are not part of this project. `--peers` names a program, run as `PROGRAM nvflare|flower VALUES`,
that times a round of five clients and prints JSON lines with `median_s` and `up` (one client's bytes).
"""

import json
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median

from benchmarks.report import figure, not_run, parser_for
from edge_node.federation.audit import AuditLog
from protocol.broker import Broker
from protocol.terms import Terms
from simulators.broker import local_broker
from simulators.fleet import FEDVIB, Fleet
from simulators.light import start_light_job

CASES = [("paillier", 10_000, 60), ("aes", 10_000, 400), ("aes", 1_000_000, 40)]
PEERS = {"nvflare": "FLARE", "flower": "SecAgg+"}


@contextmanager
def fleet_of(count, broker_url=None):
    """With an aggregator, not yet started."""
    names = [f"plant-{number}" for number in range(count)]
    with (
        tempfile.TemporaryDirectory() as folder,
        local_broker(broker_url) as url,
        Fleet(Path(folder), Path(folder, "logs"), Broker(url), names) as fleet,
    ):
        fleet.add_aggregator()
        yield fleet


def uploads(fleet, plant):
    return [e for e in AuditLog(fleet.keys(plant)).entries(datetime.fromtimestamp(0, UTC)) if e.cohort]


def light(cipher, size, steps):
    with fleet_of(5) as fleet:
        terms = Terms(size=size, steps=steps, max_weight=1, cipher=cipher)
        fleet.finish(start_light_job(fleet, terms, 5), bool)
        sent = uploads(fleet, fleet.plants[0])
    return median((b.time - a.time).total_seconds() for a, b in pairwise(sent)), sent[-1].bytes


def trained(manifest):
    with tempfile.TemporaryDirectory() as out:
        command = [*FEDVIB, "simulate", "--data", manifest, "--out", out, "--skip-alone"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        report = json.loads(Path(out, "report.json").read_text())
    return report["parameters"], report["seconds_per_round"], report["upload_bytes_per_round"]


@cache
def peer(program, name, size):
    """Its seconds and bytes, or None."""
    try:
        output = subprocess.run([program, name, str(size)], check=True, capture_output=True, text=True).stdout
        lines = [line.replace("'", '"') for line in output.splitlines() if line.startswith("{")]
        found = json.loads(lines[-1]) | json.loads(lines[0])
        return found["median_s"], found["up"]
    except (OSError, ValueError, LookupError, subprocess.CalledProcessError) as error:
        reason = (getattr(error, "stderr", None) or repr(error)).strip().splitlines()[-1]
        return not_run(f"{PEERS[name]} at {size:,} values", reason)


def show(title, size, seconds, sent, program, names):
    found = {PEERS[name]: theirs for name in names if program and (theirs := peer(program, name, size))}
    what = f"{title}, {size:,} values"
    for rival in [(name, 1000 * theirs[0]) for name, theirs in found.items()] or [None]:
        figure(what, 1000 * seconds, "ms", rival)
    for rival in [(name, theirs[1] / size) for name, theirs in found.items()] or [None]:
        figure(what, sent / size, "B a value", rival)


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--peers", metavar="PROGRAM")
    parser.add_argument("--data", type=Path, metavar="MANIFEST", help="for the default round, with training")
    given = parser.parse_args()
    if not given.peers:
        not_run("FLARE and SecAgg+", "needs --peers")
    if given.data and given.data.exists():
        show("default round, with training", *trained(given.data), given.peers, ["nvflare"])
    else:
        not_run("the default round", f"there is no {given.data}" if given.data else "needs --data")
    for cipher, size, steps in CASES:
        names = PEERS if cipher == "aes" else ["nvflare"]
        show(f"{cipher} round", size, *light(cipher, size, steps), given.peers, names)


if __name__ == "__main__":
    main()
