"""A steady producer that remembers what the broker acknowledged."""

from functools import partial
from typing import Any

from confluent_kafka import KafkaError, Producer

from harness import Topic
from harness.records import Row
from harness.topic import Place
from harness.waiting import PATIENCE

STEP_SECONDS = 0.1
RECORDS_PER_STEP = 30
# One record in this many is malformed, and one is a tombstone.
ODD_EVERY = 499


class Load:
    """Acknowledged rows go to `topic.rows`."""

    def __init__(self, topic: Topic) -> None:
        self.dead_letters: set[Place] = set()
        self.tombstones = 0
        # By partition, the offset after the last acknowledged one.
        self.ends = dict.fromkeys(range(topic.partitions), 0)
        self._topic = topic
        self._sent = 0
        self._errors: list[KafkaError] = []
        # Idempotent and patient, so that a broker restart leaves no record's fate unknown.
        self._producer = Producer({**topic.kafka.client_config(), "enable.idempotence": True, "message.timeout.ms": 0})

    def step(self) -> None:
        for _ in range(RECORDS_PER_STEP):
            self._sent += 1
            odd: dict[int, bytes | None] = {0: b"{malformed", 1: None}
            value = odd.get(self._sent % ODD_EVERY, self._topic.next_row())
            self._producer.produce(
                self._topic.name,
                value.encode() if isinstance(value, Row) else value,
                partition=self._sent % self._topic.partitions,
                on_delivery=partial(self._delivered, value),
            )
        self._producer.poll(0)

    def finish(self) -> None:
        assert self._producer.flush(PATIENCE) == 0 and not self._errors, f"the producer failed: {self._errors[:3]}"

    def _delivered(self, value: Row | bytes | None, error: KafkaError | None, receipt: Any) -> None:
        if error is not None:
            self._errors.append(error)
            return
        place = (receipt.partition(), receipt.offset())
        self.ends[place[0]] = place[1] + 1
        if isinstance(value, Row):
            self._topic.rows[place] = value
        elif value is None:
            self.tombstones += 1
        else:
            self.dead_letters.add(place)
