"""A warehouse that cannot keep the promises is refused before anything is written to it."""

from contextlib import contextmanager

import pytest

from harness import eventually
from harness.minio import MinioServer

NOT_THE_SAME = "is not the same place on every node"


@pytest.fixture(scope="module")
def other_minio(tmp_path_factory):
    with MinioServer(tmp_path_factory.mktemp("minio")) as server:
        yield server.minio


@pytest.fixture(params=["directory", "bucket"])
def elsewhere(request, cluster, tmp_path):
    """Nodes that are started in `with elsewhere():` find another place at the warehouse's path."""
    directory, env = tmp_path / "elsewhere", {}
    directory.mkdir()
    if request.param == "directory":
        # Each process finds its own working directory there.
        cluster.warehouse = "/proc/self/cwd/warehouse"
    else:
        bucket, other = request.getfixturevalue("bucket"), request.getfixturevalue("other_minio")
        other.filesystem().create_dir(bucket.name)
        cluster.use_bucket(bucket)
        env = bucket.env(through=other.address)

    @contextmanager
    def moved():
        home = cluster.directory, cluster.env
        cluster.directory, cluster.env = directory, env
        yield
        cluster.directory, cluster.env = home

    return moved


def test_a_node_with_another_warehouse_at_the_same_path_cannot_join(cluster, elsewhere, new_topic):
    cluster.start(workers=0)
    leader = cluster.leader()
    supervisor = cluster.supervise(new_topic(rows=10))

    with elsewhere():
        worker = cluster.add_worker(wait=False)
    assert worker.wait() == 1
    assert NOT_THE_SAME in worker.log() and cluster.warehouse in worker.log()
    assert cluster.api.events("worker-joined") == []

    with elsewhere():
        stranger = cluster.add_coordinator()
    refusal = cluster.cli("cluster", "add", stranger.address, server=leader.address, status=1).stderr
    assert NOT_THE_SAME in refusal and stranger.name in refusal
    assert stranger.api.get("/v1/node")["cluster"] is None
    stranger.kill()

    cluster.add_worker({"coordinators": [leader.address]})
    supervisor.wait(rows=10)
    assert [member["name"] for member in cluster.api.get("/v1/cluster")["members"]] == [leader.name]
    cluster.cli("verify")


def test_coordinators_with_different_warehouses_cannot_found_a_cluster(cluster, elsewhere):
    first = cluster.add_coordinator()
    with elsewhere():
        stranger = cluster.add_coordinator()
    refusal = cluster.cli("cluster", "init", "--warehouse", cluster.warehouse, *cluster.addresses(), status=1).stderr
    assert NOT_THE_SAME in refusal and stranger.name in refusal
    assert [node.api.get("/v1/node")["cluster"] for node in (first, stranger)] == [None, None]

    stranger.kill()
    cluster.init()
    assert cluster.leader() is first


def test_a_store_that_ignores_conditional_puts_is_refused(cluster, bucket, s3_proxy):
    cluster.use_bucket(bucket, through=s3_proxy.address)
    node = cluster.add_coordinator()
    s3_proxy.ignores_conditions = True
    refusal = cluster.cli("cluster", "init", "--warehouse", bucket.url, node.address, status=1).stderr
    assert "ignores conditional puts" in refusal and bucket.url in refusal
    assert node.api.get("/v1/node")["cluster"] is None

    s3_proxy.ignores_conditions = False
    cluster.init()
    assert cluster.leader() is node


def test_a_node_whose_way_to_the_store_loses_the_condition_is_kept_out(cluster, bucket, s3_proxy):
    cluster.use_bucket(bucket)
    leader = cluster.start(workers=0).leader()
    s3_proxy.ignores_conditions = True
    careless = bucket.env(through=s3_proxy.address)

    cluster.add_worker(env=careless)
    assert "ignores conditional puts" in cluster.api.get("/v1/cluster")["workers"][0]["fault"]
    stranger = cluster.add_coordinator(env=careless)
    refusal = cluster.cli("cluster", "add", stranger.address, server=leader.address, status=1).stderr
    assert "ignores conditional puts" in refusal and stranger.name in refusal

    s3_proxy.ignores_conditions = False
    cluster.cli("cluster", "add", stranger.address, server=leader.address)
    eventually(lambda: not cluster.api.get("/v1/cluster")["workers"][0].get("fault"), "the worker to recover")
