"""A topic of changes from `stoplog-bench keyed-load`, and a supervisor that keeps a keyed table of it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from harness import Bucket, Cluster, Supervisor
from measure import ingest
from measure.columns import Column
from measure.lab import CORES, Lab
from measure.topics import Dataset, Load, iceberg_table, query, tool_json

TYPES = {
    "id": "long",
    "version": "long",
    "customer_id": "long",
    "quantity": "long",
    "total": "double",
    "paid": "boolean",
    "status": "string",
    "city": "string",
    "reference": "string",
    "updated": "timestamp",
}
# What a worker has by default.
WORKER_MIB = 512
WORKER = {"slots": 8, "memory": f"{WORKER_MIB}MiB"}


class _Columns(Dataset):
    @cached_property
    def row(self) -> Column:
        return {"type": {"struct": [{"name": name, "type": type} for name, type in TYPES.items()]}}


class Orders(Load):
    """`rows` and `totals` are those of the table that the changes so far fold into."""

    def __init__(self, lab: Lab, keys: int) -> None:
        super().__init__(lab, _Columns("orders"))
        self.keys = keys
        self.changes = 0

    def command(self) -> list[str]:
        topic = [f"--brokers={self.brokers}", f"--topic={self.topic.name}", f"--partitions={self.topic.partitions}"]
        return ["keyed-load", *topic, f"--keys={self.keys}", f"--first={self.changes}"]

    def note(self, produced: Mapping[str, Any]) -> None:
        self.changes += produced["changes"]
        self.bytes += produced["bytes"]
        self.rows = min(self.changes, self.keys)
        self.totals = {name: int(total) for name, total in produced["totals"].items()}

    def change(self, changes: int) -> None:
        self.note(tool_json(*self.command(), f"--changes={changes}"))

    def check(self, table: str, has_offsets: bool = False, bucket: Bucket | None = None) -> None:
        """With every key there once, the total of `version` is right only if each has its last change."""
        super().check(table, has_offsets, bucket)
        [(keys,)] = query(f"SELECT count(DISTINCT id) FROM {table}", bucket)
        if keys != self.rows:
            raise AssertionError(f"{table} has {keys} keys, not {self.rows}")


@contextmanager
def loaded(lab: Lab, keys: int) -> Iterator[Orders]:
    """A topic that has one change of each key."""
    orders = Orders(lab, keys)
    orders.topic.create()
    try:
        orders.change(keys)
        yield orders
    finally:
        orders.topic.delete()


def supervise(lab: Lab, nodes: Cluster, orders: Orders, **table: object) -> Supervisor:
    if lab.format_version:
        table["format_version"] = lab.format_version
    tasks = {"count": min(CORES, orders.topic.partitions), "publish_every": f"{ingest.COMMIT_SECONDS}s"}
    return ingest.supervise(nodes, orders, source={"key_format": "json"}, table={"key": ["id"], **table}, tasks=tasks)


def check(supervisor: Supervisor, orders: Orders) -> None:
    orders.check(iceberg_table(supervisor.status()["table"]["metadata"]))
