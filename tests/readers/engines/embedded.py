"""The engines that run in this process: DuckDB, PyIceberg, polars and ClickHouse."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import polars
import pyarrow
from chdb.session import Session
from pyiceberg.table import StaticTable

from harness import reader
from readers.engines import During, filtered, of_dead_letters
from readers.lakes import Table
from readers.samples import Row


def _rows(arrow: Any) -> list[Row]:
    return list(arrow.to_pylist(maps_as_pydicts="strict"))


def _statements(lines: list[str]) -> tuple[list[str], str, str]:
    """Those that set the engine up, the query through the catalog, and the query by path."""
    *setup, by_catalog, by_path = [line for line in lines if not line.startswith("--")]
    return setup, by_catalog, by_path


class DuckDB:
    def by_catalog(self, table: Table, during: During | None = None) -> list[Row]:
        setup, query, _ = _statements(table.settings("DuckDB"))
        return self._run(setup, filtered(query, during))

    def by_path(self, table: Table) -> list[Row]:
        setup, _, query = _statements(table.settings("DuckDB"))
        return self._run([line for line in setup if not line.startswith("ATTACH")], query)

    def dead_letters(self, table: Table) -> list[Row]:
        setup, query, _ = _statements(table.settings("DuckDB"))
        return self._run(setup, of_dead_letters(query))

    def _run(self, setup: list[str], query: str) -> list[Row]:
        with reader.connect(iceberg=True) as database:
            database.load_extension(str(next(Path(str(files("duckdb_extension_aws"))).rglob("aws.duckdb_extension"))))
            for statement in setup:
                database.execute(statement)
            return _rows(database.execute(query).to_arrow_table())


class PyIceberg:
    def by_catalog(self, table: Table, during: During | None = None) -> list[Row]:
        row_filter = "true"
        if during:
            row_filter = (
                f"{during.column} >= '{during.start.isoformat()}' AND {during.column} < '{during.end.isoformat()}'"
            )
        return _rows(self._paste(table)["table"].scan(row_filter).to_arrow())

    def by_path(self, table: Table) -> list[Row]:
        properties = self._paste(table)["catalog"].properties
        return _rows(StaticTable.from_metadata(table.location, properties).scan().to_arrow())

    def dead_letters(self, table: Table) -> list[Row]:
        return _rows(self._paste(table)["catalog"].load_table(("stoplog_dead_letters", table.name)).scan().to_arrow())

    def _paste(self, table: Table) -> dict[str, Any]:
        names: dict[str, Any] = {}
        exec("\n".join(table.settings("PyIceberg")), names)
        return names


class Polars:
    def by_catalog(self, table: Table, during: During | None = None) -> list[Row]:
        frame = self._paste(table)["frame"]
        if during:
            frame = frame.filter(polars.sql_expr(during.column).is_between(during.start, during.end, closed="left"))
        return _rows(frame.collect().to_arrow())

    def by_path(self, table: Table) -> list[Row]:
        pointed = StaticTable.from_metadata(table.location, self._paste(table)["catalog"].properties)
        return _rows(polars.scan_iceberg(pointed).collect().to_arrow())

    def dead_letters(self, table: Table) -> list[Row]:
        letters = self._paste(table)["catalog"].load_table(("stoplog_dead_letters", table.name))
        return _rows(polars.scan_iceberg(letters).collect().to_arrow())

    def _paste(self, table: Table) -> dict[str, Any]:
        names: dict[str, Any] = {}
        exec("\n".join(table.settings("PyIceberg") + table.settings("polars")), names)
        return names


class ClickHouse:
    def __init__(self, directory: Path, authority: Path) -> None:
        """It opens only the local tables that lie under this process's working directory."""
        config = directory / "config.xml"
        client = f"<client><caConfig>{authority}</caConfig></client>"
        config.write_text(f"<clickhouse><openSSL>{client}</openSSL></clickhouse>")
        self._session = Session(f"{directory / 'state'}?config-file={config}")

    def close(self) -> None:
        self._session.close()

    def by_catalog(self, table: Table, during: During | None = None) -> list[Row]:
        setup, query, _ = _statements(table.settings("ClickHouse"))
        return self._run(setup, filtered(query, during))

    def by_path(self, table: Table) -> list[Row]:
        setup, _, query = _statements(table.settings("ClickHouse"))
        return self._run([line for line in setup if line.startswith("SET")], query)

    def dead_letters(self, table: Table) -> list[Row]:
        setup, query, _ = _statements(table.settings("ClickHouse"))
        return self._run(setup, of_dead_letters(query))

    def _run(self, setup: list[str], query: str) -> list[Row]:
        for statement in ["DROP DATABASE IF EXISTS lake", *setup]:
            self._session.query(statement)
        arrow = pyarrow.ipc.open_file(self._session.query(query, "Arrow").bytes()).read_all()
        # ClickHouse has one type for text and bytes.
        for name in {"blob", "value", "_key"} & set(arrow.column_names):
            arrow = arrow.set_column(arrow.column_names.index(name), name, arrow[name].cast(pyarrow.binary()))
        return _rows(arrow)
