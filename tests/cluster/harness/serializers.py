"""Avro and Protobuf records, as the confluent-kafka serializers write them."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format  # type: ignore[import-untyped]

from harness.apicurio import Apicurio
from harness.registry import Registry
from harness.supervisor import Document
from harness.topic import Message

# A serializer's config under which it names each subject after the topic.
BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}

PLACE_PROTO = """name: "place.proto" package: "river" syntax: "proto3"
message_type { name: "Place" field { name: "town" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL } }"""
READING_PROTO = """name: "reading.proto" package: "river" syntax: "proto3" dependency: "place.proto"
message_type { name: "Other" field { name: "flag" number: 1 type: TYPE_BOOL label: LABEL_OPTIONAL } }
message_type { name: "Reading"
  field { name: "id" number: 1 type: TYPE_UINT64 label: LABEL_OPTIONAL }
  field { name: "place" number: 2 type: TYPE_MESSAGE type_name: ".river.Place" label: LABEL_OPTIONAL }
  field { name: "levels" number: 3 type: TYPE_SINT32 label: LABEL_REPEATED } }"""


def record(name: str, **types: object) -> Document:
    """The Avro schema of a record with these fields."""
    return {"type": "record", "name": name, "fields": [{"name": key, "type": type} for key, type in types.items()]}


def serialized(serializer: Callable[[Any, SerializationContext], bytes | None], value: object) -> Message:
    """The value, as the serializer writes it for a topic named `readings`."""
    return Message(serializer(value, SerializationContext("readings", MessageField.VALUE)))


def avro(registry: Registry | Apicurio, schema: object, references: Iterable[SchemaReference] = ()) -> AvroSerializer:
    """A serializer that registers this schema when it is first used."""
    client = SchemaRegistryClient(registry.client_config())
    serializer: AvroSerializer = AvroSerializer(
        client, Schema(json.dumps(schema), "AVRO", list(references)), conf=BY_TOPIC
    )
    return serializer


def reading_type() -> Any:
    """The class of the Protobuf message `river.Reading`."""
    pool = descriptor_pool.DescriptorPool()
    for text in (PLACE_PROTO, READING_PROTO):
        pool.AddSerializedFile(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()).SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("river.Reading"))
