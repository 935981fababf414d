"""A TCP proxy that misbehaves on request, for protocols in which the client speaks and the server answers."""

import re
import select
import socket
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from typing import Self

from harness.ports import free_address, split

CHUNK_BYTES = 1 << 16
WAKE_INTERVAL = 0.05


class Cut(Enum):
    BEFORE = "the server sees none of the request"
    DURING = "the server sees a part of the request"
    AFTER = "the server answers, and the client sees none of the answer"


def _kind(request: bytes) -> str:
    """An HTTP request's method and path, without the query and with `N` for numbers."""
    line = re.split(rb"\?| HTTP/|\r", request[:300], maxsplit=1)[0]
    return re.sub(r"\d+", "N", line.decode(errors="replace"))


class Proxy:
    def __init__(self, target: str, wake_interval: float = WAKE_INTERVAL) -> None:
        self.address = free_address()
        self.target = target
        self._wake_interval = wake_interval
        # By kind of request, like `POST /vN/tasks/tN/stop`.
        self.cuts: Counter[str] = Counter()
        self.refusals = 0
        self.holds = 0
        self._rule: Callable[[bytes], Cut | None] = lambda _: None
        self._swallows: Callable[[bytes], bool] = lambda _: False
        self._recorded: list[bytes] | None = None
        self._holding = self._refusing = self._closed = False
        self._lock = threading.Lock()
        self._listener = socket.create_server(split(self.address))
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def cut(self, when: Cut, containing: str = "", times: int = 1) -> None:
        """Cuts the next requests whose first bytes contain the text."""

        def rule(request: bytes) -> Cut | None:
            nonlocal times
            if times == 0 or containing.encode() not in request:
                return None
            times -= 1
            return when

        self._rule = rule

    def cut_every_other(self, when: Cut) -> None:
        """Cuts the first request of each kind, the third, and so on."""
        seen: Counter[str] = Counter()

        def rule(request: bytes) -> Cut | None:
            seen[_kind(request)] += 1
            return when if seen[_kind(request)] % 2 else None

        self._rule = rule

    def record(self) -> list[bytes]:
        """Returns a list that gains each piece which a client sends from now on."""
        self._recorded = []
        return self._recorded

    def hold(self) -> None:
        """Keeps connections open, and delivers nothing until `heal`."""
        self._holding = True

    def hold_from(self, pattern: str) -> None:
        """Starts to `hold` with the first request that matches, before the server sees it."""

        def rule(request: bytes) -> None:
            if re.match(pattern.encode(), request):
                self.hold()

        self._rule = rule

    def swallow(self, containing: str) -> None:
        """Drops the requests whose first bytes contain the text, and leaves their clients waiting, until `heal`."""
        self._swallows = lambda request: containing.encode() in request

    def refuse(self) -> None:
        """Closes every connection, open or new, until `heal`."""
        self._refusing = True

    def heal(self) -> None:
        self._rule = lambda _: None
        self._swallows = lambda _: False
        self._holding = self._refusing = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._acceptor.join()
        self._listener.close()

    def _accept(self) -> None:
        while not self._closed:
            if select.select([self._listener], [], [], self._wake_interval)[0]:
                with suppress(ConnectionError):
                    threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            if self._refusing:
                with self._lock:
                    self.refusals += 1
                return
            with socket.create_connection(split(self.target)) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._relay(client, server)

    def _is_open(self) -> bool:
        return not (self._closed or self._refusing)

    def _wait_while_held(self) -> None:
        if self._holding:
            with self._lock:
                self.holds += 1
        while self._holding and self._is_open():
            select.select([], [], [], self._wake_interval)

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        answered, cut, kind, is_swallowed = True, None, "", False
        while self._is_open():
            for source in select.select([client, server], [], [], self._wake_interval)[0]:
                data = source.recv(CHUNK_BYTES)
                if source is client and self._recorded is not None:
                    self._recorded.append(data)
                if data and source is client and answered:
                    with self._lock:
                        cut, kind = self._rule(data), _kind(data)
                    is_swallowed = self._swallows(data)
                self._wait_while_held()
                if not data or not self._is_open():
                    return
                answered = source is server
                if is_swallowed:
                    continue
                if cut in (Cut.BEFORE, Cut.DURING) or (cut is Cut.AFTER and answered):
                    if cut is Cut.DURING:
                        server.sendall(data[:-1])
                    with self._lock:
                        self.cuts[kind] += 1
                    return
                (client if answered else server).sendall(data)
