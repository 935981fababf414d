"""The task routes, and `stoplog task`."""

import pytest

from harness import Task, eventually
from harness.times import now, read


@pytest.fixture
def led(standalone, new_topic):
    """A supervisor whose task is paused at 0, with 100 records waiting in each of two partitions."""
    topic = new_topic(partitions=2)
    supervisor = standalone.supervise(topic)
    task = supervisor.task()
    assert task.pause() == {"0": 0, "1": 0}
    topic.fill(200)
    supervisor.wait_observed()
    return supervisor, task


@pytest.fixture
def busy(standalone, new_topic):
    """A supervisor whose task holds some rows, and is far from its end."""
    supervisor = standalone.supervise(new_topic(rows=5000), tasks={"max_rows_per_second": 50})
    task = supervisor.task()
    task.wait_progress()
    return supervisor, task


def finish_at_full_speed(supervisor):
    supervisor.apply(tasks={"max_rows_per_second": None})
    supervisor.assert_exactly_once()


def test_every_coordinator_describes_a_task(cluster, new_topic):
    cluster.start(coordinators=3)
    before = now()
    supervisor = cluster.supervise(new_topic(partitions=2, rows=20))
    task, ends = supervisor.task(), {"0": 10, "1": 10}
    task.wait_paused_at(ends)
    supervisor.wait_caught_up()

    for node in cluster.coordinators.values():
        seen = Task(node.api, task.id, task.worker)
        assert (seen.status(), seen.current(), seen.get("/offsets/end")) == ("PAUSED", ends, ends)
        assert before <= read(seen.get("/time/start")) <= now()
        facts = {"id": task.id, "supervisor": supervisor.name, "worker": "w1", "kind": "live", "end": ends}
        assert facts.items() <= seen.get().items()
    assert task.id in cluster.cli("task", "list").stdout
    assert cluster.cli_json("task", "show", task.id)["current"] == ends


def test_a_task_has_no_start_time_until_it_starts(cluster, new_topic):
    cluster.start()
    topic = new_topic()
    cluster.workers["w1"].freeze()
    supervisor = cluster.supervise(topic)
    [task] = eventually(supervisor.tasks, "an assignment")
    assert cluster.api.request("GET", f"{task.path}/time/start").status == 204
    assert task.status() in ("NOT_STARTED", "LOST")


def test_an_unknown_task_is_404_on_every_route(standalone):
    routes = [("GET", route) for route in ("", "/status", "/time/start", "/offsets/current", "/offsets/end")]
    routes += [("POST", route) for route in ("/pause", "/resume", "/offsets/end", "/stop")]
    for method, route in routes:
        body = {"0": 1} if (method, route) == ("POST", "/offsets/end") else None
        reply = standalone.api.request(method, f"/v1/tasks/t999{route}", body)
        assert reply.status == 404, (method, route)
        assert "t999" in reply.body["error"]["message"]


def test_a_pause_is_exact_and_resume_reads_on(busy):
    supervisor, task = busy
    position = task.pause()
    assert 0 < position["0"] < 5000
    assert task.events("paused", reason="operator")[-1]["offsets"] == position

    supervisor.topic.fill(10)
    supervisor.wait_observed()
    assert (task.status(), task.current(), task.pause()) == ("PAUSED", position, position)

    task.resume()
    task.wait_progress(beyond=position["0"])
    assert task.events("resumed")
    finish_at_full_speed(supervisor)


def test_a_pause_that_is_not_confirmed_is_202_and_stands(cluster, new_proxy, new_topic):
    cluster.start(workers=0)
    proxy = new_proxy(cluster.leader().address)
    cluster.add_worker({"coordinators": [proxy.address]})
    task = cluster.supervise(new_topic(rows=5000), tasks={"max_rows_per_second": 50}).task()
    task.wait_progress()

    proxy.hold()
    assert task.post("/pause").status == 202
    proxy.heal()
    eventually(lambda: task.events("paused", reason="operator"), "the pause")


def test_pausing_again_replaces_the_timeout(led):
    supervisor, task = led
    task.pause(timeout_ms=3_600_000)
    task.pause(timeout_ms=300)
    supervisor.assert_exactly_once()
    assert task.events("resumed")
    assert supervisor.tasks() == [task]


def test_a_program_leads_a_group_by_hand(led):
    supervisor, task = led
    for ends in ({"0": 10, "1": 20}, {"0": 35, "1": 20}, {"0": 36, "1": 90}):
        assert task.set_end(ends, finish=False) == ends
        task.wait_paused_at(ends)
        supervisor.wait(cursor=ends)
        supervisor.topic.fill(2)
        supervisor.wait_observed()
        assert task.get("/offsets/end") == ends
        assert task.events("paused", reason="hold")[-1]["offsets"] == ends
        supervisor.assert_holds(supervisor.topic.between(end=ends))

    assert task.set_end({"0": 50}, finish=True) == {"0": 50, "1": 90}
    assert task.outcome() == "SUCCEEDED"
    assert task.current() == {"0": 50, "1": 90}
    supervisor.assert_exactly_once()


def test_the_same_ends_twice_are_harmless_and_resume_lifts_a_hold(led):
    supervisor, task = led
    ends = {"0": 10, "1": 10}
    for _ in range(2):
        assert task.set_end(ends, finish=False) == ends
        task.wait_paused_at(ends)
    task.resume()
    supervisor.assert_exactly_once()
    assert supervisor.tasks() == [task]


def test_ends_at_the_current_offsets_finish_the_task(led):
    supervisor, task = led
    assert task.post("/offsets/end", task.current()).status == 200
    assert task.outcome() == "SUCCEEDED"
    supervisor.assert_exactly_once()


def test_impossible_ends_are_refused(led):
    supervisor, task = led
    ends = task.set_end({"0": 50, "1": 50}, finish=False)
    task.wait_paused_at(ends)

    assert task.post("/offsets/end", {"7": 60}).status == 400
    assert task.post("/offsets/end", {"0": 49}).status == 409
    assert task.post("/offsets/end", {"0": 101}).status == 409
    assert task.get("/offsets/end") == ends
    assert supervisor.tasks() == [task]


def test_lowering_an_end_needs_a_pause(busy):
    supervisor, task = busy
    assert task.post("/offsets/end", {"0": 4000}).status == 409
    end = {"0": task.pause()["0"] + 5}
    task.set_end(end, finish=True)
    assert (task.outcome(), task.current()) == ("SUCCEEDED", end)
    finish_at_full_speed(supervisor)


def test_a_stop_that_publishes_succeeds_for_good(busy):
    supervisor, task = busy
    position = task.pause()
    task.stop(publish=True)
    assert task.outcome() == "SUCCEEDED"
    assert task.events("published")[-1]["spans"]["0"]["end"] == position["0"]

    task.stop(publish=False)
    assert task.post("/pause").status == 409
    assert [event["outcome"] for event in task.events("stopped")] == [task.status()] == ["SUCCEEDED"]
    finish_at_full_speed(supervisor)


def test_a_plain_stop_drops_what_the_task_holds(busy):
    supervisor, task = busy
    assert task.post("/stop").status == 200
    assert task.outcome() == "STOPPED"
    task.stop(publish=True)
    assert (task.status(), task.events("published")) == ("STOPPED", [])
    assert task.get()["reason"]
    supervisor.task(other_than=task)
    finish_at_full_speed(supervisor)


def test_a_stop_right_after_the_assignment_is_always_stopped(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=100))
    for _ in range(10):
        [task] = eventually(supervisor.tasks, "an assignment")
        task.stop(publish=False)
        assert task.outcome() == "STOPPED"
    supervisor.assert_exactly_once()


def test_a_repeated_idempotency_key_has_no_second_effect(led):
    _, task = led
    assert task.post("/resume", key="once").status == 200
    task.wait_paused_at({"0": 100, "1": 100})
    task.pause()
    resumed = task.events("resumed")

    assert task.post("/resume", key="once").status == 200
    assert task.events("resumed") == resumed


def test_the_commands_steer_a_task(standalone, led):
    supervisor, task = led
    standalone.cli("task", "set-end", task.id, "0=12,1=8", "--hold")
    task.wait_paused_at({"0": 12, "1": 8})
    standalone.cli("task", "resume", task.id)
    task.wait_paused_at({"0": 100, "1": 100})

    standalone.cli("task", "pause", task.id, "--timeout", "1s")
    supervisor.topic.fill(2)
    task.wait_paused_at({"0": 101, "1": 101})
    standalone.cli("task", "stop", task.id, "--publish")
    assert task.outcome() == "SUCCEEDED"
    assert task.id in standalone.cli("task", "pause", task.id, status=1).stderr

    successor = supervisor.task(other_than=task)
    standalone.cli("task", "stop", successor.id)
    assert successor.outcome() == "STOPPED"
    supervisor.assert_exactly_once()


def test_the_rate_limit_holds_a_task_back(standalone, new_topic):
    topic = new_topic(rows=2000)
    began = now()
    standalone.supervise(topic, tasks={"max_rows_per_second": 500}).assert_exactly_once()
    # Four seconds, less a second's burst and some slack. A slow machine only adds to it.
    assert now() - began >= 2500
