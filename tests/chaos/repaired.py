"""A table in an outside catalog, whose files are deleted and repaired while the faults go on."""

import random
from collections import Counter
from pathlib import PurePosixPath

from chaos.load import Load
from chaos.rig import Rig
from harness import Topic
from harness.supervisor import is_rereading

PARTITIONS = 2
RECORDS_PER_SECOND = 20
STEP_SECONDS = 20
REPAIR_TIMEOUT = 180

TASKS = {"publish_every": "3s", "duration": "1m"}


class RepairedTable:
    def __init__(self, rig: Rig, seed: int) -> None:
        topic = Topic(rig.broker.kafka, seed, PARTITIONS)
        topic.create()
        self._table = rig.outside.table()
        self._supervisor = rig.cluster.supervise(topic, tasks=TASKS, table={**self._table.keys, "keep_snapshots": "5s"})
        self.load = Load(self._supervisor, RECORDS_PER_SECOND)
        self._cluster = rig.cluster
        self._files = rig.bucket.minio.filesystem()
        self._random = random.Random(seed)
        self._deleted: set[str] = set()

    def step(self) -> None:
        """Deletes a file, unless the last one is still missing, and asks for a repair."""
        paths = [segment["path"] for segment in self._supervisor.segments()]
        # A file that is lost before its commit halts the table.
        committed = sorted(self._table.files().intersection(paths)) if paths and self._table.exists() else []
        if committed and self._deleted.isdisjoint(paths):
            path = self._random.choice(committed)
            self._files.delete_file(path.removeprefix("s3://"))
            self._deleted.add(path)
        names = [PurePosixPath(path).name for path in self._deleted.intersection(paths)]
        # It is refused while a repair is under way, or Kafka or the bucket is down, and the next turn asks again.
        self._supervisor.api.request("POST", f"{self._supervisor.path}/repair", {"files": names})

    def compare(self) -> str:
        self.load.finish()
        self._supervisor.wait_until(lambda status: not is_rereading(status), "its repair", REPAIR_TIMEOUT)
        self._cluster.cli("repair", self._supervisor.name, "--wait")
        self._table.assert_exactly_once(self._supervisor)
        found = self.load.assert_accounted_for(self._table.dead_letters().records(), "_kafka_partition")
        ends = Counter(event["type"] for event in self._supervisor.events() if event["type"].startswith("reread-"))
        assert ends["reread-finished"] == ends["reread-requested"], ends
        return f"{found}, after {len(self._deleted)} deleted files and {ends['reread-finished']} repairs"
