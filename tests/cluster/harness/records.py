"""Seeded records that look like wiki edits."""

import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import NamedTuple

COLUMNS = [
    {"name": "id", "type": "long"},
    {"name": "time", "type": "timestamp"},
    {"name": "page", "type": "string"},
    {"name": "delta", "type": "long"},
]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_TIME = 1_774_915_200_000_000
_HOUR = 3_600_000_000
_PAGES = ["Weir", "Sluice", "Écluse", "水門", 'The "stop" log', "Back\\slash", "Two\nlines", "🌊", ""]


class Row(NamedTuple):
    id: int
    # Microseconds since 1970.
    time: int
    page: str
    delta: int | None

    def encode(self) -> bytes:
        time = (_EPOCH + timedelta(microseconds=self.time)).isoformat()
        return json.dumps({**self._asdict(), "time": time}, ensure_ascii=self.id % 2 == 0).encode()


def generate(seed: int) -> Iterator[Row]:
    """Endless rows with distinct ids, including nulls and integers that a double cannot hold."""
    draw = random.Random(seed)
    for number in count():
        delta = draw.choice([None, draw.randint(-500, 500), draw.randint(-500, 500), 2**62 + draw.randrange(1000)])
        yield Row(number, _FIRST_TIME + draw.randrange(_HOUR), f"{draw.choice(_PAGES)}{draw.randrange(100)}", delta)
