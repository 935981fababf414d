"""Tables that release 0.1.0 wrote become ones that every engine reads, and that release can still go on from them."""

import json
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow.parquet

from harness import Message, eventually
from harness.lake import DEAD_LETTERS, ROWS, Lake

RELEASE = "0.1.0"
CONFIG = {"archive_every": "100ms"}
READ_BY_EVERY_ENGINE = {"PLAIN", "RLE", "RLE_DICTIONARY"}


def restart(cluster):
    cluster.coordinators["standalone"].terminate()
    cluster.standalone(CONFIG)


def encodings(lake, namespace=ROWS):
    files = [pyarrow.parquet.read_metadata(task.file.file_path) for task in lake.table(namespace).scan().plan_files()]
    groups = [file.row_group(number) for file in files for number in range(file.num_row_groups)]
    return {used for group in groups for column in range(group.num_columns) for used in group.column(column).encodings}


def misnamed(cluster):
    return list(Path(cluster.directory).glob("data/warehouse/*/*/metadata/[!v]*.metadata.json"))


def nested(day):
    return Message(json.dumps({"meta": {"ts": f"2026-03-0{day}T10:00:00Z"}}).encode())


def days(lake):
    return {task.file.partition[0] for task in lake.table().scan().plan_files()}


def epoch_day(day):
    return (date(2026, 3, day) - date(1970, 1, 1)).days


def test_a_table_heals_and_either_release_goes_on_from_the_other(cluster, new_topic):
    with cluster.as_release(RELEASE):
        cluster.standalone(CONFIG)
    supervisor = cluster.supervise(new_topic(rows=100), table={"delete_after": "1s"})
    lake = Lake(cluster, supervisor)
    lake.wait_current()
    assert misnamed(cluster) and "DELTA_BINARY_PACKED" in encodings(lake)

    restart(cluster)
    eventually(lambda: not misnamed(cluster), "the idle tables' old metadata to go")
    assert lake.table().location() == f"file://{lake.location}"
    supervisor.publish_singly(9)
    supervisor.wait_until(lambda status: status["table"]["segments"] == 1, "a compaction")
    lake.assert_exactly_once()
    assert encodings(lake) <= READ_BY_EVERY_ENGINE

    with cluster.as_release(RELEASE):
        restart(cluster)
    seen = cluster.api.events()[-1]["seq"]
    supervisor.publish_singly(2)
    eventually(lambda: supervisor.events("files-condemned", after=seen), "its sweep")
    lake.assert_exactly_once()

    restart(cluster)
    eventually(lambda: not misnamed(cluster), "the old release's metadata to go again")
    lake.assert_exactly_once()
    cluster.cli("verify")


def test_one_command_rewrites_the_files_that_compaction_would_leave(cluster, new_topic):
    with cluster.as_release(RELEASE):
        cluster.standalone(CONFIG)
    topic = new_topic(rows=100)
    topic.produce([Message(b"not JSON")] * 100)
    supervisor = cluster.supervise(topic)
    lake = Lake(cluster, supervisor)
    lake.wait_current()
    eventually(lambda: "DELTA_BINARY_PACKED" in encodings(lake) & encodings(lake, DEAD_LETTERS), "both tables")

    restart(cluster)
    cluster.cli("cluster", "upgrade")
    cluster.cli("supervisor", "rewrite", supervisor.name)
    eventually(lambda: encodings(lake) | encodings(lake, DEAD_LETTERS) <= READ_BY_EVERY_ENGINE, "the rewrite")
    lake.assert_exactly_once()
    assert len(lake.records(DEAD_LETTERS)) == 100


def test_a_table_is_partitioned_by_a_member_of_a_struct(standalone, new_topic):
    topic = new_topic()
    topic.produce([Message(b'{"meta": {"ts": 1772359200}}'), nested(2), Message(b'{"other": 1}')])
    supervisor = standalone.supervise(topic, table={"columns": None, "partition_by": ["day(meta.ts)"]})
    lake = Lake(standalone, supervisor)
    lake.wait_current()
    assert days(lake) == {epoch_day(1), epoch_day(2), None}
    times = [{"ts": datetime(2026, 3, day, 10, tzinfo=UTC)} for day in (1, 2)]
    assert [row["meta"] for row in lake.records()] == [*times, None]
    assert len(list(lake.table().scan("meta.ts >= '2026-03-02T00:00:00+00:00'").plan_files())) == 1


def test_a_table_that_froze_on_a_nested_partition_recovers(cluster, new_topic):
    with cluster.as_release(RELEASE):
        cluster.standalone(CONFIG)
    topic = new_topic()
    topic.produce([nested(1)])
    supervisor = cluster.supervise(topic, table={"columns": None, "partition_by": ["day(meta.ts)"]})
    supervisor.wait_until(lambda status: status["rows"] == 1 and "multiple fields" in (status["error"] or ""), "frozen")

    restart(cluster)
    lake = Lake(cluster, supervisor)
    eventually(lambda: supervisor.events("schema-changed")[-1]["layout"]["fields"] == [], "the mended schema")
    lake.wait_current()
    assert lake.query("SELECT day(meta.ts) FROM {table}") == [(1,)]

    cluster.cli("cluster", "upgrade")
    eventually(lambda: lake.table().spec().fields, "the nested layout")
    # A running task keeps its schema and layout.
    supervisor.suspend()
    supervisor.resume()
    # The old file has the clashing names inside it, which PyIceberg refuses.
    cluster.cli("supervisor", "rewrite", supervisor.name)
    eventually(lambda: supervisor.events("compacted"), "the rewrite")
    topic.produce([nested(2)])
    lake.wait_current()
    assert days(lake) == {None, epoch_day(2)}
    assert [row["meta"]["ts"].day for row in lake.records()] == [1, 2]
    cluster.cli("verify")
