"""A table in an outside catalog, which another writer appends to, rewrites and expires while the faults go on."""

from collections import Counter
from collections.abc import Callable
from itertools import cycle

from chaos.load import Load
from chaos.rig import Rig
from harness import Topic
from harness.other_writer import OtherWriter

PARTITIONS = 2
RECORDS_PER_SECOND = 10
STEP_SECONDS = 4
ROWS_PER_APPEND = 3
# On a busy machine, Stoplog's commits may overtake every attempt at a change.
PATIENCE_SECONDS = 20
# Even a short run gets to each kind. Between two rewrites, Stoplog writes enough files to compact them itself.
TURNS = ("appends", "rewrites", "expiries", *["appends"] * 6, "expiries", *["appends"] * 6)

TASKS = {"publish_every": "5s", "duration": "1m"}


class SharedTable:
    """The other writer goes round the proxies, so it learns the outcome of each of its commits."""

    def __init__(self, rig: Rig, seed: int) -> None:
        topic = Topic(rig.broker.kafka, seed, PARTITIONS)
        topic.create()
        self._table = rig.outside.table("shared")
        self._supervisor = rig.cluster.supervise(topic, tasks=TASKS, table={**self._table.keys, "keep_snapshots": "5s"})
        self.load = Load(self._supervisor, RECORDS_PER_SECOND)
        # The other writer's changes, by kind.
        self.done: Counter[str] = Counter()
        self._given_up = 0
        other = OtherWriter(self._table, PATIENCE_SECONDS)
        self._changes: dict[str, Callable[[], None]] = {
            "appends": lambda: other.append(ROWS_PER_APPEND),
            "rewrites": other.rewrite_files,
            "expiries": other.expire_snapshots,
        }
        self._turns = cycle(TURNS)

    def step(self) -> None:
        if not self._table.exists():
            return
        kind = next(self._turns)
        try:
            self._changes[kind]()
        except TimeoutError:
            self._given_up += 1
        else:
            self.done[kind] += 1

    def compare(self) -> str:
        self.load.finish()
        assert self.done, "the other writer committed nothing"
        self._table.assert_exactly_once(self._supervisor)
        found = self.load.assert_accounted_for(self._table.dead_letters().records(), "_kafka_partition")
        return f"{found}; the other writer added {len(self._table.added)} rows and gave up {self._given_up} changes"
