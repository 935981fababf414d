"""A producer that goes on after any failure of the brokers."""

from collections import Counter
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from harness.kafka import Kafka
from harness.waiting import PATIENCE


class Sender:
    """A failure may lose a record or hide its fate, so what a table must hold is read from the topic afterwards."""

    def __init__(self, kafka: Kafka) -> None:
        # By topic and partition, the offset after the last acknowledged one.
        self.ends: dict[tuple[str, int], int] = {}
        # By Kafka's name for the error.
        self.failures: Counter[str] = Counter()
        self._config = {**kafka.client_config(), "enable.idempotence": True, "message.timeout.ms": 0}
        self._producer = Producer(self._config)

    def send(self, topic: str, partition: int, value: bytes | None, key: bytes | None = None) -> None:
        try:
            self._producer.produce(topic, value, key, partition=partition, on_delivery=self._delivered)
            self._producer.poll(0)
        except KafkaException as refusal:
            # It has met a fatal error, or a starting broker has told it that the topic has no partitions.
            self.failures[refusal.args[0].name()] += 1
            self._producer.purge()
            self._producer = Producer(self._config)

    def finish(self) -> None:
        assert self._producer.flush(PATIENCE) == 0, "the brokers did not take the last records"

    def _delivered(self, error: KafkaError | None, receipt: Any) -> None:
        if error is None:
            self.ends[receipt.topic(), receipt.partition()] = receipt.offset() + 1
        else:
            self.failures[error.name()] += 1
