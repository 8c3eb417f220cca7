"""`python -m edge_node.page CONFIG`, as the gateway runs it. It ends when its standard input does."""

import errno
import logging
import socket
import sys
from pathlib import Path
from urllib.parse import urlsplit

import waitress

from edge_node.children import end_with_gateway
from edge_node.config import EdgeConfig, Page
from edge_node.page.app import create_app
from protocol.errors import InputError
from protocol.files import load_settings, replace_file
from protocol.logs import log_to_stderr

log = logging.getLogger(__package__)

_SPARE_PORTS = 10


def bind(page: Page) -> socket.socket:
    """A second gateway on one computer takes the next port. An address that was chosen is never swapped."""
    host, port = page.address
    chosen = page.url is not None or page.listen != Page().listen
    *ports, last = [port] if chosen else [*range(port, port + _SPARE_PORTS), 0]
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for each in ports:
        try:
            return socket.create_server((host, each), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise
    return socket.create_server((host, last), family=family)


def main() -> None:
    log_to_stderr()
    logging.getLogger("waitress").setLevel(logging.WARNING)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    end_with_gateway()
    try:
        config = load_settings(Path(sys.argv[1]), EdgeConfig)
        app, listener = create_app(config), bind(config.page)
    except (InputError, OSError) as error:
        log.error("the page cannot start: %s", error)
        sys.exit(2)
    url = config.page.url or f"http://{config.page.listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
    log.info("the page is at %s", url)
    try:
        replace_file(config.page_url_file, f"{url}\n".encode())
    except OSError as error:
        log.warning("%s", error)  # a full disk is when the page is needed
    waitress.serve(
        app,
        sockets=[listener],
        ident="fedvib",
        url_prefix=urlsplit(url).path,
        max_request_body_size=1 << 16,
        max_request_header_size=1 << 15,
        channel_timeout=30,
        clear_untrusted_proxy_headers=False,  # the guard looks for them
    )


if __name__ == "__main__":
    main()
