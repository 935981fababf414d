"""Holes, transactions, retention, recreated topics and resets."""

import pytest

from harness import Topic, eventually, reader
from harness.faults import expire_past_the_cursor
from harness.times import HOUR, MINUTE, now, read, spell
from harness.topic import COMPACTED

HOLES = [*range(10), *range(40, 50), *range(90, 100)]


def gaps(status):
    return [(gap["partition"], gap["start"], gap["end"]) for gap in status["gaps"]]


def reset(cluster, supervisor, to, *flags, status=0):
    return cluster.cli("supervisor", "reset", supervisor.name, "--to", to, "--reason", "a test", *flags, status=status)


def wait_complete_through(supervisor, time):
    supervisor.wait_until(
        lambda status: status["complete_through"] and read(status["complete_through"]) >= time, "completeness"
    )


def test_aborted_records_are_left_out_and_a_marker_ends_a_span(standalone, new_topic):
    topic = new_topic(partitions=2)
    for commit in (False, True, False, True):
        topic.transact(50, commit)
    supervisor = standalone.supervise(topic)
    supervisor.assert_exactly_once()

    topic.transact(50, commit=False)
    supervisor.assert_exactly_once()
    supervisor.wait(state="running", rows=100, gaps=[])


def test_an_open_transaction_is_the_wait(standalone, new_topic):
    topic = new_topic(rows=10)
    supervisor = standalone.supervise(topic)
    with topic.transaction(topic.messages(5)):
        topic.fill(5)
        supervisor.wait_observed()
        status = supervisor.wait(waiting_on=["transaction"], cursor={"0": 10}, rows=10)
        assert {"partition": 0, "cursor": 10, "last_stable": 10, "high_watermark": 20}.items() <= status["partitions"][
            0
        ].items()
        later = now()
        standalone.cli("wait", supervisor.name, "--through", spell(later), "--timeout", "2s", status=1)
    supervisor.assert_exactly_once()
    supervisor.wait(waiting_on=[])
    wait_complete_through(supervisor, later)


@pytest.mark.parametrize(
    ("start", "stop"), [(0, 131), (0, 100), (40, 50)], ids=["whole", "holes-at-start-middle-and-end", "only-a-hole"]
)
def test_compaction_is_not_loss(standalone, new_topic, start, stop):
    topic = new_topic(config=COMPACTED)
    topic.compact(superseded=HOLES, rows=100)
    start, stop = {"0": start}, {"0": stop}
    supervisor = standalone.supervise(topic, source={"start": {"offsets": start}, "stop": {"offsets": stop}})
    supervisor.wait(state="completed", cursor=stop, lag=0, gaps=[])
    supervisor.assert_holds(topic.between(start, stop))


def test_retention_past_the_cursor_halts_until_the_loss_is_accepted(standalone, new_topic):
    topic = new_topic()
    supervisor = expire_past_the_cursor(standalone, topic)
    status = supervisor.wait(state="halted")
    for words in ("partition 0", "50", "80"):
        assert words in str(status["error"])
    assert (status["cursor"], status["gaps"]) == ({"0": 50}, [])

    reset(standalone, supervisor, "earliest")
    supervisor.assert_exactly_once(topic.between(end={"0": 50}) | topic.between({"0": 80}))
    assert gaps(supervisor.wait(state="running", epoch=1)) == [(0, 50, 80)]


def test_record_gap_records_one_exact_gap(standalone, new_topic):
    topic = new_topic()
    supervisor = expire_past_the_cursor(standalone, topic, on_data_loss="record-gap")
    supervisor.wait_caught_up()
    topic.fill(10)
    supervisor.assert_exactly_once(topic.between(end={"0": 50}) | topic.between({"0": 80}))
    assert gaps(supervisor.wait(state="running")) == [(0, 50, 80)]
    assert len(supervisor.events("gap-recorded")) == 1


@pytest.mark.parametrize("rows", [20, 200], ids=["shorter", "longer"])
def test_a_recreated_topic_halts_until_a_reset_opens_an_epoch(standalone, new_topic, rows):
    topic = new_topic(rows=100)
    supervisor = standalone.supervise(topic)
    supervisor.wait_caught_up()
    first_epoch = topic.rows
    topic.recreate()
    topic.fill(rows)

    assert "recreated" in str(supervisor.wait(state="halted")["error"])
    supervisor.assert_holds(first_epoch)
    assert "--yes" in reset(standalone, supervisor, "earliest", status=1).stderr
    reset(standalone, supervisor, "earliest", "--yes")
    supervisor.wait(state="running", epoch=2, cursor=topic.ends())
    supervisor.assert_holds(first_epoch, epoch=1)
    supervisor.assert_holds(topic.rows, epoch=2)


def test_added_partitions_are_read_from_their_beginning(standalone, new_topic):
    topic = new_topic(rows=50)
    supervisor = standalone.supervise(topic, source={"start": "latest"})
    supervisor.task()
    # Frozen, so that the new partitions have records by the time they are noticed.
    node = standalone.leader()
    node.freeze()
    topic.add_partitions(2)
    topic.fill(30)
    node.wake()
    supervisor.assert_exactly_once(topic.between({"0": 50}))


def test_latest_is_fixed_before_the_first_task_starts(cluster, new_topic):
    cluster.start()
    topic = new_topic(rows=50)
    supervisor = cluster.supervise(topic, source={"start": "latest"})
    first = supervisor.task()
    cluster.workers["w1"].kill()
    topic.fill(50)
    assert first.outcome() == "LOST"
    assert first.events("published") == []

    cluster.workers["w1"].start()
    supervisor.assert_exactly_once(topic.between({"0": 50}))


def test_a_silent_partition_holds_nothing_back(standalone, new_topic):
    topic = new_topic(partitions=2)
    supervisor = standalone.supervise(topic)
    topic.fill(100, partition=0)
    standalone.cli("wait", supervisor.name, "--through", spell(now()), "--timeout", "60s")
    supervisor.assert_holds(topic.rows)
    wait_complete_through(supervisor, now())


def test_status_shows_the_lag_of_each_partition(standalone, new_topic):
    topic = new_topic(partitions=2)
    supervisor = standalone.supervise(topic)
    supervisor.task().pause()
    topic.fill(30, partition=1, timestamp=now() - HOUR)
    supervisor.wait_observed()

    status = supervisor.wait_until(lambda status: status["partitions"][1]["lag_seconds"], "a lag in seconds")
    assert [(each["cursor"], each["last_stable"], each["lag"]) for each in status["partitions"]] == [
        (0, 0, 0),
        (0, 30, 30),
    ]
    assert status["lag"] == 30
    assert not status["partitions"][0]["lag_seconds"]


def test_a_topic_that_does_not_exist_yet_is_waited_for(standalone, new_topic):
    topic = new_topic(create=False)
    supervisor = standalone.supervise(topic)
    assert topic.name in str(supervisor.wait(state="unhealthy")["error"])
    topic.create()
    topic.fill(100)
    supervisor.assert_exactly_once()
    assert not supervisor.wait(state="running").get("error")


def test_a_broker_outage_rewinds_and_forgets_nothing(private_kafka, standalone, new_topic, seed):
    topic = Topic(private_kafka.kafka, seed, partitions=2)
    topic.create()
    topic.fill(100)
    supervisor = standalone.supervise(topic)
    supervisor.wait_caught_up()

    private_kafka.stop()
    status = supervisor.wait(state="unhealthy", cursor={"0": 50, "1": 50})
    assert private_kafka.kafka.brokers in str(status["error"])
    assert "broker" in status["waiting_on"]
    standalone.supervise(new_topic(rows=10)).assert_exactly_once()

    # While it starts, a broker reports topics without partitions or leaders.
    private_kafka.start()
    topic.fill(100)
    supervisor.assert_exactly_once()
    supervisor.wait(state="running", epoch=1, gaps=[])
    assert supervisor.events("halted") == []


@pytest.mark.parametrize("form", ["latest", "time", "offsets"])
def test_a_forward_reset_records_a_gap(standalone, new_topic, form):
    topic, middle = new_topic(), now() - HOUR
    topic.fill(10, timestamp=middle - MINUTE)
    supervisor = standalone.supervise(topic)
    supervisor.wait_caught_up()
    supervisor.suspend()
    topic.fill(10, timestamp=middle - MINUTE)
    topic.fill(10, timestamp=middle + MINUTE)
    to, offset = {"latest": ("latest", 30), "time": (spell(middle), 20), "offsets": ("0=25", 25)}[form]

    assert str(offset) in reset(standalone, supervisor, to, "--dry-run").stdout
    assert gaps(supervisor.wait(cursor={"0": 10})) == []
    reset(standalone, supervisor, to)
    supervisor.resume()
    supervisor.assert_exactly_once(topic.between(end={"0": 10}) | topic.between({"0": offset}))
    assert gaps(supervisor.wait(epoch=1)) == [(0, 10, offset)]


def test_a_backward_reset_warns_and_opens_an_epoch(standalone, new_topic):
    topic = new_topic(rows=100)
    supervisor = standalone.supervise(topic)
    supervisor.wait_caught_up()

    assert "duplicate" in reset(standalone, supervisor, "0=60", status=1).stderr
    assert supervisor.status()["epoch"] == 1
    reset(standalone, supervisor, "0=60", "--yes")
    supervisor.wait(epoch=2, cursor={"0": 100})
    supervisor.assert_holds(topic.rows, epoch=1)
    supervisor.assert_holds(topic.between({"0": 60}), epoch=2)


def test_a_reset_survives_a_crash_before_any_record(standalone, new_topic):
    topic = new_topic()
    supervisor = standalone.supervise(topic)
    supervisor.task().pause()
    topic.fill(100)
    reset(standalone, supervisor, "latest")
    standalone.leader().restart()

    assert supervisor.status()["cursor"] == {"0": 100}
    topic.fill(10)
    supervisor.assert_exactly_once(topic.between({"0": 100}))


def test_apply_refuses_another_topic_and_points_to_reset(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=10))
    supervisor.wait_caught_up()
    spec = {**supervisor.spec, "source": {**supervisor.spec["source"], "topic": new_topic(rows=20).name}}
    assert "reset" in standalone.cli("apply", standalone.write("spec.toml", spec), status=1).stderr
    supervisor.assert_exactly_once()


def test_delete_keeps_the_data(standalone, new_topic):
    topic = new_topic(rows=100)
    supervisor = standalone.supervise(topic)
    task = supervisor.task()
    supervisor.wait_caught_up()
    paths = [segment["path"] for segment in supervisor.segments()]

    standalone.cli("supervisor", "delete", supervisor.name)
    eventually(lambda: standalone.api.request("GET", supervisor.path).status == 404, "the supervisor to go")
    assert task.events("stopped")[0]["outcome"] in ("STOPPED", "SUCCEEDED")
    reader.assert_exactly_once(paths, topic.rows)
