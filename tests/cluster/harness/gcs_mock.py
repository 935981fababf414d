"""A mock of Google Cloud Storage with one bucket, written from Google's descriptions of its APIs.

Stoplog and DuckDB use the XML API, and PyArrow reads through the JSON API. As at Google, each write gives an object a
new generation, `x-goog-if-generation-match` is the precondition, in which 0 stands for no object, and S3's
`If-None-Match: *` guards no write.
"""

import argparse
import base64
import hashlib
import itertools
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

BUCKET = "lake"
TOKEN = "gcs-test-token"
HMAC_KEY_ID = "GOOGTESTKEY"
PART_BYTES_MIN = 5 << 20
# Small, so that listings take several pages.
KEYS_PER_PAGE = 3
BACKLOG = 128
MODIFIED_HEADER, MODIFIED = "Thu, 01 Jan 2026 00:00:00 GMT", "2026-01-01T00:00:00.000Z"


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stored:
    data: bytes
    generation: int

    def headers(self) -> dict[str, str]:
        return {"ETag": _etag(self.data), "x-goog-generation": str(self.generation), "Last-Modified": MODIFIED_HEADER}


class Service:
    def __init__(self, account_key: rsa.RSAPublicKey, ignores_conditions: bool) -> None:
        self._account_key = account_key
        self._ignores_conditions = ignores_conditions
        self._objects: dict[str, Stored] = {}
        self._uploads: dict[str, dict[str, bytes]] = {}
        self._numbers = itertools.count(1_700_000_000_000_000)
        self._lock = threading.Lock()

    def answer(self, method: str, target: str, headers: Message, body: bytes) -> Answer:
        url = urlsplit(target)
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        in_json_api = re.fullmatch("/storage/v1/b/([^/]+)/o/(.+)", url.path)
        if in_json_api:
            bucket, name = in_json_api.groups()
        else:
            bucket, _, name = url.path[1:].partition("/")
        bucket, name = unquote(bucket), unquote(name)
        if not self._is_known(headers.get("Authorization", "")):
            return _error(401, "AuthenticationRequired")
        if bucket != BUCKET:
            return _error(404, "NoSuchBucket")
        with self._lock:
            if not name:
                return self._list(query)
            if "uploads" in query or "uploadId" in query:
                return self._upload_in_parts(method, name, query, body)
            if method == "PUT":
                return self._put(name, headers.get("x-goog-if-generation-match"), body)
            if name not in self._objects:
                return _error(404, "NoSuchKey")
            if method == "DELETE":
                del self._objects[name]
                return Answer(204)
            if in_json_api and query.get("alt") != "media":
                return _describe(name, self._objects[name])
            return _read(self._objects[name], headers.get("Range", ""))

    def _is_known(self, authorization: str) -> bool:
        """A vended token, a service account's own, or an HMAC key, of which only the id is checked."""
        if authorization == f"Bearer {TOKEN}" or f"Credential={HMAC_KEY_ID}/" in authorization:
            return True
        signed, _, signature = authorization.removeprefix("Bearer ").rpartition(".")
        with suppress(InvalidSignature, ValueError):
            decoded = base64.urlsafe_b64decode(signature + "==")
            self._account_key.verify(decoded, signed.encode(), padding.PKCS1v15(), hashes.SHA256())
            return True
        return False

    def _put(self, name: str, expected_generation: str | None, data: bytes) -> Answer:
        generation = self._objects[name].generation if name in self._objects else 0
        if expected_generation not in (None, str(generation)) and not self._ignores_conditions:
            return _error(412, "PreconditionFailed")
        self._objects[name] = Stored(data, next(self._numbers))
        return Answer(200, headers=self._objects[name].headers())

    def _list(self, query: dict[str, str]) -> Answer:
        after = query.get("continuation-token") or query.get("start-after", "")
        names = sorted(name for name in self._objects if name.startswith(query.get("prefix", "")) and name > after)
        page = names[:KEYS_PER_PAGE]
        listed = "".join(
            f"<Contents><Key>{escape(name)}</Key><Size>{len(self._objects[name].data)}</Size>"
            f"<LastModified>{MODIFIED}</LastModified></Contents>"
            for name in page
        )
        more = f"<NextContinuationToken>{escape(page[-1])}</NextContinuationToken>" if page != names else ""
        return _xml("ListBucketResult", listed + more)

    def _upload_in_parts(self, method: str, name: str, query: dict[str, str], body: bytes) -> Answer:
        if "uploads" in query:
            upload = str(next(self._numbers))
            self._uploads[upload] = {}
            return _xml("InitiateMultipartUploadResult", f"<UploadId>{upload}</UploadId>")
        if query["uploadId"] not in self._uploads:
            return _error(404, "NoSuchUpload")
        if method == "PUT":
            self._uploads[query["uploadId"]][query["partNumber"]] = body
            return Answer(200, headers={"ETag": _etag(body)})
        received = self._uploads.pop(query["uploadId"])
        if method == "DELETE":
            return Answer(204)
        named = [(part.findtext("PartNumber", ""), part.findtext("ETag")) for part in ElementTree.fromstring(body)]
        if any(number not in received or _etag(received[number]) != etag for number, etag in named):
            return _error(400, "InvalidPart")
        parts = [received[number] for number, _ in named]
        if any(len(part) < PART_BYTES_MIN for part in parts[:-1]):
            return _error(400, "EntityTooSmall")
        headers = self._put(name, None, b"".join(parts)).headers
        return Answer(200, _xml("CompleteMultipartUploadResult", f"<ETag>{headers['ETag']}</ETag>").body, headers)


def _etag(data: bytes) -> str:
    return f'"{hashlib.md5(data).hexdigest()}"'


def _xml(root: str, content: str, status: int = 200) -> Answer:
    return Answer(status, f"<?xml version='1.0' encoding='UTF-8'?><{root}>{content}</{root}>".encode())


def _error(status: int, code: str) -> Answer:
    return _xml("Error", f"<Code>{code}</Code>", status)


def _describe(name: str, stored: Stored) -> Answer:
    resource = {"bucket": BUCKET, "name": name, "size": str(len(stored.data)), "generation": str(stored.generation)}
    return Answer(200, json.dumps({**resource, "updated": MODIFIED}).encode())


def _read(stored: Stored, asked_range: str) -> Answer:
    size = len(stored.data)
    if not (bounds := re.fullmatch(r"bytes=(\d+)-(\d*)", asked_range)):
        return Answer(200, stored.data, stored.headers())
    first, last = int(bounds[1]), min(int(bounds[2] or size), size - 1)
    if first >= size:
        return _error(416, "InvalidRange")
    headers = {**stored.headers(), "Content-Range": f"bytes {first}-{last}/{size}"}
    return Answer(206, stored.data[first : last + 1], headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, service: Service, *connection: Any) -> None:
        self._service = service
        # The client may hang up at any time.
        with suppress(OSError):
            super().__init__(*connection)

    def _serve(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            raise ConnectionAbortedError
        answer = self._service.answer(self.command, self.path, self.headers, body)
        self.send_response_only(answer.status)
        for name, value in {**answer.headers, "Content-Length": str(len(answer.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)

    do_DELETE = do_GET = do_HEAD = do_POST = do_PUT = _serve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int)
    parser.add_argument("account_key", type=Path, help="the public key of the one service account")
    parser.add_argument("--ignore-conditions", action="store_true")
    arguments = parser.parse_args()
    key = serialization.load_pem_public_key(arguments.account_key.read_bytes())
    assert isinstance(key, rsa.RSAPublicKey)
    service = Service(key, arguments.ignore_conditions)
    ThreadingHTTPServer.request_queue_size = BACKLOG
    ThreadingHTTPServer(("127.0.0.1", arguments.port), lambda *client: _Handler(service, *client)).serve_forever()


if __name__ == "__main__":
    main()
