"""The tables that every engine reads: their specs, their records, and the rows that must come back."""

import base64
import json
import random
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

Row = dict[str, Any]

START = datetime(2026, 3, 1, tzinfo=UTC)

# Enough for a column to get a dictionary where its values repeat, and for more than one of Spark's batches.
ROWS = 5_400


@dataclass(frozen=True)
class Sample:
    name: str
    # The spec's `[table]`.
    table: dict[str, Any]
    row: Callable[[int], Row]
    # Holds `time_of` each row.
    time_column: str

    @cached_property
    def rows(self) -> list[Row]:
        return [self.row(number) for number in range(ROWS)]


def _columns(**types: str) -> list[dict[str, str]]:
    return [{"name": name, "type": type} for name, type in types.items()]


def time_of(number: int) -> datetime:
    """The rows cover three days."""
    return START + timedelta(days=3) * number / ROWS + timedelta(microseconds=number % 1000)


def _flat(number: int) -> Row:
    draw = random.Random(number)
    optional = {
        "flag": number % 3 == 0,
        "status": draw.choice([200, 404, -500]),
        "huge": draw.getrandbits(64) - 2**63,
        "ratio": draw.randrange(-1000, 1000) / 4,
        "score": draw.randrange(-(2**40), 2**40) / 1024,
        "price": Decimal(draw.randrange(-20, 20)) / 4,
        "total": Decimal(draw.randrange(-(10**17), 10**17)) / 1000,
        "wide": Decimal(draw.randrange(-(10**24), 10**24)) / 10_000,
        "country": draw.choice(["FR", "日本", "a/b=c", ""]),
        "text": f"é{draw.getrandbits(80):x}",
        "blob": draw.randbytes(number % 7),
        "day": (START - timedelta(days=number * 2)).date(),
    }
    return {"id": number, "time": time_of(number), **(dict.fromkeys(optional) if number % 10 == 9 else optional)}


def _nested(number: int) -> Row:
    return {
        "id": number,
        "meta": {"ts": time_of(number), "place": {"city": f"city {number % 5}", "floor": number % 40}},
        "items": [{"sku": f"s{item}", "count": number + item} for item in range(number % 3)],
        "counts": {f"k{key}": number * key for key in range(number % 4)},
    }


def _wordy(number: int) -> Row:
    draw = random.Random(number)
    words = [f"{draw.randrange(300) ** 5:x}" for _ in range(draw.randrange(30))]
    return {
        "id": number,
        "time": time_of(number),
        "request": draw.randbytes(16).hex(),
        "text": " ".join(words) if number % 10 else None,
    }


_FLAT_COLUMNS = _columns(
    id="long",
    time="timestamp",
    flag="boolean",
    status="int",
    huge="long",
    ratio="float",
    score="double",
    price="decimal(9,2)",
    total="decimal(18,3)",
    wide="decimal(30,4)",
    country="string",
    text="string",
    blob="binary",
    day="date",
)

_NESTED_COLUMNS = _columns(
    id="long",
    meta="struct<ts:timestamp,place:struct<city:string,floor:int>>",
    items="list<struct<sku:string,count:long>>",
    counts="map<string,long>",
)

# Spark vectorises only a table without nested columns.
FLAT = Sample("flat", {"columns": _FLAT_COLUMNS, "partition_by": ["day(time)", "bucket(2, id)"]}, _flat, "time")
NESTED = Sample("nested", {"columns": _NESTED_COLUMNS}, _nested, "meta.ts")
BY_MEMBER = Sample("by-member", {"columns": _NESTED_COLUMNS, "partition_by": ["day(meta.ts)"]}, _nested, "meta.ts")
# Its pages are long enough for Stoplog's own search for repeats, and those of its text take several of zstd's blocks.
LONG_PAGES = Sample(
    "long-pages", {"columns": _columns(id="long", time="timestamp", request="string", text="string")}, _wordy, "time"
)
RENAMED = Sample(
    "renamed",
    {"columns": _FLAT_COLUMNS, "partition_by": ["country"], "partition_column": "_kafka_partition"},
    _flat,
    "time",
)

# Follows each sample's rows, and becomes its only dead letter.
BAD_RECORD = b"\xff not JSON"


def record(row: Row) -> bytes:
    def spell(value: object) -> str:
        return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)

    return json.dumps(row, default=spell).encode()
