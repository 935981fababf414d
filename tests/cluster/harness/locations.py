"""Where the binary under test, earlier releases and the fetched servers are."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]


def cache() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("STOPLOG_CACHE") or user_cache / "stoplog")


def binary(release: str | None = None) -> Path:
    """The binary under test, or that of an earlier release."""
    if release:
        return _released(release)
    target = Path(os.environ.get("CARGO_TARGET_DIR") or REPOSITORY / "target")
    path = Path(os.environ.get("STOPLOG_BIN") or target / "debug" / "stoplog").resolve()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; run `make build`, or set STOPLOG_BIN")
    return path


def bench_binary() -> Path:
    """`stoplog-bench`, which is built beside the binary under test."""
    path = Path(os.environ.get("STOPLOG_BENCH_BIN") or binary().with_name("stoplog-bench"))
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; run `make build`, or set STOPLOG_BENCH_BIN")
    return path


def _released(release: str) -> Path:
    path = cache() / "released" / release / "stoplog"
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; run `scripts/released {release}`")
    return path
