"""What can be looked at. Nothing here changes the store."""

import io
import time
from collections import Counter
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from flask import Blueprint, Response, abort, render_template, request, send_file

from edge_node.page.context import find_point, find_waveform, points, store
from edge_node.page.plots import plots
from edge_node.store.status import STATES, by_machine
from edge_node.store.times import format_time, parse_time
from edge_node.store.waveforms import Waveform
from protocol.errors import InputError

routes = Blueprint("views", __name__)

ROWS = 200
"""Of closed cases, labels and models, the newest are listed."""


@routes.get("/")
def overview() -> str:
    statuses, cases = points(), {case.id: case for case in store.cases.unclosed()}
    machines = by_machine(statuses, cases.values())
    machines.sort(key=lambda machine: (STATES.index(machine.state), machine.case is None))
    fastest: dict[str, tuple[float, str]] = {}
    for point in statuses:
        if (
            point.state in ("fault", "unknown", "ok")
            and point.trend
            and "velocity_mm_s" in point.trend.indicators
        ):
            level = point.trend.indicators["velocity_mm_s"], point.trend.zone or ""
            fastest[point.machine] = max(level, fastest.get(point.machine, level))
    wanted, state = request.args.get("find", "").strip().casefold(), request.args.get("state")
    shown = [
        machine
        for machine in machines
        if (not state or state == machine.state)
        and any(wanted in text.casefold() for text in (machine.machine, *machine.points))
    ]
    counts = Counter(machine.state for machine in machines)
    return render_template(
        "overview.html",
        machines=shown,
        counts={each: counts[each] for each in STATES},
        point_count=len(statuses),
        cases=cases,
        fastest=fastest,
    )


@routes.get("/cases")
def cases() -> str:
    unclosed = sorted(store.cases.unclosed(), key=lambda case: (case.status != "open", -case.id))
    return render_template("cases.html", cases=unclosed + store.cases.closed(ROWS))


@routes.get("/cases/<int:case_id>")
def case(case_id: int) -> str:
    try:
        case = store.cases.get(case_id)
    except InputError as error:
        abort(404, str(error))
    findings = sorted(case.findings, key=lambda finding: finding.check != "model")
    chosen = next((f for f in findings if f.key == request.args.get("finding")), findings[0])
    if chosen.check == "sensor":
        waveform = store.waveforms.nearest(chosen.point, chosen.last_ns)
    else:
        waveform = store.waveforms.evidence(chosen.point, chosen.since_ns, chosen.last_ns)
    return render_template(
        "case.html",
        case=case,
        findings=findings,
        chosen=chosen,
        involved=list(dict.fromkeys(finding.point for finding in findings)),
        now=next((each for each in points() if each.point == chosen.point), None),
        labels=store.labels.all(case_id=case_id),
        **_evidence(
            waveform,
            next((f.name for f in findings if f.point == chosen.point and f.check == "model"), None),
        ),
    )


@routes.get("/points/<point>")
def point(point: str) -> str:
    status, waveforms = find_point(point), store.waveforms
    if at := request.args.get("at"):
        waveform = waveforms.nearest(point, parse_time(at, time.time_ns()))
    elif number := request.args.get("waveform", type=int):
        waveform = waveforms.get(number)
    else:
        waveform = waveforms.latest(point)
    if waveform and waveform.point != point:
        abort(404, f"Waveform {waveform.id} is not from {point}.")
    return render_template(
        "point.html",
        now=status,
        siblings=[each for each in points() if each.machine == status.machine],
        case=store.cases.unclosed_of(status.machine),
        neighbours=waveforms.neighbours(waveform) if waveform else (None, None),
        labels=store.labels.all(point, most=ROWS)[::-1],
        **_evidence(waveform, None if at or "waveform" in request.args else status.label),
    )


def _evidence(waveform: Waveform | None, suspect: str | None) -> dict[str, Any]:
    """What the plots and the label forms need. Spelling a label as the model does keeps it one class."""
    return {
        "waveform": waveform,
        "healthy": store.waveforms.healthy(waveform.point) if waveform and waveform.point else None,
        "suspect": suspect,
        "known_labels": store.classes(),
    }


@routes.get("/labels")
def labels() -> str:
    return render_template("labels.html", labels=store.labels.all(most=ROWS)[::-1])


@routes.get("/models")
def models() -> str:
    return render_template("models.html", models=store.models.all(ROWS)[::-1], active=store.models.active())


@routes.get("/gateway")
def gateway() -> str:
    return render_template("gateway.html")


@routes.get("/waveforms/<int:waveform_id>/plots")
@routes.get("/waveforms/<int:waveform_id>/plots/beside/<int:healthy_id>")
def figures(waveform_id: int, healthy_id: int | None = None) -> Response:
    rows = [find_waveform(each) for each in (waveform_id, healthy_id) if each is not None]
    low_hz, high_hz = (request.args.get(end, type=float) for end in ("low_hz", "high_hz"))
    band_hz = None if low_hz is None or high_hz is None else (low_hz, high_hz)
    recordings = [store.waveforms.load(row) for row in rows]
    if (rpm := request.args.get("rpm", type=float)) is not None:
        if not 0 < rpm <= 1e6:
            raise InputError("the speed must be above 0, and at most a million rpm")
        # A nameplate speed is off by about as much for the healthy waveform.
        stated = [each.shaft_hz for each in recordings]
        ratios = [hz / stated[0] if hz and stated[0] else 1.0 for hz in stated]
        recordings = [replace(r, shaft_hz=k * rpm / 60) for r, k in zip(recordings, ratios, strict=True)]
    body = plots(recordings, rows[0].gear_teeth, request.args.get("suspect"), band_hz)
    return Response(msgspec.json.encode(body), mimetype="application/json")


@routes.get("/waveforms/<int:waveform_id>.<any(csv, npy):form>")
def download(waveform_id: int, form: str) -> Response:
    row, content = find_waveform(waveform_id), io.BytesIO()
    samples = store.waveforms.load(row).samples
    if form == "npy":
        np.save(content, samples)
    else:
        table = np.column_stack([np.arange(len(samples)) / row.rate_hz, samples])
        np.savetxt(content, table, ["%.9f", "%.9g"], ",", header="time_s,acceleration_g", comments="")
    content.seek(0)
    speed = f"_{60 * row.shaft_hz:.0f}rpm" if row.shaft_hz else ""
    moment = format_time(row.start_ns or 0)[:19].replace(":", "")
    name = f"{row.point}_{moment}_{row.rate_hz:g}Hz{speed}.{form}"
    return send_file(content, as_attachment=True, download_name=name)
