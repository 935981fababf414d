"""The console never shows health that it has not just seen."""

import re
import time

import pytest
from playwright.sync_api import expect

from harness import Message, eventually, free_address
from harness.console import press, region, tile
from harness.faults import expire_past_the_cursor

HOUR_MILLIS = 3_600_000


def test_the_overview_puts_trouble_first(standalone, new_topic, visit):
    first, last = sorted([new_topic(), new_topic()], key=lambda topic: topic.name)
    first.fill(1234)
    well, halted = standalone.supervise(first), expire_past_the_cursor(standalone, last)
    page = visit(standalone)

    expect(region(page, "Needs attention")).to_contain_text(f"{halted.name} is halted")
    rows = region(page, "Supervisors").locator("tbody tr")
    expect(rows).to_have_text([re.compile(f"^{halted.name}.*halted"), re.compile(f"^{well.name}.*running.*1,234")])
    expect(region(page, "Coordinators")).to_contain_text("leader")
    expect(region(page, "Workers").locator("tbody tr")).to_have_count(1)
    expect(page).to_have_title("(1) Overview · Stoplog")


def test_a_faulty_worker_a_problem_and_a_warning_are_shown(cluster, bucket, new_topic, visit):
    cluster.use_bucket(bucket)
    cluster.start(workers=0).add_worker(env={"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
    topic = new_topic()
    topic.produce([*[Message(b'{"price": 1}')] * 9, Message(b'{"price": "unknown"}')])
    supervisor = cluster.supervise(topic, table={"columns": None})
    page = visit(cluster)
    attention = region(page, "Needs attention")
    expect(attention).to_contain_text("Worker w1 takes no tasks")
    expect(attention).to_contain_text(re.compile(f"{supervisor.name} is unhealthyOn w1: .*mend that worker"))
    expect(region(page, "Workers")).to_contain_text("faulty")

    cluster.add_worker()
    expect(region(page, "Supervisors")).to_contain_text(re.compile("running.*warning"))
    visit(cluster, f"supervisors/{supervisor.name}")
    expect(attention).to_contain_text(re.compile("has a warning.*price.*_rescued"))


def test_it_says_plainly_when_there_is_no_cluster_no_quorum_or_no_answer(cluster, visit):
    first, second, third = (cluster.add_coordinator() for _ in range(3))
    page = visit(cluster)
    alarm, apply = page.get_by_role("alert"), page.get_by_role("button", name="Apply a spec")
    expect(alarm).to_contain_text("stoplog cluster init")

    cluster.init()
    expect(region(page, "Needs attention")).to_contain_text("No worker can take tasks")
    third.kill()
    expect(region(page, "Needs attention")).to_contain_text("Coordinator c3 is unreachable")
    second.kill()
    expect(alarm).to_contain_text(re.compile("No quorum.*What follows is as of"))
    expect(apply).to_be_disabled()

    second.start()
    expect(apply).to_be_enabled()
    expect(alarm).to_have_count(0)
    first.freeze()
    # This comes before any request times out, after which the banner is the next one.
    expect(alarm).to_contain_text("Out of date")
    first.kill()
    expect(alarm).to_contain_text("No answer")


@pytest.mark.slow
def test_a_pause_a_backlog_and_no_workers_are_trouble_with_a_rate_of_zero(cluster, new_topic, visit):
    cluster.start()
    topic = new_topic()
    supervisor = cluster.supervise(topic)
    page = visit(cluster)
    attention, title = region(page, "Needs attention"), page.get_by_role("heading", level=1)
    rate = tile(page, "Throughput").locator("strong")
    with topic.feeding():
        expect(rate).to_have_text(re.compile(r"^[1-9]"))
        expect(title).to_contain_text("healthy")
        cluster.workers["w1"].kill()
        expect(attention).to_contain_text("No worker can take tasks")
        assert rate.inner_text() == "0 rows/s" and "healthy" not in title.inner_text()
        assert "1 in trouble" in tile(page, "Running").inner_text()
    cluster.workers["w1"].start()
    supervisor.wait_caught_up()
    expect(title).to_contain_text("healthy")

    task = supervisor.task()
    task.pause()
    expect(attention).to_contain_text(re.compile(f"{supervisor.name} is paused.*{task.id}"))
    assert rate.inner_text() == "0 rows/s" and "healthy" not in title.inner_text()
    task.resume()
    expect(title).to_contain_text("healthy")

    late = new_topic()
    late.fill(5000, timestamp=int(time.time() * 1000) - 3 * HOUR_MILLIS)
    behind = cluster.supervise(late, tasks={"max_rows_per_second": 1, "publish_every": "30s"})
    expect(attention).to_contain_text(re.compile(f"{behind.name} is behind.*3 h old"))
    expect(region(page, "Supervisors").locator("tbody tr").first).to_contain_text(re.compile(f"^{behind.name}.*behind"))


@pytest.mark.slow
def test_an_outage_of_kafka_is_unknown_lag_and_stays_in_the_history(cluster, new_topic, visit):
    cluster.start(coordinators=3)
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic)

    def states(api):
        return [sample["state"] for sample in api.get(f"{supervisor.path}/history")]

    eventually(lambda: "running" in states(cluster.api), "a sample")
    topic.delete()
    eventually(lambda: states(cluster.api)[-3:] == ["unhealthy"] * 3, "the outage to be sampled")
    during = cluster.api.post("/v1/verifications", {"head": cluster.api.get("/v1/cluster")["head"], "scope": "none"})
    first = cluster.api.get(f"{supervisor.path}/history")[0]
    cluster.leader().kill()
    cluster.leader()
    assert cluster.api.get(f"{supervisor.path}/history")[0] == first

    page = visit(cluster)
    expect(tile(page, "Lag")).to_contain_text("unknown")
    visit(cluster, f"supervisors/{supervisor.name}")
    expect(region(page, "State over time").locator("rect.good")).to_have_text(re.compile("^running from"))
    expect(region(page, "State over time").locator("rect.warn").first).to_have_text(re.compile("^unhealthy from"))
    visit(cluster, f"events?at={during['seq']}")
    expect(region(page, "State").locator(".badge.warn")).to_have_text("unhealthy")


@pytest.mark.slow
def test_a_change_that_meets_a_partition_is_unknown_until_it_heals(cluster, new_topic, new_proxy, visit):
    links = [new_proxy(free_address()) for _ in range(3)]
    for link in links:
        link.target = cluster.add_coordinator({"advertise": link.address}).address
    cluster.cli("cluster", "init", "--warehouse", cluster.warehouse, *(link.address for link in links))
    cluster.add_worker()
    supervisor = cluster.supervise(new_topic(rows=10))
    page = visit(cluster, f"supervisors/{supervisor.name}", cluster.leader().address)
    title, toasts = page.get_by_role("heading", level=1), page.get_by_role("status")
    expect(title.locator(".badge")).to_have_text("running")

    press(page, "Suspend")
    for link in links:
        link.hold()
    press(page.get_by_role("dialog"), "Suspend")
    expect(toasts).to_contain_text("Suspend: the outcome is unknown")
    expect(page.get_by_role("alert")).to_contain_text("No quorum")
    expect(title.locator(".badge")).to_have_text(re.compile("^was "))

    for link in links:
        link.heal()
    expect(toasts).to_have_text(f"Suspended {supervisor.name}")
    expect(title.locator(".badge")).to_have_text("suspended")
    assert len(supervisor.events("supervisor-suspended")) == 1
