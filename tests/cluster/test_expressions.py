"""Random expressions give what DuckDB gives on the same rows, and fail the same rows."""

import os
import random
import subprocess

import duckdb
import pyarrow as pa

from harness.locations import binary
from random_expressions import TYPES, expression, rows

EXPRESSIONS = 1000
ROWS = 48
FAILS = "fails"


def stream(schema: pa.Schema, *tables: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for table in tables:
            writer.write_table(table)
    return sink.getvalue().to_pybytes()


def by_stoplog(table: pa.Table, cases: list[tuple[str, pa.DataType]]) -> list[list]:
    program = binary().parent / "examples" / "evaluate"
    given = stream(table.schema, table) + stream(pa.schema(cases))
    done = subprocess.run([program], input=given, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode()
    columns = [column.to_pylist() for column in pa.ipc.open_stream(done.stdout).read_all().columns]
    pairs = zip(columns[::2], columns[1::2], strict=True)
    return [[FAILS if reason else [value] for value, reason in zip(*pair, strict=True)] for pair in pairs]


def by_duckdb(database: duckdb.DuckDBPyConnection, text: str) -> list:
    # In a list, a null result is told from a failure.
    column = database.execute(f"select try([{text}]) from t").to_arrow_table().column(0)
    return [FAILS if value is None else value for value in column.to_pylist()]


def spelled(result: list | str) -> str:
    """As text, so that NaN equals itself. The sign of a zero or a NaN is not compared."""
    return repr(result).replace("[-0.0]", "[0.0]").replace("-nan", "nan")


def test_random_expressions_agree_with_duckdb():
    # The seed is fixed, since about one in thirty meets a quirk of DuckDB's, such as `least` losing a zero's sign.
    seed = int(os.environ.get("STOPLOG_TEST_SEED") or 1)
    print(f"STOPLOG_TEST_SEED={seed}")
    draw = random.Random(seed)
    table = rows(draw, ROWS)
    types = draw.choices([*TYPES, *["bool", "string", "long"] * 3], k=EXPRESSIONS)
    cases = [(expression(draw, ty, draw.randint(1, 4)), TYPES[ty]) for ty in types]

    database = duckdb.connect(config={"threads": 1})
    database.execute("set timezone = 'UTC'")
    database.from_arrow(table).create("t")
    # Its rewrites change which rows fail.
    database.execute("pragma disable_optimizer")

    differences, results = [], []
    for (text, _), ours in zip(cases, by_stoplog(table, cases), strict=True):
        try:
            theirs = by_duckdb(database, text)
        except duckdb.Error as error:
            differences.append(f"{text}\n  DuckDB refuses it: {error}")
            continue
        results += theirs
        row = next((row for row in range(ROWS) if spelled(ours[row]) != spelled(theirs[row])), None)
        if row is not None:
            named = {name: table[name][row].as_py() for name in table.column_names if name in words(text)}
            differences.append(f"{text}\n  on {named}\n  Stoplog: {ours[row]}, DuckDB: {theirs[row]}")
    assert not differences, f"{len(differences)} differ\n" + "\n".join(sorted(differences, key=len)[:20])

    nulls, failures = results.count([None]), results.count(FAILS)
    assert min(nulls, failures) > len(results) / 100, "too few nulls and failures were compared"
    assert nulls + failures < len(results) / 2, "too few values were compared"


def words(text: str) -> list[str]:
    return "".join(char if char.isalnum() or char == "_" else " " for char in text).split()
