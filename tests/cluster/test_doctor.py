"""`stoplog doctor` names each dependency that is broken, says what to mend, and shows no secret."""

import json
import socket
import subprocess
from contextlib import closing

import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

from harness import eventually, free_address, spec_for
from harness.catalog_logins import BearerToken
from harness.certificates import issue
from harness.clock import Clock
from harness.guarded_kafka import GuardedKafka, least_acls
from harness.issuer import CLIENT_SECRET, Issuer
from harness.kafka import PASSWORD, USERNAME
from harness.locations import binary
from harness.minio import SECRET_KEY
from harness.ports import split
from harness.process import environment
from harness.registry import PASSWORD as REGISTRY_PASSWORD
from harness.registry import USERNAME as REGISTRY_USERNAME
from harness.registry import Registry
from harness.topic import Topic

WRONG = "a-wrong-secret-of-ours"
TOKENS = {role: {"role": role, "secret": f"the-{role}-token-secret"} for role in ("node", "worker", "read", "admin")}
SECRETS = [WRONG, PASSWORD, REGISTRY_PASSWORD, SECRET_KEY, CLIENT_SECRET, *(t["secret"] for t in TOKENS.values())]


def doctor(cluster, *arguments, **options):
    """The findings. The exit status agrees with them, and each but an `ok` has advice."""
    done = cluster.cli("doctor", *arguments, "--json", status=None, **options)
    assert [secret for secret in SECRETS if secret in done.stdout + done.stderr] == []
    report = json.loads(done.stdout)
    has_failed = any(finding["outcome"] == "failed" for finding in report["checks"])
    assert (done.returncode, report["ok"]) == (int(has_failed), not has_failed), done
    assert all((finding["outcome"] == "ok") == (finding["help"] is None) for finding in report["checks"])
    return report["checks"]


def checks(findings, outcome):
    return [finding["check"] for finding in findings if finding["outcome"] == outcome]


def assert_fails(findings, check, cause, advice):
    """Just that check fails."""
    assert checks(findings, "failed") == [check], findings
    [finding] = [finding for finding in findings if finding["outcome"] == "failed"]
    assert cause in finding["detail"] and advice in finding["help"], finding


def worker_file(cluster, **changes):
    settings = {"name": "new", "coordinators": cluster.addresses(), "data_dir": str(cluster.directory / "new")}
    return cluster.write("new.toml", settings | changes)


def test_the_brokers_the_login_the_topic_and_the_registry(cluster, kafka, new_topic, tmp_path):
    cluster.start()
    topic, tls = new_topic(partitions=2), issue(tmp_path / "registry")

    def run(source=None, properties=None, registry=None, brokers=kafka.secure_brokers):
        connection = {"brokers": brokers, "properties": kafka.secure_properties() | (properties or {})}
        login = {"url": server.url, "ca": str(tls.ca), "username": REGISTRY_USERNAME, "password": REGISTRY_PASSWORD}
        config = worker_file(cluster, connections={"prod": {**connection, "schema_registry": login | (registry or {})}})
        source = {"brokers": None, "connection": "prod", "format": "avro", **(source or {})}
        return doctor(cluster, cluster.write("spec.toml", spec_for(topic, source=source)), "--config", config)

    with Registry(tls) as server:
        head, found = cluster.api.get("/v1/cluster")["head"], run()
        assert checks(found, "ok") == [
            *["config", "disk", "spec", "coordinator", "clock", "token", "cluster", "warehouse", "warehouse"],
            *["brokers", "topic", "acl", "acl", "acl"],
        ]
        assert checks(found, "warning") == ["registry"]
        assert cluster.api.get("/v1/cluster")["head"] == head
        assert not (cluster.directory / "new").exists() and not list(cluster.directory.rglob("*.probe"))

        assert_fails(run(brokers=free_address()), "brokers", "cannot reach", "check `brokers`")
        assert_fails(run(properties={"sasl.password": WRONG}), "login", "uthentication", "`sasl.password`")
        assert_fails(run(properties={"ssl.ca.location": str(tls.ca)}), "login", "certificate", "`ssl.ca.location`")
        assert_fails(run(source={"topic": "absent"}), "topic", "does not exist", "create the topic")
        assert_fails(run(source={"connection": "other"}), "brokers", "no connection `other`", "--config")
        assert_fails(run(source={"formt": "json"}), "spec", "`format`", "would refuse it")
        assert_fails(run(registry={"password": WRONG}), "registry", "401", "a login")
        assert_fails(run(registry={"url": f"https://{free_address()}"}), "registry", "refused", "`url`")

    plain = {"topic": None, "topics": [topic.name, "absent"]}
    assert_fails(
        doctor(cluster, cluster.write("list.toml", spec_for(topic, source=plain))), "topic", "absent", "create"
    )
    pattern = cluster.write("pattern.toml", spec_for(topic, source={"topic": None, "pattern": "absent.*"}))
    assert checks(doctor(cluster, pattern), "warning") == ["topic"]


def test_the_warehouse(cluster, bucket, s3_proxy):
    cluster.use_bucket(bucket, through=s3_proxy.address)
    cluster.add_coordinator()

    def run(url=bucket.url, **env):
        return doctor(cluster, "--config", "c1.toml", "--warehouse", url, env=env)

    found = run()
    assert "warehouse" in checks(found, "ok") and checks(found, "warning") == ["coordinator"]
    assert_fails(run(AWS_SECRET_ACCESS_KEY=WRONG), "warehouse", "SignatureDoesNotMatch", "AWS_SECRET_ACCESS_KEY")
    assert_fails(run("s3://absent/lake"), "warehouse", "NoSuchBucket", "create the bucket")
    assert_fails(run(AWS_ENDPOINT_URL=f"http://{free_address()}"), "warehouse", "refused", "AWS_ENDPOINT_URL")
    assert_fails(run(f"s3://me:{WRONG}@lake"), "warehouse", "s3://bucket/prefix", "mend the URL")
    assert_fails(run(cluster.directory / "c1.toml" / "lake"), "warehouse", "Not a directory", "may write")
    s3_proxy.ignores_conditions = True
    assert_fails(run(), "warehouse", "ignores conditional puts", "no proxy")
    s3_proxy.ignores_conditions = False
    s3_proxy.deny("POST .*delete")
    assert_fails(run(), "warehouse", "AccessDenied", "allow deleting")


def test_the_config_the_coordinators_their_tokens_and_their_clocks(cluster, tmp_path):
    # Each process finds its own working directory there.
    cluster.warehouse = "/proc/self/cwd/warehouse"
    leader = cluster.add_coordinator({"tokens": TOKENS})
    admin = {"STOPLOG_TOKEN": TOKENS["admin"]["secret"]}
    cluster.cli("cluster", "init", "--warehouse", cluster.warehouse, leader.address, env=admin)

    def run(*arguments, env=None, **changes):
        config = worker_file(cluster, **{"token": TOKENS["worker"]["secret"], **changes})
        return doctor(cluster, "--config", config, *arguments, env=env)

    assert (checks(run(), "failed"), checks(run(), "skipped")) == ([], ["cluster"])
    assert checks(run(env=admin), "warning") == checks(doctor(cluster, "--config", "c1.toml"), "warning") == ["cluster"]
    assert_fails(run(slot=3), "config", "did you mean `slots`?", "no node starts")
    assert_fails(run(data_dir="c1.toml/new"), "disk", "Not a directory", "`data_dir`")
    assert_fails(run(token=WRONG), "token", "not one of this cluster's", "set `token`")
    assert_fails(run(token=TOKENS["read"]["secret"]), "token", "needs the role `worker`", "set `token`")
    assert_fails(doctor(cluster), "cluster", "needs a token", "STOPLOG_TOKEN")
    assert_fails(run(coordinators=[leader.address, free_address()]), "coordinator", "refused", "start that")
    assert_fails(run(tls={"ca": str(issue(tmp_path / "tls").ca)}), "coordinator", "", "only one side speaks TLS")
    with closing(socket.create_server(split(silent := free_address()))):
        assert_fails(run("--timeout", "2s", coordinators=[silent]), "coordinator", "no answer within 2s", "network")

    clock = Clock(tmp_path)
    for days, direction in [(1, "behind"), (-1, "ahead of")]:
        clock.set_ahead(days)
        assert_fails(run(env=clock.env()), "clock", f"{direction} this machine's", "NTP")

    cluster.directory = tmp_path / "elsewhere"
    cluster.directory.mkdir()
    assert_fails(run(), "warehouse", "no such directory", "mount one shared directory")
    (cluster.directory / "warehouse").mkdir()
    assert_fails(run(), "warehouse", "not the same place on every node", "mount one shared directory")
    done = cluster.cli("doctor", "--config", "new.toml", status=1)
    assert "FAILED   warehouse" in done.stdout and "help: mount one" in done.stdout
    assert done.stderr == "error: 1 check failed\n"


def test_before_a_first_start_nothing_that_hangs_holds_it_up(cluster, bucket):
    with closing(socket.create_server(split(silent := free_address()))):
        config = {
            "listen": free_address(),
            "warehouse": bucket.url,
            "connections": {"prod": {"brokers": silent, "schema_registry": {"url": f"http://me:{WRONG}@{silent}"}}},
            "catalogs": {"lake": {"uri": f"http://{silent}", "token": WRONG}},
        }
        # Without STOPLOG_SERVER, so that it asks the node's own address.
        command = [binary(), "doctor", "--config", cluster.write("node.toml", config), "--timeout", "1s", "--json"]
        done = subprocess.run(command, cwd=cluster.directory, env=environment(bucket.env(silent)), capture_output=True)
    findings = json.loads(done.stdout)["checks"]
    unanswered = [finding["check"] for finding in findings if finding["detail"] == "no answer within 1s"]
    assert {"warehouse", "brokers", "registry", "catalog"} <= set(unanswered) and WRONG not in str(done)
    assert checks(findings, "warning") == ["coordinator"]


@pytest.mark.faults
def test_a_lost_member_and_a_lost_quorum(cluster):
    leader = cluster.start(coordinators=3).leader()
    first, second = cluster.followers()
    assert checks(doctor(cluster, "--config", f"{leader.name}.toml", server=leader.address), "ok").count("clock") == 3
    first.kill()
    eventually(lambda: "cluster" in checks(doctor(cluster), "failed"), "the leader to miss its member")
    assert_fails(doctor(cluster), "cluster", first.address, f"cluster remove {first.name}")
    second.kill()
    eventually(lambda: checks(doctor(cluster, "--timeout", "2s"), "failed") == ["coordinator"], "no quorum")
    assert_fails(doctor(cluster), "coordinator", "no leader", "more than half")


@pytest.mark.faults
def test_each_acl_and_an_oauth_login(standalone, tmp_path, seed):
    with Issuer(tmp_path / "issuer") as issuer, GuardedKafka(tmp_path / "kafka", issuer) as guarded:
        topic, kafka = Topic(guarded.kafka, seed, partitions=1), guarded.kafka
        topic.create()
        source = {"brokers": None, "connection": "prod", "consumer_group": "lag"}
        spec = standalone.write("spec.toml", spec_for(topic, source=source))

        def run(**connection):
            connections = {"prod": {"brokers": kafka.secure_brokers, **connection}}
            return doctor(standalone, spec, "--config", standalone.write("only.toml", {"connections": connections}))

        acls = least_acls(topic.name, "lag")
        names = [
            f"Read on the topic {topic.name}",
            f"DescribeConfigs on the topic {topic.name}",
            "Read on the group lag",
        ]
        for missing, name, outcome in zip(acls, names, ["failed", "warning", "warning"], strict=True):
            guarded.allow(USERNAME, [acl for acl in acls if acl != missing])
            [finding] = [found for found in run(properties=kafka.secure_properties()) if found["subject"] == name]
            assert finding["outcome"] == outcome and finding["help"].startswith(f"grant the login {name}; it is needed")
        guarded.allow(USERNAME, acls)
        assert checks(run(properties=kafka.secure_properties()), "ok").count("acl") == 3

        found = run(properties={"ssl.ca.location": kafka.ca}, oauth=issuer.settings(client_secret=WRONG))
        assert_fails(found, "login", "invalid_client", "`oauth`")


def test_the_catalog_the_table_and_its_store(standalone, outside_in_bucket, new_topic):
    cluster, outside = standalone, outside_in_bucket
    outside.proxy.login = BearerToken()
    cluster.env.update(outside.bucket.env())
    topic, table = new_topic(), outside.table()

    def run(catalog=None, keys=None, **env):
        config = worker_file(cluster, catalogs={"lake": outside.proxy.config() | (catalog or {})})
        spec = cluster.write("spec.toml", spec_for(topic, table=table.keys | (keys or {})))
        findings = doctor(cluster, spec, "--config", config, env=env)
        assert outside.proxy.login.token not in str(findings)
        return findings

    assert checks(run(), "skipped") == ["table"]
    table.create(Schema(NestedField(1, "id", LongType())))
    assert checks(run(), "ok")[-3:] == ["catalog", "table", "store"]
    assert_fails(run({"token": WRONG}), "catalog", "401", "`token`")
    assert_fails(run({"uri": f"http://{free_address()}"}), "catalog", "refused", "`uri`")
    assert_fails(run(keys={"catalog": "other"}), "catalog", "no catalog `other`", "--config")
    assert_fails(run(keys={"columns": [{"name": "id", "type": "boolean"}]}), "table", "id", "change the spec")
    assert_fails(run(AWS_SECRET_ACCESS_KEY=WRONG), "store", "SignatureDoesNotMatch", "vend credentials")
