"""A broken connection means "unknown": the request is sent again, and its effect happens once."""

import pytest

from harness import Cut, eventually

each_cut = pytest.mark.parametrize("when", Cut, ids=lambda when: when.name)


@each_cut
def test_a_worker_repeats_every_kind_of_request(cluster, new_proxy, new_topic, when):
    cluster.start(workers=0)
    proxy = new_proxy(cluster.leader().address)
    proxy.cut_every_other(when)
    cluster.add_worker({"coordinators": [proxy.address]})
    topic = new_topic(partitions=2)
    supervisor = cluster.supervise(topic)
    task = supervisor.task()

    with topic.feeding():
        eventually(lambda: len(task.events("published")) >= 4, "several publishes")
        task.pause()
        task.resume()
        task.stop(publish=True)
        assert task.outcome() == "SUCCEEDED"
        successor = supervisor.task(other_than=task)
        successor.stop(publish=False)
        assert successor.outcome() == "STOPPED"

    supervisor.assert_exactly_once()
    assert supervisor.outcomes() == ["SUCCEEDED", "STOPPED"]
    assert len(task.events("started")) == 1
    assert proxy.cuts.total() >= 4


@each_cut
def test_the_commands_repeat_every_kind_of_request(standalone, new_proxy, new_topic, when):
    topic = new_topic()
    supervisor = standalone.supervise(topic)
    task = supervisor.task()
    proxy = new_proxy(standalone.leader().address)

    def run(*arguments, cutting="POST "):
        cuts = proxy.cuts.total()
        proxy.cut(when, containing=cutting)
        printed = standalone.cli(*arguments, server=proxy.address).stdout
        assert proxy.cuts.total() == cuts + 1, arguments
        return printed

    run("task", "pause", task.id)
    topic.fill(100)
    supervisor.wait_observed()
    run("task", "set-end", task.id, "0=40", "--hold")
    task.wait_paused_at({"0": 40})
    run("task", "resume", task.id)
    task.wait_paused_at({"0": 100})
    run("task", "stop", task.id, "--publish")
    assert task.outcome() == "SUCCEEDED"
    assert "SUCCEEDED" in run("task", "show", task.id, cutting="GET ")
    run("apply", standalone.write("spec.toml", supervisor.spec), cutting="PUT ")
    run("supervisor", "suspend", supervisor.name)
    supervisor.wait(state="suspended")
    run("supervisor", "resume", supervisor.name)

    supervisor.assert_exactly_once()
    assert len(task.events("stopped")) == 1


def test_lost_replies_across_leader_changes(cluster, new_proxy, new_topic):
    cluster.start(coordinators=3, workers=0)
    proxies = [new_proxy(address) for address in cluster.addresses()]
    cluster.add_worker({"coordinators": [proxy.address for proxy in proxies]})
    for proxy in proxies:
        proxy.cut_every_other(Cut.AFTER)
    topic = new_topic(partitions=2)
    supervisor = cluster.supervise(topic, tasks={"duration": "2s"})

    with topic.feeding():
        for _ in range(2):
            supervisor.wait_progress()
            cluster.fail_over()
        eventually(lambda: "SUCCEEDED" in supervisor.outcomes(), "a rollover")

    supervisor.assert_exactly_once()
    assert "FAILED" not in supervisor.outcomes()
    assert any(proxy.cuts for proxy in proxies)


@pytest.fixture
def uploads(cluster, bucket, new_proxy):
    """The proxy through which the cluster's only worker reaches the bucket."""
    proxy = new_proxy(bucket.minio.address)
    cluster.use_bucket(bucket)
    cluster.start(workers=0)
    cluster.add_worker(env=bucket.env(through=proxy.address))
    return proxy


@each_cut
def test_a_broken_upload_is_repeated(cluster, uploads, new_topic, when):
    uploads.cut(when, containing="PUT ", times=2)
    supervisor = cluster.supervise(new_topic(rows=100))
    supervisor.assert_exactly_once()
    assert uploads.cuts.total() == 2
    assert supervisor.outcomes() == []


def test_a_failing_upload_never_advances_the_cursor(cluster, uploads, new_topic):
    topic = new_topic(rows=100)
    supervisor = cluster.supervise(topic)
    supervisor.wait_caught_up()

    uploads.refuse()
    topic.fill(100)
    status = supervisor.wait_until(lambda status: "warehouse" in status["waiting_on"], "the warehouse to be the wait")
    assert (status["cursor"], status["rows"]) == ({"0": 100}, 100)

    uploads.heal()
    supervisor.assert_exactly_once()
    assert supervisor.outcomes() == []


def test_a_successor_reads_on_and_its_block_waits_for_the_earlier_one(cluster, uploads, new_topic):
    topic = new_topic()
    supervisor = cluster.supervise(topic)
    old = supervisor.task()
    cluster.add_worker()
    uploads.hold()
    topic.fill(100)
    eventually(lambda: uploads.holds and old.get("/offsets/end") == {"0": 100}, "the upload to begin")

    cluster.cli("cluster", "drain", old.worker)
    [successor] = eventually(lambda: [task for task in supervisor.tasks() if task != old], "a successor")
    topic.fill(100)
    eventually(lambda: successor.current() == {"0": 200}, "the successor to read")
    assert supervisor.status()["cursor"] == {"0": 0}
    assert old.post("/offsets/end", {"0": 150}).status == 409

    uploads.heal()
    supervisor.assert_exactly_once()
    assert old.outcome() == "SUCCEEDED"
    assert supervisor.events("published")[0]["task"] == old.id
    assert supervisor.tasks() == [successor]


def test_a_task_without_progress_is_replaced_after_its_deadline(cluster, uploads, new_topic):
    uploads.hold()
    supervisor = cluster.supervise(new_topic(rows=100), tasks={"stall_after": "2s"})
    stalled = eventually(lambda: supervisor.events("stopped"), "the stalled task to end")[0]
    assert stalled["outcome"] == "LOST"
    uploads.heal()
    supervisor.assert_exactly_once()
