"""What a `CatalogProxy` can do to one commit."""

import threading
from collections.abc import Callable
from enum import Enum

from harness.waiting import PATIENCE

# A status and a JSON body.
Answer = tuple[int, object]
# Takes an answer to the client, or with None hangs up on it.
Respond = Callable[[Answer | None], None]


class When(Enum):
    BEFORE = "before the catalog has the commit"
    AFTER = "after the catalog has applied it"


def error(status: int, kind: str, message: str) -> Answer:
    return status, {"error": {"message": message, "type": kind, "code": status}}


class Fault:
    """Disturbs one commit."""

    def __init__(self) -> None:
        self._struck = threading.Event()

    def play(self, forward: Callable[[], Answer], respond: Respond) -> None:
        raise NotImplementedError

    def wait_struck(self) -> None:
        """Waits until a commit has met the fault."""
        assert self._struck.wait(PATIENCE), f"no commit came for {type(self).__name__}"


class Lose(Fault):
    """The client gets this status in place of the catalog's answer, or with None a closed connection."""

    def __init__(self, when: When, status: int | None = None) -> None:
        super().__init__()
        self._when = when
        self._status = status

    def play(self, forward: Callable[[], Answer], respond: Respond) -> None:
        if self._when is When.AFTER:
            forward()
        self._struck.set()
        respond(_unknown(self._status) if self._status else None)


class Hold(Fault):
    """The commit, or its answer, waits for `release`. With a `status`, the client gets that at once."""

    def __init__(self, when: When, status: int | None = None) -> None:
        super().__init__()
        self._when = when
        self._status = status
        self._instead: int | None = None
        self._answer: Answer | None = None
        self._released = threading.Event()
        self._answered = threading.Event()

    def play(self, forward: Callable[[], Answer], respond: Respond) -> None:
        if self._when is When.AFTER:
            self._answer = forward()
        if self._status:
            respond(_unknown(self._status))
        self._struck.set()
        self._released.wait()
        self._answer = self._answer or forward()
        self._answered.set()
        if not self._status:
            respond(_unknown(self._instead) if self._instead else self._answer)

    def release(self, instead: int | None = None) -> int:
        """Returns the catalog's own status for the commit. The client may get another `instead`."""
        self.wait_struck()
        self._instead = instead
        self.abandon()
        assert self._answered.wait(PATIENCE) and self._answer, "the catalog did not answer"
        return self._answer[0]

    def abandon(self) -> None:
        """Lets the commit go, if one is held, and does not wait."""
        self._released.set()


def _unknown(status: int) -> Answer:
    return error(status, "CommitStateUnknownException", "the gateway lost track of the request")
