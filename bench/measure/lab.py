"""What every scenario works with: the options, a broker, scratch directories and the results."""

import json
import os
import resource
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness import Cluster, Kafka, KafkaServer
from measure.results import Results

CORES = os.cpu_count() or 1


@dataclass
class Lab:
    results: Results
    samples: int
    # Multiplies every size and duration.
    scale: float
    input: Path | None
    datasets: Sequence[str]
    systems: Sequence[str]
    cleanup: ExitStack
    # How many keys a keyed table has.
    keys: int
    # A keyed table's version of Iceberg's format. None leaves it to Stoplog.
    format_version: int | None

    def scaled(self, size: int) -> int:
        return max(1, round(size * self.scale))

    @cached_property
    def kafka(self) -> Kafka:
        """The broker that `make kafka` keeps, whose backlogs outlive a run, or else one for this run."""
        if description := os.environ.get(KafkaServer.VARIABLE):
            return Kafka(**json.loads(Path(description).read_text()))
        return self.cleanup.enter_context(KafkaServer(self.cleanup.enter_context(scratch()))).kafka


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="stoplog-bench-") as directory:
        yield Path(directory)


@contextmanager
def cluster(coordinators: int, workers: int, **worker_config: object) -> Iterator[Cluster]:
    with scratch() as directory, Cluster(directory) as nodes:
        yield nodes.start(coordinators, workers, worker_config=worker_config)


@contextmanager
def large_cluster() -> Iterator[tuple[Kafka, Cluster]]:
    """It has no nodes yet, and a broker of its own, since so many partitions would slow one that scenarios share."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with scratch() as directory, KafkaServer(directory / "kafka") as server, Cluster(directory / "nodes") as nodes:
        yield server.kafka, nodes
