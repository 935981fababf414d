"""A leader whose clock is far ahead for a while destroys nothing, and leaves no false time behind."""

import pytest

from harness import Message
from harness.archive import FORGETFUL
from harness.clock import Clock
from harness.lake import Lake
from harness.times import HOUR, now, read


def produce_row_of(topic, time):
    """`time` is in milliseconds since 1970."""
    topic.produce([Message(topic.next_row()._replace(time=time * 1000))])


def wait_expiry_has_run(supervisor):
    """Publishes a row that is too old by any clock, and waits for `retain` to drop it."""
    before = len(supervisor.events("segments-expired"))
    produce_row_of(supervisor.topic, 0)
    supervisor.wait_caught_up()
    supervisor.wait_until(lambda _: len(supervisor.events("segments-expired")) > before, "the old row to expire")


def recent_rows(topic):
    return {place: row for place, row in topic.rows.items() if row.time > 0}


@pytest.mark.parametrize(
    "meanwhile",
    [
        pytest.param("nothing", marks=pytest.mark.faults),
        pytest.param("a restart", marks=pytest.mark.faults),
        "a restart with the leap archived",
    ],
)
def test_a_clock_that_is_a_year_ahead_expires_nothing(cluster, new_topic, meanwhile):
    clock = Clock(cluster.directory)
    leader = cluster.add_coordinator(FORGETFUL if "archived" in meanwhile else None, clock.env())
    cluster.init()
    cluster.add_worker()
    topic = new_topic()
    table = {"partition_by": ["day(time)"], "retain": "48h", "keep_snapshots": "1h", "compact": False}
    supervisor = cluster.supervise(topic, table=table)
    lake = Lake(cluster, supervisor)
    for _ in range(2):
        produce_row_of(topic, now())
        lake.wait_current()
    snapshots = lake.table().snapshots()

    clock.set_ahead(days=365)
    supervisor.wait_until(lambda status: "clock" in str(status["warnings"]), "a warning")
    wait_expiry_has_run(supervisor)
    if "archived" in meanwhile:
        leap = cluster.api.events()[-1]["seq"]
        while leader.api.metric("stoplog_events_first_local") <= leap:
            wait_expiry_has_run(supervisor)
    if "restart" in meanwhile:
        leader.restart()
        wait_expiry_has_run(supervisor)
    assert lake.wait_current()["rows"] == 2
    assert all(snapshot in lake.table().snapshots() for snapshot in snapshots)

    clock.set_ahead(days=0)
    supervisor.wait_until(lambda status: read(status["observed_at"]) < now() + HOUR, "the right time")
    since = now()
    produce_row_of(topic, now())
    lake.assert_exactly_once(recent_rows(topic))
    status = supervisor.wait_until(
        lambda status: status["complete_through"] and since <= read(status["complete_through"]) <= now(),
        "a true complete_through",
    )
    assert (status["state"], status["warnings"]) == ("running", [])
    assert read(lake.table().current_snapshot().summary["stoplog.complete-through"]) <= now()
    assert all(snapshot in lake.table().snapshots() for snapshot in snapshots)
    wait_expiry_has_run(supervisor)
    cluster.cli("verify")
