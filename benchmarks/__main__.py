"""Runs the benchmarks one after another, and prints each figure beside its peer's from the same run.

A ratio above 1 is in our favour. What could not run is listed again at the end, with the reason.
Each benchmark is also a module with options of its own: see `python -m benchmarks.rounds --help`.
"""

import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import NOT_RUN, parser_for
from simulators.processes import find_program

SERVERS = ("mosquitto", "influxd", "nginx")
CWRU = Path("cwru/ten_classes.csv")


class Benchmark(NamedTuple):
    command: str
    programs: tuple[str, ...] = ()
    data: Path | None = None  # that it cannot do without, under the folder of recordings


USUAL = {
    "rounds": Benchmark("rounds", ("mosquitto",)),
    "secure-sum": Benchmark("secure_sum"),
    "live": Benchmark("live", (*SERVERS, "taskset")),
    "diagnose": Benchmark("diagnose", ("taskset",)),
    "ten-hours": Benchmark("diagnose --ten-hours wav npy npz mat7.3 tdms uff-binary text", ("taskset",)),
    "training": Benchmark("training"),
    "commands": Benchmark("commands"),
    "page": Benchmark("page"),
}
LONG = {
    "ten-hours-more": Benchmark("diagnose --ten-hours flac npz-compressed uff-text csv", ("taskset",)),
    "scale": Benchmark("scale --deadline 30", ("mosquitto",)),
    "outages": Benchmark("outages", SERVERS),
    "month": Benchmark("month --failing 4"),
    "femto": Benchmark("femto", data=Path("femto")),
    "broker": Benchmark("faults broker --data", ("mosquitto",), CWRU),
    "kills": Benchmark("faults kills --data", ("mosquitto",), CWRU),
    "cluster": Benchmark("faults cluster --rounds 60 --data", ("mosquitto", "nats-server"), CWRU),
    "slow-link": Benchmark("faults slow-link --rounds 60 --data", ("mosquitto", "nft", "ip"), CWRU),
    "large": Benchmark("faults large --data", ("mosquitto",), CWRU),
}


def run(name, data, peers):
    """Yields the lines that it prints."""
    benchmark = (USUAL | LONG)[name]
    words = benchmark.command.split()
    if missing := [program for program in benchmark.programs if not find_program(program)]:
        yield f"{NOT_RUN}{name}: needs {', '.join(missing)}"
        return
    if benchmark.data:
        if not (data and (data / benchmark.data).exists()):
            yield f"{NOT_RUN}{name}: needs --data, a folder that holds {benchmark.data}"
            return
        words.append(data / benchmark.data)
    if name == "rounds":
        words += ["--data", data / CWRU] if data else []
        words += ["--peers", peers] if peers else []
    command = [sys.executable, "-u", "-m", f"benchmarks.{words[0]}", *words[1:]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield from map(str.rstrip, process.stdout)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)


def main():
    parser = parser_for(__doc__)
    names = f"default: {' '.join(USUAL)}\nlong, or all for both: {' '.join(LONG)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names)
    parser.add_argument("--data", type=Path, metavar="FOLDER", help=f"holds {CWRU} and femto/")
    parser.add_argument("--peers", metavar="PROGRAM", help="times FLARE and Flower, as `rounds` describes")
    given = parser.parse_args()
    groups = {name: [name] for name in USUAL | LONG} | {"long": LONG, "all": USUAL | LONG}
    if unknown := set(given.names) - groups.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    missed, failed = [], False
    for name in dict.fromkeys(each for group in given.names or USUAL for each in groups[group]):
        print(f"== {name}", flush=True)
        began = time.monotonic()
        try:
            for line in run(name, given.data, given.peers):
                print(line, flush=True)
                missed += [line] * line.startswith(NOT_RUN)
        except subprocess.CalledProcessError as error:
            missed.append(f"{NOT_RUN}the rest of {name}: it failed with status {error.returncode}")
            failed = True
        print(f"({time.monotonic() - began:.0f} s)\n")
    print("\n".join(missed) or "Everything asked for was run.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
