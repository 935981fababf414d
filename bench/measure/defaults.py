"""What a backlog costs someone who tunes nothing: inferred columns, compaction and a warehouse on S3."""

from pathlib import Path

from harness import Cluster, Supervisor
from harness.api import send
from harness.minio import MinioServer
from measure import ingest
from measure.lab import Lab, scratch
from measure.topics import Dataset, Load, backlog, iceberg_table
from measure.usage import Meter

# A backlog is published a million rows at a time, and about six such files add up to one of the target size.
ROWS = 12_000_000
NAME = "bench"


class CountingMinio(MinioServer):
    """Its metrics need no login. A counting proxy would change what a request costs Stoplog."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        self._process.env["MINIO_PROMETHEUS_AUTH_TYPE"] = "public"

    def traffic(self) -> tuple[float, float]:
        """The S3 requests so far, and the bytes that came with them."""
        lines = send(self.minio.address, "GET", "/minio/metrics/v3/api/requests").body.splitlines()

        def total(metric: str) -> float:
            return sum(float(line.split()[-1]) for line in lines if line.startswith(f"minio_api_requests_{metric}{{"))

        return total("total"), total("traffic_received_bytes")


def defaults(lab: Lab) -> None:
    """A spec with only its topic, into S3, until compaction has settled"""
    load = backlog(lab, Dataset(), lab.scaled(ROWS))
    for _ in range(lab.samples):
        with scratch() as directory, CountingMinio(directory / "minio") as s3, Cluster(directory / "nodes") as nodes:
            nodes.use_bucket(s3.minio.create_bucket())
            measures = _ingest(nodes.start(1, 1), s3, load)
        if lab.scale >= 1 and not measures["rewritten_per_row"]:
            raise AssertionError(f"nothing was compacted, so {load.rows} rows are too few: {measures}")
        lab.results.add("defaults", **measures)


def _ingest(nodes: Cluster, s3: CountingMinio, load: Load) -> dict[str, float]:
    spec = {"name": NAME, "source": {"brokers": load.brokers, "topic": load.topic.name}}
    supervisor = Supervisor(nodes.api, load.topic, spec)
    requests_before, written_before = s3.traffic()
    meter = Meter(nodes.nodes())
    supervisor.apply()
    status = ingest.settle(nodes, supervisor)
    usage = meter.read()
    requests, written = s3.traffic()
    if written <= written_before:
        raise AssertionError("MinIO's metrics show no bytes received")

    load.check(iceberg_table(status["table"]["metadata"]), bucket=nodes.bucket)
    segments = supervisor.segments()
    table_bytes = sum(segment["bytes"] for segment in segments)
    merges = [merge for event in supervisor.events("compacted") for merge in event["merges"]]
    return {
        "rows": load.rows,
        "rows_per_cpu_second": load.rows / usage.cpu_seconds,
        "cpu_seconds": usage.cpu_seconds,
        "seconds": usage.seconds - ingest.SETTLED_SECONDS,
        "peak_mib": usage.peak_mib,
        "bytes_per_row": table_bytes / load.rows,
        "files": len(segments),
        "rewritten_per_row": sum(merge["output"]["rows"] for merge in merges) / load.rows,
        "written_per_table_byte": (written - written_before) / table_bytes,
        "requests": requests - requests_before,
    }
