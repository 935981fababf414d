"""Logging in to an outside catalog, and using the storage credentials that it vends."""

from functools import partial

import pytest

from harness import eventually
from harness.catalog_logins import BearerToken, ClientCredentials, SigV4
from harness.catalog_vending import Vendor, give_useless_credentials
from harness.faults import wait_problem
from harness.secrecy import assert_hidden, shown

TABLE_BUCKET = "arn:aws:s3tables:eu-west-1:111122223333:bucket/lake"
TABLE_BUCKET_PREFIX = "arn%3Aaws%3As3tables%3Aeu-west-1%3A111122223333%3Abucket%2Flake"


def test_oauth_tokens_and_vended_credentials_are_renewed_and_never_shown(cluster, outside_in_bucket, new_topic):
    outside, proxy = outside_in_bucket, outside_in_bucket.proxy
    proxy.use_prefix("analytics", "catalogs/main", moved=True)
    login = proxy.login = ClientCredentials(lifetime=4)
    vendor = proxy.vendor = Vendor(outside.bucket.minio, lifetime=6)
    give_useless_credentials(cluster, outside.bucket)
    outside.start(cluster)
    topic, table = new_topic(), outside.table()
    supervisor = table.supervise(cluster, topic)

    with topic.feeding():
        proxy.wait_commit()
        supervisor.wait_progress()
        vendor.wait_expired()
        supervisor.wait_progress()
        proxy.wait_commit()
        login.revoke_all()
        proxy.wait_commit()
        proxy.wait_commit()

    table.assert_exactly_once(supervisor)
    assert "FAILED" not in supervisor.outcomes()
    vendor.lifetime = 600
    printed = outside.verify(cluster, "--against-kafka")
    assert_hidden(proxy.secrets(), shown(cluster, supervisor) + printed)


@pytest.mark.catalogs
def test_they_are_renewed_before_they_expire(cluster, outside_in_bucket, s3_proxy, new_topic):
    outside, proxy = outside_in_bucket, outside_in_bucket.proxy
    login = proxy.login = ClientCredentials(lifetime=15)
    vendor = proxy.vendor = Vendor(outside.bucket.minio, lifetime=15, through=s3_proxy.address)
    give_useless_credentials(cluster, outside.bucket)
    outside.start(cluster)
    topic, table = new_topic(), outside.table()
    supervisor = table.supervise(cluster, topic)
    with topic.feeding(rows_per_second=20):
        for _ in range(2):
            supervisor.wait_progress()
            proxy.wait_commit()
            vendor.wait_expired()
    table.assert_exactly_once(supervisor)
    assert s3_proxy.requests and (s3_proxy.forbidden, login.expired_uses) == ([], 0)
    # Tokens and credentials are kept for a while, and not asked for anew with each request.
    assert len(login.tokens) < proxy.applied()


@pytest.mark.catalogs
def test_without_vending_the_nodes_own_credentials_serve(cluster, outside_in_bucket, bucket, new_topic):
    cluster.use_bucket(bucket)
    outside_in_bucket.start(cluster)
    table = outside_in_bucket.table()
    table.assert_exactly_once(table.supervise(cluster, new_topic(rows=10)))
    outside_in_bucket.verify(cluster, "--against-kafka")


@pytest.mark.catalogs
@pytest.mark.parametrize(
    "new_login",
    [BearerToken, partial(ClientCredentials, 3600, "/issuer/token"), partial(SigV4, "s3tables")],
    ids=["token", "oauth", "sigv4"],
)
def test_a_refused_login_is_a_problem_without_its_secret(cluster, outside, new_topic, new_login):
    proxy = outside.proxy
    proxy.use_prefix(TABLE_BUCKET, TABLE_BUCKET_PREFIX)
    login = proxy.login = new_login()
    cluster.env.update(login.env() if isinstance(login, SigV4) else {}, STOPLOG_LOG="debug")
    outside.start(cluster)
    topic, table = new_topic(rows=10), outside.table("europe.orders")
    supervisor = table.supervise(cluster, topic)
    table.assert_exactly_once(supervisor)
    assert not proxy.refused

    proxy.login = new_login()
    topic.fill(10)
    eventually(lambda: proxy.refused, "a refusal")
    wait_problem(cluster, supervisor, "catalog")
    refusal = cluster.cli("apply", cluster.write("spec.toml", supervisor.spec), "--dry-run", status=None)
    seen = shown(cluster, supervisor) + refusal.stdout + refusal.stderr + outside.verify(cluster, status=1)
    assert_hidden(login.secrets, seen)

    proxy.login = login
    table.assert_exactly_once(supervisor)
    supervisor.wait(state="running", problems=[])
