"""An erase leaves nothing of the matching rows, and all of the others, whatever is read again."""

import hashlib
import json
from pathlib import Path

import pytest

from harness import Message, eventually
from harness.lake import Lake, local
from harness.mirror import SELECT, Mirror, tombstone, upsert
from harness.traces import traces

# It sorts before every other page, so it is a bound in manifests too.
SECRET = "!!!forget-me-4f9c"
WHERE = f"page = '{SECRET}'"


def produce_secrets(topic, count):
    """Returns their places. The topic's `rows` are then those that are to stay."""
    rows = [topic.next_row()._replace(page=SECRET) for _ in range(count)]
    places = topic.produce(Message(row, partition=number % topic.partitions) for number, row in enumerate(rows))
    for place in places:
        del topic.rows[place]
    return places


def left_of(cluster, text):
    return traces(text, [cluster.directory])


def erase(cluster, supervisor, where, *options):
    return cluster.cli_json("erase", supervisor.name, "--where", where, "--yes", "--wait", *options)


def erases(supervisor):
    return supervisor.api.get(f"{supervisor.path}/erases")


def fate(supervisor, partition, offset, epoch=None):
    query = f"partition={partition}&offset={offset}" + (f"&epoch={epoch}" if epoch else "")
    return supervisor.api.get(f"{supervisor.path}/explain?{query}")["fate"]


def read_again(cluster, supervisor):
    cluster.cli("supervisor", "reset", supervisor.name, "--to", "earliest", "--reason", "again", "--yes")
    supervisor.wait_caught_up()


def test_an_erase_during_kills_leaves_no_trace_and_every_other_row_once(cluster, new_topic):
    cluster.start(coordinators=3, workers=2)
    topic = new_topic(partitions=2)
    supervisor = cluster.supervise(topic, tasks={"replicas": 2})
    secrets = []
    # Enough blocks for a compaction, whose inputs stay in old snapshots.
    for _ in range(12):
        topic.fill(20)
        secrets += produce_secrets(topic, 2)
        supervisor.wait_caught_up()
    eventually(lambda: supervisor.events("compacted"), "a compaction")
    assert {path.suffix for path in left_of(cluster, SECRET)} >= {".parquet", ".avro"}

    with topic.feeding():
        asked = cluster.api.post(f"{supervisor.path}/erase", {"where": WHERE, "yes": True})
        cluster.fail_over()
        for worker in cluster.workers.values():
            worker.restart()
        eventually(lambda: supervisor.events("files-searched"), "the first job")
        cluster.fail_over()
        cluster.workers["w1"].restart()
        ended = eventually(lambda: supervisor.events("erase-ended"), "the receipt", timeout=120)
        assert left_of(cluster, SECRET) == []

    receipt = ended[0]["receipt"]
    assert (receipt["outcome"], receipt["removed"]["rows"]) == ("erased", len(secrets))
    assert receipt["digest"] == hashlib.sha256((asked["salt"] + WHERE).encode()).hexdigest()
    assert any("Kafka" in place for place in receipt["unreached"])
    assert left_of(cluster, asked["salt"]) == []
    supervisor.assert_exactly_once()
    Lake(cluster, supervisor).assert_exactly_once()
    assert fate(supervisor, *secrets[0]) == "erased"
    assert cluster.api.metric("stoplog_erased_rows_total", supervisor=supervisor.name) in (0, len(secrets))
    assert f"{len(secrets)} records in Kafka erased" in cluster.cli("verify", "--against-kafka").stdout


def test_an_erase_is_counted_confirmed_held_up_and_outlasts_a_reset(standalone, new_topic):
    topic = new_topic(rows=10)
    secrets = produce_secrets(topic, 3)
    decodes_later = json.dumps({"id": 1, "time": "2026-03-31T00:00:00Z", "page": SECRET, "note": "x"}).encode()
    [garbage] = topic.produce([Message(b'{"page": "%s", ' % SECRET.encode())])
    supervisor = standalone.supervise(topic)
    supervisor.wait_caught_up()
    strict = [*supervisor.spec["table"]["columns"], {"name": "note", "type": "long"}]
    supervisor.apply(table={"columns": strict})
    supervisor.wait_until(lambda status: [task["spec_version"] for task in status["tasks"]] == [2], "the new spec")
    [letter] = topic.produce([Message(decodes_later)])
    supervisor.wait(dead_letters=2)
    supervisor.apply(table={"columns": strict[:-1]})
    name = supervisor.name

    assert "no column `pge`" in standalone.cli("erase", name, "--where", "pge = 'x'", "--yes", status=1).stderr
    assert "--yes" in standalone.cli("erase", name, "--where", WHERE, status=1).stderr
    trial = standalone.cli_json("erase", name, "--where", WHERE, "--dry-run")
    assert (trial["rows"], trial["dead_letters"], trial["undecoded"], erases(supervisor)) == (3, 1, 1, [])

    held = standalone.cli("erase", name, "--where", WHERE, "--yes", "--wait", status=1)
    assert "held up by 1 dead letter" in held.stderr
    assert "dead-letters discard" in supervisor.status()["problems"][0]["help"]
    assert "cannot be deleted" in standalone.api.request("DELETE", supervisor.path).body["error"]["message"]
    supervisor.resume()
    assert {path.parent.parent.parent.name for path in left_of(standalone, SECRET) if path.suffix != ".json"} == {
        "dead-letters"
    }
    standalone.cli("dead-letters", "discard", name, "--yes")
    eventually(lambda: erases(supervisor)[0]["state"] == "erased", "the erase to end")
    assert left_of(standalone, SECRET) == []
    assert [fate(supervisor, *place) for place in (secrets[0], letter, garbage)] == ["erased", "erased", "discarded"]

    read_again(standalone, supervisor)
    supervisor.assert_holds(topic.rows, epoch=2)
    assert (supervisor.status()["dead_letters"], fate(supervisor, *secrets[1])) == (0, "erased")
    assert left_of(standalone, SECRET) == []
    standalone.cli("verify", "--against-kafka")

    # What comes later is not its business.
    [later] = produce_secrets(topic, 1)
    supervisor.wait_caught_up()
    assert fate(supervisor, *later) == "row"


def test_a_copy_that_a_reset_reads_after_the_request_is_erased_too(standalone, new_topic):
    """A damaged file holds the search up. Its repair then puts the first copies after the second in the search."""
    topic = new_topic(rows=10)
    secrets = produce_secrets(topic, 3)
    supervisor = standalone.supervise(topic)
    supervisor.wait_caught_up()
    Lake(standalone, supervisor).wait_current()
    supervisor.suspend()
    for segment in supervisor.segments():
        local(segment["path"]).unlink()
    assert "--yes" in standalone.cli("repair", supervisor.name, "--give-up", status=1).stderr
    standalone.cli("supervisor", "reset", supervisor.name, "--to", "earliest", "--reason", "again", "--yes")
    standalone.api.post(f"{supervisor.path}/erase", {"where": WHERE, "yes": True})
    supervisor.resume()
    supervisor.wait(rows=2 * (len(topic.rows) + len(secrets)))

    standalone.cli("repair", supervisor.name, "--wait")
    [ended] = eventually(lambda: supervisor.events("erase-ended"), "the receipt")
    assert (ended["receipt"]["outcome"], ended["receipt"]["removed"]["rows"]) == ("erased", 2 * len(secrets))
    assert left_of(standalone, SECRET) == []
    standalone.cli("verify", "--against-kafka")


def test_a_keyed_table_loses_every_version_of_a_matching_key(standalone, new_topic):
    topic = new_topic()
    topic.produce([upsert(key) for key in range(20)] + [upsert(1, region="~~~first-home")])
    supervisor = standalone.supervise(topic, **Mirror.sections(partition_by=["region"]))
    lake = Lake(standalone, supervisor)
    lake.wait_current()
    topic.produce([upsert(1, region=SECRET), upsert(2, region=SECRET), tombstone(5)])
    lake.wait_current()
    topic.produce([upsert(2, total=7)])
    lake.wait_current()
    assert left_of(standalone, "~~~first-home")

    assert erase(standalone, supervisor, f"region = '{SECRET}'")["rows"] == 1
    assert erase(standalone, supervisor, "id in (3, 5)")["rows"] == 1
    expected = [(key, "north", 7 if key == 2 else 0) for key in range(20) if key not in (1, 3, 5)]
    assert lake.query(SELECT) == expected
    assert left_of(standalone, SECRET) == left_of(standalone, "~~~first-home") == []
    assert [fate(supervisor, 0, offset) for offset in (1, 21, 3)] == ["erased"] * 3
    standalone.cli("verify", "--against-kafka")

    read_again(standalone, supervisor)
    topic.produce([upsert(3, total=9)])
    lake.wait_current()
    assert lake.query(SELECT) == sorted([*expected, (3, "north", 9)])
    assert left_of(standalone, "~~~first-home") == []
    standalone.cli("verify", "--against-kafka")


@pytest.mark.slow
def test_an_erase_waits_for_a_backfill_and_takes_only_the_matching_items(standalone, new_topic):
    topic = new_topic()
    supervisor = standalone.supervise(topic, source={"split": "array"}, backfill={"max_rows_per_second": 20})
    supervisor.task()
    supervisor.suspend()
    items = [[{"id": 2 * number, "page": SECRET}, {"id": 2 * number + 1, "page": "kept"}] for number in range(100)]
    topic.produce(Message(json.dumps(both).encode()) for both in items)
    supervisor.apply(tasks={"max_rows_per_second": 1})
    supervisor.resume()
    supervisor.task()
    supervisor.post("/backfill/skip")

    asked = standalone.cli_json("erase", supervisor.name, "--where", WHERE, "--yes")
    assert (asked["state"], asked["waiting_for"]) == ("waiting", f"the backfill of {supervisor.name}")
    supervisor.apply(tasks={"max_rows_per_second": None})
    eventually(lambda: erases(supervisor)[0]["state"] == "erased", "the erase to end")
    read_again(standalone, supervisor)
    assert supervisor.query("select _epoch, page, count(*) from segments group by all order by 1") == [
        (1, "kept", 100),
        (2, "kept", 100),
    ]
    assert left_of(standalone, SECRET) == []
    standalone.cli("verify", "--against-kafka")


@pytest.mark.slow
def test_a_fan_in_is_erased_whole_or_by_topic(standalone, family):
    topics = family.add("a", "b", rows=5)
    for topic in topics:
        produce_secrets(topic, 2)
    parent = family.parent(standalone)
    parent.wait(rows=14)
    assert erase(standalone, parent, WHERE, "--topic", topics[0].name)["rows"] == 2
    assert parent.query(f"select distinct _topic from segments where {WHERE}") == [(topics[1].name,)]
    assert erase(standalone, parent, WHERE)["rows"] == 2
    assert (parent.status()["rows"], left_of(standalone, SECRET)) == (10, [])
    standalone.cli("verify", "--against-kafka")


@pytest.mark.slow
def test_an_outside_table_is_rewritten_and_not_called_erased(cluster, outside, new_topic):
    cluster.standalone(outside.config())
    topic, table = new_topic(rows=10), outside.table()
    produce_secrets(topic, 2)
    supervisor = table.supervise(cluster, topic)
    table.wait_current(supervisor)
    ended = erase(cluster, supervisor, WHERE)
    assert (ended["state"], ended["rows"]) == ("rewritten", 2)
    assert any("earlier snapshots" in place for place in ended["unreached"])
    table.assert_holds(topic.rows)
    assert traces(SECRET, [Path(cluster.warehouse)]) == []
    outside.verify(cluster, "--against-kafka")


@pytest.mark.slow
def test_a_condition_that_fails_is_cancelled_and_never_quoted(standalone, new_topic):
    topic = new_topic(rows=3)
    supervisor = standalone.supervise(topic)
    supervisor.wait_caught_up()
    where = f"cast(page || '{SECRET}' as bigint) = 1"
    assert "where:" in standalone.cli("erase", supervisor.name, "--where", where, "--dry-run", status=1).stderr
    asked = standalone.cli_json("erase", supervisor.name, "--where", where, "--yes")
    assert "--cancel" in supervisor.wait(state="unhealthy")["error"]
    assert standalone.cli_json("erase", supervisor.name, "--cancel", str(asked["id"]))["state"] == "cancelled"
    assert left_of(standalone, SECRET) == []
    supervisor.wait(state="running")
    supervisor.assert_exactly_once()
