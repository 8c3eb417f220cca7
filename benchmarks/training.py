"""Training against hours of recordings, and on a GPU against the CPU.

Memory is what NumPy and Python allocate. Pages of the mapped recordings are the system's to drop.
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import torch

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


def seconds(plan: Plan, held: list[Recording], device: str = "cpu") -> float:
    """For one plant's updates and steps over the whole plan."""
    started = time.perf_counter()
    learner = Learner(plan, held, 0, device)
    state = learner.start_state(0)
    for step in range(plan.rounds):
        state = learner.step(state, learner.update(state).astype(float), step)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--minutes", type=int, nargs="+", default=[6, 60, 600], help="600 takes 3.8 GB of disk"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, plan, times = Path(name), make_plan("abc"), []
        for minutes in arguments.minutes:
            held = recordings(folder, minutes)
            times.append(seconds(plan, held))
            tracemalloc.start()  # in a run of its own, as tracing is slow
            seconds(plan, held)
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            print(
                f"{minutes} minutes recorded: {times[-1]:.1f} s to train, {times[-1] / times[0]:.2f} times "
                f"the first; arrays peak at {peak / 1e6:.0f} MB"
            )
        if not torch.cuda.is_available():
            print("no CUDA device, so no ratio of GPU to CPU")
            return
        held = recordings(folder, 3)
        for plan in (
            make_plan("abc", "refl", "cnn", rounds=200),
            make_plan("abc", "fscl", "gaf-densenet121", rounds=2, max_windows=32),
        ):
            seconds(plan, held, "cuda")  # loads the kernels
            cpu, gpu = (seconds(plan, held, device) for device in ("cpu", "cuda"))
            print(f"{plan.model}: CPU {cpu:.1f} s, GPU {gpu:.1f} s, ratio {cpu / gpu:.1f}")


if __name__ == "__main__":
    main()
