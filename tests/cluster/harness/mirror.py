"""Seeded changes to keyed rows, and the table that they fold into."""

import json
import random
from collections.abc import Iterable, Mapping
from typing import Any

from pyiceberg.table import Table

from harness.lake import Lake
from harness.supervisor import Document, Supervisor
from harness.topic import Message, Offsets, Place, Topic

COLUMNS = [{"name": "id", "type": "long"}, {"name": "region", "type": "string"}, {"name": "total", "type": "long"}]
SELECT = "SELECT id, region, total FROM {table} ORDER BY id"

_REGIONS = ("north", "south", "east")
_SHARE_OF_DELETES = 0.2

Values = tuple[int, str, int]


def upsert(key: int, partition: int = 0, **fields: object) -> Message:
    value = {"id": key, "region": "north", "total": 0, **fields}
    return Message(json.dumps(value).encode(), partition, json.dumps({"id": key}).encode())


def tombstone(key: int, partition: int = 0) -> Message:
    return Message(None, partition, json.dumps({"id": key}).encode())


def values_of(rows: Iterable[Mapping[str, Any]]) -> list[Values]:
    return sorted((row["id"], row["region"], row["total"]) for row in rows)


def scan(table: Table, snapshot_id: int | None = None) -> list[Values]:
    return values_of(table.scan(snapshot_id=snapshot_id).to_arrow().to_pylist())


class Mirror:
    """Each key keeps to one partition of the topic, as with Kafka's own partitioner."""

    def __init__(self, topic: Topic, seed: int, keys: int) -> None:
        self._topic = topic
        self._random = random.Random(seed)
        self._keys = keys
        self._sent: dict[Place, Message] = {}

    @staticmethod
    def sections(**table: object) -> dict[str, Document]:
        """What a spec needs for these records, with further keys of `[table]`."""
        return {"source": {"key_format": "json"}, "table": {"columns": COLUMNS, "key": ["id"], **table}}

    def change(self, count: int) -> None:
        messages = [self._next_change() for _ in range(count)]
        self._sent.update(zip(self._topic.produce(messages), messages, strict=True))

    def fold(self, before: Offsets | None = None) -> list[Values]:
        """The rows that the records before these offsets come to, by default all of them."""
        latest = {
            message.key: message.value
            for (partition, offset), message in sorted(self._sent.items())
            if before is None or offset < before.get(str(partition), 0)
        }
        return values_of(json.loads(value) for value in latest.values() if isinstance(value, bytes))

    def assert_every_snapshot(self, table: Table) -> None:
        """Each snapshot is the fold of the records that its summary says it covers."""
        assert len(table.snapshots()) > 1
        for snapshot in table.snapshots():
            assert snapshot.summary
            offsets = json.loads(snapshot.summary["stoplog.offsets"] or "")
            assert scan(table, snapshot.snapshot_id) == self.fold(offsets), snapshot

    def _next_change(self) -> Message:
        key = self._random.randrange(self._keys)
        partition = key % self._topic.partitions
        if self._random.random() < _SHARE_OF_DELETES:
            return tombstone(key, partition)
        return upsert(key, partition, region=self._random.choice(_REGIONS), total=self._random.randrange(10**6))


def wait_resolved(supervisor: Supervisor) -> Document:
    """Waits until a keyed table shows every change that the topic has. Returns the status."""
    supervisor.wait_caught_up()
    return supervisor.wait_until(
        lambda status: status["table"]["unresolved"] == status["table"]["behind"] == 0, "every change to show"
    )


def assert_shows(lake: Lake, supervisor: Supervisor, expected: list[Values]) -> None:
    """Waits for the keyed table; then both readers find just these rows."""
    status = wait_resolved(supervisor)
    assert status["rows"] == len(expected), (status, expected)
    lake.wait_current()
    by_pyiceberg = scan(lake.table())
    assert by_pyiceberg == expected, (by_pyiceberg, expected)
    by_duckdb = lake.query(SELECT)
    assert by_duckdb == expected, (by_duckdb, expected)
