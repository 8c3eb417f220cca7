"""Puts the page together."""

import time
from importlib.resources import files
from typing import Any

from flask import Flask, Response, make_response, render_template, request, send_file
from werkzeug.exceptions import BadRequest, HTTPException, ServiceUnavailable
from werkzeug.routing import IntegerConverter

from edge_node.config import EdgeConfig
from edge_node.page import changes, context, monitoring, views, wording
from edge_node.page.guard import Guard, harden
from edge_node.store import Store
from edge_node.store.times import format_time
from protocol.errors import InputError


class _RowId(IntegerConverter):
    regex = "[0-9]{1,18}"  # fits SQLite's integers


def create_app(config: EdgeConfig) -> Flask:
    app = Flask(__package__)
    app.extensions.update(config=config, store=Store(config.data_dir))
    app.url_map.converters["int"] = _RowId
    app.jinja_env.trim_blocks = app.jinja_env.lstrip_blocks = True
    app.jinja_env.filters.update(wording.FILTERS)
    app.before_request(Guard(config.page).admit)
    app.after_request(harden)
    app.context_processor(_frame)
    for part in (views, changes, monitoring):
        app.register_blueprint(part.routes)
    app.add_url_rule("/plotly.min.js", "plotly", _plotly)
    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(InputError, lambda error: _refusal(BadRequest(str(error))))
    app.register_error_handler(OSError, lambda error: _refusal(ServiceUnavailable(str(error))))
    return app


def _frame() -> dict[str, Any]:
    now_ns, store = time.time_ns(), context.store
    gateway = store.status.gateway()
    return {
        "name": context.config.name,
        "gateway": gateway,
        "alive": gateway is not None and gateway.alive(now_ns),
        "open_cases": store.cases.count("open"),
        "waiting_models": len(store.models.waiting()),
        "utc_offset": format_time(now_ns)[-6:],
    }


def _plotly() -> Response:
    return send_file(str(files("plotly") / "package_data" / "plotly.min.js"))


def _refusal(error: HTTPException) -> Response:
    """Plain text, unless a reader who was let in has followed a dead link."""
    framed = (
        error.code in (400, 404)
        and request.method == "GET"
        and "text/html" in request.accept_mimetypes.values()
    )
    response = make_response(
        render_template("refusal.html", error=error) if framed else error.description or ""
    )
    response.status_code = error.code or 500
    response.headers.update(error.get_headers())
    response.mimetype = "text/html" if framed else "text/plain"
    return response
