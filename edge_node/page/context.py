"""The config and the store of the gateway whose page is being asked for."""

import time
from typing import cast

from flask import abort, current_app, g
from werkzeug.local import LocalProxy

from edge_node.config import EdgeConfig
from edge_node.store import Store
from edge_node.store.status import PointStatus
from edge_node.store.waveforms import Waveform

config = cast(EdgeConfig, LocalProxy(lambda: current_app.extensions["config"]))
store = cast(Store, LocalProxy(lambda: current_app.extensions["store"]))


def points() -> list[PointStatus]:
    if "points" not in g:
        g.points = store.status.points(time.time_ns())
    return g.points or [PointStatus(f.machine, f.point, reason="no window yet") for f in config.facts]


def find_point(point: str) -> PointStatus:
    """One that has left the config keeps its page while it has waveforms."""
    if status := next((each for each in points() if each.point == point), None):
        return status
    last = store.waveforms.latest(point) or abort(404, f"There is no point {point}.")
    return PointStatus(last.machine or "", point, reason="the point is no longer in the config")


def find_waveform(waveform_id: int) -> Waveform:
    waveform = store.waveforms.get(waveform_id)
    if waveform is None or waveform.point is None:
        abort(404, f"Waveform {waveform_id} is no longer stored.")
    return waveform
