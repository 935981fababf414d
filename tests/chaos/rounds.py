"""Rounds of faults, with a check for recovery after each."""

import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import Executor
from itertools import cycle
from statistics import median

from chaos import faults, schedule
from chaos.load import Load
from chaos.report import Report
from chaos.rig import Rig

STALL_SECONDS = 90
POLL_SECONDS = 0.5


def inflict(rig: Rig, loads: Sequence[Load], pool: Executor, seed: int, seconds: float, report: Report) -> None:
    """A stall raises."""
    start, recoveries = time.monotonic(), []
    kinds = faults.kinds_for(rig)
    rounds = schedule.rounds(seed, list(rig.nodes), kinds)
    leaders = cycle(rig.cluster.coordinators)
    on_leader: Counter[str] = Counter()
    while time.monotonic() - start < seconds or report.faults.keys() != kinds.keys():
        this_round = next(rounds)
        # Left alone, the lead would settle on the coordinator that is never killed. A refusal only leaves it there.
        rig.cluster.cli("cluster", "transfer-leader", next(leaders), status=None)
        leader = rig.cluster.leader().name
        on_leader.update(fault.kind for fault in this_round if fault.target == leader)
        print(f"{time.monotonic() - start:5.0f}s  leader {leader}:", *this_round, sep=" | ", flush=True)
        for healed in [pool.submit(fault.inflict, rig) for fault in this_round]:
            healed.result()
        report.faults.update(fault.kind for fault in this_round)
        recoveries.append(max(pool.map(lambda load: _recover(rig, load), loads)))
        print(f"        recovered in {recoveries[-1]:.1f}s", flush=True)
    report.figures["faults on the leader"] = dict(on_leader)
    report.figures["rounds"] = f"{len(recoveries)} in {time.monotonic() - start:.0f} s"
    report.figures["recovery"] = f"median {median(recoveries):.1f} s, longest {max(recoveries):.1f} s"


def _recover(rig: Rig, load: Load) -> float:
    """Seconds until, on every partition, a record that was acknowledged after the healing is in the Iceberg table."""
    start, ends = time.monotonic(), load.ends()
    projections: set[int] = set()
    while True:
        for node in rig.nodes.values():
            assert node.running, f"{node.name} exited by itself with {node.child.returncode}:\n{node.log()[-2000:]}"
        status = load.supervisor.status()
        if all(status["cursor"].get(str(partition), 0) > end for partition, end in enumerate(ends)):
            # The next projection may have begun before the cursors got there. The one after it has not.
            projections.add(status["table"]["projected"])
            if status["table"]["behind"] == 0 or len(projections) > 2:
                return time.monotonic() - start
        assert time.monotonic() - start < STALL_SECONDS, f"stall: not past {ends} after {STALL_SECONDS} s: {status}"
        time.sleep(POLL_SECONDS)
