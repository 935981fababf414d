"""A producer that goes on after any failure of the brokers."""

import time
from collections import Counter
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer

from harness.kafka import Kafka
from harness.waiting import PATIENCE

# A client that reconnects while the broker starts may get a topic without its partitions, so it asks again often.
PRODUCER = {"enable.idempotence": True, "message.timeout.ms": 0, "topic.metadata.refresh.interval.ms": 2_000}
# Longer than any fault of a broker lasts.
SILENT_SECONDS_MAX = 40


class Sender:
    """A failure may lose a record or hide its fate, so what a table must hold is read from the topic afterwards."""

    def __init__(self, kafka: Kafka) -> None:
        # By topic and partition, the offset after the last acknowledged one.
        self.ends: dict[tuple[str, int], int] = {}
        # By cause.
        self.failures: Counter[str] = Counter()
        self._config = {**kafka.client_config(), **PRODUCER}
        self._producer = Producer(self._config)
        self._heard = time.monotonic()

    def send(self, topic: str, partition: int, value: bytes | None, key: bytes | None = None) -> None:
        if time.monotonic() - self._heard > SILENT_SECONDS_MAX:
            self._start_over("silence")
        try:
            self._producer.produce(topic, value, key, partition=partition, on_delivery=self._delivered)
            self._producer.poll(0)
        except KafkaException as refusal:
            self._start_over(refusal.args[0].name())

    def finish(self) -> None:
        assert self._producer.flush(PATIENCE) == 0, "the brokers did not take the last records"

    def _start_over(self, cause: str) -> None:
        self.failures[cause] += 1
        self._producer.purge()
        self._producer = Producer(self._config)
        self._heard = time.monotonic()

    def _delivered(self, error: KafkaError | None, receipt: Any) -> None:
        if error is None:
            self.ends[receipt.topic(), receipt.partition()] = receipt.offset() + 1
            self._heard = time.monotonic()
        else:
            self.failures[error.name()] += 1
