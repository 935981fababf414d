"""Spark Structured Streaming, in local mode."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.ports import HOST
from harness.process import Process, running
from measure import columns
from measure.ingest import Run
from measure.lab import CORES, scratch
from measure.peers import CONSUMER, JAVA, Jobs, Table
from measure.topics import Load
from measure.usage import Meter, Usage

OPENS = ["java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"]


class Spark:
    def __init__(self, directory: Path, process: Process) -> None:
        self._directory = directory
        self._process = process
        self._jobs = Jobs(process)

    @staticmethod
    @contextmanager
    def start(heap: str) -> Iterator["Spark"]:
        with scratch() as directory:
            settings = {
                "master": f"local[{CORES}]",
                "ui.enabled": "false",
                "driver.host": HOST,
                "driver.bindAddress": HOST,
                "local.dir": directory,
                "log.level": "WARN",
                "hadoop.fs.file.impl": "SparkJobs$LocalFiles",
                "sql.shuffle.partitions": 2 * CORES,
                "sql.session.timeZone": "UTC",
                "sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
                "sql.catalog.lake.type": "hadoop",
                "sql.catalog.lake.warehouse": directory / "warehouse",
            }
            command = [
                *JAVA,
                heap,
                *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENS),
                *(f"-Dspark.{key}={value}" for key, value in settings.items()),
                *Jobs.compile("SparkJobs", "spark", directory),
            ]
            with running(Process("spark", command, directory, {"SPARK_LOCAL_IP": HOST})) as process:
                yield Spark(directory, process)

    def new_table(self, load: Load) -> Table:
        return Table(self._directory / "warehouse", load)

    def ingest(self, load: Load) -> Run:
        table = self.new_table(load)
        return self._jobs.fill(table, _job(table))

    def run(self, table: Table, merge: str | None = None) -> Usage:
        """Appends the records that the table lacks in one batch, or merges them by `id` in the given mode."""
        meter = Meter([self._process])
        self._jobs.submit(_job(table) | ({"merge": merge} if merge else {}))
        self._jobs.wait_ended()
        return meter.read()


def _job(table: Table) -> dict[str, object]:
    return {
        "table": f"lake.bench.{table.name}",
        "schema": columns.spelled(table.load.dataset.row, quote="`", list_word="array"),
        "source.subscribe": table.load.topic.name,
        "source.startingOffsets": "earliest",
        "source.kafka.bootstrap.servers": table.load.brokers,
        **{f"source.kafka.{key}": value for key, value in CONSUMER.items()},
    }
