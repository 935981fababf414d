"""A Trino server with a catalog for each lake."""

import base64
import json
import os
import urllib.request
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

from harness import eventually, free_address
from harness.locations import cache
from harness.ports import HOST, split
from harness.process import Process
from readers.engines import During, filtered, of_dead_letters
from readers.lakes import Table
from readers.samples import Row

# Seconds. On a busy machine it takes minutes.
START_MAX = 600


class Trino:
    def __init__(self, directory: Path, tables: list[Table], java_options: list[str]) -> None:
        self._address = free_address()
        installation = cache() / "trino" / "opt" / "trino-server"
        (directory / "etc" / "catalog").mkdir(parents=True)
        for table in tables:
            (directory / "etc" / "catalog" / f"{table.lake}.properties").write_text("\n".join(table.settings("Trino")))
        (directory / "plugin").mkdir()
        (directory / "plugin" / "iceberg").symlink_to(installation / "plugin" / "iceberg")
        settings = {
            "node.environment": "test",
            "node.bind-ip": HOST,
            "node.internal-address": HOST,
            "http-server.http.port": split(self._address)[1],
            "http-server.log.enabled": "false",
            "discovery.uri": f"http://{self._address}",
        }
        (directory / "config.properties").write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command: list[str | Path] = [cache() / "trino" / "bin" / "java", "-Xmx2g", *java_options]
        command += ["-Dconfig=config.properties", "-cp", installation / "lib" / "*", "io.trino.server.TrinoServer"]
        credentials = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        self._process = Process("trino", command, directory, credentials)
        self._process.start()
        try:
            eventually(lambda: "SERVER STARTED" in self._process.log() or not self._process.running, "Trino", START_MAX)
            assert self._process.running, self._process.log()[-4000:]
            eventually(lambda: self._has_a_node_for(tables[0]), "Trino to discover its own node", START_MAX)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._process.kill()

    def by_catalog(self, table: Table, during: During | None = None) -> list[Row]:
        return self._run(filtered(self._query(table), during))

    def by_path(self, table: Table) -> list[Row]:
        raise NotImplementedError("Trino reads only through a catalog")

    def dead_letters(self, table: Table) -> list[Row]:
        return self._run(of_dead_letters(self._query(table)))

    def _has_a_node_for(self, table: Table) -> bool:
        """Any other failure of the query is left for that table's test to show."""
        try:
            self.by_catalog(table)
        except AssertionError as failure:
            return "NO_NODES_AVAILABLE" not in str(failure)
        return True

    def _query(self, table: Table) -> str:
        """A catalog has the name of its file, which here is the lake's."""
        return table.settings("Trino")[-1].removeprefix("# ").replace("lake.", f"{table.lake}.", 1)

    def _run(self, query: str) -> list[Row]:
        headers = {
            "X-Trino-User": "test",
            "X-Trino-Time-Zone": "UTC",
            "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
        }
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        request = urllib.request.Request(f"http://{self._address}/v1/statement", query.encode(), headers)
        rows = []
        while True:
            with opener.open(request) as response:
                page = json.load(response)
            assert "error" not in page, json.dumps(page["error"])[:3000]
            for values in page.get("data", []):
                pairs = zip(page["columns"], values, strict=True)
                rows.append({column["name"]: _plain(value, column["typeSignature"]) for column, value in pairs})
            if "nextUri" not in page:
                return rows
            request = urllib.request.Request(page["nextUri"], headers=headers)


def _plain(value: Any, signature: dict[str, Any]) -> Any:
    inner = [argument["value"] for argument in signature["arguments"]]
    match signature["rawType"]:
        case _ if value is None:
            return None
        case "row":
            pairs = zip(inner, value, strict=True)
            return {member["fieldName"]["name"]: _plain(part, member["typeSignature"]) for member, part in pairs}
        case "array":
            return [_plain(element, inner[0]) for element in value]
        case "map":
            return {key: _plain(member, inner[1]) for key, member in value.items()}
        case "timestamp with time zone":
            return datetime.fromisoformat(value.replace(" UTC", "Z"))
        case "date":
            return date.fromisoformat(value)
        case "decimal":
            return Decimal(value)
        case "varbinary":
            return base64.b64decode(value)
    return value
