"""Debezium's records, as a copy of their table and as a log of its changes."""

import json
import time
from dataclasses import replace
from decimal import Decimal

from harness import Message, Supervisor
from harness.lake import Lake
from harness.mirror import wait_resolved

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
    assert "offset 10" in error and "--to 0=11" in error and f"accept-truncate {copy.name}" in error
    standalone.cli("supervisor", "reset", copy.name, "--to", "0=11", "--reason", "the rows may stay")
    assert wait_resolved(copy)["rows"] == 3

    standalone.api.put("/v1/supervisors/log", {"source": copy.spec["source"], "tasks": copy.spec["tasks"]})
    log = Supervisor(standalone.api, topic, {"name": "log"})
    assert log.wait_caught_up()["tombstones"] == 2
    assert "".join(op for (op,) in log.query("SELECT _op FROM segments ORDER BY _offset")) == "rrruddctc"
    standalone.cli("verify", "--against-kafka")


def test_an_accepted_truncate_removes_just_the_rows_before_it(standalone, new_topic):
    topic, start = new_topic(partitions=3), int(time.time() * 1000)

    def at(millisecond, partition, message):
        return replace(message, partition=partition, timestamp=start + millisecond)

    # Partitions 1 and 2 are read past the truncate before it arrives. Keys 3 and 4 have its timestamp.
    times = {1: (0, 0), 2: (0, 1), 3: (5, 1), 4: (5, 1), 5: (4, 2), 6: (6, 2)}
    topic.produce(at(*place, change("c", key)) for key, place in times.items())
    copy = standalone.supervise(topic, source={"envelope": "debezium"}, table={"columns": None, "key": "auto"})
    assert wait_resolved(copy)["rows"] == 6
    assert "not halted" in standalone.cli("supervisor", "accept-truncate", copy.name, status=1).stderr
    topic.produce([at(5, 0, Message(with_schema(ENVELOPE, {"op": "t"}))), at(5, 0, change("c", 7))])
    copy.wait(state="halted")

    in_doubt = standalone.cli("supervisor", "accept-truncate", copy.name, status=1).stderr
    assert "offsets 1..3 of partition 1" in in_doubt and "partition 2" not in in_doubt
    stale = standalone.cli("supervisor", "accept-truncate", copy.name, "--after", "1=0", status=1).stderr
    assert "offset 0 of partition 1 came before the truncate" in stale and "add 0=2" in stale
    standalone.cli("supervisor", "accept-truncate", copy.name, "--after", "1=2")
    assert wait_resolved(copy)["rows"] == 3
    lake = Lake(standalone, copy)
    lake.wait_current()
    assert lake.query("SELECT id FROM {table} ORDER BY id") == [(4,), (6,), (7,)]
    fates = [standalone.api.get(f"{copy.path}/explain?partition=1&offset={offset}")["fate"] for offset in (1, 2)]
    assert fates == ["deleted", "row"]
    standalone.cli("verify", "--against-kafka")
