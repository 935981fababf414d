"""The busiest table, whose latest records are reprocessed again and again while the faults go on."""

from collections import Counter

from chaos.load import Load
from chaos.rig import Rig
from harness import Topic
from harness.lake import DEAD_LETTERS, Lake
from harness.supervisor import is_rereading

PARTITIONS = 6
RECORDS_PER_SECOND = 300
STEP_SECONDS = 20
REPROCESSED_OFFSETS = 500

TASKS = {"count": 2, "replicas": 2, "publish_every": "1s", "duration": "1m"}
TABLE = {"keep_snapshots": "5s", "delete_after": "10s"}


class ReprocessedTable:
    def __init__(self, rig: Rig, seed: int) -> None:
        topic = Topic(rig.broker.kafka, seed, PARTITIONS)
        topic.create()
        self._cluster = rig.cluster
        self._supervisor = rig.cluster.supervise(topic, tasks=TASKS, table=TABLE)
        self.load = Load(self._supervisor, RECORDS_PER_SECOND)

    def step(self) -> None:
        """Reads the latest records again under the same spec, which must change no row."""
        status = self._supervisor.status()
        if status["rows"] and not is_rereading(status):
            start = {partition: max(0, offset - REPROCESSED_OFFSETS) for partition, offset in status["cursor"].items()}
            # Without a quorum, Kafka or the bucket it is refused, and the next turn asks again.
            self._supervisor.api.request("POST", f"{self._supervisor.path}/reprocess", {"from": {"offsets": start}})

    def compare(self) -> str:
        self.load.finish()
        lake = Lake(self._cluster, self._supervisor)
        lake.assert_exactly_once()
        found = self.load.assert_accounted_for(lake.records(DEAD_LETTERS))
        return f"{found}; its tasks ended as {dict(Counter(self._supervisor.outcomes()))}"
