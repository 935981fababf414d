"""A single Apache Kafka broker in KRaft mode, with a plain listener and a SASL_SSL one."""

import json
import subprocess
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from confluent_kafka.admin import AdminClient

from harness import certificates
from harness.jvm import LIGHT_JVM, write_properties
from harness.locations import cache
from harness.ports import free_address
from harness.process import Process
from harness.waiting import PATIENCE

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
USERNAME = "stoplog"
PASSWORD = "test-password"


def java(main: str, *arguments: str | Path, heap_mib: int = 512, package: str = "kafka") -> list[str | Path]:
    jars = cache() / package
    if not any(jars.glob("kafka-clients-*.jar")):
        script = "with-servers" if package == "kafka" else f"with-{package}"
        raise FileNotFoundError(f"there is no Kafka in {jars}; run this through scripts/{script}")
    logging = [
        "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    ]
    return ["java", f"-Xmx{heap_mib}m", *LIGHT_JVM, *logging, "-cp", jars / "*", main, *arguments]


def run_tool(main: str, *arguments: str | Path) -> str:
    done = subprocess.run(java(main, *arguments), capture_output=True, text=True, timeout=2 * PATIENCE)
    if done.returncode != 0:
        raise RuntimeError(f"{main} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class Kafka:
    """How to reach a running broker."""

    brokers: str
    secure_brokers: str
    ca: str
    # How many brokers hold each partition of a new topic.
    replicas: int = 1
    # The log directory of a single broker.
    data: str = ""

    def client_config(self) -> dict[str, Any]:
        return {
            "bootstrap.servers": self.brokers,
            "retry.backoff.ms": 20,
            "reconnect.backoff.max.ms": 200,
            "log_level": 2,
        }

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self.client_config())

    def forget_metadata(self) -> None:
        """Drops the shared `admin` client, with the topics and leaders that it has cached."""
        vars(self).pop("admin", None)

    def secure_properties(self, mechanism: str = "PLAIN") -> dict[str, str]:
        """The librdkafka properties for `secure_brokers`."""
        return {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": self.ca,
            "sasl.mechanism": mechanism,
            "sasl.username": USERNAME,
            "sasl.password": PASSWORD,
        }

    def tool(self, main: str, *arguments: str) -> str:
        """Runs one of Kafka's own tools, named by its class under `org.apache.kafka.tools`."""
        return run_tool(f"org.apache.kafka.tools.{main}", "--bootstrap-server", self.brokers, *arguments)

    def group_lag(self, group: str) -> dict[int, int]:
        """The lag of each partition, as `kafka-consumer-groups --describe` prints it."""
        output = self.tool("consumer.group.ConsumerGroupCommand", "--describe", "--group", group)
        table = [line.split() for line in output.splitlines() if line.startswith(("GROUP", f"{group} "))]
        rows = [dict(zip(table[0], row, strict=False)) for row in table[1:]]
        return {int(row["PARTITION"]): int(row["LAG"]) for row in rows if row["LAG"] != "-"}


class KafkaNode(Process):
    """One JVM, whose `start` returns once it serves."""

    def __init__(self, name: str, directory: Path, properties: Mapping[str, object], heap_mib: int = 512) -> None:
        self.config = write_properties(directory / f"{name}.properties", properties)
        super().__init__(name, java("kafka.Kafka", self.config, heap_mib=heap_mib), directory)

    def format(self, cluster_id: str, *options: str) -> None:
        run_tool("kafka.tools.StorageTool", "format", f"--cluster-id={cluster_id}", "-c", self.config, *options)

    def start(self) -> None:
        def starts() -> int:
            return self.log().count("Kafka Server started")

        before = starts()
        super().start()
        self.wait_until(lambda: starts() > before, "to start")


def new_id() -> str:
    """As Kafka spells its UUIDs."""
    return urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


@dataclass(frozen=True)
class Listener:
    """It is named after its protocol."""

    protocol: str
    address: str
    advertised: str


class KafkaServer:
    """A broker of one's own. It keeps its data and addresses across `stop` and `start`."""

    VARIABLE = "STOPLOG_TEST_KAFKA"

    def __init__(
        self,
        directory: Path,
        settings: Mapping[str, object] | None = None,
        heap_mib: int = 512,
        listeners: Sequence[Listener] = (),
    ) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        tls = certificates.issue(directory)
        keystore = directory / "keystore.pem"
        keystore.write_bytes(tls.key.read_bytes() + tls.certificate.read_bytes())
        self.kafka = Kafka(free_address(), free_address(), str(tls.ca), data=str(directory / "data"))
        properties = {**_properties(self.kafka, keystore), **(settings or {})}
        for each in listeners:
            properties["listeners"] = f"{properties['listeners']},{each.protocol}://{each.address}"
            properties["advertised.listeners"] = (
                f"{properties['advertised.listeners']},{each.protocol}://{each.advertised}"
            )
        self._process = KafkaNode("kafka", directory, properties, heap_mib)

    def describe(self) -> str:
        return json.dumps(asdict(self.kafka))

    def start(self) -> None:
        self._process.start()
        # A client that reconnected while the broker was starting has cached its topics without their partitions.
        self.kafka.forget_metadata()

    def stop(self) -> None:
        self._process.terminate()

    def __enter__(self) -> Self:
        users = [f"--add-scram={mechanism}=[name={USERNAME},password={PASSWORD}]" for mechanism in MECHANISMS[1:]]
        self._process.format(new_id(), "--standalone", *users)
        try:
            self.start()
        except BaseException:
            self._process.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()


def _properties(kafka: Kafka, keystore: Path) -> dict[str, object]:
    controller = free_address()
    listeners = f"PLAINTEXT://{kafka.brokers},SASL_SSL://{kafka.secure_brokers},CONTROLLER://{controller}"
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_{USERNAME}="{PASSWORD}";'
    return {
        "node.id": 1,
        "process.roles": "broker,controller",
        "log.dirs": kafka.data,
        "listeners": listeners,
        "advertised.listeners": listeners,
        "listener.security.protocol.map": ",".join([*(f"{name}:{name}" for name in PROTOCOLS), "CONTROLLER:PLAINTEXT"]),
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.bootstrap.servers": controller,
        "auto.create.topics.enable": "false",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keystore,
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        "listener.name.sasl_ssl.plain.sasl.jaas.config": plain,
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": scram,
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        # Internal topics that fit one broker.
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        "share.coordinator.state.topic.replication.factor": 1,
        "share.coordinator.state.topic.min.isr": 1,
        "group.initial.rebalance.delay.ms": 0,
        # Records expire only where a topic asks for it, and then promptly.
        "log.retention.ms": -1,
        "log.initial.task.delay.ms": 0,
        "log.retention.check.interval.ms": 500,
        "log.cleaner.backoff.ms": 200,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
        "log.segment.delete.delay.ms": 1000,
        "log.index.size.max.bytes": 1 << 20,
        # A starved machine must not get its only broker fenced.
        "broker.heartbeat.interval.ms": 500,
        "broker.session.timeout.ms": 30_000,
    }
