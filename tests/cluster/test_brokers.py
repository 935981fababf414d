"""Kafka as it fails, end to end. The tests marked `brokers` are slow, and run with `make test-brokers`."""

import resource
import shutil
from pathlib import Path

import pytest

from harness import KafkaCluster, KafkaServer, Message, Supervisor, Topic, kafka_log, spec_for
from harness.old_kafka import KAFKA_0_11, old_kafka

slow = pytest.mark.brokers

WORKER_DATA_CAP = 1 << 30


@pytest.fixture
def brokers(tmp_path):
    with KafkaCluster(tmp_path / "kafka") as brokers:
        yield brokers


def created(kafka, seed, partitions=1, placement=()):
    topic = Topic(kafka, seed, partitions)
    topic.create(placement)
    return topic


def assert_all_publish(supervisors):
    for supervisor in supervisors:
        supervisor.topic.close()
        supervisor.topic.fill(30)
    for supervisor in supervisors:
        supervisor.wait(rows=len(supervisor.topic.rows))


def wait_problem(supervisor, words):
    def named(status):
        return [problem for problem in status.get("problems", []) if words in problem["cause"]]

    return named(supervisor.wait_until(named, f"a problem with {words!r}"))[0]


@pytest.mark.slow
def test_a_rolling_restart_stalls_no_supervisor(brokers, cluster, seed):
    cluster.start()
    supervisors = [cluster.supervise(created(brokers.kafka, seed + number, 3)) for number in range(6)]
    assert_all_publish(supervisors)

    brokers.brokers[1].terminate()
    assert_all_publish(supervisors)
    brokers.brokers[1].start()
    brokers.wait_in_sync()
    brokers.brokers[2].terminate()
    assert_all_publish(supervisors)

    for supervisor in supervisors:
        supervisor.assert_holds(supervisor.topic.rows)
        assert supervisor.outcomes() == []


@pytest.mark.parametrize(("byte", "mask"), [(7, 0x10), (10, 0x40), (70, 0x01)], ids=["offset", "length", "record"])
def test_a_flipped_byte_halts_at_its_batch(standalone, new_topic, byte, mask):
    topic = new_topic()
    for _ in range(3):
        topic.fill(4)
    batch = next(batch for batch in kafka_log.batches(topic) if batch.offset == 4)
    with batch.flipped(byte, mask):
        supervisor = standalone.supervise(topic)
        status = supervisor.wait(state="halted")
        assert "partition 0 is corrupt at offset 4" in status["error"]
        supervisor.assert_holds(topic.between(end={"0": 4}))
        assert len(supervisor.outcomes()) <= 1


def test_a_small_fetch_size_works(standalone, new_topic):
    source = {"properties": {"fetch.max.bytes": "1000"}}
    standalone.supervise(new_topic(partitions=3, rows=600), source=source).assert_exactly_once()


def test_a_worker_that_cannot_log_in_is_named_with_the_brokers_reason(cluster, kafka, new_topic):
    def connections(**properties):
        connection = {"brokers": kafka.secure_brokers, "properties": {**kafka.secure_properties(), **properties}}
        return {"connections": {"prod": connection}}

    cluster.start(1, 1, connections(), connections(**{"sasl.password": "not-the-password"}))
    supervisor = cluster.supervise(new_topic(rows=10), source={"brokers": None, "connection": "prod"})
    assert wait_problem(supervisor, "Invalid username or password")["node"] == "w1"
    assert "not-the-password" not in str(supervisor.status()) + cluster.workers["w1"].log()


@slow
def test_a_partition_without_a_leader_holds_up_only_itself(brokers, standalone, seed):
    topic = created(brokers.kafka, seed, 3, [[1], [2], [3]])
    supervisor = standalone.supervise(topic)
    topic.fill(30)
    supervisor.wait(rows=30)

    brokers.brokers[2].terminate()
    wait_problem(supervisor, f"partition 1 of {topic.name} has no leader")
    for _ in range(3):
        topic.fill(10, partition=0)
        topic.fill(10, partition=2)
        supervisor.wait(rows=len(topic.rows))

    brokers.brokers[2].start()
    brokers.wait_in_sync()
    assert_all_publish([supervisor])
    supervisor.assert_exactly_once()
    supervisor.wait_until(lambda status: not status.get("problems"), "the problem to end")


@slow
def test_an_unclean_election_halts_running_paused_and_new_tasks(brokers, cluster, seed):
    cluster.start()
    topic = created(brokers.kafka, seed, 1, [[1, 2]])
    supervisors = [
        Supervisor(cluster.api, topic, {**spec_for(topic), "name": name}) for name in ("running", "paused", "new")
    ]
    topic.fill(10)
    brokers.brokers[2].terminate()
    topic.fill(10)
    published = dict(topic.rows)
    for supervisor in supervisors:
        supervisor.apply()
        supervisor.wait(rows=20)
    _, paused, new = supervisors
    task = paused.task()
    task.pause()
    new.suspend()

    brokers.brokers[1].terminate()
    brokers.brokers[2].start()
    brokers.elect_unclean(topic.name, 0)
    topic.close()
    topic.fill(30)
    task.resume()
    new.resume()
    for supervisor in supervisors:
        error = supervisor.wait(state="halted")["error"]
        assert "partition 0" in error and "10..20" in error
        supervisor.assert_holds(published)


@slow
def test_a_restored_broker_halts_a_new_task(private_kafka, standalone, seed, tmp_path):
    topic, data = created(private_kafka.kafka, seed), Path(private_kafka.kafka.data)
    topic.fill(10)
    private_kafka.stop()
    shutil.copytree(data, tmp_path / "backup")
    private_kafka.start()
    topic.fill(10)
    supervisor, published = standalone.supervise(topic), dict(topic.rows)
    supervisor.wait(rows=20)
    supervisor.suspend()

    private_kafka.stop()
    shutil.rmtree(data)
    shutil.copytree(tmp_path / "backup", data)
    private_kafka.start()
    topic.close()
    topic.fill(30)
    supervisor.resume()
    assert "truncated partition 0 below offset 20" in supervisor.wait(state="halted")["error"]
    supervisor.assert_holds(published)


@slow
def test_a_broker_without_topic_ids_is_a_warning(tmp_path, standalone, seed):
    with old_kafka(tmp_path / "kafka", KAFKA_0_11) as (kafka, old):
        topic = created(kafka, seed)
        topic.fill(10)
        supervisor = standalone.supervise(topic, source={"brokers": old})
        supervisor.assert_exactly_once()
        assert len([warning for warning in supervisor.status()["warnings"] if "topic id" in warning]) == 1


def capped_worker(cluster):
    cluster.start(worker_config={"slots": 1, "memory": "256 MiB"})
    resource.prlimit(cluster.workers["w1"].child.pid, resource.RLIMIT_DATA, (WORKER_DATA_CAP, WORKER_DATA_CAP))


@slow
def test_compressible_records_do_not_stop_a_worker(cluster, new_topic):
    capped_worker(cluster)
    topic = new_topic()
    topic.send_values([b'{"id": 1, "other": "%s"}' % (b"x" * 900_000)] * 2000, "zstd")
    supervisor = cluster.supervise(topic)
    supervisor.wait_until(lambda status: status["rows"] == 2000, "every row", timeout=200)
    assert supervisor.outcomes() == []


@slow
def test_a_record_of_400_mb_is_a_dead_letter(tmp_path, cluster, seed):
    capped_worker(cluster)
    with KafkaServer(tmp_path / "kafka", heap_mib=2048) as server:
        topic = created(server.kafka, seed)
        topic.send_values([b"x" * 400_000_000], "zstd", {"message.max.bytes": 500_000_000})
        topic.produce([Message(topic.next_row())])
        supervisor = cluster.supervise(topic)
        supervisor.assert_exactly_once()
        assert (supervisor.status()["dead_letters"], supervisor.outcomes()) == (1, [])
