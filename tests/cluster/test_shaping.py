"""Filters, computed columns and dropped fields, and records that producers pack, through a real cluster."""

import gzip
import hashlib
import hmac
import json
import os
import threading
import uuid
from datetime import date
from decimal import Decimal

import pyarrow.parquet as parquet

from harness import Message
from harness.lake import DEAD_LETTERS, Lake
from harness.waiting import eventually

HASH_KEY = "a-key-that-only-the-nodes-have"
# In every dropped or hashed value.
MARKER = "hush4711"


def order(number, **fields):
    email = f"{MARKER}-{number}@Example.com"
    card = {"number": f"4111-{MARKER}", "brand": "visa"}
    value = {"id": number, "status": "paid", "total": number, "email": email, "card": card, **fields}
    return Message(json.dumps(value).encode(), key=email.encode(), headers=[("from", email.encode())])


def files_that_hold(text, directory):
    """Parquet is compressed, so it is searched both as it lies and as it reads."""
    found, parquet_files = [], 0
    for path in (path for path in directory.rglob("*") if path.is_file()):
        try:
            contents = path.read_bytes()
            if contents.startswith(b"PAR1") and contents.endswith(b"PAR1"):
                parquet_files += 1
                contents += repr(parquet.read_table(path).to_pylist()).encode()
        except FileNotFoundError:
            continue
        if text.encode() in contents or text.encode().hex().encode() in contents:
            found.append(path)
    assert parquet_files
    return found


def counts(status):
    return {name: status[name] for name in ("rows", "extra_rows", "filtered", "dead_letters", "tombstones")}


def fate(cluster, supervisor, offset):
    return cluster.api.get(f"{supervisor.path}/explain?partition=0&offset={offset}")["fate"]


def piped(file):
    """A pipe that gives the file's text once, as a shell's `<(...)` does."""
    pipe = file.with_stem(uuid.uuid4().hex)
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[file.read_bytes()], daemon=True).start()
    return pipe


def test_dropped_and_hashed_values_are_nowhere_and_a_retry_reads_kafka(cluster, new_topic):
    cluster.standalone({"hash_key": HASH_KEY})
    config = cluster.directory / "standalone.toml"
    topic = new_topic()
    broken = Message(f'{{"id": 0, "email": "{MARKER}'.encode(), key=MARKER.encode())
    topic.produce([order(0, total=f"{MARKER}?"), broken, order(2), order(3, status="test"), Message(None)])
    topic.produce([order(5, total="5 EUR"), order(6, total="-6 EUR"), order(7, id=1.5, card=[{"number": MARKER}])])
    columns = [
        {"name": "email_hash", "type": "string", "expr": "sha256(lower(email))"},
        {"name": "email_mac", "type": "string", "expr": "hmac(email)"},
        {"name": "cents", "type": "long", "expr": "total * 100"},
    ]
    table = {
        "columns": columns,
        "where": "status <> 'test' and cents > 0",
        "drop": ["card.number", "total"],
        "include": ["key", "headers"],
    }
    supervisor = cluster.supervise(topic, table=table)
    status = supervisor.wait_caught_up()
    assert counts(status) == {"rows": 2, "extra_rows": 0, "filtered": 1, "dead_letters": 4, "tombstones": 1}
    assert [fate(cluster, supervisor, offset) for offset in (1, 2, 3, 4)] == [
        "dead-letter",
        "row",
        "filtered",
        "no-record",
    ]
    spec = cluster.write("orders.toml", supervisor.spec)
    shown = cluster.cli("preview", spec, "--config", piped(config)).stdout
    assert "2 rows, 1 filtered, 4 rejected, 1 tombstone" in shown and MARKER not in shown
    assert "hash_key" in cluster.cli("preview", spec, status=1).stderr
    cluster.cli("verify", "--against-kafka", "--config", piped(config))

    topic.delete_records(0, before=1)
    columns[2]["expr"] = "cast(split_part(total, ' ', 1) as long) * 100"
    supervisor.apply()
    assert "repaired 2 dead letters; 2 left" in cluster.cli("dead-letters", "retry", supervisor.name).stdout
    assert counts(supervisor.status()) == {
        "rows": 3,
        "extra_rows": 0,
        "filtered": 2,
        "dead_letters": 2,
        "tombstones": 1,
    }
    assert fate(cluster, supervisor, 6) == "filtered"
    letters = cluster.cli_json("dead-letters", "list", supervisor.name)
    assert [(letter["offset"], letter["value"]) for letter in letters] == [(0, ""), (1, "")]
    assert ["no longer has the record" in letter["reason"] for letter in letters] == [True, False]
    report = cluster.cli("verify", "--against-kafka", "--record", "--config", config).stdout
    assert "2 records in Kafka filtered" in report

    lake = Lake(cluster, supervisor)
    lake.wait_current()
    rows = lake.records()
    assert [(row["_offset"], row["cents"]) for row in rows] == [(2, 200), (5, 500), (7, 700)]
    email = f"{MARKER}-2@Example.com"
    assert rows[0]["email_hash"] == hashlib.sha256(email.lower().encode()).hexdigest()
    assert rows[0]["email_mac"] == hmac.new(HASH_KEY.encode(), email.encode(), "sha256").hexdigest()
    assert rows[0]["card"] == {"brand": "visa"} and "email" not in rows[0]
    eventually(lambda: len(lake.records(DEAD_LETTERS)) == 2, "the table of dead letters")

    assert MARKER not in cluster.cli("events", "--json").stdout + json.dumps(supervisor.status())
    cluster.coordinators["standalone"].kill()
    assert files_that_hold(MARKER, cluster.directory) == []
    assert files_that_hold(HASH_KEY, cluster.directory) == [config]


def test_a_worker_with_another_hash_key_writes_no_row(cluster, new_topic):
    cluster.start(coordinators=1, workers=0)
    first = cluster.add_worker({"hash_key": HASH_KEY})
    topic = new_topic()
    topic.produce([order(1)])
    supervisor = cluster.supervise(topic, table={"columns": [{"name": "mac", "type": "string", "expr": "hmac(email)"}]})
    supervisor.wait_caught_up()

    first.kill()
    cluster.add_worker({"hash_key": "another-key"})
    topic.produce([order(2)])
    status = supervisor.wait_until(lambda status: "hash-key.digest" in json.dumps(status), "the other key to be named")
    assert status["rows"] == 1


def test_a_mistake_in_an_expression_is_shown_where_it_is(standalone, new_topic):
    spec = {"name": "orders", "source": {"brokers": new_topic().kafka.brokers, "topic": "orders"}}
    spec["table"] = {"where": "status = 'paid' and lowr(name) = 'a'"}
    error = standalone.cli("apply", standalone.write("orders.toml", spec), status=1).stderr
    line, carets = error.splitlines()[-2:]
    assert "table.where" in error and carets.index("^") == line.index("lowr")


def test_split_filtered_and_ordinary_records_add_up_through_restarts(cluster, new_topic):
    cluster.start()
    topic = new_topic(partitions=2)
    expected = {"rows": 0, "extra_rows": 0, "filtered": 0, "dead_letters": 0, "tombstones": 0}
    kept = set()

    def produce(first):
        messages = []
        for number in range(first, first + 300):
            items = [{"n": number * 10 + item, "size": item} for item in range(number % 5)]
            wanted = [item["n"] for item in items if item["n"] % 3]
            if number % 50 == 4:
                items[-1]["size"] = "large"
            if number % 50 == 4 and items[-1]["n"] % 3:
                expected["dead_letters"] += 1
            else:
                expected["rows"] += len(wanted)
                expected["extra_rows"] += max(len(wanted) - 1, 0)
                expected["filtered"] += not wanted
            kept.update(wanted)
            messages.append(Message(gzip.compress(json.dumps({"Records": items}).encode()), number % 2))
        topic.produce([*messages, Message(None)])
        expected["tombstones"] += 1

    columns = [{"name": "n", "type": "long"}, {"name": "size", "type": "int"}]
    source = {"compression": "gzip", "split": "Records"}
    produce(0)
    supervisor = cluster.supervise(topic, source=source, table={"columns": columns, "where": "n % 3 <> 0"})
    supervisor.wait_until(lambda status: status["rows"], "rows")
    for first, end in [(300, cluster.workers["w1"].kill), (600, cluster.workers["w1"].terminate)]:
        produce(first)
        end()
        cluster.workers["w1"].start()
    status = supervisor.wait_caught_up()
    assert counts(status) == expected and expected["dead_letters"]
    records = status["rows"] - status["extra_rows"] + status["filtered"] + status["dead_letters"] + status["tombstones"]
    assert records == sum(topic.ends().values())
    for name in ("filtered", "extra_rows"):
        assert cluster.api.metric(f"stoplog_{name}_total", supervisor=supervisor.name) == expected[name]
    assert (fate(cluster, supervisor, 0), fate(cluster, supervisor, 1)) == ("filtered", "row")
    assert f"gave {expected['extra_rows']} extra rows" in cluster.cli("verify", "--against-kafka").stdout

    columns[1] = {"name": "size_text", "type": "string", "from": "size"}
    supervisor.apply()
    cluster.cli("dead-letters", "retry", supervisor.name)
    status = supervisor.wait(dead_letters=0, rows=len(kept))
    assert status["rows"] - status["extra_rows"] + status["filtered"] + status["tombstones"] == records
    assert sorted(supervisor.query("SELECT n, _item FROM segments")) == [(n, n % 10) for n in sorted(kept)]
    cluster.cli("verify", "--against-kafka")


def test_connects_envelope_around_keys_and_values(standalone, new_topic):
    def envelope(payload, *fields):
        return json.dumps({"schema": {"type": "struct", "fields": fields}, "payload": payload}).encode()

    price = {"field": "price", "type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    day = {"field": "day", "type": "int32", "name": "io.debezium.time.Date"}
    value = envelope({"price": "AeJA", "day": 20543}, {**price, "parameters": {"scale": "2"}}, day)
    key = envelope({"id": 7}, {"field": "id", "type": "int32"})
    topic = new_topic()
    topic.produce([Message(value, key=key), Message(b'{"schema": null, "payload": null}', key=key)])
    table = {"columns": [{"name": "id", "type": "long", "expr": "_key.id"}]}
    supervisor = standalone.supervise(topic, source={"envelope": "connect"}, table=table)
    lake = Lake(standalone, supervisor)
    assert lake.wait_current()["tombstones"] == 1
    assert lake.query("SELECT id, price, day FROM {table}") == [(7, Decimal("1234.56"), date(2026, 3, 31))]
    standalone.cli("verify", "--against-kafka")
