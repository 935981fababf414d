"""What a table's readers notice when a process is stopped or killed."""

import random
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness import Cluster, Supervisor
from measure import ingest
from measure.catalog import Watch, watching
from measure.connect import Connect
from measure.freshness import EVERY_SECOND
from measure.lab import Lab, cluster
from measure.topics import live
from measure.waiting import wait

ROWS_PER_SECOND = 10_000
# Longer than a lease, so that a window takes in the replacement of a lost task.
WINDOW_SECONDS = 5
CONNECT_ROWS = 8_000


@dataclass(frozen=True)
class Stream:
    nodes: Cluster
    supervisor: Supervisor
    watch: Watch
    replicas: int

    def settle(self) -> None:
        """Brings back what was taken away, and returns at a random point of a publish interval."""
        for name, worker in self.nodes.workers.items():
            if not worker.running:
                worker.start()
                self.nodes.wait_joined(name)
            self.nodes.api.post(f"/v1/workers/{name}/undrain")
        self.supervisor.wait_tasks(self.replicas)
        self.watch.next_after(time.time() + 1)
        time.sleep(random.random())

    def publisher(self) -> str:
        """The worker whose task published last, or else any that has a task."""
        tasks, last = self.supervisor.tasks(), self.supervisor.events("published")[-1]["task"]
        return next((task for task in tasks if task.id == last), tasks[0]).worker


@contextmanager
def _stream(lab: Lab, replicas: int) -> Iterator[Stream]:
    with live(lab) as load, cluster(3, replicas + 1) as nodes:
        supervisor = ingest.supervise(nodes, load, tasks={**EVERY_SECOND, "replicas": replicas})
        with load.streaming(ROWS_PER_SECOND), watching(supervisor) as watch:
            yield Stream(nodes, supervisor, watch, replicas)
        ingest.checked_table(supervisor, load)


def _longest_gaps(lab: Lab, stream: Stream, name: str, disrupt: Callable[[], object]) -> None:
    for _ in range(lab.samples):
        stream.settle()
        start = time.time()
        disrupt()
        lab.results.add(f"handover/{name}", gap=stream.watch.longest_gap(start, start + WINDOW_SECONDS))


def handover(lab: Lab) -> None:
    """The longest time between publishes, through a leader transfer, a rollover and a killed replica"""
    with _stream(lab, replicas=1) as stream:
        api = stream.nodes.api
        _longest_gaps(
            lab, stream, "leader", lambda: api.post("/v1/cluster/leader", {"name": stream.nodes.followers()[0].name})
        )
        _longest_gaps(lab, stream, "rollover", lambda: api.post(f"/v1/workers/{stream.publisher()}/drain"))
    with _stream(lab, replicas=2) as stream:
        _longest_gaps(lab, stream, "replica", lambda: stream.nodes.workers[stream.publisher()].kill())


def worker_loss(lab: Lab) -> None:
    """From a killed worker to its partitions' next publish, beside Kafka Connect; and the exit on SIGTERM"""
    if "stoplog" in lab.systems:
        with _stream(lab, replicas=1) as stream:
            for _ in range(lab.samples):
                lab.results.add("worker/stoplog", **_kill_worker(stream), exit=_terminate_worker(stream))
    if "connect" in lab.systems:
        for sample in range(lab.samples):
            lab.results.add("worker/connect", published=_kill_connect_worker(lab, victim=sample % 2))


def _kill_worker(stream: Stream) -> dict[str, float]:
    stream.settle()
    task, killed = stream.supervisor.task(), time.time()
    stream.nodes.workers[task.worker].kill()
    successor = stream.supervisor.task(other_than=task)
    moved = time.time()
    # The successor may have published already, but nothing else has since its predecessor's lease ran out.
    published = stream.watch.next_after((killed + moved) / 2)
    if not stream.supervisor.events("published", task=successor.id):
        raise AssertionError(f"the rows that became visible were not published by {successor.id}")
    return {"moved": moved - killed, "published": published - killed}


def _terminate_worker(stream: Stream) -> float:
    stream.settle()
    worker, signalled = stream.nodes.workers[stream.supervisor.task().worker], time.monotonic()
    if status := worker.terminate():
        raise AssertionError(f"{worker.name} exited with {status}")
    return time.monotonic() - signalled


def _kill_connect_worker(lab: Lab, victim: int) -> float:
    group = f"connect-{uuid.uuid4().hex[:12]}"
    with live(lab) as load, Connect.start(lab.kafka, group) as first, Connect.start(lab.kafka, group) as second:
        table = first.add_sink(load, tasks=2, commit_seconds=1)

        def is_spread() -> bool:
            tasks = first.api.request("GET", f"/connectors/{table.name}/status").body.get("tasks", [])
            return len({task["worker_id"] for task in tasks if task["state"] == "RUNNING"}) == 2

        wait(is_spread, "each worker has a task", [first.process, second.process])
        # The second round finds both tasks with their partitions.
        for _ in range(2):
            load.fill(CONNECT_ROWS)
            table.wait_full(first.process)
        doomed, survivor = (first, second) if victim == 0 else (second, first)
        killed = time.monotonic()
        doomed.process.kill()
        load.fill(CONNECT_ROWS)
        table.wait_full(survivor.process)
        seconds = time.monotonic() - killed
        table.check()
        return seconds
