"""A supervisor's Iceberg tables, as PyIceberg and DuckDB see them through the catalog and through the pointer."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.table import StaticTable, Table

from harness import reader
from harness.cluster import Cluster
from harness.records import Row
from harness.supervisor import Document, Supervisor
from harness.topic import Place
from harness.waiting import eventually

ROWS = "stoplog"
DEAD_LETTERS = "stoplog_dead_letters"


def local(path: str) -> Path:
    """The file that a segment's path names, where the warehouse is a directory."""
    return Path(path.removeprefix("file://"))


def generated_rows(arrow: Any, partition_column: str = "_partition") -> list[tuple[Any, ...]]:
    """An Arrow table of generated rows, in the form that `reader.assert_same` takes."""
    with reader.connect() as database:
        database.register("scanned", arrow)
        return database.execute(reader.select_generated("scanned", partition_column)).fetchall()


class Lake:
    def __init__(self, cluster: Cluster, supervisor: Supervisor) -> None:
        self._cluster = cluster
        self._supervisor = supervisor
        self.location: str = supervisor.status()["table"]["location"]
        self.properties = cluster.bucket.minio.iceberg_properties() if cluster.bucket else {}

    def catalog(self, address: str | None = None) -> Catalog:
        return load_catalog("lake", uri=self._uri(address), **self.properties)

    def table(self, namespace: str = ROWS) -> Table:
        return self.catalog().load_table((namespace, self._supervisor.name))

    def pointed(self) -> Table:
        """The table that the pointer names. It asks no coordinator."""
        return StaticTable.from_metadata(self.location, self.properties)

    def records(self, namespace: str = ROWS) -> list[Document]:
        """Every row, in Kafka's order."""
        rows = self.table(namespace).scan().to_arrow().to_pylist()
        return sorted(rows, key=lambda row: (row["_partition"], row["_offset"]))

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs SQL in DuckDB, with the catalog as `lake`, and `{table}` for the table in it."""
        with reader.connect(self._cluster.bucket, iceberg=True) as database:
            database.execute(f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{self._uri()}', AUTHORIZATION_TYPE 'none')")
            return database.execute(sql.replace("{table}", f'lake.{ROWS}."{self._supervisor.name}"')).fetchall()

    def wait_current(self) -> Document:
        """Waits until the table and its pointer show all that the topic has, and no job is left. Returns the status."""
        self._supervisor.wait_caught_up()

        def probe() -> Document:
            status = self._supervisor.status()
            assert status["table"]["metadata"] and status["table"]["behind"] == 0 and not status["jobs"], status
            try:
                assert self.pointed().metadata == self.table().metadata, "the pointer is behind"
            except FileNotFoundError as cause:
                raise AssertionError(cause) from cause
            return status

        return eventually(probe, "the Iceberg table")

    def assert_pointer_shows(self, expected: Mapping[Place, Row]) -> None:
        reader.assert_same(generated_rows(self.pointed().scan().to_arrow()), expected)
        with reader.connect(self._cluster.bucket, iceberg=True) as database:
            select = reader.select_generated(f"iceberg_scan('{self.location}')")
            reader.assert_same(database.execute(select).fetchall(), expected)

    def assert_exactly_once(self, expected: Mapping[Place, Row] | None = None) -> None:
        """Waits for the table; then both readers find just these rows in both ways, by default all of the topic's."""
        self.wait_current()
        expected = self._supervisor.topic.rows if expected is None else expected
        reader.assert_same(generated_rows(self.table().scan().to_arrow()), expected)
        reader.assert_same(self.query(reader.select_generated("{table}")), expected)
        self.assert_pointer_shows(expected)

    def _uri(self, address: str | None = None) -> str:
        return f"http://{address or self._cluster.leader().address}/iceberg"


def read_columns(cluster: Cluster, supervisor: Supervisor, *columns: str) -> list[tuple[Any, ...]]:
    """Waits for the table, and returns these columns of every row, in Kafka's order."""
    lake = Lake(cluster, supervisor)
    lake.wait_current()
    return [tuple(row[column] for column in columns) for row in lake.records()]
