"""Runs a command beside MinIO, Azurite and the mock of GCS: `python -m harness.stores cargo test --test warehouse`.

`STOPLOG_TEST_STORES` maps each store's URL to what a catalog would vend for it. The nodes' own variables are set too.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.azurite import Azurite
from harness.gcs import Gcs
from harness.locations import cache
from harness.minio import ACCESS_KEY, SECRET_KEY, MinioServer
from harness.process import environment


def run(command: list[str], directory: Path) -> int:
    with (
        MinioServer(directory / "minio") as server,
        Azurite(directory / "azurite") as azurite,
        Gcs(directory / "gcs") as gcs,
    ):
        bucket = server.minio.create_bucket()
        for_s3 = {
            "s3.endpoint": f"http://{server.minio.address}",
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
        }
        stores = {bucket.url: for_s3, gcs.url: gcs.vended(), azurite.url: azurite.vended()}
        env = {"STOPLOG_CACHE": str(cache()), "STOPLOG_TEST_STORES": json.dumps(stores)}
        return subprocess.call(command, env=environment({**env, **bucket.env(), **gcs.env(), **azurite.env()}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="stoplog-") as scratch:
        sys.exit(run(sys.argv[1:], Path(scratch)))
