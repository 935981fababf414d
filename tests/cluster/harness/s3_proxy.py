"""An S3 service that passes requests on to a real one, and mistreats those that a test chooses.

A pattern is matched against the start of a request's method and path, like `PUT /bucket/warehouse/tables/…`.
"""

import http.client
import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import unquote

from harness.minio import Minio
from harness.ports import free_address, split
from harness.serving import ThreadServer

ACCESS_DENIED = b"<Error><Code>AccessDenied</Code><Message>Access Denied.</Message></Error>"
WAKE_INTERVAL = 0.05


class S3Proxy(ThreadServer):
    def __init__(self, minio: Minio) -> None:
        self.address = free_address()
        self.minio = minio
        # The method and path of each request so far.
        self.requests: list[str] = []
        # Those that the real service answered with 403.
        self.forbidden: list[str] = []
        # Makes a put overwrite a file that it was to create only if absent.
        self.ignores_conditions = False
        self._denied: str | None = None
        self._throttled: str | None = None
        self._bytes_per_second = 0
        self._server = ThreadingHTTPServer(split(self.address), lambda *connection: _Handler(self, *connection))

    def deny(self, pattern: str = "") -> None:
        self._denied = pattern

    def throttle(self, pattern: str, bytes_per_second: int) -> None:
        """Takes in the bodies of those requests at this rate, which may be zero."""
        self._throttled, self._bytes_per_second = pattern, bytes_per_second

    def heal(self) -> None:
        """Also speeds up the requests that are under way."""
        self._denied = self._throttled = None

    def denies(self, request: str) -> bool:
        return _matches(self._denied, request)

    def receive(self, request: str, read: Callable[[int], bytes], length: int) -> bytes:
        body = b""
        while len(body) < length and _matches(self._throttled, request):
            time.sleep(WAKE_INTERVAL)
            body += read(min(int(self._bytes_per_second * WAKE_INTERVAL), length - len(body)))
        return body + read(length - len(body))

    def __exit__(self, *_: object) -> None:
        self.heal()
        super().__exit__()


def _matches(pattern: str | None, request: str) -> bool:
    return pattern is not None and re.match(pattern, request) is not None


class _Handler(BaseHTTPRequestHandler):
    """Serves one request on each connection."""

    def __init__(self, proxy: S3Proxy, *connection: Any) -> None:
        self._proxy = proxy
        # The client may hang up at any time.
        with suppress(OSError, http.client.HTTPException):
            super().__init__(*connection)

    def _serve(self) -> None:
        request = f"{self.command} {self.path}"
        self._proxy.requests.append(request)
        body = self._proxy.receive(request, self.rfile.read, int(self.headers.get("Content-Length", 0)))
        if self._proxy.denies(request):
            self._answer(403, [("Content-Length", str(len(ACCESS_DENIED)))], ACCESS_DENIED)
            return
        if self._proxy.ignores_conditions and self.command == "PUT" and "If-None-Match" in self.headers:
            # The header is signed and cannot be dropped, so the file that is in its way goes.
            with suppress(FileNotFoundError):
                self._proxy.minio.filesystem().delete_file(unquote(self.path).removeprefix("/"))
        with closing(http.client.HTTPConnection(self._proxy.minio.address)) as store:
            store.request(self.command, self.path, body or None, dict(self.headers))
            reply = store.getresponse()
            if reply.status == 403:
                self._proxy.forbidden.append(request)
            self._answer(reply.status, reply.getheaders(), reply.read())

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = _serve

    def _answer(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
