"""Compaction, snapshot expiry, sweeping and `retain`, with `explain` and `verify` following the rows."""

import time
from datetime import datetime
from pathlib import Path

from harness import Message, eventually
from harness.lake import Lake
from harness.printed import explain


def test_ten_small_files_become_one_that_is_not_rewritten_for_the_next_ten(standalone, new_topic):
    supervisor = standalone.supervise(new_topic())
    supervisor.publish_singly(10)
    supervisor.wait_until(lambda status: status["table"]["segments"] == 1, "a compaction")
    [first] = supervisor.segments()
    supervisor.publish_singly(10)
    supervisor.wait_until(lambda status: status["table"]["segments"] == 2, "another")
    assert first in supervisor.segments()

    lake = Lake(standalone, supervisor)
    lake.assert_exactly_once()
    table = lake.table()
    assert table.current_snapshot().summary.operation.value == "replace"
    assert len(table.current_snapshot().manifests(table.io)) < 10
    # Replaced files stay for the snapshots that name them.
    assert table.scan(snapshot_id=table.snapshots()[0].snapshot_id).to_arrow()["_offset"][0].as_py() == 0
    explanation = explain(standalone, supervisor, 3)
    assert (explanation["file"], explanation["events"][-1]["type"]) == (first["path"], "compacted")
    standalone.cli("verify", "--against-kafka")


def test_compaction_waits_for_a_free_slot_and_publishing_does_not(cluster, new_topic):
    cluster.start(worker_config={"slots": 1})
    supervisor = cluster.supervise(new_topic())
    supervisor.publish_singly(12)
    assert (len(supervisor.segments()), supervisor.status()["jobs"]) == (12, [])
    cluster.add_worker()
    supervisor.wait_until(lambda status: status["table"]["segments"] == 1, "a compaction")
    supervisor.assert_exactly_once()


def test_expired_snapshots_replaced_files_and_orphans_are_removed(cluster, new_topic):
    cluster.start(coordinator_config={"archive_every": "100ms"})
    supervisor = cluster.supervise(new_topic(), table={"keep_snapshots": "1s", "delete_after": "1s"})
    lake = Lake(cluster, supervisor)
    supervisor.publish_singly(1)
    data = Path(lake.location) / "data"
    [published] = data.iterdir()
    orphan, foreign = data / f"{published.name.rsplit('-', 1)[0]}-999.parquet", data / "notes.txt"
    for path in (orphan, foreign):
        path.write_text("in no snapshot")
    supervisor.publish_singly(9)

    supervisor.wait_until(lambda status: status["table"]["segments"] == 1, "a compaction")
    lake.wait_current()
    eventually(lambda: len(list(data.parent.glob("metadata/*.list.avro"))) == 1, "old manifest lists to go")
    # A file stays while its writer lives, which might yet offer it.
    assert published.exists() and orphan.exists()
    supervisor.suspend()
    [segment] = supervisor.segments()
    eventually(lambda: set(data.iterdir()) == {Path(segment["path"]), foreign}, "the unused files to go")
    assert len(lake.table().snapshots()) == 1
    lake.assert_exactly_once()
    assert explain(cluster, supervisor, 0)["file"] == segment["path"]
    cluster.cli("verify", "--against-kafka")


def test_a_condemned_file_stays_for_its_grace_period(cluster, new_topic):
    cluster.start(coordinator_config={"archive_every": "100ms"})
    supervisor = cluster.supervise(new_topic(), table={"keep_snapshots": "1s", "delete_after": "3s"})
    supervisor.publish_singly(3)
    deleted = eventually(lambda: supervisor.events("files-deleted"), "a deletion")[0]
    condemned = supervisor.events("files-condemned")[0]
    assert (datetime.fromisoformat(deleted["time"]) - datetime.fromisoformat(condemned["time"])).total_seconds() >= 3


def test_retain_drops_whole_expired_partitions(standalone, new_topic):
    topic = new_topic()
    old = topic.next_row()._replace(time=0)
    recent = topic.next_row()._replace(time=time.time_ns() // 1000)
    topic.produce([Message(old), Message(recent)])
    supervisor = standalone.supervise(topic, table={"partition_by": ["day(time)"]})
    lake = Lake(standalone, supervisor)
    lake.assert_exactly_once()

    supervisor.apply(table={"retain": "48h"})
    supervisor.wait(rows=1)
    assert len(supervisor.events("segments-expired")) == 1
    lake.assert_exactly_once({(0, 1): recent})
    assert lake.table().current_snapshot().summary.operation.value == "delete"
    assert [explain(standalone, supervisor, offset)["fate"] for offset in (0, 1)] == ["expired", "row"]
    standalone.cli("verify", "--against-kafka")
