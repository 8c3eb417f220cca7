"""When a case opens on FEMTO's two bearings, run to failure with no labels.

The alarms are the defaults, but that the baseline is learnt from the first tenth of each life.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.offline_gateway import START_NS, OfflineGateway
from benchmarks.report import parser_for
from edge_node.diagnosis.machines import Alarms, Facts
from edge_node.ingest.block import Block

RPM = {"Bearing1_1": 1800, "Bearing2_2": 1650}
AXES = ("horizontal", "vertical")


def run_to_failure(file, folder):
    """Each case, with the share of the bearing's life at which it opened."""
    data = np.load(file)
    snapshots, seconds = data["snapshots"] * data["g_per_count"], data["seconds"]
    facts = [Facts(file.stem, axis, RPM[file.stem] / 60) for axis in AXES]
    gateway = OfflineGateway(
        folder, facts, Alarms(baseline_hours=float(seconds[-1]) / 10 / 3600), waveform_every_s=600
    )
    for snapshot, second in zip(snapshots.astype(np.float32), seconds.tolist(), strict=True):
        gateway.feed(
            {axis: Block(snapshot[:, k], 25_600, snapshot=True) for k, axis in enumerate(AXES)}, second
        )
    return [
        ((case.events[0].time_ns - START_NS) / 1e9 / seconds[-1], case) for case in gateway.store.cases.all()
    ]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("folder", type=Path, help="holds Bearing1_1.npz and Bearing2_2.npz")
    data = parser.parse_args().folder
    for name in RPM:
        with tempfile.TemporaryDirectory() as folder:
            cases = run_to_failure(data / f"{name}.npz", Path(folder))
        print(f"{name}: {len(cases)} cases")
        for share, case in cases:
            print(f"  opened at {share:.1%} of its life, by {case.findings[0].key}")


if __name__ == "__main__":
    main()
