"""What a filter and two computed columns cost."""

from harness import Supervisor
from measure import ingest
from measure.lab import Lab
from measure.throughput import ROWS
from measure.topics import Dataset, Load, backlog, iceberg_table, query
from measure.waiting import wait

# It leaves out a few rows of every batch, so each batch is copied and there is hardly less to write.
FILTER = "status <> 206 and event <> 'heartbeat'"
COMPUTED = [
    {"name": "kilobytes", "type": "long", "expr": "bytes // 1024"},
    {"name": "device_upper", "type": "string", "expr": "upper(device)"},
]


def _check(supervisor: Supervisor, load: Load) -> None:
    """Every record is a row or was filtered, and DuckDB gets the same from the expressions."""
    wait(lambda: not supervisor.status()["table"]["behind"], "the Iceberg table")
    status = supervisor.status()
    agrees = " AND ".join([FILTER, *(f"{column['name']} = {column['expr']}" for column in COMPUTED)])
    [(rows,)] = query(f"SELECT count(*) FROM {iceberg_table(status['table']['metadata'])} WHERE {agrees}")
    if not status["filtered"] or rows != status["rows"] or rows + status["filtered"] != load.rows:
        raise AssertionError(f"{rows} rows agree with the expressions, of {load.rows} records: {status}")


def shaping(lab: Lab) -> None:
    """A filter and two computed columns, against the same spec without them"""
    load = backlog(lab, Dataset(), lab.scaled(ROWS["flat"]))
    shaped = {"where": FILTER, "columns": [*load.spec()["table"]["columns"], *COMPUTED]}
    for _ in range(lab.samples):
        lab.results.add("shaping/plain", **ingest.stoplog(load).measures())
        lab.results.add("shaping/shaped", **ingest.checked_run(load, _check, 1, {}, shaped).measures())
