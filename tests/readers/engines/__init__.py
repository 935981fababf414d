"""Each engine reads a table with the settings that `stoplog status` printed, and gives rows of plain Python values."""

from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from readers.lakes import Table
from readers.samples import Row


@dataclass(frozen=True)
class During:
    """Selects the rows whose time lies in `start..end`. The engines run in UTC."""

    column: str
    start: datetime
    end: datetime


class Engine(Protocol):
    def by_catalog(self, table: Table, during: During | None = None) -> list[Row]:
        """`SELECT *` through the REST catalog."""

    def by_path(self, table: Table) -> list[Row]:
        """`SELECT *` from the table's directory, with no coordinator."""

    def dead_letters(self, table: Table) -> list[Row]: ...


def filtered(query: str, during: During | None) -> str:
    """A printed query, without its comment and with a condition."""
    bare = query.split(";")[0]
    if during is None:
        return bare
    start, end = (f"TIMESTAMP '{time:%Y-%m-%d %H:%M:%S}'" for time in (during.start, during.end))
    return f"{bare} WHERE {during.column} >= {start} AND {during.column} < {end}"


def of_dead_letters(query: str) -> str:
    return query.replace("stoplog.", "stoplog_dead_letters.", 1)
