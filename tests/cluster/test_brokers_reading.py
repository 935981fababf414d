"""The crate `stoplog-kafka` against one real broker: codecs, damage, restores, memory, logins and groups."""

import shutil
import struct
import zlib
from pathlib import Path

import pyarrow
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AclBinding, AclOperation, AclPermissionType, ResourcePatternType, ResourceType

from harness import KafkaServer, Message, Topic, eventually, kafka_log
from harness.kafka import USERNAME
from harness.old_kafka import KAFKA_0_11, old_kafka
from harness.probe import Refused, places
from harness.times import HOUR, now
from harness.topic import COMPACTED
from harness.waiting import PATIENCE

pytestmark = pytest.mark.brokers

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
BATCH_RECORDS = 4
QUICK = {"fetch.error.backoff.ms": "1", "fetch.wait.max.ms": "1"}
ROLLING = {"segment.ms": "60000"}
MIB = 1 << 20


def fill_batches(topic, count, key=None, timestamp=None):
    """Sends that many batches of equal size."""
    producer = Producer({**topic.kafka.client_config(), "linger.ms": 60_000, "batch.num.messages": BATCH_RECORDS})
    producer.list_topics(topic.name, PATIENCE)
    for _ in range(count * BATCH_RECORDS):
        producer.produce(topic.name, b"{}", key, partition=0, timestamp=timestamp or now())
    assert producer.flush(PATIENCE) == 0


def read_all(probe, topic, **options):
    probe.open(dict.fromkeys(topic.ends(), 0), **options)
    return probe.read(topic.ends())


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("by", ["producer", "broker"])
def test_every_codec_gives_the_values_that_were_sent(probe, new_topic, codec, by):
    topic = new_topic(config={"compression.type": codec.replace("none", "uncompressed")} if by == "broker" else None)
    values = [b"%d," % number * (number % 97) for number in range(5000)]
    topic.send_values(values, codec if by == "producer" else "none")
    probe.connect(topic)
    probe.open({"0": 0})
    # Each span begins in the middle of a batch, and the last with a new reader.
    records = probe.read({"0": 1001})["records"] + probe.read({"0": 3333})["records"]
    probe.open({"0": 3333})
    records += probe.read({"0": 5000})["records"]
    assert records == [[0, offset, len(value), zlib.crc32(value)] for offset, value in enumerate(values)]


@pytest.mark.parametrize("fetch_bytes", ["0", "300", "999999"])
def test_holes_are_passed_from_any_start_with_any_fetch_size(probe, new_topic, fetch_bytes):
    topic = new_topic(config=COMPACTED)
    for key in [0, 1, 2, 1, 3, 4, 4, 4, 5, 0, 6, 7, 6, 8]:
        topic.produce([Message(topic.next_row(), key=b"%d" % key, timestamp=now() - HOUR)])
    for commit in (True, False, True):
        with topic.transaction([Message(topic.next_row(), key=b"t%d%d" % (commit, len(topic.rows)))], commit):
            pass
    eventually(lambda: (0, 0) not in topic.surviving(), "the log cleaner")
    probe.connect(topic, {"fetch.max.bytes": fetch_bytes})
    surviving, ends, before = sorted(topic.surviving()), topic.ends(), None
    for start in range(ends["0"]):
        probe.open({"0": start}, after=before)
        read = probe.read(ends)
        assert (read["outcome"], places(read)) == ("reached", [place for place in surviving if place[1] >= start])
        probe.open({"0": 0})
        before = probe.read({"0": start + 1})


def assert_corrupt_at(probe, batch, start, end, what):
    probe.open({"0": start})
    read = probe.read({"0": end})
    assert (read["outcome"], read["position"]) == ("corrupt", {"0": batch.offset}), (what, read)
    assert places(read) == [(0, offset) for offset in range(start, batch.offset)], what
    assert f"offset {batch.offset}" in read["fault"]


@pytest.mark.parametrize("index", [0, 2, 4], ids=["first", "middle", "last"])
def test_any_flipped_byte_stops_the_reader_at_its_batch(probe, new_topic, index):
    topic = new_topic()
    fill_batches(topic, 5)
    batch = kafka_log.batches(topic)[index]
    probe.connect(topic, QUICK)
    format_byte, unchecked = 16, 21
    for byte in range(batch.size):
        for mask in [1 << bit for bit in range(8)] if byte < unchecked else [0x01, 0xFF]:
            with batch.flipped(byte, mask):
                if (index, byte) == (0, format_byte) and mask in (0x02, 0x80):
                    # The broker itself fails, as it does for other causes, and no earlier batch gives a way in.
                    probe.open({"0": 0})
                    read = probe.try_read({"0": 1})
                    assert read["records"] == [] and read["outcome"] in ("starved", "corrupt")
                    continue
                for start in {0, batch.offset}:
                    assert_corrupt_at(probe, batch, start, 5 * BATCH_RECORDS, (byte, mask, start))
    assert len(read_all(probe, topic)["records"]) == 5 * BATCH_RECORDS


@pytest.mark.parametrize("fetch_bytes", ["1", "1000000"])
@pytest.mark.parametrize(("key", "index"), [(b"key", 1), (b"key", 4), (b"key", 5), (None, 2), (None, 3), (None, 4)])
def test_a_flipped_offset_is_no_hole_at_the_edge_of_a_fetch_or_a_segment(probe, new_topic, key, index, fetch_bytes):
    topic = new_topic(config=ROLLING)
    fill_batches(topic, 3, key, now() - HOUR)
    fill_batches(topic, 3, key)
    stored = kafka_log.batches(topic)
    assert stored[2].file != stored[3].file
    probe.connect(topic, {**QUICK, "fetch.max.bytes": fetch_bytes})
    for byte, mask in [(0, 0x80), (3, 1), *((7, 1 << bit) for bit in range(8))]:
        with stored[index].flipped(byte, mask):
            for start in (0, stored[index].offset):
                assert_corrupt_at(probe, stored[index], start, 6 * BATCH_RECORDS, (byte, mask, start))


def test_a_reader_can_start_after_a_corrupt_batch(probe, new_topic):
    topic = new_topic()
    fill_batches(topic, 3)
    probe.connect(topic)
    with kafka_log.batches(topic)[1].flipped(70, 1):
        probe.open({"0": 8})
        assert places(probe.read({"0": 12})) == [(0, offset) for offset in range(8, 12)]


def test_expiry_up_to_the_cursor_is_no_truncation_and_beyond_it_is_missing(probe, new_topic):
    topic = new_topic(rows=30)
    probe.connect(topic)
    probe.open({"0": 0})
    before = probe.read({"0": 10})
    topic.delete_records(0, 10)
    probe.open({"0": 10}, after=before)
    assert len(probe.read({"0": 30})["records"]) == 20
    topic.delete_records(0, 11)
    probe.open({"0": 10}, after=before)
    assert probe.read({"0": 30})["outcome"] == "missing"


@pytest.mark.parametrize("restarts", [0, 1], ids=["epochs repeat", "epochs fall"])
def test_a_restored_broker_is_truncated_though_its_log_has_grown_again(private_kafka, probe, seed, tmp_path, restarts):
    topic, data = Topic(private_kafka.kafka, seed), Path(private_kafka.kafka.data)
    topic.create()
    topic.fill(10)

    def restart(meanwhile=lambda: None):
        private_kafka.stop()
        meanwhile()
        private_kafka.start()
        topic.close()

    restart(lambda: shutil.copytree(data, tmp_path / "backup"))
    for _ in range(restarts):
        restart()
    topic.fill(10)
    probe.connect(topic)
    probe.open({"0": 0})
    intact, before = probe.read({"0": 10}), probe.read({"0": 20})

    restart(lambda: (shutil.rmtree(data), shutil.copytree(tmp_path / "backup", data)))
    topic.fill(30)
    for reader in ("the running one", "a new one"):
        read = probe.read({"0": 40})
        assert (read["outcome"], read["records"], read["position"]) == ("truncated", [], {"0": 20}), reader
        probe.open({"0": 20}, after=before)
    probe.open({"0": 10}, after=intact)
    after = probe.read({"0": 40})
    assert len(after["records"]) == 30
    assert (after["leader_epochs"] == before["leader_epochs"]) == (restarts == 0)


@pytest.mark.parametrize("codec", CODECS[1:])
def test_compressible_records_are_read_within_the_memory(probe, new_topic, codec):
    topic = new_topic(partitions=4)
    topic.send_values([b"x" * 900_000] * 2000, codec)
    probe.cap_memory(96 * MIB)
    probe.connect(topic)
    assert [size for _, _, size, _ in read_all(probe, topic)["records"]] == [900_000] * 2000


def test_many_partitions_with_large_batches_share_a_small_memory(probe, new_topic, seed):
    topic = new_topic(partitions=12)
    topic.send_values([b"x" * 300_000] * 120, "none")
    probe.connect(topic)
    probe.open(dict.fromkeys(topic.ends(), 0), memory=MIB)
    for end in (3, 4, 10):
        read = probe.read(dict.fromkeys(topic.ends(), end))
    assert places(read) == [(partition, offset) for partition in range(12) for offset in range(4, 10)]


def test_a_record_of_400_mb_is_cut_and_never_held(tmp_path, probe, seed):
    with KafkaServer(tmp_path / "kafka", heap_mib=2048) as server:
        topic = Topic(server.kafka, seed)
        topic.create()
        topic.send_values([b"{}", b"x" * 400_000_000, b"[]"], "zstd", {"message.max.bytes": 500_000_000})
        probe.cap_memory(96 * MIB)
        probe.connect(topic)
        first, large, last = read_all(probe, topic)["records"]
    assert large == [0, 1, 400_000_000, zlib.crc32(b"x" * (64 << 10))]
    assert (first, last) == ([0, 0, 2, zlib.crc32(b"{}")], [0, 2, 2, zlib.crc32(b"[]")])


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_refused_login_is_the_readers_trouble(probe, kafka, new_topic, mechanism):
    topic, login = new_topic(rows=5), kafka.secure_properties(mechanism)
    probe.connect(topic, {**login, "sasl.password": "not-the-password"}, kafka.secure_brokers)
    probe.open({"0": 0})

    def trouble():
        cause = probe.try_read({"0": 5})["starved"]["0"]
        assert "Authentication failed" in cause, cause
        return cause

    cause = eventually(trouble, "the broker's reason")
    assert kafka.secure_brokers in cause and "not-the-password" not in cause
    probe.connect(topic, login, kafka.secure_brokers)
    assert len(read_all(probe, topic)["records"]) == 5


def test_a_groups_offsets_say_who_committed_them(probe, kafka, new_topic):
    topic = new_topic(partitions=2, rows=10)
    probe.connect(topic)
    assert probe.call("committed", group=topic.name) == {"offsets": {}, "committer": "Nobody"}
    probe.call("commit", group=topic.name, offsets={"0": 3, "1": 4})
    assert probe.call("committed", group=topic.name) == {"offsets": {"0": 3, "1": 4}, "committer": "Stoplog"}
    consumer = Consumer({**kafka.client_config(), "group.id": topic.name})
    for metadata, committer in [({}, "Unmarked"), ({"metadata": "theirs"}, "Other")]:
        consumer.commit(offsets=[TopicPartition(topic.name, 1, 5, **metadata)], asynchronous=False)
        assert probe.call("committed", group=topic.name) == {"offsets": {"0": 3, "1": 5}, "committer": committer}
    consumer.close()


def test_acls_need_allow_only_the_topic_and_one_group(tmp_path, probe, seed):
    authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
    with KafkaServer(
        tmp_path / "kafka", {"authorizer.class.name": authorizer, "super.users": "User:ANONYMOUS"}
    ) as server:
        kafka, topic = server.kafka, Topic(server.kafka, seed)
        topic.create()
        topic.fill(5)
        probe.connect(topic, {**kafka.secure_properties(), "group.id": "ours"}, kafka.secure_brokers)
        with pytest.raises(Refused, match="TopicAuthorizationFailed"):
            probe.call("look")
        reading = (f"User:{USERNAME}", "*", AclOperation.READ, AclPermissionType.ALLOW)
        allowed = [(ResourceType.TOPIC, topic.name), (ResourceType.GROUP, "ours")]
        bindings = [AclBinding(kind, name, ResourcePatternType.LITERAL, *reading) for kind, name in allowed]
        for created in kafka.admin.create_acls(bindings).values():
            created.result(PATIENCE)

        eventually(lambda: probe.call("commit", group="ours", offsets={"0": 2}) is None, "the ACLs")
        assert len(read_all(probe, topic)["records"]) == 5
        assert probe.call("committed", group="ours")["offsets"] == {"0": 2}
        with pytest.raises(Refused, match=r"stoplog.*GroupAuthorizationFailed"):
            probe.call("commit", group="stoplog", offsets={"0": 2})


def test_a_broker_without_topic_ids_or_leader_epochs_is_read(tmp_path, probe, seed):
    with old_kafka(tmp_path / "kafka", KAFKA_0_11) as (kafka, old):
        topic = Topic(kafka, seed, partitions=2)
        topic.create()
        topic.transact(10, commit=False)
        topic.transact(10)
        probe.connect(topic, brokers=old)
        assert probe.call("look") == {"topic_id": "", "stable": topic.ends(), "unavailable": {}}
        assert places(read_all(probe, topic)) == sorted(topic.rows)
        eventually(lambda: probe.call("commit", group="ours", offsets={"0": 2}) is None, "a commit")
        assert probe.call("committed", group="ours") == {"offsets": {"0": 2}, "committer": "Stoplog"}


def test_a_login_that_expires_is_renewed(tmp_path, probe, seed):
    with KafkaServer(tmp_path / "kafka", {"connections.max.reauth.ms": 1000}) as server:
        topic = Topic(server.kafka, seed)
        topic.create()
        probe.connect(topic, server.kafka.secure_properties("SCRAM-SHA-256"), server.kafka.secure_brokers)
        probe.open({"0": 0})
        began, found = now(), []
        while now() - began < 4000:
            topic.fill(1)
            found += places(probe.read(eventually(lambda: probe.call("look")["stable"], "a look")))
        assert found == sorted(topic.rows)


def old_entry(offset, magic, value, codec=0):
    """A message in the formats before Kafka 0.11, without a key."""
    body = (
        struct.pack(">bb", magic, codec) + struct.pack(">q", 1000) * magic + struct.pack(">ii", -1, len(value)) + value
    )
    return struct.pack(">qiI", offset, 4 + len(body), zlib.crc32(body)) + body


def test_segments_in_the_old_formats_are_read(private_kafka, probe, seed):
    topic, stored, offset = Topic(private_kafka.kafka, seed), b"", 0
    topic.create()
    private_kafka.stop()
    for magic in (0, 1):
        stored += old_entry(offset, magic, b"%d" % offset)
        offset += 1
        for number, codec in enumerate(["gzip", "snappy", "lz4"], start=1):
            inner = b"".join(
                old_entry(index + offset * (1 - magic), magic, b"%d" % (offset + index)) for index in range(3)
            )
            compressed = bytearray(pyarrow.compress(inner, codec, asbytes=True))
            if (magic, codec) == (0, "lz4"):
                # That format hashed the frame's header wrongly.
                compressed[6] ^= 0xFF
            stored += old_entry(offset + 2, magic, bytes(compressed), number)
            offset += 3
    directory = Path(private_kafka.kafka.data) / f"{topic.name}-0"
    for index in directory.glob("*index"):
        index.unlink()
    next(directory.glob("*.log")).write_bytes(stored)
    private_kafka.start()

    probe.connect(topic)
    expected = [[0, number, len(b"%d" % number), zlib.crc32(b"%d" % number)] for number in range(offset)]
    for start in range(offset):
        probe.open({"0": start})
        assert probe.read({"0": offset})["records"] == expected[start:]
