"""The steps of an upgrade, and what a cluster says of its releases."""

from harness.cluster import Cluster, Coordinator
from harness.waiting import eventually

# The releases, as `Cluster.as_release` and `Process.start_as` take them.
OLD = "0.1.0"
NEW = None


def cluster_format(cluster: Cluster) -> int:
    return int(cluster.api.get("/v1/cluster")["format"])


def wait_releases(cluster: Cluster, old: set[str]) -> None:
    """Waits until the leader knows every node, and just those named as nodes of the old release."""

    def probe() -> bool:
        status = cluster.api.get("/v1/cluster")
        versions = {node["name"]: node["version"] for node in [*status["members"], *status["workers"]]}
        assert versions.keys() == {node.name for node in cluster.nodes()} and all(versions.values()), versions
        assert {name for name, version in versions.items() if version == OLD} == old, versions
        return True

    eventually(probe, f"just {sorted(old)} to run {OLD}")


def wait_replicated(cluster: Cluster, node: Coordinator) -> None:
    """Waits until the node has applied all that the leader has now."""
    applied = cluster.leader().api.metric("stoplog_raft_applied_index")
    node.wait_until(lambda: node.api.metric("stoplog_raft_applied_index") >= applied, f"to apply entry {applied}")


def make_leader(cluster: Cluster, node: Coordinator) -> int:
    """Returns the term in which it leads."""

    def transfer() -> int:
        reply = cluster.api.request("POST", "/v1/cluster/leader", {"name": node.name})
        assert reply.status == 200 and reply.body["leader"] == node.name, reply
        return int(reply.body["term"])

    return eventually(transfer, f"{node.name} to lead")


def restart_from_snapshot(cluster: Cluster, node: Coordinator, release: str | None, sender: Coordinator) -> None:
    """Keeps a node down until `sender` has purged entries that it lacks, so that only a snapshot brings it back.

    The cluster must be busy, and have a small `snapshot_every`.
    """

    def attempt() -> bool:
        assert node.terminate() == 0
        term = make_leader(cluster, sender)
        missed = sender.api.metric("stoplog_raft_last_index") + 1
        sender.wait_until(lambda: sender.api.metric("stoplog_raft_purged_index") > missed, f"to purge entry {missed}")
        node.start_as(release)
        wait_replicated(cluster, node)
        # After an election, another node may have sent it.
        return bool(cluster.api.get("/v1/cluster")["term"] == term)

    eventually(attempt, f"{sender.name} to send {node.name} a snapshot")
