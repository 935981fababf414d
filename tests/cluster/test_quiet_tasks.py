"""A worker with far more tasks than slots: paused ones cost it nothing, and those with work take turns."""

import re
from contextlib import suppress
from pathlib import Path

import pytest

from harness import Cut, Message, eventually, free_address
from harness.api import send
from harness.family import child

TASK_IN_POLL = re.compile(rb'"task":"(t\d+)"')

# librdkafka's own, one for look-ups, one for each of two shares, and three given back with a request under way.
BROKER_THREADS_MAX = 7


def template(family, cluster, **tasks):
    parent = family.parent(cluster, table={"identifier": "shop.{1}"}, tasks=tasks)
    return parent, [child(parent, topic) for topic in family.topics]


def thread_names(process):
    """None if a thread ended meanwhile."""
    with suppress(OSError):
        return [name.read_text().strip() for name in Path(f"/proc/{process.child.pid}/task").glob("*/comm")]


def waiting_tasks(metrics):
    return int(re.search(r"^stoplog_worker_waiting_tasks (\d+)", send(metrics, "GET", "/metrics").body, re.M)[1])


def test_paused_tasks_have_no_thread_and_no_place_in_the_poll(family, cluster, new_proxy):
    cluster.start(workers=0)
    proxy = new_proxy(cluster.leader().address)
    worker = cluster.add_worker({"slots": 1, "coordinators": [proxy.address]})
    topics = family.add(*map(str, range(12)), rows=10)
    parent, children = template(family, cluster)
    family.wait_rows(parent)

    def is_at_rest():
        names = thread_names(worker)
        assert names and not [name for name in names if re.fullmatch(r"t\d+", name)], names
        assert names.count("rdk:main") == 1, names
        assert sum(name.startswith("rdk:broker") for name in names) <= BROKER_THREADS_MAX, names
        return True

    def polled():
        return [set(TASK_IN_POLL.findall(request)) for request in requests if b"PollChanges" in request]

    requests = proxy.record()
    eventually(is_at_rest, "the tasks' threads to end")
    eventually(lambda: polled()[-2:] == [set(), set()], "polls that name no task")

    # The worker cannot know what the leader took from a poll whose answer is lost.
    proxy.cut(Cut.AFTER)
    everyone = {task.id.encode() for supervisor in children for task in supervisor.tasks()}
    eventually(lambda: everyone in polled(), "a poll with every task")
    assert len(everyone) == len(topics)

    for topic in topics:
        topic.fill(10)
    family.wait_rows(parent)
    for supervisor in children[:3]:
        supervisor.assert_exactly_once()
    assert cluster.api.events("stopped", outcome="LOST") == cluster.api.events("stopped", outcome="FAILED") == []


def test_tasks_take_turns_in_the_middle_of_a_block(family, cluster):
    metrics = free_address()
    cluster.start(worker_config={"slots": 1, "listen": metrics})
    for topic in family.add("a", "b", "c", "d"):
        for _ in range(5):
            topic.fill(100)
            topic.produce([Message(b"not JSON")])
    # Each needs five seconds, which is longer than a turn, and waits for longer than a stall.
    parent, children = template(family, cluster, max_rows_per_second=100, stall_after="2s")
    eventually(lambda: waiting_tasks(metrics) == 2, "two tasks to wait for the two shares")

    family.wait_rows(parent)
    for supervisor in children:
        supervisor.assert_exactly_once()
        assert (supervisor.status()["dead_letters"], supervisor.outcomes()) == (5, [])
    blocks = cluster.api.events("published")
    assert any(len(block["segments"]) > 1 and len(block["dead_letters"]) > 1 for block in blocks)
    assert waiting_tasks(metrics) == 0
    cluster.cli("verify", "--against-kafka")


@pytest.mark.faults
def test_a_task_that_is_paused_by_hand_gives_up_its_share_and_keeps_its_block(family, cluster):
    cluster.start(worker_config={"slots": 1})
    family.add("a", "b", "c", "d")
    _, children = template(family, cluster, max_rows_per_second=100)
    held, others = children[:2], children[2:]
    tasks = [supervisor.task() for supervisor in held]
    for supervisor, task in zip(held, tasks, strict=True):
        supervisor.topic.fill(500)
        task.wait_progress()
        assert 0 < task.pause()["0"] < 500

    for supervisor in others:
        supervisor.topic.fill(20)
        supervisor.assert_exactly_once()
    assert [supervisor.status()["rows"] for supervisor in held] == [0, 0]

    for supervisor, task in zip(held, tasks, strict=True):
        task.resume()
        supervisor.assert_exactly_once()
        assert supervisor.outcomes() == []


@pytest.mark.faults
def test_a_task_that_cannot_read_holds_up_no_other(family, cluster, kafka, new_topic):
    """The leader can log in to the first topics, and the worker cannot."""

    def connections(**properties):
        connection = {"brokers": kafka.secure_brokers, "properties": {**kafka.secure_properties(), **properties}}
        return {"connections": {"prod": connection}}

    cluster.start(1, 1, connections(), {"slots": 1, **connections(**{"sasl.password": "not-the-password"})})
    family.add("a", "b", "c", "d", rows=10)
    parent = family.parent(cluster, source={"brokers": None, "connection": "prod"}, table={"identifier": "shop.{1}"})
    for topic in family.topics:
        child(parent, topic).wait_until(lambda status: "Invalid username" in str(status["error"]), "the reason")

    cluster.supervise(new_topic(rows=10)).assert_exactly_once()
