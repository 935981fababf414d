"""The history outlives every coordinator's disk."""

import json
import shutil
from pathlib import Path

import pytest

from harness import eventually, reader
from harness.archive import FORGETFUL, chunks, flip_bit, restore, wait_archived, wait_trimmed, wipe


def assert_iceberg_holds(supervisor):
    """The Iceberg table comes to hold each of the topic's records once."""
    with reader.connect(iceberg=True) as database:

        def offsets():
            table = supervisor.api.get(f"/iceberg/v1/namespaces/stoplog/tables/{supervisor.name}")
            sql = f"SELECT _partition, _offset FROM iceberg_scan('{table['metadata-location']}')"
            return sorted(database.execute(sql).fetchall())

        eventually(lambda: offsets() == sorted(supervisor.topic.rows), "the Iceberg table to catch up")


def trimmed_history(cluster, new_topic, coordinators=1):
    """A supervisor whose first publish is in the archive only, and the events up to that."""
    cluster.start(coordinators, coordinator_config=FORGETFUL)
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic)
    supervisor.wait_caught_up()
    early = cluster.api.events()
    with topic.feeding():
        for node in cluster.coordinators.values():
            wait_trimmed(node, len(early))
    return supervisor, early


def test_queries_span_the_archive_and_the_local_log(cluster, new_topic):
    supervisor, early = trimmed_history(cluster, new_topic, coordinators=3)
    cluster.fail_over()
    supervisor.assert_exactly_once()

    events = cluster.api.events()
    assert events[: len(early)] == early
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    for after in range(len(events) - 3):
        assert cluster.api.get(f"/v1/events?after={after}&limit=3") == events[after : after + 3]
    assert cluster.api.get("/v1/events?type=cluster-created") == events[:1]
    assert cluster.api.get(f"/v1/state?at={len(early)}")["supervisors"][0]["rows"] == 10
    assert cluster.api.get(f"{supervisor.path}/explain?partition=0&offset=0")["fate"] == "row"
    assert "replay to the live state" in cluster.cli("verify").stdout


def test_events_are_archived_unasked_and_kept_while_they_cannot_be(cluster, new_topic):
    cluster.start(coordinator_config=FORGETFUL)
    node, archive = cluster.leader(), Path(cluster.warehouse) / "events"
    wait_archived(cluster)
    node.terminate()
    aside = archive.rename(cluster.directory / "aside")
    archive.write_text("in the way")
    node.start()
    first = node.api.metric("stoplog_events_first_local")

    topic = new_topic()
    supervisor = cluster.supervise(topic)
    with topic.feeding():
        node.wait_until(lambda: node.api.metric("stoplog_raft_purged_index") > 20, "to purge its Raft log")
    assert node.api.metric("stoplog_events_first_local") == first
    assert "Archive error" in cluster.cli("cluster", "status").stdout

    archive.unlink()
    aside.rename(archive)
    head = wait_archived(cluster)
    with topic.feeding():
        wait_trimmed(node, head)
    supervisor.assert_exactly_once()
    assert cluster.api.get("/v1/cluster")["archive_error"] is None
    cluster.cli("verify", "--from", cluster.warehouse)


def test_a_damaged_archive_is_named_and_ingestion_goes_on(cluster, new_topic):
    supervisor, _ = trimmed_history(cluster, new_topic)
    chunk = chunks(cluster)[1]
    middle = chunk.stat().st_size // 2
    flip_bit(chunk, middle)
    for source in [[], ["--from", cluster.warehouse]]:
        assert chunk.name in cluster.cli("verify", *source, status=1).stderr

    chunk.unlink()
    assert f"event {int(chunk.stem)} " in cluster.cli("verify", "--from", cluster.warehouse, status=1).stderr
    assert chunk.name in cluster.cli("events", status=1).stderr
    supervisor.topic.fill(10)
    supervisor.assert_exactly_once()


@pytest.mark.parametrize("store", ["directory", "bucket"])
def test_restore_with_every_disk_gone_and_the_workers_still_running(cluster, new_topic, request, store):
    if store == "bucket":
        cluster.use_bucket(request.getfixturevalue("bucket"))
    cluster.start(coordinators=3, workers=2, coordinator_config=FORGETFUL)
    topic = new_topic(partitions=2)
    supervisor = cluster.supervise(topic, tasks={"count": 2})
    with topic.feeding():
        supervisor.wait_progress()
        archived, old = cluster.api.events(), cluster.api.get("/v1/cluster")["id"]
        wait_archived(cluster)
        wipe(*cluster.coordinators.values())
        restore(cluster)
        supervisor.wait_progress()
        cluster.fail_over()
        supervisor.wait_progress()

    supervisor.assert_exactly_once()
    assert all(worker.running for worker in cluster.workers.values())
    assert cluster.api.events()[: len(archived)] == archived
    [restored] = cluster.api.events("cluster-restored")
    assert restored["cluster"] == cluster.api.get("/v1/cluster")["id"] != old
    wait_archived(cluster)
    cluster.cli("verify", "--against-kafka", "--anchor", f"{len(archived)}:{archived[-1]['hash']}")
    cluster.cli("verify", "--from", cluster.warehouse)


def test_restore_reads_again_what_the_archive_had_not_seen(cluster, new_topic):
    cluster.start(coordinator_config={"archive_every": "1h"})
    node, topic = cluster.leader(), new_topic(partitions=2, rows=100)
    supervisor = cluster.supervise(topic, table={"delete_after": "1s", "compact": False})
    supervisor.wait_caught_up()
    # A leader archives when its term begins, and here never again.
    node.restart()
    published = supervisor.events("published")[-1]["seq"]
    eventually(lambda: cluster.api.get("/v1/cluster")["archived"] >= published, "the first rows")
    kept = {segment["path"] for segment in supervisor.segments()}
    topic.fill(100)
    supervisor.wait_caught_up()
    assert_iceberg_holds(supervisor)
    orphans = {segment["path"] for segment in supervisor.segments()} - kept
    late = cluster.supervise(new_topic(rows=10))
    late.wait_caught_up()
    lost = cluster.api.events()[-1]

    with topic.feeding():
        wipe(node)
        restore(cluster)
        supervisor.wait_progress()
    supervisor.assert_exactly_once()
    assert_iceberg_holds(supervisor)
    paths = {segment["path"] for segment in supervisor.segments()}
    assert orphans and kept <= paths and not orphans & paths

    assert cluster.api.request("GET", late.path).status == 404
    late.apply()
    late.assert_exactly_once()
    assert_iceberg_holds(late)
    cluster.cli("verify", "--against-kafka")
    assert "anchor" in cluster.cli("verify", "--anchor", f"{lost['seq']}:{lost['hash']}", status=1).stderr

    def condemned():
        return {Path(path).name for event in supervisor.events("files-condemned") for path in event["paths"]}

    eventually(lambda: {Path(path).name for path in orphans} <= condemned(), "the orphans to be condemned")


def test_standalone_waits_for_a_restore_when_its_disk_is_gone(cluster, new_topic):
    node = cluster.standalone({"warehouse": cluster.warehouse, "archive_every": "100ms"})
    supervisor = cluster.supervise(new_topic(rows=10))
    supervisor.wait_caught_up()
    wait_archived(cluster)
    node.kill()
    shutil.rmtree(cluster.directory / "data")
    node.start()
    node.wait_until(lambda: "stoplog cluster restore" in node.log(), "to ask for a restore")

    restore(cluster)
    supervisor.topic.fill(10)
    supervisor.assert_exactly_once()


def test_restore_is_refused_without_a_sound_archive_and_init_with_one(cluster, new_topic):
    supervisor, _ = trimmed_history(cluster, new_topic)
    wait_archived(cluster)
    assert "already belongs" in restore(cluster, status=1).stderr
    wipe(*cluster.coordinators.values())
    [address] = cluster.addresses()
    refused = cluster.cli("cluster", "init", "--warehouse", cluster.warehouse, address, status=1)
    assert "cluster restore" in refused.stderr
    refused = cluster.cli("cluster", "restore", "--warehouse", cluster.directory / "empty", address, status=1)
    assert "no event archive" in refused.stderr

    copy = shutil.copytree(cluster.warehouse, cluster.directory / "copy")
    refused = cluster.cli("cluster", "restore", "--warehouse", copy, address, status=1)
    assert f"restore from {cluster.warehouse}" in refused.stderr

    chunk = chunks(cluster)[1]
    aside = chunk.rename(cluster.directory / "aside")
    assert f"event {int(chunk.stem)} " in restore(cluster, status=1).stderr
    aside.rename(chunk)
    restore(cluster)
    supervisor.topic.fill(10)
    supervisor.assert_exactly_once()


def test_a_former_cluster_that_comes_back_cannot_extend_the_archive(cluster, new_topic):
    supervisor, _ = trimmed_history(cluster, new_topic)
    supervisor.wait_caught_up()
    wait_archived(cluster)
    old, worker = cluster.leader(), cluster.workers["w1"]
    old.kill()
    new = cluster.add_coordinator(FORGETFUL)
    restore(cluster)
    cluster.add_worker({"coordinators": [new.address]})
    supervisor.topic.fill(10)
    supervisor.assert_exactly_once()
    wait_archived(cluster)

    supervisor.api = new.api
    old.start()
    with supervisor.topic.feeding():
        error = eventually(lambda: old.api.get("/v1/cluster")["archive_error"], "the old cluster to notice")
        supervisor.wait_progress()
    assert "another cluster" in error
    old.kill()
    worker.kill()
    supervisor.assert_exactly_once()
    head = wait_archived(cluster)
    replayed = json.loads(cluster.cli("replay", "--json", "--from", cluster.warehouse, "--at", str(head)).stdout)
    assert replayed == new.api.get(f"/v1/state?at={head}")
    cluster.cli("verify")
