"""The wall time of an encrypted round of five plants over Mosquitto, beside NVIDIA FLARE and Flower.

The peers are not part of this project. `--peers` names a program, run as `PROGRAM nvflare|flower VALUES`,
that times a round of five clients and prints JSON lines with `median_s` and `up` (one client's bytes).
"""

import argparse
import json
import subprocess
import tempfile
from datetime import UTC, datetime
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import median

from edge_node.federation.audit import AuditLog
from protocol.link import Broker
from protocol.terms import Terms
from simulators.broker import local_broker
from simulators.fleet import FEDVIB, Fleet
from simulators.light import start_light_job

CASES = [("paillier", 10_000, 60), ("aes", 10_000, 400), ("aes", 1_000_000, 40)]


def light(cipher, size, steps):
    with (
        tempfile.TemporaryDirectory() as folder,
        local_broker() as url,
        Fleet(Path(folder), Path(folder, "logs"), Broker(url), list("abcde")) as fleet,
    ):
        fleet.add_aggregator()
        fleet.finish(
            start_light_job(fleet, Terms(size=size, steps=steps, max_weight=1, cipher=cipher), 5), bool
        )
        uploads = [e for e in AuditLog(fleet.keys("a")).entries(datetime.fromtimestamp(0, UTC)) if e.cohort]
    return median((b.time - a.time).total_seconds() for a, b in pairwise(uploads)), uploads[-1].bytes


def trained(manifest):
    with tempfile.TemporaryDirectory() as out:
        command = [*FEDVIB, "simulate", "--data", manifest, "--out", out, "--skip-alone"]
        subprocess.run(command, check=True, capture_output=True)
        report = json.loads(Path(out, "report.json").read_text())
    return report["parameters"], report["seconds_per_round"], report["upload_bytes_per_round"]


@cache
def peer(program, name, size):
    output = subprocess.run([program, name, str(size)], check=True, capture_output=True, text=True).stdout
    lines = [line.replace("'", '"') for line in output.splitlines() if line.startswith("{")]
    return {"name": name} | json.loads(lines[-1]) | json.loads(lines[0])


def show(title, size, seconds, sent, program, flower):
    print(
        f"{title}, {size:,} values: {1000 * seconds:.1f} ms a round, {sent / size:.2f} bytes a value",
        flush=True,
    )
    for name in ["nvflare", "flower"][: 1 + flower] if program else []:
        theirs = peer(program, name, size)
        print(
            f"  {name}: {1000 * theirs['median_s']:.1f} ms, {theirs['up'] / size:.1f} bytes a value; ", end=""
        )
        speed, thrift = theirs["median_s"] / seconds, theirs["up"] / sent
        print(f"ours is {speed:.1f} times as fast, on 1/{thrift:.1f} of the bytes")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", metavar="PROGRAM")
    parser.add_argument("--data", metavar="MANIFEST", help="also time the default round, training included")
    arguments = parser.parse_args()
    if arguments.data:
        show("default, with training", *trained(arguments.data), arguments.peers, flower=False)
    for cipher, size, steps in CASES:
        show(cipher, size, *light(cipher, size, steps), arguments.peers, flower=cipher == "aes")


if __name__ == "__main__":
    main()
