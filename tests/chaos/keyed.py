"""A template of shaped, keyed tables, from which some rows are erased while the faults go on."""

import json
import random

from confluent_kafka import Producer

from harness import Cluster, Supervisor, eventually
from harness.family import Family, child
from harness.lake import Lake
from harness.waiting import PATIENCE

STEP_SECONDS = 0.2
CHANGES_PER_STEP = 6
ERASE_SECONDS = 5.0
ERASE_TIMEOUT = 180
KEYS = 500
SHARE_OF_DELETES = 0.2
# One record in this many is there to be erased. Its key is negative and never recurs, so no later change undoes that.
ERASABLE_EVERY = 50

TABLE = {
    "identifier": "stoplog.{1}",
    "key": ["id"],
    "where": "total % 10 <> 0",
    "drop": ["card"],
    "sort_by": ["id"],
    "columns": [
        {"name": "id", "type": "long"},
        {"name": "total", "type": "long"},
        {"name": "twice", "type": "long", "expr": "total * 2"},
    ],
    "keep_snapshots": "5s",
    "delete_after": "10s",
}


class KeyedTable:
    """One topic of one partition, so a record's number is its offset."""

    def __init__(self, supervisor: Supervisor, producer: Producer, seed: int) -> None:
        self.supervisor = supervisor
        self.erases = 0
        # What the table is to hold, by key.
        self.totals: dict[int, int] = {}
        self._producer = producer
        self._random = random.Random(seed)
        self._sent = 0

    def change(self) -> None:
        is_erasable = self._sent % ERASABLE_EVERY == ERASABLE_EVERY - 1
        key = -self._sent if is_erasable else self._random.randrange(KEYS)
        total = self._random.randrange(10**6)
        is_delete = not is_erasable and self._random.random() < SHARE_OF_DELETES
        value = None if is_delete else json.dumps({"id": key, "total": total, "card": "4111"})
        self._producer.produce(self.supervisor.topic.name, value, json.dumps({"id": key}), partition=0)
        self._sent += 1
        if is_delete or total % 10 == 0:
            self.totals.pop(key, None)
        else:
            self.totals[key] = total

    def erase(self) -> None:
        """Erases the rows with negative keys that the supervisor has read, unless an erase is under way."""
        status = self.supervisor.status()
        cursor = status["cursor"].get("0", 0)
        erasable = [key for key in list(self.totals) if -cursor < key < 0]
        if status["erases"] or not erasable:
            return
        self.supervisor.api.post(f"{self.supervisor.path}/erase", {"where": f"id < 0 and id > {-cursor}", "yes": True})
        self.erases += 1
        for key in erasable:
            del self.totals[key]

    def compare(self, cluster: Cluster) -> None:
        self.supervisor.wait_caught_up()
        self.supervisor.wait_until(lambda status: not status["erases"], "its erases to end", ERASE_TIMEOUT)
        outcomes = [event["receipt"]["outcome"] for event in self.supervisor.events("erase-ended")]
        assert outcomes == ["erased"] * self.erases, outcomes
        expected = [(key, total, 2 * total) for key, total in sorted(self.totals.items())]
        table = self.supervisor.status()["table"]["identifier"]["name"]
        query = f"SELECT id, total, twice FROM lake.stoplog.{table} ORDER BY id"
        lake = Lake(cluster, self.supervisor)
        eventually(lambda: lake.query(query) == expected, f"{table} to be the fold of its changes")


class KeyedTables:
    def __init__(self, cluster: Cluster, family: Family) -> None:
        self._cluster = cluster
        config = {**family.kafka.client_config(), "enable.idempotence": True, "message.timeout.ms": 0}
        self._producer = Producer(config)
        topics = family.add("orders", "stock")
        parent = family.parent(cluster, source={"key_format": "json"}, table=TABLE, tasks={"publish_every": "2s"})
        self._tables = [
            KeyedTable(child(parent, topic), self._producer, family.seed + at) for at, topic in enumerate(topics)
        ]

    def step(self) -> None:
        for _ in range(CHANGES_PER_STEP // len(self._tables)):
            for table in self._tables:
                table.change()
        self._producer.poll(0)

    def erase(self) -> None:
        """From one table only, so that the other keeps its old snapshots."""
        self._tables[0].erase()

    def compare(self) -> str:
        assert self._producer.flush(PATIENCE) == 0, "the producer failed"
        for table in self._tables:
            table.compare(self._cluster)
        rows = sum(len(table.totals) for table in self._tables)
        erases = sum(table.erases for table in self._tables)
        return f"{rows} rows in {len(self._tables)} tables, after {erases} erases"
