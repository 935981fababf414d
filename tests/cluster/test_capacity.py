"""Quiet supervisors share slots, and `count = "auto"` follows the load."""

import time

import pytest

from harness import eventually
from harness.background import repeating
from harness.family import Family, child

OUTAGE_SECONDS = 60


def tasks_by_worker(cluster):
    return {worker["name"]: len(worker["tasks"]) for worker in cluster.api.get("/v1/cluster")["workers"]}


@pytest.mark.parametrize(
    ("count", "coordinators"), [(20, 1), pytest.param(200, 3, marks=[pytest.mark.faults, pytest.mark.timeout(1200)])]
)
def test_one_pattern_lands_many_topics_on_one_worker_through_kills(cluster, family, count, coordinators):
    patience = 60 + count
    topics = family.add(*map(str, range(count)), rows=20)
    cluster.start(coordinators)
    shop = family.parent(cluster, table={"identifier": "sales.t{1}"}, tasks={"publish_every": "1s"})
    eventually(lambda: cluster.api.get("/v1/events?type=published&limit=1"), "the first rows", patience)
    for victim in (lambda: cluster.workers["w1"], cluster.leader):
        for topic in topics:
            topic.fill(5)
        node = victim()
        node.kill()
        node.start()
    family.wait_rows(shop, patience)
    eventually(lambda: tasks_by_worker(cluster) == {"w1": count}, "a task for each topic", patience)
    eventually(lambda: cluster.api.get("/v1/cluster")["workers"][0]["slots_used"] < 2, "slots to be shared", patience)

    # The sources have left their topics to the lookout, which keeps them complete, and wakes one that has records.
    cluster.cli("wait", "shop")
    cluster.cli("wait", "shop")
    topics[-1].fill(5)
    rows = len(topics[-1].rows)
    eventually(lambda: sum(one["rows"] for one in child(shop, topics[-1]).segments()) == rows, "the new rows")

    cluster.add_worker()
    eventually(lambda: min(tasks_by_worker(cluster).values()) >= count // 2 - 2, "work to move", patience)
    for topic in topics:
        topic.fill(5)
    family.wait_rows(shop, patience)
    for topic in topics:
        child(shop, topic).assert_holds(topic.rows)
    tables = cluster.api.get("/iceberg/v1/namespaces/sales/tables")["identifiers"]
    assert {f"t{number}" for number in range(count)} <= {table["name"] for table in tables}
    cluster.cli("verify")


def test_ordinary_supervisors_share_slots_when_they_are_short(cluster, new_topic):
    cluster.start(worker_config={"slots": 1})
    supervisors = [cluster.supervise(new_topic(rows=10)) for _ in range(3)]
    for supervisor in supervisors:
        supervisor.assert_exactly_once()
    # The others fit in the half slot that a worker may go over by, so they can be done before the first gives way.
    supervisors[0].wait_until(lambda status: status["tasks_per_slot"] > 1, "a part of a slot")
    assert "a second to read" in supervisors[0].events("share-changed")[0]["reason"]

    # They leave room for a compaction.
    while not supervisors[0].events("compacted"):
        supervisors[0].topic.fill(1)
        supervisors[0].wait_caught_up()


def scalings(supervisor):
    return [(event["from"], event["count"]) for event in supervisor.events("tasks-scaled")]


def test_a_backlog_gets_more_tasks(standalone, new_topic):
    topic = new_topic(partitions=4, rows=8000)
    supervisor = standalone.supervise(topic, tasks={"count": "auto", "max_count": 3, "max_rows_per_second": 200})
    supervisor.wait_until(lambda status: status["task_count"] > 1, "more tasks")
    assert "records have waited" in supervisor.events("tasks-scaled")[0]["reason"]
    supervisor.apply(tasks={"max_rows_per_second": None})
    supervisor.assert_exactly_once()
    assert 'count = "auto"' in standalone.cli("supervisor", "show", supervisor.name).stdout


def steady_load(topic, rows_per_second):
    """Unlike `Topic.feeding`, it makes up for the time that producing takes."""
    began, before = time.monotonic(), len(topic.rows)

    def feed():
        due = int((time.monotonic() - began) * rows_per_second) - (len(topic.rows) - before)
        topic.fill(due - due % topic.partitions)

    return repeating(feed, 0.1)


@pytest.mark.faults
@pytest.mark.timeout(600)
def test_a_tenfold_load_is_absorbed_and_the_count_comes_back(cluster, new_topic):
    cluster.start(workers=2)
    topic = new_topic(partitions=12)
    supervisor = cluster.supervise(topic, tasks={"count": "auto", "max_rows_per_second": 450, "publish_every": "1s"})
    with steady_load(topic, 240):
        supervisor.wait_until(lambda status: status["rows"] > 3000, "a while at the low load")
    assert scalings(supervisor) == []

    with steady_load(topic, 2400):
        supervisor.wait_until(lambda status: status["task_count"] >= 6, "more tasks")
        supervisor.wait_until(lambda status: status["lag_seconds"] < 3, "the lag to go", 180)
        rows = supervisor.status()["rows"]
        supervisor.wait_until(lambda status: status["rows"] > rows + 60_000, "a while at the high load", 180)
    with steady_load(topic, 240):
        supervisor.wait_until(lambda status: len(status["tasks"]) == 1, "the count to come back", 180)
    supervisor.assert_exactly_once()

    steps = scalings(supervisor)
    print(steps)
    rises = [count > before for before, count in steps]
    assert rises == sorted(rises, reverse=True), f"it flapped: {steps}"


@pytest.mark.faults
@pytest.mark.timeout(1200)
def test_a_broker_that_returns_under_200_supervisors_causes_no_election(private_kafka, cluster, seed):
    def leadership():
        report = cluster.api.get("/v1/cluster")
        return report["leader"], report["term"]

    def all_have_noticed():
        return all(private_kafka.kafka.brokers in str(status["error"]) for status in cluster.api.get("/v1/supervisors"))

    family = Family(private_kafka.kafka, seed)
    topics = family.add(*map(str, range(200)), rows=20)
    cluster.start(coordinators=3, workers=2)
    supervisors = [cluster.supervise(topic, tasks={"publish_every": "1s"}) for topic in topics]
    for supervisor in supervisors:
        supervisor.wait(rows=20)
    before = leadership()

    # The last of these records are still on their way when the broker goes.
    for topic in topics:
        topic.fill(50)
    private_kafka.stop()
    eventually(all_have_noticed, "every supervisor to miss the broker", 300)
    # The outage lasts through many rounds of retries.
    time.sleep(OUTAGE_SECONDS)
    private_kafka.start()

    for topic in topics:
        topic.fill(500)
    for supervisor in supervisors:
        supervisor.assert_exactly_once()
    cluster.cli("verify")
    after = leadership()
    print(f"leader and term: {before} before the outage, {after} after it")
    assert after == before
