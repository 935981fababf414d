"""An HTTP client for the coordinators' API."""

import http.client
import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.waiting import eventually

REQUEST_TIMEOUT = 30.0
EVENTS_PER_PAGE = 500


@dataclass(frozen=True)
class Reply:
    status: int
    # Parsed, where the reply is JSON; otherwise text.
    body: Any


def send(address: str, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None) -> Reply:
    """Sends one request, once. A broken connection is an `OSError`."""
    encoded = None if body is None else json.dumps(body).encode()
    content_type = {} if body is None else {"Content-Type": "application/json"}
    connection = http.client.HTTPConnection(address, timeout=REQUEST_TIMEOUT)
    try:
        connection.request(method, path, encoded, {**content_type, **(headers or {})})
        response = connection.getresponse()
        text = response.read().decode(errors="replace")
    except http.client.HTTPException as cause:
        raise ConnectionError(f"{method} {path}: {cause!r}") from cause
    finally:
        connection.close()
    is_json = text and "json" in response.getheader("Content-Type", "")
    return Reply(response.status, json.loads(text) if is_json else text)


def answers_ok(address: str, path: str) -> bool:
    """Whether one GET is answered with 200. It is false while nothing listens."""
    try:
        return send(address, "GET", path).status == 200
    except OSError:
        return False


class Api:
    """Talks to whichever of its addresses answers, and repeats a request whose outcome is unknown."""

    def __init__(self, addresses: Callable[[], Sequence[str]]) -> None:
        self._addresses = addresses
        self.headers: dict[str, str] = {}

    @classmethod
    def at(cls, *addresses: str) -> "Api":
        return cls(lambda: addresses)

    def request(self, method: str, path: str, body: object = None, key: str | None = None) -> Reply:
        """The first reply that is not a 503. Every attempt of a mutation carries the same idempotency key."""
        headers = self.headers if method == "GET" else {**self.headers, "Idempotency-Key": key or uuid.uuid4().hex}

        def attempt() -> Reply:
            failures: dict[str, object] = {}
            for address in self._addresses():
                try:
                    reply = send(address, method, path, body, headers)
                except OSError as cause:
                    failures[address] = cause
                    continue
                if reply.status != 503:
                    return reply
                failures[address] = reply
            raise AssertionError(failures)

        return eventually(attempt, f"an answer to {method} {path}")

    def _succeed(self, method: str, path: str, body: object = None) -> Any:
        reply = self.request(method, path, body)
        assert 200 <= reply.status < 300, f"{method} {path}: {reply}"
        return reply.body

    def get(self, path: str) -> Any:
        return self._succeed("GET", path)

    def post(self, path: str, body: object = None) -> Any:
        return self._succeed("POST", path, body)

    def put(self, path: str, body: object) -> Any:
        return self._succeed("PUT", path, body)

    def events(self, type: str | None = None, after: int = 0, **fields: object) -> list[dict[str, Any]]:
        """The history, or those of its events that have the given type and fields."""
        events: list[dict[str, Any]] = []
        while True:
            page = self.get(f"/v1/events?after={after}&limit={EVENTS_PER_PAGE}")
            events += page
            if len(page) < EVENTS_PER_PAGE:
                break
            after = page[-1]["seq"]
        wanted = fields if type is None else {"type": type, **fields}
        return [event for event in events if all(event.get(name) == value for name, value in wanted.items())]

    def metric(self, name: str, **labels: str) -> float:
        """The sum of a metric's series that have the given labels."""
        series = [line for line in self.get("/metrics").splitlines() if line.startswith((f"{name}{{", f"{name} "))]
        pairs = [f'{label}="{value}"' for label, value in labels.items()]
        return sum(float(line.rsplit(" ", 1)[1]) for line in series if all(pair in line for pair in pairs))
