"""How fresh a keyed table is under steady updates, and how fast to read."""

import json
import time
from collections.abc import Sequence
from pathlib import Path

from harness import reader
from harness.supervisor import Document
from measure import columns
from measure.catalog import watching
from measure.ingest import COMMIT_SECONDS, settle
from measure.lab import Lab, cluster
from measure.orders import WORKER, Orders, check, loaded, supervise
from measure.topics import iceberg_table

# Each interval updates a fortieth of the keys, which is 25,000 a second of ten million.
INTERVALS_PER_TURNOVER = 40
PERIODS = ("first", "second", "third")
INTERVALS_PER_PERIOD = 9
SCANS_PER_PERIOD = 4
SCAN_ATTEMPTS = 3


def steady(lab: Lab) -> None:
    """Produce to visible, DuckDB's scan and the counts of files, under steady updates of ten million keys"""
    with loaded(lab, lab.scaled(lab.keys)) as orders, cluster(1, 1, **WORKER) as nodes:
        supervisor = supervise(lab, nodes, orders)
        fresh = _metadata(settle(nodes, supervisor))["current-snapshot-id"]
        rate = max(1, orders.keys // (INTERVALS_PER_TURNOVER * COMMIT_SECONDS))
        seconds = max(2, lab.scaled(INTERVALS_PER_PERIOD)) * COMMIT_SECONDS
        with watching(supervisor) as watch:
            with orders.streaming(rate):
                start = watch.next_after(time.time() + COMMIT_SECONDS)
                end = start + len(PERIODS) * seconds
                watch.next_after(end)
            watch.wait_caught_up()
        status = settle(nodes, supervisor)
        check(supervisor, orders)

        path, snapshots = status["table"]["metadata"], _metadata(status)["snapshots"]
        delays = watch.delays(iceberg_table(path), start, end)
        intervals = {name: delays[name] / COMMIT_SECONDS for name in ("p50", "p99", "worst")}
        fresh_scan = _scan(orders, path, fresh)
        lab.results.add("keyed-steady", keys=orders.keys, rate=rate, fresh_seconds=fresh_scan["all"], **intervals)
        for number, period in enumerate(PERIODS):
            since = start + number * seconds
            current = [_current_at(snapshots, since + second) for second in range(seconds)]
            lab.results.add(f"keyed-steady/{period}", **_most_files(current, orders.keys))
            for sample in range(SCANS_PER_PERIOD):
                scan = _scan(orders, path, current[sample * seconds // SCANS_PER_PERIOD]["snapshot-id"])
                ratios = {f"scan_{name}": scan[name] / fresh_scan[name] for name in scan}
                lab.results.add("keyed-steady", **ratios)


def _metadata(status: Document) -> Document:
    return dict(json.loads(Path(status["table"]["metadata"].removeprefix("file://")).read_text()))


def _current_at(snapshots: Sequence[Document], moment: float) -> Document:
    earlier = [snapshot for snapshot in snapshots if snapshot["timestamp-ms"] <= moment * 1_000]
    return max(earlier, key=lambda snapshot: snapshot["sequence-number"])


def _most_files(snapshots: Sequence[Document], keys: int) -> dict[str, float]:
    def most(total: str) -> int:
        return max(int(snapshot["summary"][f"total-{total}"]) for snapshot in snapshots)

    return {
        "data_files": most("data-files"),
        "delete_files": most("delete-files"),
        "deleted_percent": 100 * most("position-deletes") / keys,
    }


def _scan(orders: Orders, metadata: str, snapshot: int) -> dict[str, float]:
    """The least seconds in which DuckDB totals all of a snapshot's columns, and one of them."""
    totals = [f"sum({columns.weight(column, column['name'])})" for column in orders.dataset.columns]
    table = f"iceberg_scan('{metadata}', snapshot_from_id = {snapshot})"

    def seconds(selected: Sequence[str]) -> float:
        with reader.connect(iceberg=True) as database:
            started = time.monotonic()
            [(rows, *_)] = database.execute(f"SELECT count(*), {', '.join(selected)} FROM {table}").fetchall()
            if rows != orders.keys:
                raise AssertionError(f"{table} has {rows} rows, not {orders.keys}")
            return time.monotonic() - started

    selections = {"all": totals, "one": ["sum(total)"]}
    return {name: min(seconds(selected) for _ in range(SCAN_ATTEMPTS)) for name, selected in selections.items()}
