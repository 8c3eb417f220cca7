"""The four dashboards. docs/topics.md and docs/federation.md describe the measurements that they read."""

from deploy.grafana.panels import (
    AGO,
    GREY,
    HIDDEN,
    KNOWN,
    SILENT,
    STATE_WORDS,
    Json,
    chart,
    chosen,
    coloured,
    dashboard,
    dashed,
    latest,
    linked,
    table,
    timeline,
    variable,
    words,
)

_STATE_FIELDS = {"label": "Diagnosis", "reason": "Reason", "age_s": "Age"}
_STATE_COLUMNS = {
    "State": coloured(STATE_WORDS),
    "Age": {"unit": "s", "decimals": 0, "mappings": words({-1: ("never", GREY)})},
}
_STATE_ABOUT = "As of now, whatever the time range. The age is that of the last window."
_GATEWAY = "var-gateway=${__data.fields.gateway:percentencode}"
_TO_GATEWAY = linked("Gateway", f"/d/fedvib-gateway?{_GATEWAY}")
_TO_MACHINE = linked(
    "Trends", f"/d/fedvib-machine?{_GATEWAY}&var-machine=${{__data.fields.machine:percentencode}}"
)
_LISTENING = words({SILENT: ("No data: silent", GREY), 0: ("Not listening", GREY), 1: ("Listening", "green")})


def _trend(select: str, measurement: str, where: str, by: str = "", fill: str | int = "null") -> str:
    groups = f"time($__interval){by and ', ' + by}"
    return f"SELECT {select} FROM {measurement} WHERE {where} AND $timeFilter GROUP BY {groups} fill({fill})"


def _each(function: str, **titles: str) -> str:
    return ", ".join(f'{function.format(field)} AS "{title}"' for field, title in titles.items())


def _rates(title: str, unit: str, measurement: str, where: str, width: int, **titles: str) -> Json:
    """Of counts, a second. Between reports, not intervals: the newest interval is only partly over."""
    slopes = ", ".join(f"non_negative_derivative({field}, 1s) AS {field}" for field in titles)
    query = (
        f"SELECT {_each('mean({})', **titles)} FROM (SELECT {slopes} FROM {measurement} WHERE {where}) "
        "WHERE $timeFilter GROUP BY time($__interval) fill(null)"
    )
    return chart(title, unit, query, width=width)


def _cases(where: str, width: int) -> Json:
    query = (
        "SELECT id AS Evidence, case_status AS Status, case_summary AS Summary, page_url FROM "
        "(SELECT last(case_id) AS id, case_status, case_summary, page_url FROM machine_state "
        f"WHERE {where} AND {KNOWN} GROUP BY gateway, machine) WHERE id > 0 GROUP BY gateway, machine"
    )
    evidence = linked("Waveform and spectra", "${__data.fields.page_url:raw}/cases/${__value.raw}")
    columns = {"Evidence": evidence | {"unit": "prefix:Case "}, "machine": _TO_MACHINE, "page_url": HIDDEN}
    about = "Cases that are not closed, as last reported. Each links to its evidence on the gateway's page."
    return table("Open cases", query, columns, "Evidence", (width, 6), about)


def _last_report(measurement: str, field: str, tag: str) -> Json:
    query = f'SELECT last("{field}") FROM {measurement} WHERE {chosen(tag)} AND {KNOWN} GROUP BY {tag}'
    return table("Last report", query, {"Time": AGO, "last": HIDDEN, "gateway": _TO_GATEWAY}, size=(6, 6))


def plant() -> Json:
    where = chosen("gateway")
    machines = latest("machine_state", "state_code", _STATE_FIELDS, "gateway, machine", where)
    worst = _trend("min(state_code)", "machine_state", where, "gateway, machine", SILENT)
    columns = _STATE_COLUMNS | {"machine": _TO_MACHINE, "gateway": _TO_GATEWAY}
    return dashboard(
        "Plant",
        [variable("gateway", "gateway", many=True)],
        [
            table("Machines", machines, columns, "State", (24, 11), _STATE_ABOUT),
            _cases(where, 18),
            _last_report("gateway", "listening", "gateway"),
            timeline("Timeline", worst, "$tag_gateway: $tag_machine", STATE_WORDS, 11),
        ],
    )


def machine() -> Json:
    whole, where = chosen("gateway", "machine"), chosen("gateway", "machine", "point")
    looks = {
        ".* baseline$": dashed(GREY),
        ".* limit$": dashed("purple"),
        ".* zone B$": dashed("yellow"),
        ".* zone C$": dashed("orange"),
        ".* zone D$": dashed("red"),
    }

    def indicator(title: str, field: str, unit: str, width: int = 8, **more: str) -> Json:
        levels = {f"baseline_{field}": "baseline", f"limit_{field}": "limit", **more}
        select = f"mean({field}) AS measured, {_each('last({})', **levels)}"
        query = _trend(select, "indicators", where, "point")
        return chart(title, unit, query, "$tag_point $col", looks, width)

    zones = {f"zone_{zone.lower()}_mm_s": f"zone {zone}" for zone in "BCD"}
    fields = _STATE_FIELDS | {"baseline_learnt": "Baseline learnt"}
    points = latest("point_state", "state_code", fields, "point", whole)
    columns = _STATE_COLUMNS | {"Baseline learnt": {"unit": "percentunit", "decimals": 0}}
    worst = _trend("min(state_code)", "point_state", where, "point", SILENT)
    probabilities = _trend("mean(probability)", "probability", where, "point, class")
    lines = _trend("mean(db)", "fault_line", where, "point, line")
    changes = (
        'SELECT "case" AS "Case", change AS Change, summary AS Summary, found AS Found, note AS Note '
        f"FROM case_change WHERE {whole} AND $timeFilter ORDER BY time DESC LIMIT 200"
    )
    return dashboard(
        "Machine",
        [
            variable("gateway", "gateway"),
            variable("machine", "machine_state", chosen("gateway")),
            variable("point", "point_state", whole, many=True),
        ],
        [
            table("Points", points, columns, "State", (14, 6), _STATE_ABOUT),
            _cases(whole, 10),
            timeline("Timeline", worst, "$tag_point", STATE_WORDS, 5),
            indicator("Velocity RMS and ISO 20816-3 zones", "velocity_mm_s", "suffix: mm/s", 24, **zones),
            chart("Class probabilities", "percentunit", probabilities, "$tag_point $tag_class"),
            chart("Fault lines above the envelope's floor", "dB", lines, "$tag_point $tag_line"),
            indicator("Acceleration RMS", "acceleration_g", "suffix: g"),
            indicator("Acceleration RMS above 2 kHz", "high_band_g", "suffix: g"),
            indicator("Peak acceleration", "peak_g", "suffix: g"),
            indicator("Crest factor", "crest_factor", "none"),
            indicator("Kurtosis", "kurtosis", "none"),
            indicator("Gear mesh", "gear_mesh_g", "suffix: g"),
            indicator("1× velocity", "order_1_mm_s", "suffix: mm/s"),
            indicator("2× velocity", "order_2_mm_s", "suffix: mm/s"),
            chart(
                "Shaft speed",
                "rotrpm",
                _trend("mean(shaft_hz) * 60", "indicators", where, "point"),
                "$tag_point",
                width=8,
            ),
            table("Case history", changes, {"Time": {}}, "Time"),
        ],
    )


def gateway() -> Json:
    where = chosen("gateway")
    fields = {"model": "Model", "training": "Training", "open_cases": "Open cases", "troubles": "Troubles"}
    now = latest("gateway", "listening", fields, "gateway", where)
    rejects = f'SELECT last("count") AS Messages FROM rejects WHERE {where} AND $timeFilter GROUP BY *'

    def health(title: str, unit: str, select: str) -> Json:
        return chart(title, unit, _trend(select, "gateway", where))

    def latency(percentile: int) -> Json:
        query = _trend(f"max(p{percentile}_ms)", "latency", where, "stage")
        about = "Each report has its own percentile. This is the highest in each interval."
        return chart(f"Latency by stage, p{percentile}", "ms", query, "$tag_stage", width=8, about=about)

    flow = {"messages": "messages", "diagnoses": "diagnoses"}
    losses = {
        "rejected": "rejected messages",
        "gaps": "gaps",
        "shed": "skipped windows",
        "unsaved": "unsaved",
    }
    return dashboard(
        "Gateway",
        [variable("gateway", "gateway")],
        [
            table("Now", now, {"State": coloured(_LISTENING)}, size=(18, 6)),
            _last_report("gateway", "listening", "gateway"),
            *map(latency, (50, 95, 99)),
            health("Lag", "s", _each("max({})", lag_s="behind with messages", data_age_s="age of data")),
            health("Backlog on disk", "bytes", "max(backlog_bytes) AS waiting"),
            _rates("Throughput", "suffix: /s", "gateway", where, 12, **flow),
            _rates("Rejects and losses", "suffix: /s", "gateway", where, 12, **losses),
            table("Rejects by point", rejects, {"gateway": HIDDEN}, about="Since the gateway started."),
            timeline("Model version", _trend("last(model)", "gateway", where), "model", [], 4),
        ],
    )


def federation() -> Json:
    where = chosen("federation")
    fields = {"job": "Job", "step": "Step", "steps": "Of", "ready": "Ready", "waiting_for": "Waiting for"}
    running = words({SILENT: ("No data: silent", GREY)})
    running.append(
        {"type": "range", "options": {"from": 0, "to": None, "result": {"text": "Running", "color": "green"}}}
    )
    ready = words({SILENT: ("No data", GREY), 0: ("Not ready", "orange"), 1: ("Ready", "green")})
    rounds = (
        'SELECT job AS Job, "round" AS "Round", step AS Step, seconds AS Lasted, took_part AS "Took part", '
        f'missing AS Missing FROM "round" WHERE {where} AND $timeFilter ORDER BY time DESC LIMIT 200'
    )

    def trend(title: str, unit: str, select: str, measurement: str = '"round"') -> Json:
        return chart(title, unit, _trend(select, measurement, where), width=8)

    traffic = {"received_bytes": "received", "sent_bytes": "sent"}
    now = latest("federation", "members", fields, "federation", where)
    present = _trend("min(ready)", "member", where, "plant", SILENT)
    members = latest("member", "ready", {"doing": "Doing"}, "plant", where)
    return dashboard(
        "Federation",
        [variable("federation", "federation")],
        [
            table("Aggregator", now, {"State": coloured(running)}, size=(18, 6)),
            _last_report("federation", "members", "federation"),
            trend("Progress", "none", _each("last({})", step="step", steps="of"), "federation"),
            trend("Time a round", "s", "mean(seconds) AS mean, max(seconds) AS longest"),
            trend("Plants in a round", "none", "min(summed) AS summed, max(voided) AS voided"),
            trend("One plant's upload", "bytes", "max(upload_bytes) AS upload"),
            _rates("The aggregator's traffic", "Bps", "federation", where, 8, **traffic),
            _rates("Refused messages", "suffix: /s", "federation", where, 8, refused="refused"),
            timeline("Who was ready", present, "$tag_plant", ready, 7),
            table("Plants", members, {"State": coloured(ready)}, "State", (8, 10)),
            table("Rounds", rounds, {"Time": {}, "Lasted": {"unit": "s"}}, "Time", (16, 10)),
        ],
    )
