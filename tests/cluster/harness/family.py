"""Topics whose names start alike, and the one spec that reads them all."""

import time
import uuid
from collections.abc import Mapping, Sequence

from confluent_kafka import Producer
from confluent_kafka.cimpl import NewTopic

from harness import reader
from harness.cluster import Cluster
from harness.kafka import Kafka
from harness.supervisor import Document, Supervisor, spec_for
from harness.topic import Topic
from harness.waiting import PATIENCE, eventually

REST_PER_TOPIC = 0.005


class _SharingTopic(Topic):
    """It writes through its family's producer, since each producer has several threads."""

    def __init__(self, family: "Family", suffix: str, partitions: int) -> None:
        super().__init__(family.kafka, family.seed + len(family.topics), partitions)
        self.name = f"{family.prefix}.{suffix}"
        self._family = family

    def _new_producer(self, config: Mapping[str, object]) -> Producer:
        if config:
            return super()._new_producer(config)
        if self._family.producer is None:
            self._family.producer = super()._new_producer({})
        return self._family.producer


class Family:
    def __init__(self, kafka: Kafka, seed: int) -> None:
        self.kafka = kafka
        self.seed = seed
        self.prefix = f"shop{uuid.uuid4().hex[:8]}"
        self.pattern = rf"{self.prefix}\.(.*)"
        self.topics: list[Topic] = []
        self.producer: Producer | None = None

    def add(self, *suffixes: str, partitions: int = 1, rows: int = 0) -> Sequence[Topic]:
        """Makes the topics `<prefix>.<suffix>`."""
        first = len(self.topics)
        for suffix in suffixes:
            self.topics.append(_SharingTopic(self, suffix, partitions))
        added = self.topics[first:]
        wanted = [NewTopic(topic.name, partitions, self.kafka.replicas) for topic in added]
        for created in self.kafka.admin.create_topics(wanted, request_timeout=PATIENCE).values():
            created.result(PATIENCE)
        for topic in added:
            topic.exists = True
            topic._wait_for_leaders()
            topic.fill(rows)
        return added

    def delete(self) -> None:
        names = [topic.name for topic in self.topics if topic.exists]
        if not names:
            return
        for deleted in self.kafka.admin.delete_topics(names).values():
            deleted.result(PATIENCE)

    def parent(self, cluster: Cluster, name: str = "shop", /, **sections: Mapping[str, object]) -> Supervisor:
        """Applies a spec, by default for the pattern and into one table."""
        first = self.topics[0]
        spec = {**spec_for(first, source={"topic": None, "pattern": self.pattern}), "name": name}
        parent = Supervisor(cluster.api, first, spec, cluster.bucket)
        parent.apply(**sections)
        return parent

    def wait_rows(self, parent: Supervisor, timeout: float = PATIENCE) -> Document:
        """Waits until the parent has just as many rows as all the topics."""
        rows = sum(len(topic.rows) for topic in self.topics)

        def probe() -> Document:
            status = parent.status()
            # The status of many topics is much work for the leader.
            time.sleep(len(self.topics) * REST_PER_TOPIC)
            assert (status["rows"], status["lag"]) == (rows, 0), (status["rows"], rows, status["lag"], status["error"])
            return status

        return eventually(probe, f"{rows} rows", timeout)


def child(parent: Supervisor, topic: Topic) -> Supervisor:
    """The topic's own supervisor, once the parent has made it."""
    parent.wait_until(lambda status: topic.name in [one["topic"] for one in status.get("topics", [])], topic.name)
    return Supervisor(parent.api, topic, {"name": f"{parent.name}.{topic.name}"})


def assert_fan_in_holds(parent: Supervisor, topics: Sequence[Topic]) -> None:
    """The table has just the rows of these topics, each once and under its `_topic`."""
    assert parent.query("SELECT count(*) FROM segments") == [(sum(len(topic.rows) for topic in topics),)]
    select = reader.select_generated("segments")
    for topic in topics:
        reader.assert_same(parent.query(f"{select} WHERE _topic = '{topic.name}'"), topic.rows)
