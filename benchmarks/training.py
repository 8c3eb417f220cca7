"""Training against hours of recordings, and on a GPU against the CPU.

Memory is what NumPy and Python allocate. Pages of the mapped recordings are the system's to drop.
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import torch

from benchmarks.report import figure, not_run, parser_for
from edge_node.learning.learner import Learner
from edge_node.learning.plan import Plan, make_plan
from edge_node.machinery import Bearing, Recording

RATES_HZ = (12_000, 20_000, 25_600, 48_828)
MINUTE_S = 60


def recordings(folder: Path, minutes: int) -> list[Recording]:
    """One mapped file a minute, of mixed rates."""
    held, generator = [], np.random.default_rng(0)
    for number in range(minutes):
        rate_hz, path = RATES_HZ[number % len(RATES_HZ)], folder / f"{number}.npy"
        if not path.exists():
            np.save(path, generator.standard_normal(MINUTE_S * rate_hz, np.float32))
        samples = np.load(path, mmap_mode="r")
        held.append(Recording(samples, rate_hz, 30.0, Bearing.parse("6205"), "abc"[number % 3]))
    return held


def rounds_s(plan: Plan, held: list[Recording], device: str = "cpu") -> list[float]:
    """For each of one plant's rounds: its update and the step. The first includes setting up."""
    times = [time.perf_counter()]
    learner = Learner(plan, held, 0, device)
    state = learner.start_state(0)
    for step in range(plan.rounds):
        state = learner.step(state, learner.update(state).astype(float), step)
        times.append(time.perf_counter())
    return np.diff(times).tolist()


def growth(folder: Path, sizes: list[int]) -> None:
    for minutes in sizes:
        held = recordings(folder, minutes)
        seconds = sum(rounds_s(make_plan("abc"), held))
        tracemalloc.start()  # in a run of its own, as tracing is slow
        rounds_s(make_plan("abc"), held)
        note = f"arrays peak at {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB"
        tracemalloc.stop()
        figure(f"training on {minutes} minutes of recordings", seconds, "s", note=note)


def gpu(folder: Path) -> None:
    if not torch.cuda.is_available():
        not_run("training on a GPU", "torch finds no CUDA device")
        return
    held = recordings(folder, 3)
    for plan in (
        make_plan("abc", "refl", "spectral", rounds=100),
        make_plan("abc", "refl", "cnn", rounds=300),
        make_plan("abc", "fscl", "gaf-densenet121", rounds=3, max_windows=64),
    ):
        # FSCL's second round is the first with its full loss, and so still sets up.
        ours, cpu = (1e3 * np.median(rounds_s(plan, held, device)[2:]) for device in ("cuda", "cpu"))
        peer = f"CPU on {torch.get_num_threads()} threads", cpu
        figure(
            f"a {plan.recipe} round of {plan.model} on a GPU", ours, "ms", peer, torch.cuda.get_device_name()
        )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument(
        "--minutes", type=int, nargs="*", default=[6, 60, 600], help="600 takes 3.8 GB of disk"
    )
    sizes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder:
        growth(Path(folder), sizes)
        gpu(Path(folder))


if __name__ == "__main__":
    main()
