"""What a cluster's size costs: 100 supervisors against 1,000, each with a topic of ten partitions."""

import statistics
import time

from harness import Cluster, Supervisor, Topic
from harness.kafka import Kafka
from measure.consensus import stoplog_failover
from measure.freshness import EVERY_SECOND
from measure.lab import Lab, large_cluster
from measure.usage import usage_over
from measure.waiting import wait

SIZES = {"small": 100, "large": 1_000}
PARTITIONS = 10
WORKERS = 2
MIB_PER_SLOT = 8
IDLE_SECONDS = 5
STATUS_CALLS = 100
PUBLISHES = 4
# Listing every task is itself work for a large cluster.
LIST_EVERY = 2.0


def scale(lab: Lab) -> None:
    """Status, publishing, failover and idle cost, with 100 and with 1,000 supervisors"""
    with large_cluster() as (kafka, nodes):
        slots = lab.scaled(SIZES["large"]) // WORKERS + 8
        nodes.start(3, WORKERS, worker_config={"slots": slots, "memory": f"{slots * MIB_PER_SLOT}MiB"})
        probe, count = nodes.supervise(_topic(kafka), tasks=EVERY_SECOND), 1
        for name, size in SIZES.items():
            while count < lab.scaled(size):
                nodes.supervise(_topic(kafka), tasks={"publish_every": None})
                count += 1
            for _ in range(lab.samples):
                _wait_reading(nodes, count)
                lab.results.add(f"scale/{name}", supervisors=count, **_idle(nodes), **_serve(probe))
            for _ in range(lab.samples):
                lab.results.add(f"scale/{name}", failover=stoplog_failover(nodes, probe.name))
                _wait_reading(nodes, count)
        probe.assert_exactly_once()


def _topic(kafka: Kafka) -> Topic:
    topic = Topic(kafka, seed=0, partitions=PARTITIONS)
    topic.create()
    return topic


def _wait_reading(nodes: Cluster, count: int) -> None:
    def started() -> int:
        return sum(task["status"] in ("READING", "PAUSED") for task in nodes.api.get("/v1/tasks"))

    wait(lambda: started() >= count, f"{count} tasks have started", nodes.nodes(), LIST_EVERY)


def _idle(nodes: Cluster) -> dict[str, float]:
    used = usage_over(IDLE_SECONDS, coordinators=nodes.coordinators.values(), workers=nodes.workers.values())
    percent = {f"idle_{name}": usage.percent_of_core for name, usage in used.items()}
    return {**percent, "idle": sum(percent.values()), "peak_mib": sum(usage.peak_mib for usage in used.values())}


def _serve(probe: Supervisor) -> dict[str, float]:
    statuses, publishes = [], []
    for _ in range(STATUS_CALLS):
        asked = time.monotonic()
        probe.status()
        statuses.append(time.monotonic() - asked)
    for _ in range(PUBLISHES):
        produced = time.monotonic()
        probe.topic.fill(PARTITIONS)
        probe.wait(rows=len(probe.topic.rows))
        publishes.append(time.monotonic() - produced)
    return {"status_ms": 1_000 * statistics.median(statuses), "publish": statistics.mean(publishes)}
