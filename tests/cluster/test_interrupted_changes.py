"""The next leader finishes what the last one left half done."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from pyarrow.fs import FileSelector

from harness import Cut, eventually, free_address
from harness.api import send
from harness.faults import wait_problem
from harness.lake import Lake


@pytest.fixture
def add_behind_proxy(cluster, new_proxy):
    """Starts a coordinator that its peers reach through a proxy, and returns both."""

    def add():
        proxy = new_proxy(free_address())
        node = cluster.add_coordinator({"advertise": proxy.address})
        proxy.target = node.address
        return node, proxy

    return add


@contextmanager
def dying_during(leader, method, path, body=None):
    """Sends the leader a request that nobody repeats, and kills it at the end of the block, before it has answered."""
    with ThreadPoolExecutor(1) as pool:
        reply = pool.submit(send, leader.address, method, path, body)
        try:
            yield
        finally:
            leader.kill()
        with pytest.raises(OSError):
            print(reply.result())


def seats(cluster):
    """Whether each member votes."""
    return {member["name"]: member["voter"] for member in cluster.api.get("/v1/cluster")["members"]}


def wait_voters(cluster, names):
    eventually(lambda: seats(cluster) == dict.fromkeys(names, True), f"the voters to be {names}")
    eventually(lambda: cluster.api.events("members-changed")[-1]["members"] == names, "the change to be in the log")


def test_a_learner_whose_leader_died_becomes_a_voter(cluster, add_behind_proxy):
    cluster.start(coordinators=3, workers=0)
    leader = cluster.leader()
    _, proxy = add_behind_proxy()
    proxy.hold_from("POST /internal/peer")
    with dying_during(leader, "POST", "/v1/cluster/members", {"address": proxy.address}):
        eventually(lambda: seats(cluster).get("c4") is False, "c4 to be a learner")
    proxy.heal()
    wait_voters(cluster, ["c1", "c2", "c3", "c4"])


def test_a_removal_whose_leader_died_is_finished(cluster, add_behind_proxy):
    proxies = dict(add_behind_proxy() for _ in range(4))
    cluster.init()
    wait_voters(cluster, ["c1", "c2", "c3", "c4"])
    leader, followers = cluster.leader(), cluster.followers()
    removed = followers[0]
    # The followers store the first of the change's two steps, which lists every address. The leader never hears so.
    for node in followers:
        proxies[node].cut(Cut.AFTER, containing=proxies[leader].address, times=sys.maxsize)
    with dying_during(leader, "DELETE", f"/v1/cluster/members/{removed.name}"):
        eventually(lambda: all(proxies[node].cuts for node in followers), "the first step to be stored")
    for proxy in proxies.values():
        proxy.heal()
    wait_voters(cluster, sorted(set(cluster.coordinators) - {removed.name}))

    # Two of the three that remain are a quorum; two of the former four were none.
    removed.kill()
    cluster.cli("cluster", "remove", leader.name)
    wait_voters(cluster, sorted(node.name for node in followers[1:]))


def files_in(bucket, url):
    found = bucket.minio.filesystem().get_file_info(FileSelector(url.removeprefix("s3://")))
    return {f"s3://{file.path}" for file in found}


def test_a_deleted_supervisors_table_gets_its_rows_and_loses_its_garbage(cluster, bucket, s3_proxy, new_topic):
    cluster.use_bucket(bucket, through=s3_proxy.address)
    cluster.start(coordinator_config={"archive_every": "100ms"})
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic, table={"keep_snapshots": "1s", "delete_after": "1s"})
    lake = Lake(cluster, supervisor)
    lake.wait_current()

    s3_proxy.deny("PUT .*/metadata/")
    while not supervisor.events("compacted"):
        topic.fill(10)
        supervisor.wait_caught_up()
    problem = wait_problem(cluster, supervisor, "AccessDenied")
    assert problem["node"] == "c1" and "credentials" in problem["help"]
    assert "does not show all of them yet" in cluster.cli("supervisor", "delete", supervisor.name).stdout
    cluster.leader().restart()
    eventually(lambda: "AccessDenied" in cluster.cli("supervisor", "deleted").stdout, "the cause to be listed")
    assert lake.pointed().scan().to_arrow().num_rows == 10
    written = files_in(bucket, f"{lake.location}/data")

    s3_proxy.heal()
    eventually(lambda: cluster.api.get("/v1/deleted-supervisors")[0]["table"]["behind"] == 0, "the projection")
    eventually(lambda: files_in(bucket, f"{lake.location}/data") < written, "a sweep")

    def has_no_garbage():
        used = {task.file.file_path for task in lake.pointed().scan().plan_files()}
        assert files_in(bucket, f"{lake.location}/data") == used
        return sum(path.endswith(".list.avro") for path in files_in(bucket, f"{lake.location}/metadata")) == 1

    eventually(has_no_garbage, "the garbage to go")
    lake.assert_pointer_shows(topic.rows)
    cluster.cli("verify")
