"""Keeps a test server running until it is interrupted, so that many test runs can share it."""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from harness import kafka, minio


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m harness", description=__doc__)
    parser.add_argument("server", choices=["kafka", "minio"])
    parser.add_argument("--description", type=Path, help="where to write the server's description")
    arguments = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(0))

    server_type = kafka.KafkaServer if arguments.server == "kafka" else minio.MinioServer
    with tempfile.TemporaryDirectory(prefix="stoplog-") as directory, server_type(Path(directory)) as server:
        description = (arguments.description or Path(directory) / "description.json").resolve()
        description.write_text(server.describe())
        print(f"export {server.VARIABLE}={description}", flush=True)
        try:
            signal.pause()
        finally:
            description.unlink(missing_ok=True)


main()
