"""Coordinators come and go under load, and a sick or foreign one harms no other."""

import resource
import shutil

import pytest

from harness import eventually, free_address
from harness.api import send
from harness.archive import FORGETFUL, flip_bit, wait_trimmed, wipe
from harness.locations import binary
from harness.process import Process


@pytest.fixture
def loaded(cluster, new_topic):
    """A supervisor on three coordinators, fed for the length of the test and then checked."""
    cluster.start(coordinators=3, coordinator_config=FORGETFUL)
    topic = new_topic(partitions=2)
    supervisor = cluster.supervise(topic)
    with topic.feeding():
        supervisor.wait_progress()
        yield supervisor
        supervisor.wait_progress()
    supervisor.assert_exactly_once()
    cluster.cli("verify")


def members(cluster):
    return {member["name"]: member for member in cluster.api.get("/v1/cluster")["members"]}


def voters(cluster):
    return sorted(name for name, member in members(cluster).items() if member["voter"])


def refusal(cluster, *arguments):
    return cluster.cli("cluster", *arguments, status=1).stderr


def remove(cluster, node):
    cluster.cli("cluster", "remove", node.name)
    node.kill()


def test_leadership_goes_where_it_is_sent(cluster, loaded):
    reader = loaded.task()
    for node in [*cluster.followers(), cluster.leader()]:
        assert cluster.cli_json("cluster", "transfer-leader", node.name)["leader"] == node.name
        loaded.wait_progress()
    assert loaded.task().id == reader.id
    assert "no coordinator" in refusal(cluster, "transfer-leader", "c9")


def test_a_node_added_after_purging_serves_the_whole_history(cluster, loaded):
    early = cluster.api.events()
    for node in cluster.coordinators.values():
        wait_trimmed(node, len(early))
    new = cluster.add_coordinator(FORGETFUL)
    cluster.cli("cluster", "add", new.address)
    cluster.cli("cluster", "add", new.address)
    assert voters(cluster) == ["c1", "c2", "c3", "c4"]
    assert new.api.metric("stoplog_events_first_local") > len(early)

    new.restart()
    eventually(lambda: members(cluster)["c4"]["reachable"], "c4 to answer")
    assert cluster.cli_json("cluster", "transfer-leader", new.name)["leader"] == new.name
    assert new.api.events()[: len(early)] == early
    assert "replay to the live state" in cluster.cli("verify", server=new.address).stdout
    added = cluster.api.events("members-changed")[-1]
    assert (added["members"], added["actor"]) == (voters(cluster), "anonymous")


def test_the_leader_and_a_follower_are_removed_and_one_comes_back(cluster, loaded):
    leader, (follower, last) = cluster.leader(), cluster.followers()
    remove(cluster, leader)
    loaded.wait_progress()
    remove(cluster, follower)
    assert voters(cluster) == [last.name]
    loaded.wait_progress()
    assert "would break the quorum" in refusal(cluster, "remove", last.name)

    term = cluster.api.get("/v1/cluster")["term"]
    follower.start()
    loaded.wait_progress()
    cluster.cli("cluster", "add", follower.address)
    assert voters(cluster) == sorted([last.name, follower.name])
    assert cluster.api.get("/v1/cluster")["term"] == term


def test_a_removed_node_that_still_runs_answers_nothing_stale(cluster, loaded):
    removed = cluster.followers()[0]
    cluster.cli("cluster", "remove", removed.name)
    loaded.wait_progress()
    head = cluster.leader().api.get("/v1/state")["seq"]
    eventually(lambda: send(removed.address, "GET", "/ready").status == 503, "it to be unready")
    reply = send(removed.address, "GET", "/v1/state")
    assert reply.status == 503 or reply.body["seq"] >= head
    removed.kill()


def test_every_node_is_wiped_and_replaced_in_turn(cluster, loaded):
    for node in list(cluster.coordinators.values()):
        wipe(node)
        assert f"cluster remove {node.name}" in refusal(cluster, "add", node.address)
        assert node.api.get("/v1/node")["cluster"] is None
        cluster.cli("cluster", "remove", node.name)
        cluster.cli("cluster", "add", node.address)
        assert voters(cluster) == ["c1", "c2", "c3"]
        loaded.wait_progress()


def test_a_rolling_restart_loses_no_task(cluster, loaded):
    reader = loaded.task()
    for node in [*cluster.followers(), cluster.leader()]:
        assert node.terminate() == 0
        node.start()
        node.api.get("/ready")
        loaded.wait_progress()
    assert loaded.task().id == reader.id


def test_sigterm_always_ends_a_coordinator_cleanly(cluster):
    cluster.start(coordinators=3, workers=0)
    follower = cluster.followers()[0]
    # Closing the database races the end of the process, so one try shows little.
    for _ in range(15):
        follower.api.get("/ready")
        assert follower.terminate() == 0, follower.log()
        follower.start()


def test_status_shows_versions_and_replication_lag(cluster, loaded):
    version, slow = cluster.cli("--version").stdout.split()[-1], cluster.followers()[0]
    eventually(lambda: [each["version"] for each in members(cluster).values()] == [version] * 3, "three versions")
    slow.kill()
    eventually(lambda: (members(cluster)[slow.name]["lag"] or 0) >= 5, "lag")
    eventually(lambda: not members(cluster)[slow.name]["reachable"], "it to be unreachable")
    [line] = [line for line in cluster.cli("cluster", "status").stdout.splitlines() if slow.address in line]
    assert line.split()[2:5] == ["follower", "NO", "-"] and int(line.split()[5]) >= 5
    assert "cannot lead" in refusal(cluster, "transfer-leader", slow.name)
    slow.start()
    eventually(lambda: members(cluster)[slow.name]["lag"] == 0, "it to catch up")


def test_a_second_init_is_refused(cluster):
    cluster.start(workers=0)
    member, fresh = cluster.leader(), cluster.add_coordinator()
    before = member.api.get("/v1/cluster")["id"]
    for addresses in [[member.address], [fresh.address, member.address]]:
        assert "initialized once" in refusal(cluster, "init", "--warehouse", cluster.directory / "other", *addresses)
    assert fresh.api.get("/v1/node")["cluster"] is None
    assert cluster.cli_json("cluster", "add", fresh.address)["id"] == before


def test_a_node_of_another_cluster_is_refused(cluster):
    cluster.start(workers=0)
    ours, theirs = cluster.leader(), cluster.add_coordinator()
    cluster.cli("cluster", "init", "--warehouse", cluster.directory / "other", theirs.address)
    assert "another cluster" in cluster.cli("cluster", "add", theirs.address, server=ours.address, status=1).stderr
    for node in [ours, theirs]:
        assert [member["name"] for member in node.api.get("/v1/cluster")["members"]] == [node.name]


@pytest.mark.parametrize("coordinators", [1, 3])
def test_a_copied_data_directory_is_refused(cluster, coordinators):
    cluster.start(coordinators, workers=0)
    original = cluster.leader()
    original.terminate()
    copy = shutil.copytree(cluster.directory / original.name, cluster.directory / "copy")
    original.start()
    for name in ["c4", original.name]:
        config = cluster.write("copy.toml", {"name": name, "listen": free_address(), "data_dir": str(copy)})
        node = Process(f"copy-{name}", [binary(), "coordinator", "--config", config], cluster.directory)
        node.start()
        try:
            assert node.wait() == 1
        finally:
            node.kill()
        assert "copied directory" in node.log()
    assert len(voters(cluster)) == coordinators


def test_a_removal_that_would_break_the_quorum_is_refused(cluster):
    cluster.start(coordinators=3, workers=0)
    leader, (dead, alive) = cluster.leader(), cluster.followers()
    dead.kill()
    for node in [alive, leader]:
        assert "would break the quorum: 1 of the 2" in refusal(cluster, "remove", node.name)
    assert voters(cluster) == ["c1", "c2", "c3"]
    cluster.cli("cluster", "remove", dead.name)
    assert voters(cluster) == sorted([leader.name, alive.name])


@pytest.mark.parametrize("role", ["leader", "follower"])
def test_a_full_disk_stops_that_node_alone(cluster, loaded, role):
    node = cluster.leader() if role == "leader" else cluster.followers()[0]
    node.terminate()
    node.ignore_file_size_signal()
    node.start()
    node.api.get("/ready")
    if role == "leader":
        cluster.cli("cluster", "transfer-leader", node.name)
    room = node.log_path.stat().st_size + 8192
    resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE, (room, room))

    assert node.wait() == 1
    assert f"its disk at {cluster.directory / node.name} is full or failing" in node.log()
    loaded.wait_progress()
    node.start()
    eventually(lambda: members(cluster)[node.name]["lag"] == 0, "it to catch up")


@pytest.mark.parametrize("files", ["*.log", "*.sst", "MANIFEST-*", "CURRENT"])
def test_a_corrupt_disk_stops_that_node_alone(cluster, loaded, files):
    node = cluster.followers()[0]
    # A restart turns the write-ahead log into a table file.
    node.restart()
    applied = cluster.leader().api.metric("stoplog_raft_applied_index")
    node.wait_until(lambda: node.api.metric("stoplog_raft_applied_index") > applied + 3, "to apply more")
    node.terminate()
    path = max((cluster.directory / node.name / "log").glob(files), key=lambda path: path.stat().st_size)
    flip_bit(path, 12)

    Process.start(node)
    assert node.wait() == 1
    said = node.log()
    assert str(cluster.directory / node.name) in said and "corrupt" in said.lower()
    loaded.wait_progress()
    wipe(node)
    cluster.cli("cluster", "remove", node.name)
    cluster.cli("cluster", "add", node.address)
