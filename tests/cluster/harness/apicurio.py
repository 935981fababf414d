"""Apicurio Registry in memory, as a real server of Confluent's registry API."""

from pathlib import Path

from harness.api import answers_ok, send
from harness.locations import cache
from harness.ports import free_address, split
from harness.process import Process
from harness.serving import ProcessServer

CONFLUENT_API = "/apis/ccompat/v6"


class Apicurio(ProcessServer):
    def __init__(self, directory: Path) -> None:
        jar = next((cache() / "apicurio").glob("*-runner.jar"), None)
        if jar is None:
            raise FileNotFoundError("there is no Apicurio Registry; run this through scripts/with-servers")
        directory.mkdir(parents=True, exist_ok=True)
        self._address = free_address()
        self.url = f"http://{self._address}{CONFLUENT_API}"
        host, port = split(self._address)
        settings = {
            "java.net.preferIPv4Stack": "true",
            "quarkus.http.host": host,
            "quarkus.http.port": port,
            "quarkus.oidc.tenant-enabled": "false",
            "registry.enable.sentry": "false",
        }
        quick_start = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        defined = [f"-D{key}={value}" for key, value in settings.items()]
        self._process = Process("apicurio", ["java", *quick_start, *defined, "-jar", jar], directory)

    def client_config(self) -> dict[str, str]:
        """For confluent-kafka's `SchemaRegistryClient`."""
        return {"url": self.url}

    def header_ids(self, subject: str) -> dict[str, bytes]:
        """The ids of the subject's latest schema, as Apicurio's own serializers put them in headers."""
        latest = send(self._address, "GET", f"/apis/registry/v2/groups/default/artifacts/{subject}/meta").body
        return {f"apicurio.value.{kind}": int(latest[kind]).to_bytes(8) for kind in ("globalId", "contentId")}

    def _is_ready(self) -> bool:
        return answers_ok(self._address, f"{CONFLUENT_API}/subjects")
