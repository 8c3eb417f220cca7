"""How quick the page is with many points: each answer beside a plain file's, and the browser's work."""

import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from benchmarks.meters import median_s
from benchmarks.report import figure, not_run, parser_for
from edge_node.config import EdgeConfig, Machine, Page, Point
from edge_node.signal.indicators import Indicators
from edge_node.store import Store
from edge_node.store.cases import Finding
from edge_node.store.status import GatewayStatus, PointStatus, Trend
from edge_node.store.waveforms import Waveform
from protocol.files import save_settings
from simulators.machines import demo_stream
from simulators.processes import find_program


def report(store, points, time_ns=None, **changes):
    """What a gateway that reports once a minute would save."""
    counts, latency = {"messages": 7, "diagnoses": 1}, {"total": {"p50": 1, "p95": 2, "p99": 3, "max": 4}}
    fields = {
        "gateway": "north",
        "time_ns": time_ns or time.time_ns(),
        "report_every_s": 60.0,
        "listening": True,
        "model": "0123456789ab",
        "training": "off",
        "counts": counts,
        "rejects": {"p0": {"retained": 1}},
        "latency_ms": latency,
        "lag_s": 0.0,
        "data_age_s": 0.1,
        "backlog_bytes": {"influx": 2000},
        "troubles": {},
    }
    store.status.save(GatewayStatus(**fields | changes), points)


def capture(store, machine, point, label, start_ns, **more):
    recording = demo_stream(label, 1, seed=0)
    facts = {"rate_hz": recording.rate_hz, "shaft_hz": recording.shaft_hz, "bearing": "6205"}
    waveform = Waveform(
        machine=machine,
        point=point,
        start_ns=start_ns,
        end_ns=start_ns + 10**9,
        state="ok" if label == "healthy" else "fault",
        count=len(recording.samples),
        **facts | more,
    )
    return store.waveforms.capture(waveform, recording.samples)


def fill(folder, count, name="Pump {}", **page):
    """A store of machines with a point each. The last, and every tenth before it, has a case."""
    machines = [Machine(name=name.format(k), points=[Point(id=f"p{k}")]) for k in range(count)]
    page = Page(**{"listen": "127.0.0.1:0"} | page)
    config = EdgeConfig("north", folder / "data", page=page, machines=machines)
    store, now_ns, hour_ns, points = Store(config.data_dir), time.time_ns(), 3600 * 10**9, []
    levels, shares = dict.fromkeys(Indicators._fields, 1.0), {"healthy": 0.1, "outer_race": 0.9}
    trend = Trend(now_ns, 29.5, levels, levels, levels, "A", (1.4, 2.8, 4.5), shares, ())
    for number, facts in enumerate(config.facts):
        where, faulty = (facts.machine, facts.point), (count - 1 - number) % 10 == 0
        verdict = ("fault", "outer_race") if faulty else ("ok", "healthy")
        points.append(PointStatus(*where, *verdict, 0.9, None, 0.5, 1.0, (), trend))
        if faulty:
            capture(store, *where, "healthy", now_ns - 9 * hour_ns, reference=True)
            capture(store, *where, "outer_race", now_ns - hour_ns, evidence=True)
            seen = now_ns - 2 * hour_ns, now_ns - hour_ns
            finding = Finding(
                facts.point, "model", "outer_race", "the model finds outer_race", 0.9, 0.8, *seen
            )
            store.cases.report(facts.machine, [finding], now_ns - hour_ns)
    report(store, points)
    return config, store


@contextmanager
def serving(config):
    """The page's own process, as the gateway starts it."""
    save_settings(file := config.data_dir / "edge.toml", config)
    config.page_url_file.unlink(missing_ok=True)
    with subprocess.Popen([sys.executable, "-m", "edge_node.page", file], stdin=subprocess.PIPE) as process:
        while not config.page_url_file.exists():
            if process.poll() is not None:
                raise RuntimeError("the page did not start")
            time.sleep(0.05)
        yield config.page_url()


@contextmanager
def chromium(program):
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program) as browser:
        yield browser


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--points", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=9)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, serving(fill(Path(folder), arguments.points)[0]) as url:

        def answer_ms(path):
            return 1000 * median_s(lambda: urllib.request.urlopen(url + path).read(), arguments.repeats)

        figure("a plain file", answer_ms("/static/page.css"), "ms")
        for path in ("/", "/cases", "/cases/1", "/points/p0", "/waveforms/2/plots/beside/1", "/metrics"):
            figure(f"{arguments.points} points: {path}", answer_ms(path), "ms")
        if not (program := find_program("chromium")):
            not_run("the page in a browser", "needs chromium")
            return
        with chromium(program) as browser:
            page = browser.new_page()
            steps = {
                "open the overview": lambda: page.goto(url),
                "refresh it": lambda: page.evaluate("refresh()"),
                "draw a case": lambda: (
                    page.goto(f"{url}/cases/1"),
                    page.wait_for_selector("#velocity .trace"),
                ),
            }
            for name, step in steps.items():
                figure(f"Chromium: {name}", 1000 * median_s(step, arguments.repeats), "ms")


if __name__ == "__main__":
    main()
