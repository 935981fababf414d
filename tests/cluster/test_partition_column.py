"""`table.partition_column`, a spec key that needs format 2."""

from harness import Message, eventually, reader, spec_for
from harness.lake import Lake

RENAMED = {"partition_column": "kafka_partition"}
ROWS = "SELECT kafka_partition, _offset, id, epoch_us(time), page, delta FROM"


def assert_renamed(cluster, supervisor):
    """Both readers find each row once, under the new name alone, and so do `explain` and `verify`."""
    lake, topic = Lake(cluster, supervisor), supervisor.topic
    lake.wait_current()
    scanned = lake.table().scan().to_arrow()
    assert "_partition" not in scanned.column_names
    with reader.connect() as database:
        database.register("scanned", scanned)
        reader.assert_same(database.execute(f"{ROWS} scanned").fetchall(), topic.rows)
    reader.assert_same(lake.query(ROWS + " {table}"), topic.rows)
    for partition, offset in [(1, 0), max(topic.rows)]:
        explained = cluster.cli_json("explain", supervisor.name, f"--partition={partition}", f"--offset={offset}")
        assert explained["fate"] == "row"
    assert "No fault" in cluster.cli("verify", "--against-kafka").stdout


def test_it_is_refused_until_the_raise_and_then_names_the_column(cluster, new_topic):
    cluster.add_coordinator()
    cluster.init("--format", "1")
    cluster.add_worker()
    topic = new_topic(partitions=2, rows=40)
    topic.produce([Message(b"not JSON", partition=1)])
    spec = cluster.write("spec.toml", spec_for(topic, table=RENAMED))
    for flags in [["--dry-run"], []]:
        refusal = cluster.cli("apply", spec, *flags, status=1).stderr
        assert "table.partition_column" in refusal and "`stoplog cluster upgrade`" in refusal
    assert cluster.api.get("/v1/supervisors") == []

    cluster.cli("cluster", "upgrade")
    supervisor = cluster.supervise(topic, table=RENAMED)
    assert_renamed(cluster, supervisor)
    [letter] = cluster.cli_json("dead-letters", "list", supervisor.name)
    assert (letter["partition"], letter["offset"]) == (1, 20)


def test_it_renames_the_column_of_a_table_that_has_rows(standalone, new_topic):
    topic = new_topic(partitions=2, rows=40)
    supervisor = standalone.supervise(topic, table={"compact": False}, tasks={"publish_every": "50ms"})
    supervisor.wait_caught_up()
    before = [segment["path"] for segment in supervisor.segments()]
    supervisor.apply(table=RENAMED)
    topic.fill(40)
    assert_renamed(standalone, supervisor)

    # A compaction merges files with each of the two names.
    supervisor.apply(table={"compact": True})
    with topic.feeding():
        eventually(lambda: before[0] not in [segment["path"] for segment in supervisor.segments()], "a compaction")
    assert_renamed(standalone, supervisor)
