"""Has Stoplog, or the bare loop, ingest a backlog."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from harness import Cluster, Supervisor
from harness.locations import bench_binary
from harness.supervisor import Document
from measure.lab import CORES, cluster, scratch
from measure.topics import Load, iceberg_table, query
from measure.usage import Meter, Usage, run
from measure.waiting import wait

COMMIT_SECONDS = 10
# They say where in Kafka a row came from. The peers' tables have only the records' fields.
OWN_COLUMNS = ("_partition", "_offset", "_timestamp", "_epoch")
# The leader assigns a compaction that is due well within this time.
SETTLED_SECONDS = 3
SETTLING_TIMEOUT = 3 * 3_600


@dataclass(frozen=True)
class Run:
    load: Load
    usage: Usage
    table_bytes: int
    # The part of `table_bytes` that is in chunks of `OWN_COLUMNS`.
    own_column_bytes: int = 0
    more: Mapping[str, float] = field(default_factory=dict)

    def measures(self) -> dict[str, float]:
        return {
            "rows_per_cpu_second": self.load.rows / self.usage.cpu_seconds,
            "cpu_seconds": self.usage.cpu_seconds,
            "seconds": self.usage.seconds,
            "peak_mib": self.usage.peak_mib,
            "bytes_per_row": self.table_bytes / self.load.rows,
            "same_columns_bytes_per_row": (self.table_bytes - self.own_column_bytes) / self.load.rows,
            "record_bytes": self.load.bytes / self.load.rows,
            "rows": self.load.rows,
            **self.more,
        }


def supervise(nodes: Cluster, load: Load, name: str = "bench", **sections: Mapping[str, object]) -> Supervisor:
    supervisor = Supervisor(nodes.api, load.topic, load.spec(name, **sections))
    supervisor.apply()
    return supervisor


def read_backlog(nodes: Cluster, load: Load, table: Mapping[str, object]) -> Supervisor:
    """Returns once a task per core has read the topic to its end."""
    tasks = {"count": min(CORES, load.topic.partitions), "publish_every": f"{COMMIT_SECONDS}s"}
    # The peers do not compact either.
    supervisor = supervise(nodes, load, source={"stop": "latest"}, table={"compact": False, **table}, tasks=tasks)
    wait(lambda: supervisor.status()["state"] in ("completed", "halted"), "the backlog's end", nodes.nodes())
    return supervisor


def checked_table(supervisor: Supervisor, load: Load) -> str:
    """Waits until the Iceberg table has caught up, checks it, and returns it as SQL."""

    def caught_up() -> bool:
        status = supervisor.status()
        if status["state"] == "halted" or status["dead_letters"]:
            raise AssertionError(status)
        return bool(status["rows"] >= load.rows and not status["table"]["behind"])

    wait(caught_up, f"{load.rows} rows")
    table = iceberg_table(supervisor.status()["table"]["metadata"])
    load.check(table)
    return table


def settle(nodes: Cluster, supervisor: Supervisor) -> Document:
    """Waits until the table shows every record, and no compaction is due. Returns the status."""
    ends, busy_at = supervisor.topic.ends(), time.monotonic()

    def is_settled() -> bool:
        nonlocal busy_at
        status = supervisor.status()
        if status["state"] == "halted" or status["dead_letters"]:
            raise AssertionError(status)
        if status["cursor"] != ends or status["table"]["unresolved"] or status["table"]["behind"] or status["jobs"]:
            busy_at = time.monotonic()
        return time.monotonic() - busy_at > SETTLED_SECONDS

    wait(is_settled, "the table has settled", nodes.nodes(), timeout=SETTLING_TIMEOUT)
    return supervisor.status()


def stoplog(load: Load, coordinators: int = 1, worker: Mapping[str, object] | None = None, **table: object) -> Run:
    return checked_run(load, checked_table, coordinators, worker or {}, table)


def checked_run(
    load: Load,
    check: Callable[[Supervisor, Load], object],
    coordinators: int,
    worker: Mapping[str, object],
    table: Mapping[str, object],
) -> Run:
    with cluster(coordinators, 1, **worker) as nodes:
        term = nodes.api.get("/v1/cluster")["term"]
        everything, workers = Meter(nodes.nodes()), Meter(nodes.workers.values())
        supervisor = read_backlog(nodes, load, table)
        usage, worker_usage = everything.read(), workers.read()
        elections = nodes.api.get("/v1/cluster")["term"] - term
        check(supervisor, load)
        status = supervisor.status()
        more = {"worker_cpu_seconds": worker_usage.cpu_seconds, "worker_peak_mib": worker_usage.peak_mib}
        more |= {"elections": elections, "files": status["table"]["segments"]}
        paths = [segment["path"] for segment in supervisor.segments()]
        return Run(load, usage, status["bytes"], _own_column_bytes(paths), more)


def _own_column_bytes(paths: Sequence[str]) -> int:
    """The size of the chunks of `OWN_COLUMNS`. It leaves out what the footers say about them."""
    chunks = f"parquet_metadata({list(paths)}) WHERE path_in_schema IN {OWN_COLUMNS}"
    [(size,)] = query(f"SELECT sum(total_compressed_size) FROM {chunks}")
    return int(size)


def bare(load: Load) -> Run:
    with scratch() as directory:
        output = directory / "bare.parquet"
        source = [f"--brokers={load.brokers}", f"--topic={load.topic.name}", f"--partitions={load.topic.partitions}"]
        columns = [f"{column['name']}:{column['type']}" for column in load.dataset.columns]
        _, usage = run([bench_binary(), "bare", *source, f"--rows={load.rows}", f"--output={output}", *columns])
        load.check(f"read_parquet('{output}')")
        return Run(load, usage, output.stat().st_size, _own_column_bytes([str(output)]))
