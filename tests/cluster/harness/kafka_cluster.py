"""Three Apache Kafka brokers in KRaft mode. Their controller is a fourth process, so any of them may be away."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Self

from confluent_kafka import ElectionType, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from harness.kafka import Kafka, KafkaNode, new_id
from harness.ports import free_address
from harness.waiting import PATIENCE, eventually

BROKERS = (1, 2, 3)
CONTROLLER = 9
HEAP_MIB = 256
NO_LEADER = -1

# Kafka's default is 9 s. A broker that is killed or frozen keeps its partitions for this long.
SESSION_SECONDS = 6

LIST_TOPICS_TIMEOUT = 2


class KafkaCluster:
    """`brokers[id]` can be terminated, killed, frozen and started, and keeps its data and its address."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.directory = directory
        self.addresses = {number: free_address() for number in BROKERS}
        self.kafka = Kafka(",".join(self.addresses.values()), secure_brokers="", ca="", replicas=len(BROKERS))
        controller = free_address()

        def node(name: str, number: int, role: str, listener: str) -> KafkaNode:
            own = {"node.id": number, "process.roles": role, "listeners": listener, "log.dirs": directory / name}
            return KafkaNode(name, directory, {**_properties(controller), **own, "broker.rack": name}, HEAP_MIB)

        self._controller = node("controller", CONTROLLER, "controller", f"CONTROLLER://{controller}")
        self.brokers = {
            number: node(f"kafka{number}", number, "broker", f"PLAINTEXT://{address}")
            for number, address in self.addresses.items()
        }

    def awake(self) -> list[int]:
        return [number for number, broker in self.brokers.items() if broker.running and not broker.frozen]

    def partitions(self, without: int | None = None) -> dict[tuple[str, int], Any]:
        """Every topic's partitions, each with its `leader`, `replicas` and `isrs`."""

        def probe() -> Any:
            try:
                return self._admin(without).list_topics(timeout=LIST_TOPICS_TIMEOUT)
            except KafkaException as cause:
                raise AssertionError(cause) from cause

        topics = eventually(probe, "a broker's list of topics").topics
        return {(name, number): each for name, topic in topics.items() for number, each in topic.partitions.items()}

    def wait_failed_over(self, broker: int) -> None:
        """Waits until this broker leads nothing."""
        eventually(
            lambda: all(each.leader != broker for each in self.partitions(broker).values()),
            f"broker {broker} to lose its lead",
        )

    def wait_in_sync(self) -> None:
        def is_in_sync(partition: Any) -> bool:
            return bool(partition.leader != NO_LEADER and len(partition.isrs) == len(partition.replicas))

        eventually(lambda: all(map(is_in_sync, self.partitions().values())), "every replica to be in sync")
        self.kafka.forget_metadata()

    def elect_preferred(self) -> None:
        """Gives each partition back to its first replica, if that is in sync."""
        self._elect(ElectionType.PREFERRED, list(self.partitions()))

    def elect_unclean(self, topic: str, partition: int) -> None:
        """Gives a partition without a leader to a replica that may lack records."""

        def elected() -> bool:
            self._elect(ElectionType.UNCLEAN, [(topic, partition)])
            return bool(self.partitions()[topic, partition].leader in self.awake())

        eventually(elected, f"an unclean election in {topic}")

    def _elect(self, kind: ElectionType, partitions: list[tuple[str, int]]) -> None:
        def attempt() -> bool:
            admin = self._admin()
            asked = [TopicPartition(*partition) for partition in partitions]
            try:
                admin.elect_leaders(kind, asked).result(PATIENCE)
            except KafkaException as cause:
                # The request goes to any broker that the cluster still lists.
                assert cause.args[0].code() not in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT), cause
                raise
            return True

        eventually(attempt, "an election")

    def _admin(self, without: int | None = None) -> AdminClient:
        """A new client, so that it has cached nothing."""
        awake = ",".join(self.addresses[number] for number in self.awake() if number != without)
        return AdminClient({**self.kafka.client_config(), "bootstrap.servers": awake})

    def __enter__(self) -> Self:
        cluster_id = new_id()
        self._controller.format(cluster_id, "--standalone")
        for number, broker in self.brokers.items():
            # All that formatting gives a broker, without a JVM for each.
            data = self.directory / broker.name
            data.mkdir()
            identity = f"version=1\ncluster.id={cluster_id}\nnode.id={number}\ndirectory.id={new_id()}\n"
            (data / "meta.properties").write_text(identity)
        try:
            with ThreadPoolExecutor(len(BROKERS) + 1) as pool:
                list(pool.map(KafkaNode.start, [self._controller, *self.brokers.values()]))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for node in [*self.brokers.values(), self._controller]:
            node.kill()


def _properties(controller: str) -> dict[str, object]:
    return {
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.bootstrap.servers": controller,
        "auto.create.topics.enable": "false",
        "auto.leader.rebalance.enable": "false",
        "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
        "offsets.topic.num.partitions": len(BROKERS),
        "log.retention.ms": -1,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "log.index.size.max.bytes": 1 << 20,
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": SESSION_SECONDS * 1000,
    }
