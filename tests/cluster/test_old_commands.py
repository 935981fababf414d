"""The command line of release 0.1.0 works against a cluster of this one."""

import pytest

from harness import Message, Supervisor, spec_for
from harness.archive import wait_archived, wipe
from harness.upgrade import OLD


def ingest(cluster, topic):
    spec = spec_for(topic, table={"compact": False})
    path = cluster.write("spec.toml", spec)
    cluster.cli("apply", path, "--dry-run")
    cluster.cli("apply", path)
    cluster.cli("wait", spec["name"], "--timeout", "60s")
    return Supervisor(cluster.api, topic, spec)


def read(cluster, supervisor):
    name = supervisor.name
    for command, expected in [
        (["status"], name),
        (["status", name], supervisor.topic.name),
        (["supervisor", "show", name], supervisor.topic.name),
        (["segments", name], ".parquet"),
        (["dead-letters", "list", name], "not JSON"),
        (["dead-letters", "retry", name], "1 left"),
        (["events", "--supervisor", name], "published"),
        (["explain", name, "--partition=0", "--offset=3"], ".parquet"),
        (["cluster", "status"], "w1"),
    ]:
        assert expected in cluster.cli(*command).stdout, command


def steer_task(cluster, supervisor):
    task = supervisor.task()
    for command in [["list"], ["list", "--all"], ["show", task.id]]:
        assert task.id in cluster.cli("task", *command).stdout
    for fact in ["status", "start-time", "offsets", "ends"]:
        assert cluster.cli("task", fact, task.id).stdout
    cluster.cli("task", "pause", task.id)
    assert task.status() == "PAUSED"
    cluster.cli("task", "set-end", task.id, f"0={task.current()['0']}", "--hold")
    cluster.cli("task", "resume", task.id)
    cluster.cli("task", "stop", task.id, "--publish")
    assert task.outcome() == "SUCCEEDED"


def steer_supervisor(cluster, supervisor):
    name = supervisor.name
    cluster.cli("backfill", "pause", name)
    cluster.cli("backfill", "resume", name)
    cluster.cli("task", "pause", supervisor.task().id)
    supervisor.topic.fill(20)
    supervisor.wait_observed()
    cluster.cli("backfill", "skip", name)
    assert supervisor.events("skipped")
    cluster.cli("backfill", "list")
    cluster.cli("supervisor", "suspend", name)
    supervisor.wait(state="suspended", tasks=[])
    cluster.cli("supervisor", "resume", name)
    supervisor.assert_exactly_once()
    cluster.cli("supervisor", "reset", name, "--to", "earliest", "--reason", "a test", "--yes")
    assert len(supervisor.events("epoch-opened")) == 2
    cluster.cli("supervisor", "suspend", name)
    supervisor.wait(state="suspended", tasks=[])
    cluster.cli("supervisor", "delete", name)
    assert cluster.api.get("/v1/supervisors") == []


def steer_nodes(cluster, spare):
    for command, drained in [("drain", True), ("undrain", False)]:
        assert [worker["drained"] for worker in cluster.cli_json("cluster", command, "w1")["workers"]] == [drained]
    cluster.cli("cluster", "add", spare.address)
    assert f"{spare.name}, term" in cluster.cli("cluster", "transfer-leader", spare.name).stdout
    assert [member["name"] for member in cluster.cli_json("cluster", "remove", "c1")["members"]] == [spare.name]


def audit(cluster, export):
    for source in [[], ["--from", export], ["--from", cluster.warehouse]]:
        assert "No fault" in cluster.cli("verify", "--against-kafka", *source).stdout
        assert "running" in cluster.cli("replay", *source).stdout


def fail_to_audit(cluster, export):
    """It cannot check the hashes of format 2. docs/operations.md quotes what it says."""
    [raised] = cluster.api.events("format-raised")
    altered = f"event {raised['seq']} does not match its hash: it was altered"
    unknown = "the bytes have version 2, and this release reads version 1"
    for source, error in [([], altered), (["--from", export], altered), (["--from", cluster.warehouse], unknown)]:
        for command in ["verify", "replay"]:
            assert error in cluster.cli(command, *source, status=1).stderr


@pytest.mark.parametrize("raised", [False, True], ids=["format-1", "format-2"])
def test_the_old_command_line_works(cluster, new_topic, raised):
    cluster.add_coordinator({"archive_every": "100ms"})
    cluster.init("--format", "1")
    cluster.add_worker()
    if raised:
        cluster.cli("cluster", "upgrade")
    topic = new_topic(rows=20)
    topic.produce([Message(b"not JSON")])
    with cluster.as_release(OLD):
        supervisor = ingest(cluster, topic)
        read(cluster, supervisor)
        wait_archived(cluster)
        export = cluster.directory / "events.jsonl"
        export.write_text(cluster.cli("events", "--json").stdout)
        (fail_to_audit if raised else audit)(cluster, export)
        steer_task(cluster, supervisor)
        steer_supervisor(cluster, supervisor)
    # What the old command line exports, this release checks.
    assert "No fault" in cluster.cli("verify", "--from", export, "--log-only").stdout
    spare = cluster.add_coordinator()
    with cluster.as_release(OLD):
        steer_nodes(cluster, spare)


def test_the_old_command_line_founds_and_restores_a_cluster(cluster):
    node = cluster.add_coordinator({"archive_every": "100ms"})
    with cluster.as_release(OLD):
        cluster.init()
        wait_archived(cluster)
        wipe(node)
        assert cluster.cli_json("cluster", "restore", "--warehouse", cluster.warehouse, node.address)["format"] == 2
