"""A topic becomes a table: values, dead letters, where to start and stop, and the commands that show it."""

import json
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from harness import Message, Supervisor, eventually, spec_for
from harness.api import send
from harness.kafka import MECHANISMS, PASSWORD
from harness.times import HOUR, MINUTE, now, spell


def test_the_commands_take_a_topic_to_a_table(standalone, new_topic):
    topic = new_topic(partitions=3, rows=3000)
    supervisor = Supervisor(standalone.api, topic, spec_for(topic, source={"stop": "latest"}))
    standalone.cli("apply", standalone.write("spec.toml", supervisor.spec))
    standalone.cli("wait", supervisor.name, "--timeout", "60s")

    supervisor.wait(state="completed")
    supervisor.assert_exactly_once()
    assert supervisor.name in standalone.cli("status").stdout
    assert standalone.cli_json("status", supervisor.name)["rows"] == 3000
    assert standalone.cli_json("segments", supervisor.name) == supervisor.segments()
    lines = standalone.cli("events", "--supervisor", supervisor.name, "--type", "published", "--json").stdout
    assert [json.loads(line) for line in lines.splitlines()] == supervisor.events("published")


def test_a_task_reads_publishes_and_pauses_until_there_is_more(standalone, new_topic):
    topic = new_topic(rows=100)
    supervisor = standalone.supervise(topic)
    task = supervisor.task()
    task.wait_paused_at({"0": 100})
    topic.fill(50)
    task.wait_paused_at({"0": 150})

    supervisor.assert_exactly_once()
    assert task.events("paused", reason="after-read")[-1]["offsets"] == {"0": 150}
    assert {"started", "end-offsets-set", "paused", "published"} <= {event["type"] for event in supervisor.events()}
    spans = [event["spans"]["0"] for event in supervisor.events("published")]
    assert [span["start"] for span in spans] == [0, *(span["end"] for span in spans[:-1])]
    assert sum(span["rows"] for span in spans) == 150


def test_an_idle_task_has_no_kafka_client_of_its_own_and_reads_on_when_there_is_more(cluster, new_topic):
    cluster.start(1, 1)
    (worker,) = cluster.workers.values()

    def clients():
        with suppress(OSError):
            return [name.read_text() for name in threads.glob("*/comm")].count("rdk:main\n")

    threads = Path(f"/proc/{worker.child.pid}/task")
    topic = new_topic(rows=100)
    supervisor = cluster.supervise(topic)
    task = supervisor.task()
    task.wait_paused_at({"0": 100})
    eventually(lambda: clients() == 1, "the worker has only the client that its tasks share for look-ups")
    topic.fill(50)
    task.wait_paused_at({"0": 150})
    supervisor.assert_exactly_once()


def test_segments_are_zstd_parquet_with_field_ids_and_kafkas_timestamps(standalone, new_topic):
    topic, produced = new_topic(), now() - HOUR
    topic.fill(100, timestamp=produced)
    supervisor = standalone.supervise(topic)
    supervisor.assert_exactly_once()

    assert supervisor.query("SELECT DISTINCT epoch_ms(_timestamp), _epoch FROM segments") == [(produced, 1)]
    file = pq.ParquetFile(supervisor.segments()[0]["path"].removeprefix("file://"))
    assert len({field.metadata[b"PARQUET:field_id"] for field in file.schema_arrow}) == len(file.schema_arrow)
    assert file.metadata.row_group(0).column(0).compression == "ZSTD"


def test_garbage_is_a_dead_letter_and_a_tombstone_is_counted(standalone, new_topic):
    topic = new_topic()
    topic.produce(Message(value) for value in [topic.next_row(), b"{garbage", topic.next_row(), None, None])
    supervisor = standalone.supervise(topic)

    supervisor.assert_exactly_once()
    supervisor.wait(rows=2, dead_letters=1, tombstones=2)
    [published] = supervisor.events("published")
    assert published["spans"] == {"0": {"start": 0, "end": 5, "rows": 2, "dead_letters": 1, "tombstones": 2}}
    assert published["dead_letters"]
    assert "garbage" in standalone.cli("dead-letters", "list", supervisor.name).stdout


@pytest.fixture
def dated(new_topic):
    """Two partitions with offsets 0..10 from before a time and 10..20 from after it, and that time."""
    topic, middle = new_topic(partitions=2), now() - HOUR
    topic.fill(20, timestamp=middle - MINUTE)
    topic.fill(20, timestamp=middle + MINUTE)
    return topic, spell(middle)


@pytest.mark.parametrize("form", ["earliest", "latest", "time", "offsets"])
def test_start(standalone, dated, form):
    topic, middle = dated
    start, offsets = {
        "earliest": ("earliest", {"0": 0, "1": 0}),
        "latest": ("latest", {"0": 20, "1": 20}),
        "time": (middle, {"0": 10, "1": 10}),
        "offsets": ({"offsets": {"0": 3, "1": 17}}, {"0": 3, "1": 17}),
    }[form]
    supervisor = standalone.supervise(topic, source={"start": start})
    supervisor.task()
    topic.fill(10)
    supervisor.assert_exactly_once(topic.between(offsets))


@pytest.mark.parametrize("form", ["earliest", "latest", "time", "offsets"])
def test_stop(standalone, dated, form):
    topic, middle = dated
    stop, offsets = {
        "earliest": ("earliest", {"0": 0, "1": 0}),
        "latest": ("latest", {"0": 20, "1": 20}),
        "time": (middle, {"0": 10, "1": 10}),
        "offsets": ({"offsets": {"0": 3, "1": 17}}, {"0": 3, "1": 17}),
    }[form]
    supervisor = standalone.supervise(topic, source={"stop": stop})
    supervisor.wait(state="completed", cursor=offsets, tasks=[])
    supervisor.assert_holds(topic.between(end=offsets))
    assert set(supervisor.outcomes()) <= {"SUCCEEDED"}


def test_a_stop_beyond_the_head_waits_for_the_records(standalone, new_topic):
    topic = new_topic(rows=10)
    supervisor = standalone.supervise(topic, source={"stop": {"offsets": {"0": 25}}})
    supervisor.wait(state="running", rows=10)
    topic.fill(30)
    supervisor.wait(state="completed", cursor={"0": 25})
    supervisor.assert_holds(topic.between(end={"0": 25}))


def test_suspend_ends_the_tasks_and_resume_carries_on(standalone, new_topic):
    topic = new_topic(partitions=2, rows=100)
    supervisor = standalone.supervise(topic)
    supervisor.wait_caught_up()
    standalone.cli("supervisor", "suspend", supervisor.name)
    supervisor.wait(state="suspended", tasks=[])

    topic.fill(100)
    assert supervisor.status()["rows"] == 100
    standalone.cli("supervisor", "resume", supervisor.name)
    supervisor.assert_exactly_once()
    assert set(supervisor.outcomes()) <= {"SUCCEEDED", "STOPPED"}


def test_the_same_spec_again_changes_nothing(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=10))
    task = supervisor.task()
    task.wait_paused_at({"0": 10})
    supervisor.wait_caught_up()
    first = supervisor.events()[0]

    supervisor.apply()
    assert supervisor.events(first["type"]) == [first]
    assert supervisor.tasks() == [task]


def test_events_are_numbered_hashed_and_the_same_on_every_coordinator(cluster, new_topic):
    cluster.start(coordinators=3)
    cluster.supervise(new_topic(rows=100)).assert_exactly_once()

    events = cluster.api.events()
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert len({event["hash"] for event in events}) == len(events)
    assert cluster.api.get("/v1/events?after=2&limit=3") == events[2:5]
    for node in cluster.coordinators.values():
        assert node.api.events()[: len(events)] == events
        assert [send(node.address, "GET", probe).status for probe in ("/health", "/ready")] == [200, 200]
    members = {member["name"]: member["address"] for member in cluster.cli_json("cluster", "status")["members"]}
    assert members == {name: node.address for name, node in cluster.coordinators.items()}


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_named_connection_reaches_a_secured_broker(cluster, kafka, new_topic, mechanism):
    connection = {"brokers": kafka.secure_brokers, "properties": kafka.secure_properties(mechanism)}
    node = cluster.standalone({"connections": {"secure": connection}})
    supervisor = cluster.supervise(new_topic(rows=100), source={"brokers": None, "connection": "secure"})
    supervisor.assert_exactly_once()
    assert PASSWORD not in node.log() + json.dumps(cluster.api.events())


def test_kafkas_own_tool_shows_the_true_lag(standalone, kafka, new_topic):
    topic = new_topic(partitions=2, rows=100)
    supervisor = standalone.supervise(topic, source={"consumer_group": topic.name})
    supervisor.wait_caught_up()
    supervisor.task().pause()
    topic.fill(7, partition=1)
    eventually(lambda: kafka.group_lag(topic.name) == {0: 0, 1: 7}, "the group's lag")
