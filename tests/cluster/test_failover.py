"""Processes are killed, frozen and cut off. The table stays exact and no answer is stale."""

from harness import eventually
from harness.api import send


def test_exactly_once_through_every_kind_of_death(cluster, new_topic):
    cluster.start(coordinators=3, workers=3)
    topic = new_topic(partitions=4, rows=20_000)
    supervisor = cluster.supervise(topic, tasks={"count": 2})

    with topic.feeding(rows_per_second=500):
        supervisor.wait_progress()
        cluster.leader().kill()
        supervisor.wait_progress()

        killed = supervisor.tasks()[0]
        cluster.workers[killed.worker].kill()
        assert killed.outcome() == "LOST"

        frozen = supervisor.wait_tasks(2)[0]
        cluster.workers[frozen.worker].freeze()
        assert frozen.outcome() == "LOST"
        supervisor.wait_progress()
        cluster.workers[frozen.worker].wake()
        supervisor.wait_progress()

        for node in cluster.nodes():
            node.kill()
        for node in cluster.nodes():
            node.start()
        supervisor.wait_progress()

    supervisor.assert_exactly_once()
    assert "FAILED" not in supervisor.outcomes()


def test_a_worker_woken_past_its_lease_cannot_publish(cluster, new_topic):
    cluster.start(workers=2)
    topic = new_topic(rows=1000)
    supervisor = cluster.supervise(topic, tasks={"max_rows_per_second": 200})
    task = supervisor.task()
    task.wait_progress()
    cluster.workers[task.worker].freeze()
    assert task.outcome() == "LOST"
    successor = supervisor.task(other_than=task)

    cluster.workers[task.worker].wake()
    cluster.workers[successor.worker].terminate()
    supervisor.apply(tasks={"max_rows_per_second": None})

    supervisor.assert_exactly_once()
    [stopped] = task.events("stopped")
    assert task.events("published", after=stopped["seq"]) == []
    assert task.status() == "LOST"


def test_standalone_carries_on_after_a_kill(standalone, new_topic):
    topic = new_topic(partitions=2)
    supervisor = standalone.supervise(topic)
    with topic.feeding():
        supervisor.wait_progress()
        history = standalone.api.events()
        standalone.coordinators["standalone"].restart()
        supervisor.wait_progress()
    supervisor.assert_exactly_once()
    assert standalone.api.events()[: len(history)] == history


def test_every_coordinator_shows_a_change_at_once(cluster, new_topic):
    cluster.start(coordinators=3)
    supervisor = cluster.supervise(new_topic())
    nodes = list(cluster.coordinators.values())
    for writer in nodes:
        for route, suspended in (("suspend", True), ("resume", False)):
            writer.api.post(f"{supervisor.path}/{route}")
            states = [node.api.get(supervisor.path)["state"] for node in nodes]
            assert [state == "suspended" for state in states] == [suspended] * 3


def test_without_a_quorum_the_answer_is_503(cluster, new_topic):
    cluster.start(coordinators=3)
    topic = new_topic(rows=100)
    supervisor = cluster.supervise(topic)
    task = supervisor.task()
    leader, followers = cluster.leader(), cluster.followers()
    for follower in followers:
        follower.kill()

    for path in (f"{task.path}/status", supervisor.path):
        reply = send(leader.address, "GET", path)
        assert reply.status == 503
        assert reply.body["error"]["code"]
    assert send(leader.address, "GET", "/health").status == 200

    followers[0].start()
    topic.fill(100)
    supervisor.assert_exactly_once()


def test_a_leader_that_slept_through_an_election_does_not_answer_from_memory(cluster, new_topic):
    cluster.start(coordinators=3)
    task = cluster.supervise(new_topic(rows=10)).task()
    sleeper = cluster.leader()
    sleeper.freeze()
    task.stop(publish=False)
    assert task.outcome() == "STOPPED"

    sleeper.wake()
    reply = send(sleeper.address, "GET", f"{task.path}/status")
    assert reply.status == 503 or (reply.status, reply.body) == (200, "STOPPED")
    assert sleeper.api.get(f"{task.path}/status") == "STOPPED"


def test_a_leader_hands_over_before_it_exits(cluster, new_topic):
    cluster.start(coordinators=3)
    topic = new_topic()
    supervisor = cluster.supervise(topic)
    task = supervisor.task()
    with topic.feeding():
        old = cluster.leader()
        assert old.terminate() == 0
        assert cluster.api.get("/v1/cluster")["leader"] != old.name
        supervisor.wait_progress()
    supervisor.assert_exactly_once()
    assert supervisor.tasks() == [task]


def test_a_pause_and_its_timeout_survive_the_leader(cluster, new_topic):
    cluster.start(coordinators=3)
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic)
    task = supervisor.task()
    supervisor.wait_caught_up()
    task.pause()
    topic.fill(10)
    cluster.fail_over()
    supervisor.wait_observed()
    assert (task.status(), task.current()) == ("PAUSED", {"0": 10})

    task.pause(timeout_ms=2000)
    cluster.leader().kill()
    supervisor.assert_exactly_once()
    assert supervisor.tasks() == [task]


def test_a_new_leader_finishes_a_pause_and_a_stop(cluster, new_proxy, new_topic):
    cluster.start(coordinators=3, workers=0)
    proxies = [new_proxy(address) for address in cluster.addresses()]
    cluster.add_worker({"coordinators": [proxy.address for proxy in proxies]})
    supervisor = cluster.supervise(new_topic(rows=5000), tasks={"max_rows_per_second": 50})
    task = supervisor.task()
    task.wait_progress()

    def ask_and_kill_the_leader(route):
        """The worker hears of the request only from the next leader."""
        leader = cluster.leader()
        for proxy in proxies:
            proxy.refuse()
        assert task.post(route).status in (200, 202)
        leader.kill()
        for proxy in proxies:
            proxy.heal()
        cluster.leader()
        leader.start()

    ask_and_kill_the_leader("/pause")
    eventually(lambda: task.events("paused", reason="operator"), "the pause")
    position = task.current()
    ask_and_kill_the_leader("/stop?publish=true")
    assert task.outcome() == "SUCCEEDED"
    assert task.events("published")[-1]["spans"]["0"]["end"] == position["0"]

    supervisor.apply(tasks={"max_rows_per_second": None})
    supervisor.assert_exactly_once()


def test_a_new_leader_finishes_a_rollover(cluster, new_topic):
    cluster.start(coordinators=3, workers=2)
    topic = new_topic(partitions=4)
    supervisor = cluster.supervise(topic)
    old = supervisor.task()
    with topic.feeding():
        leader = cluster.leader()
        supervisor.apply(tasks={"count": 2})
        leader.kill()
        assert old.outcome() == "SUCCEEDED"
        supervisor.wait_tasks(2)
    supervisor.assert_exactly_once()


def test_sigterm_keeps_the_open_block_for_the_next_start(cluster, new_topic):
    cluster.start()
    worker = cluster.workers["w1"]
    supervisor = cluster.supervise(new_topic(rows=1200), tasks={"max_rows_per_second": 200, "publish_every": "1h"})
    task = supervisor.task()
    position = task.wait_progress()["0"]

    assert worker.terminate() == 0
    assert task.outcome() == "STOPPED"
    assert supervisor.events("published") == []

    worker.start()
    supervisor.assert_exactly_once()
    assert "adopted" in worker.log()
    adopted = supervisor.events("published")[0]["spans"]["0"]
    assert adopted["start"] == 0
    assert position <= adopted["end"] < 1200


def test_a_kept_block_that_another_worker_overtook_is_discarded(cluster, new_topic):
    cluster.start()
    topic = new_topic(rows=1000)
    supervisor = cluster.supervise(topic, tasks={"max_rows_per_second": 200})
    supervisor.task().wait_progress()
    first = cluster.workers["w1"]
    assert first.terminate() == 0

    second = cluster.add_worker()
    supervisor.wait_caught_up()
    assert second.terminate() == 0
    first.start()
    topic.fill(10)
    supervisor.assert_exactly_once()
    assert "adopted" not in first.log()
