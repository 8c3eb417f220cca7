"""The live path, from MQTT in to MQTT and InfluxDB out, with indicators, the starter model and cases on.

Channels are 25.6 kHz, in blocks of 100 ms. Needs Mosquitto, InfluxDB and nginx.
  latency   10 channels: from publishing a window's last sample to receiving its diagnosis
  training  the same, while a process beside the gateway trains without pause
  capacity  500 channels with the gateway held to one core, beside a plain loop of SciPy and eager torch
            that takes one window at a time, with no MQTT, store or InfluxDB
  overload  far more than it can take, then a normal load again
"""

import os
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.live_gateway import RATE_HZ, WINDOW, LiveGateway, pumps
from benchmarks.meters import cpu_s, peak_mb
from benchmarks.report import figure, parser_for
from simulators.broker import LocalBroker
from simulators.processes import Child, find_program
from tests.influx_server import InfluxServer

WINDOW_S = WINDOW / RATE_HZ


@contextmanager
def plant(channels, one_core=False, **settings):
    """A running gateway, its broker and its InfluxDB. With `one_core`, all else keeps off the gateway's."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cores = sorted(os.sched_getaffinity(0))
        if one_core:
            os.sched_setaffinity(0, cores[1:] or cores)
            stack.callback(os.sched_setaffinity, 0, cores)
        broker = stack.enter_context(LocalBroker(folder, find_program("mosquitto")))
        influx = stack.enter_context(InfluxServer(folder, find_program("influxd"), find_program("nginx")))
        prefix = ["taskset", "-c", str(cores[0])] if one_core else []
        gateway = LiveGateway(folder, broker.url, pumps(channels), prefix, influx=influx.settings, **settings)
        yield stack.enter_context(gateway), broker, influx


steady_plant = partial(plant, report_every_s=5.0)


def measure(what, gateway, influx, seconds):
    """Print what a steady load costs, and return how many channels would fill the core."""
    gateway.stream(2)
    pid, what = gateway.process.pid, f"{len(gateway.points)} channels{what}"
    warm, used_s, started = len(gateway.diagnoses), cpu_s(pid), time.monotonic()
    gateway.stream(seconds)
    share = (cpu_s(pid) - used_s) / (time.monotonic() - started)
    ended_ns = time.time_ns()
    gateway.wait(lambda: gateway.status["time_ns"] > ended_ns + 3e9)
    stored = influx.query("SELECT count(state) FROM diagnosis")[0]["count"]
    p50, p99 = np.percentile(gateway.latencies_ms()[warm:], [50, 99])
    stages = [each["latency_ms"] for each in gateway.diagnoses[warm:]]
    medians = ", ".join(f"{name} {np.median([each[name] for each in stages]):.2f}" for name in stages[0])
    figure(f"{what}: p99", p99, "ms", note=f"p50 {p50:.2f} ({medians})")
    figure(f"{what}: memory", peak_mb(pid), "MB", note=f"{share:.0%} of a core")
    sent, heard = gateway.windows_sent(), len(gateway.diagnoses)
    note = f"{sent:,} sent, {heard:,} on MQTT, {stored:,} in InfluxDB"
    figure(f"{what}: dropped", sent - min(heard, stored), "windows", note=note)
    return (heard - warm) * WINDOW_S / (share * seconds)


def latency(given):
    with steady_plant(given.channels or 10) as (gateway, _, influx):
        measure("", gateway, influx, given.seconds)


def training(given):
    command = ["nice", "-n", "5", sys.executable, "-c", "import benchmarks.live as b; b.train_for_ever()"]
    with (
        steady_plant(given.channels or 10) as (gateway, _, influx),
        Child(command, gateway.file.with_name("train")) as child,
    ):
        gateway.wait(lambda: child.check() or "training" in child.log_file.read_text())
        measure(" while training", gateway, influx, given.seconds)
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
    with steady_plant(given.channels or 500, one_core=True) as (gateway, _, influx):
        ours = measure(" on one core", gateway, influx, given.seconds)
    rival = "plain loop", peer(given.seconds / 6)
    figure("at that cost, one core is filled by", ours, "channels", rival, more_is_better=True)


def overload(given):
    with steady_plant(given.channels or 500, one_core=True) as (gateway, _, _):
        for speed, seconds in ((3.0, given.seconds / 3), (0.5, given.seconds), (0.5, 6)):
            before, sent = len(gateway.diagnoses), gateway.windows_sent()
            gateway.stream(seconds, speed=speed)
            heard, status = gateway.diagnoses[before:], gateway.status
            note = (
                f"{len(heard):,} of {gateway.windows_sent() - sent:,} windows, from "
                f"{len({each['point'] for each in heard})} points; {status['counts']} {status['troubles']}"
            )
            p99 = np.percentile(gateway.latencies_ms()[before:], 99)
            figure(
                f"{len(gateway.points)} channels at {speed:g} × for {seconds:g} s: p99", p99, "ms", note=note
            )


def peer(seconds):
    """How many channels fill a core."""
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
    while time.process_time() - started < seconds:
        one_window()
        count += 1
    return count * WINDOW_S / (time.process_time() - started)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (latency, training, capacity, overload)}
    parser = parser_for(__doc__)
    parser.add_argument("part", nargs="?", choices=parts, help="default: each in turn")
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--channels", type=int)
    arguments = parser.parse_args()
    for name in [arguments.part] if arguments.part else parts:
        parts[name](arguments)
