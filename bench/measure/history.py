"""What a long life costs: replaying ten million events, and committing to a table ten thousand times."""

import json
import re

from harness.locations import bench_binary, binary
from measure.lab import Lab, scratch
from measure.usage import run

EVENTS = {"short": 1_000_000, "long": 10_000_000}
PUBLISHES = 10_000


def replay(lab: Lab) -> None:
    """`stoplog replay` over archives of one and of ten million events"""
    for name, events in EVENTS.items():
        with scratch() as warehouse:
            options = [f"--events={lab.scaled(events)}", "--no-index"]
            written = json.loads(run([bench_binary(), "history", warehouse, *options])[0])
            for _ in range(lab.samples):
                output, usage = run([binary(), "replay", "--from", warehouse, "--json"])
                state = json.loads(output)
                if (state["seq"], state["digest"]) != (written["events"], written["digest"]):
                    raise AssertionError(f"the replay ended at {state['seq']}, {state['digest']}, not as {written}")
                lab.results.add(
                    f"replay/{name}",
                    events=state["seq"],
                    per_second=state["seq"] / usage.seconds,
                    per_cpu_second=state["seq"] / usage.cpu_seconds,
                    peak_mib=usage.peak_mib,
                    state_kb=written["state_bytes"] / 1_000,
                )


def commits(lab: Lab) -> None:
    """A table's files, metadata and commit time after 10,000 small publishes"""
    patterns = {
        "publishes": r"publishes +(\d+)",
        "files": r"data files +(\d+)",
        "metadata_kb": r"metadata +(\d+) KB",
        "slowdown": r"\(([\d.]+) times\)",
    }
    for _ in range(lab.samples):
        output, _ = run([bench_binary().parent / "examples" / "many_commits", str(lab.scaled(PUBLISHES))])
        measures = {name: float(re.findall(pattern, output)[0]) for name, pattern in patterns.items()}
        lab.results.add("commits", **measures)
