"""Many light gateways, some of which fall silent each round: what the aggregator and each upload cost."""

import os
import resource
import time

from benchmarks.meters import cpu_s, peak_mb
from benchmarks.report import figure, parser_for
from benchmarks.rounds import fleet_of, uploads
from benchmarks.secure_sum import sealing_s
from protocol.status import StatusWatch
from protocol.terms import Terms, heartbeat_for
from simulators.light import start_light_job


def main():
    parser = parser_for(__doc__)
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
    pace = {"deadline_s": options.deadline, "heartbeat_s": heartbeat_for(options.gateways)}
    terms = Terms(size=options.values, steps=options.rounds + 1, max_weight=1, **pace)
    with (
        fleet_of(options.gateways, options.broker) as fleet,
        StatusWatch(fleet.broker, fleet.roster) as watch,
    ):
        start_light_job(fleet, terms, os.cpu_count(), options.dropout)
        fleet.start()
        aggregator, marks = fleet.children["aggregator"].process.pid, {}
        while terms.steps not in marks:
            if (status := watch.next(1)) and status.step and status.step not in marks:
                marks[status.step] = cpu_s(aggregator), time.monotonic(), status.round
        (cpu_0, began, first), (cpu_1, ended, last) = marks[1], marks[terms.steps]
        rounds, sent = last - first + 1, [entry for plant in fleet.plants for entry in uploads(fleet, plant)]
        counts = [sum(entry.round == number for entry in sent) for number in range(1, last + 1)]
        what = f"aggregator of {options.gateways:,} gateways, {options.values:,} values"
        note = f"a round of {(ended - began) / rounds:.0f} s; uploads in each: {counts}"
        figure(what, (cpu_1 - cpu_0) / rounds, "CPU s", note=note)
        figure(what, peak_mb(aggregator), "MB", note=f"{sent[-1].bytes:,} bytes an upload, as sent")
    for members in (10, options.gateways):
        seconds, size = sealing_s(members, options.values)
        note = (
            f"slots of {terms.slot_bits(members)} bits, {size:,} bytes, {1e6 * seconds / size:.3f} µs a byte"
        )
        figure(f"an upload among {members:,} members", 1000 * seconds, "ms", note=note)


if __name__ == "__main__":
    main()
