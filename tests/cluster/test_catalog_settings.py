"""The rarer keys of a node's `[catalogs.NAME]`, and a spec's table properties."""

import secrets

import pytest

from harness import Message
from harness.catalog_logins import Login
from harness.catalog_vending import Vendor, give_useless_credentials
from harness.faults import wait_problem
from harness.minio import SECRET_KEY
from harness.secrecy import assert_hidden, shown

pytestmark = pytest.mark.catalogs


class HeaderLogin(Login):
    """Wants a header that no key but `headers` can give, and notes the names of all that it sees."""

    def __init__(self):
        # JSON escapes the quote, so a refusal does not repeat the key letter for letter.
        self.secrets = [secrets.token_hex(12), secrets.token_hex(12)]
        self.key = 'Key {}"{}'.format(*self.secrets)
        self.seen = set()

    def config(self, address):
        # The version is also a digit of the 404 that says that there is no table yet.
        return {"headers": {"Authorization": self.key, "X-Version": "4"}}

    def admits(self, request):
        self.seen |= request.headers.keys()
        return request.headers.get("authorization") == self.key


def test_headers_location_and_properties_serve_with_vending_turned_off(cluster, outside_in_bucket, new_topic):
    outside, proxy, bucket = outside_in_bucket, outside_in_bucket.proxy, outside_in_bucket.bucket
    login = proxy.login = HeaderLogin()
    vendor = proxy.vendor = Vendor(bucket.minio, lifetime=600)
    give_useless_credentials(cluster, bucket)
    storage = bucket.minio.iceberg_properties()
    base = f"s3://{bucket.name}/chosen"
    settings = {**proxy.config(), "vended_credentials": False, "location": f"{base}/", "properties": storage}
    cluster.standalone({"catalogs": {outside.name: settings}})
    topic, table = new_topic(rows=10), outside.table("europe.orders")
    topic.produce([Message(b"garbage")])
    supervisor = table.supervise(cluster, topic, properties={"owner": "sales", "tier": "gold"})
    table.assert_exactly_once(supervisor)

    assert not proxy.refused and not vendor.secrets and "x-iceberg-access-delegation" not in login.seen
    for each, name in [(table, "orders"), (table.dead_letters(), "orders_dead_letters")]:
        location = f"{base}/{outside.namespace}/europe/{name}"
        assert each.load().location() == location
        assert {file.rpartition("/")[0] for file in each.files()} == {f"{location}/data"}

    with table.load().transaction() as transaction:
        transaction.set_properties(steward="Ada")
    supervisor.apply(table={"properties": {"owner": "finance", "tier": "gold"}})
    topic.fill(1)
    table.assert_exactly_once(supervisor)
    assert {"owner": "finance", "tier": "gold", "steward": "Ada"}.items() <= table.load().properties.items()
    printed = outside.verify(cluster, "--against-kafka")

    # The proxy's refusal repeats the header.
    proxy.login = HeaderLogin()
    wait_problem(cluster, supervisor, "catalog")
    assert_hidden([*login.secrets, SECRET_KEY], shown(cluster, supervisor) + printed)
