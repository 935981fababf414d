"""A database's tables, mirrored through Debezium by one spec, equal those in Postgres whatever befalls the cluster.

`make test-debezium` runs the real Postgres and Debezium. With STOPLOG_BLESS=1 it writes the recording that CI replays.
"""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from pyiceberg.table import StaticTable

from harness import Supervisor, reader
from harness.debezium import Debezium
from harness.family import child
from harness.mirror import wait_resolved
from harness.postgres import Postgres
from harness.recording import Recording
from harness.shop import TABLES, Shop
from harness.shop_values import DECLARED_LONG, assert_equal
from readers.engines import spark
from readers.lakes import printed_table

RECORDING = Path(__file__).with_name("postgres.recording.json.xz")
MIRRORED = ["orders", "items", "stores", "carts"]
FANNED_IN = ["visits_eu", "visits_us"]
# Spark has no type for its column `opens`.
NOT_FOR_SPARK = "stores"

FIRST_ROWS = 15
TRANSACTIONS_PER_ROUND = 40
# Spreads a round over its fault.
PAUSE = "SELECT pg_sleep(0.1);"
# Round 0 is the snapshot.
ROUNDS = range(1, 7)
ADDING_ROUND, TRUNCATING_ROUND = 2, 4


@pytest.fixture
def topics(family):
    return {name: family.add(f"public.{name}", partitions=table.partitions)[0] for name, table in TABLES.items()}


class Copy:
    """One spec for some of the shop's tables."""

    def __init__(self, cluster, topics, name, tables, **table):
        self.topics = {name: topics[name] for name in tables}
        first = topics[tables[0]]
        prefix = first.name.split(".")[0]
        pattern = rf"{prefix}\.public\.({'|'.join(tables)})"
        spec = {
            "name": name,
            "source": {"brokers": first.kafka.brokers, "pattern": pattern, "envelope": "debezium"},
            "table": {"key": "auto", "partition_by": ["region"], **table},
            "tasks": {"publish_every": "500ms"},
        }
        self.parent = Supervisor(cluster.api, first, spec)
        self.parent.apply()
        self.children = {name: child(self.parent, topic) for name, topic in self.topics.items()}
        self.format_version = table.get("format_version", 2)


def template(cluster, topics, name, namespace=None, **table):
    identifier = f"{namespace or name}.{{1}}"
    columns = [{"name": DECLARED_LONG, "type": "long"}]
    return Copy(cluster, topics, name, MIRRORED, identifier=identifier, columns=columns, on_new_field="add", **table)


def wait_all_resolved(copies):
    for copy in copies:
        for supervisor in copy.children.values():
            wait_resolved(supervisor)


def accept_truncate(cluster, copies):
    for copy in copies:
        carts = copy.children["carts"]
        assert "accept-truncate" in carts.wait(state="halted")["error"]
        cluster.cli("supervisor", "accept-truncate", carts.name)


def wipe_resolver(cluster, copy):
    """Kills the worker that resolved `orders` last, and takes its disk."""
    assigned = copy.children["orders"].events("assigned")
    worker = cluster.workers[[event["worker"] for event in assigned if "resolve" in event["work"]][-1]]
    worker.kill()
    shutil.rmtree(cluster.directory / worker.name)
    worker.start()


def assert_mirrors(supervisor, table, rows, format_version=2):
    status = supervisor.wait_until(lambda status: status["table"]["behind"] == 0, "its table")
    assert (status["table"]["key"], status["rows"]) == (list(TABLES[table].key), len(rows))
    iceberg = StaticTable.from_metadata(status["table"]["metadata"])
    assert iceberg.format_version == format_version
    assert_equal("PyIceberg", table, iceberg.scan().to_arrow().to_pylist(), rows)
    with reader.connect(iceberg=True) as database:
        scanned = database.execute(f"SELECT * FROM iceberg_scan('{iceberg.metadata_location}')").to_arrow_table()
    assert_equal("DuckDB", table, scanned.to_pylist(), rows)


def assert_copies_mirror(copies, rows):
    wait_all_resolved(copies)
    for copy in copies:
        for table, supervisor in copy.children.items():
            assert_mirrors(supervisor, table, rows[table], copy.format_version)


def assert_has_every_case(recording):
    changes = [json.loads(value)["payload"] for value in recording.values("orders")]
    assert {change["op"] for change in changes} == set("rcud")
    rows = [change["after"] for change in changes if change["after"]]
    assert any(row["note"] == "__debezium_unavailable_value" for row in rows)
    assert any(row.get("priority", 0) is None for row in rows)
    assert [json.loads(value)["payload"]["op"] for value in recording.values("carts")].count("t") == 1


def test_a_recording_of_debezium_is_mirrored(cluster, topics):
    recording = Recording.read(RECORDING)
    assert_has_every_case(recording)
    cluster.start()
    recording.play(0, topics)
    copies = [template(cluster, topics, "v2"), template(cluster, topics, "v3", format_version=3)]
    for round in ROUNDS:
        wait_all_resolved(copies)
        recording.play(round, topics)
        if round == ADDING_ROUND:
            wipe_resolver(cluster, copies[0])
        if round == TRUNCATING_ROUND:
            accept_truncate(cluster, copies)
    assert_copies_mirror(copies, recording.rows)
    cluster.cli("verify", "--against-kafka")


def script_of(shop, round):
    transactions = [shop.transaction() for _ in range(TRANSACTIONS_PER_ROUND // 2)]
    if round == ADDING_ROUND:
        transactions.append(shop.add_column())
    if round == TRUNCATING_ROUND:
        transactions.append(shop.truncate())
    transactions += [shop.transaction() for _ in range(TRANSACTIONS_PER_ROUND // 2)]
    return PAUSE.join(transactions)


def run_under_faults(cluster, copies, shop, postgres, debezium, after_round):
    """Each round has a fault, which strikes once the first of its changes are published."""
    faults = [
        lambda: wipe_resolver(cluster, copies[0]),
        cluster.workers["w1"].restart,
        cluster.fail_over,
        lambda: wipe_resolver(cluster, copies[1]),
        cluster.workers["w2"].restart,
        cluster.fail_over,
    ]
    orders = copies[0].children["orders"]
    for round, fault in zip(ROUNDS, faults, strict=True):
        wait_all_resolved(copies)
        cursor = orders.status()["cursor"]
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(postgres.run, script_of(shop, round))
            orders.wait_until(lambda status, cursor=cursor: status["cursor"] != cursor, "the round to begin")
            fault()
            running.result()
        debezium.wait_sent()
        after_round()
        if round == TRUNCATING_ROUND:
            accept_truncate(cluster, copies)


@pytest.mark.debezium
@pytest.mark.timeout(1_200)
def test_postgres_is_mirrored_through_kills_and_a_lost_disk(cluster, outside, family, topics, seed, tmp_path):
    cluster.start(3, 2, outside.config(), {**outside.config(), "slots": 16})
    shop, recording, logs = Shop(seed), Recording(seed), tmp_path / "source"
    logs.mkdir()
    with Postgres.start(logs) as postgres:
        postgres.run(shop.create(FIRST_ROWS))
        with Debezium.start(logs, family.kafka, postgres, family.prefix) as debezium:
            recording.add_round(topics)
            copies = [
                template(cluster, topics, "v2"),
                template(cluster, topics, "v3", format_version=3),
                template(cluster, topics, "outside", outside.namespace, catalog=outside.name),
            ]
            fan_in = Copy(cluster, topics, "visits", FANNED_IN)
            run_under_faults(cluster, copies, shop, postgres, debezium, lambda: recording.add_round(topics))
        recording.rows = {table: postgres.run(f"SELECT row_to_json({table}) FROM {table}") for table in TABLES}
    assert_has_every_case(recording)
    if os.environ.get("STOPLOG_BLESS"):
        recording.write(RECORDING)

    assert_copies_mirror(copies, recording.rows)
    wait_all_resolved([fan_in])
    visits = [row for table in FANNED_IN for row in recording.rows[table]]
    assert_mirrors(fan_in.parent, FANNED_IN[0], visits)
    outside.verify(cluster, "--against-kafka")

    wanted = [(fan_in.parent, FANNED_IN[0], visits)]
    for copy in copies:
        wanted += [(copy.children[table], table, recording.rows[table]) for table in MIRRORED if table != NOT_FOR_SPARK]
    assert_spark_agrees(cluster, logs, wanted)


def assert_spark_agrees(cluster, directory, wanted):
    """Spark reads each supervisor's table through its catalog, with the settings that `stoplog status` prints."""
    printed = {supervisor: printed_table("shop", cluster, supervisor.name) for supervisor, _, _ in wanted}
    newest = list(spark.VERSIONS)[-1]
    with closing(spark.Spark(directory, newest, list(printed.values()), ["-XX:TieredStopAtLevel=1"])) as engine:
        for supervisor, table, rows in wanted:
            found = engine.through_parquet(printed[supervisor], directory / supervisor.name)
            assert_equal(f"Spark, as {supervisor.name}", table, found, rows)
