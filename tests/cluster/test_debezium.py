"""Debezium's records, as a copy of their table and as a log of its changes."""

import json
from decimal import Decimal

from harness import Message, Supervisor
from harness.lake import Lake
from test_keyed import wait_resolved

UNAVAILABLE = "__debezium_unavailable_value"
ID = {"field": "id", "type": "int32"}
PRICE = {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
FIELDS = [ID, {**PRICE, "parameters": {"scale": "2"}}, {"field": "note", "type": "string"}]
ENVELOPE = [
    {"field": "before", "type": "struct", "fields": FIELDS},
    {"field": "after", "type": "struct", "fields": FIELDS},
    {"field": "op", "type": "string"},
]


def with_schema(fields, payload):
    return json.dumps({"schema": {"type": "struct", "fields": fields}, "payload": payload}).encode()


def change(op, key, **row):
    side = "before" if op == "d" else "after"
    return Message(with_schema(ENVELOPE, {side: {"id": key, **row}, "op": op}), key=with_schema([ID], {"id": key}))


def tombstone(key):
    return Message(None, key=with_schema([ID], {"id": key}))


def test_a_copy_and_a_log_of_one_table(standalone, new_topic):
    topic = new_topic()
    source = {"envelope": "debezium"}
    topic.produce(change("r", key, price="AeJA", note=f"long {key}") for key in (1, 2, 3))
    copy = standalone.supervise(topic, source=source, table={"columns": None, "key": "auto"})
    wait_resolved(copy)

    changed_key = [change("d", 3), tombstone(3), change("c", 30, price="ZA==", note="moved")]
    heartbeat = Message(b'{"ts_ms": 1}')
    topic.produce([change("u", 1, price="JwY=", note=UNAVAILABLE), change("d", 2), tombstone(2), heartbeat])
    topic.produce(changed_key)
    assert wait_resolved(copy)["filtered"] == 1
    lake = Lake(standalone, copy)
    lake.wait_current()
    rows = [(1, Decimal("99.90"), "long 1"), (30, Decimal("1.00"), "moved")]
    assert lake.query("SELECT id, price, note FROM {table} ORDER BY id") == rows
    standalone.cli("verify", "--against-kafka")
    assert "Keyed by id" in standalone.cli("preview", standalone.write("copy.toml", copy.spec)).stdout

    topic.produce([Message(with_schema(ENVELOPE, {"op": "t"})), change("c", 4)])
    error = copy.wait(state="halted")["error"]
    assert "offset 10" in error and "--to 0=11" in error
    standalone.cli("supervisor", "reset", copy.name, "--to", "0=11", "--reason", "the rows may stay")
    assert wait_resolved(copy)["rows"] == 3

    standalone.api.put("/v1/supervisors/log", {"source": copy.spec["source"], "tasks": copy.spec["tasks"]})
    log = Supervisor(standalone.api, topic, {"name": "log"})
    assert log.wait_caught_up()["tombstones"] == 2
    assert "".join(op for (op,) in log.query("SELECT _op FROM segments ORDER BY _offset")) == "rrruddctc"
    standalone.cli("verify", "--against-kafka")
