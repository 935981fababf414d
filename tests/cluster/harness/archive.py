"""The event archive, and ways to lose or damage what a cluster has stored."""

import shutil
import subprocess
from pathlib import Path

from harness.cluster import Cluster, Coordinator
from harness.waiting import eventually

# A coordinator's config under which it archives, trims and purges within a short test.
FORGETFUL = {"archive_every": "100ms", "snapshot_every": 10}


def wait_archived(cluster: Cluster) -> int:
    """Waits until every event so far is in the archive, and returns the last one's number."""
    head = int(cluster.api.get("/v1/cluster")["head"]["seq"])
    eventually(lambda: cluster.api.get("/v1/cluster")["archived"] >= head, f"event {head} to be archived")
    return head


def wait_trimmed(node: Coordinator, through: int) -> None:
    """Waits until the node has purged Raft entries, and holds no event up to `through`."""
    node.wait_until(lambda: node.api.metric("stoplog_events_first_local") > through, f"to trim event {through}")
    node.wait_until(lambda: node.api.metric("stoplog_raft_purged_index") > 0, "to purge its Raft log")


def chunks(cluster: Cluster) -> list[Path]:
    """The archive's files, oldest first, where the warehouse is a directory."""
    return sorted(Path(cluster.warehouse).glob("events/*/*.zst"))


def wipe(*nodes: Coordinator) -> None:
    """Kills the nodes, and starts them again with empty disks."""
    for node in nodes:
        node.kill()
    for node in nodes:
        shutil.rmtree(node.directory / node.name)
        node.start()


def flip_bit(path: Path, position: int) -> None:
    """Doing it again repairs the file."""
    content = bytearray(path.read_bytes())
    content[position] ^= 0x10
    path.write_bytes(content)


def restore(cluster: Cluster, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Restores the coordinators from the archive, and checks the exit status of the command."""
    return cluster.cli("cluster", "restore", "--warehouse", cluster.warehouse, *cluster.addresses(), status=status)
