"""Checks that no answer is older than a change or an answer that was complete before it was asked for."""

import threading
from collections import Counter
from concurrent.futures import Executor
from contextlib import suppress

from harness import Cluster, Supervisor
from harness.api import send

STEP_SECONDS = 1.0


class Staleness:
    """`busy` has cursors that only rise. `marker` is suspended, and has a spec that `change` keeps changing."""

    def __init__(self, cluster: Cluster, busy: Supervisor, marker: Supervisor, pool: Executor) -> None:
        self.answers = 0
        self.unanswered = 0
        self.problems: list[str] = []
        self._cluster, self._busy, self._marker, self._pool = cluster, busy, marker, pool
        self._version: int = marker.status()["spec_version"]
        # By path, the least that an answer may say from now on.
        self._minimums: dict[str, Counter[str]] = {busy.path: Counter(), marker.path: Counter()}
        self._lock = threading.Lock()

    def change(self) -> None:
        self._marker.apply(tasks={"max_rows_per_second": self._version})
        self._version += 1
        with self._lock:
            self._minimums[self._marker.path] |= Counter(spec_version=self._version)
        self._ask_all(self._marker.path)

    def ask(self) -> None:
        self._ask_all(self._busy.path)

    def _ask_all(self, path: str) -> None:
        """Frozen coordinators too: one that wakes up to waiting requests is the likeliest to answer from old state."""
        for node in self._cluster.coordinators.values():
            self._pool.submit(self._ask, node.name, node.address, path)

    def _ask(self, name: str, address: str, path: str) -> None:
        with self._lock:
            minimum = self._minimums[path].copy()
        reply = None
        with suppress(OSError):
            reply = send(address, "GET", path)
        with self._lock:
            if reply is None or reply.status == 503:
                self.unanswered += 1
            elif reply.status != 200:
                self.problems.append(f"{name} answered {path} with {reply}")
            else:
                self.answers += 1
                seen = Counter({**reply.body["cursor"], **{key: reply.body[key] for key in ("spec_version", "rows")}})
                # Subtraction keeps only the counts that are lower in `seen`.
                if minimum - seen:
                    self.problems.append(f"stale status: {name} answered {path} with {seen} after {minimum}")
                self._minimums[path] |= seen
