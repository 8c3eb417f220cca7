"""Health for a supervisor, and metrics for Prometheus."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from flask import Blueprint, Response
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from edge_node.page.context import points, store
from edge_node.store.status import STATES

routes = Blueprint("monitoring", __name__)


@routes.get("/health")
def health() -> tuple[dict[str, Any], int]:
    """Open to all, so it names the parts in trouble and nothing else."""
    gateway = store.status.gateway()
    if gateway is None or not gateway.alive(time.time_ns()):
        return {"status": "not reporting", "troubles": []}, 503
    troubles = sorted(gateway.troubles)
    if not gateway.listening:
        return {"status": "not listening", "troubles": troubles}, 503
    return {"status": "degraded" if troubles else "ok", "troubles": troubles}, 200


@routes.get("/metrics")
def metrics() -> Response:
    return Response(generate_latest(_Metrics()), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _family(name: str, text: str, labels: str, values: Mapping[Any, float]) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"fedvib_{name}", text, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family


class _Metrics(Collector):
    def collect(self) -> Iterator[Metric]:
        gateway, statuses = store.status.gateway(), points()
        alive = gateway is not None and gateway.alive(time.time_ns())
        states, cases = Counter(p.state for p in statuses), Counter(c.status for c in store.cases.unclosed())
        yield _family("up", "The gateway is reporting", "", {(): alive})
        yield _family("points", "Points in each state", "state", {(s,): states[s] for s in STATES})
        unclosed = {(status,): cases[status] for status in ("open", "acknowledged", "shelved")}
        yield _family("cases", "Cases that are not closed", "status", unclosed)
        each = {(p.machine, p.point, p.state): 1 for p in statuses}
        yield _family("point_state", "1 for the state that a point is in", "machine point state", each)
        ages = {(p.machine, p.point): p.age_s for p in statuses if p.age_s is not None}
        yield _family("point_age_seconds", "Since a point's last window", "machine point", ages)
        if gateway is None or not alive:
            return
        yield _family("listening", "The gateway is on its broker", "", {(): gateway.listening})
        yield _family("model_info", "The model in use", "version", {(gateway.model,): 1})
        yield _family("lag_seconds", "How far behind its messages it was", "", {(): gateway.lag_s})
        yield _family("trouble", "1 for a part in trouble", "part", {(part,): 1 for part in gateway.troubles})
        for name, count in gateway.counts.items():
            yield _family(f"{name}_total", "Since the gateway started", "", {(): count})
        backlog = {(destination,): size for destination, size in gateway.backlog_bytes.items()}
        yield _family("backlog_bytes", "Results waiting on disk", "destination", backlog)
        latency = {
            (stage, statistic): ms / 1000
            for stage, statistics in gateway.latency_ms.items()
            for statistic, ms in statistics.items()
        }
        yield _family("latency_seconds", "Of diagnosis, since the last report", "stage statistic", latency)
