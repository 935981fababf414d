"""One run: rounds of faults with a check for recovery after each, and then the comparison."""

import time
from collections import Counter
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path
from statistics import median

from chaos import faults, growth, keyed, load, schedule, staleness
from chaos.rig import SURVIVORS, Rig
from harness import Bucket, KafkaCluster, KafkaServer, Supervisor, Topic, spec_for
from harness.background import repeating
from harness.family import Family
from harness.lake import DEAD_LETTERS, Lake

PARTITIONS = 6
# Enough for the questions that pile up in front of frozen coordinators.
THREADS = 128
STALL_SECONDS = 90
RECOVERY_POLL_SECONDS = 0.5
REPROCESS_SECONDS = 20
REPROCESSED_OFFSETS = 500

TASKS = {"count": 2, "replicas": 2, "publish_every": "1s", "duration": "1m"}
TABLE = {"keep_snapshots": "5s", "delete_after": "10s"}


@dataclass
class Report:
    faults: Counter[str] = field(default_factory=Counter)
    events: Counter[str] = field(default_factory=Counter)
    figures: dict[str, object] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counted = {
            name: f"{counts.total()}: " + ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
            for name, counts in (("faults", self.faults), ("events", self.events))
        }
        lines = [f"{name}: {value}" for name, value in {**counted, **self.figures}.items()]
        verdicts = [f"FAILED: {problem}" for problem in self.problems] or ["PASSED"]
        return "\n".join(lines + verdicts)


def run(directory: Path, broker: KafkaServer | KafkaCluster, bucket: Bucket, seed: int, seconds: float) -> Report:
    """Goes on for this long, and until every kind of fault has happened. A stall or a wrong table raises."""
    report = Report()
    topic = Topic(broker.kafka, seed, PARTITIONS)
    topic.create()
    with ExitStack() as stack:
        rig = Rig(stack, directory, broker, bucket)
        cluster = rig.cluster
        supervisor = cluster.supervise(topic, tasks=TASKS, table=TABLE)
        marker = Supervisor(cluster.api, topic, {**spec_for(topic), "name": "marker"})
        marker.apply()
        marker.suspend()

        producer = load.Load(topic)
        keyed_tables = keyed.KeyedTables(cluster, Family(broker.kafka, seed))
        usage = growth.Growth([rig.nodes[name] for name in SURVIVORS], directory / "usage.csv")
        with ThreadPoolExecutor(THREADS) as pool:
            reads = staleness.Staleness(cluster, supervisor, marker, pool)
            with (
                repeating(producer.step, load.STEP_SECONDS),
                repeating(keyed_tables.step, keyed.STEP_SECONDS),
                repeating(keyed_tables.erase, keyed.ERASE_SECONDS),
                repeating(lambda: _reprocess(supervisor), REPROCESS_SECONDS),
                repeating(usage.step, growth.STEP_SECONDS),
                repeating(reads.ask, staleness.STEP_SECONDS),
                repeating(reads.change, 2 * staleness.STEP_SECONDS),
            ):
                _inflict(rig, supervisor, producer, pool, seed, seconds, report)
        producer.finish()
        report.figures["status answers checked"] = f"{reads.answers}, and {reads.unanswered} refused or unanswered"
        report.figures |= usage.figures()
        report.problems += reads.problems + usage.problems()
        report.figures["keyed tables"] = keyed_tables.compare()
        _compare(rig, supervisor, producer, report)
    return report


def _reprocess(supervisor: Supervisor) -> None:
    """Reads the latest records again under the same spec, which must change no row."""
    status = supervisor.status()
    reread = status["table"]["reread"]
    if status["rows"] and (reread is None or reread["ended"]):
        start = {partition: max(0, offset - REPROCESSED_OFFSETS) for partition, offset in status["cursor"].items()}
        # Without a quorum, Kafka or the bucket it is refused, and the next turn asks again.
        supervisor.api.request("POST", f"{supervisor.path}/reprocess", {"from": {"offsets": start}})


def _inflict(
    rig: Rig, supervisor: Supervisor, producer: load.Load, pool: Executor, seed: int, seconds: float, report: Report
) -> None:
    start, recoveries = time.monotonic(), []
    kinds = faults.kinds_for(rig)
    rounds = schedule.rounds(seed, list(rig.nodes), kinds)
    leaders = cycle(rig.cluster.coordinators)
    on_leader: Counter[str] = Counter()
    while time.monotonic() - start < seconds or report.faults.keys() != kinds.keys():
        this_round = next(rounds)
        # Left alone, the lead would settle on the coordinator that is never killed. A refusal only leaves it there.
        rig.cluster.cli("cluster", "transfer-leader", next(leaders), status=None)
        leader = rig.cluster.leader().name
        on_leader.update(fault.kind for fault in this_round if fault.target == leader)
        print(f"{time.monotonic() - start:5.0f}s  leader {leader}:", *this_round, sep=" | ", flush=True)
        for healed in [pool.submit(fault.inflict, rig) for fault in this_round]:
            healed.result()
        report.faults.update(fault.kind for fault in this_round)
        recoveries.append(_recover(rig, supervisor, producer))
        print(f"        recovered in {recoveries[-1]:.1f}s", flush=True)
    report.figures["faults on the leader"] = dict(on_leader)
    report.figures["rounds"] = f"{len(recoveries)} in {time.monotonic() - start:.0f} s"
    report.figures["recovery"] = f"median {median(recoveries):.1f} s, longest {max(recoveries):.1f} s"


def _recover(rig: Rig, supervisor: Supervisor, producer: load.Load) -> float:
    """Seconds until, on every partition, a record that was acknowledged after the healing is in the Iceberg table."""
    start, ends = time.monotonic(), dict(producer.ends)
    projections: set[int] = set()
    while True:
        for node in rig.nodes.values():
            assert node.running, f"{node.name} exited by itself with {node.child.returncode}:\n{node.log()[-2000:]}"
        status = supervisor.status()
        if all(status["cursor"].get(str(partition), 0) > end for partition, end in ends.items()):
            # The next projection may have begun before the cursors got there. The one after it has not.
            projections.add(status["table"]["projected"])
            if status["table"]["behind"] == 0 or len(projections) > 2:
                return time.monotonic() - start
        assert time.monotonic() - start < STALL_SECONDS, f"stall: not past {ends} after {STALL_SECONDS} s: {status}"
        time.sleep(RECOVERY_POLL_SECONDS)


def _compare(rig: Rig, supervisor: Supervisor, producer: load.Load, report: Report) -> None:
    cluster = rig.cluster
    lake = Lake(cluster, supervisor)
    lake.assert_exactly_once()
    letters = [(letter["_partition"], letter["_offset"]) for letter in lake.records(DEAD_LETTERS)]
    assert letters == sorted(producer.dead_letters), "the dead letters are not the malformed records"
    status = supervisor.status()
    assert (status["tombstones"], status["gaps"]) == (producer.tombstones, []), status
    cluster.cli("verify")
    report.events.update(event["type"] for event in cluster.api.events())
    report.figures["task outcomes"] = dict(Counter(supervisor.outcomes()))
    report.figures["found once each"] = (
        f"{len(supervisor.topic.rows)} rows in {status['table']['segments']} files,"
        f" {len(letters)} dead letters, {producer.tombstones} tombstones"
    )
