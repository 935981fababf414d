"""What an auditor can ask of the log: `events`, `replay`, `explain` and `verify`."""

import gzip
import json
from pathlib import Path

import pytest

from harness import Message, eventually, free_address, reader
from harness.archive import flip_bit, wait_archived
from harness.locations import binary
from harness.process import Process


@pytest.fixture
def audited(cluster, new_topic):
    """A suspended supervisor with 300 rows and a dead letter, published in several steps."""
    cluster.start(coordinator_config={"archive_every": "100ms"})
    topic = new_topic(partitions=2, rows=100)
    supervisor = cluster.supervise(topic, table={"compact": False})
    supervisor.wait_caught_up()
    topic.produce([Message(b"not JSON"), Message(None), *topic.messages(200)])
    supervisor.wait_caught_up()
    supervisor.suspend()
    return supervisor


def printed_events(cluster, *arguments):
    return [json.loads(line) for line in cluster.cli("events", "--json", *arguments).stdout.splitlines()]


def export(cluster, events):
    path = cluster.directory / "events.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path


def offline(cluster, *arguments, status=0):
    """Runs a command with no cluster to ask."""
    return cluster.cli(*arguments, status=status, server=free_address())


def fault(cluster, *arguments):
    done = cluster.cli("verify", *arguments, status=1)
    assert "No fault" not in done.stdout
    return done.stderr


def explain(cluster, supervisor, offset, *arguments, partition=0):
    return cluster.cli_json("explain", supervisor.name, f"--partition={partition}", f"--offset={offset}", *arguments)


def types(explanation):
    return [event["type"] for event in explanation["events"]]


def test_events_are_filtered(cluster, audited, new_topic):
    other = cluster.supervise(new_topic(rows=10))
    other.wait_caught_up()
    other.suspend()
    everything = printed_events(cluster)
    assert [event["seq"] for event in everything] == list(range(1, len(everything) + 1))
    assert everything == cluster.api.events()[: len(everything)]
    task, middle = audited.events("published")[0]["task"], everything[len(everything) // 2]

    for arguments, wanted in [
        (["--supervisor", audited.name], lambda event: event.get("supervisor") == audited.name),
        (["--task", task], lambda event: event.get("task") == task or task in event.get("tasks", [])),
        (["--type", "published,stopped"], lambda event: event["type"] in ("published", "stopped")),
        (["--since", middle["time"]], lambda event: event["time"] >= middle["time"]),
        (["--since", "1h"], lambda event: True),
        (["--after", str(middle["seq"])], lambda event: event["seq"] > middle["seq"]),
        (
            ["--supervisor", other.name, "--type", "published"],
            lambda event: (event.get("supervisor"), event["type"]) == (other.name, "published"),
        ),
    ]:
        found = [event for event in printed_events(cluster, *arguments) if event["seq"] <= len(everything)]
        assert found and found == list(filter(wanted, everything)), arguments

    assert "published" in cluster.cli("events", "--type", "publish", status=1).stderr
    assert len(cluster.cli("events", "--type", "supervisor-created").stdout.splitlines()) == 2


def test_following_misses_and_repeats_nothing_across_a_failover(cluster, new_topic):
    cluster.start(coordinators=3)
    command = [binary(), "events", "--follow", "--json"]
    follower = Process("follow", command, cluster.directory, {"STOPLOG_SERVER": ",".join(cluster.addresses())})
    follower.start()
    try:
        topic = new_topic()
        supervisor = cluster.supervise(topic)
        with topic.feeding():
            supervisor.wait_progress()
            cluster.fail_over()
            supervisor.wait_progress()
        events = cluster.api.events()
        follower.wait_until(lambda: events[-1]["hash"] in follower.log(), "to print the last event")
    finally:
        follower.kill()
    lines = [line for line in follower.log().splitlines() if line.startswith("{")]
    assert [json.loads(line) for line in lines[: len(events)]] == events


def test_every_source_replays_to_the_live_digest(cluster, audited):
    live = cluster.api.get("/v1/state")
    wait_archived(cluster)
    at = ["replay", "--json", "--at", str(live["seq"])]
    path = export(cluster, printed_events(cluster))
    packed = path.with_suffix(".jsonl.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))

    assert "as in the live state" in cluster.cli("replay").stdout
    assert json.loads(cluster.cli(*at).stdout) == live == cluster.api.get(f"/v1/state?at={live['seq']}")
    for source in [path, packed, cluster.warehouse]:
        assert json.loads(offline(cluster, *at, "--from", source).stdout) == live, source
        assert "300 rows" in offline(cluster, "verify", "--from", source).stdout


def test_replay_shows_the_state_as_it_was(cluster, audited):
    events, rows = cluster.api.events(), 0
    for published in audited.events("published"):
        rows += sum(segment["rows"] for segment in published["segments"])
        then = cluster.cli_json("replay", "--at", str(published["seq"]))
        assert (then["hash"], then["supervisors"][0]["rows"]) == (published["hash"], rows)
        last = [event for event in events if event["time"] <= published["time"]][-1]
        assert cluster.cli_json("replay", "--at", published["time"])["seq"] == last["seq"]
    assert rows == 300
    assert cluster.cli_json("replay", "--at", "1")["supervisors"] == []
    assert "ends at event" in cluster.cli("replay", "--at", "1000000", status=1).stderr
    assert "begins later" in cluster.cli("replay", "--at", "2001-01-01T00:00:00Z", status=1).stderr


def test_explain_names_the_file_task_worker_and_spec_of_a_row(standalone, new_topic):
    topic = new_topic(partitions=2, rows=20)
    supervisor = standalone.supervise(topic, table={"compact": False})
    first = supervisor.task()
    supervisor.wait_caught_up()
    supervisor.apply(table={"include": ["key"]})
    second = supervisor.task(other_than=first)
    topic.fill(20)
    supervisor.wait_caught_up()

    for offset, task, version in [(9, first, 1), (10, second, 2)]:
        found = explain(standalone, supervisor, offset, partition=1)
        assert (found["fate"], found["task"], found["spec_version"]) == ("row", task.id, version)
        assert found["worker"] == task.worker
        assert sorted(types(found)) == ["assigned", "end-offsets-set", "published"]
        sql = f"SELECT id FROM segments WHERE _partition = 1 AND _offset = {offset}"
        assert reader.query([found["file"]], sql) == [(topic.rows[1, offset].id,)]
    assert found["file"] in standalone.cli("explain", supervisor.name, "--partition", "1", "--offset", "10").stdout
    assert "no partition 2" in standalone.cli("explain", supervisor.name, "-p", "2", "-o", "0", status=1).stderr


def test_explain_tells_the_fates_of_offsets_that_are_no_row(standalone, new_topic):
    topic = new_topic(rows=5)
    [(_, bad), (_, tombstone)] = topic.produce([Message(b"not JSON"), Message(None)])
    topic.transact(1, commit=False)
    supervisor = standalone.supervise(topic, source={"start": {"offsets": {"0": 3}}})
    skipped = supervisor.wait_caught_up()["cursor"]["0"]
    supervisor.suspend()
    topic.fill(10)
    standalone.cli("supervisor", "reset", supervisor.name, "--to", "latest", "--reason", "a bad deploy")

    fates = [explain(standalone, supervisor, offset) for offset in [2, 3, bad, tombstone, 7, skipped, skipped + 10]]
    expected = ["before-start", "row", "dead-letter", "no-record", "no-record", "gap", "not-yet-read"]
    assert [found["fate"] for found in fates] == expected
    assert reader.query([fates[2]["file"]], "SELECT _offset FROM segments") == [(bad,)]
    assert "tombstone" in fates[3]["summary"] and "aborted" in fates[4]["summary"]
    assert "a bad deploy" in fates[5]["summary"] and types(fates[5]) == ["gap-recorded"]

    standalone.cli("supervisor", "reset", supervisor.name, "--to", "earliest", "--reason", "again", "--yes")
    supervisor.resume()
    supervisor.wait(cursor=topic.ends(), state="running")
    assert explain(standalone, supervisor, skipped)["fate"] == "row"
    assert explain(standalone, supervisor, skipped, "--epoch", "1")["fate"] == "gap"
    standalone.cli("verify", "--against-kafka")


def test_explain_follows_an_owed_offset_into_its_backfill(cluster, new_topic):
    # The live task has the only slot, so nothing that is owed gets read.
    cluster.start(worker_config={"slots": 1})
    topic = new_topic(rows=1000)
    supervisor = cluster.supervise(topic, backfill={"lag_offsets": 500})
    supervisor.wait_until(lambda status: status["backfills"], "a backfill")
    owed = explain(cluster, supervisor, 700)
    assert (owed["fate"], owed["span"], types(owed)) == ("owed", {"start": 0, "end": 1000}, ["skipped"])
    assert "1,000 owed" in cluster.cli("verify", "--against-kafka").stdout

    cluster.add_worker()
    supervisor.assert_exactly_once()
    paid = explain(cluster, supervisor, 700)
    assert (paid["fate"], types(paid)[0]) == ("row", "skipped") and "published" in types(paid)


def test_explain_follows_a_row_through_compaction_and_expiry(standalone, new_topic):
    topic = new_topic()
    supervisor = standalone.supervise(topic, table={"partition_by": ["day(time)"]}, tasks={"publish_every": "50ms"})
    with topic.feeding():
        eventually(lambda: supervisor.events("compacted"), "a compaction")
    supervisor.wait_caught_up()
    found = explain(standalone, supervisor, 0)
    assert found["fate"] == "row" and "compacted" in types(found)
    assert reader.query([found["file"]], "SELECT id FROM segments WHERE _offset = 0") == [(0,)]
    standalone.cli("verify", "--against-kafka")

    supervisor.apply(table={"retain": "1h"})
    eventually(lambda: not supervisor.segments(), "every segment to expire")
    assert explain(standalone, supervisor, 0)["fate"] == "expired"
    assert "`retain` has dropped" in standalone.cli("verify", "--against-kafka").stdout


def test_verify_names_an_edited_a_removed_and_a_reordered_event(cluster, audited):
    events = printed_events(cluster)
    seq = audited.events("published")[0]["seq"]
    before, event, following, after = events[: seq - 1], events[seq - 1], events[seq], events[seq + 1 :]
    more_rows = [{**event["segments"][0], "rows": 7}, *event["segments"][1:]]

    for tampered in [
        [{**event, "actor": "someone else"}, following],
        [{**event, "segments": more_rows}, following],
        [{**event, "approved": True}, following],
        [following],
        [following, event],
    ]:
        path = export(cluster, before + tampered + after)
        assert f"event {seq} " in fault(cluster, "--from", path), tampered
    assert f"event {seq} " in offline(cluster, "replay", "--from", path, status=1).stderr
    assert "event 1 " in fault(cluster, "--from", export(cluster, events[1:]))


def test_an_anchor_catches_a_shortened_log_and_another_history(cluster, audited):
    anchor = cluster.cli("verify").stdout.split()[-1]
    seq, events = int(anchor.split(":")[0]), printed_events(cluster)
    assert anchor == f"{seq}:{events[seq - 1]['hash']}"
    assert "matches its anchor" in cluster.cli("verify", "--anchor", anchor).stdout

    shortened = export(cluster, events[: seq - 1])
    offline(cluster, "verify", "--from", shortened)
    assert f"before the anchor at event {seq}" in fault(cluster, "--from", shortened, "--anchor", anchor)
    assert f"event {seq} has hash" in fault(cluster, "--anchor", f"{seq}:{events[0]['hash']}")
    cluster.cli("verify", "--anchor", "yesterday", status=2)


def test_verify_names_a_flipped_bit_and_a_missing_file(cluster, audited):
    for path in [Path(audited.segments()[-1]["path"]), Path(explain(cluster, audited, 50)["file"])]:
        middle = path.stat().st_size // 2
        flip_bit(path, middle)
        said = fault(cluster)
        assert str(path) in said and "checksum" in said
        flip_bit(path, middle)

        aside = path.rename(cluster.directory / "aside")
        said = fault(cluster)
        assert str(path) in said and "missing" in said
        cluster.cli("verify", "--log-only")
        aside.rename(path)
    assert "300 rows and 1 dead letter, each once" in cluster.cli("verify", audited.name).stdout


def test_verify_against_kafka_says_what_has_expired(cluster, audited):
    said = cluster.cli("verify", "--against-kafka").stdout
    assert "301 records in Kafka found equal" in said and "expired" not in said, said
    audited.topic.delete_records(1, before=40)
    said = cluster.cli("verify", "--against-kafka").stdout
    assert "261 records in Kafka found equal" in said and "40 records in the table expired" in said, said


def test_verify_against_kafka_does_not_take_a_recreated_topic_for_the_original(cluster, audited):
    audited.topic.recreate()
    audited.topic.fill(400)
    said = cluster.cli("verify", "--against-kafka").stdout
    assert " 0 records in Kafka found equal" in said and "301 records in the table expired" in said, said


def test_a_verdict_is_recorded_whichever_it_is(cluster, audited):
    good = cluster.cli_json("verify", "--record")
    missing = Path(audited.segments()[0]["path"])
    missing.unlink()
    fault(cluster, audited.name, "--record")

    passed, failed = cluster.api.events("verified")
    assert (passed["through"], passed["head"], passed["fault"]) == (good["head"]["seq"], good["head"]["hash"], None)
    assert missing.name in failed["fault"] and audited.name in failed["scope"]
