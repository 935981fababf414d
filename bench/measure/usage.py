"""The processor time and memory that processes use, as Linux counts them."""

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.process import Process, environment

MEMORY_POLL_INTERVAL = 0.05


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    # The sum of the processes' peak resident sets.
    peak_mib: float

    @property
    def percent_of_core(self) -> float:
        return 100 * self.cpu_seconds / self.seconds


def _cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_mib(pid: int) -> float:
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(peak[1]) / 1024 if peak else 0


class Meter:
    """Counts time from now on, and memory since the processes started."""

    def __init__(self, processes: Iterable[Process]) -> None:
        self._before = {process.child.pid: _cpu_seconds(process.child.pid) for process in processes}
        self._started = time.monotonic()

    def read(self) -> Usage:
        cpu_seconds = sum(_cpu_seconds(pid) - before for pid, before in self._before.items())
        return Usage(time.monotonic() - self._started, cpu_seconds, sum(map(_peak_mib, self._before)))


def usage_over(seconds: float, **groups: Iterable[Process]) -> dict[str, Usage]:
    """Sleeps this long, and returns what each group of processes used meanwhile."""
    meters = {name: Meter(processes) for name, processes in groups.items()}
    time.sleep(seconds)
    return {name: meter.read() for name, meter in meters.items()}


def run(command: Sequence[str | Path]) -> tuple[str, Usage]:
    """Runs a command to its end, and returns what it printed and what it used."""
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.monotonic(), 0.0
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, env=environment())
        try:
            # Memory is polled, since the peak that `wait4` gives includes what the child inherited from this process.
            while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
                peak = max(peak, _peak_mib(child.pid))
                time.sleep(MEMORY_POLL_INTERVAL)
            _, status, resources = ended
            child.returncode = os.waitstatus_to_exitcode(status)
        finally:
            child.kill()
        if child.returncode != 0:
            raise subprocess.CalledProcessError(child.returncode, command)
        output.seek(0)
        return output.read(), Usage(time.monotonic() - started, resources.ru_utime + resources.ru_stime, peak)
