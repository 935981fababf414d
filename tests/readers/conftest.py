"""Fixtures. The tables are written once, and then one engine after another reads them all."""

import os
import subprocess
import time
from contextlib import ExitStack, chdir, closing

import pytest

from harness import Cluster, KafkaServer, certificates
from harness.minio import ACCESS_KEY, SECRET_KEY, MinioServer
from readers import lakes
from readers.engines import embedded, spark, trino
from readers.samples import BY_MEMBER, FLAT, LONG_PAGES, NESTED, RENAMED

SAMPLES = {
    "directory": [FLAT, NESTED, RENAMED, LONG_PAGES],
    "bucket": [FLAT, BY_MEMBER],
    "secured": [FLAT],
    "healed": [FLAT],
}
ENGINES = ["duckdb", "pyiceberg", "polars", "clickhouse", "trino", *(f"spark-{iceberg}" for iceberg in spark.VERSIONS)]

# Starts the virtual machine sooner, and leaves the machine's cores to the queries.
JAVA_QUICK_START = ["-XX:TieredStopAtLevel=1"]


@pytest.fixture(scope="session", autouse=True)
def environment():
    """The engines get credentials and nothing else, so all other settings must be among the printed ones."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith(("_proxy", "_ca_bundle")):
                patch.delenv(name)
        patch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("DO_NOT_TRACK", "true")
        patch.setenv("POLARS_ICEBERG_PLANNER", "pyiceberg")
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return certificates.issue(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def tables(tmp_path_factory, authority):
    """By lake and by name. Kafka is stopped once they are written, and their clusters go on serving them."""
    directory = tmp_path_factory.mktemp("lakes")
    with ExitStack() as stack:
        minio = stack.enter_context(MinioServer(directory / "minio")).minio
        clusters = {lake: stack.enter_context(Cluster(directory / lake)) for lake in SAMPLES}
        clusters["bucket"].use_bucket(minio.create_bucket())
        with KafkaServer(directory / "kafka") as server:
            for lake, cluster in clusters.items():
                write = lakes.write_and_heal if lake == "healed" else lakes.write
                write(cluster, server.kafka, SAMPLES[lake])
        lakes.secure(clusters["secured"], authority)
        yield {lake: lakes.tables_of(lake, cluster, SAMPLES[lake]) for lake, cluster in clusters.items()}


@pytest.fixture(scope="session")
def java_options(tmp_path_factory, authority):
    """With a trust store that holds the authority, as the printed settings ask."""
    store = tmp_path_factory.mktemp("java") / "trust.p12"
    command = ["keytool", "-importcert", "-noprompt", "-file", authority.ca, "-keystore", store]
    subprocess.run([*command, "-storepass", "changeit"], check=True, capture_output=True)
    return [*JAVA_QUICK_START, f"-Djavax.net.ssl.trustStore={store}", "-Djavax.net.ssl.trustStorePassword=changeit"]


@pytest.fixture(scope="session", params=ENGINES)
def engine(request, tmp_path_factory, tables, authority, java_options):
    directory = tmp_path_factory.mktemp(request.param)
    every_table = [table for lake in tables.values() for table in lake.values()]
    with ExitStack() as stack:
        match request.param.split("-"):
            case ["duckdb"]:
                yield embedded.DuckDB()
            case ["pyiceberg"]:
                yield embedded.PyIceberg()
            case ["polars"]:
                yield embedded.Polars()
            case ["clickhouse"]:
                stack.enter_context(chdir(tmp_path_factory.getbasetemp()))
                yield stack.enter_context(closing(embedded.ClickHouse(directory, authority.ca)))
            case ["trino"]:
                yield stack.enter_context(closing(trino.Trino(directory, every_table, java_options)))
            case ["spark", iceberg]:
                yield stack.enter_context(closing(spark.Spark(directory, iceberg, every_table, java_options)))
