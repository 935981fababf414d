"""What quiet topics cost: 1,000 of them, found by one pattern, each with its table, on one worker at its defaults."""

import time
from collections.abc import Sequence
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.cimpl import NewTopic

from harness import Cluster, Kafka
from harness.process import Process
from measure.lab import Lab, large_cluster
from measure.usage import Meter, usage_over
from measure.waiting import TIMEOUT, wait

TOPICS = 1_000
TOPICS_CREATED_AT_ONCE = 100
RECORDS_PER_TOPIC = 100
NAME = "quiet"
# Long enough for the leader's slower duties to show.
IDLE_SECONDS = 60
# Tables are projected, and cursors shown in consumer groups, a little after their rows are published.
SETTLE_SECONDS = 60
STATUS_EVERY = 2.0


def quiet(lab: Lab) -> None:
    """Memory, threads and idle cost of 1,000 quiet topics on one worker"""
    with large_cluster() as (kafka, nodes):
        topics = _create_topics(kafka, lab.scaled(TOPICS))
        nodes.start(3, 1)
        source = {"brokers": kafka.brokers, "pattern": f"{NAME}-.*"}
        nodes.api.put(f"/v1/supervisors/{NAME}", {"source": source, "table": {"identifier": f"{NAME}.{{topic}}"}})
        for sample in range(lab.samples):
            _produce(kafka, topics)
            burst = _measure_burst(nodes, rows=(sample + 1) * len(topics) * RECORDS_PER_TOPIC)
            time.sleep(lab.scaled(SETTLE_SECONDS))
            idle = _measure_idle(nodes, lab.scaled(IDLE_SECONDS))
            lab.results.add(NAME, topics=len(topics), **burst, **idle)
        ended_badly = [event for event in nodes.api.events("stopped") if event["outcome"] in ("LOST", "FAILED")]
        assert not ended_badly, ended_badly[:3]
        nodes.cli("verify")


def _create_topics(kafka: Kafka, count: int) -> list[str]:
    names = [f"{NAME}-{number}" for number in range(count)]
    for first in range(0, count, TOPICS_CREATED_AT_ONCE):
        some = [NewTopic(name, 1, 1) for name in names[first : first + TOPICS_CREATED_AT_ONCE]]
        for created in kafka.admin.create_topics(some).values():
            created.result(TIMEOUT)
    return names


def _produce(kafka: Kafka, topics: Sequence[str]) -> None:
    producer = Producer({**kafka.client_config(), "enable.idempotence": True, "queue.buffering.max.messages": 0})
    for topic in topics:
        for number in range(RECORDS_PER_TOPIC):
            producer.produce(topic, f'{{"id": {number}, "topic": "{topic}", "total": {number}.5}}'.encode())
    assert producer.flush(TIMEOUT) == 0


def _threads(process: Process) -> int:
    return len(list(Path(f"/proc/{process.child.pid}/task").iterdir()))


def _measure_burst(nodes: Cluster, rows: int) -> dict[str, float]:
    """Every topic has records at the same moment."""
    worker, threads = nodes.workers["w1"], []
    meter = Meter([worker])

    def has_rows() -> bool:
        threads.append(_threads(worker))
        return bool(nodes.api.get(f"/v1/supervisors/{NAME}")["rows"] == rows)

    wait(has_rows, f"the tables have {rows} rows", nodes.nodes(), STATUS_EVERY)
    return {"burst_cpu_seconds": meter.read().cpu_seconds, "burst_threads": max(threads)}


def _measure_idle(nodes: Cluster, seconds: int) -> dict[str, float]:
    used = usage_over(seconds, coordinators=nodes.coordinators.values(), worker=nodes.workers.values())
    percent = {f"idle_{name}": usage.percent_of_core for name, usage in used.items()}
    peaks = {f"{name}_mib": usage.peak_mib for name, usage in used.items()}
    return {**percent, **peaks, "idle": sum(percent.values()), "idle_threads": _threads(nodes.workers["w1"])}
