"""A table that several topics feed while the faults go on."""

from pyarrow.compute import field

from chaos.load import Load
from chaos.rig import Rig
from chaos.sender import Sender
from harness import reader
from harness.family import Family, child
from harness.lake import DEAD_LETTERS, Lake, generated_rows

TOPICS = ("eu", "us", "asia")
RECORDS_PER_SECOND_AND_TOPIC = 10

TASKS = {"publish_every": "3s", "duration": "1m"}
TABLE = {"keep_snapshots": "5s", "delete_after": "10s"}


class FanInTable:
    """Its topics have the same partitions, offsets and ids, so only `_topic` tells their records apart."""

    def __init__(self, rig: Rig, seed: int) -> None:
        family = Family(rig.broker.kafka, seed)
        topics = family.add(*TOPICS)
        self._cluster = rig.cluster
        self._parent = family.parent(rig.cluster, "clicks", tasks=TASKS, table=TABLE)
        self.sender = Sender(family.kafka)
        self.loads = [Load(child(self._parent, topic), RECORDS_PER_SECOND_AND_TOPIC, self.sender) for topic in topics]

    def step(self) -> None:
        for load in self.loads:
            load.step()

    def publishes(self) -> int:
        """Those of the topic that has had the fewest."""
        return min(len(load.supervisor.events("published")) for load in self.loads)

    def compare(self) -> str:
        for load in self.loads:
            load.finish()
            load.supervisor.wait_caught_up()
        self._parent.wait_until(lambda status: status["table"]["behind"] == 0, "the table to show it all")
        lake = Lake(self._cluster, self._parent)
        scanned, letters = lake.table().scan().to_arrow(), lake.records(DEAD_LETTERS)
        for load in self.loads:
            topic = load.supervisor.topic
            by_pyiceberg = generated_rows(scanned.filter(field("_topic") == topic.name))
            by_duckdb = lake.query(f"{reader.select_generated('{table}')} WHERE _topic = '{topic.name}'")
            for rows in (by_pyiceberg, by_duckdb):
                reader.assert_same(rows, topic.rows)
            load.assert_accounted_for([letter for letter in letters if letter["_topic"] == topic.name])
        names = {load.supervisor.topic.name for load in self.loads}
        assert set(scanned["_topic"].to_pylist()) == names, "a topic has no rows, or a row is from none of them"
        assert {letter["_topic"] for letter in letters} <= names, "a dead letter is from none of the topics"
        return f"{scanned.num_rows} rows and {len(letters)} dead letters from {len(names)} topics"
