"""MinIO, as the S3 service."""

import json
import shutil
import uuid
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pyarrow.fs import S3FileSystem

from harness.api import answers_ok
from harness.locations import cache
from harness.ports import free_address
from harness.process import Process
from harness.serving import ProcessServer

ACCESS_KEY = "stoplog-test"
SECRET_KEY = "stoplog-test-secret"
REGION = "us-east-1"


@dataclass(frozen=True)
class Minio:
    """How to reach a running MinIO."""

    address: str

    def filesystem(self) -> Any:
        return S3FileSystem(
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region=REGION,
            endpoint_override=f"http://{self.address}",
            allow_bucket_creation=True,
        )

    def iceberg_properties(self) -> dict[str, str]:
        """What an Iceberg client needs to use its buckets."""
        return {
            "s3.endpoint": f"http://{self.address}",
            "s3.access-key-id": ACCESS_KEY,
            "s3.secret-access-key": SECRET_KEY,
            "s3.region": REGION,
        }

    def create_bucket(self) -> "Bucket":
        name = f"bucket-{uuid.uuid4().hex[:12]}"
        self.filesystem().create_dir(name)
        return Bucket(self, name)


@dataclass(frozen=True)
class Bucket:
    minio: Minio
    name: str

    @property
    def url(self) -> str:
        return f"s3://{self.name}/warehouse"

    def env(self, through: str | None = None) -> dict[str, str]:
        """What a node needs to use the bucket, directly or through a proxy's address."""
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL": f"http://{through or self.minio.address}",
            "AWS_ALLOW_HTTP": "true",
        }


class MinioServer(ProcessServer):
    VARIABLE = "STOPLOG_TEST_MINIO"

    def __init__(self, directory: Path) -> None:
        program = shutil.which("minio", path=cache() / "minio" / "bin") or shutil.which("minio")
        if program is None:
            raise FileNotFoundError("there is no minio; put it on PATH, or run this through scripts/with-servers")
        directory.mkdir(parents=True, exist_ok=True)
        self.minio = Minio(free_address())
        listen = ["--address", self.minio.address, "--console-address", free_address()]
        env = {
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        command = [program, "server", "--quiet", "--certs-dir", "certs", *listen, "data"]
        self._process = Process("minio", command, directory, env)

    def describe(self) -> str:
        return json.dumps(asdict(self.minio))

    def _is_ready(self) -> bool:
        return answers_ok(self.minio.address, "/minio/health/cluster")
