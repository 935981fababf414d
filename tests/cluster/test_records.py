"""Records as producers in the field write them, through real nodes and back through Iceberg."""

import importlib
import json
import re
from base64 import b64encode
from datetime import UTC, datetime

from confluent_kafka import Producer
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from google.protobuf import descriptor_pb2, text_format

from harness import Message, Supervisor, spec_for
from harness.lake import DEAD_LETTERS, Lake, read_columns
from harness.locations import REPOSITORY
from harness.registry import Registry
from harness.supervisor import INFERRED
from harness.topic import send

WHEN = datetime(2026, 3, 31, 3, 17, 37, tzinfo=UTC)
MIB = 1 << 20

EDITION_PROTO = """name: "m.proto" syntax: "editions" edition: EDITION_2023
options { features { field_presence: IMPLICIT } }
message_type { name: "M"
  field { name: "zero" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL }
  field { name: "absent" number: 2 type: TYPE_INT32 label: LABEL_OPTIONAL
          options { features { field_presence: EXPLICIT } } }
  field { name: "inner" number: 3 type: TYPE_MESSAGE type_name: ".M.Inner" label: LABEL_OPTIONAL
          options { features { message_encoding: DELIMITED } } }
  nested_type { name: "Inner" field { name: "n" number: 1 type: TYPE_INT32 label: LABEL_OPTIONAL } } }"""


def test_data_keys_and_cut_emoji_land_and_stay_out_of_the_log(standalone, new_topic):
    topic = new_topic()
    send(topic, {"scores": {"u1000": 1}})
    supervisor = standalone.supervise(topic, table=INFERRED)
    supervisor.wait_caught_up()
    send(topic, *({"scores": {f"u{n}": 1}} for n in range(1001, 3500)), {"country": "FR", "note": "cut \ud83d"})
    rows = read_columns(standalone, supervisor, "scores", "country", "note", "_rescued")
    assert rows[-2:] == [([("u3499", 1)], None, None, None), (None, "FR", "cut \ufffd", None)]
    assert not re.search(r'"u\d{4}"', json.dumps(standalone.api.events()))
    standalone.cli("verify", "--against-kafka")


def test_a_record_past_the_limit_stays_a_cut_dead_letter(standalone, new_topic):
    topic = new_topic(config={"max.message.bytes": str(100 * MIB)})
    large = b"first" + bytes(70 * MIB)
    settings = {"bootstrap.servers": topic.kafka.brokers, "message.max.bytes": 100 * MIB, "compression.type": "zstd"}
    producer = Producer(settings)
    for value in (large, b"small"):
        producer.produce(topic.name, value)
        assert producer.flush(60) == 0
    supervisor = standalone.supervise(topic, source={"format": "raw"}, table=INFERRED)
    supervisor.wait(rows=1, dead_letters=1)

    assert "repaired 0 dead letters; 1 left" in standalone.cli("dead-letters", "retry", supervisor.name).stdout
    [letter] = standalone.cli_json("dead-letters", "list", supervisor.name)
    assert (letter["offset"], letter["bytes"], letter["value"][:5]) == (0, len(large), "first")
    assert read_columns(standalone, supervisor, "value") == [(b"small",)]
    assert [len(it["value"]) for it in Lake(standalone, supervisor).records(DEAD_LETTERS)] == [64 << 10]
    standalone.cli("verify", "--against-kafka")


def test_a_druid_spec_in_the_kafka_format_with_indexes_and_multiple_values(standalone, new_topic):
    topic = new_topic()
    values = [{"stops": [{"town": "Ely"}, {"town": "Wye"}], "tags": "a"}, {"stops": [], "tags": ["a", "b"]}]
    beside = {"key": b"k", "headers": [("env", b"test")], "timestamp": int(WHEN.timestamp() * 1000)}
    topic.produce(Message(json.dumps(value).encode(), **beside) for value in values)
    schema = {
        "dataSource": topic.name.replace("-", "_"),
        "timestampSpec": {"column": "kafka.timestamp", "format": "millis"},
        "dimensionsSpec": {"dimensions": ["town", "tags", "kafka.key", "kafka.header.env"]},
        "granularitySpec": {"rollup": False},
    }
    flatten = {"fields": [{"type": "path", "name": "town", "expr": "$.stops[1].town"}]}
    format = {
        "type": "kafka",
        "valueFormat": {"type": "json", "flattenSpec": flatten},
        "headerFormat": {"type": "string"},
        "keyFormat": {"type": "tsv", "columns": ["key"]},
    }
    properties = {"bootstrap.servers": topic.kafka.brokers}
    io = {"topic": topic.name, "consumerProperties": properties, "inputFormat": format, "useEarliestOffset": True}
    path = standalone.directory / "druid.json"
    path.write_text(json.dumps({"type": "kafka", "spec": {"dataSchema": schema, "ioConfig": io}}))
    assert "test" in standalone.cli("preview", path).stdout
    standalone.cli("apply", path)

    supervisor = Supervisor(standalone.api, topic, {"name": schema["dataSource"]})
    Lake(standalone, supervisor).wait_current()
    columns = 'epoch(__time), town, tags, "kafka.key", "kafka.header.env"'
    assert Lake(standalone, supervisor).query(f"SELECT {columns} FROM {{table}} ORDER BY _offset") == [
        (WHEN.timestamp(), "Wye", "a", "k", "test"),
        (WHEN.timestamp(), None, '["a", "b"]', "k", "test"),
    ]
    standalone.cli("verify", "--against-kafka")


def test_an_edition_is_read_from_a_descriptor_as_serializers_register_it(cluster, new_topic):
    topic = new_topic()
    topic.produce([Message(b"\x1b\x08\x05\x1c")])
    descriptor = text_format.Parse(EDITION_PROTO, descriptor_pb2.FileDescriptorProto()).SerializeToString()
    spec = spec_for(topic, source={"format": "protobuf", "schema": b64encode(descriptor).decode()}, table=INFERRED)
    [row] = cluster.cli_json("preview", cluster.write("spec.toml", spec))["rows"]
    assert (row["zero"], row.get("absent"), row["inner"]) == (0, None, {"n": 5})


def filled(message, depth=0):
    """Gives each field a value of its own, or the last one of an enum."""
    for field in message.DESCRIPTOR.fields:
        inner = field.message_type
        if inner and inner.GetOptions().map_entry:
            getattr(message, field.name)["key"] = "value"
        elif inner and depth < 3:
            member = getattr(message, field.name)
            filled(member.add() if field.is_repeated else member, depth + 1)
        elif not inner:
            kinds = {field.TYPE_STRING: field.name, field.TYPE_BYTES: b"bytes", field.TYPE_BOOL: True}
            value = field.enum_type.values[-1].number if field.enum_type else kinds.get(field.type, field.number)
            if field.is_repeated:
                getattr(message, field.name).append(value)
            else:
                setattr(message, field.name, value)
    return message


def test_the_built_in_files_read_records_as_googles_own_do(cluster, new_topic):
    """One message has a field of every type in those files, and is read by their definitions and by ours."""
    built_in = (REPOSITORY / "worker/decode/src/protobuf/built_in.protos").read_text()
    names = [name for name in re.findall(r"^# (google/.*)\.proto", built_in, re.M) if "/protobuf/" not in name]
    # Only the options of the first are built in, and Google's Python package lacks the second.
    names = [name for name in names if name not in ("google/api/client", "google/geo/type/viewport")]
    modules = [importlib.import_module(name.replace("/", ".") + "_pb2") for name in names]
    ours, theirs, record = descriptor_pb2.FileDescriptorProto(syntax="proto3"), {}, b""
    message = ours.message_type.add(name="All")
    for module in modules:
        file = module.DESCRIPTOR
        ours.dependency.append(file.name)
        theirs[file.name] = file
        for name, ty in file.message_types_by_name.items():
            number = len(message.field) + 1
            message.field.add(name=name, number=number, type_name=f".{ty.full_name}", label="LABEL_OPTIONAL")
            body = filled(getattr(module, name)()).SerializeToString()
            record += varint(number << 3 | 2) + varint(len(body)) + body
        for name, ty in file.enum_types_by_name.items():
            number = len(message.field) + 1
            message.field.add(name=name, number=number, type_name=f".{ty.full_name}", label="LABEL_REPEATED")
            record += b"".join(varint(number << 3) + varint(value.number) for value in ty.values)

    topic = new_topic()
    topic.produce([Message(b"\0\0\0\0\x01\0" + record), Message(b"\0\0\0\0\x02\0" + record)])
    with Registry() as registry:
        client = SchemaRegistryClient(registry.client_config())
        client.register_schema("ours", as_schema(ours.SerializeToString()))
        references = [SchemaReference(name, name, 1) for name in theirs]
        client.register_schema("theirs", as_schema(ours.SerializeToString(), references))
        for name, file in theirs.items():
            client.register_schema(name, as_schema(file.serialized_pb))
        spec = spec_for(topic, source={"format": "protobuf", "schema_registry": registry.url}, table=INFERRED)
        by_ours, by_theirs = cluster.cli_json("preview", cluster.write("spec.toml", spec))["rows"]
    assert by_ours["PostalAddress"]["locality"] == "locality"
    # These have nanoseconds.
    assert list(json.loads(by_ours["_rescued"])) == ["Interval.start_time", "Interval.end_time"]
    assert {**by_ours, "_offset": 0, "_timestamp": 0} == {**by_theirs, "_offset": 0, "_timestamp": 0}


def as_schema(descriptor, references=()):
    return Schema(b64encode(descriptor).decode(), "PROTOBUF", list(references))


def varint(number):
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)
