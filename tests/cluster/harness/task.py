"""One task, through the task control routes."""

from dataclasses import dataclass
from typing import Any

from harness.api import Api, Reply
from harness.topic import Offsets
from harness.waiting import eventually

OUTCOMES = ("SUCCEEDED", "STOPPED", "LOST", "FAILED")


@dataclass(frozen=True)
class Task:
    api: Api
    id: str
    worker: str

    @property
    def path(self) -> str:
        return f"/v1/tasks/{self.id}"

    def get(self, route: str = "") -> Any:
        return self.api.get(self.path + route)

    def post(self, route: str, body: object = None, key: str | None = None) -> Reply:
        """The reply, also where it is a refusal."""
        return self.api.request("POST", self.path + route, body, key)

    def status(self) -> str:
        return str(self.get("/status"))

    def current(self) -> Offsets:
        return dict(self.get("/offsets/current"))

    def events(self, type: str | None = None, **fields: Any) -> list[dict[str, Any]]:
        return self.api.events(type, task=self.id, **fields)

    def pause(self, timeout_ms: int | None = None) -> Offsets:
        """Asks until the pause is committed, and returns where the task stands."""

        def attempt() -> Reply:
            reply = self.post("/pause" if timeout_ms is None else f"/pause?timeout={timeout_ms}")
            assert reply.status != 202, reply
            return reply

        reply = eventually(attempt, f"{self.id} to pause")
        assert reply.status == 200, reply
        return dict(reply.body)

    def resume(self) -> None:
        self.api.post(f"{self.path}/resume")

    def set_end(self, ends: Offsets, finish: bool) -> Offsets:
        return dict(self.api.post(f"{self.path}/offsets/end?finish={str(finish).lower()}", ends))

    def stop(self, publish: bool) -> None:
        self.api.post(f"{self.path}/stop?publish={str(publish).lower()}")

    def wait_status(self, *wanted: str) -> str:
        def probe() -> str:
            status = self.status()
            if status in OUTCOMES and status not in wanted:
                raise RuntimeError(f"{self.id} ended instead of becoming {wanted}: {self.get()}")
            assert status in wanted, status
            return status

        return eventually(probe, f"{self.id} to be {' or '.join(wanted)}")

    def outcome(self) -> str:
        """Waits for the task to end."""
        return self.wait_status(*OUTCOMES)

    def wait_paused_at(self, offsets: Offsets) -> None:
        def probe() -> bool:
            seen = (self.status(), self.current())
            assert seen == ("PAUSED", offsets), seen
            return True

        eventually(probe, f"{self.id} to pause at {offsets}")

    def wait_progress(self, beyond: int = 0) -> Offsets:
        """Waits until the task's offsets add up to more than `beyond`."""
        eventually(lambda: sum(self.current().values()) > beyond, f"{self.id} to read")
        return self.current()
