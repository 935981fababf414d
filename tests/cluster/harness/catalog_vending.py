"""The storage credentials that a `CatalogProxy` can vend."""

import http.client
import json
import time
from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import urlencode
from xml.etree import ElementTree

from harness import times
from harness.cluster import Cluster
from harness.minio import ACCESS_KEY, REGION, SECRET_KEY, Bucket, Minio
from harness.sigv4 import Signer
from harness.waiting import eventually


class Vendor:
    """Vends credentials from MinIO's STS, each good for one table's location and for `lifetime` seconds."""

    def __init__(self, minio: Minio, lifetime: int, through: str | None = None) -> None:
        self._minio = minio
        self._endpoint = f"http://{through or minio.address}"
        self.lifetime = lifetime
        self.secrets: list[str] = []
        self._expiries: list[int] = []

    def wait_expired(self) -> None:
        """Waits until nothing that has been vended so far is good."""
        last = max(self._expiries)
        eventually(lambda: times.now() > last, "the vended credentials to expire")

    def vend(self, location: str) -> dict[str, str]:
        # The shortest session is 15 minutes, so it is the session's policy that ends sooner.
        expiry = (times.now() // 1000 + self.lifetime) * 1000
        path = location.removeprefix("s3://").rstrip("/")
        bucket = path.partition("/")[0]
        until = {"Effect": "Allow", "Condition": {"DateLessThan": {"aws:CurrentTime": times.spell(expiry)}}}
        statements = [
            {**until, "Action": ["s3:*"], "Resource": [f"arn:aws:s3:::{path}/*"]},
            {**until, "Action": ["s3:ListBucket", "s3:GetBucketLocation"], "Resource": [f"arn:aws:s3:::{bucket}"]},
        ]
        session = self._assume_role({"Version": "2012-10-17", "Statement": statements})
        self._expiries.append(expiry)
        self.secrets += [session["SecretAccessKey"], session["SessionToken"]]
        return {
            "s3.access-key-id": session["AccessKeyId"],
            "s3.secret-access-key": session["SecretAccessKey"],
            "s3.session-token": session["SessionToken"],
            "s3.session-token-expires-at-ms": str(expiry),
            "s3.endpoint": self._endpoint,
            "s3.path-style-access": "true",
            "s3.region": REGION,
            "client.region": REGION,
        }

    def _assume_role(self, policy: Mapping[str, Any]) -> dict[str, str]:
        body = urlencode({"Action": "AssumeRole", "Version": "2011-06-15", "Policy": json.dumps(policy)}).encode()
        headers = {
            "content-type": "application/x-www-form-urlencoded",
            "host": self._minio.address,
            "x-amz-date": time.strftime("%Y%m%dT%H%M%SZ", time.gmtime()),
        }
        authorization = Signer(ACCESS_KEY, SECRET_KEY, REGION, "sts").authorization("POST", "/", headers, body)
        with closing(http.client.HTTPConnection(self._minio.address)) as service:
            service.request("POST", "/", body, {**headers, "authorization": authorization})
            reply = service.getresponse().read()
        fields = ElementTree.fromstring(reply).findall(".//{*}Credentials/*")
        if not fields:
            raise RuntimeError(f"MinIO gave no session: {reply!r}")
        return {field.tag.partition("}")[2]: field.text or "" for field in fields}


def give_useless_credentials(cluster: Cluster, bucket: Bucket) -> None:
    """The nodes can then use the bucket only with what the catalog vends."""
    cluster.env.update(bucket.env(), AWS_ACCESS_KEY_ID="nobody", AWS_SECRET_ACCESS_KEY="opens-nothing")
