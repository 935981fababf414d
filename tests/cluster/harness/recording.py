"""What Debezium sent, round by round, and the rows that Postgres had in the end."""

import json
import lzma
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from confluent_kafka import Consumer, TopicPartition

from harness.topic import Message, Offsets, Topic
from harness.waiting import PATIENCE

# A partition, a key and a value, as Kafka Connect wrote them.
Record = tuple[int, str | None, str | None]


@dataclass
class Recording:
    seed: int
    # Both are by table. The first round is the snapshot.
    rounds: list[dict[str, list[Record]]] = field(default_factory=list)
    rows: dict[str, list[str]] = field(default_factory=dict)

    @staticmethod
    def read(path: Path) -> "Recording":
        return Recording(**json.loads(lzma.decompress(path.read_bytes())))

    def write(self, path: Path) -> None:
        path.write_bytes(lzma.compress(json.dumps(asdict(self)).encode()))

    def add_round(self, topics: Mapping[str, Topic]) -> None:
        """Takes the records that have come since the last."""
        self.rounds.append(
            {table: _consume(topic, self._recorded_ends(table, topic)) for table, topic in topics.items()}
        )

    def play(self, round: int, topics: Mapping[str, Topic]) -> None:
        for table, records in self.rounds[round].items():
            topics[table].produce(Message(_bytes(value), partition, _bytes(key)) for partition, key, value in records)

    def values(self, table: str) -> list[str]:
        return [value for round in self.rounds for _, _, value in round[table] if value]

    def _recorded_ends(self, table: str, topic: Topic) -> Offsets:
        partitions = [partition for round in self.rounds for partition, _, _ in round[table]]
        return {str(partition): partitions.count(partition) for partition in range(topic.partitions)}


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode()


def _consume(topic: Topic, start: Offsets) -> list[Record]:
    count = sum(topic.ends().values()) - sum(start.values())
    consumer = Consumer({**topic.kafka.client_config(), "group.id": "recording", "enable.auto.commit": False})
    try:
        consumer.assign([TopicPartition(topic.name, int(partition), offset) for partition, offset in start.items()])
        messages = consumer.consume(count, PATIENCE) if count else []
        assert len(messages) == count and not any(message.error() for message in messages)
        return [(message.partition() or 0, _text(message.key()), _text(message.value())) for message in messages]
    finally:
        consumer.close()
