"""`make chaos MINUTES=30 SEED=1`."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from chaos.rig import Servers
from chaos.run import run
from harness import KafkaCluster, KafkaServer
from harness.catalog_server import CatalogServer
from harness.minio import MinioServer


def main() -> None:
    parser = argparse.ArgumentParser(prog="chaos", description="Injects faults into a real cluster, and checks it.")
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--seed", type=int, default=random.randrange(2**32))
    parser.add_argument("--one-broker", action="store_true", help="in place of three, which cost most of a core")
    parser.add_argument("--keep", action="store_true", help="keep the logs and samples of a run that passes")
    arguments = parser.parse_args()
    # Unwinds, so that no server outlives the run.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))

    directory = Path(tempfile.mkdtemp(prefix="stoplog-chaos-"))
    print(f"SEED={arguments.seed}; logs are in {directory}", flush=True)
    kafka = KafkaServer(directory / "kafka") if arguments.one_broker else KafkaCluster(directory / "kafka")
    with (
        kafka as broker,
        MinioServer(directory / "minio") as s3,
        CatalogServer(directory / "catalog", s3.minio) as rest,
    ):
        servers = Servers(broker, s3.minio.create_bucket(), rest.catalog)
        report = run(directory / "cluster", servers, arguments.seed, arguments.minutes * 60)
    print(report)
    if report.problems:
        sys.exit(1)
    if not arguments.keep:
        shutil.rmtree(directory)


main()
