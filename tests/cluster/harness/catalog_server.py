"""Real Iceberg REST catalogs: Apache Iceberg's REST fixture, and Nessie."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.api import answers_ok
from harness.jvm import LIGHT_JVM
from harness.locations import cache
from harness.minio import ACCESS_KEY, REGION, SECRET_KEY, Bucket, Minio
from harness.ports import free_address, split
from harness.process import Process
from harness.serving import ProcessServer


@dataclass(frozen=True)
class Catalog:
    """How to reach a running catalog, which asks for no login."""

    address: str
    # What comes before `/v1` in its routes.
    path: str = ""

    @property
    def uri(self) -> str:
        return f"http://{self.address}{self.path}"


class _Server(ProcessServer):
    def __init__(self, catalog: Catalog, name: str, command: Sequence[str | Path], directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.catalog = catalog
        self._process = Process(name, command, directory)

    def describe(self) -> str:
        return json.dumps(asdict(self.catalog))

    def _is_ready(self) -> bool:
        return answers_ok(self.catalog.address, f"{self.catalog.path}/v1/config")


class CatalogServer(_Server):
    """Iceberg's REST fixture. A table may lie in any directory, or in any of that MinIO's buckets."""

    VARIABLE = "STOPLOG_TEST_CATALOG"

    def __init__(self, directory: Path, minio: Minio | None = None) -> None:
        jars = cache() / "catalog"
        if not any(jars.glob("iceberg-core-*.jar")):
            raise FileNotFoundError(f"there is no REST catalog in {jars}; run this through scripts/with-servers")
        catalog = Catalog(free_address())
        settings = {
            "dir": directory,
            "port": split(catalog.address)[1],
            "s3": f"http://{minio.address if minio else free_address()}",
            "key": ACCESS_KEY,
            "secret": SECRET_KEY,
            "region": REGION,
        }
        command: list[str | Path] = ["java", "-Xmx256m", *LIGHT_JVM, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command += ["-cp", jars / "*", "org.eclipse.jetty.xml.XmlConfiguration"]
        command += [f"{key}={value}" for key, value in settings.items()]
        command.append(Path(__file__).with_suffix(".xml"))
        super().__init__(catalog, "catalog", command, directory)


class NessieServer(_Server):
    """Nessie in memory, with its tables in a bucket. It has a `prefix`, and shows only a table's newest snapshot."""

    def __init__(self, directory: Path, bucket: Bucket) -> None:
        jar = next((cache() / "nessie").glob("*-runner.jar"), None)
        if jar is None:
            raise FileNotFoundError("there is no Nessie; run scripts/fetch-nessie")
        catalog = Catalog(free_address(), "/iceberg")
        host, port = split(catalog.address)
        s3 = "nessie.catalog.service.s3.default-options"
        settings = {
            "quarkus.http.host": host,
            "quarkus.http.port": port,
            "quarkus.management.host": host,
            "quarkus.management.port": split(free_address())[1],
            "quarkus.otel.sdk.disabled": "true",
            "nessie.version.store.type": "IN_MEMORY",
            "nessie.version.store.persist.cache-capacity-mb": 0,
            "nessie.catalog.default-warehouse": "lake",
            "nessie.catalog.warehouses.lake.location": f"s3://{bucket.name}/lake",
            f"{s3}.endpoint": f"http://{bucket.minio.address}",
            f"{s3}.path-style-access": "true",
            f"{s3}.region": REGION,
            f"{s3}.request-signing-enabled": "false",
            f"{s3}.access-key": "urn:nessie-secret:quarkus:key",
            "key.name": ACCESS_KEY,
            "key.secret": SECRET_KEY,
        }
        defined = [f"-D{key}={value}" for key, value in settings.items()]
        java = cache() / "java-21" / "bin" / "java"
        super().__init__(catalog, "nessie", [java, "-Xmx384m", *LIGHT_JVM, *defined, "-jar", jar], directory)
