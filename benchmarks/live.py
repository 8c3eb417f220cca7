"""The live path, from MQTT in to MQTT and InfluxDB out, with indicators, the starter model and cases on.

Channels are 25.6 kHz, in blocks of 100 ms. Needs Mosquitto, InfluxDB and nginx.
  latency   10 channels: from publishing a window's last sample to receiving its diagnosis
  training  the same, while a process beside the gateway trains without pause
  capacity  500 channels with the gateway held to one core, then the peer
  overload  far more than it can take, then a normal load again
  peer      a plain loop of SciPy and eager torch, one window at a time, with no MQTT, store or InfluxDB
"""

import argparse
import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from benchmarks.live_gateway import RATE_HZ, LiveGateway, pumps
from simulators.broker import LocalBroker
from simulators.processes import Child, find_program
from tests.influx_server import InfluxServer

WINDOW_S = 8192 / 12_000


@contextmanager
def plant(channels, one_core=False):
    with ExitStack() as stack:
        folder, cores = (
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
            sorted(os.sched_getaffinity(0)),
        )
        if one_core:
            os.sched_setaffinity(0, cores[1:] or cores)
            stack.callback(os.sched_setaffinity, 0, cores)
        broker = stack.enter_context(LocalBroker(folder, find_program("mosquitto")))
        influx = stack.enter_context(InfluxServer(folder, find_program("influxd"), find_program("nginx")))
        prefix = ["taskset", "-c", str(cores[0])] if one_core else []
        settings = {"influx": influx.settings, "report_every_s": 5.0}
        yield (
            stack.enter_context(LiveGateway(folder, broker.url, pumps(channels), prefix, **settings)),
            influx,
        )


def measure(gateway, influx, seconds):
    """Print what a steady load costs, and return how many channels would fill the core."""
    gateway.stream(2)
    warm, cpu_s, started = len(gateway.diagnoses), sum(gateway.process.cpu_times()[:2]), time.monotonic()
    gateway.stream(seconds)
    share = (sum(gateway.process.cpu_times()[:2]) - cpu_s) / (time.monotonic() - started)
    ended_ns = time.time_ns()
    gateway.wait(lambda: gateway.status["time_ns"] > ended_ns + 3e9)
    stored = influx.query("SELECT count(state) FROM diagnosis")[0]["count"]
    p50, p99 = np.percentile(gateway.latencies_ms()[warm:], [50, 99])
    print(f"{len(gateway.points)} channels: p50 {p50:.2f} ms, p99 {p99:.2f} ms")
    stages = [each["latency_ms"] for each in gateway.diagnoses[warm:]]
    print("  median ms:", {name: round(float(np.median([s[name] for s in stages])), 2) for name in stages[0]})
    print(f"  {gateway.windows_sent()} windows sent, {len(gateway.diagnoses)} on MQTT, {stored} in InfluxDB")
    print(
        f"  {share:.0%} of a core, {gateway.process.memory_info().rss / 1e6:.0f} MB", gateway.status["counts"]
    )
    return (len(gateway.diagnoses) - warm) * WINDOW_S / (share * seconds)


def latency(given):
    with plant(given.channels or 10) as (gateway, influx):
        measure(gateway, influx, given.seconds)


def training(given):
    command = ["nice", "-n", "5", sys.executable, "-c", "import benchmarks.live as b; b.train_for_ever()"]
    with (
        plant(given.channels or 10) as (gateway, influx),
        Child(command, gateway.file.with_name("train")) as child,
    ):
        gateway.wait(lambda: child.check() or "training" in child.log_file.read_text())
        measure(gateway, influx, given.seconds)
        child.check()


def train_for_ever():
    from edge_node.learning.learner import Learner
    from edge_node.learning.plan import make_plan
    from simulators.in_memory import train
    from simulators.machines import DEMO_CLASSES, demo_stream

    learner = Learner(make_plan(DEMO_CLASSES), [demo_stream(label, 20, 0) for label in DEMO_CLASSES], 0)
    while True:
        train([learner], learner.start_state(0), on_step=lambda *_: print("training", flush=True))


def capacity(given):
    with plant(given.channels or 500, one_core=True) as (gateway, influx):
        ours = measure(gateway, influx, given.seconds)
    print(f"  at that cost, {ours:.0f} channels fill the core")
    print(f"ratio: {ours / peer(given):.1f}")


def overload(given):
    with plant(given.channels or 500, one_core=True) as (gateway, _):
        for speed, seconds in ((3.0, given.seconds / 3), (0.5, given.seconds), (0.5, 6)):
            before, sent = len(gateway.diagnoses), gateway.windows_sent()
            gateway.stream(seconds, speed=speed)
            late = np.percentile(gateway.latencies_ms()[before:], 99)
            points = len({each["point"] for each in gateway.diagnoses[before:]})
            counts = len(gateway.diagnoses) - before, gateway.windows_sent() - sent
            print(f"{speed:g} ×: {counts[0]} of {counts[1]} windows, from {points} points, p99 {late:.0f} ms")
            print(f"  {gateway.status['counts']} {gateway.status['troubles']}")


def peer(given):
    import torch
    from scipy import signal, stats

    torch.set_num_threads(1)
    network = torch.nn.Sequential(torch.nn.Linear(64 + 45, 32), torch.nn.ReLU(), torch.nn.Linear(32, 4))
    bands = [
        signal.butter(4, band, "bandpass", fs=12_000, output="sos") for band in ((500, 2000), (2000, 5000))
    ]
    bins = (
        np.rint(np.outer([5.4152, 3.5848, 4.7135, 0.39828, 1], [1, 2, 3]) * 29.5 * WINDOW_S)
        .astype(int)
        .ravel()
    )
    raw = np.random.default_rng(0).standard_normal(round(WINDOW_S * RATE_HZ), np.float32)

    def one_window():
        hz, power = signal.periodogram(raw, RATE_HZ, "hann", scaling="spectrum")
        band = (hz >= 10) & (hz <= 1000)
        velocity = np.sqrt(np.sum(power[band] / (2 * np.pi * hz[band]) ** 2))
        indicators = velocity, raw.std(), np.abs(raw).max() / raw.std(), stats.kurtosis(raw)
        window = signal.resample_poly(raw, 15, 32)[:8192]
        features = [np.log(signal.welch(window, nperseg=512)[1][:256].reshape(64, 4).sum(axis=1))]
        for part in (window, *(signal.sosfilt(sos, window) for sos in bands)):
            spectrum = np.abs(np.fft.rfft(np.abs(signal.hilbert(part)) ** 2))
            features.append(
                np.log([spectrum[k - 2 : k + 3].max() for k in bins] / np.median(spectrum[:1000]))
            )
        with torch.no_grad():
            return indicators, network(torch.tensor(np.concatenate(features), dtype=torch.float32)).softmax(0)

    one_window()
    started, count = time.process_time(), 0
    while time.process_time() - started < given.seconds / 6:
        one_window()
        count += 1
    channels = count * WINDOW_S / (time.process_time() - started)
    print(f"plain loop: {channels:.0f} channels fill a core")
    return channels


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, training, capacity, overload, peer)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=parts, help="default: each in turn")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--channels", type=int)
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else list(parts)[:-1]:
        print(f"== {name}")
        parts[name](arguments)
