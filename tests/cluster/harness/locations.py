"""Where the binary under test and the fetched servers are."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[3]


def cache() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("STOPLOG_CACHE") or user_cache / "stoplog")


def binary() -> Path:
    target = Path(os.environ.get("CARGO_TARGET_DIR") or REPOSITORY / "target")
    path = Path(os.environ.get("STOPLOG_BIN") or target / "debug" / "stoplog").resolve()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist; run `make build`, or set STOPLOG_BIN")
    return path
