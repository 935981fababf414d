"""The routes that show what a table holds, how it has filled, and what a spec would make of a topic."""

import json

from harness import eventually
from harness.mirror import Mirror, tombstone, upsert, wait_resolved


def test_the_newest_rows_of_a_keyed_table_are_its_live_ones(standalone, new_topic):
    topic = new_topic()
    topic.produce([upsert(key) for key in range(10)])
    supervisor = standalone.supervise(topic, **Mirror.sections())
    wait_resolved(supervisor)
    topic.produce([upsert(2, total=7), tombstone(9)])
    wait_resolved(supervisor)

    def newest(limit):
        return [(row["id"], row["total"]) for row in standalone.api.get(f"{supervisor.path}/rows?limit={limit}")]

    assert newest(100) == [(2, 7), *((key, 0) for key in (8, 7, 6, 5, 4, 3, 1, 0))]
    assert (newest(2), newest(0)) == ([(2, 7), (8, 0)], [])
    assert sum(segment["rows"] - segment["deleted_rows"] for segment in supervisor.segments()) == 9
    [snapshot] = standalone.api.get(f"{supervisor.path}/snapshots?limit=1")
    assert snapshot["current"] and json.loads(snapshot["summary"]["stoplog.offsets"]) == {"0": 12}

    def last_sample():
        samples = standalone.api.get(f"{supervisor.path}/history")
        assert samples and (samples[-1]["rows"], samples[-1]["published"], samples[-1]["lag"]) == (9, 12, 0), samples
        return samples[-1]

    at = eventually(last_sample, "a sample")["at"]
    assert standalone.api.get(f"{supervisor.path}/history?since={at}")[0]["at"] == at


def test_rows_and_previews_of_several_topics(standalone, family):
    first, second = family.add("a", "b", rows=5)
    parent = family.parent(standalone, table={"partition_by": ["bucket(3, id)"]})
    family.wait_rows(parent)
    rows = standalone.api.get(f"{parent.path}/rows?topic={first.name}&limit=3")
    assert [(row["_topic"], row["_offset"]) for row in rows] == [(first.name, offset) for offset in (4, 3, 2)]

    masked = {"columns": [{"name": "page", "type": "string", "expr": "hmac(page)"}]}
    preview = standalone.api.post(f"/v1/specs/preview?topic={second.name}", {**parent.spec, "table": masked})
    assert (preview["topic"], preview["topics"], preview["sampled"]) == (second.name, 2, 5)
    assert [record["rows"][0]["_offset"] for record in preview["records"]] == [4, 3, 2, 1, 0]
    assert "hash_key" in preview["warnings"][-1]
    refused = standalone.api.request("POST", "/v1/topics/list", {"connection": "absent"})
    assert refused.status == 400 and "there is no connection `absent`" in refused.body["error"]["message"]
