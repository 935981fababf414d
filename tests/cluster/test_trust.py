"""Tokens, TLS, limits, and what must never be shown or reached."""

import http.client
import json
import re
import socket
import ssl
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import Message, certificates, eventually, free_address, spec_for
from harness.api import send
from harness.kafka import MECHANISMS, PASSWORD
from harness.ports import HOST

SECRETS = {"read": "read-secret-0123456789", "admin": "admin-secret-0123456789", "node": "node-secret-0123456789"}
TOKENS = {
    name: {"role": role, "secret": SECRETS[role]} for name, role in [("eve", "read"), ("ann", "admin"), ("n", "node")]
}
STRANGER = "stranger-secret-0123456789"
BODY_BYTES_MAX = 1 << 20

NODE_ROUTES = [("POST", f"/internal/{name}") for name in ["peer", "claim", "worker"]]
UNDESCRIBED_ROUTES = [
    ("GET", "/metrics"),
    ("GET", "/iceberg/v1/config"),
    ("GET", "/iceberg/v1/namespaces"),
    ("GET", "/iceberg/v1/namespaces/stoplog"),
    ("GET", "/iceberg/v1/namespaces/stoplog/tables"),
    ("GET", "/iceberg/v1/namespaces/stoplog/tables/t999"),
]


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"} if secret else {}


def start_with_tokens(cluster, coordinators=1, workers=1, **config):
    cluster.env["STOPLOG_TOKEN"] = SECRETS["admin"]
    cluster.api.headers = bearer(SECRETS["admin"])
    # To a node, that variable is the token that it presents.
    as_node = {"STOPLOG_TOKEN": ""}
    for _ in range(coordinators):
        cluster.add_coordinator({"tokens": TOKENS, **config}, as_node)
    cluster.init()
    for _ in range(workers):
        cluster.add_worker({"token": SECRETS["node"], **config}, as_node)


def everything_said(cluster, supervisor):
    """The logs, the answers of every route that reads, and each byte on the coordinators' disks."""
    [task, *_] = [event["task"] for event in supervisor.events("assigned")] or ["t1"]
    described = [path for path, methods in cluster.api.get("/openapi.json")["paths"].items() if "get" in methods]
    paths = [path.format(name=supervisor.name, id=task) for path in described] + ["/metrics"]
    said = [str(cluster.api.request("GET", path)) for path in paths] + [node.log() for node in cluster.nodes()]
    for node in cluster.coordinators.values():
        node.terminate()
        files = [path for path in (cluster.directory / node.name).rglob("*") if path.is_file()]
        said += [path.read_bytes().decode("latin-1") for path in files]
    return "\n".join(said)


def test_every_route_needs_its_role(cluster):
    start_with_tokens(cluster, coordinators=2, workers=0)
    described = cluster.api.get("/openapi.json")["paths"]
    routes = [(method.upper(), re.sub(r"{\w+}", "t999", path)) for path in described for method in described[path]]
    assert len(routes) > 30
    before = eventually(lambda: cluster.api.events("members-changed") and cluster.api.events(), "the members")

    for node in cluster.coordinators.values():
        for method, path in routes + UNDESCRIBED_ROUTES + NODE_ROUTES:
            allowed = ["node"] if (method, path) in NODE_ROUTES else ["read", "admin"] if method == "GET" else ["admin"]
            for secret in [None, STRANGER, SECRETS["admin"][:-1]]:
                reply = send(node.address, method, path, headers=bearer(secret))
                assert (reply.status, reply.body["error"]["code"]) == (401, "unauthenticated"), (method, path)
            for role, secret in SECRETS.items():
                reply = send(node.address, method, path, headers=bearer(secret))
                expected = (200, 400, 404, 503) if role in allowed else (403,)
                assert reply.status in expected, (role, method, path, reply)
                assert secret not in str(reply)
        for path in ["/health", "/ready", "/openapi.json"]:
            assert send(node.address, "GET", path).status == 200
    assert cluster.api.events() == before


def test_events_name_the_token_and_commands_say_what_is_missing(cluster, new_topic):
    start_with_tokens(cluster, coordinators=2)
    supervisor = cluster.supervise(new_topic(rows=10))
    supervisor.assert_exactly_once()
    suspend = ["supervisor", "suspend", supervisor.name]
    assert "STOPLOG_TOKEN" in cluster.cli(*suspend, env={"STOPLOG_TOKEN": ""}, status=1).stderr
    as_reader = {"STOPLOG_TOKEN": SECRETS["read"]}
    assert "`admin`" in cluster.cli(*suspend, env=as_reader, status=1).stderr
    cluster.cli("verify", "--against-kafka", env=as_reader)
    assert "cannot record" in cluster.cli("verify", "--record", env=as_reader, status=1).stderr

    cluster.cli(*suspend, server=cluster.followers()[0].address)
    by_ann = [event["type"] for event in supervisor.events(actor="ann")]
    assert "supervisor-created" in by_ann and "supervisor-suspended" in by_ann


@pytest.mark.parametrize("secret", [None, STRANGER, SECRETS["admin"]], ids=["none", "unknown", "admin"])
def test_a_node_without_the_node_token_cannot_join(cluster, secret):
    start_with_tokens(cluster, workers=0)
    worker = cluster.add_worker(env={"STOPLOG_TOKEN": secret or ""}, wait=False)
    assert worker.wait() == 1
    assert "refused this worker" in worker.log() and str(secret) not in worker.log()
    assert cluster.api.get("/v1/cluster")["workers"] == []


def test_a_coordinator_with_other_tokens_is_not_added(cluster):
    start_with_tokens(cluster, workers=0)
    ours = cluster.leader()
    for tokens in [{"n": {"role": "node", "secret": STRANGER}}, {}]:
        other = cluster.add_coordinator({"tokens": tokens}, {"STOPLOG_TOKEN": ""})
        assert "token" in cluster.cli("cluster", "add", other.address, server=ours.address, status=1).stderr
        other.kill()
    assert len(cluster.api.get("/v1/cluster")["members"]) == 1


def test_the_node_token_is_rotated_without_losing_the_quorum(cluster, new_topic):
    start_with_tokens(cluster, coordinators=3)
    topic, worker = new_topic(), cluster.workers["w1"]
    supervisor = cluster.supervise(topic)

    def roll(env):
        for node in cluster.coordinators.values():
            node.terminate()
            node.env = env
            node.start()
            node.api.get("/ready")

    both = {"STOPLOG_TOKENS__NEW__ROLE": "node", "STOPLOG_TOKENS__NEW__SECRET": STRANGER}
    with topic.feeding():
        roll({**both, "STOPLOG_TOKEN": SECRETS["node"]})
        roll({**both, "STOPLOG_TOKEN": STRANGER})
        worker.terminate()
        worker.env = {"STOPLOG_TOKEN": STRANGER}
        worker.start()
        roll({"STOPLOG_TOKENS__N__SECRET": STRANGER})
        supervisor.wait_progress()
    supervisor.assert_exactly_once()
    assert send(cluster.leader().address, *NODE_ROUTES[0], headers=bearer(SECRETS["node"])).status == 401


def test_tls_between_all_parties(cluster, new_topic):
    ours, theirs = (certificates.issue(cluster.directory / name) for name in ["ours", "theirs"])
    tls = {"cert": str(ours.certificate), "key": str(ours.key), "ca": str(ours.ca)}
    cluster.env["STOPLOG_CA"] = str(ours.ca)
    nodes = [cluster.add_coordinator({"tls": tls, "tokens": TOKENS}) for _ in range(3)]
    metrics = free_address()
    cluster.add_worker({"tls": tls, "tokens": TOKENS, "listen": metrics}, wait=False)
    doubter = cluster.add_worker({"tls": {"ca": str(theirs.ca)}, "token": SECRETS["node"]}, wait=False)
    cluster.env["STOPLOG_TOKEN"] = SECRETS["admin"]
    cluster.init()

    spec = spec_for(new_topic(rows=100), source={"stop": "latest"})
    cluster.cli("apply", cluster.write("spec.toml", spec))
    cluster.cli("wait", spec["name"])
    for node in nodes:
        assert "100 rows" in cluster.cli("verify", server=f"https://{node.address}").stdout
        with pytest.raises(OSError):
            send(node.address, "GET", "/health")
    doubter.wait_until(lambda: "certificate" in doubter.log().lower(), "to doubt the certificate")
    assert [worker["name"] for worker in cluster.cli_json("cluster", "status")["workers"]] == ["w1"]
    assert "certificate" in cluster.cli("status", env={"STOPLOG_CA": str(theirs.ca)}, status=1).stderr.lower()

    for secret, status in [(None, 401), (SECRETS["read"], 200)]:
        connection = http.client.HTTPSConnection(metrics, context=ssl.create_default_context(cafile=ours.ca))
        connection.request("GET", "/metrics", headers=bearer(secret))
        assert connection.getresponse().status == status
        connection.close()


@pytest.mark.parametrize("role", ["coordinator", "worker", "standalone"])
def test_listening_beyond_loopback_without_tokens_is_refused(cluster, role):
    # While this holds the port, not even a node that failed to refuse could listen on it.
    with socket.create_server((HOST, 0)) as holder:
        port = holder.getsockname()[1]
        config = {"name": "n1", "listen": f"0.0.0.0:{port}", "data_dir": "data"}
        if role == "worker":
            config["coordinators"] = [f"{HOST}:{port}"]
        said = cluster.cli(role, "--config", cluster.write("node.toml", config), status=1).stderr
    assert "refusing to listen" in said and "insecure = true" in said


def test_a_request_over_the_size_limit_is_refused(standalone, new_topic):
    address, spec = standalone.leader().address, spec_for(new_topic())

    def put(body, headers):
        connection = http.client.HTTPConnection(address)
        connection.request("PUT", f"/v1/supervisors/{spec['name']}", body, headers)
        response = connection.getresponse()
        answer = response.status, json.loads(response.read())
        connection.close()
        return answer

    fitting = json.dumps(spec).encode().ljust(BODY_BYTES_MAX)
    announced = put(None, {"Content-Length": str(BODY_BYTES_MAX + 1)})
    chunked = put(b"%x\r\n%b \r\n" % (BODY_BYTES_MAX + 1, fitting), {"Transfer-Encoding": "chunked"})
    for status, body in [announced, chunked]:
        assert (status, body["error"]["code"]) == (413, "too-large")
    assert standalone.api.events("supervisor-created") == []
    assert put(fitting, {})[0] == 200


def test_a_spec_sets_only_tuning_properties(standalone, new_topic):
    topic = new_topic(rows=10)
    for key in [
        "plugin.library.paths",
        "sasl.kerberos.kinit.cmd",
        "ssl.key.location",
        "sasl.password",
        "bootstrap.servers",
        "isolation.level",
        "auto.offset.reset",
        "FETCH.MIN.BYTES",
    ]:
        spec = spec_for(topic, source={"properties": {key: "a-private-value"}})
        reply = standalone.api.request("PUT", f"/v1/supervisors/{spec['name']}", spec)
        assert reply.status == 400 and f"`{key}` is not allowed" in str(reply) and "a-private-value" not in str(reply)
    assert standalone.api.events("supervisor-created") == []
    standalone.supervise(topic, source={"properties": {"fetch.min.bytes": "1"}}).assert_exactly_once()


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_named_connection_uses_sasl_over_tls_and_shows_no_secret(cluster, kafka, new_topic, mechanism):
    cluster.env["STOPLOG_LOG"] = "debug"
    connection = {"brokers": kafka.secure_brokers, "properties": kafka.secure_properties(mechanism)}
    start_with_tokens(cluster, connections={"prod": connection})
    supervisor = cluster.supervise(new_topic(partitions=2, rows=100), source={"brokers": None, "connection": "prod"})
    supervisor.assert_exactly_once()
    verified = cluster.cli("verify", "--against-kafka", "--config", "w1.toml")
    assert "100 records" in verified.stdout

    said = everything_said(cluster, supervisor) + verified.stdout + verified.stderr
    assert supervisor.name in said
    assert [secret for secret in [PASSWORD, *SECRETS.values()] if secret in said] == []


def test_a_wrong_password_is_reported_and_not_shown(cluster, kafka, new_topic):
    properties = {**kafka.secure_properties(), "sasl.password": STRANGER}
    start_with_tokens(cluster, connections={"prod": {"brokers": kafka.secure_brokers, "properties": properties}})
    supervisor = cluster.supervise(new_topic(rows=10), source={"brokers": None, "connection": "prod"})
    supervisor.wait_until(lambda status: "authentication" in str(status["error"]).lower(), "the reason")
    assert STRANGER not in everything_said(cluster, supervisor)


def test_credentials_in_an_address_are_refused_and_not_repeated(standalone, kafka, new_topic):
    topic, address = new_topic(), standalone.leader().address
    for source in [
        {"brokers": f"ann:{STRANGER}@{kafka.brokers}"},
        {"format": "avro", "schema_registry": f"http://ann:{STRANGER}@{address}"},
    ]:
        spec = spec_for(topic, source=source)
        reply = standalone.api.request("PUT", f"/v1/supervisors/{spec['name']}", spec)
        assert reply.status == 400 and "connection" in str(reply) and STRANGER not in str(reply)
    assert STRANGER not in standalone.cli("status", server=f"http://ann:{STRANGER}@{address}", status=2).stderr


def test_a_name_cannot_leave_the_warehouse(standalone, new_topic, tmp_path):
    topic = new_topic(rows=10)
    for name in ["..", "../out", "../../out", "a/../../out", str(tmp_path / "out"), "..\\out", "%2e%2e", ".out", "a\0"]:
        spec = {**spec_for(topic), "name": name}
        reply = standalone.api.request("PUT", f"/v1/supervisors/{quote(name, safe='')}", spec)
        assert reply.status == 400 and "name" in reply.body["error"]["message"], name
        assert "name" in standalone.cli("apply", standalone.write("spec.toml", spec), status=1).stderr
    assert standalone.api.events("supervisor-created") == []

    # Partition values and column names come from outside as well.
    columns = [{"name": "../../../../out", "from": "page", "type": "string"}]
    rows = new_topic()
    rows.produce(Message(json.dumps({"page": page}).encode()) for page in ["../../../../out", "..", "/", ""])
    supervisor = standalone.supervise(rows, table={"columns": columns, "partition_by": ["../../../../out"]})
    assert supervisor.wait_caught_up()["rows"] == 4
    tables = standalone.directory / "data" / "warehouse" / "tables"
    assert all(Path(segment["path"]).resolve().is_relative_to(tables.resolve()) for segment in supervisor.segments())
    assert list(tmp_path.rglob("out*")) == []
