"""The logins that a `CatalogProxy` can demand."""

import re
import secrets
import time
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, unquote_plus

from harness.sigv4 import Signer


@dataclass(frozen=True)
class Request:
    method: str
    # The path and the query, as sent.
    target: str
    # With names in lower case.
    headers: Mapping[str, str]
    body: bytes


class Login:
    """Lets everyone in. Each subclass demands something."""

    def __init__(self) -> None:
        # All that must never be shown.
        self.secrets: list[str] = []

    def config(self, address: str) -> dict[str, object]:
        """The keys of a node's `[catalogs.NAME]`, for a proxy at that address."""
        return {}

    def admits(self, request: Request) -> bool:
        return True


class BearerToken(Login):
    def __init__(self) -> None:
        self.token = f"token-{secrets.token_hex(12)}"
        self.secrets = [self.token]

    def config(self, address: str) -> dict[str, object]:
        return {"token": self.token}

    def admits(self, request: Request) -> bool:
        return request.headers.get("authorization") == f"Bearer {self.token}"


class ClientCredentials(Login):
    """OAuth2. Tokens come from the catalog's own route, or with `token_path` from a server apart from it."""

    CLIENT = "stoplog"
    SCOPE = "PRINCIPAL_ROLE:ALL"

    def __init__(self, lifetime: int, token_path: str | None = None) -> None:
        # It has characters that a form must escape, and the colon that also parts it from the client's id.
        self.secret = f"secret-{secrets.token_hex(12)}:&="
        self.secrets = [self.secret.partition(":")[0]]
        self.lifetime = lifetime
        self.token_path = token_path
        # When each token that was issued expires.
        self.tokens: dict[str, float] = {}
        self.expired_uses = 0

    def config(self, address: str) -> dict[str, object]:
        server = {"oauth2_server_uri": f"http://{address}{self.token_path}"} if self.token_path else {}
        return {"credential": f"{self.CLIENT}:{self.secret}", "scope": self.SCOPE, **server}

    def admits(self, request: Request) -> bool:
        expiry = self.tokens.get(request.headers.get("authorization", "").removeprefix("Bearer "))
        if expiry is not None and expiry < time.monotonic():
            self.expired_uses += 1
            return False
        return expiry is not None

    def revoke_all(self) -> None:
        self.tokens = {}

    def issue(self, request: Request) -> tuple[int, dict[str, object]]:
        form = dict(parse_qsl(request.body.decode()))
        client, secret = form.get("client_id"), form.get("client_secret")
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme == "Basic":
            client, secret = map(unquote_plus, b64decode(encoded).decode().split(":", 1))
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        if (client, secret) != (self.CLIENT, self.secret):
            return 401, {"error": "invalid_client", "error_description": f"no client has the secret {secret}"}
        if form.get("scope") != self.SCOPE:
            return 400, {"error": "invalid_scope"}
        token = f"token-{secrets.token_hex(12)}"
        self.secrets.append(token)
        self.tokens[token] = time.monotonic() + self.lifetime
        return 200, {"access_token": token, "token_type": "bearer", "expires_in": self.lifetime}


class SigV4(Login):
    def __init__(self, service: str = "glue") -> None:
        self.signer = Signer("catalog-user", f"secret-{secrets.token_hex(12)}", "eu-west-1", service)
        self.session_token = f"session-{secrets.token_hex(12)}"
        self.secrets = [self.signer.secret_key, self.session_token]

    def config(self, address: str) -> dict[str, object]:
        return {"sigv4": {"region": self.signer.region, "service": self.signer.service}}

    def env(self) -> dict[str, str]:
        """What a node signs with."""
        return {
            "AWS_ACCESS_KEY_ID": self.signer.access_key,
            "AWS_SECRET_ACCESS_KEY": self.signer.secret_key,
            "AWS_SESSION_TOKEN": self.session_token,
        }

    def admits(self, request: Request) -> bool:
        presented = request.headers.get("authorization", "")
        listed = re.search(r"SignedHeaders=([^,]+)", presented)
        names = set(listed[1].split(";")) if listed else set()
        if not {"host", "x-amz-date"} <= names <= request.headers.keys():
            return False
        signed = {name: request.headers[name] for name in names}
        expected = self.signer.authorization(request.method, request.target, signed, request.body)
        has_session = request.headers.get("x-amz-security-token") == self.session_token
        return has_session and presented.replace(", ", ",") == expected.replace(", ", ",")
