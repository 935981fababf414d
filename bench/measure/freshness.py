"""How soon a record can be queried."""

import time
from datetime import datetime

from measure import ingest
from measure.catalog import watching
from measure.lab import CORES, Lab, cluster
from measure.throughput import ROWS
from measure.topics import Dataset, Load, backlog, live
from measure.waiting import wait

EVERY_SECOND = {"publish_every": "1s"}
WINDOW_SECONDS = 10
SETTLING_SECONDS = 3
# Enough that five million are still owed after the first publish.
SKIPPED_ROWS = 7_000_000
TRICKLE = 2_000


def latency(lab: Lab) -> None:
    """From produce to visible in the catalog, at half of the rate that one core can ingest"""
    capacity = ingest.stoplog(backlog(lab, Dataset(), lab.scaled(ROWS["flat"]))).measures()["rows_per_cpu_second"]
    rate, seconds = round(capacity / 2), lab.scaled(WINDOW_SECONDS)
    with live(lab) as load, cluster(3, 1) as nodes:
        supervisor = ingest.supervise(nodes, load, tasks={**EVERY_SECOND, "count": CORES})
        supervisor.wait_tasks(CORES)
        with watching(supervisor) as watch:
            with load.streaming(rate):
                start = watch.next_after(time.time() + SETTLING_SECONDS)
                watch.next_after(start + lab.samples * seconds)
            watch.wait_caught_up()
        table = ingest.checked_table(supervisor, load)
        for window in (start + sample * seconds for sample in range(lab.samples)):
            delays = watch.delays(table, window, window + seconds)
            lab.results.add("latency", rows_per_second=delays.pop("rows") / seconds, **delays)


def skip(lab: Lab) -> None:
    """From produce to visible, for records that follow a skip over five million rows and more"""
    with live(lab) as load:
        load.fill(lab.scaled(SKIPPED_ROWS))
        for _ in range(lab.samples):
            lab.results.add("skip", **_skip_once(load))


def _skip_once(load: Load) -> dict[str, float]:
    with cluster(3, 1) as nodes:
        threshold = load.rows // load.topic.partitions // 2
        with load.streaming(TRICKLE):
            wait(lambda: sum(load.topic.ends().values()) > load.rows, "the stream has begun")
            supervisor = ingest.supervise(nodes, load, tasks=EVERY_SECOND, backfill={"lag_offsets": threshold})
            backfill = supervisor.wait_until(lambda status: status["backfills"], "a skip")["backfills"][0]
            skipped_at = datetime.fromisoformat(backfill["since"]).timestamp()
            head = sum(span["end"] for span in backfill["owed"].values())
            with watching(supervisor) as watch:
                status = supervisor.wait_until(lambda status: sum(status["cursor"].values()) > head, "fresh rows")
                owed = sum(backfill["remaining"] for backfill in status["backfills"])
                wait(lambda: not supervisor.status()["backfills"], "the backfill's end", nodes.nodes())
                backfilled_at = time.time()
                watch.next_after(backfilled_at + SETTLING_SECONDS)
        delays = watch.delays(ingest.checked_table(supervisor, load), skipped_at, backfilled_at)
        return {"worst": delays["worst"], "owed": owed, "backfill_seconds": backfilled_at - skipped_at}
