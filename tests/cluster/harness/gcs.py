"""The mock of Google Cloud Storage, in a process of its own, since PyArrow holds Python's lock while it reads."""

import json
import sys
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from harness import gcs_mock
from harness.ports import free_address, is_listening, split
from harness.process import Process
from harness.serving import ProcessServer


class Gcs(ProcessServer):
    def __init__(self, directory: Path, ignores_conditions: bool = False) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.address = free_address()
        self.endpoint = f"http://{self.address}"
        self.url = f"gs://{gcs_mock.BUCKET}/warehouse"
        self._key = rsa.generate_private_key(65537, 2048)
        public_key = directory / "account.pem"
        public_key.write_bytes(self._key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
        command: list[str | Path] = [sys.executable, "-P", gcs_mock.__file__, str(split(self.address)[1]), public_key]
        if ignores_conditions:
            command.append("--ignore-conditions")
        self._process = Process("gcs", command, directory)

    def env(self) -> dict[str, str]:
        """What a node needs. With a service account's key it signs its own tokens, and asks no other server."""
        pem = self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        account = {"private_key": pem.decode(), "private_key_id": "1", "client_email": "stoplog@example.invalid"}
        return {"GOOGLE_BASE_URL": self.endpoint, "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account)}

    def vended(self) -> dict[str, str]:
        """What a catalog would vend."""
        expiry = {"gcs.oauth2.token-expires-at": "4102444800000"}
        return {"gcs.service.host": self.endpoint, "gcs.oauth2.token": gcs_mock.TOKEN, **expiry}

    def _is_ready(self) -> bool:
        return is_listening(self.address)
