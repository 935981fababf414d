"""The faults, and the seeded schedule that deals them out in rounds."""

import random
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from chaos.rig import SURVIVORS, Rig
from harness import Cut, Proxy

FAULTS_PER_ROUND = (4, 7)
START_SECONDS_MAX = 3.0
# From shorter than an election to longer than a worker's lease.
LASTING_SECONDS = (0.2, 6.0)

# A restart takes the JVM longer than a whole round of other faults, so it joins only one deck in this many.
DECKS_PER_BROKER_RESTART = 5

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
    rig.broker.stop()
    yield
    rig.broker.start()


@contextmanager
def _broken(proxies: Sequence[Proxy], how: Callable[[Proxy], None]) -> Iterator[None]:
    for proxy in proxies:
        how(proxy)
    yield
    for proxy in proxies:
        proxy.heal()


def _lose_replies(proxy: Proxy) -> None:
    proxy.cut_every_other(Cut.AFTER)


KINDS: dict[str, Callable[[Rig, str], AbstractContextManager[None]]] = {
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
        with KINDS[self.kind](rig, self.target):
            time.sleep(self.seconds)

    def __str__(self) -> str:
        return f"{self.kind} {self.target} {self.start:.1f}+{self.seconds:.1f}s"


def _deck(draw: random.Random) -> Iterator[str]:
    """Kinds from shuffled decks, so that even a short run meets every one."""
    while True:
        for number in range(DECKS_PER_BROKER_RESTART):
            kinds = [kind for kind in KINDS if number == 0 or kind != "broker restart"]
            kinds += ["kill", "kill", "freeze"] if number else []
            yield from draw.sample(kinds, len(kinds))


def _can_suffer(name: str, kind: str) -> bool:
    ends_it = kind in ("kill", "terminate") or (kind == "full disk" and name.startswith("c"))
    return (name == BROKER) == (kind == "broker restart") and not (ends_it and name in SURVIVORS)


def rounds(seed: int, nodes: Sequence[str]) -> Iterator[list[Fault]]:
    """Sets of overlapping faults, each on a target of its own. They depend on the seed alone."""
    draw = random.Random(seed)
    deck = _deck(draw)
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
