"""The Compose demo as plain processes, seen through every query of the dashboards and alert rules."""

import base64
import urllib.request

from edge_node.store.status import STATES
from protocol.broker import Broker
from protocol.link import Link
from simulators.compose_demo import MACHINES
from tests.deploy.grafana import BOARDS, Grafana
from tests.deploy.stack import Stack

PUMP, CONVEYOR = 'Pump "7", Süd', "Conveyor (A/B)"
FAULT, NO_DATA, SILENT = STATES.index("fault"), STATES.index("no_data"), -1


def values(rows, column):
    return [row[column] for row in rows if row[column] is not None]


def states(grafana):
    return {(row["gateway"], row["machine"]): row for row in grafana.panels("plant")["Machines"]}


def empty_panels(grafana):
    """Those with a column that has no value. Only a closed case has a finding."""
    boards = {
        name: grafana.panels(name, **({"machine": PUMP} if name == "machine" else {})) for name in BOARDS
    }
    return [
        (board, title)
        for board, panels in boards.items()
        for title, rows in panels.items()
        if not (rows and all(values(rows, column) for column in rows[0].keys() - {"Found"}))
    ]


def test_the_demo_fills_every_panel_and_shows_what_is_killed_as_silent(tmp_path, influx):
    with Stack("demo", tmp_path, influx) as stack:
        stack.up()
        grafana = Grafana(influx)
        stack.wait(lambda: len(influx.query("SELECT last(state) FROM machine_state GROUP BY *")) == 7)
        url = f"mqtt://127.0.0.1:{stack.ports['1883']}"
        with Link(
            Broker(url, username="sensor", password_file=stack.secret("mqtt-sensor.password")), "x"
        ) as link:
            link.connect()
            assert link.publish("fedvib/sensors/fan2-de", b"not a waveform", qos=1) and link.flush(10)
        stack.wait(
            lambda: influx.query("SELECT last(limit_kurtosis) FROM indicators WHERE point = 'pump7-de'")
        )
        stack.wait(
            lambda: influx.query("SELECT last(step) FROM round") and influx.query("SELECT * FROM member")
        )
        stack.wait(lambda: influx.query("SELECT last(probability) FROM probability WHERE point = 'pump7-de'"))
        assert empty_panels(grafana) == []
        check_plant(grafana, stack)
        check_machine(grafana)
        check_gateway_and_federation(grafana)

        keys = (stack.volume("beta") / "federation" / "keys.toml").read_bytes()
        token = stack.secret("influx.token").read_bytes()
        stack.run("secrets"), stack.run("setup")
        assert (stack.volume("beta") / "federation" / "keys.toml").read_bytes() == keys
        assert stack.secret("influx.token").read_bytes() == token

        check_deaths(Grafana(influx, silent_s=4), stack)


def check_plant(grafana, stack):
    machines, panels = states(grafana), grafana.panels("plant")
    assert machines.keys() == {(plant, name) for plant, name, _, _ in MACHINES}
    pump, conveyor = machines["alpha", PUMP], machines.pop(("alpha", CONVEYOR))
    assert pump["State"] == FAULT and 0 <= pump["Age"] < 30
    assert (conveyor["State"], conveyor["Age"]) == (NO_DATA, -1)
    assert not {row["State"] for row in machines.values()} & {NO_DATA, SILENT}
    assert values(panels["Last report"], "gateway") == ["alpha", "beta", "gamma"]
    assert {row["min"] for row in panels["Timeline"] if row["machine"] == CONVEYOR} == {SILENT, NO_DATA}
    assert {row["gateway"] for row in grafana.panels("plant", gateway="beta")["Machines"]} == {"beta"}

    (case,) = (row for row in panels["Open cases"] if row["machine"] == PUMP)
    assert case["Status"] == "open" and CONVEYOR not in values(panels["Open cases"], "machine")
    (panel,) = (each for each in BOARDS["plant"]["panels"] if each["title"] == "Open cases")
    (look,) = (each for each in panel["fieldConfig"]["overrides"] if each["matcher"]["options"] == "Evidence")
    link = look["properties"][0]["value"][0]["url"].replace("${__data.fields.page_url:raw}", case["page_url"])
    login = base64.b64encode(b"admin:" + stack.secret("page.password").read_bytes().strip()).decode()
    request = urllib.request.Request(
        link.replace("${__value.raw}", str(case["Evidence"])), headers={"Authorization": f"Basic {login}"}
    )
    with urllib.request.urlopen(request, timeout=30) as page:
        assert "pump7-de" in page.read().decode()

    alerts = grafana.alerts()
    assert alerts["Gateway silent"] == alerts["Aggregator silent"] == alerts["Training stalled"] == []
    assert alerts["Sensor without good data"] == [
        {"gateway": "alpha", "machine": CONVEYOR, "point": "conveyor-de"}
    ]
    assert {"gateway": "alpha", "machine": PUMP} in alerts["Case open"]


def check_machine(grafana):
    panels = grafana.panels("machine", gateway="alpha", machine=PUMP)
    assert {row["point"] for rows in panels.values() for row in rows if "point" in row} == {"pump7-de"}
    velocity = panels["Velocity RMS and ISO 20816-3 zones"]
    assert [set(values(velocity, f"zone {zone}")) for zone in "BCD"] == [{1.4}, {2.8}, {4.5}]
    assert all(2.8 < each < 4.5 for each in values(velocity, "measured") + values(velocity, "baseline"))
    assert {round(each) for each in values(panels["Shaft speed"], "mean")} == {1770}
    assert {"healthy", "outer_race"} <= set(values(panels["Class probabilities"], "class"))
    assert panels["Case history"][-1]["Change"] == "opened"
    # Two plants have a machine of this name.
    assert values(grafana.panels("machine", gateway="beta", machine="Fan 2")["Points"], "point") == [
        "fan2-nde"
    ]
    (point,) = grafana.panels("machine", gateway="alpha", machine=CONVEYOR)["Points"]
    assert (point["point"], point["State"]) == ("conveyor-de", NO_DATA)


def check_gateway_and_federation(grafana):
    panels = grafana.panels("gateway", gateway="alpha")
    (now,), (reject,) = panels["Now"], panels["Rejects by point"]
    assert (now["State"], now["Training"], len(now["Model"])) == (1, "running", 12)
    assert (reject["point"], reject["Messages"]) == ("fan2-de", 1)
    stages = {"ingest", "indicators", "features", "inference", "total"}
    assert set(values(panels["Latency by stage, p99"], "stage")) == stages
    assert max(values(panels["Throughput"], "messages")) > max(values(panels["Throughput"], "diagnoses")) > 0

    panels = grafana.panels("federation", federation="demo")
    assert sorted(panels["Rounds"][0]["Took part"].split()) == ["alpha", "beta", "gamma"]
    assert values(panels["Plants"], "plant") == ["alpha", "beta", "gamma"]
    assert max(values(panels["Plants in a round"], "summed")) == 3
    assert panels["Aggregator"][0]["State"] == 3


def check_deaths(grafana, stack):
    stack.children["gamma"].kill()
    stack.run("alpha", "fedvib job start --folder /srv/alpha/federation --wait-for-all")
    stack.wait(lambda: grafana.alerts()["Gateway silent"] == [{"gateway": "gamma"}])
    dead = {("gamma", "Mixer 3"), ("gamma", "Pump 4")}
    stack.wait(lambda: {key for key, row in states(grafana).items() if row["State"] == SILENT} == dead)
    row = states(grafana)["gamma", "Pump 4"]
    assert (row["Diagnosis"], row["Age"]) == (None, None)
    panels = grafana.panels("machine", gateway="gamma", machine="Pump 4")
    assert values(panels["Points"], "State") == [SILENT] and panels["Timeline"][-1]["min"] == SILENT
    assert panels["Acceleration RMS"][-1]["measured"] is None
    (now,) = grafana.panels("gateway", gateway="gamma")["Now"]
    assert (now["State"], now["Training"]) == (SILENT, None)
    stack.wait(lambda: grafana.alerts()["Training stalled"] == [{"federation": "demo"}])

    stack.children["mosquitto"].kill()
    stack.wait(lambda: {"gateway": "beta"} in grafana.alerts()["Gateway in trouble"])
    stack.wait(lambda: len(grafana.alerts()["Gateway silent"]) == 3)

    stack.children["alpha"].kill()
    stack.children["aggregator"].kill()
    stack.wait(lambda: grafana.alerts()["Aggregator silent"] == [{"federation": "demo"}])
    stack.wait(lambda: states(grafana)["alpha", PUMP]["State"] == SILENT)
    assert PUMP in values(grafana.panels("plant")["Open cases"], "machine")
    assert values(grafana.panels("federation")["Aggregator"], "State") == [SILENT]
