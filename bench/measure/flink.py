"""Flink's Table API in streaming mode, on a MiniCluster."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.jvm import write_properties
from harness.ports import HOST, free_address, split
from harness.process import Process, running
from measure.ingest import COMMIT_SECONDS, Run
from measure.lab import CORES, scratch
from measure.peers import CONSUMER, JAVA, LOCAL_FILES, Jobs, RowsMissing, Table
from measure.topics import Load

OPENS = ["java.lang", "java.net", "java.nio", "java.time", "java.util", "java.util.concurrent", "sun.nio.ch"]
# Flink takes Hadoop's settings only from a file.
CORE_SITE = f"<configuration><property><name>fs.file.impl</name><value>{LOCAL_FILES}</value></property></configuration>"


class Flink:
    def __init__(self, directory: Path, process: Process) -> None:
        self._directory = directory
        self._jobs = Jobs(process)

    @staticmethod
    @contextmanager
    def start(heap: str) -> Iterator["Flink"]:
        with scratch() as directory:
            write_properties(directory / "flink.properties", _settings(directory))
            (directory / "core-site.xml").write_text(CORE_SITE)
            command = [
                *JAVA,
                heap,
                *(f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENS),
                "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
                # Flink unpacks jars there, and a killed JVM leaves them.
                f"-Djava.io.tmpdir={directory}",
                *Jobs.compile("FlinkJobs", "flink", directory),
            ]
            with running(Process("flink", command, directory)) as process:
                yield Flink(directory, process)

    def ingest(self, load: Load) -> Run:
        """Now and then a bounded job ends with the rows of only some of its subtasks. That is no sample."""
        try:
            return self._run_job(load)
        except RowsMissing as error:
            print(f"{error}, so it runs again", file=sys.stderr)
            return self._run_job(load)

    def _run_job(self, load: Load) -> Run:
        table = Table(self._directory / "warehouse", load)
        job = {
            "table": f"lake.bench.{table.name}",
            "source.topic": load.topic.name,
            "source.scan.startup.mode": "earliest-offset",
            # The job commits as soon as it has read the backlog, and does not idle until its next checkpoint.
            "source.scan.bounded.mode": "latest-offset",
            "source.format": "json",
            "source.json.timestamp-format.standard": "ISO-8601",
            "source.properties.bootstrap.servers": load.brokers,
            **{f"source.properties.{key}": value for key, value in CONSUMER.items()},
        }
        return self._jobs.fill(table, job)


def _settings(directory: Path) -> dict[str, object]:
    hosts = ("rest.address", "rest.bind-address", "jobmanager.bind-host", "taskmanager.host", "taskmanager.bind-host")
    return {
        **dict.fromkeys(hosts, HOST),
        "rest.port": split(free_address())[1],
        # By default each job would start a cluster of its own, and that would be counted.
        "execution.target": "remote",
        "taskmanager.numberOfTaskSlots": CORES,
        "parallelism.default": CORES,
        "pipeline.object-reuse": "true",
        "execution.checkpointing.interval": f"{COMMIT_SECONDS}s",
        "execution.checkpointing.dir": (directory / "checkpoints").as_uri(),
        # With checkpoints, a failing job would be tried again for ever.
        "restart-strategy.type": "none",
        "table.local-time-zone": "UTC",
    }
