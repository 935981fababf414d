"""PyIceberg and DuckDB read the tables, through the catalog and through the pointer."""

import json
from datetime import datetime

import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchTableError

from harness import Message, eventually, reader
from harness.lake import DEAD_LETTERS, ROWS, Lake, generated_rows

HOUR = 3_600_000_000


def hourly(topic, hours):
    """A row in each of that many consecutive hours."""
    rows = [topic.next_row() for _ in range(hours)]
    return [Message(row._replace(time=row.time + hour * HOUR)) for hour, row in enumerate(rows)]


@pytest.mark.parametrize("warehouse", ["directory", "bucket"])
def test_each_offset_once_after_kills_during_publishing_and_compaction(cluster, new_topic, request, warehouse):
    if warehouse == "bucket":
        cluster.use_bucket(request.getfixturevalue("bucket"))
    cluster.start(coordinators=3, workers=2)
    topic = new_topic(partitions=2)
    supervisor = cluster.supervise(topic, tasks={"count": 2})
    with topic.feeding():
        supervisor.wait_progress()
        cluster.fail_over()
        [job] = supervisor.wait_until(lambda status: status["jobs"], "a compaction")["jobs"]
        cluster.workers[job["worker"]].restart()
        cluster.fail_over()
        eventually(lambda: supervisor.events("compacted"), "a finished compaction")
    lake = Lake(cluster, supervisor)
    lake.assert_exactly_once()

    for node in cluster.nodes():
        node.kill()
    lake.assert_pointer_shows(topic.rows)


def test_every_coordinator_serves_a_read_only_catalog_with_dead_letters(cluster, new_topic):
    cluster.start(coordinators=3)
    topic = new_topic(rows=3)
    topic.produce([Message(b"\xff not JSON", key=b"k")])
    supervisor = cluster.supervise(topic)
    lake = Lake(cluster, supervisor)
    lake.wait_current()

    for address in cluster.addresses():
        catalog = lake.catalog(address)
        assert catalog.list_namespaces() == [(ROWS,), (DEAD_LETTERS,)]
        assert catalog.list_tables(ROWS) == [(ROWS, supervisor.name)]
        assert catalog.load_table((ROWS, supervisor.name)).format_version == 2
        with pytest.raises(NoSuchTableError):
            catalog.load_table((ROWS, "other"))
    assert cluster.api.request("DELETE", f"/iceberg/v1/namespaces/{ROWS}/tables/{supervisor.name}").status == 405

    [letter] = eventually(lambda: lake.records(DEAD_LETTERS), "the dead-letter table")
    assert (letter["_offset"], letter["value"], letter["_key"]) == (3, b"\xff not JSON", b"k")
    assert lake.query(f"SELECT _offset, reason FROM lake.{DEAD_LETTERS}.{supervisor.name}") == [(3, letter["reason"])]


@pytest.mark.parametrize(
    ("partition_by", "row_filter", "files"),
    [
        (["hour(time)"], "time >= '2026-04-01T00:00:00+00:00'", 2),
        (["year(time)"], "time >= '2027-01-01T00:00:00+00:00'", 0),
        (["month(time)", "bucket(4, id)"], "id = 7", 1),
        (["day(time)", "id"], "id = 7", 1),
    ],
)
def test_readers_skip_other_table_partitions(standalone, new_topic, partition_by, row_filter, files):
    topic = new_topic()
    topic.produce(hourly(topic, 26))
    lake = Lake(standalone, standalone.supervise(topic, table={"partition_by": partition_by}))
    lake.assert_exactly_once()

    table = lake.table()
    assert len(list(table.scan(row_filter).plan_files())) == files
    everything = table.scan().to_arrow()
    with reader.connect() as database:
        database.register("everything", everything)
        expected = database.execute(f"SELECT id FROM everything WHERE {row_filter} ORDER BY id").fetchall()
    assert sorted((id,) for id in table.scan(row_filter).to_arrow()["id"].to_pylist()) == expected
    assert lake.query(f"SELECT id FROM {{table}} WHERE {row_filter} ORDER BY id") == expected


def test_snapshots_carry_their_place_in_the_log_and_allow_time_travel(standalone, new_topic):
    topic = new_topic()
    supervisor = standalone.supervise(topic)
    lake, past = Lake(standalone, supervisor), []
    for message in hourly(topic, 3):
        topic.produce([message])
        lake.wait_current()
        past.append(dict(topic.rows))

    table = lake.table()
    for snapshot, rows, published in zip(table.snapshots(), past, supervisor.events("published"), strict=True):
        reader.assert_same(generated_rows(table.scan(snapshot_id=snapshot.snapshot_id).to_arrow()), rows)
        assert lake.query(f"SELECT count(*) FROM {{table}} AT (VERSION => {snapshot.snapshot_id})") == [(len(rows),)]
        assert json.loads(snapshot.summary["stoplog.offsets"]) == {"0": len(rows)}
        assert int(snapshot.summary["stoplog.seq"]) >= published["seq"]
    complete_through = datetime.fromisoformat(table.current_snapshot().summary["stoplog.complete-through"])
    assert complete_through >= lake.records()[-2]["_timestamp"]

    # With no partitioning, column bounds alone skip files.
    assert len(list(table.scan("time >= '2026-03-31T02:00:00+00:00'").plan_files())) == 1
    assert len(list(table.scan("id IS NULL").plan_files())) == 0


def test_an_idle_table_makes_no_snapshots(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=10))
    lake = Lake(standalone, supervisor)
    lake.wait_current()
    before = lake.table().metadata_location

    def see_time_pass():
        seen = supervisor.status()["complete_through"]
        supervisor.wait_until(lambda status: status["complete_through"] != seen, "a later complete_through")

    for _ in range(5):
        see_time_pass()
    assert lake.table().metadata_location == before
    assert len(lake.table().snapshots()) == 1


def test_sparks_catalog_renames_the_columns_that_spark_reserves(standalone, new_topic):
    topic = new_topic()
    topic.produce([Message(b'{"_deleted": true, "_pos": 1, "_pos_": 2, "inner": {"_file": "a"}}')])
    supervisor = standalone.supervise(topic, table={"columns": None})
    lake = Lake(standalone, supervisor)
    lake.wait_current()
    catalog = load_catalog("spark", uri=f"http://{standalone.leader().address}/iceberg/spark")

    [plain], [renamed] = lake.records(), catalog.load_table(("stoplog", supervisor.name)).scan().to_arrow().to_pylist()

    names = {"_partition": "_partition_", "_deleted": "_deleted_", "_pos": "_pos__"}
    assert names.keys() < plain.keys()
    assert renamed == {names.get(name, name): value for name, value in plain.items()}


def test_the_settings_that_status_prints_work(standalone, new_topic):
    topic = new_topic(rows=10)
    supervisor = standalone.supervise(topic)
    Lake(standalone, supervisor).wait_current()
    printed = standalone.cli("status", supervisor.name).stdout
    paragraphs = [paragraph.splitlines() for paragraph in printed.split("\n\n")]
    settings = {lines[0]: [line.strip() for line in lines[1:]] for lines in paragraphs}

    with reader.connect(iceberg=True) as database:
        attach, *queries = settings["DuckDB"]
        database.execute(attach)
        assert [len(database.execute(query).fetchall()) for query in queries] == [10, 10]
    names = {}
    exec("\n".join(settings["PyIceberg"]), names)
    reader.assert_same(generated_rows(names["table"].scan().to_arrow()), topic.rows)


def test_a_backlog_over_2000_table_partitions_is_published(cluster, new_topic):
    cluster.start(worker_config={"slots": 2, "memory": "32MiB"})
    topic = new_topic()
    topic.produce(hourly(topic, 2100))
    supervisor = cluster.supervise(topic, table={"partition_by": ["hour(time)"]})
    lake = Lake(cluster, supervisor)
    assert lake.wait_current()["table"]["segments"] == 2100
    reader.assert_same(lake.query(reader.select_generated("{table}")), topic.rows)
    assert supervisor.outcomes() == []


def test_a_table_rises_to_version_3_and_its_rows_keep_their_ids(standalone, new_topic):
    topic = new_topic(rows=10)
    supervisor = standalone.supervise(topic, table={"compact": False})
    lake = Lake(standalone, supervisor)
    supervisor.wait_caught_up()
    supervisor.apply(table={"format_version": 3})

    def row_ids_after_one_more():
        topic.fill(1)
        supervisor.wait_caught_up()
        lake.wait_current()
        return dict(lake.query("SELECT _offset, _row_id FROM {table}"))

    first = row_ids_after_one_more()
    # Enough for manifests to be merged.
    *_, last = (row_ids_after_one_more() for _ in range(10))
    assert lake.table().format_version == 3
    assert len(set(last.values()) - {None}) == 21
    assert first.items() <= last.items()
