"""A template and a fan-in whose tables are in an outside catalog."""

import pytest

from harness import Message, reader
from harness.family import child

pytestmark = pytest.mark.catalogs


def test_a_template_creates_a_table_for_each_match(cluster, outside, family):
    outside.start(cluster)
    family.add("eu.orders", rows=20)
    shop = family.parent(cluster, table=outside.table("{1}").keys)
    family.add("users", partitions=2, rows=20)
    family.wait_rows(shop)
    cluster.cli("wait", "shop", "--timeout", "60s")
    for topic, name in zip(family.topics, ["eu_orders", "users"], strict=True):
        outside.table(name).assert_holds(topic.rows)
        assert child(shop, topic).status()["table"]["identifier"] == {"namespace": [outside.namespace], "name": name}
    outside.verify(cluster, "shop", "--against-kafka")

    cluster.cli("supervisor", "delete", "shop")
    outside.table("users").assert_holds(family.topics[1].rows)


def test_several_topics_feed_one_table(cluster, outside, family):
    outside.start(cluster)
    left, right = family.add("left", "right", rows=20)
    right.produce([Message(b"garbage")])
    table = outside.table()
    shop = family.parent(cluster, table=table.keys)
    family.wait_rows(shop)
    while not shop.events("compacted"):
        for topic in (left, right):
            topic.fill(2)
        family.wait_rows(shop)
    cluster.workers["w1"].restart()
    family.add("late", rows=20)
    family.wait_rows(shop)
    cluster.cli("wait", "shop", "--timeout", "60s")

    select = reader.select_generated("{table}", "_kafka_partition")
    for topic in family.topics:
        reader.assert_same(table.query(f"{select} WHERE _topic = '{topic.name}'"), topic.rows)
    assert table.dead_letters().query("SELECT _topic, value FROM {table}") == [(right.name, b"garbage")]
    assert cluster.cli_json("explain", "shop", "--topic", left.name, "-p", "0", "-o", "3")["fate"] == "row"
    assert "repaired 0 dead letters; 1 left" in cluster.cli("dead-letters", "retry", "shop").stdout
    outside.verify(cluster, "shop", "--against-kafka")
