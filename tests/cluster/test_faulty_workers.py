"""Work leaves a worker that cannot do it. The worker says why, and gets work again once it is mended."""

import pytest

from harness import eventually
from harness.faults import add_worker_with_limitable_disk, limit_disk, produce_large_rows, wait_problem


def fault_of(cluster, name):
    return next(worker["fault"] for worker in cluster.api.get("/v1/cluster")["workers"] if worker["name"] == name)


def wait_faulty(cluster, name, cause):
    assert cause in eventually(lambda: fault_of(cluster, name), f"{name} to be faulty")
    assert cluster.api.metric("stoplog_faulty_worker", worker=name) == 1
    page = cluster.cli("cluster", "status").stdout
    assert f"{name} takes no tasks" in page and cause in page


def wait_mended(cluster, name):
    eventually(lambda: fault_of(cluster, name) is None, f"{name} to recover")
    assert cluster.api.metric("stoplog_faulty_worker") == 0


def assert_next_work_goes_to(cluster, name, topic):
    supervisor = cluster.supervise(topic)
    supervisor.assert_exactly_once()
    assert {event["worker"] for event in supervisor.events("assigned")} == {name}


def test_a_worker_with_a_wrong_secret_takes_no_tasks_and_says_why(cluster, bucket, new_topic):
    cluster.use_bucket(bucket)
    cluster.start(workers=0)
    wrong = cluster.add_worker(env={"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
    wait_faulty(cluster, "w1", "SignatureDoesNotMatch")
    assert "SignatureDoesNotMatch" in wrong.log()

    supervisor = cluster.supervise(new_topic(rows=10))
    problem = wait_problem(cluster, supervisor, "SignatureDoesNotMatch")
    assert problem["node"] == "w1" and "mend that worker" in problem["help"]
    assert supervisor.status()["state"] == "unhealthy"

    cluster.add_worker()
    supervisor.assert_exactly_once()
    supervisor.wait(state="running", problems=[])
    assert cluster.api.events("assigned", worker="w1") == []

    wrong.env = cluster.env
    wrong.restart()
    wait_mended(cluster, "w1")
    assert_next_work_goes_to(cluster, "w1", new_topic(rows=10))


@pytest.mark.faults
def test_a_worker_that_loses_the_warehouse_loses_its_tasks_until_it_is_mended(cluster, bucket, s3_proxy, new_topic):
    cluster.use_bucket(bucket)
    cluster.start(workers=0)
    cluster.add_worker(env=bucket.env(through=s3_proxy.address))
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic)
    supervisor.wait_caught_up()
    cluster.add_worker()

    s3_proxy.deny()
    topic.fill(10)
    assert wait_problem(cluster, supervisor, "AccessDenied")["node"] == "w1"
    wait_faulty(cluster, "w1", "AccessDenied")
    supervisor.assert_exactly_once()
    assert supervisor.task().worker == "w2"
    supervisor.wait(state="running", problems=[])

    s3_proxy.heal()
    wait_mended(cluster, "w1")
    assert_next_work_goes_to(cluster, "w1", new_topic(rows=10))


def test_a_task_leaves_a_full_disk_and_no_other_goes_there(cluster, new_topic):
    cluster.start(workers=0)
    full = add_worker_with_limitable_disk(cluster)
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic)
    supervisor.wait_caught_up()
    cluster.add_worker()

    limit_disk(full, 100_000)
    produce_large_rows(topic, 1, 200_000)
    supervisor.assert_exactly_once()
    wait_faulty(cluster, "w1", str(cluster.directory / "w1"))
    assert [event["worker"] for event in supervisor.events("assigned")] == ["w1", "w2"]
    assert_next_work_goes_to(cluster, "w2", new_topic(rows=10))


@pytest.mark.faults
def test_a_full_disk_is_in_status_and_its_worker_goes_on_once_there_is_room(cluster, new_topic):
    cluster.start(workers=0)
    full = add_worker_with_limitable_disk(cluster)
    limit_disk(full, 100_000)
    topic = new_topic()
    produce_large_rows(topic, 1, 200_000)
    supervisor = cluster.supervise(topic)
    assert wait_problem(cluster, supervisor, "cannot write to the data directory")["node"] == "w1"
    assert supervisor.status()["state"] == "unhealthy"

    limit_disk(full)
    supervisor.assert_exactly_once()
    wait_mended(cluster, "w1")
    supervisor.wait(state="running", problems=[])
