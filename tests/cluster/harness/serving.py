"""What keeps a test's server running for the length of a `with` block."""

import threading
from socketserver import BaseServer
from typing import Self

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
