"""A small schema registry that follows Confluent's documented API, as far as serializers and readers use it."""

import json
from base64 import b64encode
from typing import Any
from urllib.parse import unquote, urlsplit

from harness.certificates import Certificates
from harness.ports import free_address
from harness.serving import JsonHandler, ThreadServer, http_server

USERNAME = "stoplog"
PASSWORD = "registry-password"

Answer = tuple[int, dict[str, Any]]


def _error(status: int, code: int, message: str) -> Answer:
    return status, {"error_code": code, "message": message}


class Registry(ThreadServer):
    """With certificates, it speaks TLS and demands a password."""

    def __init__(self, tls: Certificates | None = None) -> None:
        address = free_address()
        self.url = f"{'https' if tls else 'http'}://{address}"
        self.tls = tls
        self.down = False
        # Paths of the GET requests that it has answered.
        self.fetched: list[str] = []
        self._schemas: list[dict[str, Any]] = []
        # By subject, the id of each version.
        self._subjects: dict[str, list[int]] = {}
        registry = self

        class Handler(JsonHandler):
            def do_GET(self) -> None:
                body = self.read_body()
                status, answer = registry._answer(self.command, self.path, self.headers.get("Authorization"), body)
                self.send_json(status, answer, "application/vnd.schemaregistry.v1+json")

            do_POST = do_GET

        self._server = http_server(address, Handler, tls)

    def client_config(self) -> dict[str, str]:
        """For confluent-kafka's `SchemaRegistryClient`."""
        if not self.tls:
            return {"url": self.url}
        return {"url": self.url, "ssl.ca.location": str(self.tls.ca), "basic.auth.user.info": f"{USERNAME}:{PASSWORD}"}

    def forget_latest(self) -> None:
        """As if the schema that was registered last had been deleted for good."""
        self._schemas.pop()

    def _answer(self, method: str, target: str, authorization: str | None, body: bytes) -> Answer:
        if self.down:
            return _error(500, 50001, "Error in the backend data store")
        if self.tls and authorization != "Basic " + b64encode(f"{USERNAME}:{PASSWORD}".encode()).decode():
            return _error(401, 401, "Unauthorized")
        path = urlsplit(target).path
        if method == "GET":
            self.fetched.append(path)
        match method, [unquote(part) for part in path.strip("/").split("/")]:
            case "GET", ["schemas", "ids", number]:
                known = 1 <= int(number) <= len(self._schemas)
                return (200, self._schemas[int(number) - 1]) if known else _error(404, 40403, "Schema not found")
            case "GET", ["subjects", subject, "versions", "latest"]:
                return self._version(subject, len(self._subjects.get(subject, [])))
            case "GET", ["subjects", subject, "versions", version]:
                return self._version(subject, int(version))
            case "POST", ["subjects", subject, "versions"]:
                return self._register(subject, json.loads(body))
            case "POST", ["subjects", subject]:
                for position, schema_id in enumerate(self._subjects.get(subject, []), 1):
                    if self._schemas[schema_id - 1]["schema"] == json.loads(body)["schema"]:
                        return self._version(subject, position)
                return _error(404, 40403, "Schema not found")
        return _error(404, 404, "HTTP 404 Not Found")

    def _register(self, subject: str, request: dict[str, Any]) -> Answer:
        # The type is left out where it is Avro.
        schema = {key: request[key] for key in ("schema", "schemaType", "references") if request.get(key)}
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]
        if schema not in self._schemas:
            self._schemas.append(schema)
        number, versions = self._schemas.index(schema) + 1, self._subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        return self._version(subject, versions.index(number) + 1)

    def _version(self, subject: str, version: int) -> Answer:
        if subject not in self._subjects:
            return _error(404, 40401, "Subject not found")
        if not 1 <= version <= len(self._subjects[subject]):
            return _error(404, 40402, "Version not found")
        number = self._subjects[subject][version - 1]
        return 200, {"subject": subject, "version": version, "id": number, **self._schemas[number - 1]}
