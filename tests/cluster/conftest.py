"""Fixtures. A run has one Kafka, MinIO and catalog; each test has topics, buckets and namespaces of its own."""

import json
import os
import random
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from harness import Cluster, Kafka, KafkaServer, Minio, Proxy, Topic
from harness.browser import chromium
from harness.catalog_server import Catalog, CatalogServer
from harness.console import Visitor
from harness.family import Family
from harness.minio import MinioServer
from harness.outside import Outside
from harness.probe import Probe
from harness.s3_proxy import S3Proxy

LOG_LINES_SHOWN = 60

# Keeps the S3 clients in this process from looking for cloud credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def shared(server_type, config, *arguments):
    """The description of the server that the environment names, or else of one started for this run."""
    if not os.environ.get(server_type.VARIABLE):
        stack = ExitStack()
        config.add_cleanup(stack.close)
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stoplog-")))
        description = directory / "description.json"
        description.write_text(stack.enter_context(server_type(directory, *arguments)).describe())
        os.environ[server_type.VARIABLE] = str(description)
    return json.loads(Path(os.environ[server_type.VARIABLE]).read_text())


def shared_catalog(config):
    minio = None
    # Without MinIO, only the tests that need it fail.
    with suppress(FileNotFoundError):
        minio = Minio(**shared(MinioServer, config))
    return Catalog(**shared(CatalogServer, config, minio))


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session):
    """Starts the servers ahead of xdist's workers, which inherit their descriptions."""
    if session.config.getoption("numprocesses") and not session.config.getoption("collectonly"):
        shared(KafkaServer, session.config)
        shared_catalog(session.config)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    directory = (getattr(item, "funcargs", None) or {}).get("tmp_path")
    if report.failed and directory:
        for log in sorted(directory.glob("*/*.log")):
            lines = log.read_text(errors="replace").splitlines()
            report.sections.append((str(log), "\n".join(lines[-LOG_LINES_SHOWN:])))
    return report


@pytest.fixture(scope="session")
def kafka(pytestconfig):
    return Kafka(**shared(KafkaServer, pytestconfig))


@pytest.fixture
def private_kafka(tmp_path):
    """A broker that the test may stop and start. It takes several seconds to make."""
    with KafkaServer(tmp_path / "kafka") as server:
        yield server


@pytest.fixture(scope="session")
def minio(pytestconfig):
    return Minio(**shared(MinioServer, pytestconfig))


@pytest.fixture
def bucket(minio):
    return minio.create_bucket()


@pytest.fixture
def s3_proxy(minio):
    with S3Proxy(minio) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def catalog(pytestconfig):
    return shared_catalog(pytestconfig)


@pytest.fixture
def outside(catalog, tmp_path):
    """An outside catalog whose new tables lie in a directory."""
    with Outside(catalog, (tmp_path / "lake").as_uri()) as outside:
        yield outside


@pytest.fixture
def outside_in_bucket(catalog, minio):
    """The same, in a bucket that is not the cluster's."""
    bucket = minio.create_bucket()
    with Outside(catalog, f"s3://{bucket.name}/lake", bucket) as outside:
        yield outside


@pytest.fixture
def seed():
    seed = int(os.environ.get("STOPLOG_TEST_SEED") or random.randrange(2**32))
    print(f"STOPLOG_TEST_SEED={seed}")
    return seed


@pytest.fixture
def new_topic(kafka, seed):
    """`new_topic(partitions, rows, config)` makes a topic with that many generated rows."""
    topics = []

    def make(partitions=1, rows=0, config=None, create=True):
        topic = Topic(kafka, seed + len(topics), partitions, config)
        topics.append(topic)
        if create:
            topic.create()
        if rows:
            topic.fill(rows)
        return topic

    yield make
    for topic in topics:
        if topic.exists:
            topic.delete()


@pytest.fixture
def family(kafka, seed):
    """Topics for a pattern to match."""
    family = Family(kafka, seed)
    yield family
    family.delete()


@pytest.fixture
def cluster(tmp_path, new_topic):
    """A cluster with nothing started. It depends on `new_topic` so as to end before its topics do."""
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster


@pytest.fixture
def standalone(cluster):
    """A cluster that is one running `stoplog standalone`."""
    cluster.standalone()
    return cluster


@pytest.fixture
def new_proxy():
    """`new_proxy(address)` starts a proxy in front of that address."""
    with ExitStack() as stack:
        yield lambda target: stack.enter_context(Proxy(target))


@pytest.fixture
def probe():
    with Probe() as probe:
        yield probe


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """`visit(cluster, route)` opens the console. An exception or a breach of the policy in it fails the test."""
    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        visitor = Visitor(context.new_page())
        yield visitor
    assert visitor.faults == []
