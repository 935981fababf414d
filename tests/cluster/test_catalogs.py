"""A table that Stoplog creates in an outside catalog, or moves there, and the commands that follow it."""

from pathlib import Path

import pytest

from harness import Message, reader
from harness.lake import Lake
from harness.outside import assert_watermark_is_in_the_log
from harness.printed import explain, printed_settings


def test_a_new_table_has_rows_dead_letters_a_watermark_and_working_commands(cluster, outside, new_topic):
    outside.proxy.use_prefix("analytics", "main")
    cluster.standalone(outside.config())
    topic, table = new_topic(partitions=2, rows=10), outside.table()
    [(_, bad)] = topic.produce([Message(b"garbage")])
    supervisor = table.supervise(cluster, topic, properties={"owner": "sales"})
    cluster.cli("wait", supervisor.name, "--timeout", "60s")
    table.assert_holds(topic.rows)

    assert table.load().properties["owner"] == "sales"
    assert_watermark_is_in_the_log(cluster, supervisor, table)
    for commit in outside.proxy.commits:
        assert {"assert-table-uuid", "assert-ref-snapshot-id"} <= {each["type"] for each in commit.body["requirements"]}
    assert table.dead_letters().query("SELECT _offset, value FROM {table}") == [(bad, b"garbage")]
    assert "garbage" in cluster.cli("dead-letters", "list", supervisor.name).stdout
    assert all(file.startswith(table.load().location().removeprefix("file://")) for file in table.files())

    explanation = explain(cluster, supervisor, 0)
    assert explanation["fate"] == "row" and explanation["file"].removeprefix("file://") in table.files()
    assert explain(cluster, supervisor, bad)["fate"] == "dead-letter"

    settings = printed_settings(cluster, supervisor)
    with reader.connect(iceberg=True) as database:
        attach, *queries = settings["DuckDB"]
        database.execute(attach)
        assert {len(database.execute(query).fetchall()) for query in queries} == {10}
    names = {}
    exec("\n".join(settings["PyIceberg"]), names)
    assert names["table"].metadata_location == table.load().metadata_location

    outside.verify(cluster, "--against-kafka")
    missing = Path(min(table.files()))
    missing.unlink()
    assert missing.name in outside.verify(cluster, status=1)


@pytest.mark.catalogs
def test_nested_namespaces_are_created_and_partitions_are_the_specs(cluster, outside, new_topic):
    cluster.standalone(outside.config())
    table = outside.table("europe.north.orders")
    supervisor = table.supervise(cluster, new_topic(rows=50), partition_by=["day(time)", "bucket(4, id)"])
    table.assert_exactly_once(supervisor)
    loaded = table.load()
    assert loaded.name() == (outside.namespace, "europe", "north", "orders")
    assert [str(field.transform) for field in loaded.spec().fields] == ["day", "bucket[4]"]
    assert loaded.scan("id = 7").to_arrow()["id"].to_pylist() == [7]
    assert len(list(loaded.scan("id = 7").plan_files())) < len(table.files())


@pytest.mark.catalogs
def test_dead_letters_are_retried_into_the_table(cluster, outside, new_topic):
    cluster.standalone(outside.config())
    topic, table = new_topic(), outside.table()
    topic.produce([Message(b'{"id": 1}'), Message(b'{"id": 4000000000}'), Message(b"garbage")])
    supervisor = table.supervise(cluster, topic, columns=[{"name": "id", "type": "int"}])
    table.wait_current(supervisor)
    assert [letter["_offset"] for letter in table.dead_letters().records()] == [1, 2]

    supervisor.apply(table={"columns": [{"name": "id", "type": "long"}]})
    assert "repaired 1 dead letter; 1 left" in cluster.cli("dead-letters", "retry", supervisor.name).stdout
    table.wait_current(supervisor)
    assert table.query("SELECT _offset, id FROM {table} ORDER BY 1") == [(0, 1), (1, 4_000_000_000)]
    assert [letter["_offset"] for letter in table.dead_letters().records()] == [2]


def test_a_running_supervisor_moves_without_reading_kafka_again(cluster, outside, new_topic):
    cluster.standalone({**outside.config(), "archive_every": "100ms"})
    topic, table = new_topic(partitions=2, rows=100), outside.table()
    [(_, bad)] = topic.produce([Message(b"garbage")])
    supervisor = cluster.supervise(topic, table={"keep_snapshots": "1s", "delete_after": "1s"})
    Lake(cluster, supervisor).wait_current()
    for partition, end in topic.ends().items():
        topic.delete_records(int(partition), end)

    with topic.feeding():
        supervisor.wait_progress()
        supervisor.apply(table=table.keys)
        for _ in range(3):
            outside.proxy.wait_commit()
    table.assert_exactly_once(supervisor)
    assert [letter["_offset"] for letter in table.dead_letters().records()] == [bad]
    assert supervisor.status()["rows"] == len(topic.rows) and not supervisor.events("gap-recorded")
    assert all(file.startswith(table.load().location().removeprefix("file://")) for file in table.files())
    assert explain(cluster, supervisor, 0)["fate"] == "row"
    outside.verify(cluster)
