"""Lasting faults: how to cause them, and how to see them in a supervisor's status."""

import random
import resource

from harness.cluster import Cluster
from harness.process import Process
from harness.supervisor import Document, Supervisor
from harness.topic import Message, Topic


def add_worker_with_limitable_disk(cluster: Cluster) -> Process:
    worker = cluster.add_worker()
    worker.terminate()
    worker.ignore_file_size_signal()
    worker.start()
    cluster.wait_joined(worker.name)
    return worker


def limit_disk(worker: Process, file_bytes_max: int = resource.RLIM_INFINITY) -> None:
    resource.prlimit(worker.child.pid, resource.RLIMIT_FSIZE, (file_bytes_max, resource.RLIM_INFINITY))


def produce_large_rows(topic: Topic, count: int, file_bytes_each: int) -> None:
    """Rows that no compression makes smaller than that."""
    rows = [topic.next_row() for _ in range(count)]
    topic.produce(Message(row._replace(page=random.Random(row.time).randbytes(file_bytes_each).hex())) for row in rows)


def wait_problem(cluster: Cluster, supervisor: Supervisor, cause: str) -> Document:
    """Returns the first problem whose cause contains the text, once `stoplog status` prints it with its help."""

    def matching(status: Document) -> list[Document]:
        return [problem for problem in status["problems"] if cause in problem["cause"]]

    def is_printed(status: Document) -> bool:
        if not matching(status):
            return False
        page = cluster.cli("status", supervisor.name, status=None).stdout
        assert cause in page and f"help: {matching(status)[0]['help']}" in page, page
        return True

    return matching(supervisor.wait_until(is_printed, f"a problem with {cause!r}"))[0]


def expire_past_the_cursor(cluster: Cluster, topic: Topic, **source: object) -> Supervisor:
    """Leaves the cursor at 50, and the partition starting at 80."""
    topic.fill(50)
    supervisor = cluster.supervise(topic, source=source)
    supervisor.wait_caught_up()
    supervisor.suspend()
    topic.fill(50)
    topic.delete_records(0, before=80)
    supervisor.resume()
    return supervisor
