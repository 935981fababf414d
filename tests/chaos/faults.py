"""The faults, and the seeded schedule that deals them out in rounds."""

import random
import resource
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from chaos.rig import SURVIVORS, Rig
from harness import Cut, KafkaCluster, KafkaServer, Proxy
from harness.process import Process

FAULTS_PER_ROUND = (4, 7)
START_SECONDS_MAX = 3.0
# From shorter than an election to longer than a worker's lease.
LASTING_SECONDS = (0.2, 6.0)

# A restart or a failover takes longer than a whole round of other faults, so they join only one deck in this many.
DECKS_PER_BROKER_FAULT = 5

BROKER = "kafka"


@contextmanager
def kill(rig: Rig, name: str) -> Iterator[None]:
    rig.nodes[name].kill()
    yield
    rig.nodes[name].start()


@contextmanager
def terminate(rig: Rig, name: str) -> Iterator[None]:
    rig.nodes[name].terminate()
    yield
    rig.nodes[name].start()


@contextmanager
def freeze(rig: Rig, name: str) -> Iterator[None]:
    rig.nodes[name].freeze()
    yield
    rig.nodes[name].wake()


@contextmanager
def fill_disk(rig: Rig, name: str) -> Iterator[None]:
    node = rig.nodes[name]
    limits = resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    if name in rig.cluster.coordinators:
        # One that cannot write its log stops, and may be doing so just now.
        node.restart()
    else:
        resource.prlimit(node.child.pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def restart_broker(rig: Rig, _: str) -> Iterator[None]:
    assert isinstance(rig.broker, KafkaServer)
    rig.broker.stop()
    yield
    rig.broker.start()


@contextmanager
def _lose_broker(rig: Rig, how: Callable[[Process], object], until_failover: bool = True) -> Iterator[None]:
    """One of three. The next may go only once this one has caught up, or acknowledged records could be lost."""
    brokers, number = rig.next_broker()
    broker = brokers.brokers[number]
    how(broker)
    if until_failover:
        brokers.wait_failed_over(number)
    yield
    broker.wake_or_start()
    brokers.wait_in_sync()


@contextmanager
def elect(rig: Rig, _: str) -> Iterator[None]:
    assert isinstance(rig.broker, KafkaCluster)
    rig.broker.elect_preferred()
    yield
    rig.broker.wait_in_sync()


@contextmanager
def _broken(proxies: Sequence[Proxy], how: Callable[[Proxy], None]) -> Iterator[None]:
    for proxy in proxies:
        how(proxy)
    yield
    for proxy in proxies:
        proxy.heal()


def _lose_replies(proxy: Proxy) -> None:
    proxy.cut_every_other(Cut.AFTER)


Inflict = Callable[[Rig, str], AbstractContextManager[None]]

KINDS: dict[str, Inflict] = {
    "kill": kill,
    "terminate": terminate,
    "freeze": freeze,
    "full disk": fill_disk,
    "link cut": lambda rig, name: _broken(rig.links[name], Proxy.refuse),
    "link stalled": lambda rig, name: _broken(rig.links[name], Proxy.hold),
    "link loses replies": lambda rig, name: _broken(rig.links[name], _lose_replies),
    "bucket cut": lambda rig, name: _broken([rig.buckets[name]], Proxy.refuse),
    "bucket stalled": lambda rig, name: _broken([rig.buckets[name]], Proxy.hold),
    "bucket loses replies": lambda rig, name: _broken([rig.buckets[name]], _lose_replies),
    "broker restart": restart_broker,
}

# With three brokers in place of one.
CLUSTER_KINDS: dict[str, Inflict] = KINDS | {
    "broker restart": lambda rig, _: _lose_broker(rig, Process.terminate),
    "broker kill": lambda rig, _: _lose_broker(rig, Process.kill),
    "broker freeze": lambda rig, _: _lose_broker(rig, Process.freeze),
    "broker pause": lambda rig, _: _lose_broker(rig, Process.freeze, until_failover=False),
    "broker election": elect,
}
QUICK_BROKER_KINDS = ("broker pause", "broker election")


def kinds_for(rig: Rig) -> dict[str, Inflict]:
    return CLUSTER_KINDS if isinstance(rig.broker, KafkaCluster) else KINDS


@dataclass(frozen=True)
class Fault:
    kind: str
    target: str
    # Seconds into the round.
    start: float
    seconds: float

    def inflict(self, rig: Rig) -> None:
        """Returns once it is healed."""
        time.sleep(self.start)
        with kinds_for(rig)[self.kind](rig, self.target):
            time.sleep(self.seconds)

    def __str__(self) -> str:
        return f"{self.kind} {self.target} {self.start:.1f}+{self.seconds:.1f}s"


def _is_on_broker(kind: str) -> bool:
    return kind.startswith("broker")


def _deck(draw: random.Random, all_kinds: Collection[str]) -> Iterator[str]:
    """Kinds from shuffled decks, so that even a short run meets every one."""
    while True:
        for number in range(DECKS_PER_BROKER_FAULT):
            kinds = [kind for kind in all_kinds if number == 0 or not _is_on_broker(kind) or kind in QUICK_BROKER_KINDS]
            kinds += ["kill", "kill", "freeze"] if number else []
            yield from draw.sample(kinds, len(kinds))


def _can_suffer(name: str, kind: str) -> bool:
    ends_it = kind in ("kill", "terminate") or (kind == "full disk" and name.startswith("c"))
    return (name == BROKER) == _is_on_broker(kind) and not (ends_it and name in SURVIVORS)


def rounds(seed: int, nodes: Sequence[str], kinds: Collection[str] = tuple(KINDS)) -> Iterator[list[Fault]]:
    """Sets of overlapping faults, each on a target of its own. They depend on the seed alone."""
    draw = random.Random(seed)
    deck = _deck(draw, kinds)
    kind = next(deck)
    while True:
        faults: list[Fault] = []
        free = [*nodes, BROKER]
        for _ in range(draw.randint(*FAULTS_PER_ROUND)):
            if targets := [name for name in free if _can_suffer(name, kind)]:
                target = draw.choice(targets)
                free.remove(target)
                faults.append(Fault(kind, target, draw.uniform(0, START_SECONDS_MAX), draw.uniform(*LASTING_SECONDS)))
                kind = next(deck)
        yield faults
