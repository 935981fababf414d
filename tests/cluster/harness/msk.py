"""Stands in for Amazon MSK's IAM login, and for the agent that gives a container its AWS credentials.

The gateway has botocore sign what each token says. If the signatures agree, it logs in to a real broker in its place.
"""

import re
import socket
import struct
import threading
import uuid
from base64 import urlsafe_b64decode
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.ports import free_address, split
from harness.serving import JsonHandler, ThreadServer, http_server

REGION = "eu-west-1"
SASL_AUTHENTICATE = 36
SIGNATURE_SECONDS = 900
FIRST_MESSAGE = re.compile(rb"n,,\x01auth=Bearer ([\w-]+)\x01\x01$")

# botocore's clock is replaced while it signs.
_signing = threading.Lock()


def new_credentials(temporary: bool) -> Credentials:
    """Made up. The session token has characters that a URL must escape."""
    session = f"session/{uuid.uuid4().hex}+==" if temporary else None
    return Credentials(f"TEST{uuid.uuid4().hex[:16].upper()}", f"test/secret+{uuid.uuid4().hex}", session)


def is_signed_with(token: str, credentials: Credentials) -> bool:
    url = urlsplit(urlsafe_b64decode(token + "==").decode())
    query = dict(parse_qsl(url.query))
    signed_at = datetime.strptime(query["X-Amz-Date"], "%Y%m%dT%H%M%SZ")
    is_fresh = abs(datetime.now(UTC) - signed_at.replace(tzinfo=UTC)) < timedelta(seconds=SIGNATURE_SECONDS)
    # This request is signed, and never sent.
    request = AWSRequest("GET", f"https://kafka.{REGION}.amazonaws.com/", params={"Action": "kafka-cluster:Connect"})
    with _signing, patch("botocore.auth.get_current_datetime", return_value=signed_at):
        SigV4QueryAuth(credentials, "kafka-cluster", REGION, expires=SIGNATURE_SECONDS).add_auth(request)
    expected = urlsplit(request.url)
    has_agent = query.pop("User-Agent", "").startswith("stoplog/")
    return is_fresh and has_agent and url[:3] == expected[:3] and query == dict(parse_qsl(expected.query))


class Gateway(ThreadServer):
    """Passes `address` on to a SASL_PLAINTEXT listener at `broker`, which `brokers_token` gives a login for."""

    def __init__(self, address: str, broker: str, brokers_token: Callable[[], str], credentials: Credentials) -> None:
        # The only ones that it accepts.
        self.credentials = credentials
        self.accepted: list[str] = []
        self.refused: list[str] = []
        self._brokers_token = brokers_token
        gateway = self

        class Handler(StreamRequestHandler):
            def handle(self) -> None:
                with suppress(OSError), socket.create_connection(split(broker)) as upstream:
                    threading.Thread(target=_copy, args=(upstream, self.connection), daemon=True).start()
                    while size := self.rfile.read(4):
                        request = gateway._translate(self.rfile.read(int.from_bytes(size)))
                        upstream.sendall(_framed(request))
                    upstream.shutdown(socket.SHUT_RDWR)

        class Server(ThreadingTCPServer):
            allow_reuse_address = daemon_threads = True

        self._server = Server(split(address), Handler)

    def _translate(self, request: bytes) -> bytes:
        """A token that is wrong goes on as it is, and the broker refuses it."""
        found = request[:2] == struct.pack(">h", SASL_AUTHENTICATE) and FIRST_MESSAGE.search(request)
        if not found:
            return request
        token = found[1].decode()
        if not is_signed_with(token, self.credentials):
            self.refused.append(token)
            return request
        self.accepted.append(token)
        header = request[: found.start() - 4]
        return header + _framed(f"n,,\x01auth=Bearer {self._brokers_token()}\x01\x01".encode())


def _framed(body: bytes) -> bytes:
    return struct.pack(">i", len(body)) + body


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_RDWR)


class CredentialsAgent(ThreadServer):
    """Serves `credentials` on loopback, as EKS Pod Identity does. They are always about to expire."""

    def __init__(self, directory: Path, credentials: Credentials) -> None:
        self.credentials = credentials
        address, token_file = free_address(), directory / "agent-token"
        token_file.write_text("test-agent-token")
        self.env = {
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://{address}/credentials",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(token_file),
        }
        agent = self

        class Handler(JsonHandler):
            def do_GET(self) -> None:
                current, expiry = agent.credentials, datetime.now(UTC) + timedelta(minutes=1)
                keys = {"AccessKeyId": current.access_key, "SecretAccessKey": current.secret_key}
                self.send_json(200, {**keys, "Token": current.token, "Expiration": expiry.isoformat()})

        self._server = http_server(address, Handler)
