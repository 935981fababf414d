"""JSON and raw topics, dead letters and `preview`, read back through Iceberg."""

import json
from datetime import UTC, datetime

import pytest
import tomli_w

from harness import Message, Supervisor, eventually, spec_for
from harness.lake import DEAD_LETTERS, Lake, read_columns
from harness.supervisor import INFERRED
from harness.topic import send


@pytest.mark.parametrize("replicas", [1, 2])
def test_an_inferred_schema_grows_and_older_files_stay_readable(cluster, new_topic, replicas):
    cluster.start(workers=replicas)
    topic = new_topic(partitions=2)
    send(topic, {"n": 1, "at": "2026-03-31T03:17:37+05:30", "user": {"name": "a"}, "later": None})
    supervisor = cluster.supervise(topic, table=INFERRED, tasks={"count": 2, "replicas": replicas})
    supervisor.wait_caught_up()
    send(topic, {"n": 1.5, "user": {"name": "b", "tags": ["x"]}, "later": True})
    send(topic, {"n": 2**62 + 1, "other": "p1"}, partition=1)

    assert read_columns(cluster, supervisor, "n", "at", "user", "later", "other") == [
        (1, datetime(2026, 3, 30, 21, 47, 37, tzinfo=UTC), {"name": "a", "tags": None}, None, None),
        (None, None, {"name": "b", "tags": ["x"]}, True, None),
        (2**62 + 1, None, None, None, "p1"),
    ]
    found = Lake(cluster, supervisor).query(
        'SELECT "user".tags, later, other, _rescued FROM {table} ORDER BY _partition, _offset'
    )
    assert [row[:3] for row in found] == [(None, None, None), (["x"], True, None), (None, None, "p1")]
    assert [row[3] and json.loads(row[3]) for row in found] == [None, {"n": 1.5}, None]
    assert supervisor.status()["dead_letters"] == 0


def test_apply_widens_a_column_and_refuses_what_iceberg_cannot_do(standalone, new_topic):
    topic = new_topic()
    send(topic, {"n": 1})
    supervisor = standalone.supervise(topic, table={"columns": [{"name": "n", "type": "int"}]})
    supervisor.wait_caught_up()

    def typed(type):
        return standalone.write("spec.toml", spec_for(topic, table={"columns": [{"name": "n", "type": type}]}))

    for flags in ([], ["--dry-run"]):
        refusal = standalone.cli("apply", typed("boolean"), *flags, status=1).stderr
        assert "int" in refusal and "boolean" in refusal
    assert "long" in standalone.cli("apply", typed("long"), "--dry-run").stdout
    assert supervisor.status()["spec_version"] == 1

    task = supervisor.task()
    standalone.cli("apply", typed("long"))
    supervisor.task(other_than=task)
    send(topic, {"n": 2**40})
    assert read_columns(standalone, supervisor, "n") == [(1,), (2**40,)]
    assert Lake(standalone, supervisor).query("SELECT n FROM {table} WHERE n > 0 ORDER BY n") == [(1,), (2**40,)]


def test_raw_values_with_keys_headers_and_tombstones(standalone, new_topic):
    topic = new_topic()
    topic.produce([Message(b"\x00\xff", key=b"k", headers=[("h", b"1"), ("h", b"2")]), Message(None, key=b"k")])
    table = {**INFERRED, "include": ["key", "headers"], "tombstones": "row"}
    supervisor = standalone.supervise(topic, source={"format": "raw"}, table=table)
    written, deleted = read_columns(standalone, supervisor, "value", "_key", "_tombstone", "_headers")
    assert written == (b"\x00\xff", b"k", False, [{"key": "h", "value": b"1"}, {"key": "h", "value": b"2"}])
    assert deleted[:3] == (None, b"k", True)


def test_dead_letters_are_listed_and_repaired_once(cluster, new_topic):
    cluster.start()
    topic = new_topic()
    send(topic, {"n": 1}, {"n": 2**40})
    topic.produce([Message(b"garbage"), Message(None)])
    supervisor = cluster.supervise(topic, table={"columns": [{"name": "n", "type": "int"}]})
    supervisor.wait(rows=1, dead_letters=2, tombstones=1, lag=0)
    too_large, garbage = cluster.cli_json("dead-letters", "list", supervisor.name)
    assert (too_large["offset"], garbage["offset"], garbage["value"]) == (1, 2, "garbage")
    assert "column `n`" in too_large["reason"]

    # The stored bytes are enough.
    topic.delete_records(0, before=4)
    supervisor.apply(table={"columns": [{"name": "n", "type": "long"}]})
    assert "repaired 1 dead letter; 1 left" in cluster.cli("dead-letters", "retry", supervisor.name).stdout
    supervisor.post("/dead-letters/retry")
    for node in cluster.nodes():
        node.restart()
    assert "repaired 0 dead letters; 1 left" in cluster.cli("dead-letters", "retry", supervisor.name).stdout

    assert read_columns(cluster, supervisor, "_offset", "n") == [(0, 1), (1, 2**40)]
    lake = Lake(cluster, supervisor)
    eventually(lambda: [letter["value"] for letter in lake.records(DEAD_LETTERS)] == [b"garbage"], "one dead letter")
    cluster.cli("verify")


@pytest.mark.parametrize(
    ("strict", "record", "cause"),
    [({"on_bad_record": "halt"}, {"id": "x"}, "column `id`"), ({"on_new_field": "halt"}, {"extra": 1}, "extra")],
)
def test_a_strict_spec_halts_before_the_record(standalone, new_topic, strict, record, cause):
    topic = new_topic()
    send(topic, {"id": 1}, record, {"id": 3})
    supervisor = standalone.supervise(topic, table=strict)
    status = supervisor.wait(state="halted", tasks=[])
    assert cause in status["error"]
    assert (status["cursor"], status["dead_letters"]) == ({"0": 1}, 0)

    supervisor.apply(table=dict.fromkeys(strict))
    supervisor.resume()
    status = supervisor.wait_caught_up()
    assert status["rows"] + status["dead_letters"] == 3


def test_max_bad_ratio_lets_a_few_pass_and_halts_on_a_broken_producer(standalone, new_topic):
    topic = new_topic(rows=500)
    topic.produce([Message(b"garbage")] * 2)
    supervisor = standalone.supervise(topic, table={"max_bad_ratio": 0.1})
    supervisor.wait(state="running", rows=500, dead_letters=2)
    topic.flood(20_000, b"garbage")
    status = supervisor.wait(state="halted", tasks=[])
    assert "max_bad_ratio" in status["error"]
    assert status["dead_letters"] < 10_000


def test_preview_needs_no_cluster_and_reads_a_spec_from_windows_alike(cluster, new_topic):
    topic = new_topic()
    send(topic, {"page": "Weir", "at": "2026-03-31 03:17:37"})
    topic.produce([Message(b"garbage")])
    spec = spec_for(topic, table=INFERRED)
    plain = cluster.write("plain.toml", spec)
    shown = cluster.cli("preview", plain).stdout
    for expected in ("Weir", "timestamp", "not JSON"):
        assert expected in shown

    for name, text in (("windows.toml", tomli_w.dumps(spec)), ("windows.json", json.dumps(spec, indent=2))):
        (cluster.directory / name).write_bytes(("\ufeff\n" + text + "\n\n").replace("\n", "\r\n").encode())
        assert cluster.cli("preview", name).stdout == shown
    assert {path.name for path in cluster.directory.iterdir()} == {"plain.toml", "windows.toml", "windows.json"}
    groups = topic.kafka.admin.list_consumer_groups().result().valid
    assert not [group for group in groups if spec["name"] in group.group_id]


def test_a_druid_spec_ingests_and_rollup_is_refused_by_name(standalone, new_topic):
    topic = new_topic()
    send(topic, {"ts": 1_774_915_200, "gauge": "weir", "reading": {"cm": 41}, "unlisted": 1})
    schema = {
        "dataSource": topic.name.replace("-", "_"),
        "timestampSpec": {"column": "ts", "format": "posix"},
        "dimensionsSpec": {"dimensions": ["gauge", {"name": "level", "type": "long"}]},
        "granularitySpec": {"segmentGranularity": "DAY", "rollup": True},
    }
    flatten = {"fields": [{"type": "path", "name": "level", "expr": "$.reading.cm"}]}
    io = {
        "topic": topic.name,
        "consumerProperties": {"bootstrap.servers": topic.kafka.brokers},
        "inputFormat": {"type": "json", "flattenSpec": flatten},
        "useEarliestOffset": True,
    }
    druid = {"type": "kafka", "spec": {"dataSchema": schema, "ioConfig": io, "tuningConfig": {"maxRowsInMemory": 9}}}
    path = standalone.directory / "druid.json"
    path.write_text(json.dumps(druid))
    assert "rollup" in standalone.cli("apply", path, status=1).stderr

    schema["granularitySpec"]["rollup"] = False
    path.write_text(json.dumps(druid))
    assert "weir" in standalone.cli("preview", path).stdout
    assert standalone.cli("apply", path).stderr.count("maxRowsInMemory") == 1
    supervisor = Supervisor(standalone.api, topic, {"name": schema["dataSource"]})
    assert read_columns(standalone, supervisor, "__time", "gauge", "level") == [
        (datetime(2026, 3, 31, tzinfo=UTC), "weir", 41)
    ]
