"""Each target, with what was measured and whether that meets it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from measure import orders, steady
from measure.results import Figures, NotMeasured, number
from measure.throughput import MEMORY_CASES, ROWS, WORKER_MIB

PEERS = ("spark", "flink", "connect")

# What was measured, and whether it meets the target.
Finding = tuple[str, bool]


@dataclass(frozen=True)
class Target:
    measure: str
    wanted: str
    find: Callable[[Figures], Finding]

    def row(self, figures: Figures) -> list[str]:
        try:
            measured, met = self.find(figures)
        except NotMeasured:
            return [self.measure, self.wanted, "", "**not measured**"]
        return [self.measure, self.wanted, measured, "met" if met else "**missed**"]


def _below(name: str, limit: float, unit: str) -> Callable[[Figures], Finding]:
    return lambda figures: (f"{figures.spread(name)} {unit}".strip(), figures.median(name) < limit)


def _always_below(name: str, limit: float, unit: str) -> Callable[[Figures], Finding]:
    return lambda figures: (f"{figures.spread(name)} {unit}", max(figures[name].samples) < limit)


def _ratio(ours: str, theirs: str, holds: Callable[[float], bool]) -> Callable[[Figures], Finding]:
    def find(figures: Figures) -> Finding:
        ratio = figures.median(ours) / figures.median(theirs)
        return f"{number(ratio)} times", holds(ratio)

    return find


def _against_peers(
    measure: str, best: Callable[[list[float]], float], holds: Callable[[float], bool]
) -> Callable[[Figures], Finding]:
    def find(figures: Figures) -> Finding:
        ratios = {}
        for dataset in ROWS:
            ours, *theirs = (f"throughput/{dataset}/{system}/{measure}" for system in ("stoplog", *PEERS))
            if all(name in figures for name in (ours, *theirs)):
                ratios[dataset] = figures.median(ours) / best([figures.median(name) for name in theirs])
        if not ratios:
            raise NotMeasured(measure)
        return ", ".join(f"{name} {number(ratio)}" for name, ratio in ratios.items()) + " times", all(
            map(holds, ratios.values())
        )

    return find


def _none(name: str) -> Callable[[Figures], Finding]:
    def find(figures: Figures) -> Finding:
        samples = figures[name].samples
        return f"{sum(samples):g} in {len(samples)} runs", not any(samples)

    return find


def _throughput() -> Iterator[Target]:
    rate = "rows_per_cpu_second"
    yield Target(
        "Rows per CPU-second, against the faster peer", "8 times or more", _against_peers(rate, max, lambda x: x >= 8)
    )
    yield Target(
        "Five million rows, against the bare loop",
        "0.9 times or more",
        _ratio(f"backlog/middle/{rate}", f"backlog/bare/{rate}", lambda x: x >= 0.9),
    )
    yield Target(
        "One Kafka partition: two cores against one",
        "1.6 times or more",
        _ratio("partition/two/rows_per_second", "partition/one/rows_per_second", lambda x: x >= 1.6),
    )
    yield Target(
        "Avro, against JSON",
        "1 or more",
        _ratio(f"variants/avro/{rate}", f"variants/declared/{rate}", lambda x: x >= 1),
    )
    yield Target(
        "Protobuf, against JSON",
        "1 or more",
        _ratio(f"variants/protobuf/{rate}", f"variants/declared/{rate}", lambda x: x >= 1),
    )
    yield Target(
        "Inferred columns, against declared",
        "0.9 times or more",
        _ratio(f"variants/inferred/{rate}", f"variants/declared/{rate}", lambda x: x >= 0.9),
    )
    yield Target(
        "A filter and two computed columns: CPU time",
        "under 1.15 times",
        _ratio("shaping/shaped/cpu_seconds", "shaping/plain/cpu_seconds", lambda x: x < 1.15),
    )
    yield Target(
        "Bytes in the table on the same columns, against the smaller peer's",
        "1 or less",
        _against_peers("same_columns_bytes_per_row", min, lambda x: x <= 1),
    )
    yield Target(
        "Peak memory, against the leaner peer", "0.2 times or less", _against_peers("peak_mib", min, lambda x: x <= 0.2)
    )
    for name, case in MEMORY_CASES.items():
        yield Target(
            f"A worker's peak at {case}",
            f"within its `memory`, {WORKER_MIB} MiB",
            _below(f"memory/{name}/worker_peak_mib", WORKER_MIB, "MiB"),
        )
    yield Target(
        "Ten times the backlog: CPU time",
        "11 times or less",
        _ratio("backlog/long/cpu_seconds", "backlog/short/cpu_seconds", lambda x: x <= 11),
    )
    yield Target(
        "Ten times the backlog: memory",
        "1.1 times or less",
        _ratio("backlog/long/peak_mib", "backlog/short/peak_mib", lambda x: x <= 1.1),
    )


def _against_merge(figures: Figures) -> Finding:
    ours, *theirs = (
        figures.median(f"keyed/{system}/changes_per_cpu_second") for system in ("stoplog", "spark-copy", "spark-merge")
    )
    ratio = ours / max(theirs)
    return f"{number(ratio)} times", ratio >= 5


def _bounded(measure: str, limit: float, unit: str) -> Callable[[Figures], Finding]:
    def find(figures: Figures) -> Finding:
        most = [figures.median(f"keyed-steady/{period}/{measure}") for period in steady.PERIODS]
        return f"{', then '.join(map(number, most))} {unit}".strip(), max(most) < limit

    return find


def _keyed() -> Iterator[Target]:
    rate = "changes_per_cpu_second"
    yield Target(
        "Keyed: changes per CPU-second",
        "100,000 or more",
        lambda figures: (figures.spread(f"keyed/stoplog/{rate}"), figures.median(f"keyed/stoplog/{rate}") >= 100_000),
    )
    yield Target("Keyed: against Spark's faster `MERGE`, in equal batches", "5 times or more", _against_merge)
    yield Target(
        "Keyed: the worker's peak",
        f"within its `memory`, {orders.WORKER_MIB} MiB",
        _below("keyed/stoplog/worker_peak_mib", orders.WORKER_MIB, "MiB"),
    )
    yield Target(
        "Keyed: a change's cost at ten times the keys",
        "under 2 times",
        _ratio(f"keyed-scale/small/{rate}", f"keyed-scale/large/{rate}", lambda x: x < 2),
    )
    yield Target("Keyed: produce to visible, worst", "under 2 intervals", _below("keyed-steady/worst", 2, "intervals"))
    yield Target(
        "Keyed: DuckDB's scan, against a fresh table",
        "under 1.5 times",
        _always_below("keyed-steady/scan_all", 1.5, "times"),
    )
    yield Target("Keyed: most data files, over time", "under 100", _bounded("data_files", 100, ""))
    yield Target("Keyed: most deleted rows, over time", "under 30% of the keys", _bounded("deleted_percent", 30, "%"))


def _availability() -> Iterator[Target]:
    yield Target("Produce to visible, p99, at half load", "under 1.3 s", _below("latency/p99", 1.3, "s"))
    yield Target("Produce to visible after a skip, worst", "under 2 s", _below("skip/worst", 2, "s"))
    yield Target(
        "Leader killed to next commit, against etcd",
        "1 or less",
        _ratio("failover/stoplog/seconds", "failover/etcd/seconds", lambda x: x <= 1),
    )
    for fault in ("stopped", "killed", "frozen"):
        yield Target(
            f"Kafka's failover to every supervisor's publish, a broker {fault}",
            "under 5 s",
            _below(f"brokers/{fault}/worst", 5, "s"),
        )
    yield Target("Elections while ingesting a backlog", "none", _none("variants/three/elections"))
    yield Target("Elections at the full rate of events", "none", _none("events/stoplog/elections"))
    for name, case in {"leader": "a leader transfer", "rollover": "a rollover", "replica": "a killed replica"}.items():
        yield Target(
            f"Longest time between publishes at {case}",
            "under 2 s, so none missed",
            _below(f"handover/{name}/gap", 2, "s"),
        )
    yield Target("Worker killed to its task running elsewhere", "under 5 s", _below("worker/stoplog/moved", 5, "s"))
    yield Target(
        "Worker killed to next publish, against Connect",
        "0.1 times or less",
        _ratio("worker/stoplog/published", "worker/connect/published", lambda x: x <= 0.1),
    )
    yield Target("SIGTERM to a worker's exit", "under 2 s", _below("worker/stoplog/exit", 2, "s"))


def _growth() -> Iterator[Target]:
    yield Target(
        "Durable events a second, against etcd",
        "1 or more",
        _ratio("events/stoplog/per_second", "events/etcd/per_second", lambda x: x >= 1),
    )
    for name, cost in {"status_ms": "status", "publish": "publishing", "failover": "failover"}.items():
        yield Target(
            f"1,000 supervisors against 100: {cost}",
            "2 times or less",
            _ratio(f"scale/large/{name}", f"scale/small/{name}", lambda x: x <= 2),
        )
    yield Target("1,000 idle supervisors, all processes", "under 5% of a core", _below("scale/large/idle", 5, "%"))
    yield Target(
        "1,000 quiet topics: their worker's peak memory", "under 1,024 MiB", _below("quiet/worker_mib", 1_024, "MiB")
    )
    yield Target("1,000 quiet topics, idle: all processes", "under 5% of a core", _below("quiet/idle", 5, "%"))
    yield Target(
        "Replay of ten million events",
        "200,000 a second or more",
        lambda figures: (figures.spread("replay/long/per_second"), figures.median("replay/long/per_second") >= 200_000),
    )
    yield Target(
        "Ten times the history: replay's memory",
        "2 times or less",
        _ratio("replay/long/peak_mib", "replay/short/peak_mib", lambda x: x <= 2),
    )
    yield Target("10,000 publishes: data files", "under 100", _below("commits/files", 100, ""))
    yield Target("10,000 publishes: current metadata", "under 1,000 KB", _below("commits/metadata_kb", 1_000, "KB"))
    yield Target(
        "10,000 publishes: last commits against the hundredth", "under 2 times", _below("commits/slowdown", 2, "times")
    )


def _lifetime() -> Iterator[Target]:
    for what, measure in {
        "`explain`": "explain_ms",
        "`events --since`": "since_ms",
        "a past state": "state_ms",
    }.items():
        long, short = f"questions/long/{measure}", f"questions/short/{measure}"
        yield Target(f"Ten million events: {what}", "under 1,000 ms", _below(long, 1_000, "ms"))
        yield Target(f"Ten times the history: {what}", "2 times or less", _ratio(long, short, lambda x: x <= 2))
    for what in ("publish", "status", "failover"):
        yield Target(
            f"A million files against a thousand: a {what}",
            "2 times or less",
            _ratio(f"files/many/{what}_ms", f"files/few/{what}_ms", lambda x: x <= 2),
        )


TARGETS = [*_throughput(), *_keyed(), *_availability(), *_growth(), *_lifetime()]
