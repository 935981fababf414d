"""Kafka Connect, with the Iceberg sink."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import Api, Kafka, Topic, free_address
from harness.jvm import write_properties
from harness.locations import cache
from harness.ports import is_listening
from harness.process import Process, running
from measure.ingest import COMMIT_SECONDS, Run
from measure.lab import CORES, scratch
from measure.peers import CONSUMER, HEAP, JAVA, LOCAL_FILES, Table
from measure.topics import Load
from measure.usage import Meter
from measure.waiting import wait


class Connect:
    """One worker."""

    def __init__(self, directory: Path, process: Process, address: str) -> None:
        self.process = process
        self.api = Api.at(address)
        self._directory = directory

    @staticmethod
    @contextmanager
    def start(kafka: Kafka, group: str | None = None, heap: str = HEAP) -> Iterator["Connect"]:
        """A standalone worker, or with `group` a member of a distributed cluster."""
        with scratch() as directory:
            address = free_address()
            settings = {
                "bootstrap.servers": kafka.brokers,
                "listeners": f"http://{address}",
                "plugin.discovery": "service_load",
                "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
                "value.converter": "org.apache.kafka.connect.json.JsonConverter",
                "value.converter.schemas.enable": "false",
                # The sink hears of a commit only between polls, and with no records a poll lasts this long.
                "offset.flush.interval.ms": 250,
                **{f"consumer.{key}": value for key, value in CONSUMER.items()},
            }
            if group:
                settings["group.id"] = group
                for store in ("config", "offset", "status"):
                    settings[f"{store}.storage.topic"] = f"{group}-{store}"
                    settings[f"{store}.storage.replication.factor"] = 1
            else:
                settings["offset.storage.file.filename"] = directory / "offsets"
            command: list[str | Path] = [
                *JAVA,
                heap,
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
                *("-cp", cache() / "connect" / "*"),
                f"org.apache.kafka.connect.cli.Connect{'Distributed' if group else 'Standalone'}",
                write_properties(directory / "worker.properties", settings),
            ]
            with running(Process("connect", command, directory)) as process:
                worker = Connect(directory, process, address)
                wait(lambda: is_listening(address) and worker.is_healthy(), "Connect has started", [process])
                yield worker

    def is_healthy(self) -> bool:
        return self.api.request("GET", "/health").status == 200

    def add_sink(self, load: Load, tasks: int, commit_seconds: int) -> Table:
        table = Table(self._directory / "warehouse", load)
        control = Topic(load.topic.kafka, seed=0)
        control.create()
        config = {
            "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
            "tasks.max": tasks,
            "topics": load.topic.name,
            "iceberg.tables": f"bench.{table.name}",
            "iceberg.catalog.type": "hadoop",
            "iceberg.catalog.warehouse": self._directory / "warehouse",
            "iceberg.hadoop.fs.file.impl": LOCAL_FILES,
            "iceberg.control.topic": control.name,
            "iceberg.control.commit.interval-ms": commit_seconds * 1_000,
            "iceberg.kafka.bootstrap.servers": load.brokers,
            "iceberg.kafka.auto.offset.reset": "earliest",
        }
        self.api.put(f"/connectors/{table.name}/config", {key: str(value) for key, value in config.items()})
        return table

    def ingest(self, load: Load) -> Run:
        meter = Meter([self.process])
        table = self.add_sink(load, min(CORES, load.topic.partitions), COMMIT_SECONDS)
        table.wait_full(self.process)
        run = table.checked_run(meter.read())
        self.api.request("DELETE", f"/connectors/{table.name}")
        return run
