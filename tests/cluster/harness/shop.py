"""A shop's tables in Postgres, and seeded transactions on them."""

import json
import random
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta


@dataclass(frozen=True)
class Table:
    # Each column's type in Postgres.
    key: Mapping[str, str]
    others: Mapping[str, str]
    # Of its topic.
    partitions: int = 2
    # Its share of the statements.
    weight: int = 1


TABLES = {
    "orders": Table(
        {"id": "bigint"},
        {
            "region": "varchar(8)",
            "note": "text",
            "price": "numeric(10,2)",
            "ratio": "numeric",
            "day": "date",
            "cutoff": "time",
            "placed": "timestamp",
            "packed": "timestamp(3)",
            "shipped": "timestamptz",
            "token": "uuid",
            "details": "jsonb",
            "tags": "text[]",
            "counts": "int[]",
            "label": "bytea",
            "paid": "boolean",
            "boxes": "smallint",
            "weight": "double precision",
            "score": "real",
        },
        partitions=3,
        weight=6,
    ),
    "items": Table(
        {"order_id": "int", "sku": "varchar(8)", "day": "date"}, {"region": "varchar(8)", "price": "numeric(10,2)"}
    ),
    "stores": Table({"id": "uuid"}, {"region": "varchar(8)", "opens": "time", "note": "text"}),
    # Kafka keeps a truncate in order with the other changes only within one partition.
    "carts": Table({"id": "int"}, {"region": "varchar(8)", "details": "jsonb"}, partitions=1),
    "visits_eu": Table({"id": "uuid"}, {"region": "varchar(8)", "pages": "int"}),
    "visits_us": Table({"id": "uuid"}, {"region": "varchar(8)", "pages": "int"}),
}
# `Shop.add_column` adds it to `orders`.
ADDED_COLUMN = {"priority": "int"}

# Postgres keeps a long value of these types apart from its row, and does not log it while it is unchanged.
_LARGE_TYPES = ("text", "jsonb", "text[]", "int[]", "bytea")
_LARGE_LENGTH = 2_100
_SHARE_OF_LARGE, _SHARE_OF_NULLS, _SHARE_OF_EDGES, _SHARE_OF_ROLLBACKS = 0.2, 0.1, 0.15, 0.15
_STATEMENTS_PER_TRANSACTION_MAX = 6
_EDGES = {
    "bigint": [str(2**63 - 1), str(-(2**63))],
    "int": ["0", str(2**31 - 1), str(-(2**31))],
    "smallint": ["32767", "-32768"],
    "text": ["", 'it\'s "quoted"\\\n', "naïve 名前 🚚", "null", "1234"],
    "numeric(10,2)": ["0", "-0.01", "99999999.99", "-99999999.99"],
    "numeric": ["0", "1.500", "-0.000000000000000000000000001", "1" + "0" * 45],
    "date": ["1969-12-31", "1970-01-01", "1600-02-29", "9999-12-30", "infinity", "-infinity"],
    "time": ["00:00:00", "23:59:59.999999"],
    "timestamp": ["1969-12-31 23:59:59.999999", "1970-01-01 00:00:01", "infinity", "-infinity"],
    "timestamp(3)": ["1969-12-31 23:59:59.999", "1970-01-01 00:00:01", "infinity", "-infinity"],
    "timestamptz": ["1969-12-31 23:59:59.999999+00", "infinity", "-infinity"],
    "jsonb": ["{}", "[]", '"text"', "12345678901234567890.10"],
    "text[]": ["{}", '{NULL,"two words",""}'],
    "int[]": ["{}", "{NULL,0}"],
    "bytea": ["\\x", "\\x00ff"],
    "double precision": ["NaN", "Infinity", "-Infinity", "5e-324", "1.7976931348623157e308"],
    "real": ["NaN", "-Infinity", "3.4028235e38"],
}


def columns_of(table: str) -> dict[str, str]:
    """As they are at the end."""
    return {**TABLES[table].key, **TABLES[table].others, **(ADDED_COLUMN if table == "orders" else {})}


class Shop:
    """Each method returns SQL, which is to be run in the order of the calls."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._others = {name: dict(table.others) for name, table in TABLES.items()}

    def create(self, rows: int) -> str:
        """Each table gets about `rows` times its weight."""
        statements = []
        for name, table in TABLES.items():
            columns = ", ".join(f"{column} {type}" for column, type in {**table.key, **table.others}.items())
            statements.append(f"CREATE TABLE {name} ({columns}, PRIMARY KEY ({', '.join(table.key)}))")
            # Compressed, the generated values would be short.
            large = [column for column, type in table.others.items() if type in _LARGE_TYPES]
            statements += [f"ALTER TABLE {name} ALTER {column} SET STORAGE EXTERNAL" for column in large]
            statements += [self._insert(name) for _ in range(rows * table.weight)]
        return _script([*statements, "ALTER TABLE stores REPLICA IDENTITY FULL"])

    def add_column(self) -> str:
        """Its default comes second, or Postgres would give it to the rows so far without logging that."""
        self._others["orders"] |= ADDED_COLUMN
        return _script(["ALTER TABLE orders ADD priority int", "ALTER TABLE orders ALTER priority SET DEFAULT 7"])

    def truncate(self) -> str:
        return _script(["BEGIN", self._insert("carts"), "TRUNCATE carts", self._insert("carts"), "COMMIT"])

    def transaction(self) -> str:
        statements = [self._statement() for _ in range(self._random.randint(1, _STATEMENTS_PER_TRANSACTION_MAX))]
        if self._happens(_SHARE_OF_ROLLBACKS):
            statements += ["SAVEPOINT undone", self._statement(), "ROLLBACK TO undone"]
        return _script(["BEGIN", *statements, "ROLLBACK" if self._happens(_SHARE_OF_ROLLBACKS) else "COMMIT"])

    def _statement(self) -> str:
        [table] = self._random.choices(list(TABLES), [table.weight for table in TABLES.values()])
        weights: dict[Callable[[str], str], int] = {
            self._insert: 4,
            self._update: 5,
            self._move: 1,
            self._delete: 2,
            self._change_key: 1,
        }
        [statement] = self._random.choices(list(weights), list(weights.values()))
        return statement(table)

    def _insert(self, table: str) -> str:
        values = {**self._new_key(table), **self._values(table, self._others[table])}
        return f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join(values.values())}) ON CONFLICT DO NOTHING"

    def _update(self, table: str) -> str:
        changed = self._values(table, self._random.sample(list(self._others[table]), 2))
        return f"UPDATE {table} SET {_assignments(changed)} WHERE {self._some_rows(table, self._random.randint(1, 3))}"

    def _move(self, table: str) -> str:
        """Changes a row's `region`, which moves it to another partition of the Iceberg table."""
        region = "CASE region WHEN 'north' THEN 'south' ELSE 'north' END"
        return f"UPDATE {table} SET region = {region} WHERE {self._some_rows(table, 1)}"

    def _delete(self, table: str) -> str:
        return f"DELETE FROM {table} WHERE {self._some_rows(table, 1)}"

    def _change_key(self, table: str) -> str:
        """It sets the large values too, since the new key has no earlier row to take them from."""
        key = self._new_key(table)
        large = self._values(table, [column for column, type in self._others[table].items() if type in _LARGE_TYPES])
        is_free = f"NOT EXISTS (SELECT FROM {table} WHERE ({', '.join(key)}) = ({', '.join(key.values())}))"
        return f"UPDATE {table} SET {_assignments(key | large)} WHERE {self._some_rows(table, 1)} AND {is_free}"

    def _some_rows(self, table: str, count: int) -> str:
        key = ", ".join(TABLES[table].key)
        order = f"md5(concat({key}, {self._random.getrandbits(32)}))"
        return f"({key}) IN (SELECT {key} FROM {table} ORDER BY {order} LIMIT {count})"

    def _new_key(self, table: str) -> dict[str, str]:
        return {column: _literal(self._text(type)) for column, type in TABLES[table].key.items()}

    def _values(self, table: str, columns: Iterable[str]) -> dict[str, str]:
        types = self._others[table]
        return {
            column: "NULL" if self._happens(_SHARE_OF_NULLS) else _literal(self._text(types[column]))
            for column in columns
        }

    def _happens(self, share: float) -> bool:
        return self._random.random() < share

    def _text(self, type: str) -> str:
        """A value of the type, as Postgres reads it."""
        if type in _EDGES and self._happens(_SHARE_OF_EDGES):
            return self._random.choice(_EDGES[type])
        # Few enough that a deleted key comes back.
        number = self._random.randrange(1_000)
        length = _LARGE_LENGTH if type in _LARGE_TYPES and self._happens(_SHARE_OF_LARGE) else 2
        moment = datetime(2026, 1, 1) + timedelta(microseconds=self._random.randrange(10**13))
        return {
            "varchar(8)": self._random.choice(["north", "south", "east"]),
            "text": f"{number}{'x' * length}",
            "numeric(10,2)": f"{number}.{number % 100:02}",
            "numeric": f"{number}.14159265358979323846",
            "date": f"{moment:%Y-%m-%d}",
            "time": f"{moment:%H:%M:%S.%f}",
            "timestamp": f"{moment}",
            "timestamp(3)": f"{moment}",
            "timestamptz": f"{moment}+05:30",
            "uuid": str(uuid.UUID(int=self._random.getrandbits(128))),
            "jsonb": json.dumps({"number": number, "list": [True, None], "text": "y" * length}),
            "text[]": f"{{{number},{'z' * length}}}",
            "int[]": f"{{{number}{',1' * (length // 4)}}}",
            "bytea": f"\\x{number:04x}{'ab' * length}",
            "boolean": str(number % 2),
            "double precision": str(number / 7),
            "real": str(number / 7),
        }.get(type, str(number))


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _assignments(values: Mapping[str, str]) -> str:
    return ", ".join(f"{column} = {value}" for column, value in values.items())


def _script(statements: Iterable[str]) -> str:
    return "".join(f"{statement};\n" for statement in statements)
