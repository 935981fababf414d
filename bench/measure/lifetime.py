"""What years cost a running cluster: questions about ten million events, and a table of a million files."""

import json
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any

from harness import Cluster, Topic
from harness.api import answers_ok
from harness.cluster import Coordinator
from harness.locations import bench_binary
from harness.supervisor import Supervisor, spec_for
from measure.history import EVENTS
from measure.lab import Lab, scratch
from measure.usage import Meter, run
from measure.waiting import wait

FILES = {"few": 1_000, "many": 1_000_000}
STATUS_REQUESTS = 50
PUBLISHES = 40
# Between the events of a bench history that are asked about. It is no multiple of a page or of a checkpoint's interval.
ODD_STEP = 1_237
QUICK_POLL = 0.02


def _milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1_000


def _restore(nodes: Cluster, first: Coordinator) -> None:
    """A large state takes longer than the command waits."""
    nodes.cli("cluster", "restore", "--warehouse", nodes.warehouse, first.address, status=None)
    wait(lambda: answers_ok(first.address, "/v1/supervisors"), "the restore", [first])


def questions(lab: Lab) -> None:
    """`explain`, `events --since`, a past state and a restore, at one and at ten million events"""
    for name, events in EVENTS.items():
        with scratch() as directory, Cluster(directory) as nodes:
            options = [f"--events={lab.scaled(events)}", f"--brokers={lab.kafka.brokers}"]
            written = json.loads(run([bench_binary(), "history", nodes.warehouse, *options])[0])
            restore = _milliseconds(partial(_restore, nodes, nodes.add_coordinator()))
            lab.results.add(f"questions/{name}", restore_ms=restore, state_kb=written["state_bytes"] / 1_000)
            for sample in range(lab.samples):
                lab.results.add(f"questions/{name}", **_ask(nodes, written, sample))


def _ask(nodes: Cluster, written: dict[str, Any], sample: int) -> dict[str, float]:
    """Each figure is the mean of whole commands about moments from all of the history."""

    def explain(offset: int) -> None:
        found = nodes.cli_json("explain", written["supervisor"], "--partition=0", f"--offset={offset}")
        assert found["fate"] == "row" and found["task"], found

    def since(event: dict[str, Any]) -> None:
        lines = nodes.cli("events", "--json", "--since", event["time"], "--limit=1000").stdout.splitlines()
        assert json.loads(lines[0])["time"] == event["time"], lines[0]

    def state(event: dict[str, Any]) -> None:
        assert nodes.cli_json("replay", f"--at={event['seq']}")["hash"] == event["hash"]

    offsets, last = written["offsets"], written["events"]
    numbers = [(last * step // len(offsets) + ODD_STEP * (step + sample)) % last for step in range(len(offsets))]
    events = [nodes.api.get(f"/v1/events?after={number}&limit=1")[0] for number in numbers]
    return {
        "explain_ms": statistics.mean(_milliseconds(partial(explain, offset)) for offset in offsets),
        "since_ms": statistics.mean(_milliseconds(partial(since, event)) for event in events),
        "state_ms": statistics.mean(_milliseconds(partial(state, event)) for event in events),
    }


def files(lab: Lab) -> None:
    """A publish, a status and a failover, with a thousand and with a million live files"""
    for name, count in FILES.items():
        with _large_table(lab, lab.scaled(count)) as (nodes, supervisor):
            for _ in range(lab.samples):
                lab.results.add(
                    f"files/{name}",
                    **_publishing(nodes, supervisor),
                    status_ms=_median_get_ms(nodes.leader(), supervisor.path),
                    metrics_ms=_median_get_ms(nodes.leader(), "/metrics"),
                    failover_ms=_failover(nodes, supervisor),
                )


@contextmanager
def _large_table(lab: Lab, count: int) -> Iterator[tuple[Cluster, Supervisor]]:
    """Three coordinators and a worker, which go on with a table that has so many files."""
    topic = Topic(lab.kafka, seed=1)
    topic.create()
    spec = spec_for(topic, table={"target_file_size": "32KiB"}, tasks={"publish_every": "100ms"})
    with scratch() as directory, Cluster(directory) as nodes:
        run([bench_binary(), "files", nodes.warehouse, f"--files={count}", f"--spec={json.dumps(spec)}"])
        # The others get the state as a Raft snapshot, which may take longer than an entry.
        first = nodes.add_coordinator({"snapshot_every": 1})
        _restore(nodes, first)
        wait(lambda: first.api.metric("stoplog_raft_purged_index") >= 2, "a snapshot", [first])
        first.kill()
        config = directory / f"{first.name}.toml"
        config.write_text(config.read_text().replace("snapshot_every = 1\n", ""))
        _start_again(nodes, first)
        for _ in range(2):
            first.api.post("/v1/cluster/members", {"address": nodes.add_coordinator().address})
        wait(partial(_has_three_voters, nodes), "three voters", nodes.nodes())
        nodes.add_worker()
        supervisor = Supervisor(nodes.api, topic, spec)
        nodes.cli("supervisor", "reset", supervisor.name, "--to=earliest", "--reason=a real topic", "--yes")
        supervisor.resume()
        _publish(nodes, supervisor)
        assert supervisor.status()["table"]["segments"] > count
        yield nodes, supervisor
    topic.delete()
    topic.close()


def _has_three_voters(nodes: Cluster) -> bool:
    members = nodes.api.get("/v1/cluster")["members"]
    caught_up = [member for member in members if member["voter"] and member["reachable"] and not member["lag"]]
    return len(caught_up) == len(members) == 3


def _start_again(nodes: Cluster, node: Coordinator) -> None:
    node.start()
    wait(lambda: answers_ok(node.address, "/v1/supervisors"), "its start", nodes.nodes())


def _publish(nodes: Cluster, supervisor: Supervisor) -> None:
    """Produces some rows, and waits until the Iceberg table shows them."""
    supervisor.topic.fill(10)
    end = len(supervisor.topic.rows)

    def is_shown() -> bool:
        status = supervisor.status()
        return bool(status["epoch"] > 1 and status["cursor"] == {"0": end} and status["table"]["behind"] == 0)

    wait(is_shown, "a publish", nodes.workers.values(), QUICK_POLL)


def _publishing(nodes: Cluster, supervisor: Supervisor) -> dict[str, float]:
    """From the leader's order to read until the table's new metadata is recorded, and the coordinators' work for it."""
    after, meter = nodes.api.get("/v1/cluster")["head"]["seq"], Meter(nodes.coordinators.values())
    for _ in range(PUBLISHES):
        _publish(nodes, supervisor)
    cpu_ms = meter.read().cpu_seconds * 1_000 / PUBLISHES
    durations, ordered_at, published = [], 0.0, False
    for event in nodes.api.events(after=after):
        at = datetime.fromisoformat(event["time"]).timestamp() * 1_000
        if event["type"] == "end-offsets-set":
            ordered_at, published = at, False
        elif event["type"] == "published":
            published = ordered_at > 0
        elif event["type"] == "projected" and published:
            durations.append(at - ordered_at)
            published = False
    return {"publish_ms": statistics.mean(durations), "publish_cpu_ms": cpu_ms}


def _median_get_ms(node: Coordinator, path: str) -> float:
    return statistics.median(_milliseconds(partial(node.api.get, path)) for _ in range(STATUS_REQUESTS))


def _failover(nodes: Cluster, supervisor: Supervisor) -> float:
    """From the kill of the leader until its successor has put new rows into the Iceberg table."""
    old = nodes.leader()
    old.kill()
    took = _milliseconds(partial(_publish, nodes, supervisor))
    _start_again(nodes, old)
    wait(partial(_has_three_voters, nodes), "the old leader", nodes.nodes())
    return took
