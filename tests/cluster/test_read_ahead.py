"""A task reads ahead of its ends, and publishes nothing past them."""

import pytest

from harness import Message, eventually, free_address
from harness.api import Api

# The first look ahead comes a quarter of the way in.
EVERY = {"publish_every": "8s"}


class Ahead:
    """A task that has published 100 rows, and has read ahead into the messages that followed them."""

    def __init__(self, cluster, new_topic, table=None, more=()):
        listen = free_address()
        self._worker = Api(lambda: [listen])
        cluster.start(1, 1, worker_config={"listen": listen, "read_ahead_min": 1})
        self.topic = new_topic(rows=100)
        self.supervisor = cluster.supervise(self.topic, tasks=EVERY, table=table or {})
        self.task = self.supervisor.task()
        self.task.wait_paused_at({"0": 100})
        eventually(self._feed_until_ahead, "the task to read ahead")
        self.topic.produce(more)

    def _feed_until_ahead(self):
        self.topic.fill(5)
        return self._worker.metric("stoplog_worker_records_read_ahead_total")

    def assert_published_only_what_was_assigned(self):
        assigned = 0
        for event in self.supervisor.events():
            if event["type"] == "end-offsets-set":
                assigned = event["offsets"]["0"]
            elif event["type"] == "published":
                assert event["spans"]["0"]["end"] <= assigned, event


def test_what_is_read_ahead_is_published_with_the_next_ends(cluster, new_topic):
    ahead = Ahead(cluster, new_topic)
    ahead.supervisor.assert_exactly_once()
    ahead.assert_published_only_what_was_assigned()
    assert ahead.supervisor.outcomes() == []


@pytest.mark.parametrize("how", ["suspend", "pause", "restart"])
def test_a_task_that_is_stopped_while_ahead_loses_and_repeats_nothing(cluster, new_topic, how):
    ahead = Ahead(cluster, new_topic)
    if how == "suspend":
        ahead.supervisor.suspend()
        ahead.supervisor.wait_tasks(0)
        ahead.supervisor.resume()
    elif how == "pause":
        position = ahead.task.pause()
        assert position["0"] <= ahead.supervisor.events("end-offsets-set")[-1]["offsets"]["0"]
        cluster.cli("task", "resume", ahead.task.id)
    else:
        cluster.workers["w1"].terminate()
        cluster.workers["w1"].start()
    ahead.supervisor.assert_exactly_once()
    ahead.assert_published_only_what_was_assigned()


def test_a_bad_record_halts_only_once_it_is_assigned(cluster, new_topic):
    ahead = Ahead(cluster, new_topic, table={"on_bad_record": "halt"}, more=[Message(b"{malformed")])
    status = ahead.supervisor.wait(state="halted")
    assert status["cursor"] == {"0": ahead.topic.ends()["0"] - 1}
    ahead.assert_published_only_what_was_assigned()
