"""The other tests mean something only if the servers are real, the faults happen and the check can fail."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import AdminClient

from harness import Cut, eventually, reader
from harness.api import send
from harness.kafka import MECHANISMS
from harness.records import generate
from harness.topic import COMPACTED


def table_of(rows):
    table = pa.Table.from_pylist([{"_partition": p, "_offset": o, **row._asdict()} for (p, o), row in rows])
    return table.set_column(3, "time", table["time"].cast(pa.timestamp("us", "UTC")))


def test_the_check_finds_lost_duplicated_unexpected_and_changed_rows(tmp_path, seed):
    rows = list(zip([(0, offset) for offset in range(20)], generate(seed), strict=False))
    expected, path = dict(rows[:19]), str(tmp_path / "rows.parquet")
    pq.write_table(table_of(rows[:19]), path)
    reader.assert_exactly_once([path], expected)

    pq.write_table(table_of([(rows[1][0], rows[0][1]), rows[2], *rows[2:]]), path)
    with pytest.raises(AssertionError, match=r"1 lost.*1 duplicated.*1 unexpected.*1 changed"):
        reader.assert_exactly_once([path], expected)


def test_duckdb_reads_a_bucket_and_has_its_iceberg_extension(bucket):
    pq.write_table(pa.table({"n": [1, 2]}), f"{bucket.name}/warehouse/n.parquet", filesystem=bucket.minio.filesystem())
    assert reader.query([f"{bucket.url}/n.parquet"], "SELECT sum(n) FROM segments", bucket) == [(3,)]
    with reader.connect(bucket, iceberg=True) as database:
        functions = database.execute("SELECT function_name FROM duckdb_functions()").fetchall()
    assert {("iceberg_scan",), ("read_avro",)} <= set(functions)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_secure_listener_accepts_each_mechanism(kafka, mechanism):
    admin = AdminClient({"bootstrap.servers": kafka.secure_brokers, **kafka.secure_properties(mechanism)})
    [broker] = admin.list_topics(timeout=60).brokers.values()
    assert f"{broker.host}:{broker.port}" == kafka.secure_brokers


def test_a_topic_remembers_what_a_consumer_finds(new_topic):
    topic = new_topic(partitions=2, rows=10)
    topic.transact(10, commit=False)
    topic.transact(10)
    topic.add_partitions(1)
    topic.fill(3)
    assert topic.ends() == {"0": 18, "1": 18, "2": 1}
    assert topic.surviving() == topic.rows.keys()

    topic.delete_records(0, before=3)
    assert topic.surviving() == topic.between({"0": 3}).keys()

    topic.recreate()
    assert topic.fill(3) == [(0, 0), (1, 0), (2, 0)]


def test_the_broker_compacts(new_topic):
    topic = new_topic(config=COMPACTED)
    topic.compact(superseded=[0, 2], rows=4)
    assert sorted(topic.surviving()) == [(0, 1), (0, 3), (0, 4), (0, 5), (0, 6)]


def test_kafkas_own_tool_reports_group_lag(kafka, new_topic):
    topic = new_topic(rows=10)
    consumer = Consumer({**kafka.client_config(), "group.id": topic.name})
    consumer.commit(offsets=[TopicPartition(topic.name, 0, 3)], asynchronous=False)
    consumer.close()
    assert kafka.group_lag(topic.name) == {0: 7}


@pytest.mark.parametrize("when", Cut, ids=lambda when: when.name)
def test_the_proxy_cuts_refuses_and_heals(minio, new_proxy, when):
    proxy = new_proxy(minio.address)

    def health():
        return send(proxy.address, "GET", "/minio/health/live").status

    proxy.cut(when)
    with pytest.raises(ConnectionError):
        health()
    assert (health(), proxy.cuts) == (200, {"GET /minio/health/live": 1})

    proxy.refuse()
    with pytest.raises(ConnectionError):
        health()
    proxy.heal()
    assert eventually(health, "an answer") == 200
