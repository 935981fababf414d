"""Whatever a repair goes on without lies in a recorded gap, however Kafka came to lack it."""

import pytest

from harness import Message, eventually, times
from harness.lake import Lake, local
from harness.printed import explain
from harness.registry import Registry
from harness.serializers import avro, record, serialized
from harness.supervisor import INFERRED
from harness.topic import COMPACTED


def supervise_old_records(cluster, topic, values):
    """Each record has its offset as its key, and all are in one file."""
    long_ago = times.now() - times.HOUR
    topic.produce(Message(value, key=b"%d" % offset, timestamp=long_ago) for offset, value in enumerate(values))
    supervisor = cluster.supervise(topic)
    supervisor.wait_caught_up()
    assert len(supervisor.segments()) == 1
    return supervisor


def compact_away(supervisor, offset):
    """It takes two more records."""
    topic = supervisor.topic
    topic.produce([Message(topic.next_row(), key=b"%d" % offset, timestamp=times.now() - times.HOUR)])
    # A much later record closes the segment, so that Kafka cleans it.
    topic.produce([Message(topic.next_row(), key=b"last")])
    supervisor.wait_caught_up()
    eventually(lambda: (0, offset) not in topic.surviving(), "the log cleaner")


def lose_file_with(cluster, supervisor, offset):
    Lake(cluster, supervisor).wait_current()
    local(explain(cluster, supervisor, offset)["file"]).unlink()


def assert_in_a_gap(cluster, supervisor, offset, gap, offsets_left):
    lake = Lake(cluster, supervisor)
    lake.wait_current()
    assert sorted(row["_offset"] for row in lake.records()) == offsets_left
    assert [(each["start"], each["end"], each["cause"]) for each in supervisor.status()["gaps"]] == [(*gap, "lost")]
    assert explain(cluster, supervisor, offset)["fate"] == "gap"
    assert "No fault" in cluster.cli("verify", "--against-kafka").stdout


@pytest.mark.parametrize(
    ("reprocessed_to", "flags", "gap", "offsets_left"),
    [
        # The file has nothing but that row.
        (3, [], (0, 3), [1, 2, 3, 4]),
        (3, ["--give-up"], (0, 3), [1, 2, 3, 4]),
        # It also has a row that Kafka can give again.
        (2, [], (0, 2), [1, 2, 3, 4]),
        (2, ["--give-up"], (0, 3), [1, 3, 4]),
    ],
)
def test_a_row_that_a_reprocessing_could_not_read_again(
    standalone, new_topic, reprocessed_to, flags, gap, offsets_left
):
    topic = new_topic(config=COMPACTED)
    supervisor = supervise_old_records(standalone, topic, [topic.next_row() for _ in range(3)])
    compact_away(supervisor, 0)
    standalone.cli("reprocess", supervisor.name, "--from", "earliest", "--to", f"0={reprocessed_to}", "--wait")
    lose_file_with(standalone, supervisor, 0)

    assert "CANNOT BE READ AGAIN" in standalone.cli("repair", supervisor.name, "--dry-run", status=None).stdout
    assert (
        "1 record of the damaged files cannot be read"
        in standalone.cli("repair", supervisor.name, "--wait", status=1).stderr
    )
    standalone.cli("repair", supervisor.name, *flags, "--yes", "--wait")
    assert_in_a_gap(standalone, supervisor, 0, gap, offsets_left)


def test_a_row_that_was_compacted_away_beside_offsets_that_expired(standalone, new_topic):
    """The expired offsets are enough to account for the lacking row, but they were tombstones."""
    topic = new_topic(config={**COMPACTED, "cleanup.policy": "compact,delete"})
    supervisor = supervise_old_records(standalone, topic, [None, topic.next_row(), topic.next_row(), topic.next_row()])
    compact_away(supervisor, 2)
    topic.delete_records(0, before=1)
    lose_file_with(standalone, supervisor, 2)

    standalone.cli("repair", supervisor.name, "--yes", "--wait")
    assert_in_a_gap(standalone, supervisor, 2, (0, 4), [1, 3, 4, 5])


def test_a_file_that_kept_no_such_row_is_repaired_with_no_gap(standalone, new_topic):
    topic = new_topic(config=COMPACTED)
    supervisor = supervise_old_records(standalone, topic, [topic.next_row() for _ in range(3)])
    standalone.cli("reprocess", supervisor.name, "--from", "earliest", "--to", "0=2", "--wait")
    lose_file_with(standalone, supervisor, 2)

    said = standalone.cli("repair", supervisor.name, "--wait").stdout
    assert "2..3" in said and "CANNOT BE READ AGAIN" not in said
    Lake(standalone, supervisor).assert_exactly_once()
    assert supervisor.status()["gaps"] == []


def test_a_row_that_a_removal_of_doubles_left(standalone, new_topic):
    """The later epoch has no row for offset 0, so the earlier one stays."""
    supervisor = standalone.supervise(new_topic(rows=3))
    supervisor.wait(rows=3)
    supervisor.apply(table={"where": "id <> 0"})
    standalone.cli("supervisor", "reset", supervisor.name, "--to", "earliest", "--reason", "again", "--yes")
    supervisor.wait(rows=5)
    standalone.cli("deduplicate", supervisor.name, "--wait")
    [remnant] = [segment for segment in supervisor.segments() if segment["rows"] == 1]
    local(remnant["path"]).unlink()

    standalone.cli("repair", supervisor.name, "--yes", "--wait")
    gaps = supervisor.wait(rows=2)["gaps"]
    assert [(gap["epoch"], gap["start"], gap["end"], gap["cause"]) for gap in gaps] == [(1, 0, 3, "lost")]
    assert "1 record lost" in standalone.cli("verify", "--against-kafka").stdout


def test_a_record_that_no_longer_decodes_is_lost_only_beside_others_and_in_their_gap(standalone, new_topic):
    topic = new_topic()
    with Registry() as registry:
        kept = serialized(avro(registry, record("Reading", id="long")), {"id": 1})
        forgotten = serialized(avro(registry, record("Other", id="long")), {"id": 2})
        topic.produce([Message(None), kept, forgotten])
        source = {"format": "avro", "schema_registry": registry.url}
        supervisor = standalone.supervise(topic, source=source, table=INFERRED)
        supervisor.wait(rows=2)
        lose_file_with(standalone, supervisor, 2)
        registry.forget_latest()
        standalone.leader().restart()
        assert "no longer decode" in standalone.cli("repair", supervisor.name, "--yes", "--wait", status=1).stderr

        # The tombstone's offset would be enough to account for the lacking row.
        topic.delete_records(0, before=1)
        standalone.cli("repair", supervisor.name, "--yes", "--wait")
        assert_in_a_gap(standalone, supervisor, 2, (0, 3), [1])
