"""Times as Kafka counts them and as the API spells them."""

import time
from datetime import UTC, datetime, timedelta

MINUTE = 60_000
HOUR = 60 * MINUTE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now() -> int:
    """Milliseconds since 1970."""
    return time.time_ns() // 1_000_000


def spell(milliseconds: int) -> str:
    return (_EPOCH + timedelta(milliseconds=milliseconds)).isoformat().replace("+00:00", "Z")


def read(text: str) -> int:
    return (datetime.fromisoformat(text) - _EPOCH) // timedelta(milliseconds=1)
