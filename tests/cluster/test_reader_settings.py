"""The settings that `status` prints work as pasted, whatever the table is called and however its catalog logs in."""

import pytest

from harness import reader
from harness.catalog_logins import BearerToken, ClientCredentials
from harness.printed import printed_settings

ODD_NAME = 'order\'s "lines"'


def assert_readers_find(settings, rows, secrets):
    """`secrets` maps each placeholder to what a user would put there."""

    def filled(engine):
        text = "\n".join(settings[engine])
        for placeholder, secret in secrets.items():
            text = text.replace(placeholder, secret)
        return text

    with reader.connect(iceberg=True) as database:
        attach, query, *_ = filled("DuckDB").splitlines()
        database.execute(attach)
        assert len(database.execute(query).fetchall()) == rows
    names = {}
    exec(filled("PyIceberg"), names)
    assert names["table"].scan().to_arrow().num_rows == rows


def test_a_table_with_an_odd_name_in_stoplogs_own_catalog(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=10), table={"identifier": f"select.{ODD_NAME}"})
    supervisor.wait(rows=10)
    supervisor.wait_until(lambda status: status["table"]["behind"] == 0, "the table")
    assert_readers_find(printed_settings(standalone, supervisor), 10, {})


@pytest.mark.catalogs
@pytest.mark.parametrize("kind", ["token", "oauth"])
def test_an_outside_catalog_with_a_login(cluster, outside, new_topic, kind):
    outside.proxy.use_prefix("analytics", "main")
    login = outside.proxy.login = BearerToken() if kind == "token" else ClientCredentials(600, "/token")
    if kind == "token":
        secrets = {"CATALOG_TOKEN": login.token}
    else:
        client, secret = login.CLIENT, login.secret
        secrets = {
            "CLIENT_ID:CLIENT_SECRET": f"{client}:{secret}",
            "'CLIENT_ID'": f"'{client}'",
            "'CLIENT_SECRET'": f"'{secret}'",
        }
    cluster.standalone(outside.config())
    table = outside.table()
    supervisor = table.supervise(cluster, new_topic(rows=10))
    table.wait_current(supervisor)

    settings = printed_settings(cluster, supervisor)
    assert [secret for secret in login.secrets if secret in str(settings)] == []
    assert_readers_find(settings, 10, secrets)
