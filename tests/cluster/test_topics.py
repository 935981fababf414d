"""One spec for several topics: a table for each, or one table for all."""

import json

from pyiceberg.catalog import load_catalog

from harness import Message, eventually
from harness.family import assert_fan_in_holds, child


def catalog(cluster):
    return load_catalog("lake", uri=f"http://{cluster.leader().address}/iceberg")


def topic_states(status):
    return {topic["topic"]: topic["state"] for topic in status["topics"]}


def test_a_template_makes_a_table_for_each_match(standalone, family, new_topic):
    new_topic(rows=5)
    [orders] = family.add("eu.orders", rows=30)
    shop = family.parent(standalone, source={"start": "latest"}, table={"identifier": "sales.{1}"})
    child(shop, orders).wait_caught_up()
    orders.rows.clear()
    orders.fill(10)

    # A later match starts at its beginning, whatever `start` says.
    [users] = family.add("users", partitions=2, rows=20)
    family.wait_rows(shop)
    for topic in (orders, users):
        child(shop, topic).assert_exactly_once()
    standalone.cli("wait", "shop", "--timeout", "60s")
    assert catalog(standalone).load_table("sales.eu_orders").scan().to_arrow().num_rows == 10
    page = standalone.cli("status", "shop").stdout
    assert "2 topics into a table each" in page and f"shop.{users.name}" in page
    assert standalone.cli_json("status", "shop", "--topic", users.name)["rows"] == 20
    assert standalone.cli_json("explain", "shop", "--topic", users.name, "-p", "1", "-o", "3")["fate"] == "row"
    assert "name one with --topic" in standalone.cli("explain", "shop", "-p", "1", "-o", "3", status=1).stderr
    assert standalone.cli("verify", "shop", "--against-kafka").stdout.count("found equal") == 2
    assert standalone.api.metric("stoplog_topics", supervisor="shop") == 2
    assert standalone.api.metric("stoplog_rows_total") == 30

    shop.apply(tasks={"count": 2})
    child(shop, users).wait_tasks(2)

    # A child that is deleted stays deleted, and a match whose name is taken is a problem.
    [unwanted] = family.add("unwanted")
    shop.wait_until(lambda status: len(status["topics"]) == 3, "a third topic")
    standalone.cli("supervisor", "delete", "shop", "--topic", unwanted.name)
    other = {"source": {"brokers": family.kafka.brokers, "topic": users.name}}
    standalone.api.put(f"/v1/supervisors/shop.{family.prefix}.taken", other)
    [taken] = family.add("taken")
    status = shop.wait(state="unhealthy")
    assert taken.name in status["error"] and "another supervisor is named" in status["error"]
    assert topic_states(status) == {orders.name: "running", users.name: "running"}

    location = child(shop, users).status()["table"]["location"]
    assert "with its 2 supervisors" in standalone.cli("supervisor", "delete", "shop").stdout
    assert [status["name"] for status in standalone.api.get("/v1/supervisors")] == [f"shop.{taken.name}"]
    standalone.cli("supervisor", "undelete", "shop")
    shop.resume()
    users.fill(10)
    child(shop, users).assert_exactly_once()
    assert child(shop, users).status()["table"]["location"] == location
    assert unwanted.name not in topic_states(shop.status())
    standalone.cli("verify")


def test_two_topics_that_would_have_one_table_are_refused(standalone, family):
    first, second = family.add("a.x", "b.x", rows=5)
    shop = family.parent(standalone, source={"pattern": rf"{family.prefix}\.\w\.(.*)"}, table={"identifier": "s.{1}"})
    status = shop.wait(state="unhealthy", rows=5)
    assert list(topic_states(status)) == [first.name] and second.name in status["error"]
    [warning] = standalone.api.put(f"{shop.path}?dry_run=true", shop.spec)["warnings"]
    assert "would both have the table s.x" in warning


def test_several_topics_feed_one_table(standalone, family):
    left, right = family.add("left", "right", partitions=2, rows=40)
    shop = family.parent(standalone, source={"pattern": None, "topics": [left.name, right.name]})
    family.wait_rows(shop)
    [(_, bad)] = right.produce([Message(b'{"id": 1, "delta": "many"}')])
    left.produce([Message(b"not json")])
    shop.wait(dead_letters=2)
    assert [status["name"] for status in standalone.api.get("/v1/supervisors")] == ["shop"]
    previewed = standalone.cli("preview", standalone.write("shop.toml", shop.spec), "--topic", right.name)
    assert "_topic" in previewed.stdout and right.name in previewed.stdout
    [letter] = standalone.cli_json("dead-letters", "list", "shop", "--topic", right.name)
    assert (letter["topic"], letter["offset"]) == (right.name, bad)

    # Enough files for a compaction, which mixes the topics.
    while not shop.events("compacted"):
        for topic in (left, right):
            topic.fill(2)
        family.wait_rows(shop)
    assert_fan_in_holds(shop, [left, right])

    def explain(topic):
        return standalone.cli_json("explain", "shop", "--topic", topic.name, "-p", "0", "-o", "3")

    assert explain(left)["fate"] == explain(right)["fate"] == "row"
    assert "compacted" in [event["type"] for event in explain(left)["events"]]
    standalone.cli("wait", "shop", "--timeout", "60s")
    letters = catalog(standalone).load_table("stoplog_dead_letters.shop").scan().to_arrow()
    assert sorted(letters["_topic"].to_pylist()) == [left.name, right.name]
    rows = catalog(standalone).load_table("stoplog.shop").scan(row_filter=f"\"_topic\" == '{left.name}'").to_arrow()
    assert rows.num_rows == len(left.rows)

    # One topic's halt stops no other, and its reset moves no other.
    left.recreate()
    status = shop.wait_until(lambda status: topic_states(status)[left.name] == "halted", "a halt")
    assert status["state"] == "unhealthy" and left.name in status["error"]
    assert standalone.api.metric("stoplog_topic_halted", topic=left.name) == 1
    right.fill(10)
    child(shop, right).wait_caught_up()
    reset = ["supervisor", "reset", "shop", "--to", "earliest", "--reason", "made anew", "--yes"]
    assert "--topic" in standalone.cli(*reset, status=1).stderr
    standalone.cli(*reset, "--topic", left.name)
    left.fill(6)
    child(shop, left).wait_caught_up()
    assert [topic["epoch"] for topic in shop.wait(state="running")["topics"]] == [2, 1]

    # A retry gives each row the topic of its dead letter.
    columns = [column for column in shop.spec["table"]["columns"] if column["name"] != "delta"]
    shop.apply(table={"columns": columns})
    assert "repaired 1 dead letter; 1 left" in standalone.cli("dead-letters", "retry", "shop").stdout
    assert shop.query("SELECT _topic, _offset FROM segments WHERE page IS NULL") == [(right.name, bad)]

    findings = standalone.cli("verify", "shop", "--against-kafka").stdout
    assert f"topic {right.name}: {len(right.rows) + 1} records in Kafka found equal" in findings
    assert right.name not in standalone.cli("verify", "shop", "--topic", left.name, "--against-kafka").stdout
    standalone.cli("supervisor", "delete", "shop", "--topic", left.name)
    standalone.cli("verify", "--against-kafka")


def test_one_topic_of_a_table_is_skipped_and_backfilled(standalone, family):
    behind, other = family.add("behind", "other", rows=10)
    shop = family.parent(standalone)
    family.wait_rows(shop)
    standalone.cli("supervisor", "suspend", "shop", "--topic", behind.name)
    behind.fill(500)
    standalone.cli("backfill", "skip", "shop", "--topic", behind.name)
    assert [(owed["topic"], owed["remaining"]) for owed in shop.status()["backfills"]] == [(behind.name, 500)]
    assert f"shop --topic {behind.name}" in standalone.cli("backfill", "list").stdout
    shop.resume()
    family.wait_rows(shop)
    assert_fan_in_holds(shop, [behind, other])
    standalone.cli("verify", "shop", "--against-kafka")


def test_a_pattern_that_matches_nothing_says_so(standalone, family):
    spec = {"name": "shop", "source": {"brokers": family.kafka.brokers, "pattern": family.prefix}}
    assert "no topic matches" in standalone.cli("apply", standalone.write("shop.toml", spec)).stderr
    eventually(lambda: "no topic matches" in json.dumps(standalone.api.get("/v1/supervisors/shop")), "a warning")
