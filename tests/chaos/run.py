"""One run: steady work, rounds of faults beside it, and then the comparison."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from chaos import growth, keyed, load, repaired, reprocessed, staleness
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
                (usage.step, growth.STEP_SECONDS),
                (reads.ask, staleness.STEP_SECONDS),
                (reads.change, 2 * staleness.STEP_SECONDS),
            ]
            with _doing(chores, report), report.noting_failure("the rounds"):
                inflict(rig, [busy.load, outside.load], pool, seed, seconds, report)
        report.figures["status answers checked"] = f"{reads.answers}, and {reads.unanswered} refused or unanswered"
        senders = (busy.load.sender, outside.load.sender, keyed_tables.sender)
        report.figures["failures of the producers"] = dict(sum((sender.failures for sender in senders), Counter()))
        report.figures |= usage.figures()
        report.problems += reads.problems + usage.problems()
        with report.noting_failure("the work done under faults"):
            jobs = {
                "reprocessings": _finished_rereads(busy.load.supervisor),
                "repairs": _finished_rereads(outside.load.supervisor),
                "erases": keyed_tables.erases(),
            }
            report.problems += too_few(jobs, seconds)
        for name, tables in (("busy table", busy), ("outside table", outside), ("keyed tables", keyed_tables)):
            with report.noting_failure(name):
                report.figures[name] = tables.compare()
        with report.noting_failure("verify"):
            rig.outside.verify(rig.cluster)
            report.events.update(event["type"] for event in rig.cluster.api.events())
    return report


def too_few(jobs: Mapping[str, int], seconds: float) -> list[str]:
    wanted = seconds // SECONDS_PER_JOB_MAX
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
