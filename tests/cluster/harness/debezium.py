"""Kafka Connect, standalone, with Debezium's connector for one Postgres database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.api import send
from harness.jvm import write_properties
from harness.kafka import Kafka, java
from harness.ports import free_address
from harness.postgres import USER, Postgres
from harness.process import Process, running

_JSON = "org.apache.kafka.connect.json.JsonConverter"


class Debezium:
    """It sends the table `public.NAME` to the topic `PREFIX.public.NAME`, in JSON with schemas."""

    def __init__(self, process: Process, postgres: Postgres) -> None:
        self._process = process
        self._postgres = postgres

    @staticmethod
    @contextmanager
    def start(directory: Path, kafka: Kafka, postgres: Postgres, prefix: str) -> Iterator["Debezium"]:
        """Returns once the snapshot is in Kafka."""
        connector = {
            "name": "postgres",
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "plugin.name": "pgoutput",
            "database.hostname": postgres.host,
            "database.port": postgres.port,
            "database.user": USER,
            "database.password": "unused",
            "database.dbname": "postgres",
            "topic.prefix": prefix,
            "topic.creation.default.partitions": 1,
            "topic.creation.default.replication.factor": 1,
            # By default it leaves out truncates.
            "skipped.operations": "none",
            "poll.interval.ms": 50,
            "status.update.interval.ms": 200,
        }
        postgres.run("CREATE SCHEMA harness; CREATE TABLE harness.ticks (id serial PRIMARY KEY)")
        connector_file = write_properties(directory / "source.properties", connector)
        with _connect(directory, kafka, free_address(), connector_file) as process:
            debezium = Debezium(process, postgres)
            debezium.wait_sent()
            yield debezium

    def wait_sent(self) -> None:
        """Waits until Kafka has every change so far. Debezium confirms a change only after a later one."""
        tick = "INSERT INTO harness.ticks DEFAULT VALUES;"
        streaming = "SELECT 1 FROM pg_stat_replication WHERE state = 'streaming'"
        self._process.wait_until(lambda: self._postgres.run(streaming), "to stream")
        [position] = self._postgres.run(f"{tick} SELECT pg_current_wal_lsn()")
        confirmed = f"{tick} SELECT 1 FROM pg_replication_slots WHERE confirmed_flush_lsn > '{position}'"
        self._process.wait_until(lambda: self._postgres.run(confirmed), f"to confirm {position}")


@contextmanager
def connect_worker(directory: Path, kafka: Kafka) -> Iterator[str]:
    """Connect with no connector yet. Gives the address of its REST API."""
    address = free_address()
    with _connect(directory, kafka, address) as process:
        process.wait_until(lambda: _is_serving(address), "to serve")
        yield address


@contextmanager
def _connect(directory: Path, kafka: Kafka, address: str, *connectors: Path) -> Iterator[Process]:
    worker = {
        "bootstrap.servers": kafka.brokers,
        "listeners": f"http://{address}",
        "plugin.discovery": "service_load",
        "offset.storage.file.filename": directory / "offsets",
        "offset.flush.interval.ms": 200,
        "key.converter": _JSON,
        "value.converter": _JSON,
        "value.converter.replace.null.with.default": "false",
    }
    files = [write_properties(directory / "worker.properties", worker), *connectors]
    command = java("org.apache.kafka.connect.cli.ConnectStandalone", *files, package="debezium")
    with running(Process("connect", command, directory)) as process:
        yield process


def _is_serving(address: str) -> bool:
    try:
        return send(address, "GET", "/health").status == 200
    except (OSError, ValueError):
        return False
