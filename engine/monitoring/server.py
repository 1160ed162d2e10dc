"""A small HTTP server on threads of its own, so that it answers while the event loop cannot."""

import errno
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import NamedTuple

from engine.errors import BackchatError

log = logging.getLogger(__name__)


class Page(NamedTuple):
    status: int
    content_type: str
    body: bytes


Pages = Mapping[str, Callable[[], Page]]


class _Handler(BaseHTTPRequestHandler):
    server: "_Server"
    timeout = 10  # or a client that says nothing would keep its thread

    def do_GET(self) -> None:
        pages = self.server.pages
        render = pages.get(self.path.partition("?")[0])
        page = render() if render else Page(404, "text/plain", f"Try {' '.join(pages)}\n".encode())
        self.send_response(page.status)
        self.send_header("Content-Type", page.content_type)
        self.send_header("Content-Length", str(len(page.body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(page.body)

    do_HEAD = do_GET

    def log_message(self, format: str, *args: object) -> None:
        """Probes come every few seconds, and would bury the log."""


class _Server(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name == "posix"  # on Windows it would share a port that is in use
    request_queue_size = 64

    def __init__(self, host: str, port: int, pages: Pages) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.pages = pages
        super().__init__((host, port), _Handler)

    def handle_error(self, request: object, client_address: object) -> None:
        log.debug("A request for health or metrics broke off", exc_info=True)


def _bind(host: str, ports: Iterable[int], pages: Pages) -> _Server:
    for port in ports:
        try:
            return _Server(host, port, pages)
        except OSError as error:
            problem = f"{host}:{port} ({error.strerror})"
            if error.errno != errno.EADDRINUSE:
                break
    raise BackchatError(
        f"Cannot serve health and metrics on {problem}; "
        "change BACKCHAT_METRICS_HOST or BACKCHAT_METRICS_PORT"
    )


@contextmanager
def listening(host: str, ports: Iterable[int], pages: Pages) -> Iterator[str]:
    """Serves on the first of the ports that is free, and gives its address."""
    with _bind(host, ports, pages) as server:
        threading.Thread(target=server.serve_forever, args=[0.2], daemon=True).start()
        try:
            yield f"http://{f'[{host}]' if ':' in host else host}:{server.server_address[1]}"
        finally:
            server.shutdown()
