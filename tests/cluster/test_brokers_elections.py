"""The crate `stoplog-kafka` against three real brokers that are stopped, killed and frozen."""

import pytest

from harness import KafkaCluster, Topic, eventually
from harness.probe import places
from harness.process import Process

pytestmark = pytest.mark.brokers

# Each of three partitions is led by a broker of its own.
SPREAD = [[1, 2, 3], [2, 3, 1], [3, 1, 2]]
UNREPLICATED = [[1], [2], [3]]
START = {"0": 0, "1": 0, "2": 0}


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with KafkaCluster(tmp_path_factory.mktemp("kafka")) as brokers:
        yield brokers


@pytest.fixture
def brokers(running):
    yield running
    for broker in running.brokers.values():
        broker.wake_or_start()
    running.wait_in_sync()


def placed(brokers, seed, placement, rows):
    topic = Topic(brokers.kafka, seed, len(placement))
    topic.create(placement)
    topic.fill(rows)
    return topic


@pytest.mark.parametrize("fault", [Process.terminate, Process.kill, Process.freeze], ids=lambda fault: fault.__name__)
@pytest.mark.parametrize("rack", [{}, {"client.rack": "kafka1"}], ids=["leaders", "nearest"])
def test_looks_commits_and_feeds_follow_a_failover(brokers, probe, seed, fault, rack):
    topic = placed(brokers, seed, SPREAD, 30)
    # The only broker that the connection lists is the one that goes.
    probe.connect(topic, rack, brokers.addresses[1])
    probe.open(START)
    ends = probe.call("look")["stable"]
    before = probe.read(ends)
    groups = [f"{topic.name}-{number}" for number in range(3)]
    for group in groups:
        eventually(lambda group=group: probe.call("commit", group=group, offsets=ends) is None, "a commit")

    topic.fill(30)
    fault(brokers.brokers[1])
    ends = dict.fromkeys(START, 20)
    after = probe.read(ends)
    assert sorted(places(before) + places(after)) == sorted(topic.rows)
    eventually(lambda: probe.call("look")["stable"] == ends, "a look")
    assert eventually(lambda: probe.call("offsets_at", time=0) == START, "a look-up by time")
    for group in groups:
        eventually(lambda group=group: probe.call("commit", group=group, offsets=ends) is None, "a commit")


def test_a_clean_election_is_no_truncation(brokers, probe, seed):
    topic = placed(brokers, seed, SPREAD, 30)
    probe.connect(topic)
    probe.open(START)
    before = probe.read(topic.ends())
    brokers.brokers[1].terminate()
    brokers.brokers[1].start()
    brokers.wait_in_sync()
    brokers.elect_preferred()
    topic.close()
    topic.fill(30)
    for reader in ("the running one", "a new one"):
        after = probe.read(dict.fromkeys(START, 20))
        assert len(after["records"]) == 30, reader
        assert after["leader_epochs"]["0"] > before["leader_epochs"]["0"]
        probe.open(before["position"], after=before)


@pytest.mark.parametrize("fault", [Process.kill, Process.freeze], ids=lambda fault: fault.__name__)
def test_a_partition_without_a_leader_holds_up_only_itself(brokers, probe, seed, fault):
    topic = placed(brokers, seed, UNREPLICATED, 30)
    probe.connect(topic)
    probe.call("look")
    fault(brokers.brokers[2])

    def others_answer():
        seen = probe.call("look")
        assert (seen["stable"], list(seen["unavailable"])) == ({"0": 10, "2": 10}, ["1"])
        assert probe.call("offsets_at", time=0) == {"0": 0, "2": 0}
        probe.open(START)
        read = probe.try_read(dict.fromkeys(START, 10))
        assert (read["position"], list(read["starved"])) == ({"0": 10, "1": 0, "2": 10}, ["1"])
        return seen["unavailable"]["1"], read["starved"]["1"]

    assert "partition 1" in eventually(others_answer, "the other partitions")[0]
    brokers.wait_failed_over(2)
    leaderless = f"partition 1 of {topic.name} has no leader"
    eventually(lambda: others_answer() == (leaderless, leaderless), "the partition to be named")

    brokers.brokers[2].restart()
    assert places(probe.read(dict.fromkeys(START, 10))) == [(1, offset) for offset in range(10)]


def test_an_unclean_election_is_truncation_though_the_log_has_grown_again(brokers, probe, seed):
    topic = placed(brokers, seed, [[1, 2]], 10)
    brokers.brokers[2].terminate()
    topic.fill(10)
    probe.connect(topic)
    probe.open({"0": 0})
    intact, before = probe.read({"0": 10}), probe.read({"0": 20})

    brokers.brokers[1].terminate()
    brokers.brokers[2].start()
    brokers.elect_unclean(topic.name, 0)
    topic.close()
    for grown in (5, 25):
        topic.fill(grown)
        for reader in ("the running one", "one that knows only the epoch"):
            read = probe.read({"0": 40})
            assert (read["outcome"], read["records"]) == ("truncated", []), reader
            assert "offsets 10..20" in read["fault"]
            probe.open({"0": 20}, after={"leader_epochs": before["leader_epochs"]})
    probe.open({"0": 10}, after=intact)
    assert len(probe.read({"0": 40})["records"]) == 30
