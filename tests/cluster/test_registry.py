"""Avro and Protobuf, as the confluent-kafka serializers write them, read back through Iceberg."""

import io
import json
from datetime import UTC, datetime
from decimal import Decimal

import fastavro
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

from harness import Message, certificates
from harness.lake import read_columns
from harness.registry import PASSWORD, USERNAME, Registry
from harness.serializers import BY_TOPIC, avro, reading_type, record, serialized
from harness.supervisor import INFERRED

WHEN = datetime(2026, 3, 31, 3, 17, 37, 260514, tzinfo=UTC)


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


def test_avro_evolves_the_table_through_a_registry_with_tls_a_password_and_references(cluster, new_topic, tmp_path):
    topic = new_topic()
    with Registry(certificates.issue(tmp_path / "tls")) as registry:
        place = Schema(json.dumps(record("Place", town="string")), "AVRO")
        SchemaRegistryClient(registry.client_config()).register_schema("place", place)
        at = {"type": "long", "logicalType": "timestamp-micros"}
        price = {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}
        first = avro(registry, record("Reading", id="int", at=at))
        second = avro(
            registry, record("Reading", id="long", place="Place", price=price), [SchemaReference("Place", "place", 1)]
        )
        old = serialized(first, {"id": 1, "at": WHEN})
        new = serialized(second, {"id": 2**40, "place": {"town": "Ely"}, "price": Decimal("-12.50")})

        access = {"url": registry.url, "username": USERNAME, "password": PASSWORD, "ca": str(registry.tls.ca)}
        cluster.standalone({"connections": {"main": {"brokers": topic.kafka.brokers, "schema_registry": access}}})
        topic.produce([old])
        source = {"brokers": None, "connection": "main", "format": "avro"}
        supervisor = cluster.supervise(topic, source=source, table=INFERRED)
        supervisor.wait_caught_up()
        topic.produce([new, old])
        assert read_columns(cluster, supervisor, "id", "at", "place", "price") == [
            (1, WHEN, None, None),
            (2**40, None, {"town": "Ely"}, Decimal("-12.50")),
            (1, WHEN, None, None),
        ]
        assert registry.fetched.count(f"/schemas/ids/{int.from_bytes(old.value[1:5])}") == 1
    assert PASSWORD not in json.dumps(cluster.api.events()) + cluster.coordinators["standalone"].log()


def test_protobuf_with_an_import_and_a_message_that_is_not_the_first(standalone, new_topic, registry):
    topic, reading = new_topic(), reading_type()
    serializer = ProtobufSerializer(reading, SchemaRegistryClient(registry.client_config()), BY_TOPIC)
    values = [reading(id=2**64 - 1, place={"town": "Ely"}, levels=[-1, 2]), reading()]
    topic.produce(serialized(serializer, value) for value in values)
    source = {"format": "protobuf", "schema_registry": registry.url}
    supervisor = standalone.supervise(topic, source=source, table=INFERRED)
    assert read_columns(standalone, supervisor, "id", "place", "levels") == [
        (2**64 - 1, {"town": "Ely"}, [-1, 2]),
        (0, None, []),
    ]


def test_a_registry_that_is_down_holds_the_cursor_and_an_unknown_id_is_a_dead_letter(standalone, new_topic, registry):
    topic = new_topic()
    known = serialized(avro(registry, record("Reading", id="long")), {"id": 1})
    topic.produce([known, Message(b"\0\0\0\0\x63" + known.value[5:])])
    registry.down = True
    supervisor = standalone.supervise(topic, source={"format": "avro", "schema_registry": registry.url}, table=INFERRED)
    status = supervisor.wait(state="unhealthy")
    assert "registry" in status["error"]
    assert (status["cursor"], status["dead_letters"]) == ({"0": 0}, 0)

    registry.down = False
    assert read_columns(standalone, supervisor, "id") == [(1,)]
    [letter] = standalone.cli_json("dead-letters", "list", supervisor.name)
    assert letter["offset"] == 1 and "99" in letter["reason"]


def test_schemas_in_the_spec_need_no_registry(standalone, new_topic):
    schema, encoded = record("Reading", id="long"), io.BytesIO()
    fastavro.schemaless_writer(encoded, schema, {"id": 7})
    proto = 'syntax = "proto3"; message Reading { uint64 id = 1; }'
    for format, text, value in (
        ("avro", json.dumps(schema), encoded.getvalue()),
        ("protobuf", proto, reading_type()(id=7).SerializeToString()),
    ):
        topic = new_topic()
        topic.produce([Message(value)])
        supervisor = standalone.supervise(topic, source={"format": format, "schema": text}, table=INFERRED)
        assert read_columns(standalone, supervisor, "id") == [(7,)]
