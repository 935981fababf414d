"""Fills the tables of docs/performance.md, between its `<!-- bench: NAME -->` and `<!-- end -->` lines."""

import re
from collections.abc import Iterable, Mapping, Sequence

from harness.locations import REPOSITORY
from measure import chart, steady
from measure.results import Figures, number
from measure.targets import TARGETS
from measure.throughput import MEMORY_CASES, ROWS

PAGE = REPOSITORY / "docs" / "performance.md"
GIGABYTE = 1e9
RATE = {"rows_per_cpu_second": "Rows per CPU-second"}
KEYED = {"keys": "Keys", "changes": "Changes", "changes_per_cpu_second": "Per CPU-second"}
REWRITING = {"rewritten_per_change": "Rows rewritten per change", "worker_peak_mib": "Worker's peak MiB"}
COST = {**RATE, "peak_mib": "Peak MiB", "bytes_per_row": "Table bytes per row"}


def _markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _table(figures: Figures, groups: Mapping[str, str], measures: Mapping[str, str]) -> str:
    """A row for each group and a column for each measure."""

    def row(group: str, label: str) -> list[str]:
        names = [f"{group}/{measure}" for measure in measures]
        present = [figures[name] for name in names if name in figures]
        if not present:
            return [label, "not measured", *[""] * len(names)]
        cells = [figures.spread(name) if name in figures else "" for name in names]
        return [label, *cells, str(len(present[0].samples))]

    return _markdown(["", *measures.values(), "Samples"], (row(*group) for group in groups.items()))


def _throughput(figures: Figures) -> str:
    groups = {
        f"throughput/{dataset}/{system}": f"{dataset}: {name}"
        for dataset in ROWS
        for system, name in chart.SYSTEMS.items()
        if (dataset, system) != ("nested", "bare")
    }
    return _table(figures, groups, {"rows": "Rows", **COST, "same_columns_bytes_per_row": "On the same columns"})


def _sizing(figures: Figures) -> str:
    def row(dataset: str) -> list[str]:
        record, rate, stored = (
            figures.median(f"throughput/{dataset}/stoplog/{measure}")
            for measure in ("record_bytes", "rows_per_cpu_second", "bytes_per_row")
        )
        rows = GIGABYTE / record
        return [dataset, *map(number, (record, record * rate / 1e6, rows, rows / rate, rows * stored / 1e6))]

    header = [
        "Dataset",
        "Bytes per record",
        "MB per CPU-second",
        "At 1 GB/s: rows a second",
        "Busy cores",
        "MB/s written",
    ]
    return _markdown(header, (row(name) for name in ROWS if f"throughput/{name}/stoplog/rows" in figures))


def targets(figures: Figures) -> str:
    return _markdown(["Measure", "Target", "Measured", ""], (target.row(figures) for target in TARGETS))


def _sections(figures: Figures) -> dict[str, str]:
    def table(prefix: str, groups: Mapping[str, str], **measures: str) -> str:
        return _table(figures, {f"{prefix}{group}": label for group, label in groups.items()}, measures)

    with_etcd = {"stoplog": "Stoplog", "etcd": "etcd"}
    return {
        "machine": f"Measured on {'; '.join(sorted({figure.machine for figure in figures.values()}))}.",
        "targets": targets(figures),
        "throughput": _throughput(figures),
        "variants": table(
            "variants/",
            {
                "declared": "JSON, declared",
                "inferred": "JSON, inferred",
                "avro": "Avro",
                "protobuf": "Protobuf",
                "three": "JSON, three coordinators",
            },
            **COST,
        ),
        "shaping": table("shaping/", {"plain": "Without", "shaped": "With them"}, cpu_seconds="CPU-seconds", **COST),
        "backlog": table(
            "backlog/",
            {"short": "Stoplog, short", "long": "Stoplog, ten times that", "middle": "Stoplog", "bare": "Bare loop"},
            rows="Rows",
            cpu_seconds="CPU-seconds",
            **RATE,
            peak_mib="Peak MiB",
        ),
        "memory": table(
            "memory/",
            MEMORY_CASES,
            worker_peak_mib="Worker's peak MiB",
            **RATE,
            files="Files",
        ),
        "partition": table(
            "partition/",
            {"one": "One core", "two": "Two cores"},
            rows_per_second="Rows a second",
            worker_cpu_seconds="Worker's CPU-seconds",
            busy_cores="Busy cores",
        ),
        "defaults": table(
            "",
            {"defaults": "Nothing tuned, on S3"},
            rows="Rows",
            **COST,
            files="Files",
            rewritten_per_row="Rewrites per row",
            written_per_table_byte="Bytes written per table byte",
            requests="S3 requests",
        ),
        "keyed": table(
            "keyed/",
            {
                "load": "Stoplog, the load",
                "stoplog": "Stoplog, updates",
                "spark-merge": "Spark, merge-on-read",
                "spark-copy": "Spark, copy-on-write",
                "spark-large": "Spark, merge-on-read in larger batches",
            },
            **KEYED,
            changes_per_commit="Per commit",
            **REWRITING,
            peak_mib="All processes' peak MiB",
        ),
        "keyed-scale": table("keyed-scale/", {"small": "Stoplog", "large": "Ten times the keys"}, **KEYED, **REWRITING),
        "keyed-steady": table(
            "",
            {"keyed-steady": "Steady updates"},
            keys="Keys",
            rate="Changes a second",
            p50="Visible, p50, intervals",
            p99="p99",
            worst="Worst",
            fresh_seconds="Fresh scan, s",
            scan_all="Scan against it",
            scan_one="Of one column",
        ),
        "keyed-files": table(
            "keyed-steady/",
            {period: f"The {period} period" for period in steady.PERIODS},
            data_files="Most data files",
            delete_files="Most files of deletes",
            deleted_percent="Most deleted rows, % of the keys",
        ),
        "latency": table(
            "", {"latency": "Half load"}, rows_per_second="Rows a second", p50="p50, s", p99="p99, s", worst="Worst, s"
        ),
        "skip": table(
            "",
            {"skip": "After a skip"},
            worst="Worst, s",
            owed="Rows owed at the first publish",
            backfill_seconds="Backfill, s",
        ),
        "failover": table("failover/", with_etcd, seconds="Kill to commit, s"),
        "events": table(
            "events/", with_etcd, per_second="Writes a second", per_cpu_second="Per CPU-second", p99_ms="p99, ms"
        ),
        "handover": table(
            "handover/",
            {"leader": "Leader transfer", "rollover": "Rollover", "replica": "One of two replicas killed"},
            gap="Longest time between publishes, s",
        ),
        "broker-loss": table(
            "brokers/",
            {"stopped": "Stopped", "killed": "Killed", "frozen": "Frozen"},
            worst="Failover to the last supervisor's publish, s",
        ),
        "worker-loss": table(
            "worker/",
            {"stoplog": "Stoplog", "connect": "Kafka Connect"},
            published="Kill to publish, s",
            moved="Kill to new task, s",
            exit="SIGTERM to exit, s",
        ),
        "scale": table(
            "scale/",
            {"small": "100 supervisors", "large": "1,000 supervisors"},
            status_ms="Status, ms",
            publish="Publish, s",
            failover="Failover, s",
            idle_coordinators="Idle coordinators, % of a core",
            idle_workers="Idle workers, %",
            peak_mib="Peak MiB",
        ),
        "quiet": table(
            "",
            {"quiet": "1,000 topics"},
            worker_mib="Worker, peak MiB",
            coordinators_mib="Coordinators, peak MiB",
            burst_threads="Worker's threads, reading",
            idle_threads="Idle",
            idle_worker="Idle worker, % of a core",
            idle_coordinators="Idle coordinators, %",
        ),
        "replay": table(
            "replay/",
            {"short": "One million", "long": "Ten million"},
            per_second="Events a second",
            per_cpu_second="Per CPU-second",
            peak_mib="Peak MiB",
            state_kb="State, KB",
        ),
        "questions": table(
            "questions/",
            {"short": "One million", "long": "Ten million"},
            explain_ms="`explain`, ms",
            since_ms="`events --since`, ms",
            state_ms="`replay --at`, ms",
            restore_ms="Restore, ms",
            state_kb="State, KB",
        ),
        "files": table(
            "files/",
            {"few": "A thousand", "many": "A million"},
            publish_ms="Publish, ms",
            publish_cpu_ms="Coordinators' CPU per publish, ms",
            status_ms="Status, ms",
            metrics_ms="Metrics, ms",
            failover_ms="Failover, ms",
        ),
        "commits": table(
            "",
            {"commits": "10,000 publishes"},
            files="Most data files",
            metadata_kb="Largest metadata, KB",
            slowdown="Last commits over the hundredth",
        ),
        "sizing": _sizing(figures),
    }


def _merged(former: str, new: str) -> str:
    """A row that these runs did not measure stays as it was, if its table has the same columns."""
    former_lines, lines = former.splitlines(), new.splitlines()
    if former_lines[:1] != lines[:1]:
        return new
    former_rows = {line.split(" | ")[0]: line for line in former_lines}
    is_unmeasured = ["not measured" in line for line in lines[2:]]
    if all(is_unmeasured):
        return former
    kept = (former_rows.get(line.split(" | ")[0], line) if "not measured" in line else line for line in lines)
    return "\n".join(kept)


def write(figures: Figures) -> None:
    sections = _sections(figures)
    marked = re.compile(r"<!-- bench: ([\w-]+) -->\n(.*?)\n?<!-- end -->", re.DOTALL)

    def fill(found: re.Match[str]) -> str:
        return f"<!-- bench: {found[1]} -->\n{_merged(found[2], sections[found[1]])}\n<!-- end -->"

    PAGE.write_text(marked.sub(fill, PAGE.read_text()))
    if any(name.startswith("throughput/") for name in figures):
        PAGE.with_suffix(".svg").write_text(chart.draw(figures))
