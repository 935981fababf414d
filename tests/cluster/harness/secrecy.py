"""Checks that a cluster shows no secret."""

import json
from collections.abc import Collection

from harness.cluster import Cluster
from harness.supervisor import Supervisor


def shown(cluster: Cluster, supervisor: Supervisor) -> str:
    """All that an operator or a reader of the logs can see now."""
    texts = [node.log() for node in cluster.nodes()]
    texts += [json.dumps(cluster.api.get(path)) for path in (supervisor.path, "/v1/state", "/v1/cluster", "/metrics")]
    texts += [json.dumps(cluster.api.events()), cluster.cli("status", supervisor.name, status=None).stdout]
    return "\n".join(texts)


def assert_hidden(secrets: Collection[str], text: str) -> None:
    leaks = [line for line in text.splitlines() if any(secret in line for secret in secrets)]
    assert secrets and not leaks, (secrets, leaks)
