"""A test's own part of an outside catalog, and its tables as PyIceberg and DuckDB see them."""

import uuid
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

from duckdb import DuckDBPyConnection
from pyiceberg.catalog import load_catalog
from pyiceberg.schema import Schema
from pyiceberg.table import Table

from harness import reader
from harness.catalog_proxy import CatalogProxy
from harness.catalog_server import Catalog
from harness.cluster import Cluster
from harness.lake import generated_rows
from harness.minio import Bucket
from harness.records import Row
from harness.supervisor import Document, Supervisor
from harness.topic import Place, Topic


class Outside:
    """Stoplog reaches the catalog through `proxy`. Readers and other writers go round that."""

    def __init__(self, catalog: Catalog, root: str | None, bucket: Bucket | None = None, name: str = "lake") -> None:
        self.catalog = catalog
        self.root = root
        self.bucket = bucket
        self.name = name
        self.namespace = f"sales_{uuid.uuid4().hex[:12]}"
        self.proxy = CatalogProxy(catalog, root)
        # Without this, PyIceberg asks for credentials that no server here vends by itself.
        properties = {"header.X-Iceberg-Access-Delegation": "none"}
        if bucket:
            properties |= bucket.minio.iceberg_properties()
        self.client = load_catalog(name, uri=catalog.uri, **properties)

    @cached_property
    def database(self) -> DuckDBPyConnection:
        return reader.connect(self.bucket, iceberg=True)

    def config(self) -> Document:
        """What every node's config needs."""
        return {"catalogs": {self.name: self.proxy.config()}}

    def start(self, cluster: Cluster, coordinators: int = 1, **coordinator_config: object) -> None:
        """Starts coordinators and a worker that know this catalog."""
        cluster.start(coordinators, 1, {**self.config(), **coordinator_config}, self.config())

    def verify(self, cluster: Cluster, *options: str, status: int = 0) -> str:
        """Runs `stoplog verify` with a node's config, and returns all that it printed."""
        done = cluster.cli("verify", *options, "--config", f"{cluster.nodes()[-1].name}.toml", status=status)
        return done.stdout + done.stderr

    def table(self, name: str = "orders") -> "OutsideTable":
        """It need not exist. Dots in the name nest it in further namespaces."""
        return OutsideTable(self, f"{self.namespace}.{name}")

    def __enter__(self) -> Self:
        self.proxy.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self.proxy.__exit__()


class OutsideTable:
    def __init__(self, outside: Outside, identifier: str) -> None:
        self.outside = outside
        self.identifier = identifier
        # The keys of a spec's `[table]` that name it.
        self.keys = {"catalog": outside.name, "identifier": identifier}
        # The ids of the rows that another writer has added, which are negative, and of those that it has deleted.
        self.added: list[int] = []
        self.deleted: set[int] = set()

    def supervise(self, cluster: Cluster, topic: Topic, **table: object) -> Supervisor:
        """Applies a spec for this table, with further keys of `[table]`."""
        return cluster.supervise(topic, table={**self.keys, **table})

    def dead_letters(self) -> "OutsideTable":
        return OutsideTable(self.outside, f"{self.identifier}_dead_letters")

    def exists(self) -> bool:
        return self.outside.client.table_exists(self.identifier)

    def create(self, schema: Schema, **options: Any) -> Table:
        """The options are those of PyIceberg's `create_table`."""
        self.outside.client.create_namespace_if_not_exists(self.identifier.rpartition(".")[0])
        location = self.outside.root and f"{self.outside.root}/{self.identifier.replace('.', '/')}"
        return self.outside.client.create_table(self.identifier, schema, location, **options)

    def load(self) -> Table:
        return self.outside.client.load_table(self.identifier)

    def records(self) -> list[Document]:
        """Every row, by PyIceberg, in the order of `_offset`."""
        return sorted(self.load().scan().to_arrow().to_pylist(), key=lambda row: row["_offset"] or 0)

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """Runs SQL in DuckDB, with `{table}` for the table."""
        table = f"lake.{self.identifier}"
        # DuckDB ignores the catalog's `namespace-separator`, so it cannot load a table of a nested namespace.
        if self.identifier.count(".") > 1:
            table = f"iceberg_scan('{self.load().metadata_location}')"
        database = self.outside.database
        login = "AUTHORIZATION_TYPE 'none', ACCESS_DELEGATION_MODE 'none'"
        database.execute(f"ATTACH '' AS lake (TYPE iceberg, ENDPOINT '{self.outside.catalog.uri}', {login})")
        try:
            return database.execute(sql.replace("{table}", table)).fetchall()
        finally:
            database.execute("DETACH lake")

    def operations(self) -> list[str]:
        """Those of its snapshots, oldest first."""
        snapshots = sorted(self.load().snapshots(), key=lambda snapshot: snapshot.sequence_number or 0)
        return [snapshot.summary.operation.value for snapshot in snapshots if snapshot.summary]

    def files(self) -> set[str]:
        """The paths of its data files, with no scheme in a directory."""
        return {task.file.file_path.removeprefix("file://") for task in self.load().scan().plan_files()}

    def wait_current(self, supervisor: Supervisor) -> Document:
        """Waits until the catalog shows all that the topic has. Returns the status."""
        supervisor.wait_caught_up()
        return supervisor.wait_until(lambda status: status["table"]["behind"] == 0, "the catalog to show it all")

    def assert_holds(self, expected: Mapping[Place, Row]) -> None:
        """Both readers find just these rows, each once, but for what another writer has added and deleted."""
        kept = {place: row for place, row in expected.items() if row.id not in self.deleted}
        by_pyiceberg = generated_rows(self.load().scan().to_arrow(), "_kafka_partition")
        by_duckdb = self.query(reader.select_generated("{table}", "_kafka_partition"))
        for rows in (by_pyiceberg, by_duckdb):
            reader.assert_same([row for row in rows if row[2] >= 0], kept)
            assert sorted(row[2] for row in rows if row[2] < 0) == sorted(self.added)

    def assert_exactly_once(self, supervisor: Supervisor, expected: Mapping[Place, Row] | None = None) -> None:
        """Waits for the table; then it holds just these rows, by default all of the topic's."""
        self.wait_current(supervisor)
        self.assert_holds(supervisor.topic.rows if expected is None else expected)


def assert_watermark_is_in_the_log(cluster: Cluster, supervisor: Supervisor, table: OutsideTable) -> None:
    """The table's properties name an event of the log, the current snapshot and the supervisor."""
    loaded = table.load()
    properties, snapshot = loaded.properties, loaded.current_snapshot()
    event = cluster.api.events(after=int(properties["stoplog.event"]) - 1)[0]
    assert properties["stoplog.event-hash"] == event["hash"], (properties, event)
    assert snapshot, "the table has no snapshot"
    assert properties["stoplog.snapshot-id"] == str(snapshot.snapshot_id), (properties, snapshot)
    assert properties["stoplog.sequence-number"] == str(snapshot.sequence_number), (properties, snapshot)
    assert supervisor.name in properties["stoplog.supervisor"], properties
