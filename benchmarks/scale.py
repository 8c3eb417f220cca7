"""Many light gateways, some of which fall silent each round: what the aggregator and each upload cost."""

import argparse
import os
import resource
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil

from benchmarks.secure_sum import sealing_s
from edge_node.federation.audit import AuditLog
from protocol.link import Broker
from protocol.status import StatusWatch
from protocol.terms import Terms, heartbeat_for
from simulators.broker import local_broker
from simulators.fleet import Fleet
from simulators.light import start_light_job


def peak_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def uploads(fleet):
    since = datetime.fromtimestamp(0, UTC)
    return [
        entry for name in fleet.plants for entry in AuditLog(fleet.keys(name)).entries(since) if entry.cohort
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateways", type=int, default=1000)
    parser.add_argument("--values", type=int, default=5000)
    parser.add_argument("--dropout", type=float, default=0.05)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--deadline", type=float, default=40, help="long enough for all to share this machine"
    )
    parser.add_argument("--broker", metavar="URL", help="default: start Mosquitto")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    names = [f"plant-{number}" for number in range(options.gateways)]
    pace = {"deadline_s": options.deadline, "heartbeat_s": heartbeat_for(len(names))}
    terms = Terms(size=options.values, steps=options.rounds + 1, max_weight=1, **pace)
    with (
        tempfile.TemporaryDirectory() as folder,
        local_broker(options.broker) as url,
        Fleet(Path(folder), Path(folder, "logs"), Broker(url), names) as fleet,
        StatusWatch(fleet.broker, fleet.roster) as watch,
    ):
        fleet.add_aggregator()
        start_light_job(fleet, terms, os.cpu_count(), options.dropout)
        fleet.start()
        aggregator, marks = psutil.Process(fleet.children["aggregator"].process.pid), {}
        while terms.steps not in marks:
            if (status := watch.next(1)) and status.step and status.step not in marks:
                marks[status.step] = sum(aggregator.cpu_times()[:2]), time.monotonic(), status.round
        (cpu_0, began, _), (cpu_1, ended, last) = marks[1], marks[terms.steps]
        rounds, sent = last - marks[1][2] + 1, uploads(fleet)
        counts = [sum(entry.round == number for entry in sent) for number in range(1, last + 1)]
        print(f"{len(names)} gateways, {options.values} values; uploads in each round: {counts}")
        print(
            f"aggregator: {(cpu_1 - cpu_0) / rounds:.2f} CPU s a round of {(ended - began) / rounds:.0f} s, ",
            end="",
        )
        print(f"{peak_mb(aggregator.pid):.0f} MB at most; {sent[-1].bytes:,} bytes an upload, as sent")
    for members in (10, len(names)):
        seconds, size = sealing_s(members, options.values)
        print(
            f"an upload with {members} members: slots of {terms.slot_bits(members)} bits, {size:,} bytes, ",
            end="",
        )
        print(f"{1000 * seconds:.1f} ms, {1e6 * seconds / size:.3f} µs a byte")


if __name__ == "__main__":
    main()
