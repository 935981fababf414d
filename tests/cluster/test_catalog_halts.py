"""An outside catalog's table is dropped, replaced or rolled back, or it outlives its cluster."""

import pytest

from harness import reader
from harness.archive import restore, wipe
from harness.catalog_faults import Hold, When
from harness.halts import drop, wait_halted
from harness.other_writer import OtherWriter
from harness.outside import assert_watermark_is_in_the_log


def replace(table):
    """Like `drop` and `roll_back`, it returns what puts the table back."""
    schema = table.load().schema()
    # Stoplog must not see the moment in which there is no table.
    table.outside.proxy.go_down()
    put_back = drop(table)
    table.create(schema)
    table.outside.proxy.come_up()

    def undo():
        drop(table)
        put_back()

    return undo


def roll_back(table):
    last = table.load().current_snapshot()
    OtherWriter(table).set_current_snapshot(last.parent_snapshot_id)
    return lambda: OtherWriter(table).set_current_snapshot(last.snapshot_id)


MISHAPS = {"rolled back": roll_back, "replaced": replace, "dropped": drop}


@pytest.fixture
def table(outside):
    return outside.table()


@pytest.fixture
def supervisor(cluster, outside, table, new_topic):
    """It has committed ten rows, and then one more."""
    cluster.standalone(outside.config())
    supervisor = table.supervise(cluster, new_topic(rows=10), compact=False)
    table.wait_current(supervisor)
    supervisor.topic.fill(1)
    table.wait_current(supervisor)
    return supervisor


def accept_and_read_again(cluster, supervisor, table):
    topic = supervisor.topic
    kept = {row["_offset"] for row in table.records()} if table.exists() else set()
    cluster.cli("table", "accept", supervisor.name, "--reason", "ticket 4411")
    assert [event["reason"] for event in supervisor.events("table-accepted")] == ["ticket 4411"]
    new = {offset for _, offset in topic.fill(5)}
    table.wait_current(supervisor)
    assert [row["_offset"] for row in table.records()] == sorted(kept | new)

    cluster.cli("supervisor", "reset", supervisor.name, "--to", "earliest", "--reason", "read them again", "--yes")
    table.wait_current(supervisor)
    select = reader.select_generated("{table}", "_kafka_partition")
    reader.assert_same(table.query(select + " QUALIFY _epoch = max(_epoch) OVER ()"), topic.rows)
    table.outside.verify(cluster)


def test_each_mishap_halts_until_the_table_is_put_back_or_accepted(cluster, supervisor, table):
    for cause, mishap in MISHAPS.items():
        put_back = mishap(table)
        supervisor.topic.fill(1)
        wait_halted(cluster, supervisor, cause)
        put_back()
        cluster.cli("supervisor", "resume", supervisor.name)
        table.assert_exactly_once(supervisor)

    drop(table)
    wait_halted(cluster, supervisor, "dropped")
    cluster.cli("wait", supervisor.name, "--timeout", "60s", status=1)
    assert not table.exists()
    accept_and_read_again(cluster, supervisor, table)


@pytest.mark.catalogs
@pytest.mark.parametrize("cause", ["rolled back", "replaced"])
def test_a_resume_alone_halts_again_and_accept_goes_on(cluster, supervisor, table, cause):
    MISHAPS[cause](table)
    untouched = table.load().metadata_location
    wait_halted(cluster, supervisor, cause)
    cluster.leader().restart()
    cluster.cli("supervisor", "resume", supervisor.name)
    wait_halted(cluster, supervisor, cause)
    assert table.load().metadata_location == untouched
    accept_and_read_again(cluster, supervisor, table)


@pytest.mark.catalogs
def test_a_rollback_is_found_beneath_later_snapshots(cluster, supervisor, table):
    roll_back(table)
    OtherWriter(table).append(1)
    wait_halted(cluster, supervisor, "rolled back")


@pytest.mark.catalogs
def test_a_rollback_of_another_writers_snapshot_is_no_halt(supervisor, table):
    OtherWriter(table).append(1)
    roll_back(table)
    table.added = []
    supervisor.topic.fill(1)
    table.assert_exactly_once(supervisor)


@pytest.mark.catalogs
def test_a_watermark_from_another_log_halts(cluster, supervisor, table):
    with table.load().transaction() as transaction:
        transaction.set_properties({"stoplog.event-hash": "0" * 64})
    OtherWriter(table).append(1)
    wait_halted(cluster, supervisor, "watermark")


def test_a_restored_cluster_adds_no_row_twice(cluster, outside, table, new_topic):
    # So events are archived only because a commit needs them.
    outside.start(cluster, archive_every="1h")
    topic = new_topic(partitions=2)
    supervisor = table.supervise(cluster, topic)
    with topic.feeding():
        outside.proxy.wait_commit()
        unanswered = outside.proxy.inject(Hold(When.AFTER))
        unanswered.wait_struck()
        assert int(table.load().properties["stoplog.event"]) <= cluster.api.get("/v1/cluster")["archived"]
        supervisor.wait_progress()
        wipe(*cluster.coordinators.values())
        restore(cluster)
        outside.proxy.wait_commit()

    table.assert_exactly_once(supervisor)
    assert_watermark_is_in_the_log(cluster, supervisor, table)
    outside.verify(cluster, "--against-kafka")
