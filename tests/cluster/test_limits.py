"""A spec past a limit is refused in a few words, and nothing of it enters the log."""

from harness import spec_for

LONG = "x" * 900_000
WIDE_STRUCT = "struct<" + ",".join(f"f{number}:int" for number in range(18_000)) + ">"
MESSAGE_CHARACTERS_MAX = 2_000

# What the refusal must name, and the sections that earn it.
OVERSIZED = [
    ("fields", {"table": {"columns": [{"name": "wide", "type": WIDE_STRUCT}]}}),
    ("source.consumer_group", {"source": {"consumer_group": LONG}}),
    ("client.id", {"source": {"properties": {"client.id": LONG}}}),
    ("source.start", {"source": {"start": {"group": LONG}}}),
    ("source.start", {"source": {"start": LONG}}),
    ("source.topic", {"source": {"topic": LONG}}),
    ("source.properties", {"source": {"properties": {LONG: "1"}}}),
    ("tasks", {"tasks": {LONG: 1}}),
    ("table.retain", {"table": {"retain": LONG}}),
    ("table.partition_by", {"table": {"partition_by": [LONG]}}),
    ("table.columns", {"table": {"columns": [{"name": LONG, "type": "long"}]}}),
    ("table.columns", {"table": {"columns": [{"name": "id", "type": "long", "from": LONG}]}}),
]


def test_an_oversized_spec_is_refused_and_only_its_start_is_quoted(standalone, new_topic):
    topic = new_topic()
    for named, sections in OVERSIZED:
        spec = spec_for(topic, **sections)
        reply = standalone.api.request("PUT", f"/v1/supervisors/{spec['name']}", spec)
        assert reply.status == 400, named
        printed = standalone.cli("apply", standalone.write("spec.toml", spec), status=1).stderr
        for message in (reply.body["error"]["message"], printed):
            assert len(message) < MESSAGE_CHARACTERS_MAX, named
            assert named in message
    assert standalone.api.events("supervisor-created") == []
