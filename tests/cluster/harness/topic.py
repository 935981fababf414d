"""A Kafka topic that remembers which rows were committed to it, and where."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import cycle, islice
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions, NewTopic

from harness.background import repeating
from harness.kafka import Kafka
from harness.records import Row, generate
from harness.times import HOUR, now
from harness.waiting import PATIENCE, eventually

# A partition and an offset.
Place = tuple[int, int]
# As the API spells them: {"0": 120}.
Offsets = dict[str, int]

QUEUED_BYTES_MAX = 100 << 20

COMPACTED = {"cleanup.policy": "compact", "segment.ms": "60000", "min.cleanable.dirty.ratio": "0"}


@dataclass(frozen=True)
class Message:
    # A row is expected in the table. Bytes are sent as they are, and None is a tombstone.
    value: Row | bytes | None
    partition: int = 0
    key: bytes | None = None
    # Milliseconds since 1970; the present by default.
    timestamp: int | None = None
    headers: Sequence[tuple[str, bytes]] = ()


class Topic:
    def __init__(self, kafka: Kafka, seed: int, partitions: int = 1, config: Mapping[str, str] | None = None) -> None:
        self.kafka = kafka
        self.name = f"edits-{uuid.uuid4().hex[:12]}"
        self.partitions = partitions
        self.config = dict(config or {})
        self.exists = False
        self.rows: dict[Place, Row] = {}
        self._generator = generate(seed)

    def create(self, placement: Sequence[Sequence[int]] = ()) -> None:
        """`placement` has each partition's brokers, its leader first."""
        topic = NewTopic(self.name, self.partitions, self.kafka.replicas, config=self.config)
        if placement:
            brokers = [list(replicas) for replicas in placement]
            topic = NewTopic(self.name, self.partitions, replica_assignment=brokers, config=self.config)
        self.kafka.admin.create_topics([topic])[self.name].result(PATIENCE)
        self.exists = True
        self._wait_for_leaders()

    def delete(self) -> None:
        self.close()
        self.kafka.admin.delete_topics([self.name])[self.name].result(PATIENCE)
        self.exists = False

    def recreate(self) -> None:
        """Replaces the topic with an empty one of the same name, and forgets its rows."""
        self.delete()
        eventually(lambda: self.name not in self.kafka.admin.list_topics(timeout=PATIENCE).topics, "the deletion")
        self.rows = {}
        self.create()

    def add_partitions(self, count: int) -> None:
        self.close()
        self.partitions += count
        self.kafka.admin.create_partitions([NewPartitions(self.name, self.partitions)])[self.name].result(PATIENCE)
        self._wait_for_leaders()

    def delete_records(self, partition: int, before: int) -> None:
        """Does what retention does. `rows` keeps them."""
        for done in self.kafka.admin.delete_records([TopicPartition(self.name, partition, before)]).values():
            done.result(PATIENCE)

    def close(self) -> None:
        """Drops the producer, with what it knows about the topic."""
        self.__dict__.pop("_producer", None)

    def ends(self, committed: bool = True) -> Offsets:
        """The last stable offsets, or else the high watermarks."""
        level = IsolationLevel.READ_COMMITTED if committed else IsolationLevel.READ_UNCOMMITTED
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        wanted = {TopicPartition(self.name, partition): latest for partition in range(self.partitions)}
        found = self.kafka.admin.list_offsets(wanted, isolation_level=level, request_timeout=10)
        return {str(place.partition): answer.result().offset for place, answer in found.items()}

    def between(self, start: Offsets | None = None, end: Offsets | None = None) -> dict[Place, Row]:
        """The rows from `start` up to `end`. A partition that one of them leaves out is unbounded there."""
        return {
            (partition, offset): row
            for (partition, offset), row in self.rows.items()
            if (start or {}).get(str(partition), 0) <= offset < (end or {}).get(str(partition), offset + 1)
        }

    def next_row(self) -> Row:
        return next(self._generator)

    def messages(self, count: int, partition: int | None = None, timestamp: int | None = None) -> list[Message]:
        """Generated rows for one partition, or for all in turn."""
        targets = cycle(range(self.partitions) if partition is None else [partition])
        return [Message(self.next_row(), target, timestamp=timestamp) for target in islice(targets, count)]

    def fill(self, count: int, partition: int | None = None, timestamp: int | None = None) -> list[Place]:
        return self.produce(self.messages(count, partition, timestamp))

    def produce(self, messages: Iterable[Message]) -> list[Place]:
        """Returns once the broker has every message."""
        sent = list(messages)
        places = self._send(self._producer, sent)
        self._remember(places, sent)
        return places

    def flood(self, count: int, value: bytes) -> None:
        """Sends one value very many times, quickly, and does not remember it."""
        producer = self._new_producer({"linger.ms": 50, "queue.buffering.max.messages": 200_000})
        for number in range(count):
            producer.produce(self.name, value, partition=number % self.partitions)
            if number % 100_000 == 0:
                producer.flush(PATIENCE)
        assert producer.flush(PATIENCE) == 0

    def send_values(self, values: Iterable[bytes], codec: str, config: Mapping[str, object] | None = None) -> None:
        """Sends values, however large, to all partitions in turn, and does not remember them."""
        producer = self._new_producer({"compression.type": codec, **(config or {})})
        errors: list[KafkaError | None] = []
        for number, value in enumerate(values):
            partition = number % self.partitions
            producer.produce(self.name, value, partition=partition, on_delivery=lambda error, _: errors.append(error))
            if len(producer) * len(value) > QUEUED_BYTES_MAX:
                producer.flush(PATIENCE)
        assert producer.flush(PATIENCE) == 0 and not any(errors), errors

    @contextmanager
    def transaction(self, messages: Sequence[Message], commit: bool = True) -> Iterator[None]:
        """Keeps a transaction with these messages open for the length of the block."""
        producer = self._new_producer({"transactional.id": uuid.uuid4().hex, "transaction.timeout.ms": 600_000})
        producer.init_transactions(PATIENCE)
        producer.begin_transaction()
        places = self._send(producer, messages)
        yield
        (producer.commit_transaction if commit else producer.abort_transaction)(PATIENCE)
        # The markers are written after the call returns.
        eventually(lambda: self.ends() == self.ends(committed=False), "the transaction's markers")
        if commit:
            self._remember(places, messages)

    def transact(self, count: int, commit: bool = True) -> None:
        with self.transaction(self.messages(count), commit):
            pass

    def feeding(self, rows_per_second: int = 200) -> AbstractContextManager[None]:
        """Produces rows in the background for the length of the block."""
        return repeating(lambda: self.fill(max(self.partitions, rows_per_second // 10)), 0.1)

    def compact(self, superseded: Iterable[int], rows: int) -> None:
        """Fills an empty, `COMPACTED` topic with `rows` rows, and has the cleaner remove those at the given offsets."""
        holes = set(superseded)
        keys = [*range(rows), *holes]
        long_ago = now() - HOUR
        self.produce(Message(self.next_row(), key=b"%d" % key, timestamp=long_ago) for key in keys)
        # A much later record closes the segment, and only closed segments are cleaned.
        self.produce([Message(self.next_row(), key=b"last")])
        for offset in holes:
            del self.rows[0, offset]
        eventually(lambda: self.surviving() == self.rows.keys(), "the log cleaner")

    def surviving(self) -> set[Place]:
        """Where a `read_committed` consumer finds records now."""
        return {place for place, _, _ in self.read()}

    def read(self) -> Iterator[tuple[Place, bytes | None, bytes | None]]:
        """The place, key and value of each record that a `read_committed` consumer finds now."""
        config = {"group.id": uuid.uuid4().hex, "enable.auto.commit": False, "enable.partition.eof": True}
        consumer = Consumer({**self.kafka.client_config(), **config, "fetch.wait.max.ms": 10})
        starts = [TopicPartition(self.name, partition, OFFSET_BEGINNING) for partition in range(self.partitions)]
        consumer.assign(starts)
        unfinished = set(range(self.partitions))
        try:
            while unfinished:
                message: Any = consumer.poll(PATIENCE)
                assert message is not None, f"partitions {unfinished} of {self.name} gave nothing"
                if message.error() is None:
                    yield (message.partition(), message.offset()), message.key(), message.value()
                elif message.error().code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(message.error())
        finally:
            consumer.close()

    def _wait_for_leaders(self) -> None:
        def probe() -> Offsets:
            try:
                # Refreshes the client's cache, which may hold an older topic or partition count.
                self.kafka.admin.list_topics(self.name, timeout=PATIENCE)
                ends = self.ends()
            except KafkaException as cause:
                raise AssertionError(cause) from cause
            assert min(ends.values()) >= 0, ends
            return ends

        eventually(probe, f"leaders for {self.name}")

    @cached_property
    def _producer(self) -> Producer:
        return self._new_producer({})

    def _new_producer(self, config: Mapping[str, object]) -> Producer:
        # One request at a time keeps the order, without the half second that an idempotent producer takes to start.
        ordered = {"max.in.flight": 1, "linger.ms": 2, "compression.type": "lz4", "queue.buffering.max.messages": 0}
        return Producer({**self.kafka.client_config(), **ordered, **config})

    def _send(self, producer: Producer, messages: Sequence[Message]) -> list[Place]:
        places: dict[int, Place] = {}
        errors: list[KafkaError] = []

        def delivered(index: int, error: KafkaError | None, receipt: Any) -> None:
            if error is None:
                places[index] = (receipt.partition(), receipt.offset())
            else:
                errors.append(error)

        for index, message in enumerate(messages):
            producer.produce(
                self.name,
                message.value.encode() if isinstance(message.value, Row) else message.value,
                message.key,
                partition=message.partition,
                timestamp=message.timestamp or 0,
                headers=list(message.headers),
                on_delivery=partial(delivered, index),
            )
        producer.flush(PATIENCE)
        assert len(places) == len(messages), f"{len(places)} of {len(messages)} were delivered: {errors[:3]}"
        return [places[index] for index in range(len(messages))]

    def _remember(self, places: Sequence[Place], messages: Sequence[Message]) -> None:
        for place, message in zip(places, messages, strict=True):
            if isinstance(message.value, Row):
                self.rows[place] = message.value


def send(topic: Topic, *documents: object, partition: int = 0) -> None:
    """Produces each document as JSON. The topic does not count them among its rows."""
    topic.produce(Message(json.dumps(document).encode(), partition) for document in documents)


def produce_with_field(topic: Topic, name: str, value: object) -> int:
    """Produces a generated row that has one more field. Returns its id."""
    row = topic.next_row()
    [place] = topic.produce([Message(json.dumps({**json.loads(row.encode()), name: value}).encode())])
    topic.rows[place] = row
    return row.id
