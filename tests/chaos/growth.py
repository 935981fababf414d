"""Samples the memory, threads and file descriptors of processes, and checks that they level off."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from harness.process import Process

STEP_SECONDS = 2.0

# A shorter run is all warm-up, so its figures are shown and not judged.
JUDGED_SECONDS_MIN = 600

# What the last quarter's median may exceed the second quarter's peak by.
SLACK = {"MiB": 8, "threads": 2, "descriptors": 4}


def _measure(pid: int) -> dict[str, float]:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {
        "MiB": int(status["RssAnon"].split()[0]) / 1024,
        "threads": int(status["Threads"]),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def quarters(samples: Sequence[float]) -> list[Sequence[float]]:
    return [samples[len(samples) * number // 4 : len(samples) * (number + 1) // 4] for number in range(4)]


def grows(samples: Sequence[float], slack: float) -> bool:
    _, second, _, last = quarters(samples)
    return median(last) > max(second) + slack


class Growth:
    def __init__(self, processes: Sequence[Process], record: Path) -> None:
        self._processes, self._record = processes, record
        self._samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._start = time.monotonic()

    def step(self) -> None:
        with self._record.open("a") as record:
            for process in self._processes:
                for unit, value in _measure(process.child.pid).items():
                    self._samples[process.name, unit].append(value)
                    record.write(f"{time.monotonic() - self._start:.0f},{process.name},{unit},{value:.1f}\n")

    def figures(self) -> dict[str, str]:
        figures = {}
        for (name, unit), samples in self._samples.items():
            by_quarter = [f"{median(quarter):.0f} ({max(quarter):.0f})" for quarter in quarters(samples) if quarter]
            figures[f"{name} {unit}, median (peak) by quarter"] = ", ".join(by_quarter)
        return figures

    def problems(self) -> list[str]:
        if time.monotonic() - self._start < JUDGED_SECONDS_MIN:
            return []
        return [
            f"growth: {name} has ever more {unit}"
            for (name, unit), samples in self._samples.items()
            if grows(samples, SLACK[unit])
        ]
