"""What can be changed. Each is the call that the command of the same name makes."""

import time

from flask import Blueprint, redirect, request, url_for
from werkzeug import Response

from edge_node.page.context import config, find_point, store
from edge_node.store.times import parse_time
from protocol.errors import InputError

routes = Blueprint("changes", __name__)


def _show(view: str, **values: object) -> Response:
    return redirect(url_for(f"views.{view}", **values), 303)  # type: ignore[arg-type]


def _typed(name: str) -> str:
    return request.form.get(name, "")


def _class(name: str) -> str:
    return store.class_for(_typed(name), new_class=bool(_typed("new_class")))


@routes.post("/cases/<int:case_id>/acknowledge")
def acknowledge(case_id: int) -> Response:
    store.cases.acknowledge(case_id, time.time_ns(), _typed("note"))
    return _show("case", case_id=case_id)


@routes.post("/cases/<int:case_id>/shelve")
def shelve(case_id: int) -> Response:
    now_ns = time.time_ns()
    store.cases.shelve(case_id, parse_time(_typed("until"), now_ns, ahead=True), now_ns, _typed("note"))
    return _show("case", case_id=case_id)


@routes.post("/cases/<int:case_id>/close")
def close(case_id: int) -> Response:
    found, points = None if _typed("not_inspected") else _class("found"), request.form.getlist("point")
    if found is not None and not points:
        raise InputError("choose at least one point for the label")
    store.cases.close(case_id, found, time.time_ns(), _typed("note"), points)
    return _show("case", case_id=case_id)


@routes.post("/points/<point>/label")
def label(point: str) -> Response:
    machine = find_point(point).machine
    points = config.points_of(machine) if _typed("machine") else [point]
    name = None if _typed("remove") else _class("label")
    *_, count = store.labels.mark_past(
        points, _typed("start"), _typed("end"), name, _typed("note"), time.time_ns()
    )
    return _show("point", point=point, marked=count)


@routes.post("/models/<version>/approve")
def approve(version: str) -> Response:
    store.models.approve(version)
    return _show("models")


@routes.post("/models/<version>/rollback")
def roll_back(version: str) -> Response:
    """It names the model, so that a second click or an old page cannot roll back another."""
    with store.database.transaction():
        if store.models.active() != version:
            raise InputError(f"model {version} is not the one in use")
        store.models.roll_back()
    return _show("models")
