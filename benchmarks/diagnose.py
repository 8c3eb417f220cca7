"""`fedvib diagnose --json` on 25.6 kHz signal in each kind of file, start-up included.

The peer loads the whole file with the usual library, resamples it with SciPy, and runs the same model on
one window at a time. Each side is a process of its own, on one core, and reads a file just written.
Ours then runs again on all cores.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.formats import FORMATS, PIECE_S, RATE_HZ, write
from benchmarks.meters import cost_of
from benchmarks.report import figure, not_run, parser_for

# The other kinds take at most 4.
_MOST_BYTES_A_SAMPLE = {
    "csv": 29,
    "text-aligned": 21,
    "uff-text": 14,
    "text-zeros": 11,
    "text-signed": 11,
    "text": 11,
}
_MOST_PEER_S = {"uff-binary": 900, "uff-text": 450}  # pyuff holds several Python objects for each sample
_CORES = os.sched_getaffinity(0)
_ONE_CORE = "taskset", "-c", max(_CORES)


def peer(kind, path):
    from scipy.signal import resample_poly

    from edge_node.diagnosis.model import Model
    from edge_node.machinery import Bearing

    model, bearing = Model.starter(), Bearing.parse("6205")
    signal = resample_poly(np.ravel(FORMATS[kind].load(path)).astype(np.float32, copy=False), 15, 32)
    for start in range(0, len(signal) - model.window + 1, model.window):
        (found,) = model.diagnose(signal[None, start : start + model.window], [25.0], [bearing])
        print(json.dumps({"start_s": start / model.rate_hz, "label": found.label, "state": found.state}))


def costs(kind, seconds, with_peer):
    """Ours on one core, ours on all, and the peer's or None."""
    with tempfile.TemporaryDirectory() as folder:
        write(kind, path := Path(folder, "signal" + FORMATS[kind].ending), seconds)
        os.sync()  # or writing it out would run beside the measurement
        facts = ["--rate-hz", RATE_HZ, "--rpm", 1500, "--bearing", 6205, "--channel", 0]
        ours = sys.executable, "-m", "fedvib", "diagnose", path, "--json", *facts
        script = f"from benchmarks.diagnose import peer; peer({kind!r}, {str(path)!r})"
        theirs = cost_of(*_ONE_CORE, sys.executable, "-c", script) if with_peer else None
        return cost_of(*_ONE_CORE, *ours), cost_of(*ours), theirs


def compare(kind, seconds, with_peer):
    what = f"diagnose {kind}, {seconds:,} s"
    needed = seconds * RATE_HZ * _MOST_BYTES_A_SAMPLE.get(kind, 4)
    if needed > shutil.disk_usage(tempfile.gettempdir()).free / 2:
        return not_run(what, f"its {needed / 1e9:.0f} GB would take over half of the free disk")
    if not (with_peer or FORMATS[kind].in_pieces):
        return not_run(what, "this kind is loaded whole")
    peer_s = min(seconds, _MOST_PEER_S.get(kind, seconds))
    ours, on_all, theirs = costs(kind, seconds, with_peer and peer_s == seconds)
    note = f"{seconds / on_all.seconds:,.0f} × on {len(_CORES)} cores; {on_all.megabytes:.0f} MB"
    note += f" (the peer {theirs.megabytes:,.0f} MB)" if theirs else ""
    rival = theirs and ("peer", seconds / theirs.seconds)
    figure(what, seconds / ours.seconds, "× real", rival, note, more_is_better=True)
    return compare(kind, peer_s, with_peer) if with_peer and not theirs else None


def main():
    parser = parser_for(__doc__)
    parser.add_argument("formats", nargs="*", metavar="KIND", help=f"of {', '.join(FORMATS)} (default: all)")
    parser.add_argument("--seconds", type=int, default=3600, help="of signal (default: 3600)")
    parser.add_argument("--ten-hours", action="store_true", help="to show if memory is flat; no peer")
    given = parser.parse_args()
    if unknown := set(given.formats) - FORMATS.keys():
        parser.error(f"there is no kind {unknown.pop()}")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    seconds = 36_000 if given.ten_hours else max(1, given.seconds // PIECE_S) * PIECE_S
    if not given.ten_hours:
        helps = sorted(cost_of(sys.executable, "-m", "fedvib", "--help").seconds for _ in range(3))
        figure("fedvib --help", helps[1], "s")
        for kind in ("mat5", "csv"):
            ours, _, theirs = costs(kind, PIECE_S, with_peer=True)
            figure(f"diagnose {kind}, {PIECE_S} s", ours.seconds, "s", ("peer", theirs.seconds))
    for kind in given.formats or FORMATS:
        compare(kind, seconds, not given.ten_hours)


if __name__ == "__main__":
    main()
