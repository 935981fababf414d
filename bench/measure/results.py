"""The figures of all runs so far, in one JSON file. A new measurement replaces the one of the same name."""

import fcntl
import json
import os
import platform
import re
import statistics
import sys
from dataclasses import asdict, dataclass
from pathlib import Path


@dataclass(frozen=True)
class Figure:
    samples: list[float]
    machine: str

    @property
    def median(self) -> float:
        return statistics.median(self.samples)


class NotMeasured(KeyError):
    pass


class Figures(dict[str, Figure]):
    def __missing__(self, name: str) -> Figure:
        raise NotMeasured(name)

    def median(self, name: str) -> float:
        return self[name].median

    def spread(self, name: str) -> str:
        """The median, and the least and greatest samples where they differ."""
        low, high = number(min(self[name].samples)), number(max(self[name].samples))
        return low if low == high else f"{number(self.median(name))} ({low} to {high})"


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return f"{os.cpu_count()} cores ({model[1] if model else platform.machine()}) and {memory:.0f} GiB of memory"


class Results:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.path = path
        self._begun: set[str] = set()

    def read(self) -> Figures:
        with self.path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            return Figures({name: Figure(**figure) for name, figure in json.loads(file.read() or "{}").items()})

    def add(self, group: str, **measures: float) -> None:
        """Adds a sample to each figure `group/measure`. This run's first sample drops those of earlier runs."""
        with self.path.open("r+") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            stored = json.loads(file.read() or "{}")
            for measure, value in measures.items():
                name = f"{group}/{measure}"
                earlier = stored[name]["samples"] if name in self._begun else []
                stored[name] = asdict(Figure([*earlier, value], machine()))
                self._begun.add(name)
            file.seek(0)
            file.truncate()
            json.dump(stored, file, indent=1, sort_keys=True)
        print(group, *(f"{measure}={number(value)}" for measure, value in measures.items()), file=sys.stderr)


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"
