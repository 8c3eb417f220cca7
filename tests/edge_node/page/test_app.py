import html
import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np
import pytest
from msgspec.structs import replace
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.live_gateway import LiveGateway, pumps
from benchmarks.page import capture, fill, report
from edge_node.config import EdgeConfig, Page
from edge_node.ingest.manifest import Row
from edge_node.page import guard
from edge_node.page.__main__ import bind
from edge_node.page.app import create_app
from edge_node.store.cases import Finding
from edge_node.store.waveforms import Waveform
from protocol.errors import InputError
from protocol.files import load_settings

NAME = '<script>Pump "{}",\\ Süd'
PASSWORD = "correct horse battery"
PAGES = ["/", "/cases", "/cases/1", "/points/p0", "/points/p1", "/labels", "/models", "/gateway"]


@pytest.fixture
def plant(tmp_path):
    config, store = fill(tmp_path, 2, NAME)
    return create_app(config).test_client(), store


@pytest.fixture
def locked(tmp_path):
    (tmp_path / "password").write_text(PASSWORD)
    config, _ = fill(tmp_path, 2, password_file=tmp_path / "password", url="https://plant.example")
    return create_app(config).test_client()


def test_every_page_shows_users_text_as_text(plant):
    client, store = plant
    store.labels.mark(["p1"], 0, time.time_ns(), "<script>", "<script>")
    store.cases.acknowledge(1, 1, "<script>")
    store.models.add("a", None, "<script>", "refused", "<script>")
    points = [replace(p, reason="<script>", label="<script>") for p in store.status.points(time.time_ns())]
    report(store, points, troubles={"broker": "<script>"})
    for path in [*PAGES, "/?find=<script>", "/points/<script>", "/points/p1?at=<script>"]:
        text = client.get(path, headers={"Accept": "text/html"}).text
        assert "<script>" not in text and "<script>" in html.unescape(text), path


def test_a_new_gateway_has_pages_too(tmp_path):
    client = create_app(EdgeConfig("north", tmp_path, machines=pumps(2))).test_client()
    assert {client.get(path).status_code for path in [*PAGES, "/metrics"] if path != "/cases/1"} == {200}
    assert "The gateway is not running" in client.get("/").text


def test_a_long_history_adds_no_work_to_a_page(plant):
    client, store = plant
    case, steps = store.cases.get(1), []

    def work(copies):
        with store.database.transaction():
            for _ in range(copies):
                number = store.waveforms.insert(replace(store.waveforms.get(2), label="ball", start_ns=7))
                store.database.run("UPDATE waveforms SET serial = id WHERE id = ?", number)
                store.labels.mark(["p1"], 1, 2, "ball")
                store.cases._save(replace(case, id=number, status="closed"), None)
                store.database.run("INSERT INTO models VALUES (?, '', 0, 'refused', '', 0, 0)", number)
        steps.clear()
        for path in [*PAGES, "/metrics", "/points/p1?at=3h", "/points/p1?waveform=1"]:
            assert client.get(path).status_code == 200
        return len(steps)

    client.application.extensions["store"].database._connection.set_progress_handler(
        lambda: steps.append(1), 1
    )
    assert work(201) + 300 > work(300) > 0  # steps of SQLite's machine


def test_the_healthy_waveform_may_be_labelled_in_the_plants_own_word(plant):
    client, store = plant
    healthy = capture(store, "Pump", "p0", "healthy", 5)
    capture(store, "Pump", "p0", "ball", 9)
    store.labels.mark(["p0"], 5, 5, "Normal")
    assert f"/plots/beside/{healthy}" in client.get("/points/p0").text


def test_the_overview_can_be_narrowed(plant):
    for query, shown in {
        "state=ok": ["p0"],
        "find=P1": ["p1"],
        "find=süd": ["p1", "p0"],
        "find=x": [],
    }.items():
        text = plant[0].get(f"/?{query}").text
        assert sorted((p for p in ("p0", "p1") if f">{p}<" in text), key=text.index) == shown


def test_a_points_waveforms_can_be_stepped_through(plant):
    client, _ = plant
    for query, shown in {"": 2, "at=8h": 1, "at=now": 2, "at=0001-06-01": 1, "waveform=1": 1}.items():
        text = client.get(f"/points/p1?{query}").text
        assert f"/waveforms/{shown}/plots/beside/1" in text and f"?waveform={3 - shown}" in text
    assert "No waveform is stored" in client.get(f"/points/p1?waveform={'9' * 30}").text


@pytest.mark.parametrize(
    ("path", "code"),
    [
        ("/cases/9", 404),
        ("/cases/" + "9" * 30, 404),
        ("/points/absent", 404),
        ("/points/p0?waveform=1", 404),
        ("/waveforms/9.csv", 404),
        ("/waveforms/2/plots?low_hz=3000&high_hz=9000", 400),
        ("/waveforms/2/plots?low_hz=nan&high_hz=900", 400),
        ("/waveforms/2/plots?rpm=inf", 400),
        ("/cases/1/acknowledge", 405),
    ],
)
def test_bad_addresses_are_refused(plant, path, code):
    assert plant[0].get(path).status_code == code


def test_a_stretch_is_labelled_and_cleared(plant):
    client, store = plant
    stretch = {"label": "Inner race", "start": "2h", "end": "now"}
    assert "that stretch: 1" in client.post("/points/p1/label", data=stretch, follow_redirects=True).text
    assert [each.label for each in store.waveforms.where("point = 'p1' ORDER BY id")] == [None, "inner_race"]
    client.post("/points/p1/label", data=stretch | {"remove": "1", "machine": "on"})
    assert store.waveforms.get(2).label is None


def test_a_new_kind_of_fault_is_taken_when_it_is_meant(plant):
    client, store = plant
    client.post("/cases/1/close", data={"found": "cavitation", "point": "p1", "new_class": "on"})
    assert store.waveforms.get(2).label == "cavitation"
    assert '<option value="cavitation">' in client.get("/points/p0").text


def test_a_failed_sensors_case_shows_what_it_last_sent(plant):
    client, store = plant
    finding = Finding("p0", "sensor", "no_data", "check the sensor: it has gone silent", 1, 0, 5, 9)
    store.cases.report(NAME.format(0), [finding], 9)
    assert "Check the sensor: it has gone silent" in client.get("/cases/2").text
    last = capture(store, NAME.format(0), "p0", "healthy", 1)
    assert f"/waveforms/{last}/plots" in client.get("/cases/2").text


def test_a_case_that_was_not_inspected_gives_no_label(plant):
    client, store = plant
    client.post("/cases/1/close", data={"found": "ball", "point": "p1", "not_inspected": "1"})
    assert (store.cases.get(1).status, store.labels.all()) == ("closed", [])


@pytest.mark.parametrize(
    ("path", "form", "cause"),
    [
        ("/cases/1/close", {"found": " ", "point": "p1"}, "a label is"),
        ("/cases/1/close", {"found": "outer rase", "point": "p1"}, "not a known class"),
        ("/points/p1/label", {"label": "bal", "start": "1d", "end": "now"}, "not a known class"),
        ("/cases/1/close", {"found": "ball"}, "at least one point"),
        ("/cases/1/close", {"found": "ball", "point": "p0"}, "not p0"),
        ("/cases/1/shelve", {"until": "2020-01-01"}, "in the future"),
        ("/points/p1/label", {"label": "ball", "start": "1d", "end": "2200-01-01"}, "in the future"),
        ("/models/absent/approve", {}, "no model"),
        ("/models/old/rollback", {}, "not the one in use"),
    ],
)
def test_a_bad_change_is_named_and_changes_nothing(plant, path, form, cause):
    client, store = plant
    store.models.add("new", b"onnx", "a file", "active", "")
    response = client.post(path, data=form)
    assert (response.status_code, response.mimetype) == (400, "text/plain") and cause in response.text
    assert (store.cases.get(1).status, store.labels.all(), store.models.active()) == ("open", [], "new")


def test_a_downloaded_csv_reads_back_exactly(plant, tmp_path):
    client, store = plant
    response = client.get("/waveforms/2.csv")
    assert response.headers["Content-Disposition"].endswith("_12000Hz_1770rpm.csv")
    (tmp_path / "got.csv").write_bytes(response.data)
    recording = Row(0, tmp_path / "got.csv", None).load()
    assert recording.rate_hz == pytest.approx(12_000, rel=1e-6)
    assert np.array_equal(recording.samples, np.load(store.waveforms.path(2)))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("samples", "rate_hz"),
    [(np.zeros(64), 100), (np.full(999, np.nan), 3200), (np.tile([1, np.inf, -3e38], 99), 51_200)],
)
def test_a_broken_or_slow_sensor_is_still_drawn(plant, samples, rate_hz):
    client, store = plant
    row = Waveform(point="p1", start_ns=1, state="sensor_fault", rate_hz=rate_hz, count=len(samples))
    number = store.waveforms.capture(row, samples)
    assert client.get("/points/p1").status_code == 200
    for first, second in ((number, 1), (1, number)):
        assert len(client.get(f"/waveforms/{first}/plots/beside/{second}").json["figures"]) == 4


def test_a_waveform_labelled_healthy_stands_in_for_a_reference(plant):
    client, store = plant
    first, second = (capture(store, "Pump", "p0", label, at) for at, label in enumerate(("healthy", "ball")))
    assert "No healthy waveform" in client.get("/points/p0").text
    store.labels.mark(["p0"], 0, 0, "healthy")
    assert f"/waveforms/{second}/plots/beside/{first}" in client.get("/points/p0").text


def test_health_and_metrics_follow_the_gateway(plant):
    client, store = plant

    def metrics():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    def health():
        return (response := client.get("/health")).status_code, response.json["status"]

    found, points = metrics(), store.status.points(time.time_ns())
    assert (health(), found["fedvib_up",], found["fedvib_messages_total",]) == ((200, "ok"), 1, 7)
    assert found["fedvib_point_state", NAME.format(1), "p1", "fault"] == found["fedvib_cases", "open"] == 1
    assert found["fedvib_latency_seconds", "total", "p99"] == 0.003
    report(store, points, troubles={"influx": "refused"})
    assert health() == (200, "degraded")
    report(store, points, listening=False)
    assert health() == (503, "not listening")
    report(store, points, time.time_ns() - 10**12)
    found = metrics()
    assert (health(), found["fedvib_up",], found["fedvib_points", "no_data"]) == (
        (503, "not reporting"),
        0,
        2,
    )


@pytest.mark.parametrize(
    ("headers", "read", "change"),
    [
        ({}, 200, 303),
        ({"Host": "[::1]:8750", "Origin": "http://[::1]:8750"}, 200, 303),
        ({"Sec-Fetch-Site": "same-site"}, 200, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 200, 403),
        ({"Origin": "http://localhost:3000"}, 200, 403),
        ({"Origin": "null"}, 200, 403),
        ({"Host": "rebound.example:8750", "Sec-Fetch-Site": "same-origin"}, 403, 403),
        ({"Host": "127.0.0.1.example"}, 403, 403),
        ({"Host": "[x"}, 403, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403, 403),
    ],
)
def test_other_sites_are_kept_out(plant, headers, read, change):
    client, store = plant
    response = client.get("/", headers=headers | {"Accept": "text/html"})
    assert response.status_code == read and ("north" in response.text) == (read == 200)
    assert client.post("/cases/1/acknowledge", headers=headers).status_code == change
    assert (store.cases.get(1).status == "open") == (change == 403)


def test_a_password_guards_all_but_health(locked):
    for path in [*PAGES, "/metrics", "/waveforms/1.npy", "/absent"]:
        response = locked.get(path, headers={"Accept": "text/html"})
        assert response.status_code == 401 and "north" not in response.text
    assert locked.post("/cases/1/acknowledge").status_code == 401
    assert locked.get("/health").json == {"status": "ok", "troubles": []}
    for origin, code in {"https://other.example": 403, "https://plant.example": 303}.items():
        headers = {"Origin": origin, "Host": "gateway:8750"}
        assert locked.post("/cases/1/acknowledge", auth=("", PASSWORD), headers=headers).status_code == code


def test_guessing_is_slowed(locked, monkeypatch):
    monkeypatch.setattr(guard, "monotonic", lambda: 60.0)
    codes = [locked.get("/", auth=("", guess)).status_code for guess in ["wrong"] * 10 + [PASSWORD]]
    assert codes == [401] * 10 + [429]
    assert locked.get("/", auth=("", PASSWORD), environ_base={"REMOTE_ADDR": "192.0.2.1"}).status_code == 200
    monkeypatch.setattr(guard, "monotonic", lambda: 120.0)
    assert locked.get("/", auth=("", PASSWORD)).status_code == 200


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('listen = "0.0.0.0:8750"', "password_file"),
        ('listen = "[::]:8750"', "password_file"),
        ('url = "https://plant.example"', "password_file"),
        ('listen = "8750"', "an address and a port"),
        ('listen = "localhost:99999"', "an address and a port"),
        ('url = "javascript:alert(1)"', "http://"),
        ('password_file = "empty"', "12 characters"),
    ],
)
def test_an_unsafe_config_is_refused(tmp_path, table, cause):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "edge.toml").write_text(f'name = "a"\ndata_dir = "data"\n[page]\n{table}')
    with pytest.raises(InputError, match=cause):
        load_settings(tmp_path / "edge.toml", EdgeConfig).page.password()


def test_only_the_default_port_gives_way():
    with bind(Page()) as first, bind(Page()) as second:
        assert first.getsockname()[0] == "127.0.0.1" and first.getsockname() != second.getsockname()
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="in use"):
        bind(Page(listen=f"127.0.0.1:{taken.getsockname()[1]}"))


def test_the_gateway_serves_its_page_from_a_process_that_ends_with_it(tmp_path, broker_url, influx):
    settings = {"page": Page(), "influx": influx.settings}
    with LiveGateway(tmp_path, broker_url, pumps(1), **settings) as gateway:
        url = gateway.wait(load_settings(gateway.file, EdgeConfig).page_url)
        assert "Pump 0" in urllib.request.urlopen(url).read().decode()
        assert urllib.request.urlopen(f"{url}/health").status == 200
        gateway.wait(lambda: influx.query(f"SELECT page_url FROM machine_state WHERE page_url = '{url}'"))
        (child,) = gateway.process.children()
        gateway.process.kill()
        while child.is_running() and child.status() != "zombie":
            time.sleep(0.05)


def test_the_page_loads_no_model_library():
    code = "import sys, edge_node.page.__main__; print({'torch', 'onnxruntime'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
