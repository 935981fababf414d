"""Whatever keeps rows from a table is in its supervisor's status, with the node, the cause and the way on."""

import sys
from itertools import pairwise
from pathlib import Path

import pytest

from harness import Cut, eventually
from harness.faults import add_worker_with_limitable_disk, limit_disk, produce_large_rows, wait_problem
from harness.lake import Lake
from harness.times import read

FIRST_BACKOFF_MILLISECONDS = 250


def assert_backs_off(supervisor, failures=4):
    """Each task after a failed one starts at least twice as late as the one before had to."""
    eventually(lambda: len(supervisor.events("stopped", outcome="FAILED")) >= failures, f"{failures} failures")
    starts = {event["task"]: read(event["time"]) for event in supervisor.events("assigned")}
    failed = supervisor.events("stopped", outcome="FAILED")[:failures]
    waits = [starts[later["task"]] - read(earlier["time"]) for earlier, later in pairwise(failed)]
    assert all(wait >= FIRST_BACKOFF_MILLISECONDS * 2**number for number, wait in enumerate(waits)), waits


def test_an_upload_that_outlasts_stall_after_is_slow_and_not_lost(cluster, bucket, s3_proxy, new_topic):
    cluster.use_bucket(bucket, through=s3_proxy.address)
    cluster.start()
    s3_proxy.throttle("PUT .*parquet", bytes_per_second=4_000)
    topic = new_topic()
    produce_large_rows(topic, 1, 200_000)
    supervisor = cluster.supervise(topic, tasks={"stall_after": "3s"})
    # It is called slow after five seconds.
    problem = wait_problem(cluster, supervisor, "the warehouse is slow")
    assert problem["node"] == "w1" and "network" in problem["help"]

    s3_proxy.heal()
    supervisor.assert_exactly_once()
    supervisor.wait(state="running", problems=[])
    assert supervisor.outcomes() == []
    assert sum(request.startswith("PUT") and request.endswith(".parquet") for request in s3_proxy.requests) == 1


@pytest.mark.faults
def test_a_task_that_cannot_get_its_offer_to_the_leader_says_so(cluster, new_proxy, new_topic):
    cluster.start(workers=0)
    proxy = new_proxy(cluster.leader().address)
    cluster.add_worker({"coordinators": [proxy.address]})
    # Only offers name files, so the worker keeps its lease.
    proxy.cut(Cut.BEFORE, containing=".parquet", times=sys.maxsize)
    supervisor = cluster.supervise(new_topic(rows=10))
    problem = wait_problem(cluster, supervisor, "cannot get an answer from the leader")
    assert problem["node"] == "w1" and proxy.address in problem["cause"]
    assert "cannot get an answer from the leader" in supervisor.wait(state="unhealthy")["error"]

    proxy.heal()
    supervisor.assert_exactly_once()
    supervisor.wait(state="running", problems=[])


@pytest.mark.faults
def test_an_offer_that_gets_no_answer_shows_before_every_coordinator_has_been_tried(cluster, new_proxy, new_topic):
    cluster.start(workers=0)
    proxies = [new_proxy(cluster.leader().address) for _ in range(7)]
    cluster.add_worker({"coordinators": [proxy.address for proxy in proxies]})
    for proxy in proxies:
        proxy.swallow(containing=".parquet")
    supervisor = cluster.supervise(new_topic(rows=10))
    assert wait_problem(cluster, supervisor, "is waiting for the leader's answer")["node"] == "w1"

    for proxy in proxies:
        proxy.heal()
    supervisor.assert_exactly_once()
    supervisor.wait(state="running", problems=[])


@pytest.mark.faults
def test_a_projection_that_hangs_is_in_status(cluster, bucket, s3_proxy, new_topic):
    cluster.use_bucket(bucket, through=s3_proxy.address)
    cluster.start()
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic)
    lake = Lake(cluster, supervisor)
    lake.wait_current()

    s3_proxy.throttle("PUT .*/metadata/", bytes_per_second=0)
    topic.fill(10)
    problem = wait_problem(cluster, supervisor, "the Iceberg table has trailed the log")
    assert problem["node"] == "c1" and "warehouse" in problem["help"]
    status = supervisor.status()
    assert (status["state"], status["rows"], status["table"]["behind"]) == ("unhealthy", 20, 1)

    s3_proxy.heal()
    lake.assert_exactly_once()
    supervisor.wait(state="running", problems=[])


@pytest.mark.faults
def test_a_compaction_without_a_slot_is_in_status(cluster, new_topic):
    cluster.start(worker_config={"slots": 1})
    supervisor = cluster.supervise(new_topic())
    supervisor.publish_singly(10)
    assert "`slots`" in wait_problem(cluster, supervisor, "a compaction is due")["help"]
    assert supervisor.status()["state"] == "running"

    cluster.add_worker()
    supervisor.wait_until(lambda status: status["table"]["segments"] == 1 and not status["problems"], "a compaction")


@pytest.mark.faults
def test_a_file_that_a_compaction_lacks_is_in_status_and_is_left_out_until_it_is_back(cluster, new_topic):
    cluster.start()
    supervisor = cluster.supervise(new_topic())
    supervisor.publish_singly(1)
    file = Path(supervisor.segments()[0]["path"])
    moved = file.rename(cluster.directory / "moved")
    supervisor.publish_singly(10)
    problem = wait_problem(cluster, supervisor, f"{file.name} is missing")
    assert f"stoplog repair {supervisor.name}" in problem["help"]
    supervisor.wait_until(lambda status: status["table"]["segments"] == 2, "the others to be compacted")
    assert len(supervisor.events("files-checked")) == 1
    assert supervisor.events("stopped", outcome="FAILED") == []

    moved.rename(file)
    cluster.cli("repair", supervisor.name)
    supervisor.wait(state="running", problems=[])
    supervisor.assert_exactly_once()


@pytest.mark.faults
def test_compactions_that_keep_failing_are_in_status_and_back_off(cluster, new_topic):
    cluster.start(workers=0)
    worker = add_worker_with_limitable_disk(cluster)
    # There is room for any one of these files, and none for their sum.
    limit_disk(worker, 1_100_000)
    topic = new_topic()
    supervisor = cluster.supervise(topic)
    for _ in range(10):
        produce_large_rows(topic, 1, 400_000)
        supervisor.wait_caught_up()
    problem = wait_problem(cluster, supervisor, "in a row have failed")
    assert problem["node"] == "w1" and "compaction" in problem["cause"].split(":")[0]
    assert_backs_off(supervisor, failures=3)

    limit_disk(worker)
    supervisor.wait_until(lambda status: status["table"]["segments"] == 1, "a compaction")
    supervisor.wait(state="running", problems=[])
    supervisor.assert_exactly_once()


def test_tasks_that_keep_failing_are_in_status_and_back_off(cluster, new_topic):
    cluster.start(workers=0)
    worker = add_worker_with_limitable_disk(cluster)
    # There is room for the worker's check of its disk, and none for these rows.
    limit_disk(worker, 1_100_000)
    topic = new_topic()
    produce_large_rows(topic, 4, 400_000)
    supervisor = cluster.supervise(topic, tasks={"publish_every": "1s"})
    problem = wait_problem(cluster, supervisor, "in a row have failed")
    assert problem["node"] == "w1" and "File too large" in problem["cause"]
    assert_backs_off(supervisor)

    limit_disk(worker)
    supervisor.assert_exactly_once()
    supervisor.wait(state="running", problems=[])
