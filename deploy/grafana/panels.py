"""Grafana's JSON for each kind of panel, and the InfluxQL for "now, or else silent"."""

from collections.abc import Mapping
from typing import Any

from edge_node.store.status import STATES

Json = dict[str, Any]

DATASOURCE = {"type": "influxdb", "uid": "fedvib"}
RECENT = "time > now() - 90s"  # a gateway reports at least once a minute
KNOWN = "time > now() - 7d"
SILENT = -1
GREY = "#8e8e8e"


def latest(measurement: str, code: str, others: Mapping[str, str], by: str, where: str = "") -> str:
    """Each series' last values. One that has stopped still gets a row, with `code` = SILENT and no others.

    InfluxQL gives no row for a series without points, so this takes the maximum over two subqueries.
    """
    source = f"FROM {measurement} WHERE {where and where + ' AND '}"
    inner = "".join(f', "{field}"' for field in others)
    outer = "".join(f', "{field}" AS "{title}"' for field, title in others.items())
    return (
        f"SELECT max(code) AS State{outer} "
        f"FROM (SELECT last({code}) AS code{inner} {source}{RECENT} GROUP BY {by}), "
        f"(SELECT last({code}) * 0 - {-SILENT} AS code {source}{KNOWN} GROUP BY {by}) GROUP BY {by}"
    )


def words(meanings: Mapping[int, tuple[str, str]]) -> list[Json]:
    options = {str(code): {"text": text, "color": colour} for code, (text, colour) in meanings.items()}
    return [{"type": "value", "options": options}]


_LOOKS = {
    "fault": ("Fault", "red"),
    "sensor_fault": ("Sensor fault", "orange"),
    "no_data": ("No data", GREY),
    "unknown": ("Unknown", "yellow"),
    "ok": ("OK", "green"),
    "stopped": ("Stopped", "blue"),
}
STATE_WORDS = words({SILENT: ("No data: not reported", GREY)} | {STATES.index(s): _LOOKS[s] for s in STATES})
HIDDEN = {"custom.hideFrom.viz": True}
AGO = {"unit": "dateTimeFromNow"}


def coloured(mappings: list[Json]) -> Json:
    return {"mappings": mappings, "custom.cellOptions": {"type": "color-background"}}


def linked(title: str, url: str) -> Json:
    return {"links": [{"title": title, "url": url}]}


def dashed(colour: str) -> Json:
    style = {"fill": "dash", "dash": [10, 10]}
    return {"color": {"mode": "fixed", "fixedColor": colour}, "custom.lineStyle": style}


def target(query: str, result: str = "time_series", alias: str = "") -> Json:
    return {
        "refId": "A",
        "datasource": DATASOURCE,
        "rawQuery": True,
        "query": query,
        "resultFormat": result,
        "alias": alias,
    }


def _panel(
    kind: str, title: str, about: str, size: tuple[int, int], defaults: Json, overrides: list[Json]
) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": DATASOURCE,
        "gridPos": {"w": size[0], "h": size[1]},
        "fieldConfig": {"defaults": defaults, "overrides": overrides},
    }


def _overrides(matcher: str, looks: Mapping[str, Json]) -> list[Json]:
    return [
        {
            "matcher": {"id": matcher, "options": name},
            "properties": [{"id": key, "value": value} for key, value in look.items()],
        }
        for name, look in looks.items()
    ]


# Grafana's own default colours a value green.
_NEUTRAL = {
    "color": {"mode": "thresholds"},
    "thresholds": {"mode": "absolute", "steps": [{"value": None, "color": GREY}]},
}


def table(
    title: str,
    query: str,
    columns: Mapping[str, Json],
    sort: str = "",
    size: tuple[int, int] = (24, 6),
    about: str = "",
) -> Json:
    """`columns` gives looks by column name. The time is hidden unless it has one."""
    overrides = _overrides("byName", {"Time": HIDDEN, **columns})
    order = [{"displayName": sort, "desc": sort == "Time"}] if sort else []
    return _panel("table", title, about, size, _NEUTRAL | {"unit": "none"}, overrides) | {
        "targets": [target(query, "table")],
        "options": {"showHeader": True, "sortBy": order},
    }


def chart(
    title: str,
    unit: str,
    query: str,
    legend: str = "$col",
    looks: Mapping[str, Json] | None = None,
    width: int = 12,
    about: str = "",
) -> Json:
    """`looks` are by a pattern for the legend. A gap stays a gap."""
    custom = {"drawStyle": "line", "lineWidth": 1, "showPoints": "auto", "spanNulls": False}
    defaults = {"unit": unit, "color": {"mode": "palette-classic"}, "custom": custom | {"axisSoftMin": 0}}
    return _panel("timeseries", title, about, (width, 8), defaults, _overrides("byRegexp", looks or {})) | {
        "targets": [target(query, alias=legend)],
        "options": {
            "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
            "tooltip": {"mode": "multi", "sort": "desc"},
        },
    }


def timeline(title: str, query: str, alias: str, mappings: list[Json], height: int) -> Json:
    # With colours from thresholds, this panel would show their ranges in place of the mapped words.
    defaults = {"mappings": mappings, "color": {"mode": "palette-classic"}}
    return _panel("state-timeline", title, "", (24, height), defaults, []) | {
        "interval": "1m",
        "targets": [target(query, alias=alias)],
        "options": {"mergeValues": True, "showValue": "auto", "rowHeight": 0.9, "perPage": 20},
    }


def variable(name: str, measurement: str, where: str = "", many: bool = False) -> Json:
    """A drop-down of a tag's values."""
    query = f'SHOW TAG VALUES FROM {measurement} WITH KEY = "{name}"{where and " WHERE " + where}'
    choice = {"multi": True, "includeAll": True, "current": {"text": "All", "value": "$__all"}}
    return {
        "type": "query",
        "name": name,
        "label": name.capitalize(),
        "datasource": DATASOURCE,
        "query": {"refId": name, "query": query},
        "refresh": 2,
        "sort": 1,
    } | (choice if many else {})


def chosen(*names: str) -> str:
    """Of Grafana's formats, only `regex` keeps any name as text in InfluxQL."""
    return " AND ".join(f"{name} =~ /^${{{name}:regex}}$/" for name in names)


def dashboard(title: str, variables: list[Json], panels: list[Json]) -> Json:
    """Panels fill rows from the left."""
    x = y = 0
    for number, panel in enumerate(panels, 1):
        panel["id"] = number
        (place := panel["gridPos"]).update(x=x, y=y)
        x, y = (x + place["w"], y) if x + place["w"] < 24 else (0, y + place["h"])
    return {
        "uid": f"fedvib-{title.lower()}",
        "title": title,
        "tags": ["fedvib"],
        "schemaVersion": 42,
        "editable": False,
        "graphTooltip": 1,
        "refresh": "10s",
        "time": {"from": "now-1h", "to": "now"},
        "links": [{"type": "dashboards", "title": "fedvib", "tags": ["fedvib"], "keepTime": True}],
        "templating": {"list": variables},
        "panels": panels,
    }
