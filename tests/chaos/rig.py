"""Three coordinators and three workers, with a proxy on each link that a fault may cut."""

from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

from harness import Bucket, Cluster, KafkaCluster, KafkaServer, Proxy, free_address
from harness.kafka_cluster import BROKERS
from harness.process import Process

NODES = 3

# Never killed, so that a leak in them has the whole run to show.
SURVIVORS = ("c1", "w1")

# A run is to see archiving and log purging many times, and elections for its faults, not for a busy machine.
COORDINATOR = {"archive_every": "2s", "snapshot_every": 500, "election_timeout": "1s"}

# One Python process relays every connection, and would otherwise spend a small machine on waking up.
PROXY_WAKE_SECONDS = 0.25


class Rig:
    def __init__(self, stack: ExitStack, directory: Path, broker: KafkaServer | KafkaCluster, bucket: Bucket) -> None:
        self.broker = broker
        self._victims = cycle(BROKERS)
        # By node: a coordinator's way in from its peers, or a worker's ways out to the coordinators.
        self.links: dict[str, list[Proxy]] = {}
        # By node: its way to the bucket.
        self.buckets: dict[str, Proxy] = {}
        self.cluster = cluster = stack.enter_context(Cluster(directory))
        cluster.use_bucket(bucket)

        def proxy(target: str) -> Proxy:
            return stack.enter_context(Proxy(target, PROXY_WAKE_SECONDS))

        def bucket_env(name: str) -> dict[str, str]:
            self.buckets[name] = proxy(bucket.minio.address)
            return bucket.env(self.buckets[name].address)

        for name in (f"c{number + 1}" for number in range(NODES)):
            way_in = proxy(free_address())
            node = cluster.add_coordinator({**COORDINATOR, "advertise": way_in.address}, bucket_env(name))
            way_in.target, self.links[name] = node.address, [way_in]
        for name in (f"w{number + 1}" for number in range(NODES)):
            self.links[name] = [proxy(address) for address in cluster.addresses()]
            ways_out = [link.address for link in self.links[name]]
            cluster.add_worker({"coordinators": ways_out}, bucket_env(name), wait=False)
        self.nodes: dict[str, Process] = {node.name: node for node in cluster.nodes()}
        for process in self.nodes.values():
            process.ignore_file_size_signal()
            process.restart()
        cluster.cli(
            "cluster", "init", "--warehouse", bucket.url, *(self.links[c][0].address for c in cluster.coordinators)
        )
        for name in cluster.workers:
            cluster.wait_joined(name)

    def next_broker(self) -> tuple[KafkaCluster, int]:
        """The three brokers, and the one whose turn it is to suffer."""
        assert isinstance(self.broker, KafkaCluster)
        return self.broker, next(self._victims)
