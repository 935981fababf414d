"""The `worker` role, a node's own host names, and what a reader can cost a coordinator."""

import os
from concurrent.futures import ThreadPoolExecutor

from harness import Message, free_address, spec_for
from harness.api import send
from harness.ports import is_listening, split

SECRETS = {role: f"{role}-secret-0123456789" for role in ["read", "admin", "node", "worker"]}
TOKENS = {role: {"role": role, "secret": secret} for role, secret in SECRETS.items()}
COPIES_MAX = 2


def bearer(role):
    return {"Authorization": f"Bearer {SECRETS[role]}"}


def start_with_tokens(cluster):
    """The worker knows no secret but its own."""
    cluster.add_coordinator({"tokens": TOKENS})
    cluster.env["STOPLOG_TOKEN"] = SECRETS["admin"]
    cluster.api.headers = bearer("admin")
    cluster.init()
    cluster.add_worker(env={"STOPLOG_TOKEN": SECRETS["worker"]})
    return cluster.leader()


def test_a_worker_token_serves_a_worker_and_opens_nothing_else(cluster, new_topic):
    node = start_with_tokens(cluster)
    supervisor = cluster.supervise(new_topic(rows=100))
    supervisor.assert_exactly_once()

    described = cluster.api.get("/openapi.json")["paths"]
    for_people = [(method.upper(), path) for path in described for method in described[path]]
    for_people += [("GET", "/metrics"), ("GET", "/iceberg/v1/namespaces")]
    for_coordinators = [("POST", f"/internal/{name}") for name in ["peer", "claim", "probe"]]
    for method, path in for_people + for_coordinators:
        reply = send(node.address, method, path.format(name=supervisor.name, id="t1"), headers=bearer("worker"))
        assert (reply.status, reply.body["error"]["code"]) == (403, "forbidden"), (method, path)


def test_many_readers_at_once_put_few_copies_on_a_coordinators_disk(cluster, new_topic):
    node = start_with_tokens(cluster)
    topic = new_topic()
    topic.produce(Message(b"x" + os.urandom(100_000)) for _ in range(40))
    supervisor = cluster.supervise(topic)
    supervisor.wait_caught_up()
    copies = cluster.directory / node.name / "copies"
    paths = [f"{supervisor.path}/dead-letters", f"{supervisor.path}/explain?partition=0&offset=3"] * 12

    most = 0
    with ThreadPoolExecutor(len(paths)) as pool:
        replies = [pool.submit(send, node.address, "GET", path, headers=bearer("read")) for path in paths]
        while not all(reply.done() for reply in replies):
            most = max(most, len(os.listdir(copies)) if copies.exists() else 0)
    assert {reply.result().status for reply in replies} == {200}
    assert 0 < most <= COPIES_MAX
    assert os.listdir(copies) == []


def test_a_node_without_tokens_answers_only_to_its_own_names(cluster, new_topic):
    metrics = free_address()
    names = {"host_names": ["stoplog.test"]}
    cluster.start(coordinator_config=names, worker_config={"listen": metrics, **names})
    cluster.workers["w1"].wait_until(lambda: is_listening(metrics), "to listen")
    address = cluster.leader().address

    for served, path in [(address, "/v1/cluster"), (address, "/"), (metrics, "/metrics")]:
        port = split(served)[1]
        for name in ["127.0.0.1", "[::1]", "localhost", "stoplog.test", "Stoplog.Test."]:
            assert send(served, "GET", path, headers={"Host": f"{name}:{port}"}).status < 400, name
        for name in ["elsewhere.test", "localhost.elsewhere.test", "127.0.0.1.elsewhere.test", "a.stoplog.test"]:
            reply = send(served, "GET", path, headers={"Host": f"{name}:{port}"})
            assert reply.status == 403 and "host_names" in reply.body["error"]["message"], name

    spec, page = spec_for(new_topic()), {"Host": "elsewhere.test", "Origin": "http://elsewhere.test"}
    assert send(address, "PUT", f"/v1/supervisors/{spec['name']}", spec, page).status == 403
    assert send(address, "POST", "/internal/worker", headers=page).status == 403
    for origin in ["http://elsewhere.test", "http://192.0.2.1", "null"]:
        assert send(address, "PUT", f"/v1/supervisors/{spec['name']}", spec, {"Origin": origin}).status == 403
    assert cluster.api.events("supervisor-created") == []
    assert send(address, "PUT", f"/v1/supervisors/{spec['name']}", spec, {"Origin": f"http://{address}"}).status < 400


def test_a_node_with_tokens_answers_to_any_name(cluster):
    node = cluster.add_coordinator({"tokens": TOKENS})
    assert send(node.address, "GET", "/health", headers={"Host": "elsewhere.test"}).status == 200
