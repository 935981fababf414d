"""Work that repeats beside a test."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def repeating(step: Callable[[], object], seconds: float) -> Iterator[None]:
    """Calls `step` at this interval for the length of the block, and raises what it raised at the end."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            step()

    with ThreadPoolExecutor(1) as pool:
        outcome = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
            # Also if the block has failed, since a step that has stopped may be the cause.
            outcome.result()
