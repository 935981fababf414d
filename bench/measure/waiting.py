"""Waiting for work that takes minutes."""

import time
from collections.abc import Callable, Iterable

from harness.process import Process

TIMEOUT = 1_800.0
# Asking a server how far it has come costs it time, so this is far longer than in the tests.
POLL_INTERVAL = 0.25


def wait(
    condition: Callable[[], object],
    what: str,
    alive: Iterable[Process] = (),
    every: float = POLL_INTERVAL,
    timeout: float = TIMEOUT,
) -> None:
    """Waits for long work, and gives up at once if one of the processes exits."""
    deadline, processes = time.monotonic() + timeout, list(alive)
    while not condition():
        for process in processes:
            if not process.running:
                raise RuntimeError(f"{process.name} exited before {what}:\n{process.log()[-4000:]}")
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}")
        time.sleep(every)
