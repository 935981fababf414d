"""What a backlog costs in processor time, memory and bytes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from measure import ingest, widest
from measure.connect import Connect
from measure.flink import Flink
from measure.ingest import Run
from measure.lab import CORES, Lab
from measure.peers import HEAP, WIDE_HEAP
from measure.spark import Spark
from measure.topics import Dataset, Load, backlog

ROWS = {"flat": 2_000_000, "wide": 250_000, "nested": 1_000_000, "input": 2_000_000}
# The short one already fills the buffers. The middle one is last, so that the bare loop reads it next.
BACKLOGS = {"short": 1_500_000, "long": 15_000_000, "middle": 5_000_000}
WIDEST_ROWS = 30_000
WORKER_MIB = 256
MEMORY_CASES = {
    "8": "8 Kafka partitions",
    "1000": "1,000 Kafka partitions",
    "scattered": "2,000 table partitions",
    "columns": "2,000 columns",
}


def _datasets(lab: Lab) -> list[Dataset]:
    return [Dataset(name, lab.input if name == "input" else None) for name in lab.datasets]


@contextmanager
def _ready(lab: Lab, system: str, load: Load) -> Iterator[Callable[[Load], Run]]:
    """A JVM first reads the whole backlog once, unmeasured."""
    if system in ("stoplog", "bare"):
        yield ingest.stoplog if system == "stoplog" else ingest.bare
        return
    heap = WIDE_HEAP if load.dataset.name == "wide" else HEAP
    starts: dict[str, Callable[[], AbstractContextManager[Spark | Flink | Connect]]] = {
        "spark": lambda: Spark.start(heap),
        "flink": lambda: Flink.start(heap),
        "connect": lambda: Connect.start(lab.kafka, heap=heap),
    }
    with starts[system]() as peer:
        peer.ingest(load)
        yield peer.ingest


def throughput(lab: Lab) -> None:
    """Stoplog, the bare loop, Spark, Flink and Kafka Connect on the same backlog"""
    for dataset in _datasets(lab):
        load = backlog(lab, dataset, lab.scaled(ROWS[dataset.name]))
        systems = [system for system in lab.systems if system != "etcd" and (system != "bare" or dataset.is_flat)]
        with ExitStack() as stack:
            readers = {system: stack.enter_context(_ready(lab, system, load)) for system in systems}
            # They take turns, so that a machine whose speed drifts is as slow for one as for another.
            for _ in range(lab.samples):
                for system, read in readers.items():
                    lab.results.add(f"throughput/{dataset.name}/{system}", **read(load).measures())


def variants(lab: Lab) -> None:
    """Avro, Protobuf, inferred columns and three coordinators, against declared JSON and one"""
    formats = ("json", "avro", "protobuf")
    as_json, as_avro, as_protobuf = (backlog(lab, Dataset(format=name), lab.scaled(ROWS["flat"])) for name in formats)
    for _ in range(lab.samples):
        lab.results.add("variants/declared", **ingest.stoplog(as_json).measures())
        lab.results.add("variants/inferred", **ingest.stoplog(as_json, columns=[]).measures())
        lab.results.add("variants/avro", **ingest.stoplog(as_avro).measures())
        lab.results.add("variants/protobuf", **ingest.stoplog(as_protobuf).measures())
        lab.results.add("variants/three", **ingest.stoplog(as_json, coordinators=3).measures())


def long_backlog(lab: Lab) -> None:
    """Five million rows against the bare loop, and fifteen million against a tenth of them"""
    dataset = Dataset("input", lab.input) if lab.input else Dataset()
    loads = {name: backlog(lab, dataset, lab.scaled(rows)) for name, rows in BACKLOGS.items()}
    for _ in range(lab.samples):
        for name, load in loads.items():
            lab.results.add(f"backlog/{name}", **ingest.stoplog(load).measures())
        if "bare" in lab.systems and dataset.is_flat:
            lab.results.add("backlog/bare", **ingest.bare(loads["middle"]).measures())


def memory(lab: Lab) -> None:
    """A busy worker's memory, at 8 and 1,000 Kafka partitions, 2,000 table partitions and 2,000 columns"""
    rows, worker = lab.scaled(ROWS["flat"]), {"slots": CORES, "memory": f"{WORKER_MIB}MiB"}
    widest_rows = lab.scaled(WIDEST_ROWS)
    cases = {
        "8": (backlog(lab, Dataset(), rows), []),
        "1000": (backlog(lab, Dataset(), rows, lab.scaled(1_000)), []),
        "scattered": (backlog(lab, Dataset(days=lab.scaled(2_000)), rows), ["day(time)"]),
        "columns": (backlog(lab, widest.dataset(lab.results.path.parent, widest_rows), widest_rows), []),
    }
    for name, (load, partition_by) in cases.items():
        for _ in range(lab.samples):
            run = ingest.stoplog(load, worker=worker, partition_by=partition_by)
            lab.results.add(f"memory/{name}", **run.measures())
