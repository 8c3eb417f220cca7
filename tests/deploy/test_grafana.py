import copy
import json
import re
import time

import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from deploy.grafana.__main__ import files
from edge_node.store.status import STATES
from protocol.influx import InfluxWriter, line
from tests.deploy.grafana import BOARDS, GENERATED, RULES, Grafana
from tests.deploy.stack import DEPLOY


def test_the_generated_files_are_current():
    on_disk = {path: path.read_text(encoding="utf-8") for path in GENERATED.rglob("*.json")}
    assert on_disk == files(), "run: python -m deploy.grafana"


def leaves(value, path=()):
    if not isinstance(value, dict | list):
        return set() if value is None else {(path, value)}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf for key, item in items for leaf in leaves(item, (*path, key))}


@pytest.mark.parametrize("name", BOARDS)
def test_grafanas_own_types_know_every_key(name):
    """They drop a key that they do not know, and refuse an unknown choice."""
    register_default_plugins()
    board = copy.deepcopy(BOARDS[name])
    board["panels"][0]["options"]["misspelt"] = 1
    kept = json.loads(json.dumps(Dashboard.from_json(board), cls=JSONEncoder))
    assert leaves(board) - leaves(kept) == {(("panels", 0, "options", "misspelt"), 1)}


def test_links_and_the_datasource_lead_somewhere():
    (datasource,) = yaml.safe_load((DEPLOY / "grafana/provisioning/datasource.yaml").read_text())[
        "datasources"
    ]
    text, boards = json.dumps([BOARDS, RULES]), {board["uid"]: board for board in BOARDS.values()}
    assert set(re.findall(r'"type": "influxdb", "uid": "(\w+)"', text)) == {datasource["uid"]}
    assert {rule["dashboardUid"] for rule in RULES} <= boards.keys()
    assert len({rule["uid"][:40] for rule in RULES}) == len(RULES)
    links = re.findall(r'"/d/([\w-]+)\?([^"]*)"', text)
    assert links
    for uid, query in links:
        names = {variable["name"] for variable in boards[uid]["templating"]["list"]}
        assert set(re.findall(r"var-(\w+)=", query)) <= names


def test_only_ok_is_green_and_silence_is_grey():
    table, timeline = (BOARDS["plant"]["panels"][index]["fieldConfig"] for index in (0, -1))
    (state,) = (each for each in table["overrides"] if each["matcher"]["options"] == "State")
    for (mapping,) in (state["properties"][0]["value"], timeline["defaults"]["mappings"]):
        colours = {int(code): look["color"] for code, look in mapping["options"].items()}
        assert [STATES[code] for code, colour in colours.items() if colour == "green"] == ["ok"]
        assert colours[-1] == colours[STATES.index("no_data")] == "#8e8e8e"


def test_any_name_selects_its_own_machine_and_old_reports_count_as_silence(influx):
    names = ["O'Brien's", "7 (a/b) [x]+", "P.1", "P-1", "P.10", "a\\", "$gateway", "<b>|.*", "/ OR true --"]
    ages_s = {"now": 1, "minute": 65, "dead": 95, "days": 6 * 86400}
    lines = []
    for gateway, age_s in ages_s.items():
        at, tags = time.time_ns() - age_s * 10**9, {"gateway": gateway}
        lines.append(line("gateway", tags, {"listening": 1}, at))
        for number, name in enumerate(names):
            for measurement, more in (("machine_state", {}), ("point_state", {"point": f"p{number}"})):
                lines.append(line(measurement, tags | {"machine": name} | more, {"state_code": 4}, at))
    InfluxWriter(influx.settings).write(lines)

    grafana = Grafana(influx)
    for number, name in enumerate(names):
        (row,) = grafana.panels("machine", gateway="now", machine=name.replace("\\", "⧵"))["Points"]
        assert (row["point"], row["State"]) == (f"p{number}", 4)
    shown = {(row["gateway"], row["State"]) for row in grafana.panels("plant")["Machines"]}
    assert shown == {("now", 4), ("minute", 4), ("dead", -1), ("days", -1)}
    assert grafana.alerts()["Gateway silent"] == [{"gateway": "days"}, {"gateway": "dead"}]
