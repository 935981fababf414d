"""A cluster of release 0.1.0 becomes one of this release, node by node, and then has its format raised."""

import pytest

from harness import eventually
from harness.archive import wait_archived, wipe
from harness.locations import binary
from harness.process import Process
from harness.upgrade import (
    NEW,
    OLD,
    cluster_format,
    make_leader,
    restart_from_snapshot,
    wait_releases,
    wait_replicated,
)

# Frequent checkpoints, so that each release opens the other's, and there is soon a snapshot to send.
CONFIG = {"archive_every": "1s", "snapshot_every": 10}


def replace_coordinators(cluster, supervisor):
    def replace(node, release):
        assert node.terminate() == 0
        node.start_as(release)
        wait_replicated(cluster, node)

    def lead(node, checked_by):
        """The other release's replay gives the state that the node has."""
        make_leader(cluster, node)
        supervisor.wait_progress()
        with cluster.as_release(checked_by):
            assert "replay to the live state" in cluster.cli("verify", "--log-only").stdout

    first, second, third = cluster.coordinators.values()
    restart_from_snapshot(cluster, first, NEW, sender=second)
    lead(first, checked_by=OLD)
    restart_from_snapshot(cluster, second, OLD, sender=first)
    lead(second, checked_by=NEW)
    # Back and forward again, on a checkpoint that the other release wrote.
    replace(first, OLD)
    lead(first, checked_by=NEW)
    for node in [first, second, third]:
        replace(node, NEW)


def replace_workers(cluster, supervisor):
    def replace(worker, release):
        """It takes the other worker's tasks afterwards, so each release carries on from the other's files."""
        assert worker.terminate() == 0
        head = cluster.api.get("/v1/cluster")["head"]["seq"]
        worker.start_as(release)
        worker.wait_until(lambda: cluster.api.events("worker-joined", after=head, worker=worker.name), "to join")
        [other] = cluster.workers.keys() - {worker.name}
        cluster.api.post(f"/v1/workers/{other}/drain")
        eventually(lambda: {task.worker for task in supervisor.tasks()} == {worker.name}, "the tasks to move")
        supervisor.wait_progress()
        cluster.api.post(f"/v1/workers/{other}/undrain")

    first, second = cluster.workers.values()
    for worker, release in [(first, NEW), (first, OLD), (first, NEW), (second, NEW)]:
        replace(worker, release)


def wait_spread(supervisor):
    """Waits until each worker has one of the two tasks, after which nothing moves them."""

    def probe():
        tasks = supervisor.wait_tasks(2)
        assert len({task.worker for task in tasks}) == 2, tasks
        return tasks

    return eventually(probe, "a task on each worker")


def assert_verifies_against_kafka(cluster, *source):
    assert "No fault" in cluster.cli("verify", "--against-kafka", *source).stdout


@pytest.mark.parametrize(
    "steps",
    [(replace_coordinators, replace_workers), (replace_workers, replace_coordinators)],
    ids=["coordinators-first", "workers-first"],
)
def test_a_cluster_is_upgraded_under_traffic(cluster, new_topic, steps):
    with cluster.as_release(OLD):
        cluster.start(coordinators=3, workers=2, coordinator_config=CONFIG)
    topic = new_topic(partitions=4)
    supervisor = cluster.supervise(topic, tasks={"count": 2, "publish_every": "500ms"})
    with topic.feeding(rows_per_second=40):
        supervisor.wait_progress()
        for replace in steps:
            replace(cluster, supervisor)
        wait_releases(cluster, old=set())
        assert cluster_format(cluster) == 1
        readers = wait_spread(supervisor)

        head = cluster.api.get("/v1/cluster")["head"]["seq"]
        assert cluster.cli_json("cluster", "upgrade")["format"] == 2
        [raised] = cluster.api.events("format-raised", after=head)
        for reader in readers:
            eventually(lambda task=reader: task.events("published", after=raised["seq"]), f"{reader.id} to publish")
        assert supervisor.tasks() == readers
    supervisor.assert_exactly_once()
    assert {event["outcome"] for event in cluster.api.events("stopped")} <= {"SUCCEEDED", "STOPPED"}

    wait_archived(cluster)
    export = cluster.directory / "events.jsonl"
    export.write_text(cluster.cli("events", "--json").stdout)
    for source in [[], ["--from", export], ["--from", cluster.warehouse]]:
        assert_verifies_against_kafka(cluster, *source)

    wipe(*cluster.coordinators.values())
    restored = cluster.cli_json("cluster", "restore", "--warehouse", cluster.warehouse, *cluster.addresses())
    assert restored["format"] == 2
    topic.fill(40)
    supervisor.assert_exactly_once()
    assert_verifies_against_kafka(cluster, "--anchor", f"{raised['seq']}:{raised['hash']}")


def test_the_raise_names_each_node_that_holds_it_back(cluster):
    new, down = cluster.add_coordinator(), cluster.add_coordinator()
    with cluster.as_release(OLD):
        old = cluster.add_coordinator()
    cluster.init()
    cluster.add_worker()
    with cluster.as_release(OLD):
        old_worker = cluster.add_worker()
    assert cluster_format(cluster) == 1

    def refusal():
        make_leader(cluster, new)
        reply = cluster.api.request("POST", "/v1/cluster/upgrade")
        assert reply.status == 409, reply
        return reply.body["error"]["message"]

    down.kill()
    message = refusal()
    for holder in ["coordinator c2 does not answer", "coordinator c3 runs 0.1.0", "worker w2 runs 0.1.0"]:
        assert holder in message
    assert "c1" not in message and "w1" not in message
    assert message in cluster.cli("cluster", "upgrade", status=1).stderr

    down.start()
    old.terminate()
    old.start_as(NEW)
    wait_releases(cluster, old={"w2"})
    assert "but worker w2 runs 0.1.0." in refusal()
    assert cluster_format(cluster) == 1

    old_worker.terminate()
    eventually(lambda: cluster.api.events("worker-left", worker="w2"), "w2 to leave")
    for _ in range(2):
        assert cluster.cli_json("cluster", "upgrade")["format"] == 2
    assert len(cluster.api.events("format-raised")) == 1


def test_a_leader_of_the_old_release_cannot_raise_the_format(cluster):
    with cluster.as_release(OLD):
        old = cluster.add_coordinator()
    new = cluster.add_coordinator()
    cluster.init()
    assert cluster_format(cluster) == 1
    make_leader(cluster, old)
    for node in [old, new]:
        assert "coordinator c1 runs 0.1.0" in cluster.cli("cluster", "upgrade", server=node.address, status=1).stderr


def test_a_new_cluster_is_in_format_2(cluster):
    cluster.start(workers=0)
    assert [event["format"] for event in cluster.api.events("cluster-created")] == [2]
    assert cluster_format(cluster) == 2


def test_a_cluster_that_starts_in_format_1_takes_nodes_of_the_old_release(cluster, new_topic):
    founder = cluster.add_coordinator()
    init = ["cluster", "init", "--warehouse", cluster.warehouse, founder.address, "--format"]
    for unknown in ["0", "3"]:
        assert "format" in cluster.cli(*init, unknown, status=1).stderr
    assert cluster.cli_json(*init, "1")["format"] == 1
    with cluster.as_release(OLD):
        old = cluster.add_coordinator()
        cluster.cli("cluster", "add", old.address, server=founder.address)
        cluster.add_worker()
    make_leader(cluster, old)
    cluster.supervise(new_topic(rows=50)).assert_exactly_once()


def test_after_the_raise_nodes_of_the_old_release_are_refused_and_harm_nothing(cluster, new_topic):
    for _ in range(3):
        cluster.add_coordinator()
    cluster.init("--format", "1")
    cluster.add_worker()
    topic = new_topic(partitions=2)
    supervisor = cluster.supervise(topic)
    with topic.feeding():
        reader = supervisor.task()
        cluster.cli("cluster", "upgrade")

        # Under the name of the worker that has the task, which a join would end.
        with cluster.as_release(OLD):
            worker = cluster.add_worker({"name": "w1"}, wait=False)
        assert worker.wait() == 1
        assert "it runs release 0.1.0, which cannot work in this cluster's format 2" in worker.log()

        member = cluster.followers()[0]
        wait_replicated(cluster, member)
        assert member.terminate() == 0
        member.command[0] = binary(OLD)
        Process.start(member)
        assert member.wait() == 1
        assert "the bytes have version 2, and this release reads version 1" in member.log()
        member.start_as(NEW)
        make_leader(cluster, member)

        with cluster.as_release(OLD):
            stranger = cluster.add_coordinator()
        refusal = cluster.cli("cluster", "add", stranger.address, server=member.address, status=1).stderr
        assert "c4 runs release 0.1.0, which cannot read this cluster's format 2" in refusal
        assert stranger.api.get("/v1/node")["cluster"] is None
        stranger.kill()

        supervisor.wait_progress()
        assert supervisor.task() == reader
    assert [member["name"] for member in cluster.api.get("/v1/cluster")["members"]] == ["c1", "c2", "c3"]
    supervisor.assert_exactly_once()
    assert_verifies_against_kafka(cluster)


def test_a_worker_of_the_old_release_that_slept_through_the_raise_exits(cluster, new_topic):
    cluster.add_coordinator({"lease": "1500ms"})
    cluster.init("--format", "1")
    with cluster.as_release(OLD):
        sleeper = cluster.add_worker()
    topic = new_topic()
    supervisor = cluster.supervise(topic)
    with topic.feeding():
        supervisor.wait_progress()
        sleeper.freeze()
        cluster.add_worker()
        eventually(lambda: cluster.api.events("worker-left", worker=sleeper.name), "its lease to run out")
        cluster.cli("cluster", "upgrade")
        sleeper.wake()
        assert sleeper.wait() == 1
        assert "cannot work in this cluster's format 2" in sleeper.log()
        supervisor.wait_progress()
    supervisor.assert_exactly_once()
