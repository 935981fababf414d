"""A keyed table that copies a made-up database table from Debezium's envelopes while the faults go on."""

import json
import random
from collections import Counter

from chaos.rig import Rig
from chaos.sender import Sender
from harness import Topic
from harness.lake import Lake
from harness.mirror import Values, assert_shows, values_of
from harness.supervisor import Document

PARTITIONS = 2
STEP_SECONDS = 0.1
# The keys in use move on, so that a wrong row stays for the comparison and no later change puts it right.
KEYS_IN_USE = 30
CHANGES_PER_NEW_KEY = 5
SHARE_OF_DELETES = 0.3
# The other deletes have none, since a tombstone would hide a delete that did nothing.
SHARE_WITH_TOMBSTONE = 0.5
# Of the updates. They leave `region` out, and the row must keep its earlier one.
SHARE_WITHOUT_REGION = 0.3

UNAVAILABLE = "__debezium_unavailable_value"
TOMBSTONE = "tombstone"
KINDS = {"c": "creates", "u": "updates", "d": "deletes", TOMBSTONE: "tombstones"}

KEY = [{"field": "id", "type": "int64"}]
ROW = [*KEY, {"field": "region", "type": "string", "optional": True}, {"field": "total", "type": "int64"}]
ENVELOPE = [
    {"field": "before", "type": "struct", "fields": ROW, "optional": True},
    {"field": "after", "type": "struct", "fields": ROW, "optional": True},
    {"field": "op", "type": "string"},
]

# The producer may lose a create, and then an update has no earlier value to keep.
TABLE = {"columns": None, "key": "auto", "on_unavailable": "null", "keep_snapshots": "5s", "delete_after": "10s"}
TASKS = {"publish_every": "3s", "duration": "1m"}


class MirroredTable:
    def __init__(self, rig: Rig, seed: int) -> None:
        self._topic = Topic(rig.broker.kafka, seed, PARTITIONS)
        self._topic.create()
        self._cluster = rig.cluster
        self._supervisor = rig.cluster.supervise(self._topic, source={"envelope": "debezium"}, table=TABLE, tasks=TASKS)
        self.sender = Sender(rig.broker.kafka)
        self._random = random.Random(seed)
        self._changes = 0
        # The keys that the database has.
        self._keys: set[int] = set()

    def step(self) -> None:
        key = self._changes // CHANGES_PER_NEW_KEY + self._random.randrange(KEYS_IN_USE)
        row = {"id": key, "region": f"region {self._changes}", "total": self._random.randrange(10**6)}
        self._changes += 1
        if key not in self._keys:
            self._keys.add(key)
            self._send(key, {"op": "c", "before": None, "after": row})
        elif self._random.random() < SHARE_OF_DELETES:
            self._delete(key)
        else:
            if self._random.random() < SHARE_WITHOUT_REGION:
                row["region"] = UNAVAILABLE
            self._send(key, {"op": "u", "before": None, "after": row})

    def resolves(self) -> int:
        return len(self._supervisor.events("resolved"))

    def compare(self) -> str:
        self.sender.finish()
        expected, counts = self._fold()
        assert counts.keys() == KINDS.keys(), f"the topic lacks a kind of record: {counts}"
        assert_shows(Lake(self._cluster, self._supervisor), self._supervisor, expected)
        return f"{len(expected)} rows, from " + ", ".join(f"{counts[kind]} {name}" for kind, name in KINDS.items())

    def _delete(self, key: int) -> None:
        self._keys.remove(key)
        # Postgres logs only the key of a deleted row.
        self._send(key, {"op": "d", "before": {"id": key, "region": None, "total": 0}, "after": None})
        if self._random.random() < SHARE_WITH_TOMBSTONE:
            self._send(key, None)

    def _send(self, key: int, change: Document | None) -> None:
        value = None if change is None else _with_schema(ENVELOPE, change)
        self.sender.send(self._topic.name, key % PARTITIONS, value, _with_schema(KEY, {"id": key}))

    def _fold(self) -> tuple[list[Values], Counter[str]]:
        """The rows that the topic's records come to, and how many of each kind it has."""
        rows: dict[int, Document] = {}
        counts: Counter[str] = Counter()
        for _, kafka_key, value in self._topic.read():
            assert kafka_key is not None
            key = json.loads(kafka_key)["payload"]["id"]
            change: Document = json.loads(value)["payload"] if value else {"op": TOMBSTONE, "after": None}
            counts[change["op"]] += 1
            earlier = rows.pop(key, {})
            if row := change["after"]:
                rows[key] = {name: earlier.get(name) if row[name] == UNAVAILABLE else row[name] for name in row}
        return values_of(rows.values()), counts


def _with_schema(fields: object, payload: Document) -> bytes:
    return json.dumps({"schema": {"type": "struct", "fields": fields}, "payload": payload}).encode()
