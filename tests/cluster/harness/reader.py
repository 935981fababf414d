"""DuckDB, as the independent reader of what Stoplog wrote."""

from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import duckdb

from harness.minio import ACCESS_KEY, REGION, SECRET_KEY, Bucket
from harness.records import Row
from harness.topic import Place


def connect(bucket: Bucket | None = None, iceberg: bool = False) -> duckdb.DuckDBPyConnection:
    """A connection whose extensions come from their wheels, so that it downloads nothing."""
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 2})
    database.execute("SET TimeZone = 'UTC'")
    extensions = ["httpfs"] if bucket or iceberg else []
    if iceberg:
        extensions += ["avro", "iceberg"]
    for name in extensions:
        extension = next(Path(str(files(f"duckdb_extension_{name}"))).rglob(f"{name}.duckdb_extension"))
        database.load_extension(str(extension))
    if bucket:
        database.execute(
            f"CREATE SECRET (TYPE s3, KEY_ID '{ACCESS_KEY}', SECRET '{SECRET_KEY}', REGION '{REGION}',"
            f" ENDPOINT '{bucket.minio.address}', URL_STYLE 'path', USE_SSL false)"
        )
    return database


def query(paths: Sequence[str], sql: str, bucket: Bucket | None = None) -> list[tuple[Any, ...]]:
    """Runs SQL in which `segments` is a view of these Parquet files."""
    with connect(bucket) as database:
        database.read_parquet(list(paths), union_by_name=True, hive_partitioning=False).create_view("segments")
        return database.execute(sql).fetchall()


def select_generated(table: str, partition_column: str = "_partition") -> str:
    """SQL for a table's generated rows, in the form that `assert_same` takes."""
    return f"SELECT {partition_column}, _offset, id, epoch_us(time), page, delta FROM {table}"


def assert_exactly_once(
    paths: Sequence[str], expected: Mapping[Place, Row], epoch: int | None = None, bucket: Bucket | None = None
) -> None:
    """The files hold each expected row once, at its place and with its values, and nothing else."""
    sql = select_generated("segments")
    if epoch is not None:
        sql += f" WHERE _epoch = {epoch}"
    assert_same(query(paths, sql, bucket) if paths else [], expected)


def assert_same(rows: Sequence[Sequence[Any]], expected: Mapping[Place, Row]) -> None:
    """`rows`, each a place followed by a row's values, are just the expected ones."""
    found = [((row[0], row[1]), Row(*row[2:])) for row in rows]
    counts = Counter(place for place, _ in found)
    problems: dict[str, Sequence[object]] = {
        "lost": sorted(expected.keys() - counts.keys()),
        "duplicated": sorted(place for place, count in counts.items() if count > 1),
        "unexpected": sorted(counts.keys() - expected.keys()),
        "changed": [(place, row, expected[place]) for place, row in found if expected.get(place, row) != row],
    }
    report = [f"{len(cases)} {problem}, first {cases[:5]}" for problem, cases in problems.items() if cases]
    assert not report, f"of {len(expected)} rows: " + "; ".join(report)
