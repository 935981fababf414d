"""What a change to a keyed table costs Stoplog, and Spark's `MERGE`."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness import Cluster
from measure.ingest import settle
from measure.lab import Lab, cluster
from measure.orders import WORKER, Orders, check, loaded, supervise
from measure.spark import Spark
from measure.usage import Meter

# Updates for each key. Half of one is enough to have every file of the load rewritten twice.
WARM_UP, SAMPLE, SCALE_SAMPLE = 0.5, 1.0, 0.5
# Rewritten files would otherwise fill the disk.
SHORT_HISTORY = {"keep_snapshots": "1min", "delete_after": "1min"}
# With less, a merge spills to disk.
SPARK_HEAP = "-Xmx6g"
SPARK_WARM_UP_BATCHES = 3
# Each one's mode, and its batch as a multiple of Stoplog's. The first leaves the others a table with no deletes.
SPARK_CASES = {"copy": ("copy-on-write", 1), "merge": ("merge-on-read", 1), "large": ("merge-on-read", 4)}


class KeyedTable:
    """Stoplog's table of the orders. Its supervisor is suspended between measurements, so each has a backlog."""

    def __init__(self, lab: Lab, nodes: Cluster, orders: Orders) -> None:
        self._nodes = nodes
        self._orders = orders
        self._applied = 0
        self._last_event = 0
        self._meter = Meter(nodes.nodes())
        self._supervisor = supervise(lab, nodes, orders, **SHORT_HISTORY)
        self.first_load = self._measure()

    def catch_up(self) -> dict[str, float]:
        self._meter = Meter(self._nodes.nodes())
        self._supervisor.resume()
        return self._measure()

    def _measure(self) -> dict[str, float]:
        status = settle(self._nodes, self._supervisor)
        usage = self._meter.read()
        self._supervisor.suspend()
        check(self._supervisor, self._orders)
        changes = self._orders.changes - self._applied
        self._applied = self._orders.changes
        events = self._nodes.api.events(after=self._last_event)
        self._last_event = events[-1]["seq"]
        merges = [merge for event in events if event["type"] == "compacted" for merge in event["merges"]]
        return {
            "keys": self._orders.keys,
            "changes": changes,
            "changes_per_cpu_second": changes / usage.cpu_seconds,
            "changes_per_commit": changes / sum(event["type"] == "resolved" for event in events),
            "rewritten_per_change": sum(merge["output"]["rows"] for merge in merges) / changes,
            "deleted_percent": 100 * status["table"]["deleted_rows"] / self._orders.keys,
            "seconds": usage.seconds,
            "peak_mib": usage.peak_mib,
            "worker_peak_mib": Meter(self._nodes.workers.values()).read().peak_mib,
        }


@contextmanager
def _ingested(lab: Lab, keys: int) -> Iterator[tuple[Orders, KeyedTable]]:
    with loaded(lab, keys) as orders, cluster(1, 1, **WORKER) as nodes:
        yield orders, KeyedTable(lab, nodes, orders)


def keyed(lab: Lab) -> None:
    """Uniform updates of ten million keys, with compaction counted, beside Spark's MERGE"""
    with _ingested(lab, lab.scaled(lab.keys)) as (orders, table):
        lab.results.add("keyed/load", **table.first_load)
        if "spark" in lab.systems:
            _merge_with_spark(lab, orders, batch=round(table.first_load["changes_per_commit"]))
        # The updates that Spark has merged are part of Stoplog's warm-up.
        orders.change(max(1, round(orders.keys * (1 + WARM_UP)) - orders.changes))
        table.catch_up()
        for _ in range(lab.samples):
            orders.change(round(orders.keys * SAMPLE))
            lab.results.add("keyed/stoplog", **table.catch_up())


def _merge_with_spark(lab: Lab, orders: Orders, batch: int) -> None:
    with Spark.start(SPARK_HEAP) as spark:
        table = spark.new_table(orders)
        spark.run(table)
        for _ in range(SPARK_WARM_UP_BATCHES):
            orders.change(batch)
            spark.run(table, merge="merge-on-read")
        for _ in range(lab.samples):
            for case, (mode, multiple) in SPARK_CASES.items():
                changes = batch * multiple
                orders.change(changes)
                usage = spark.run(table, merge=mode)
                table.check()
                lab.results.add(
                    f"keyed/spark-{case}",
                    changes=changes,
                    changes_per_cpu_second=changes / usage.cpu_seconds,
                    changes_per_commit=changes,
                    peak_mib=usage.peak_mib,
                )


def scale(lab: Lab) -> None:
    """The cost of a change at ten million keys, and at ten times as many"""
    for size, multiple in {"small": 1, "large": 10}.items():
        with _ingested(lab, lab.scaled(lab.keys * multiple)) as (orders, table):
            orders.change(max(1, round(orders.keys * SCALE_SAMPLE)))
            lab.results.add(f"keyed-scale/{size}", **table.catch_up())
