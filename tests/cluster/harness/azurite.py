"""Azurite, Microsoft's emulator of Azure's Blob Storage, with one container."""

import base64
import hmac
from pathlib import Path
from urllib.parse import urlencode

from harness.api import send
from harness.locations import cache
from harness.ports import free_address, is_listening, split
from harness.process import Process
from harness.serving import ProcessServer

ACCOUNT = "stoplogtest"
KEY = base64.b64encode(b"azure-test-key").decode()
CONTAINER = "lake"


def signature() -> str:
    """A shared access signature for the whole account."""
    fields = {"sp": "rwdlac", "ss": "b", "srt": "sco", "se": "2100-01-01T00:00:00Z", "sv": "2019-12-12"}
    signed = [ACCOUNT, fields["sp"], fields["ss"], fields["srt"], "", fields["se"], "", "", fields["sv"], ""]
    digest = hmac.digest(base64.b64decode(KEY), "\n".join(signed).encode(), "sha256")
    return urlencode({**fields, "sig": base64.b64encode(digest).decode()})


class Azurite(ProcessServer):
    def __init__(self, directory: Path) -> None:
        program = cache() / "azurite/node_modules/azurite/dist/src/blob/main.js"
        if not program.exists():
            raise FileNotFoundError("there is no Azurite; run this through scripts/with-stores")
        directory.mkdir(parents=True, exist_ok=True)
        self.address = free_address()
        self.endpoint = f"http://{self.address}/{ACCOUNT}"
        self.url = f"abfss://{CONTAINER}@{ACCOUNT}.dfs.core.windows.net/warehouse"
        self.connection_string = f"AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={self.endpoint}"
        host, port = split(self.address)
        command: list[str | Path] = ["node", program, "--blobHost", host, "--blobPort", str(port)]
        command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
        self._process = Process("azurite", command, directory, {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"})

    def env(self) -> dict[str, str]:
        """What a node needs."""
        return {"AZURE_STORAGE_ENDPOINT": self.endpoint, "AZURE_STORAGE_ACCOUNT_KEY": KEY}

    def vended(self) -> dict[str, str]:
        """What a catalog would vend."""
        host = f"{ACCOUNT}.dfs.core.windows.net"
        return {f"adls.connection-string.{host}": self.endpoint, f"adls.sas-token.{host}": signature()}

    def _is_ready(self) -> bool:
        return is_listening(self.address)

    def _prepare(self) -> None:
        created = send(self.address, "PUT", f"/{ACCOUNT}/{CONTAINER}?restype=container&{signature()}")
        assert created.status == 201, created
