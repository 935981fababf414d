"""Logins that expire, against a real broker that grants each just the documented ACLs."""

import shutil
from urllib.parse import quote_plus

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness import Topic, eventually, free_address
from harness.guarded_kafka import GuardedKafka, least_acls
from harness.issuer import CLIENT_ID, CLIENT_SECRET, Issuer
from harness.kafka import USERNAME
from harness.msk import REGION, CredentialsAgent, Gateway, new_credentials
from harness.probe import Probe

slow = pytest.mark.brokers

SOURCE = {"brokers": None, "connection": "prod", "consumer_group": "lag"}
MSK_USER = "msk-role"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    directory = tmp_path_factory.mktemp("guarded")
    with Issuer(directory / "issuer") as issuer, GuardedKafka(directory / "kafka", issuer) as server:
        yield server


@pytest.fixture
def issuer(guarded):
    guarded.issuer.down = guarded.issuer.takes_basic = False
    guarded.issuer.issued.clear()
    return guarded.issuer


@pytest.fixture
def topic(guarded, seed):
    topic = Topic(guarded.kafka, seed, partitions=2)
    topic.create()
    topic.fill(20)
    return topic


def start(cluster, **connection):
    cluster.env["STOPLOG_LOG"] = "debug"
    return cluster.standalone({"connections": {"prod": connection}})


def oauth_connection(guarded, **changes):
    properties = {"ssl.ca.location": guarded.kafka.ca}
    oauth = guarded.issuer.settings(**changes)
    return {"brokers": guarded.kafka.secure_brokers, "properties": properties, "oauth": oauth}


def wait_said(supervisor, words):
    return supervisor.wait_until(lambda status: words in str(status), f"the words {words!r}")


def assert_no_secret(cluster, supervisor, secrets):
    said = str([supervisor.status(), supervisor.events(), [node.log() for node in cluster.nodes()]])
    assert supervisor.name in said
    assert [secret for secret in secrets if secret in said or quote_plus(secret) in said] == []


def committed(topic, group):
    consumer = Consumer({**topic.kafka.client_config(), "group.id": group})
    found = consumer.committed([TopicPartition(topic.name, partition) for partition in range(topic.partitions)], 30)
    consumer.close()
    return {str(place.partition): place.offset for place in found}


def test_tokens_are_renewed_and_an_issuer_that_fails_is_named(cluster, guarded, issuer, topic):
    guarded.allow(CLIENT_ID, least_acls(topic.name, "lag"))
    start(cluster, **oauth_connection(guarded, extensions={"logicalCluster": "lkc-1"}))
    supervisor = cluster.supervise(topic, source=SOURCE)

    with topic.feeding():
        supervisor.wait_progress()
        # The coordinator and the worker each have a token, and get the next at half its life.
        issuer.takes_basic, first = True, len(issuer.issued)
        eventually(lambda: len(issuer.issued) >= first + 4, "the first tokens to expire")
        supervisor.wait_progress()
        issuer.down = True
        wait_said(supervisor, f"the OAuth issuer at {issuer.url} gave no token to the client `{CLIENT_ID}`: 503")
        issuer.down = False
        supervisor.wait_progress()

    supervisor.assert_exactly_once()
    assert "FAILED" not in supervisor.outcomes()
    assert_no_secret(cluster, supervisor, [CLIENT_SECRET, *issuer.issued])


def test_a_rotated_certificate_is_used_without_a_restart(cluster, guarded, topic, tmp_path):
    old, new = guarded.client_certificates["CN=old"], guarded.client_certificates["CN=new"]
    certificate, key = shutil.copy(old.certificate, tmp_path), shutil.copy(old.key, tmp_path)
    for user in guarded.client_certificates:
        guarded.allow(user, least_acls(topic.name, "lag"))
    files = {"ssl.ca.location": guarded.kafka.ca, "ssl.certificate.location": certificate, "ssl.key.location": key}
    node = start(cluster, brokers=guarded.tls_brokers, properties={"security.protocol": "SSL", **files})
    supervisor = cluster.supervise(topic, source=SOURCE)

    with topic.feeding():
        supervisor.wait_progress()
        shutil.copy(new.certificate, certificate)
        node.wait_until(lambda: "the changed TLS files do not load" in node.log(), "to meet half a rotation")
        supervisor.wait_progress()
        shutil.copy(new.key, key)
        guarded.allow("CN=old", [])
    topic.fill(20)

    supervisor.assert_exactly_once()
    assert supervisor.outcomes() == []
    assert_no_secret(cluster, supervisor, [files.key.read_text().splitlines()[1] for files in (old, new)])


def test_the_documented_acls_suffice_and_status_names_one_that_is_missing(cluster, guarded, topic):
    read, describe_configs, group = least_acls(topic.name, "lag")
    guarded.allow(USERNAME, [describe_configs])
    start(cluster, brokers=guarded.kafka.secure_brokers, properties=guarded.kafka.secure_properties())
    supervisor = cluster.supervise(topic, source=SOURCE)
    wait_said(supervisor, f"grant the login Read on the topic {topic.name}")

    guarded.allow(USERNAME, [read, describe_configs])
    supervisor.assert_exactly_once()
    supervisor.wait_until(lambda status: "Read on the group lag" in str(status.get("warnings")), "a warning")

    guarded.allow(USERNAME, [read, describe_configs, group])
    supervisor.wait_until(lambda status: not status.get("warnings"), "the warning to go")
    assert committed(topic, "lag") == topic.ends()
    assert "20 records" in cluster.cli("verify", "--against-kafka", "--config", "standalone.toml").stdout


def msk_connection(guarded):
    # The gateway has to read the token.
    properties = {"security.protocol": "SASL_PLAINTEXT"}
    return {"brokers": guarded.gateway, "properties": properties, "aws_iam": {"region": REGION}}


def msk_gateway(guarded, credentials, session_seconds):
    def brokers_token():
        return guarded.issuer.sign(MSK_USER, session_seconds)

    return Gateway(guarded.gateway, guarded.behind_gateway, brokers_token, credentials)


def test_msks_token_is_what_botocore_signs(cluster, guarded, topic):
    guarded.allow(MSK_USER, least_acls(topic.name, "lag"))
    credentials = new_credentials(temporary=False)
    cluster.env.update(AWS_ACCESS_KEY_ID=credentials.access_key, AWS_SECRET_ACCESS_KEY=credentials.secret_key)
    with msk_gateway(guarded, credentials, session_seconds=600) as gateway:
        start(cluster, **msk_connection(guarded))
        supervisor = cluster.supervise(topic, source=SOURCE)
        supervisor.assert_exactly_once()
    assert gateway.accepted and not gateway.refused
    assert_no_secret(cluster, supervisor, [credentials.secret_key, *gateway.accepted])


@slow
def test_msks_token_follows_temporary_credentials(cluster, guarded, topic, tmp_path):
    guarded.allow(MSK_USER, least_acls(topic.name, "lag"))
    first, second = new_credentials(temporary=True), new_credentials(temporary=True)
    with CredentialsAgent(tmp_path, first) as agent, msk_gateway(guarded, first, session_seconds=4) as gateway:
        cluster.env.update(agent.env)
        start(cluster, **msk_connection(guarded))
        supervisor = cluster.supervise(topic, source=SOURCE)
        supervisor.assert_exactly_once()
        assert not gateway.refused

        gateway.credentials = second
        wait_said(supervisor, "authentication")
        topic.fill(20)
        agent.credentials = second
        supervisor.assert_exactly_once()
    secrets = [secret for each in (first, second) for secret in (each.secret_key, each.token)]
    assert_no_secret(cluster, supervisor, [*secrets, *gateway.accepted, *gateway.refused])


@slow
@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"client_secret": "not-the-secret"}, "401 Unauthorized, invalid_client; check the client's id and secret"),
        ({"scope": "another"}, "400 Bad Request, invalid_scope; check the scope"),
    ],
)
def test_an_issuers_refusal_is_in_the_status(cluster, guarded, issuer, topic, changes, words):
    start(cluster, **oauth_connection(guarded, **changes))
    supervisor = cluster.supervise(topic, source=SOURCE)
    wait_said(supervisor, words)
    assert_no_secret(cluster, supervisor, [CLIENT_SECRET, "not-the-secret"])


@slow
def test_a_renewal_interrupts_no_reading(cluster, guarded, issuer, topic):
    guarded.allow(CLIENT_ID, least_acls(topic.name, "lag"))
    node = start(cluster, **oauth_connection(guarded))
    supervisor = cluster.supervise(topic, source=SOURCE)
    with topic.feeding():
        supervisor.wait_progress()
        before = len(node.log())
        eventually(lambda: len(issuer.issued) >= 14, "several tokens to expire")
    supervisor.assert_exactly_once()
    assert "trying on" not in node.log()[before:]


@slow
def test_each_acl_is_tried_without_changing_anything(guarded, topic):
    acls = least_acls(topic.name, "tried")
    names = [f"Read on the topic {topic.name}", f"DescribeConfigs on the topic {topic.name}", "Read on the group tried"]
    with Probe() as probe:
        probe.connect(topic, guarded.kafka.secure_properties(), guarded.kafka.secure_brokers)
        for missing, name in zip(acls, names, strict=True):
            guarded.allow(USERNAME, [acl for acl in acls if acl != missing])
            refusals = probe.call("permissions", group="tried")
            assert refusals[name].endswith(f"grant the login {name}")
            assert all(refusal.endswith(name) for refusal in refusals.values() if refusal)
        guarded.allow(USERNAME, acls)
        assert probe.call("permissions", group="tried") == dict.fromkeys(names)
        assert probe.call("committed", group="tried") == {"offsets": {}, "committer": "Nobody"}


def test_a_login_that_cannot_work_is_refused_as_the_node_starts(cluster):
    nowhere, credentials = free_address(), new_credentials(temporary=False)
    cluster.env.update(AWS_ACCESS_KEY_ID=credentials.access_key, AWS_SECRET_ACCESS_KEY=credentials.secret_key)
    oauth = {"token_url": f"http://{nowhere}/token", "client_id": "id", "client_secret": "private"}
    registry = {"url": f"http://{nowhere}", "token": "private"}
    for connection, words in [
        ({"oauth": oauth, "aws_iam": {"region": REGION}}, "both `oauth` and `aws_iam`"),
        ({"oauth": {**oauth, "token_url": nowhere}}, "not an http or https URL"),
        ({"oauth": {**oauth, "token_url": f"http://id:private@{nowhere}"}}, "holds a user name or password"),
        ({"oauth": {**oauth, "ca": "absent.pem"}}, "absent.pem"),
        ({"oauth": {**oauth, "extensions": {"pool-id": "private"}}}, "letters only"),
        ({"oauth": oauth, "properties": {"sasl.mechanism": "PLAIN"}}, "`sasl.mechanism` does not go with"),
        ({"oauth": oauth, "properties": {"security.protocol": "ssl"}}, "`security.protocol` does not go with"),
        ({"aws_iam": {"region": "eu west"}}, "such as eu-west-1"),
        ({"schema_registry": {**registry, "username": "ann"}}, "both a `token` and"),
        ({"schema_registry": {**registry, "token": "Bearer private"}}, "no space"),
    ]:
        worker = {"name": "w", "coordinators": [nowhere], "data_dir": "w"}
        config = cluster.write("w.toml", {**worker, "connections": {"prod": {"brokers": nowhere, **connection}}})
        error = cluster.cli("worker", "--config", config, status=1).stderr
        assert "connections.prod" in error and words in error and "private" not in error, error
