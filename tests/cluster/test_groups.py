"""Moving over from a pipeline that kept its place in a consumer group."""

import uuid

import pytest
from confluent_kafka import Consumer, TopicPartition

from harness import eventually, spec_for
from harness.waiting import PATIENCE

OLD_OFFSETS = {"0": 30, "1": 10}


class Group:
    """A consumer group, as another pipeline's client sees it."""

    def __init__(self, topic):
        self.name = f"old-{uuid.uuid4().hex[:12]}"
        self.topic = topic
        self.client = Consumer({**topic.kafka.client_config(), "group.id": self.name, "enable.auto.commit": False})

    def commit(self, offsets):
        places = [TopicPartition(self.topic.name, int(partition), offset) for partition, offset in offsets.items()]
        self.client.commit(offsets=places, asynchronous=False)

    def offsets(self):
        places = [TopicPartition(self.topic.name, partition) for partition in range(self.topic.partitions)]
        return {
            str(place.partition): place.offset for place in self.client.committed(places, PATIENCE) if place.offset >= 0
        }


@pytest.fixture
def group(new_topic):
    """One without offsets yet, on a topic with 50 rows in each of three partitions."""
    group = Group(new_topic(partitions=3, rows=150))
    yield group
    group.client.close()


def warnings(cluster, topic, **source):
    return cluster.cli_json("apply", cluster.write("spec.toml", spec_for(topic, source=source)), "--dry-run")[
        "warnings"
    ]


def test_another_pipelines_group_is_a_warning_and_is_left_alone(standalone, group):
    topic = group.topic
    assert warnings(standalone, topic, consumer_group=group.name) == []
    group.commit(OLD_OFFSETS)
    [warning] = warnings(standalone, topic, consumer_group=group.name)
    assert f'start = {{ group = "{group.name}" }}' in warning

    supervisor = standalone.supervise(topic, source={"consumer_group": group.name})
    supervisor.assert_exactly_once()
    supervisor.wait(state="running", warnings=[warning])
    standalone.leader().restart()
    topic.fill(30)
    supervisor.assert_exactly_once()
    supervisor.wait(warnings=[warning])
    assert group.offsets() == OLD_OFFSETS

    supervisor.apply(source={"consumer_group": None})
    supervisor.wait(warnings=[])
    assert group.offsets() == OLD_OFFSETS


def test_start_moves_over_from_a_group_exactly(standalone, group):
    topic, start = group.topic, {"group": group.name}
    [warning] = warnings(standalone, topic, start=start)
    assert group.name in warning and "no offsets" in warning
    group.commit(OLD_OFFSETS)
    assert warnings(standalone, topic, start=start) == []

    supervisor = standalone.supervise(topic, source={"start": start})
    supervisor.assert_exactly_once(topic.between(OLD_OFFSETS))
    assert group.offsets() == OLD_OFFSETS

    # The group counts only once.
    group.commit({"0": 5})
    standalone.leader().restart()
    topic.fill(30)
    supervisor.assert_exactly_once(topic.between(OLD_OFFSETS))
    standalone.cli("verify", "--against-kafka")


def test_a_spec_that_starts_from_its_own_group_takes_it_over(standalone, group):
    topic, source = group.topic, {"start": {"group": group.name}, "consumer_group": group.name}
    group.commit(OLD_OFFSETS)
    assert warnings(standalone, topic, **source) == []

    supervisor = standalone.supervise(topic, source=source)
    supervisor.assert_exactly_once(topic.between(OLD_OFFSETS))
    eventually(lambda: group.offsets() == topic.ends(), "the group to show the cursor")
    assert supervisor.status()["warnings"] == []
