"""Waiting for conditions."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Generous, because it is only ever spent by a failing test.
PATIENCE = 60.0
POLL_INTERVAL = 0.05


def eventually(probe: Callable[[], T | None], what: str, timeout: float = PATIENCE) -> T:
    """Returns the probe's first truthy result. A failed assertion in the probe means "not yet"."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if result := probe():
                return result
            last = repr(result)
        except AssertionError as failure:
            last = str(failure)
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}; last saw: {last}")
        time.sleep(POLL_INTERVAL)
