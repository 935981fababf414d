"""One run: steady work, rounds of faults beside it, and then the comparison."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chaos import fan_in, growth, keyed, load, mirrored, repaired, reprocessed, shared, staleness
from chaos.report import Report
from chaos.rig import SURVIVORS, Rig, Servers
from chaos.rounds import inflict
from harness import Supervisor, spec_for
from harness.background import repeating
from harness.family import Family

# Enough for the questions that pile up in front of frozen coordinators.
THREADS = 128

# Faults may have any one request refused. But a run in which hardly any is carried out has not tried the feature.
SECONDS_PER_JOB_MAX = 300
# Likewise for what is due every few seconds.
SECONDS_PER_COMMIT_MAX = 30

# What to do, and every how many seconds.
Chore = tuple[Callable[[], None], float]


def run(directory: Path, servers: Servers, seed: int, seconds: float) -> Report:
    """Goes on for this long, and until every kind of fault has happened."""
    report = Report()
    with ExitStack() as stack:
        rig = Rig(stack, directory, servers)
        busy = reprocessed.ReprocessedTable(rig, seed)
        outside = repaired.RepairedTable(rig, seed)
        keyed_tables = keyed.KeyedTables(rig.cluster, Family(rig.broker.kafka, seed))
        mirror = mirrored.MirroredTable(rig, seed)
        fan_in_table = fan_in.FanInTable(rig, seed)
        shared_table = shared.SharedTable(rig, seed)
        loads = [busy.load, outside.load, shared_table.load, *fan_in_table.loads]
        usage = growth.Growth([rig.nodes[name] for name in SURVIVORS], directory / "usage.csv")
        with ThreadPoolExecutor(THREADS) as pool:
            reads = staleness.Staleness(rig.cluster, busy.load.supervisor, _marker(rig, busy.load), pool)
            chores: list[Chore] = [
                (busy.load.step, load.STEP_SECONDS),
                (busy.step, reprocessed.STEP_SECONDS),
                (outside.load.step, load.STEP_SECONDS),
                (outside.step, repaired.STEP_SECONDS),
                (keyed_tables.step, keyed.STEP_SECONDS),
                (keyed_tables.erase, keyed.ERASE_SECONDS),
                (mirror.step, mirrored.STEP_SECONDS),
                (fan_in_table.step, load.STEP_SECONDS),
                (shared_table.load.step, load.STEP_SECONDS),
                (shared_table.step, shared.STEP_SECONDS),
                (usage.step, growth.STEP_SECONDS),
                (reads.ask, staleness.STEP_SECONDS),
                (reads.change, 2 * staleness.STEP_SECONDS),
            ]
            with _doing(chores, report), report.noting_failure("the rounds"):
                inflict(rig, loads, pool, seed, seconds, report)
        report.figures["status answers checked"] = f"{reads.answers}, and {reads.unanswered} refused or unanswered"
        senders = {keyed_tables.sender, mirror.sender, *(each.sender for each in loads)}
        report.figures["failures of the producers"] = dict(sum((sender.failures for sender in senders), Counter()))
        report.figures |= usage.figures()
        report.problems += reads.problems + usage.problems()
        with report.noting_failure("the work done under faults"):
            jobs = {
                "reprocessings": _finished_rereads(busy.load.supervisor),
                "repairs": _finished_rereads(outside.load.supervisor),
                "erases": keyed_tables.erases(),
                "rewrites by the other writer": shared_table.done["rewrites"],
                "expiries by the other writer": shared_table.done["expiries"],
            }
            commits = {
                "resolves of Debezium's changes": mirror.resolves(),
                "publishes of one of the fan-in's topics": fan_in_table.publishes(),
                "appends by the other writer": shared_table.done["appends"],
            }
            report.figures["work under faults"] = jobs | commits
            report.problems += too_few(jobs, seconds) + too_few(commits, seconds, SECONDS_PER_COMMIT_MAX)
        comparisons = {
            "busy table": busy.compare,
            "outside table": outside.compare,
            "keyed tables": keyed_tables.compare,
            "mirrored table": mirror.compare,
            "fan-in table": fan_in_table.compare,
            "shared table": shared_table.compare,
        }
        for name, compare in comparisons.items():
            with report.noting_failure(name):
                report.figures[name] = compare()
        with report.noting_failure("verify"):
            rig.outside.verify(rig.cluster)
            report.events.update(event["type"] for event in rig.cluster.api.events())
    return report


def too_few(jobs: Mapping[str, int], seconds: float, seconds_each_max: float = SECONDS_PER_JOB_MAX) -> list[str]:
    wanted = seconds // seconds_each_max
    return [f"only {count} {kind} in {seconds:.0f} s" for kind, count in jobs.items() if count < wanted]


def _finished_rereads(supervisor: Supervisor) -> int:
    return len(supervisor.events("reread-finished"))


def _marker(rig: Rig, beside: load.Load) -> Supervisor:
    """A suspended supervisor, whose spec may change at no cost."""
    topic = beside.supervisor.topic
    marker = Supervisor(rig.cluster.api, topic, {**spec_for(topic), "name": "marker"})
    marker.apply()
    marker.suspend()
    return marker


@contextmanager
def _doing(chores: Sequence[Chore], report: Report) -> Iterator[None]:
    with ExitStack() as stack:
        for step, seconds in chores:
            stack.enter_context(repeating(report.noting_failure(step.__qualname__)(step), seconds))
        yield
