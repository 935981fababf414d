"""A keyed table holds the last record of each key, in every snapshot and whatever befalls the cluster."""

import shutil

import pyarrow as arrow
import pytest

from harness import Message, eventually
from harness.catalog_faults import Lose, When
from harness.lake import Lake
from harness.mirror import COLUMNS, SELECT, Mirror, assert_shows, tombstone, upsert, values_of, wait_resolved


def explain(cluster, supervisor, offset):
    found = cluster.api.get(f"{supervisor.path}/explain?partition=0&offset={offset}")
    return found["fate"], found["by"] and found["by"]["offset"]


@pytest.mark.parametrize(("version", "deletes_format"), [(None, "PARQUET"), (3, "PUFFIN")])
def test_upserts_and_tombstones_are_applied_and_explained(standalone, new_topic, version, deletes_format):
    topic = new_topic()
    topic.produce([upsert(key) for key in range(20)])
    supervisor = standalone.supervise(topic, **Mirror.sections(partition_by=["region"], format_version=version))
    lake = Lake(standalone, supervisor)
    assert_shows(lake, supervisor, [(key, "north", 0) for key in range(20)])

    topic.produce([upsert(0, total=1), upsert(0, region="south", total=2), tombstone(1), tombstone(99)])
    assert_shows(lake, supervisor, [(0, "south", 2)] + [(key, "north", 0) for key in range(2, 20)])
    deletes = lake.table().inspect.delete_files().to_pylist()
    assert [(file["content"], file["file_format"]) for file in deletes] == [(1, deletes_format)]
    assert [explain(standalone, supervisor, offset) for offset in (0, 1, 2, 20, 21)] == [
        ("replaced", 21),
        ("deleted", 22),
        ("row", None),
        ("replaced", 21),
        ("row", None),
    ]
    standalone.cli("verify", "--against-kafka")


def test_every_snapshot_is_a_fold_through_kills_and_a_lost_disk(cluster, new_topic, seed):
    cluster.start(coordinators=3, workers=2)
    topic = new_topic(partitions=3)
    mirror = Mirror(topic, seed, keys=300)
    sections = mirror.sections(partition_by=["region"])
    supervisor = cluster.supervise(topic, tasks={"replicas": 2}, **sections)

    def lose_disk():
        worker = cluster.workers[supervisor.events("assigned")[-1]["worker"]]
        worker.kill()
        shutil.rmtree(cluster.directory / worker.name)
        worker.start()

    for fault in (lose_disk, cluster.fail_over, cluster.workers["w1"].restart, cluster.workers["w2"].restart):
        mirror.change(300)
        wait_resolved(supervisor)
        mirror.change(30)
        fault()
        mirror.change(30)

    lake = Lake(cluster, supervisor)
    assert_shows(lake, supervisor, mirror.fold())
    assert supervisor.events("compacted")
    mirror.assert_every_snapshot(lake.table())
    cluster.cli("verify", "--against-kafka")


def test_version_3_in_an_outside_catalog(cluster, outside, new_topic, seed):
    cluster.standalone(outside.config())
    topic, table = new_topic(), outside.table()
    mirror = Mirror(topic, seed, keys=400)
    supervisor = cluster.supervise(topic, **mirror.sections(format_version=3, **table.keys))
    for count in (800, 10, 10, 200, 10):
        mirror.change(count)
        wait_resolved(supervisor)

    assert table.load().format_version == 3
    assert values_of(table.records()) == table.query(SELECT) == mirror.fold()
    mirror.assert_every_snapshot(table.load())
    outside.verify(cluster, "--against-kafka")


def test_order_by_outranks_arrival_and_a_delete_is_remembered(standalone, new_topic):
    topic = new_topic(partitions=2)
    supervisor = standalone.supervise(topic, **Mirror.sections(order_by="total"))
    lake = Lake(standalone, supervisor)
    topic.produce([upsert(1, total=10), upsert(2, total=10), tombstone(2), upsert(3, total=10), tombstone(3)])
    assert_shows(lake, supervisor, [(1, "north", 10)])

    topic.produce([upsert(1, 1, total=9), upsert(2, 1, total=9), upsert(3, 1, total=11)])
    assert_shows(lake, supervisor, [(1, "north", 10), (3, "north", 11)])
    standalone.cli("verify", "--against-kafka")


def test_a_row_that_stops_matching_is_deleted_and_columns_are_added(standalone, new_topic):
    topic = new_topic()
    supervisor = standalone.supervise(topic, **Mirror.sections(where="total < 100"))
    lake = Lake(standalone, supervisor)
    topic.produce([upsert(1), upsert(2), upsert(3)])
    wait_resolved(supervisor)

    supervisor.apply(table={"columns": [*COLUMNS, {"name": "note", "type": "string"}]})
    supervisor.wait_until(lambda status: all(task["spec_version"] == 2 for task in status["tasks"]), "new tasks")
    topic.produce([upsert(1, total=100), upsert(2, note="late")])
    assert_shows(lake, supervisor, [(2, "north", 0), (3, "north", 0)])
    assert lake.query("SELECT note FROM {table} ORDER BY id") == [("late",), (None,)]
    standalone.cli("verify", "--against-kafka")


def test_a_bad_record_halts_the_table(standalone, new_topic):
    topic = new_topic()
    topic.produce([upsert(1), Message(b'{"region": "north"}'), upsert(2)])
    supervisor = standalone.supervise(topic, **Mirror.sections())
    error = supervisor.wait(state="halted")["error"]
    assert "offset 1" in error and "`id`" in error


def test_verify_finds_a_lost_file_of_deletes(standalone, new_topic):
    topic = new_topic()
    topic.produce([upsert(key) for key in range(20)])
    supervisor = standalone.supervise(topic, **Mirror.sections())
    wait_resolved(supervisor)
    topic.produce([upsert(0, total=1)])
    wait_resolved(supervisor)
    [deletes] = standalone.directory.rglob("tables/**/*.deletes.parquet")
    deletes.unlink()
    assert deletes.name in standalone.cli("verify", status=1).stderr


def test_in_an_outside_catalog_until_another_writer_adds_rows(cluster, outside, new_topic, seed):
    cluster.standalone(outside.config())
    topic, table = new_topic(partitions=2), outside.table()
    mirror = Mirror(topic, seed, keys=200)
    supervisor = cluster.supervise(topic, **mirror.sections(partition_by=["region"], **table.keys))
    mirror.change(400)
    for when in (When.BEFORE, When.AFTER):
        wait_resolved(supervisor)
        lost = outside.proxy.inject(Lose(when, 503))
        mirror.change(20)
        lost.wait_struck()
    wait_resolved(supervisor)

    assert values_of(table.records()) == table.query(SELECT) == mirror.fold()
    mirror.assert_every_snapshot(table.load())
    outside.verify(cluster, "--against-kafka")

    def append():
        loaded = table.load()
        loaded.append(arrow.Table.from_pylist(table.records()[:1], loaded.schema().as_arrow()))
        return True

    supervisor.suspend()
    supervisor.wait(jobs=[])
    eventually(append, "another writer's rows")
    supervisor.resume()
    mirror.change(20)
    assert "another writer" in supervisor.wait(state="halted")["error"]
