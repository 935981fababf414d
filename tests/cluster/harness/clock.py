"""A wall clock that a test can set wrong for the nodes that it chooses, through libfaketime."""

from pathlib import Path

LIBRARY_PLACES = ["usr/lib/*/faketime", "usr/lib*/faketime", "usr/local/lib/faketime"]


def _library() -> Path:
    for place in LIBRARY_PLACES:
        for path in Path("/").glob(f"{place}/libfaketimeMT.so.1"):
            return path
    raise FileNotFoundError("there is no libfaketime; install it, or run this through scripts/with-servers")


class Clock:
    def __init__(self, directory: Path) -> None:
        self._file = directory / "clock"
        self.set_ahead(days=0)

    def env(self) -> dict[str, str]:
        """What makes a node read this clock. The clock that it measures lengths of time by stays true."""
        return {
            "LD_PRELOAD": str(_library()),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "NO_FAKE_STAT": "1",
        }

    def set_ahead(self, days: int) -> None:
        """Nodes notice within a second or two."""
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{days:+}d\n")
        draft.replace(self._file)
