"""A real schema registry. It takes seconds to start, so one test tries all that needs it."""

import json

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

from harness import Message
from harness.apicurio import Apicurio
from harness.lake import read_columns
from harness.serializers import BY_TOPIC, avro, reading_type, record, serialized
from harness.supervisor import INFERRED

PLACE_PROTO = 'syntax = "proto3"; package river; message Place { string town = 1; }'
READING_PROTO = """syntax = "proto3"; package river; import "place.proto";
message Other { bool flag = 1; }
message Reading { uint64 id = 1; Place place = 2; repeated sint32 levels = 3; }"""


def test_avro_and_protobuf_with_references_from_apicurio(standalone, new_topic, tmp_path):
    with Apicurio(tmp_path / "apicurio") as registry:
        client = SchemaRegistryClient(registry.client_config())

        def supervise(format, *messages):
            topic = new_topic()
            topic.produce(messages)
            source = {"format": format, "schema_registry": registry.url}
            return standalone.supervise(topic, source=source, table=INFERRED)

        client.register_schema("place", Schema(json.dumps(record("Place", town="string")), "AVRO"))
        second = avro(registry, record("Reading", id="long", place="Place"), [SchemaReference("Place", "place", 1)])
        old = serialized(avro(registry, record("Reading", id="int")), {"id": 1})
        new = serialized(second, {"id": 2**40, "place": {"town": "Ely"}})
        unknown_id = ("apicurio.value.globalId", (99).to_bytes(8))
        headers = [*registry.header_ids("readings-value").items(), unknown_id]
        by_header = [Message(new.value[5:], headers=[header]) for header in headers]
        from_avro = supervise("avro", old, new, Message(b"\0\0\0\0\x63\x02"), *by_header)

        client.register_schema("place.proto", Schema(PLACE_PROTO, "PROTOBUF"))
        imports = [SchemaReference("place.proto", "place.proto", 1)]
        as_text = client.register_schema("as-text", Schema(READING_PROTO, "PROTOBUF", imports))
        reading = reading_type()(id=2**64 - 1, place={"town": "Ely"}, levels=[-1, 2])
        second_message = b"\x02\x02"
        by_hand = Message(b"\0" + as_text.to_bytes(4) + second_message + reading.SerializeToString())
        by_serializer = serialized(ProtobufSerializer(type(reading), client, BY_TOPIC), reading)
        from_protobuf = supervise("protobuf", by_hand, by_serializer)

        assert read_columns(standalone, from_avro, "id", "place") == [(1, None)] + [(2**40, {"town": "Ely"})] * 3
        letters = standalone.cli_json("dead-letters", "list", from_avro.name)
        assert [letter["offset"] for letter in letters] == [2, 5]
        assert "has no schema 99" in letters[0]["reason"] and "the global id 99" in letters[1]["reason"]
        row = (2**64 - 1, {"town": "Ely"}, [-1, 2])
        assert read_columns(standalone, from_protobuf, "id", "place", "levels") == [row, row]
        standalone.cli("verify", "--against-kafka")
