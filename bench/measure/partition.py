"""How much faster one Kafka partition is read with a second core."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from harness import Supervisor
from measure import ingest
from measure.lab import Lab, cluster
from measure.throughput import ROWS
from measure.topics import Dataset, Load, backlog
from measure.usage import Meter

CASES = {"one": 1, "two": 2}


def partition(lab: Lab) -> None:
    """Rows a second from one Kafka partition, on a worker with one core and with two"""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < max(CASES.values()):
        raise RuntimeError(f"this scenario needs two cores, and may run only on {cores}")
    load = backlog(lab, Dataset(), lab.scaled(ROWS["flat"]), partitions=1)
    for _ in range(lab.samples):
        for case, count in CASES.items():
            lab.results.add(f"partition/{case}", **_read(load, cores[:count]))


@contextmanager
def _confined(cores: Iterable[int]) -> Iterator[None]:
    """A process that the block starts has only these cores from its first instruction, so it counts only them."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def _read(load: Load, cores: Iterable[int]) -> dict[str, float]:
    # Only the worker is confined. With the broker on its one core, a second would help even a single thread.
    with cluster(1, 0) as nodes:
        with _confined(cores):
            worker = nodes.add_worker()
        meter = Meter([worker])
        supervisor = ingest.read_backlog(nodes, load, {})
        usage = meter.read()
        ingest.checked_table(supervisor, load)
        seconds = _reading_seconds(supervisor)
        return {
            "rows": load.rows,
            "seconds": seconds,
            "rows_per_second": load.rows / seconds,
            "worker_cpu_seconds": usage.cpu_seconds,
            "busy_cores": usage.cpu_seconds / seconds,
        }


def _reading_seconds(supervisor: Supervisor) -> float:
    """From when the task has both started and been told how far to read, until its last publish."""

    def times(type: str) -> list[float]:
        return [datetime.fromisoformat(event["time"]).timestamp() for event in supervisor.events(type)]

    return times("published")[-1] - max(times("started")[0], times("end-offsets-set")[0])
