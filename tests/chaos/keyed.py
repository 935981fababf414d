"""A template of shaped, keyed tables, from which some rows are erased while the faults go on."""

import json
import random

from chaos.sender import Sender
from harness import Cluster, Supervisor, eventually
from harness.family import Family, child
from harness.lake import Lake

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
    """One topic of one partition, so a record's offset is at most its number."""

    def __init__(self, supervisor: Supervisor, sender: Sender, seed: int) -> None:
        self.supervisor = supervisor
        self.erases = 0
        self._sender = sender
        self._random = random.Random(seed)
        self._sent = 0
        # The erasable records with lower numbers are erased.
        self._erased_before = 0

    def change(self) -> None:
        is_erasable = self._sent % ERASABLE_EVERY == ERASABLE_EVERY - 1
        key = -self._sent if is_erasable else self._random.randrange(KEYS)
        is_delete = not is_erasable and self._random.random() < SHARE_OF_DELETES
        value = None if is_delete else _encode(id=key, total=self._random.randrange(10**6), card="4111")
        self._sender.send(self.supervisor.topic.name, 0, value, _encode(id=key))
        self._sent += 1

    def erase(self) -> None:
        """Erases the rows with negative keys that the supervisor has read, unless an erase is under way."""
        status = self.supervisor.status()
        cursor = status["cursor"].get("0", 0)
        if status["erases"] or cursor < self._erased_before + ERASABLE_EVERY:
            return
        self.supervisor.api.post(f"{self.supervisor.path}/erase", {"where": f"id < 0 and id > {-cursor}", "yes": True})
        self.erases += 1
        self._erased_before = cursor

    def compare(self, cluster: Cluster) -> int:
        """Returns how many rows the table has."""
        self.supervisor.wait_caught_up()
        self.supervisor.wait_until(lambda status: not status["erases"], "its erases to end", ERASE_TIMEOUT)
        outcomes = [event["receipt"]["outcome"] for event in self.supervisor.events("erase-ended")]
        assert outcomes == ["erased"] * self.erases, outcomes
        expected = [(key, total, 2 * total) for key, total in sorted(self._fold().items())]
        table = self.supervisor.status()["table"]["identifier"]["name"]
        query = f"SELECT id, total, twice FROM lake.stoplog.{table} ORDER BY id"
        lake = Lake(cluster, self.supervisor)
        eventually(lambda: lake.query(query) == expected, f"{table} to be the fold of its changes")
        return len(expected)

    def _fold(self) -> dict[int, int]:
        """The total that the table is to hold for each key."""
        totals: dict[int, int] = {}
        for _, key, value in self.supervisor.topic.read():
            assert key is not None
            totals[json.loads(key)["id"]] = json.loads(value)["total"] if value else 0
        return {key: total for key, total in totals.items() if total % 10 and not -self._erased_before < key < 0}


def _encode(**fields: object) -> bytes:
    return json.dumps(fields).encode()


class KeyedTables:
    def __init__(self, cluster: Cluster, family: Family) -> None:
        self._cluster = cluster
        self.sender = Sender(family.kafka)
        topics = family.add("orders", "stock")
        parent = family.parent(cluster, source={"key_format": "json"}, table=TABLE, tasks={"publish_every": "2s"})
        self._tables = [
            KeyedTable(child(parent, topic), self.sender, family.seed + at) for at, topic in enumerate(topics)
        ]

    def step(self) -> None:
        for _ in range(CHANGES_PER_STEP // len(self._tables)):
            for table in self._tables:
                table.change()

    def erase(self) -> None:
        """From one table only, so that the other keeps its old snapshots."""
        self._tables[0].erase()

    def erases(self) -> int:
        return sum(table.erases for table in self._tables)

    def compare(self) -> str:
        self.sender.finish()
        rows = sum(table.compare(self._cluster) for table in self._tables)
        return f"{rows} rows in {len(self._tables)} tables, after {self.erases()} erases"
