"""The page's own process, used through headless Chromium as an analyst would."""

import time

import numpy as np
import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from benchmarks.page import chromium, fill, report, serving
from edge_node.machinery import Bearing
from tests.servers import free_port, need

NAME = "<img src=x onerror=alert({})><b>\"Süd\" & 'Co'</b></script>"

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with chromium(need("chromium", "chromium")) as browser:
        yield browser


@pytest.fixture(scope="module")
def plant(browser, tmp_path_factory):
    config, store = fill(tmp_path_factory.mktemp("page"), 500, NAME)
    with serving(config) as url:
        yield url, store


@pytest.fixture
def page(browser):
    """It fails on a script's error, a breach of the content policy, and a request to anywhere else."""
    with browser.new_context() as context:
        page, wrong = context.new_page(), []
        page.on("pageerror", lambda error: wrong.append(error))
        page.on("console", lambda message: "Content Security" in message.text and wrong.append(message.text))
        page.on("request", lambda request: "127.0.0.1:" in request.url or wrong.append(request.url))
        page.on(
            "dialog", lambda dialog: dialog.accept() if dialog.type == "confirm" else wrong.append(dialog)
        )
        yield page
        assert wrong == []


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_from_the_overview_to_a_case_its_envelope_spectrum_and_a_label(page, plant):
    url, store = plant
    page.goto(url)
    expect(page.locator("#machines tr")).to_have_count(500)
    first = page.locator("#machines tr").first
    expect(first.locator(".name")).to_have_text(NAME.format(9))
    first.get_by_text("1 · Open").click()

    expect(page.locator("h1")).to_contain_text(NAME.format(9))
    assert NAME.format(9) in page.title() and page.locator("main img, h1 b").count() == 0
    expect(page.locator("#envelope .legend")).to_contain_text("BPFO 105.8 Hz")
    drawn = page.evaluate("""document.getElementById("envelope")._fullData.filter(t => t.visible === true)
        .map(t => ({axis: t.xaxis, name: t.name, dx: t.dx, x: t.x, y: Array.from(t.y)}))""")
    faulty, healthy = (trace for trace in drawn if trace["dx"])
    cursor = next(trace for trace in drawn if trace["name"].startswith("BPFO"))
    assert cursor["x"][0] == pytest.approx(29.5 * Bearing.parse("6205").orders.outer_race)
    peak = np.nanargmax(faulty["y"])
    assert peak * faulty["dx"] == pytest.approx(cursor["x"][0], rel=0.02)
    assert healthy["axis"] == "x2" and faulty["y"][peak] > 5 * healthy["y"][peak]

    page.get_by_label("Speed, rpm").fill("1800")
    press(page, "Apply")
    expect(page.locator("#envelope .legend")).to_contain_text("1× 30.0 Hz")
    page.get_by_label("Log").check()
    page.wait_for_selector("#velocity .trace", state="attached")
    assert page.evaluate("document.getElementById('envelope')._fullLayout.yaxis.type") == "log"
    with page.expect_download() as download:
        page.get_by_role("link", name="NPY").first.click()
    assert np.array_equal(np.load(download.value.path()), np.load(store.waveforms.path(2)))

    page.get_by_label("What was found").fill("Outer race")
    page.get_by_label("Action taken").fill("<i>bearing changed</i>")
    press(page, "Close with finding")
    expect(page.locator("h1")).to_contain_text("found outer_race")
    page.get_by_role("link", name="Labels").click()
    expect(page.locator("tbody tr", has_text="<i>bearing changed</i>")).to_contain_text("outer_race")
    assert (store.cases.get(1).status, store.waveforms.get(2).label) == ("closed", "outer_race")


def test_a_refusal_keeps_what_was_typed(page, plant):
    url, store = plant
    page.goto(f"{url}/cases/2")
    press(page, "Acknowledge")
    expect(page.locator("h1 .status")).to_have_text("Acknowledged")
    page.get_by_label("Note").fill("parts ordered")
    page.get_by_label("Shelve until").fill("<b>soon")
    press(page, "Shelve for")
    expect(page.locator("#refused")).to_contain_text("'<b>soon' is not a time")
    page.get_by_label("Shelve until").fill("3d")
    press(page, "Shelve for")
    expect(page.locator("h1 .status")).to_have_text("Shelved")
    case = store.cases.get(2)
    assert case.events[-1].note == "parts ordered"
    assert case.shelved_until_ns - case.events[-1].time_ns == 3 * 86_400 * 10**9


def test_a_model_is_approved_and_rolled_back(page, plant):
    url, store = plant
    store.models.add("abcdef012345", b"onnx", NAME, "waiting", "nothing to test it on")
    page.goto(f"{url}/models")
    press(page, "Approve")
    expect(page.locator("h1")).to_contain_text("in use: abcdef012345")
    press(page, "Roll back")
    expect(page.locator("h1")).to_contain_text("the starter model")
    assert store.models.get("abcdef012345").status == "rolled_back"


def test_a_form_on_another_origin_changes_nothing(page, plant):
    url, store = plant
    page.route(
        "http://127.0.0.1:8/",
        lambda route: route.fulfill(
            content_type="text/html",
            body=f'<form method="post" action="{url}/cases/3/acknowledge"><button>Win</button></form>',
        ),
    )
    page.goto("http://127.0.0.1:8/")
    press(page, "Win")
    expect(page.locator("body")).to_contain_text("only from this gateway's own page")
    assert store.cases.get(3).status == "open"


def test_the_overview_is_live_and_never_stays_green(page, tmp_path):
    (tmp_path / "password").write_text("correct horse Süd\n", encoding="utf-8")
    listen = f"127.0.0.1:{free_port()}"
    settings = {"listen": listen, "url": f"http://{listen}/north/", "password_file": tmp_path / "password"}
    config, store = fill(tmp_path, 3, **settings)
    states = page.locator("#machines .state")
    with serving(config) as url:
        page.goto(url.replace("//", "//anyone:correct%20horse%20S%C3%BCd@"))
        expect(states).to_have_text(["Fault", "OK", "OK"])
        page.get_by_text("1 · Open").click()
        expect(page.locator("#envelope .legend")).to_contain_text("BPFO")
        press(page, "Acknowledge")
        expect(page.locator("h1 .status")).to_have_text("Acknowledged")
        assert page.url.endswith("/north/cases/1")
        page.get_by_role("link", name="Machines").click()
        page.get_by_role("searchbox").fill("half typed")
        points = store.status.points(time.time_ns())
        report(
            store, [replace(points[0], state="sensor_fault"), points[1], replace(points[2], state="stopped")]
        )
        expect(states).to_have_text(["Sensor fault", "OK", "Stopped"])
        expect(page.get_by_role("searchbox")).to_have_value("half typed")
        report(store, points, time.time_ns() - 10**12)
        expect(states).to_have_text(["No data"] * 3)
        expect(page.locator("#troubles")).to_contain_text("not running")
    expect(page.locator("#lost")).to_be_visible()
