"""AWS Signature Version 4, for services other than S3."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import parse_qsl, quote

ALGORITHM = "AWS4-HMAC-SHA256"


@dataclass(frozen=True)
class Signer:
    access_key: str
    secret_key: str
    region: str
    service: str

    def authorization(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> str:
        """The `Authorization` header that signs all of `headers`, which have names in lower case and `x-amz-date`."""
        path, _, query = target.partition("?")
        names = sorted(headers)
        pairs = sorted((quote(key, ""), quote(value, "")) for key, value in parse_qsl(query, keep_blank_values=True))
        request = [
            method,
            # The path is already encoded as it was sent, and is encoded once more.
            quote(path),
            "&".join(f"{key}={value}" for key, value in pairs),
            "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names),
            ";".join(names),
            hashlib.sha256(body).hexdigest(),
        ]
        time = headers["x-amz-date"]
        scope = [time[:8], self.region, self.service, "aws4_request"]
        text = [ALGORITHM, time, "/".join(scope), hashlib.sha256("\n".join(request).encode()).hexdigest()]

        key = f"AWS4{self.secret_key}".encode()
        for part in scope:
            key = hmac.digest(key, part.encode(), "sha256")
        signature = hmac.digest(key, "\n".join(text).encode(), "sha256").hex()
        credential = "/".join([self.access_key, *scope])
        return f"{ALGORITHM} Credential={credential}, SignedHeaders={';'.join(names)}, Signature={signature}"
