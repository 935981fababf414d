"""What the `stoplog` command prints about a supervisor, parsed."""

from typing import Any

from harness.cluster import Cluster
from harness.supervisor import Supervisor


def explain(cluster: Cluster, supervisor: Supervisor, offset: int) -> Any:
    """What `stoplog explain` says of this offset of partition 0."""
    return cluster.cli_json("explain", supervisor.name, "--partition", "0", "--offset", str(offset))


def printed_settings(cluster: Cluster, supervisor: Supervisor) -> dict[str, list[str]]:
    """The lines that `stoplog status` prints for each engine."""
    paragraphs = [paragraph.splitlines() for paragraph in cluster.cli("status", supervisor.name).stdout.split("\n\n")]
    return {lines[0]: [line.strip() for line in lines[1:]] for lines in paragraphs}
