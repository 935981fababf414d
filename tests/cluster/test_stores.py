"""A warehouse in Google Cloud Storage, against a mock, and in Azure, against Azurite."""

import json
import random
import re

import pytest

from harness import Message, reader
from harness.azurite import KEY, Azurite
from harness.gcs import Gcs
from harness.gcs_mock import HMAC_KEY_ID
from harness.lake import Lake, generated_rows


@pytest.fixture
def gcs(tmp_path):
    with Gcs(tmp_path / "gcs") as mock:
        yield mock


@pytest.fixture
def azure(tmp_path):
    with Azurite(tmp_path / "azurite") as server:
        yield server


@pytest.fixture(params=["gcs", pytest.param("azure", marks=pytest.mark.stores)])
def store(request, cluster):
    store = request.getfixturevalue(request.param)
    cluster.warehouse, cluster.env = store.url, store.env()
    return store


def printed(cluster, supervisor, engine):
    """The settings that `status` prints for an engine, with the test's secrets in place of the placeholders."""
    paragraphs = cluster.cli("status", supervisor.name).stdout.split("\n\n")
    text = next(paragraph for paragraph in paragraphs if paragraph.startswith(f"{engine}\n")).removeprefix(engine)
    return text.replace("HMAC_KEY_ID", HMAC_KEY_ID).replace("ACCOUNT_KEY", KEY)


def lake_of(cluster, supervisor, store):
    """PyIceberg with the printed settings. The token stands for the credentials in a reader's environment."""
    lake = Lake(cluster, supervisor)
    lake.properties = json.loads(re.search(r"\*\*(\{.*\})", printed(cluster, supervisor, "PyIceberg"))[1])
    del lake.properties["uri"]
    lake.properties |= {key: value for key, value in store.vended().items() if key.startswith("gcs.oauth2")}
    return lake


def test_a_cluster_lands_a_topic_there_across_a_failover(cluster, store, new_topic):
    cluster.start(coordinators=3, coordinator_config={"archive_every": "100ms"})
    topic = new_topic(partitions=2, rows=200)
    supervisor = cluster.supervise(topic)
    supervisor.wait(rows=200)
    cluster.fail_over()
    topic.fill(200)

    lake = lake_of(cluster, supervisor, store)
    assert lake.wait_current()["table"]["location"].startswith(f"{store.url}/tables/")
    for table in (lake.table(), lake.pointed()):
        reader.assert_same(generated_rows(table.scan().to_arrow()), topic.rows)
    # DuckDB reads Azure through the Data Lake API, which Azurite lacks.
    if isinstance(store, Gcs):
        with reader.connect(iceberg=True) as database:
            by_path = database.execute(printed(cluster, supervisor, "DuckDB")).to_arrow_table()
        reader.assert_same(generated_rows(by_path), topic.rows)
    cluster.cli("verify")
    assert cluster.cli_json("replay", "--from", store.url)["seq"] > 0


@pytest.mark.stores
def test_a_large_file_goes_there_in_parts(cluster, store, new_topic, seed):
    cluster.start(worker_config={"slots": 2, "memory": "512MiB"})
    topic, draw = new_topic(), random.Random(seed)
    values = [draw.randbytes(500_000) for _ in range(24)]
    topic.produce(map(Message, values))
    supervisor = cluster.supervise(topic, source={"format": "raw"}, table={"columns": None})
    lake = lake_of(cluster, supervisor, store)
    lake.wait_current()
    assert [row["value"] for row in lake.records()] == values


def test_a_node_that_finds_another_store_at_the_url_cannot_join(cluster, store, tmp_path):
    leader = cluster.start(workers=0).leader()
    with type(store)(tmp_path / "other") as other:
        worker = cluster.add_worker(env=other.env(), wait=False)
        assert worker.wait() == 1 and "is not the same place on every node" in worker.log()
        stranger = cluster.add_coordinator(env=other.env())
        refusal = cluster.cli("cluster", "add", stranger.address, server=leader.address, status=1).stderr
        assert "is not the same place on every node" in refusal


def test_a_missing_bucket_is_not_taken_for_an_empty_warehouse(cluster, store):
    node = cluster.add_coordinator()
    absent = store.url.replace("//lake", "//absent")
    refusal = cluster.cli("cluster", "init", "--warehouse", absent, node.address, status=1).stderr
    assert "NoSuchBucket" in refusal or "ContainerNotFound" in refusal
    assert refusal.count("absent") == 1


def test_gcs_without_its_precondition_is_refused(cluster, tmp_path):
    with Gcs(tmp_path / "gcs", ignores_conditions=True) as gcs:
        node = cluster.add_coordinator(env=gcs.env())
        refusal = cluster.cli("cluster", "init", "--warehouse", gcs.url, node.address, status=1).stderr
    assert "ignores conditional puts (`x-goog-if-generation-match: 0`)" in refusal


@pytest.mark.stores
def test_azure_takes_a_connection_string(cluster, azure, new_topic):
    cluster.warehouse, cluster.env = azure.url, {"AZURE_STORAGE_CONNECTION_STRING": azure.connection_string}
    cluster.start().supervise(new_topic(rows=10)).wait(rows=10)
    cluster.cli("verify")
    assert not any(KEY in node.log() for node in cluster.nodes())
