"""What the peers have in common: their settings, their tables, and a JVM that stays up between runs."""

import json
import subprocess
import uuid
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from harness.jvm import write_properties
from harness.locations import REPOSITORY, cache
from harness.process import Process
from measure import columns
from measure.ingest import Run
from measure.topics import Load, iceberg_table
from measure.usage import Meter, Usage
from measure.waiting import wait

SOURCES = REPOSITORY / "bench" / "peers"
CONSUMER = {"max.poll.records": 10_000, "max.partition.fetch.bytes": 8 << 20, "isolation.level": "read_committed"}
# Hadoop's default for local files also writes a checksum file for each.
LOCAL_FILES = "org.apache.hadoop.fs.RawLocalFileSystem"
# The collector with the least overhead.
JAVA = ["java", "-XX:+UseParallelGC", "-Djava.net.preferIPv4Stack=true"]
# What Spark's own launcher gives. On wide records Spark runs out of that.
HEAP, WIDE_HEAP = "-Xmx1g", "-Xmx2g"
CONNECT_TASK_FAILED = "Task threw an uncaught and unrecoverable exception"


class RowsMissing(Exception):
    """A job has ended before its table had every row."""


class Table:
    """An empty, typed Iceberg table in a Hadoop catalog."""

    def __init__(self, warehouse: Path, load: Load) -> None:
        self.load = load
        self.name = f"t{uuid.uuid4().hex[:12]}"
        self._metadata = warehouse / "bench" / self.name / "metadata"
        self._metadata.mkdir(parents=True)
        schema = Schema.model_validate(columns.iceberg(load.dataset.row, count(1)))
        codec = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": "1"}
        location = str(self._metadata.parent)
        metadata = new_table_metadata(schema, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, location, codec)
        (self._metadata / "v1.metadata.json").write_text(metadata.model_dump_json())
        (self._metadata / "version-hint.text").write_text("1")

    def current(self) -> Path:
        return max(self._metadata.glob("v*.metadata.json"), key=lambda path: int(path.name[1:].split(".")[0]))

    def summary(self) -> dict[str, Any]:
        snapshots = json.loads(self.current().read_text()).get("snapshots")
        return dict(snapshots[-1]["summary"]) if snapshots else {}

    def rows(self) -> int:
        return int(self.summary().get("total-records", 0))

    def check(self) -> None:
        self.load.check(iceberg_table(self.current()), has_offsets=False)

    def wait_full(self, process: Process, has_ended: Callable[[], bool] = lambda: False) -> None:
        """Waits until the table has every row. It is an error if the job that writes them ends before that."""

        def is_full() -> bool:
            failed, why = process.log().partition(CONNECT_TASK_FAILED)[1:]
            if failed:
                raise RuntimeError(f"{process.name}: {failed}{why[:4000]}")
            # Asked before the rows are counted, since a job may commit and end in between.
            ended = has_ended()
            rows = self.rows()
            if ended and rows < self.load.rows:
                raise RowsMissing(f"{process.name} ended its job with {rows} of {self.load.rows} rows")
            return rows >= self.load.rows

        wait(is_full, f"{process.name} has committed every row", [process])

    def checked_run(self, usage: Usage) -> Run:
        self.check()
        return Run(self.load, usage, int(self.summary()["total-files-size"]))


class Jobs:
    """A JVM that runs the loop of `Jobs.java`."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._file = process.directory / "job.properties"

    @staticmethod
    def compile(main: str, peer: str, directory: Path) -> list[str]:
        """Compiles a class against a peer's jars, and returns the arguments with which `java` runs it."""
        jars = cache() / peer / "*"
        sources = [SOURCES / "Jobs.java", SOURCES / f"{main}.java"]
        subprocess.run(["javac", "-proc:none", "-cp", jars, "-d", directory, *sources], check=True)
        return ["-cp", f"{directory}:{jars}", main]

    def submit(self, job: Mapping[str, object]) -> None:
        write_properties(self._file, job)

    def has_ended(self) -> bool:
        return not self._file.exists()

    def wait_ended(self) -> None:
        wait(self.has_ended, f"{self._process.name} has ended its job", [self._process])

    def fill(self, table: Table, job: Mapping[str, object]) -> Run:
        meter = Meter([self._process])
        self.submit(job)
        table.wait_full(self._process, self.has_ended)
        run = table.checked_run(meter.read())
        self.wait_ended()
        return run
