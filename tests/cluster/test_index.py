"""The archive's index and checkpoints make questions about the past quick, and change no answer."""

import json
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest

from harness import eventually
from harness.archive import FORGETFUL, chunks, flip_bit, wait_archived, wait_trimmed, wipe
from harness.lake import local

PAGE = 4
INDEXING = {**FORGETFUL, "index_every": PAGE}
# In a shorter history, a new index takes the live state as its checkpoint, and waits for more events to fill its page.
EVENTS_MIN = 24 * PAGE


def index_files(cluster, pattern="**/*.zst"):
    return sorted((Path(cluster.warehouse) / "index").glob(pattern))


def wait_indexed(cluster):
    wait_archived(cluster)
    eventually(
        lambda: cluster.api.metric("stoplog_events_unindexed") < PAGE and index_files(cluster, "checkpoints/*/*.zst"),
        "the archive to be indexed",
    )


def live_a_little(cluster, new_topic):
    """A supervisor that has compacted, changed its spec and replaced its task, all of it in the archive only."""
    topic = new_topic()
    supervisor = cluster.supervise(topic, tasks={"publish_every": "100ms"})
    for block in range(12):
        if block == 6:
            supervisor.apply(tasks={"publish_every": "110ms"})
        topic.fill(2)
        supervisor.wait_caught_up()
    eventually(lambda: supervisor.events("compacted"), "a compaction")
    events = cluster.api.events()
    with topic.feeding():
        wait_trimmed(cluster.leader(), len(events))
        eventually(lambda: len(cluster.api.events()) >= EVENTS_MIN, "a long enough history")
    supervisor.suspend()
    return supervisor, events


def check_events(cluster, events):
    middle, task = events[len(events) // 2], next(event["task"] for event in events if event["type"] == "compacted")
    filters = [
        ({"type": "Compacted,spec-changed"}, lambda event: event["type"] in ("compacted", "spec-changed")),
        ({"actor": "Anonymous"}, lambda event: event["actor"] == "anonymous"),
        ({"task": task}, lambda event: event.get("task") == task),
        ({"since": middle["time"]}, lambda event: event["time"] >= middle["time"]),
        ({"after": 7}, lambda event: event["seq"] > 7),
        ({"supervisor": "nobody"}, lambda event: False),
        (
            {"supervisor": middle["supervisor"], "actor": "worker w1", "type": "published", "until": middle["time"]},
            lambda event: event["type"] == "published" and event["time"] < middle["time"],
        ),
    ]
    for query, matches in filters:
        path = f"/v1/events?{urlencode({**query, 'before': len(events) + 1})}"
        expected = list(filter(matches, events))
        assert cluster.api.get(path) == expected, query
        assert cluster.api.get(f"{path}&order=newest&limit=9") == expected[::-1][:9], query


def check_explanations(supervisor, events):
    for offset in (0, 9, 23):
        found = supervisor.api.get(f"{supervisor.path}/explain?partition=0&offset={offset}")
        published = next(e for e in events if e["type"] == "published" and e["spans"]["0"]["end"] > offset)
        of_task = [event for event in events if event.get("task") == published["task"]]
        group = of_task[0]["work"]["read"]["group"]
        of_group = [event for event in events if event["type"] == "end-offsets-set" and event["group"] == group]
        ordered = next(event for event in of_group if event["offsets"]["0"] > offset)
        assert found["events"][:3] == sorted([of_task[0], ordered, published], key=lambda event: event["seq"])
        assert (found["fate"], found["spec_version"]) == ("row", 1 if offset < 12 else 2)
        assert found["file"] in [segment["path"] for segment in supervisor.segments()]
        assert offset > 9 or found["events"][3]["type"] == "compacted"


def past_states(cluster, events):
    """Replayed from an export, which has no index."""
    export = cluster.directory / "export.jsonl"
    export.write_text(cluster.cli("events", "--json").stdout)
    moments = [str(len(events)), str(len(events) // 2), events[-9]["time"]]
    return {moment: cluster.cli_json("replay", "--at", moment, "--from", export) for moment in moments}


def check_answers(cluster, supervisor, events, states):
    check_events(cluster, events)
    check_explanations(supervisor, events)
    for moment, state in states.items():
        assert cluster.cli_json("replay", "--at", moment) == state
        assert cluster.cli_json("replay", "--at", moment, "--from", cluster.warehouse) == state


@pytest.mark.parametrize("format", [pytest.param(1, marks=pytest.mark.slow), 2])
def test_answers_are_the_same_with_the_index_and_without_and_it_grows_back(cluster, new_topic, format):
    node = cluster.add_coordinator(INDEXING)
    cluster.init("--format", str(format))
    cluster.add_worker()
    supervisor, events = live_a_little(cluster, new_topic)
    wait_indexed(cluster)
    assert index_files(cluster, "level-1/*/*.zst")
    states = past_states(cluster, events)
    check_answers(cluster, supervisor, events, states)
    newest = cluster.cli("events", "--json", "--newest-first", "--before=30", "--limit=3").stdout.splitlines()
    assert [json.loads(line) for line in newest] == events[26:29][::-1]

    pages = index_files(cluster, "level-0/*/*.zst")
    intact = pages[3].read_bytes()
    for path in index_files(cluster, "checkpoints/*/*.zst") + pages:
        flip_bit(path, path.stat().st_size // 2)
    check_answers(cluster, supervisor, events, states)
    eventually(lambda: pages[3].read_bytes() == intact, "the index to be written anew")

    # As release 0.1.0 leaves an archive, and where no index can be written.
    node.terminate()
    index = Path(cluster.warehouse) / "index"
    shutil.rmtree(index)
    index.write_text("in the way")
    node.start()
    check_answers(cluster, supervisor, events, states)
    index.unlink()
    node.restart()
    wait_indexed(cluster)

    # Now they come from the index, and `verify` still does not believe it.
    lost = chunks(cluster)[2]
    lost.unlink()
    newest_first = cluster.api.get(f"/v1/events?order=newest&before={len(events) + 1}")
    assert newest_first == events[::-1]
    assert cluster.cli_json("replay", "--at", str(len(events)), "--from", cluster.warehouse) == states[str(len(events))]
    for command in (["verify", "--log-only"], ["replay", "--at", str(len(events)), "--no-index"]):
        assert f"event {int(lost.stem)} " in cluster.cli(*command, "--from", cluster.warehouse, status=1).stderr
    assert lost.name in cluster.cli("verify", "--log-only", status=1).stderr


def test_restore_starts_from_a_checkpoint_unless_that_is_of_another_history(cluster, new_topic):
    cluster.start(coordinator_config=INDEXING)
    node = cluster.leader()
    supervisor, events = live_a_little(cluster, new_topic)
    wait_indexed(cluster)
    restore = ["cluster", "restore", "--warehouse", cluster.warehouse, node.address]

    early = chunks(cluster)[2]
    aside = early.rename(cluster.directory / "aside")
    wipe(node)
    cluster.cli(*restore)
    aside.rename(early)
    supervisor.resume()
    supervisor.topic.fill(5)
    supervisor.assert_exactly_once()
    assert "replay to the live state" in cluster.cli("verify", "--log-only").stdout

    wait_indexed(cluster)
    wipe(node)
    cut = [chunk for chunk in chunks(cluster) if int(chunk.stem) > len(events) // 2]
    for chunk in cut:
        chunk.unlink()
    cluster.cli(*restore)
    [restored] = cluster.api.get("/v1/events?type=cluster-restored")
    assert restored["seq"] == int(cut[0].stem)
    supervisor.assert_exactly_once()
    wait_indexed(cluster)
    assert cluster.api.get("/v1/events?type=cluster-restored") == [restored]


def test_a_reread_is_planned_from_the_last_copy_of_its_lineage(cluster, new_topic):
    cluster.start(coordinator_config=INDEXING)
    node = cluster.leader()
    supervisor, events = live_a_little(cluster, new_topic)
    wait_indexed(cluster)
    trial = ["reprocess", supervisor.name, "--from", "earliest", "--dry-run"]
    scope = cluster.cli_json(*trial)["scope"]
    [copy] = index_files(cluster, "lineages/*.zst")
    flip_bit(copy, copy.stat().st_size // 2)
    assert cluster.cli_json(*trial)["scope"] == scope

    # A new leader needs none of the early events.
    early = [chunks(cluster)[1], *index_files(cluster, "level-0/*/*.zst")[:5]]
    contents = {path: path.read_bytes() for path in early}
    for path in early:
        path.unlink()
    node.restart()
    assert cluster.cli_json(*trial)["scope"] == scope
    for path, content in contents.items():
        path.write_bytes(content)
    supervisor.resume()
    local(supervisor.segments()[0]["path"]).unlink()
    cluster.cli("repair", supervisor.name, "--wait")
    supervisor.assert_exactly_once()

    # The copy has events that the restored history lacks, and other events come to have their numbers.
    wait_archived(cluster)
    former_head = len(cluster.api.events())
    wipe(node)
    first_block = next(event["seq"] for event in events if event["type"] == "published")
    for chunk in chunks(cluster):
        if int(chunk.stem) > first_block:
            chunk.unlink()
    for path in Path(cluster.warehouse).glob("tables/*/data/**/*.parquet"):
        path.unlink()
    cluster.cli("cluster", "restore", "--warehouse", cluster.warehouse, node.address)
    with supervisor.topic.feeding():
        eventually(lambda: len(cluster.api.events()) > former_head, "the history to be as long again")
    supervisor.wait_caught_up()
    cluster.cli("repair", supervisor.name, "--wait")
    supervisor.assert_exactly_once()

    assert copy.exists()
    cluster.cli("supervisor", "delete", supervisor.name, "--purge", "--yes")
    eventually(lambda: not copy.exists(), "the purge to remove the copy")


@pytest.mark.slow
def test_an_archive_of_release_0_1_0_gains_an_index_and_can_still_be_rolled_back(cluster, new_topic):
    with cluster.as_release("0.1.0"):
        cluster.start(coordinator_config=FORGETFUL)
    node = cluster.leader()
    supervisor, events = live_a_little(cluster, new_topic)
    path = f"{supervisor.path}/explain?partition=0&offset=3"
    states, explained = past_states(cluster, events), cluster.api.get(path)["events"]
    assert "upgrade it" in cluster.cli("events", "--newest-first", status=1).stderr

    config = cluster.directory / f"{node.name}.toml"
    as_released = config.read_text()
    node.terminate()
    config.write_text(f"index_every = {PAGE}\n{as_released}")
    node.start_as(None)
    wait_indexed(cluster)
    check_answers(cluster, supervisor, events, states)
    assert cluster.api.get(path)["events"] == explained

    config.write_text(as_released)
    wipe(node)
    node.terminate()
    node.start_as("0.1.0")
    with cluster.as_release("0.1.0"):
        cluster.cli("cluster", "restore", "--warehouse", cluster.warehouse, node.address)
    supervisor.resume()
    supervisor.topic.fill(5)
    supervisor.assert_exactly_once()
