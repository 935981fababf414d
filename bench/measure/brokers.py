"""What a table's readers notice when one of three Kafka brokers goes."""

import time
from collections.abc import Callable, Sequence
from itertools import cycle

from confluent_kafka import Producer

from harness import KafkaCluster, Supervisor, Topic
from harness.process import Process
from harness.waiting import PATIENCE
from measure.freshness import EVERY_SECOND
from measure.lab import Lab, cluster, scratch

SUPERVISORS = 20
PARTITIONS = 3
FAULTS: dict[str, Callable[[Process], object]] = {
    "stopped": lambda broker: broker.child.terminate(),
    "killed": Process.kill,
    "frozen": Process.freeze,
}


class _Streams:
    """Supervisors whose topics get one record in each partition at a time."""

    def __init__(self, brokers: KafkaCluster, supervisors: Sequence[Supervisor]) -> None:
        self._brokers, self._supervisors, self._rows = brokers, supervisors, 0

    def produce(self, without: int | None = None) -> None:
        """Through a new producer, so that its own failover is not measured."""
        addresses = ",".join(address for number, address in self._brokers.addresses.items() if number != without)
        producer = Producer({**self._brokers.kafka.client_config(), "bootstrap.servers": addresses})
        for supervisor in self._supervisors:
            for partition in range(PARTITIONS):
                producer.produce(supervisor.topic.name, supervisor.topic.next_row().encode(), partition=partition)
        if producer.flush(PATIENCE):
            raise AssertionError("the brokers did not take every record")
        self._rows += PARTITIONS

    def wait_published(self) -> None:
        for supervisor in self._supervisors:
            supervisor.wait(rows=self._rows)


def broker_loss(lab: Lab) -> None:
    """From Kafka's own failover until twenty supervisors have all published newer records"""
    count = lab.scaled(SUPERVISORS)
    with scratch() as directory, KafkaCluster(directory) as brokers, cluster(1, 1, slots=count) as nodes:
        topics = [Topic(brokers.kafka, number, PARTITIONS) for number in range(count)]
        for topic in topics:
            topic.create()
        streams = _Streams(brokers, [nodes.supervise(topic, tasks=EVERY_SECOND) for topic in topics])
        victims = cycle(brokers.brokers.items())
        for name, fault in FAULTS.items():
            for _ in range(lab.samples):
                number, broker = next(victims)
                streams.produce()
                streams.wait_published()
                # These are still to be read when the broker goes.
                streams.produce()
                fault(broker)
                brokers.wait_failed_over(number)
                failed_over = time.monotonic()
                streams.produce(without=number)
                streams.wait_published()
                lab.results.add(f"brokers/{name}", worst=time.monotonic() - failed_over)

                broker.restart()
                brokers.wait_in_sync()
                brokers.elect_preferred()
