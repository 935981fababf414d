"""The parts of the tests' servers, each of which runs for the length of a `with` block."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import BaseServer
from typing import Any, Self

from harness.certificates import Certificates
from harness.ports import split
from harness.process import Process

# How soon a server's thread notices that it is to stop.
_POLL_SECONDS = 0.05


class ProcessServer:
    """A server that is a program of its own."""

    _process: Process

    def _is_ready(self) -> bool:
        raise NotImplementedError

    def _prepare(self) -> None:
        """Runs once it is ready."""

    def __enter__(self) -> Self:
        self._process.start()
        try:
            self._process.wait_until(self._is_ready, "to start")
            self._prepare()
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()


class ThreadServer:
    """A server on a thread of the test's process."""

    _server: BaseServer

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()


class JsonHandler(BaseHTTPRequestHandler):
    """Handles the requests of a mock that answers in JSON."""

    def read_body(self) -> bytes:
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def send_json(self, status: int, document: object, content_type: str = "application/json") -> None:
        body = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *arguments: Any) -> None:
        """Keeps requests out of the test's output."""


def http_server(address: str, handler: type[JsonHandler], tls: Certificates | None = None) -> ThreadingHTTPServer:
    server = ThreadingHTTPServer(split(address), handler)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls.certificate, tls.key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    return server
