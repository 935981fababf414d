"""Stoplog's own upkeep of a table in an outside catalog never undoes another writer's work."""

from pathlib import Path

import pytest

from harness import Message, eventually, times
from harness.catalog_faults import Hold, When
from harness.other_writer import OtherWriter
from harness.printed import explain

pytestmark = pytest.mark.catalogs

HASTY = {"keep_snapshots": "1s", "delete_after": "1s"}


def produce_at(topic, *milliseconds):
    return topic.produce(Message(topic.next_row()._replace(time=each * 1000)) for each in milliseconds)


@pytest.fixture(autouse=True)
def node(cluster, outside):
    cluster.standalone({**outside.config(), "archive_every": "100ms"})


def test_compaction_keeps_deleted_rows_deleted_and_added_rows_added(cluster, outside, new_topic):
    topic, table = new_topic(rows=10), outside.table()
    supervisor = table.supervise(cluster, topic)
    table.wait_current(supervisor)
    other = OtherWriter(table)
    other.delete_by_copying([1])
    other.delete_by_position([2])
    other.append(3)

    supervisor.publish_singly(12)
    eventually(lambda: "replace" in table.operations() and len(table.files()) < 10, "a compaction")
    table.assert_exactly_once(supervisor)
    assert explain(cluster, supervisor, 12)["file"].removeprefix("file://") in table.files()
    assert "another writer" in outside.verify(cluster, "--against-kafka")


@pytest.mark.parametrize(
    "change",
    [
        lambda other: other.delete_by_position([1]),
        lambda other: other.delete_by_copying([1]),
        OtherWriter.rewrite_files,
    ],
    ids=["position delete", "copy on write", "rewrite"],
)
def test_a_compaction_whose_input_changes_under_it_is_given_up(cluster, outside, new_topic, change):
    topic, table = new_topic(rows=3), outside.table()
    compaction = outside.proxy.inject(Hold(When.BEFORE), "replace")
    supervisor = table.supervise(cluster, topic)
    supervisor.wait_caught_up()
    supervisor.publish_singly(9)
    compaction.wait_struck()
    change(OtherWriter(table))
    assert compaction.release() == 409

    # Compaction goes on with what the table has now.
    before = table.operations().count("replace")
    supervisor.publish_singly(12)
    eventually(lambda: table.operations().count("replace") > before, "another compaction")
    table.assert_exactly_once(supervisor)
    outside.verify(cluster, "--against-kafka")


def test_retain_drops_old_partitions_and_brings_nothing_back(cluster, outside, new_topic):
    topic, table = new_topic(), outside.table()
    produce_at(topic, 0, 0)
    supervisor = table.supervise(cluster, topic, partition_by=["day(time)"])
    # In one span, `explain` could not tell the rows that expired from the one that is deleted.
    supervisor.wait_caught_up()
    recent = produce_at(topic, *[times.now()] * 2)
    table.wait_current(supervisor)
    OtherWriter(table).delete_by_position([2])

    supervisor.apply(table={"retain": "48h"})
    eventually(lambda: len(table.records()) == 1, "the old partition to go")
    table.assert_exactly_once(supervisor, {place: topic.rows[place] for place in recent})
    assert [explain(cluster, supervisor, offset)["fate"] for offset in (1, 2, 3)] == ["expired", "deleted", "row"]
    outside.verify(cluster, "--against-kafka")


def test_expiry_spares_a_tagged_snapshot_and_what_is_not_stoplogs(cluster, outside, new_topic):
    topic, table = new_topic(rows=3), outside.table()
    supervisor = table.supervise(cluster, topic, **HASTY)
    table.wait_current(supervisor)
    tagged = table.load().current_snapshot().snapshot_id
    table.load().manage_snapshots().create_tag(tagged, "audit").commit()
    OtherWriter(table).append(1)
    foreign = table.load().current_snapshot()
    uncommitted = Path(min(table.files())).with_name("another-writers.parquet")
    uncommitted.write_text("to be committed soon")

    supervisor.publish_singly(10)
    eventually(lambda: "replace" in table.operations(), "a compaction")

    def has_expired():
        supervisor.publish_singly(1)
        return "replace" not in table.operations()

    eventually(has_expired, "the compaction's snapshot to expire")
    assert table.load().scan(snapshot_id=tagged).to_arrow().num_rows == 3
    assert foreign in table.load().snapshots() and uncommitted.exists()
    table.assert_exactly_once(supervisor)


def test_upkeep_can_be_turned_off(cluster, outside, new_topic):
    """A second table, whose upkeep is on, shows that the time for each kind has come."""
    keys = {**HASTY, "partition_by": ["day(time)"]}
    untended, tended = outside.table("untended"), outside.table("tended")
    supervisors = [
        untended.supervise(cluster, new_topic(), **keys, upkeep=False),
        tended.supervise(cluster, new_topic(), **keys, retain="48h"),
    ]
    spec = supervisors[0].spec
    retaining = cluster.write("spec.toml", {**spec, "table": {**spec["table"], "retain": "48h"}})
    assert "`upkeep = false` forbids" in cluster.cli("apply", retaining, status=1).stderr

    now = times.now()
    for time in [0, *[now] * 11]:
        for table, supervisor in zip((untended, tended), supervisors, strict=True):
            produce_at(supervisor.topic, time)
            table.wait_current(supervisor)

    eventually(lambda: len(tended.records()) == 11, "retention")
    eventually(lambda: len(tended.files()) < 10, "compaction")
    eventually(lambda: len(tended.operations()) < 10, "expiry")
    untended.assert_exactly_once(supervisors[0])
    assert len(untended.files()) == 12 <= len(untended.operations()) and set(untended.operations()) == {"append"}


def test_a_retry_brings_back_no_dead_letter_that_another_writer_has_deleted(cluster, outside, new_topic):
    topic, table = new_topic(), outside.table()
    topic.produce([Message(b'{"id": 1}'), Message(b'{"id": 4000000000}')])
    supervisor = table.supervise(cluster, topic, columns=[{"name": "id", "type": "int"}])
    table.wait_current(supervisor)
    table.dead_letters().load().delete()
    eventually(lambda: supervisor.events("files-released"), "Stoplog to notice")

    supervisor.apply(table={"columns": [{"name": "id", "type": "long"}]})
    cluster.cli("dead-letters", "retry", supervisor.name)
    table.wait_current(supervisor)
    assert table.query("SELECT id FROM {table}") == [(1,)] and not table.dead_letters().records()
