"""Topics filled by `stoplog-bench load`, and the check that a table holds just what was produced."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

from harness import Bucket, Topic, reader
from harness.locations import bench_binary
from measure import columns
from measure.columns import Column
from measure.lab import Lab

PARTITIONS = 8


def tool_json(*arguments: str) -> Any:
    """Runs `stoplog-bench`, and parses what it prints."""
    done = subprocess.run([bench_binary(), *arguments], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


@dataclass(frozen=True)
class Dataset:
    # A shape, or `input`.
    name: str = "flat"
    file: Path | None = None
    format: str = "json"
    days: int = 1

    @property
    def records(self) -> list[str]:
        return [f"--input={self.file}" if self.file else f"--shape={self.name}"]

    @cached_property
    def row(self) -> Column:
        return {"type": {"struct": tool_json("describe", *self.records)["columns"]}}

    @property
    def columns(self) -> list[Column]:
        return list(self.row["type"]["struct"])

    @property
    def is_flat(self) -> bool:
        return all(isinstance(column["type"], str) for column in self.columns)


class Load:
    """A topic, and the totals of what has been produced to it."""

    def __init__(self, lab: Lab, dataset: Dataset, partitions: int = PARTITIONS) -> None:
        self.dataset = dataset
        self.topic = Topic(lab.kafka, seed=0, partitions=partitions)
        self.brokers = lab.kafka.brokers
        self.rows = 0
        self.bytes = 0
        self.totals = dict.fromkeys((column["name"] for column in dataset.columns), 0)

    def command(self) -> list[str]:
        return [
            "load",
            *self.dataset.records,
            f"--format={self.dataset.format}",
            f"--days={self.dataset.days}",
            f"--brokers={self.brokers}",
            f"--topic={self.topic.name}",
            f"--partitions={self.topic.partitions}",
        ]

    def note(self, produced: Mapping[str, Any]) -> None:
        self.rows += produced["rows"]
        self.bytes += produced["bytes"]
        for name, total in produced["totals"].items():
            self.totals[name] += int(total)

    def fill(self, rows: int) -> Any:
        produced = tool_json(*self.command(), f"--rows={rows}")
        self.note(produced)
        return produced

    @contextmanager
    def streaming(self, rows_per_second: int) -> Iterator[None]:
        command = [str(bench_binary()), *self.command(), f"--rate={rows_per_second}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as loader:
            yield
            self.note(json.loads(loader.communicate()[0]))

    def spec(self, name: str = "bench", **sections: Mapping[str, object]) -> dict[str, Any]:
        """A spec that declares every column. Sections add keys."""
        source = {"brokers": self.brokers, "topic": self.topic.name}
        if self.dataset.format == "protobuf":
            source |= {"format": "protobuf", "schema": columns.protobuf(self.dataset.row)}
        if self.dataset.format == "avro":
            source |= {"format": "avro", "schema": json.dumps(columns.avro(self.dataset.row, count()))}
        declared = [{"name": column["name"], "type": columns.spelled(column)} for column in self.dataset.columns]
        defaults: dict[str, Mapping[str, object]] = {"source": source, "table": {"columns": declared}}
        merged = {key: {**defaults.get(key, {}), **sections.get(key, {})} for key in {*defaults, *sections}}
        return {"name": name, **merged}

    def check(self, table: str, has_offsets: bool = True, bucket: Bucket | None = None) -> None:
        """DuckDB finds in `table`, an SQL expression, as many rows as were produced and each column's total."""
        wanted = {"count(*)": self.rows}
        for column in self.dataset.columns:
            quoted = f'"{column["name"]}"'
            wanted[f"sum({columns.weight(column, quoted)})"] = self.totals[column["name"]]
        if has_offsets:
            wanted["count(DISTINCT _offset * 65536 + _partition)"] = self.rows
        found = query(f"SELECT {', '.join(wanted)} FROM {table}", bucket)[0]
        wrong = [
            f"{sql} is {got}, not {want}" for (sql, want), got in zip(wanted.items(), found, strict=True) if got != want
        ]
        if wrong:
            raise AssertionError(f"{table} does not hold what was produced: {'; '.join(wrong)}")


def query(sql: str, bucket: Bucket | None = None) -> Sequence[tuple[Any, ...]]:
    with reader.connect(bucket, iceberg=True) as database:
        return database.execute(sql).fetchall()


def iceberg_table(metadata: str | Path) -> str:
    return f"iceberg_scan('{metadata}')"


def backlog(lab: Lab, dataset: Dataset, rows: int, partitions: int = PARTITIONS) -> Load:
    """A filled topic, which nobody may add to. One that the broker has from an earlier run is used again."""
    load = Load(lab, dataset, partitions)
    content = dataset.file.read_bytes() if dataset.file else b""
    identity = sha256(repr((dataset, rows, partitions, load.brokers)).encode() + content).hexdigest()[:8]
    load.topic.name = f"{dataset.name}-{rows}-{identity}"
    # Written once the topic is full, so one without this file was left half filled.
    totals_file = lab.results.path.parent / "topics" / f"{load.topic.name}.json"
    if load.topic.name in lab.kafka.admin.list_topics(timeout=60).topics:
        if totals_file.exists():
            load.note(json.loads(totals_file.read_text()))
            return load
        load.topic.recreate()
    else:
        load.topic.create()
    totals_file.parent.mkdir(exist_ok=True)
    totals_file.unlink(missing_ok=True)
    totals_file.write_text(json.dumps(load.fill(rows)))
    return load


@contextmanager
def live(lab: Lab, partitions: int = PARTITIONS) -> Iterator[Load]:
    """An empty topic for flat records."""
    load = Load(lab, Dataset(), partitions)
    load.topic.create()
    try:
        yield load
    finally:
        load.topic.delete()
