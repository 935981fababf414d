"""A steady flow of records into one supervisor's topic, and what its tables must then hold."""

import json

from chaos.sender import Sender
from harness import Supervisor
from harness.records import Row
from harness.supervisor import Document
from harness.topic import Place

STEP_SECONDS = 0.1
# One record in this many is malformed, and one is a tombstone.
ODD_EVERY = 499
MALFORMED = b"{malformed"


class Load:
    def __init__(self, supervisor: Supervisor, records_per_second: int, sender: Sender | None = None) -> None:
        """Loads that share a sender must take their steps in one thread."""
        self.supervisor = supervisor
        self.sender = sender or Sender(supervisor.topic.kafka)
        self.dead_letters: list[Place] = []
        self.tombstones = 0
        self._topic = supervisor.topic
        self._records_per_step = round(records_per_second * STEP_SECONDS)
        # By id, which counts from 0.
        self._rows: list[Row] = []

    def step(self) -> None:
        for _ in range(self._records_per_step):
            row = self._topic.next_row()
            self._rows.append(row)
            odd: dict[int, bytes | None] = {0: MALFORMED, 1: None}
            self.sender.send(
                self._topic.name, row.id % self._topic.partitions, odd.get(row.id % ODD_EVERY, row.encode())
            )

    def ends(self) -> list[int]:
        """By partition, the offset after the last acknowledged one."""
        return [self.sender.ends.get((self._topic.name, partition), 0) for partition in range(self._topic.partitions)]

    def finish(self) -> None:
        """Reads the topic into `topic.rows`, `dead_letters` and `tombstones`."""
        self.sender.finish()
        for place, _, value in self._topic.read():
            if value is None:
                self.tombstones += 1
            elif value == MALFORMED:
                self.dead_letters.append(place)
            else:
                self._topic.rows[place] = self._rows[json.loads(value)["id"]]

    def assert_accounted_for(self, dead_letters: list[Document], partition_column: str = "_partition") -> str:
        """The records that are no rows are these dead letters, or counted as tombstones. Returns a summary."""
        places = [(letter[partition_column], letter["_offset"]) for letter in dead_letters]
        assert sorted(places) == sorted(self.dead_letters), "the dead letters are not the malformed records"
        status = self.supervisor.status()
        assert (status["tombstones"], status["gaps"]) == (self.tombstones, []), status
        return (
            f"{len(self._topic.rows)} rows in {status['table']['segments']} files,"
            f" {len(places)} dead letters, {self.tombstones} tombstones"
        )
