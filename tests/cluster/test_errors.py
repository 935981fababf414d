"""A mistake gets a message that names its cause."""

import socket

import pytest

from harness import free_address, spec_for
from harness.ports import split


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"tasks": {"publish_evry": "1s"}}, ["tasks", "publish_evry", "publish_every"]),
        ({"source": {"topic": None}}, ["topic"]),
        ({"source": {"start": "yesterday"}}, ["start", "yesterday"]),
        ({"table": {"columns": [{"name": "id", "type": "lung"}]}}, ["columns", "lung"]),
    ],
    ids=["unknown-key", "no-topic", "start", "type"],
)
def test_a_wrong_spec_is_refused_by_the_command_and_the_api(standalone, new_topic, sections, words):
    spec = spec_for(new_topic(create=False), **sections)
    path = f"/v1/supervisors/{spec['name']}"

    printed = standalone.cli("apply", standalone.write("spec.toml", spec), status=1).stderr
    reply = standalone.api.request("PUT", path, spec)
    assert reply.status == 400
    assert reply.body["error"]["code"]
    for word in words:
        assert word in printed
        assert word in reply.body["error"]["message"]
    assert standalone.api.request("GET", path).status == 404


@pytest.mark.parametrize("role", ["coordinator", "worker"])
def test_a_wrong_config_names_the_key(cluster, role):
    place = {"listen": free_address()} if role == "coordinator" else {"coordinators": [free_address()]}
    config = cluster.write("node.toml", {"name": "n1", "data_dri": "data", **place})
    done = cluster.cli(role, "--config", config, status=None)
    assert done.returncode in (1, 2)
    assert "data_dri" in done.stderr


def test_a_missing_config_names_the_file(cluster):
    done = cluster.cli("coordinator", "--config", "absent.toml", status=None)
    assert done.returncode in (1, 2)
    assert "absent.toml" in done.stderr


def test_a_taken_port_is_named(cluster):
    address = free_address()
    with socket.create_server(split(address)):
        printed = cluster.cli("standalone", "--data-dir", "data", "--listen", address, status=1).stderr
    assert address in printed
    assert "in use" in printed


def test_wrong_usage_exits_2(cluster):
    assert "Usage" in cluster.cli("supervisor", "suspend", status=2).stderr


def test_an_unknown_supervisor_is_named(standalone):
    assert "nonesuch" in standalone.cli("status", "nonesuch", status=1).stderr


def test_an_unreachable_broker_is_named(standalone, new_topic):
    nobody = free_address()
    supervisor = standalone.supervise(new_topic(create=False), source={"brokers": nobody})
    status = supervisor.wait(state="unhealthy")
    assert nobody in str(status["error"])
    assert "broker" in status["waiting_on"]
    assert nobody in standalone.cli("status", supervisor.name, status=None).stdout


def test_wait_fails_when_its_time_is_up(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=1), source={"stop": {"offsets": {"0": 5}}})
    printed = standalone.cli("wait", supervisor.name, "--through", "2999-01-01T00:00:00Z", "--timeout", "1s", status=1)
    assert supervisor.name in printed.stderr
