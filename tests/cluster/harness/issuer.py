"""An OAuth 2.0 issuer of short-lived, signed tokens, which a real Kafka broker can verify."""

import json
import time
import uuid
from base64 import b64decode
from pathlib import Path
from urllib.parse import parse_qsl, unquote_plus

from joserfc import jwt
from joserfc.jwk import RSAKey

from harness import certificates
from harness.ports import free_address
from harness.serving import JsonHandler, ThreadServer, http_server

AUDIENCE = "kafka"
ISSUER = "stoplog-tests"
SCOPE = "kafka:read"
CLIENT_ID = "stoplog-client"
# Each way of sending it has to escape some of these.
CLIENT_SECRET = "a secret+of&the=client:100%"


class Issuer(ThreadServer):
    def __init__(self, directory: Path) -> None:
        self.tls = certificates.issue(directory)
        address = free_address()
        self.url = f"https://{address}/token"
        self.lifetime_seconds = 6
        self.down = False
        # Whether it takes the secret by HTTP's Basic scheme or in the form. It never takes both.
        self.takes_basic = False
        self.issued: list[str] = []
        self._key = RSAKey.generate_key(2048, {"kid": "only", "alg": "RS256", "use": "sig"})
        self.keys_file = directory / "keys.json"
        self.keys_file.write_text(json.dumps({"keys": [self._key.as_dict(private=False)]}))
        issuer = self

        class Handler(JsonHandler):
            def do_POST(self) -> None:
                form = dict(parse_qsl(self.read_body().decode()))
                status, answer = issuer._answer(form, self.headers.get("Authorization", ""))
                self.send_json(status, answer)

        self._server = http_server(address, Handler, self.tls)

    def settings(self, **changes: object) -> dict[str, object]:
        """A connection's `oauth`."""
        client = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET, "scope": SCOPE}
        return {"token_url": self.url, "ca": str(self.tls.ca), **client, **changes}

    def sign(self, subject: str, lifetime_seconds: int) -> str:
        now = int(time.time())
        claims = {"iss": ISSUER, "aud": AUDIENCE, "sub": subject, "scope": SCOPE, "jti": uuid.uuid4().hex}
        times = {"iat": now, "exp": now + lifetime_seconds}
        return jwt.encode({"alg": "RS256", "kid": "only"}, {**claims, **times}, self._key)

    def _answer(self, form: dict[str, str], authorization: str) -> tuple[int, dict[str, object]]:
        if self.down:
            return 503, {}
        client = [form.get("client_id"), form.get("client_secret")]
        if self.takes_basic:
            decoded = b64decode(authorization.removeprefix("Basic ")).decode()
            client = [unquote_plus(part) for part in decoded.split(":")]
        if form.get("grant_type") != "client_credentials":
            return 400, {"error": "unsupported_grant_type"}
        if client != [CLIENT_ID, CLIENT_SECRET]:
            # As a careless issuer might.
            return 401, {"error": "invalid_client", "error_description": f"unknown client: {client}"}
        if form.get("scope") != SCOPE:
            return 400, {"error": "invalid_scope"}
        token = self.sign(CLIENT_ID, self.lifetime_seconds)
        self.issued.append(token)
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime_seconds}
