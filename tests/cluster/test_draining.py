"""`cluster drain` says what is so."""

import re


def state_in(printed, worker):
    return re.search(rf"^{worker} +(\w+)", printed, re.MULTILINE)[1]


def test_a_worker_is_drained_only_once_it_runs_no_task(cluster, new_topic):
    # The lease outlasts the freeze below.
    cluster.start(coordinator_config={"lease": "60s"})
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic)
    supervisor.wait_caught_up()
    supervisor.task()

    cluster.workers["w1"].freeze()
    begun = cluster.cli("cluster", "drain", "w1")
    assert state_in(begun.stdout, "w1") == "draining"
    assert "warning" in begun.stderr and "0 free slots" in begun.stderr
    cluster.workers["w1"].wake()
    assert state_in(cluster.cli("cluster", "drain", "w1", "--wait").stdout, "w1") == "drained"

    cluster.add_worker()
    cluster.cli("cluster", "undrain", "w1")
    with topic.feeding():
        supervisor.wait_progress()
        busy = supervisor.task().worker
        done = cluster.cli("cluster", "drain", busy, "--wait")
        assert (state_in(done.stdout, busy), done.stderr) == ("drained", "")
        assert busy not in [task.worker for task in supervisor.tasks()]
        supervisor.wait_progress()
    supervisor.assert_exactly_once()
    assert "LOST" not in supervisor.outcomes()
