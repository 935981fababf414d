"""The catalog's proxy and the other writer do what the tests count on. PyIceberg stands in for Stoplog."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

import pyarrow
import pytest
import requests
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import CommitStateUnknownException, OAuthError, RESTError, UnauthorizedError
from pyiceberg.schema import Schema
from pyiceberg.types import IntegerType, LongType, NestedField, StringType, TimestamptzType

from harness import eventually
from harness.catalog_faults import Hold, Lose, When
from harness.catalog_logins import BearerToken, ClientCredentials, Request, SigV4
from harness.catalog_server import NessieServer
from harness.catalog_vending import Vendor
from harness.other_writer import OtherWriter
from harness.outside import Outside
from harness.records import generate
from harness.sigv4 import Signer

pytestmark = pytest.mark.catalogs

SCHEMA = Schema(
    NestedField(1, "id", LongType()),
    NestedField(2, "time", TimestamptzType()),
    NestedField(3, "page", StringType()),
    NestedField(4, "delta", LongType()),
    NestedField(5, "_kafka_partition", IntegerType(), required=True),
    NestedField(6, "_offset", LongType(), required=True),
)
ROWS = {(0, row.id): row for row in islice(generate(1), 20)}


def append(table, offsets):
    rows = [{**ROWS[0, offset]._asdict(), "_kafka_partition": 0, "_offset": offset} for offset in offsets]
    table.append(pyarrow.Table.from_pylist(rows, table.schema().as_arrow()))


def through_proxy(outside, **changes):
    config = {key.replace("_", "-"): value for key, value in outside.proxy.config().items()}
    storage = {key: value for key, value in outside.client.properties.items() if key.startswith("s3.")}
    return load_catalog("proxied", **{**config, **storage, **changes})


@pytest.fixture(params=["outside", "outside_in_bucket", "nessie"])
def any_outside(request, tmp_path):
    if request.param != "nessie":
        yield request.getfixturevalue(request.param)
        return
    bucket = request.getfixturevalue("bucket")
    with NessieServer(tmp_path / "nessie", bucket) as nessie, Outside(nessie.catalog, None, bucket) as outside:
        yield outside


def test_both_readers_see_each_change_of_the_other_writer(any_outside):
    table = any_outside.table()
    append(table.create(SCHEMA), range(10))
    append(table.load(), range(10, 20))
    other = OtherWriter(table)
    for change in (
        lambda: other.append(3),
        lambda: other.delete_by_position([1, 12]),
        lambda: other.delete_by_copying([2]),
        other.rewrite_files,
        lambda: other.append(1),
    ):
        change()
        table.assert_holds(ROWS)
    assert len(table.records()) == 21
    any_outside.proxy.inject(Lose(When.AFTER, 500), "append")
    with suppress(CommitStateUnknownException):
        append(through_proxy(any_outside).load_table(table.identifier), [0])
    assert any_outside.proxy.applied() == 1
    with pytest.raises(AssertionError, match="1 duplicated"):
        table.assert_holds(ROWS)


def test_the_other_writer_rolls_back_expires_adds_a_column_drops_and_registers(outside):
    table = outside.table("europe.orders")
    other = OtherWriter(table)
    append(table.create(SCHEMA), range(20))
    first = table.load().current_snapshot()
    append(table.load(), [0])
    other.set_current_snapshot(first.snapshot_id)
    other.expire_snapshots()
    assert table.load().snapshots() == [first]
    other.add_column("note")
    assert table.query("SELECT DISTINCT note FROM {table}") == [(None,)]
    metadata = other.drop()
    assert not table.exists()
    other.register(metadata)
    table.assert_holds(ROWS)


def test_faults_strike_before_or_after_the_catalog_has_a_commit(outside):
    table, proxy = outside.table(), outside.proxy
    table.create(SCHEMA, properties={"commit.retry.num-retries": "0"})

    def commit():
        append(through_proxy(outside).load_table(table.identifier), [0])

    for fault, rows in [(Lose(When.BEFORE), 0), (Lose(When.BEFORE, 502), 0), (Lose(When.AFTER, 500), 1)]:
        proxy.inject(fault)
        with pytest.raises((requests.ConnectionError, CommitStateUnknownException)):
            commit()
        assert len(table.records()) == rows

    with ThreadPoolExecutor() as pool:
        hold = proxy.inject(Hold(When.AFTER))
        waiting = pool.submit(commit)
        hold.wait_struck()
        assert len(table.records()) == 2 and not waiting.done()
        assert hold.release() == 200 and waiting.result() is None

    late = proxy.inject(Hold(When.BEFORE, 504))
    with pytest.raises(CommitStateUnknownException):
        commit()
    OtherWriter(table).append(1)
    assert late.release() == 409
    assert [commit.status for commit in proxy.commits] == [200, 200, 409]

    proxy.go_down()
    with pytest.raises(requests.ConnectionError):
        commit()
    proxy.come_up()
    commit()


def test_tokens_are_demanded_and_expire_and_config_moves_the_routes(outside):
    table, proxy = outside.table("europe.orders"), outside.proxy
    proxy.use_prefix("analytics", "catalogs/main", moved=True)
    proxy.login = BearerToken()
    with pytest.raises(UnauthorizedError):
        through_proxy(outside, token="wrong")
    with pytest.raises(RESTError, match="no such warehouse"):
        through_proxy(outside, warehouse="wrong")
    client = through_proxy(outside)
    client.create_namespace((outside.namespace, "europe"))
    assert client.create_table(table.identifier, SCHEMA).location().startswith(outside.root)

    login = proxy.login = ClientCredentials(lifetime=2, token_path="/issuer/token")
    with pytest.raises(OAuthError):
        through_proxy(outside, credential="stoplog:wrong")
    append(through_proxy(outside).load_table(table.identifier), range(20))
    table.assert_holds(ROWS)
    request = Request("GET", "/", {"authorization": f"Bearer {next(iter(login.tokens))}"}, b"")
    eventually(lambda: not login.admits(request), "the token to expire")


def test_a_signature_covers_the_path_the_query_and_the_body():
    login = SigV4()
    headers = {"host": "lake", "x-amz-date": "20260331T000000Z", "x-amz-security-token": login.session_token}
    signed = {**headers, "authorization": login.signer.authorization("POST", "/a%3Ab?c=d", headers, b"{}")}
    assert login.admits(Request("POST", "/a%3Ab?c=d", signed, b"{}"))
    for target, body in [("/a:b?c=d", b"{}"), ("/a%3Ab?c=e", b"{}"), ("/a%3Ab?c=d", b"[]")]:
        assert not login.admits(Request("POST", target, signed, body))

    # As botocore signs the same request.
    signer = Signer("key", "secret", "eu-west-1", "glue")
    assert signer.authorization("POST", "/a%3Ab?c=d%2Fe", {**headers, "x-amz-security-token": "t"}, b"{}").endswith(
        "a8c700c88b6a5b89d7dcb46cf12c9a4f5afff53ba14bc7bf0ff2bbb605a0b229"
    )


def test_vended_credentials_open_one_table_for_a_while(outside_in_bucket):
    outside = outside_in_bucket
    table = outside.table()
    table.create(SCHEMA)
    outside.proxy.vendor = Vendor(outside.bucket.minio, lifetime=10)
    vended = through_proxy(outside).load_table(table.identifier)
    append(vended, range(20))
    table.assert_holds(ROWS)

    def is_denied(location):
        try:
            vended.io.new_input(location).open().close()
        except OSError as refusal:
            return "ACCESS_DENIED" in str(refusal)

    assert is_denied(outside.table("other").create(SCHEMA).metadata_location)
    outside.proxy.vendor.wait_expired()
    assert is_denied(vended.metadata_location)
    renewal = requests.get(f"{outside.proxy.uri}/v1/namespaces/{outside.namespace}/tables/orders/credentials").json()
    assert [credentials["prefix"] for credentials in renewal["storage-credentials"]] == [vended.location()]
