"""Alert rules, in the shape of Grafana's provisioning files. Each query gives one number a series."""

from deploy.grafana.panels import DATASOURCE, KNOWN, RECENT, Json, latest, target


def _rule(
    title: str, summary: str, query: str, test: tuple[str, list[float]], lasting: str, board: str
) -> Json:
    reduce = {"type": "reduce", "expression": "A", "reducer": "last"}
    condition = {"evaluator": {"type": test[0], "params": test[1]}}
    threshold = {"type": "threshold", "expression": "B", "conditions": [condition]}
    return {
        "uid": "fedvib-" + title.lower().replace(" ", "-"),
        "title": title,
        "condition": "C",
        "data": [
            {
                "refId": "A",
                "datasourceUid": DATASOURCE["uid"],
                "relativeTimeRange": {"from": 600, "to": 0},
                "model": target(query),
            },
            {"refId": "B", "datasourceUid": "__expr__", "model": {"refId": "B", **reduce}},
            {"refId": "C", "datasourceUid": "__expr__", "model": {"refId": "C", **threshold}},
        ],
        "dashboardUid": f"fedvib-{board}",
        "panelId": 1,
        "for": lasting,
        # Only the rules for silence expect rows at all times. They also speak for a database that is down.
        "noDataState": "Alerting" if title.endswith("silent") else "OK",
        "execErrState": "Alerting" if title.endswith("silent") else "KeepLast",
        "annotations": {"summary": summary},
    }


def _where_last(measurement: str, field: str, when: str, by: str, test: str) -> str:
    """1 for each series whose last value passes the test, and no row for the others."""
    last = f"SELECT last({field}) AS v FROM {measurement} WHERE {when} GROUP BY {by}"
    return f"SELECT count(v) FROM ({last}) WHERE {test} GROUP BY {by}"


def plant() -> list[Json]:
    return [
        _rule(
            "Gateway silent",
            "Gateway {{ .Labels.gateway }} is not reporting, or not listening. Its machines are not watched.",
            latest("gateway", "listening", {}, "gateway"),
            ("lt", [1]),
            "30s",
            "plant",
        ),
        _rule(
            "Sensor without good data",
            "{{ .Labels.machine }}: the sensor at {{ .Labels.point }} is silent or faulty.",
            _where_last(
                "point_state",
                "state",
                RECENT,
                "gateway, machine, point",
                "v = 'no_data' OR v = 'sensor_fault'",
            ),
            ("gt", [0]),
            "1m",
            "plant",
        ),
        _rule(
            "Case open",
            "{{ .Labels.machine }} has a case that no one has acknowledged.",
            _where_last("machine_state", "case_status", KNOWN, "gateway, machine", "v = 'open'"),
            ("gt", [0]),
            "0s",
            "plant",
        ),
        _rule(
            "Gateway in trouble",
            "Gateway {{ .Labels.gateway }} is overloaded, short of disk, or cannot deliver its results.",
            _where_last("gateway", "troubles", RECENT, "gateway", "v != ''"),
            ("gt", [0]),
            "5m",
            "gateway",
        ),
    ]


def cloud() -> list[Json]:
    progress = (
        "SELECT spread(step) AS moved, last(steps) - last(step) AS remaining "
        f"FROM federation WHERE {RECENT} GROUP BY federation"
    )
    return [
        _rule(
            "Aggregator silent",
            "The aggregator of {{ .Labels.federation }} is not reporting.",
            latest("federation", "members", {}, "federation"),
            ("lt", [0]),
            "30s",
            "federation",
        ),
        _rule(
            "Training stalled",
            "The job of {{ .Labels.federation }} has made no step for half an hour.",
            f"SELECT max(remaining) FROM ({progress}) WHERE moved = 0 GROUP BY federation",
            ("gt", [0]),
            "30m",
            "federation",
        ),
    ]
