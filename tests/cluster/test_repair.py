"""Damaged files are repaired, ranges are reprocessed, and doubles are removed, each with one event."""

import json

import pytest

from harness import Message, eventually, times
from harness.family import assert_fan_in_holds
from harness.lake import DEAD_LETTERS, Lake, local
from harness.mirror import Mirror, assert_shows, upsert
from harness.other_writer import OtherWriter
from harness.printed import explain
from harness.topic import COMPACTED


def corrupt(path):
    content = bytearray(local(path).read_bytes())
    content[len(content) // 3] ^= 0x40
    local(path).write_bytes(content)


def record(number, partition=0, timestamp=None, **fields):
    return Message(json.dumps({"id": number, **fields}).encode(), partition, timestamp=timestamp)


def publish(supervisor, messages):
    supervisor.topic.produce(messages)
    supervisor.wait_caught_up()


def contents(lake):
    """Both tables, whole."""
    lake.wait_current()
    rows = sorted(lake.records(), key=lambda row: (row["_epoch"], row["_partition"], row["_offset"], row.get("_item")))
    return rows, lake.records(DEAD_LETTERS)


def assert_no_fault(cluster):
    said = cluster.cli("verify", "--against-kafka").stdout
    assert "No fault" in said
    return said


def test_a_deleted_and_a_corrupted_file_come_back_with_the_same_rows(standalone, new_topic):
    """The files were compacted from blocks that other table partitions share, under two specs and after a retry."""
    topic, columns = new_topic(partitions=2), [{"name": "id", "type": "int"}, {"name": "shop", "type": "string"}]
    supervisor = standalone.supervise(topic, table={"columns": columns, "partition_by": ["shop"], "where": "id <> 3"})
    name, lake = supervisor.name, Lake(standalone, supervisor)
    publish(supervisor, [record(4_000_000_000, shop="a"), Message(b"not JSON"), Message(None)])
    for block in range(4):
        publish(supervisor, [record(3 * block + at, at % 2, shop=shop) for at, shop in enumerate("abc")])
    columns[0] = {"name": "id", "type": "long"}
    supervisor.apply(
        table={"where": "id <> 13", "columns": [*columns, {"name": "twice", "type": "long", "expr": "id * 2"}]}
    )
    standalone.cli("dead-letters", "retry", name)
    for block in range(4, 12):
        publish(supervisor, [record(3 * block + at, at % 2, shop=shop) for at, shop in enumerate("abc")])
    eventually(lambda: len(supervisor.segments()) < 13, "compactions")
    before = contents(lake)
    assert "none damaged" in standalone.cli("repair", name, "--wait").stdout

    found = supervisor.query("SELECT shop FROM segments WHERE id = 4000000000")
    assert found == [("a",)]
    missing = explain(standalone, supervisor, 0)["file"]
    altered = standalone.cli_json("explain", name, "--partition=1", "--offset=0")["file"]
    letters = explain(standalone, supervisor, 1)["file"]
    local(missing).unlink()
    local(letters).unlink()
    corrupt(altered)
    standalone.cli("verify", status=1)
    trial = standalone.cli_json("repair", name, "--dry-run")
    damage = {file["path"]: file["damage"] for file in trial["damaged"]}
    assert damage == {missing: "missing", letters: "missing", altered: "altered"}
    assert not trial["gone"] and not supervisor.events("files-checked")
    assert "no current file" in standalone.cli("repair", name, "--file", "x.parquet", status=1).stderr

    assert "restored" in standalone.cli("repair", name, "--wait").stdout
    assert len(supervisor.events("reread-finished")) == 1
    assert contents(lake) == before
    status = supervisor.status()
    assert (status["state"], status["rows"], status["dead_letters"]) == ("running", len(before[0]), 1)
    assert [explain(standalone, supervisor, offset)["fate"] for offset in (0, 1, 2)] == [
        "row",
        "dead-letter",
        "no-record",
    ]
    assert_no_fault(standalone)

    # A repaired file can be repaired again.
    local(explain(standalone, supervisor, 0)["file"]).unlink()
    standalone.cli("repair", name, "--wait")
    assert contents(lake) == before


def test_a_file_that_cannot_be_read_is_named_as_it_is_in_the_warehouse(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=5))
    Lake(standalone, supervisor).wait_current()
    file = local(explain(standalone, supervisor, 0)["file"])
    file.write_bytes(b"")
    assert str(file) in standalone.cli("explain", supervisor.name, "--partition=0", "--offset=0", status=1).stderr


def test_discarded_dead_letters_stay_out_unless_a_reprocessing_decodes_them(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(), table={"columns": [{"name": "id", "type": "int"}]})
    name, lake = supervisor.name, Lake(standalone, supervisor)
    discarded, retried = 4_000_000_000, 5_000_000_000

    def repair_every_file():
        before = contents(lake)
        for file in {explain(standalone, supervisor, offset)["file"] for offset in (0, 3, 4)}:
            local(file).unlink()
        standalone.cli("repair", name, "--wait")
        assert contents(lake) == before
        assert_no_fault(standalone)
        return [row["id"] for row in before[0]], len(before[1])

    old = [record(discarded, timestamp=1_000), Message(b"not JSON", timestamp=1_000)]
    publish(supervisor, [record(1), *old, record(retried), Message(b"nor this")])
    standalone.cli("dead-letters", "discard", name, "--before", "2000-01-01T00:00:00Z", "--yes")
    supervisor.apply(table={"columns": [{"name": "id", "type": "long"}]})
    standalone.cli("dead-letters", "retry", name)
    supervisor.wait(rows=2)
    assert repair_every_file() == ([1, retried], 1)

    standalone.cli("reprocess", name, "--from", "earliest", "--wait")
    assert repair_every_file() == ([1, discarded, retried], 1)
    assert explain(standalone, supervisor, 2)["fate"] == "discarded"

    standalone.cli("dead-letters", "discard", name, "--yes")
    standalone.cli("erase", name, "--where", f"id = {discarded}", "--yes", "--wait")
    assert_no_fault(standalone)


def test_a_partition_with_files_from_both_formats_is_repaired(cluster, new_topic):
    """Only the later files have a salted digest of the partition's values."""
    cluster.add_coordinator()
    cluster.init("--format", "1")
    cluster.add_worker()
    columns = [{"name": "id", "type": "int"}, {"name": "shop", "type": "string"}]
    supervisor = cluster.supervise(new_topic(), table={"columns": columns, "partition_by": ["shop"], "compact": False})
    name, lake = supervisor.name, Lake(cluster, supervisor)
    publish(supervisor, [record(1, shop="a"), record(4_000_000_000, shop="a")])
    cluster.cli("cluster", "upgrade")
    columns[0] = {"name": "id", "type": "long"}
    supervisor.apply(table={"columns": columns})
    cluster.cli("dead-letters", "retry", name)
    publish(supervisor, [record(2, shop="a")])
    supervisor.wait(rows=3)
    before = contents(lake)

    # The retry's file overlaps the first. Then the first and the last become one, which is lost in its turn.
    for offsets in [[1], [0, 2], [0]]:
        for file in [explain(cluster, supervisor, offset)["file"] for offset in offsets]:
            local(file).unlink()
        cluster.cli("repair", name, "--wait")
        assert contents(lake) == before
    assert_no_fault(cluster)


def test_a_file_keeps_the_columns_that_its_task_proposed_after_the_spec_had_changed(cluster, new_topic):
    cluster.start()
    table = {"columns": [{"name": "id", "type": "int"}], "on_new_field": "add"}
    supervisor = cluster.supervise(new_topic(), table=table)
    lake, worker = Lake(cluster, supervisor), cluster.workers["w1"]
    publish(supervisor, [record(1)])
    task = supervisor.task()
    task.pause()
    supervisor.topic.produce([record(2, note="late")])
    worker.freeze()
    task.set_end({"0": 2}, finish=True)
    supervisor.apply(table={"where": "id <> 3"})
    worker.wake()
    assert task.outcome() == "SUCCEEDED"
    assert supervisor.events("spec-changed")[-1]["seq"] < supervisor.events("schema-changed")[-1]["seq"]
    assert task.events("published")[-1]["spans"]["0"]["end"] == 2

    before = contents(lake)
    assert [row["note"] for row in before[0]] == [None, "late"]
    local(explain(cluster, supervisor, 1)["file"]).unlink()
    cluster.cli("repair", supervisor.name, "--wait")
    assert contents(lake) == before


def test_damage_shows_and_stops_no_compaction_and_what_kafka_lacks_is_a_gap_on_request(standalone, new_topic):
    topic = new_topic(rows=6)
    supervisor = standalone.supervise(topic)
    name, lake = supervisor.name, Lake(standalone, supervisor)
    lake.wait_current()
    [first] = supervisor.segments()
    content = local(first["path"]).read_bytes()
    corrupt(first["path"])
    supervisor.publish_singly(10)
    status = supervisor.wait_until(lambda status: status["table"]["segments"] == 2, "the others to be compacted")
    assert status["state"] == "unhealthy" and f"{first['path']} is altered" in status["error"]
    assert f"stoplog repair {name}" in standalone.cli("status", name).stdout
    assert standalone.api.metric("stoplog_damaged_files", supervisor=name) == 1

    local(first["path"]).write_bytes(content)
    assert "none damaged" in standalone.cli("repair", name).stdout
    supervisor.wait(state="running")

    local(first["path"]).unlink()
    topic.delete_records(0, before=4)
    assert "offsets 0..4 of partition 0" in standalone.cli("repair", name, "--wait", status=1).stderr
    assert supervisor.status()["table"]["damaged"] == 1
    assert "the rest is lost" in standalone.cli("repair", name, "--wait", "--yes").stdout
    lake.assert_exactly_once(topic.between({"0": 4}))
    status = supervisor.wait(state="running", rows=12)
    assert [(gap["start"], gap["end"], gap["cause"]) for gap in status["gaps"]] == [(0, 4, "lost")]
    assert [explain(standalone, supervisor, offset)["fate"] for offset in (3, 4)] == ["gap", "row"]
    assert "4 records lost" in assert_no_fault(standalone)


def test_a_range_is_reprocessed_under_todays_spec_and_doubles_are_removed(standalone, new_topic):
    topic, start = new_topic(), times.now() - times.HOUR
    topic.produce(record(number, timestamp=start + 1000 * number, price=number) for number in range(10))
    topic.produce([record("ten", timestamp=start + 10_000), record(11, timestamp=start + 11_000, price=11)])
    columns = [{"name": "id", "type": "long"}]
    supervisor = standalone.supervise(topic, table={"columns": columns, "where": "id <> 5"})
    name, lake = supervisor.name, Lake(standalone, supervisor)
    lake.wait_current()

    def prices():
        return [(row["_offset"], row["price"]) for row in contents(lake)[0]]

    supervisor.apply(table={"where": "id <> 6", "columns": [*columns, {"name": "price", "type": "long"}]})
    span = ["--from", times.spell(start + 4_000), "--to", "0=11"]
    assert "7 offsets" in standalone.cli("reprocess", name, *span, "--dry-run").stdout
    assert "starts at offset 9" in standalone.cli("reprocess", name, "--from", "0=9", "--to", "0=2", status=1).stderr
    said = standalone.cli("reprocess", name, *span, "--wait").stdout
    assert "replaced 5 rows and 1 dead letter by 5 rows and 1 dead letter" in said
    expected = [*((offset, None) for offset in range(4)), *((offset, offset) for offset in (4, 5, 7, 8, 9)), (11, None)]
    assert prices() == expected
    assert lake.table().current_snapshot().summary.operation.value == "overwrite"
    assert [explain(standalone, supervisor, offset)["fate"] for offset in (3, 5, 6)] == ["row", "row", "filtered"]
    assert_no_fault(standalone)

    # Each part is repaired under the spec that last read it.
    for segment in supervisor.segments():
        local(segment["path"]).unlink()
    standalone.cli("repair", name, "--wait")
    assert prices() == expected

    assert "no offset is in two epochs" in standalone.cli("deduplicate", name, "--wait").stdout
    standalone.cli("supervisor", "reset", name, "--to", "0=8", "--reason", "again", "--yes")
    supervisor.wait(rows=13)
    assert "removed 3 rows and 1 dead letter" in standalone.cli("deduplicate", name, "--wait").stdout
    assert prices() == [*expected[:-1], (11, 11)]
    supervisor.wait(rows=10, dead_letters=1)
    assert standalone.cli_json("explain", name, "--partition=0", "--offset=9", "--epoch=1")["fate"] == "replaced"
    assert "4 records in Kafka removed from the table as doubles" in assert_no_fault(standalone)


def test_doubles_that_a_reprocessing_could_not_read_again_are_removed(standalone, new_topic):
    topic, long_ago = new_topic(config=COMPACTED), times.now() - times.HOUR
    topic.produce(Message(topic.next_row(), key=key, timestamp=long_ago) for key in (b"a", b"b"))
    supervisor = standalone.supervise(topic)
    supervisor.wait(rows=2)
    standalone.cli("supervisor", "reset", supervisor.name, "--to", "earliest", "--reason", "again", "--yes")
    supervisor.wait(rows=4)
    topic.produce([Message(topic.next_row(), key=b"a", timestamp=long_ago)])
    # A much later record closes the segment, so that Kafka cleans it.
    topic.produce([Message(topic.next_row(), key=b"c")])
    supervisor.wait(rows=6)
    eventually(lambda: (0, 0) not in topic.surviving(), "the log cleaner")

    standalone.cli("reprocess", supervisor.name, "--from", "earliest", "--wait")
    standalone.cli("deduplicate", supervisor.name, "--wait")
    rows, _ = contents(Lake(standalone, supervisor))
    assert [(row["_epoch"], row["_offset"]) for row in rows] == [(2, 0), (2, 1), (2, 2), (2, 3)]
    assert_no_fault(standalone)


@pytest.mark.slow
def test_split_records_and_new_fields_are_read_again(standalone, new_topic):
    topic = new_topic()
    supervisor = standalone.supervise(
        topic,
        source={"split": "array"},
        table={"columns": [{"name": "shop", "type": "string"}], "partition_by": ["shop"]},
    )
    name, lake = supervisor.name, Lake(standalone, supervisor)
    for shops in ("aab", "bc", "ca"):
        publish(supervisor, [Message(json.dumps([{"shop": shop, "note": shops} for shop in shops]).encode())])
    before = contents(lake)
    for segment in supervisor.segments()[::2]:
        local(segment["path"]).unlink()
    standalone.cli("repair", name, "--wait")
    assert contents(lake) == before
    assert_no_fault(standalone)

    supervisor.apply(table={"on_new_field": "add"})
    standalone.cli("reprocess", name, "--from", "0=1", "--wait")
    assert [row["note"] for row in contents(lake)[0]] == [None] * 3 + ["bc"] * 2 + ["ca"] * 2
    assert_no_fault(standalone)


@pytest.mark.slow
def test_a_fan_in_is_repaired_through_a_failover_and_reprocessed_by_topic(cluster, family):
    cluster.start(3, 2)
    first, second = family.add("a", "b", rows=3)
    parent = family.parent(cluster)
    for _ in range(5):
        family.wait_rows(parent)
        first.fill(2)
        second.fill(2)
    family.wait_rows(parent)
    parent.wait_until(lambda status: status["table"]["segments"] < 10 and not status["jobs"], "a compaction")
    local(max(parent.segments(), key=lambda segment: segment["rows"])["path"]).unlink()
    assert {stretch["lane"]["topic"] for stretch in cluster.cli_json("repair", "shop")["scope"]} == {
        first.name,
        second.name,
    }
    cluster.fail_over()
    parent.wait_until(lambda status: status["table"]["reread"]["ended"], "the repair")
    assert_fan_in_holds(parent, [first, second])

    assert "--topic" in cluster.cli("reprocess", "shop", "--from", "earliest", status=1).stderr
    assert "13 rows" in cluster.cli("reprocess", "shop", "--topic", second.name, "--from", "earliest", "--wait").stdout
    assert_fan_in_holds(parent, [first, second])
    assert_no_fault(cluster)


@pytest.mark.slow
def test_a_file_that_was_given_up_is_filled_again_by_reprocessing(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=5))
    name, lake = supervisor.name, Lake(standalone, supervisor)
    lake.wait_current()
    local(supervisor.segments()[0]["path"]).unlink()
    assert "--yes" in standalone.cli("repair", name, "--give-up", status=1).stderr
    standalone.cli("repair", name, "--give-up", "--yes", "--wait")
    assert supervisor.status()["rows"] == 0 and "recorded gap" in assert_no_fault(standalone)
    standalone.cli("reprocess", name, "--from", "earliest", "--wait")
    lake.assert_exactly_once()
    assert_no_fault(standalone)


def test_a_topic_that_was_first_mistyped_is_reread_under_its_right_name(standalone, new_topic):
    topic = new_topic(rows=5)
    supervisor = standalone.supervise(topic, source={"topic": f"{topic.name}-mistyped"})
    supervisor.apply(source={"topic": topic.name})
    supervisor.wait_caught_up()
    lake = Lake(standalone, supervisor)
    lake.wait_current()
    local(supervisor.segments()[0]["path"]).unlink()
    standalone.cli("repair", supervisor.name, "--wait")
    standalone.cli("reprocess", supervisor.name, "--from", "earliest", "--wait")
    assert len(supervisor.events("reread-finished")) == 2
    lake.assert_exactly_once()
    assert_no_fault(standalone)


@pytest.mark.slow
def test_a_keyed_table_is_told_the_way_on(standalone, new_topic):
    topic = new_topic()
    topic.produce(upsert(key) for key in range(10))
    supervisor = standalone.supervise(topic, **Mirror.sections())
    name, lake = supervisor.name, Lake(standalone, supervisor)
    assert_shows(lake, supervisor, [(key, "north", 0) for key in range(10)])
    topic.produce([upsert(0, total=1)])
    expected = [(0, "north", 1), *((key, "north", 0) for key in range(1, 10))]
    assert_shows(lake, supervisor, expected)
    local(supervisor.segments()[0]["path"]).unlink()

    assert "--give-up" in standalone.cli("repair", name, "--yes", status=1).stderr
    assert "keyed" in standalone.cli("reprocess", name, "--from", "earliest", status=1).stderr
    standalone.cli("repair", name, "--give-up", "--yes", "--wait")
    standalone.cli("supervisor", "reset", name, "--to", "earliest", "--reason", "a lost file", "--yes")
    assert_shows(lake, supervisor, expected)
    assert_no_fault(standalone)


@pytest.mark.catalogs
def test_an_outside_table_is_repaired_but_not_where_another_writer_has_been(cluster, outside, new_topic):
    cluster.standalone({**outside.config(), "archive_every": "100ms"})
    topic, table = new_topic(rows=5), outside.table()
    supervisor = table.supervise(cluster, topic)
    table.wait_current(supervisor)
    OtherWriter(table).delete_by_position([1])
    eventually(lambda: supervisor.events("files-released"), "Stoplog to notice")
    supervisor.publish_singly(2)
    table.wait_current(supervisor)
    missing, altered = supervisor.segments()
    local(missing["path"]).unlink()
    corrupt(altered["path"])

    cluster.cli("repair", supervisor.name, "--wait")
    table.assert_exactly_once(supervisor)
    assert "another writer" in cluster.cli("reprocess", supervisor.name, "--from", "earliest", status=1).stderr
    cluster.cli("reprocess", supervisor.name, "--from", "0=5", "--wait")
    table.assert_exactly_once(supervisor)
    outside.verify(cluster, "--against-kafka")


def test_a_repair_of_a_halted_outside_table_is_refused_and_not_left_waiting(cluster, outside, new_topic):
    cluster.standalone({**outside.config(), "archive_every": "100ms"})
    table = outside.table()
    supervisor = table.supervise(cluster, new_topic(rows=5))
    table.wait_current(supervisor)
    outside.proxy.go_down()
    committed = supervisor.segments()
    supervisor.publish_singly(1)
    [waiting] = [local(file["path"]) for file in supervisor.segments() if file not in committed]
    moved = waiting.rename(cluster.directory / "moved")
    outside.proxy.come_up()
    assert "removed before its commit" in supervisor.wait(state="halted")["error"]

    assert "while it is halted" in cluster.cli("repair", supervisor.name, "--wait", status=1).stderr
    moved.rename(waiting)
    supervisor.resume()
    assert "none damaged" in cluster.cli("repair", supervisor.name).stdout
    table.assert_exactly_once(supervisor)
