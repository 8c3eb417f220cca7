"""A simulated month of healthy machines that start, stop, and change speed and load: no case should open.

A third run at one speed, a third vary and report it, and a third vary unseen. The alarms are the defaults and
the model is the starter. `--failing` adds machines whose outer race starts to spall two thirds of the way in.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.offline_gateway import START_NS, OfflineGateway
from benchmarks.report import parser_for
from edge_node.diagnosis.machines import ZONE_LIMITS, Facts
from edge_node.diagnosis.model import Model
from edge_node.ingest.block import Block
from edge_node.machinery import Bearing
from edge_node.signal import synthetic
from edge_node.signal.envelope import RATE_HZ
from fedvib.progress import stages

DAY_S, SHIFT_S, COUNT = 86_400, 8 * 3600, 8192


class Drive:
    def __init__(self, number, seed, fails_at_s=np.inf, floor_g=0.002):
        self.floor_g = floor_g
        self.rng = rng = np.random.default_rng([seed, number])
        self.fails_at_s, self.kind = fails_at_s, ("fixed", "reported", "unseen")[number % 3]
        self.top_hz, self.bearing = (
            rng.choice([16.3, 24.6, 29.5, 49.2]),
            Bearing.parse(rng.choice(["6203", "6205"])),
        )
        self.teeth, self.level_g = int(rng.integers(17, 60)), rng.uniform(0.05, 0.4)
        self.modes = np.sort(rng.uniform(400, 4500, 4)), rng.uniform(0.03, 0.15, 4), rng.uniform(0.2, 1, 4)
        self.shaft_g = (
            rng.uniform(0.3, 1.2) * np.array([1, 0.6, 0.3]) * 2**1.5 * np.pi * self.top_hz / 9806.65
        )
        self.mesh = rng.uniform(0, 1.5) * np.array([1, 0.5, 0.2])
        self.shifts, self.weekends = rng.integers(2, 4), rng.random() < 0.3
        self.speeds = np.ones(999) if self.kind == "fixed" else rng.uniform(0.6, 1, 999)
        self.loads = rng.uniform(0.8, 1.25, 999)
        nameplate_hz = float(self.top_hz) if self.kind == "fixed" else None
        self.facts = Facts(
            f"{self.kind} {number}",
            f"p{number}",
            nameplate_hz,
            self.bearing,
            self.teeth,
            ZONE_LIMITS[2, "flexible"],
        )

    def snapshot(self, seconds):
        rng, shift = self.rng, int(seconds // SHIFT_S)
        working = shift % 3 < self.shifts and (self.weekends or seconds // DAY_S % 7 < 5)
        noise = rng.standard_normal((2, COUNT), np.float32)
        samples, shaft_hz = self.floor_g * noise[0], 0.0
        if working:
            # The first snapshot of a shift catches the machine on its way up.
            speed = self.speeds[shift % 999] * (rng.uniform(0.3, 1) if seconds % SHIFT_S == 0 else 1)
            shaft_hz = float(self.top_hz * speed * rng.normal(1, 0.003))
            body = synthetic.ring(noise[1], *self.modes) + 0.2 * noise[0]
            body += synthetic.gear_mesh(COUNT, shaft_hz, self.teeth, self.mesh, 0.05, rng)
            if rng.random() < 0.02:
                knock = synthetic.impulses(COUNT, rng.uniform(0, 0.6, 1), np.ones(1))
                body += rng.uniform(0.5, 3) * synthetic.ring(knock, *self.modes)
            if seconds > self.fails_at_s:
                strikes = synthetic.spall(
                    COUNT, "outer_race", shaft_hz, self.bearing.orders, rng, jitter=0.005, zone=0.1
                )
                force = synthetic.impulses(COUNT, *strikes)
                body += 0.3 * (seconds - self.fails_at_s) / DAY_S * synthetic.ring(force, *self.modes)
            warmth = 1 + 0.1 * np.sin(2 * np.pi * seconds / DAY_S)
            samples += self.level_g * speed**1.5 * self.loads[shift % 999] * warmth * body
            samples += synthetic.tones(COUNT, shaft_hz * np.arange(1, 4), self.shaft_g * speed**2, rng)
        return Block(samples, RATE_HZ, shaft_hz=shaft_hz if self.kind == "reported" else None, snapshot=True)


def simulate(folder, drives, days, every_s, track=iter, model=None):
    gateway = OfflineGateway(folder, [drive.facts for drive in drives], waveform_every_s=6 * 3600)
    gateway.monitor.model = model or gateway.monitor.model
    for seconds in track(range(0, days * DAY_S, every_s)):
        gateway.feed({drive.facts.point: drive.snapshot(seconds) for drive in drives}, seconds)
    return gateway


def main():
    parser = parser_for(__doc__)
    for name, default in {"machines": 20, "failing": 0, "days": 30, "every-minutes": 10, "seed": 0}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--floor-g", type=float, default=0.002, help="the sensors' own noise")
    parser.add_argument("--model", type=Model.load, help="in place of the starter")
    given = parser.parse_args()
    onsets = [np.inf] * given.machines + [given.days * DAY_S * 2 / 3] * given.failing
    drives = [Drive(number, given.seed, onset, given.floor_g) for number, onset in enumerate(onsets)]
    with tempfile.TemporaryDirectory() as folder, stages() as show:
        steps = partial(show.track, "Simulating")
        gateway = simulate(Path(folder), drives, given.days, 60 * given.every_minutes, steps, given.model)
        cases = {case.machine: case for case in gateway.store.cases.all()}
    print(f"windows by state: {dict(gateway.states)}")
    for name, group in (("healthy", drives[: given.machines]), ("failing", drives[given.machines :])):
        opened = [cases[drive.facts.machine] for drive in group if drive.facts.machine in cases]
        print(f"{len(opened)} cases on {len(group)} {name} machines")
        for case in opened:
            day = (case.events[0].time_ns - START_NS) / 1e9 / DAY_S
            print(f"  day {day:.1f}, {case.machine}: {case.summary}")


if __name__ == "__main__":
    main()
