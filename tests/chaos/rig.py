"""Three coordinators and three workers, with a proxy on each link that a fault may cut."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from harness import Bucket, Cluster, KafkaCluster, KafkaServer, Proxy, free_address
from harness.catalog_server import Catalog
from harness.kafka_cluster import BROKERS
from harness.outside import Outside
from harness.process import Process

NODES = 3

# Never killed, so that a leak in them has the whole run to show.
SURVIVORS = ("c1", "w1")

# A run is to see archiving and log purging many times, and elections for its faults, not for a busy machine.
COORDINATOR = {"archive_every": "2s", "snapshot_every": 500, "election_timeout": "1s"}

# One Python process relays every connection, and would otherwise spend a small machine on waking up.
PROXY_WAKE_SECONDS = 0.25


@dataclass(frozen=True)
class Servers:
    """What a run needs besides Stoplog."""

    broker: KafkaServer | KafkaCluster
    bucket: Bucket
    catalog: Catalog


class Rig:
    def __init__(self, stack: ExitStack, directory: Path, servers: Servers) -> None:
        self.broker = servers.broker
        self.bucket = bucket = servers.bucket
        self.outside = stack.enter_context(Outside(servers.catalog, f"s3://{bucket.name}/lake", bucket))
        self._victims = cycle(BROKERS)
        # By node: a coordinator's way in from its peers, or a worker's ways out to the coordinators.
        self.links: dict[str, list[Proxy]] = {}
        # By node: its way to the bucket.
        self.buckets: dict[str, Proxy] = {}
        self._stack = stack
        self.cluster = stack.enter_context(Cluster(directory))
        self.cluster.use_bucket(bucket)
        for number in range(1, NODES + 1):
            self._add_coordinator(f"c{number}")
        for number in range(1, NODES + 1):
            self._add_worker(f"w{number}")
        self.nodes: dict[str, Process] = {node.name: node for node in self.cluster.nodes()}
        for process in self.nodes.values():
            process.ignore_file_size_signal()
            process.restart()
        advertised = [self.links[name][0].address for name in self.cluster.coordinators]
        self.cluster.cli("cluster", "init", "--warehouse", bucket.url, *advertised)
        for name in self.cluster.workers:
            self.cluster.wait_joined(name)

    def next_broker(self) -> tuple[KafkaCluster, int]:
        """The three brokers, and the one that the next fault is for."""
        assert isinstance(self.broker, KafkaCluster)
        return self.broker, next(self._victims)

    def _add_coordinator(self, name: str) -> None:
        # Its own address is known only once it has been added.
        way_in = self._proxy(free_address())
        config = {**COORDINATOR, **self.outside.config(), "advertise": way_in.address}
        node = self.cluster.add_coordinator(config, self._bucket_env(name))
        way_in.target = node.address
        self.links[name] = [way_in]

    def _add_worker(self, name: str) -> None:
        self.links[name] = [self._proxy(address) for address in self.cluster.addresses()]
        ways_out = [link.address for link in self.links[name]]
        self.cluster.add_worker({**self.outside.config(), "coordinators": ways_out}, self._bucket_env(name), wait=False)

    def _bucket_env(self, name: str) -> dict[str, str]:
        """Gives the node a proxy of its own to the bucket."""
        self.buckets[name] = self._proxy(self.bucket.minio.address)
        return self.bucket.env(self.buckets[name].address)

    def _proxy(self, target: str) -> Proxy:
        return self._stack.enter_context(Proxy(target, PROXY_WAKE_SECONDS))
