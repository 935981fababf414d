"""The seeded schedule of faults, in rounds."""

import random
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from chaos.faults import KINDS, QUICK_BROKER_KINDS, kinds_for
from chaos.rig import SURVIVORS, Rig

FAULTS_PER_ROUND = (4, 7)
START_SECONDS_MAX = 3.0
# From shorter than an election to longer than a worker's lease.
LASTING_SECONDS = (0.2, 6.0)

# A restart or a failover takes longer than a whole round of other faults, so only one shuffle in this many has them.
SHUFFLES_PER_BROKER_FAULT = 5

BROKER = "kafka"
CATALOG = "catalog"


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


def _shuffled_kinds(draw: random.Random, all_kinds: Collection[str]) -> Iterator[str]:
    """One shuffle of the kinds after another, so that even a short run meets every one."""
    quick_kinds = [kind for kind in all_kinds if not _is_on_broker(kind) or kind in QUICK_BROKER_KINDS]
    usual_kinds = [*quick_kinds, "kill", "kill", "freeze"]
    while True:
        yield from draw.sample(list(all_kinds), len(all_kinds))
        for _ in range(SHUFFLES_PER_BROKER_FAULT - 1):
            yield from draw.sample(usual_kinds, len(usual_kinds))


def _can_target(name: str, kind: str) -> bool:
    ends_it = kind in ("kill", "terminate") or (kind == "full disk" and name.startswith("c"))
    is_its_sort = (name == BROKER) == _is_on_broker(kind) and (name == CATALOG) == kind.startswith(CATALOG)
    return is_its_sort and not (ends_it and name in SURVIVORS)


def rounds(seed: int, nodes: Sequence[str], kinds: Collection[str] = tuple(KINDS)) -> Iterator[list[Fault]]:
    """Sets of overlapping faults, each on a target of its own. They depend on the seed alone."""
    draw = random.Random(seed)
    upcoming = _shuffled_kinds(draw, kinds)
    kind = next(upcoming)
    while True:
        faults: list[Fault] = []
        free = [*nodes, BROKER, CATALOG]
        for _ in range(draw.randint(*FAULTS_PER_ROUND)):
            if targets := [name for name in free if _can_target(name, kind)]:
                target = draw.choice(targets)
                free.remove(target)
                faults.append(Fault(kind, target, draw.uniform(0, START_SECONDS_MAX), draw.uniform(*LASTING_SECONDS)))
                kind = next(upcoming)
        yield faults
