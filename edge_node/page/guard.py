"""Who may see the page, and whose requests may change anything."""

import hmac
import threading
from collections import Counter
from time import monotonic
from urllib.parse import urlsplit

from flask import Response, abort, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Unauthorized

from edge_node.config import Page
from protocol.broker import is_loopback

GUESSES_A_MINUTE = 10
_HEADERS = {
    # Plotly sets styles inline, and saves a picture through a blob.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, page: Page) -> None:
        self._password, self._public = page.password(), urlsplit(page.url or "").netloc
        self._minute, self._wrong, self._lock = 0.0, Counter[str | None](), threading.Lock()

    def admit(self) -> None:
        if self._password is None:
            self._require_local()
        elif request.endpoint != "monitoring.health":
            self._require(self._password)
        if request.method not in ("GET", "HEAD") and self._from_elsewhere():
            abort(403, "Changes are taken only from this gateway's own page.")

    def _require_local(self) -> None:
        """Another site can point its name at 127.0.0.1, but the browser then still sends that name."""
        proxied = "Forwarded" in request.headers or "X-Forwarded-For" in request.headers
        if proxied or not is_loopback(urlsplit(f"//{request.host}").hostname):
            abort(403, "Without a `password_file`, the page answers only at localhost, and not by a proxy.")

    def _require(self, password: str) -> None:
        given = request.authorization and request.authorization.password
        with self._lock:
            if (minute := monotonic() // 60) != self._minute:
                self._minute, self._wrong = minute, Counter()
            if self._wrong[request.remote_addr] >= GUESSES_A_MINUTE:
                abort(429, "Too many wrong passwords. Try again in a minute.")
            if given and hmac.compare_digest(given.encode(), password.encode()):
                return
            self._wrong[request.remote_addr] += bool(given)
        challenge = WWWAuthenticate("basic", {"realm": "fedvib", "charset": "UTF-8"})
        raise Unauthorized("Give the page's password, with any user name.", www_authenticate=challenge)

    def _from_elsewhere(self) -> bool:
        """A browser sends one of these headers with every change, and no page can forge them."""
        if site := request.headers.get("Sec-Fetch-Site"):
            return site != "same-origin"
        own = [f"{scheme}://{host}" for scheme in ("http", "https") for host in (request.host, self._public)]
        return request.origin is not None and request.origin not in own


def harden(response: Response) -> Response:
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response
