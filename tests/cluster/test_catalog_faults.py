"""Each offset is in an outside catalog's table once, whatever befalls the commits."""

from harness import eventually
from harness.catalog_faults import Hold, Lose, When
from harness.faults import wait_problem
from harness.lake import Lake
from harness.other_writer import OtherWriter
from harness.outside import Outside
from harness.printed import explain
from harness.topic import produce_with_field


def test_leaders_are_killed_and_frozen_during_commits(cluster, outside, new_topic):
    outside.start(cluster, coordinators=3)
    topic, table, proxy = new_topic(partitions=2), outside.table(), outside.proxy
    supervisor = table.supervise(cluster, topic)

    with topic.feeding():
        proxy.wait_commit()
        # The dead leader's commit arrives between its successor's load and commit.
        dead, successor = proxy.inject(Hold(When.BEFORE)), proxy.inject(Hold(When.BEFORE))
        dead.wait_struck()
        cluster.fail_over()
        successor.wait_struck()
        assert (dead.release(), successor.release()) == (200, 409)
        proxy.wait_commit()

        # It is applied, and the leader never learns so.
        applied = proxy.inject(Hold(When.AFTER))
        applied.wait_struck()
        cluster.fail_over()
        proxy.wait_commit()
        assert applied.release() == 200

        # The leader wakes to a conflict, and to a watermark that is beyond its own log.
        late = proxy.inject(Hold(When.BEFORE))
        late.wait_struck()
        deposed = cluster.leader()
        deposed.freeze()
        proxy.wait_commit()
        proxy.wait_commit()
        assert late.release() == 409
        deposed.wake()
        eventually(lambda: deposed.api.get("/v1/cluster")["leader"] != deposed.name, "it to follow")
        proxy.wait_commit()

    table.assert_exactly_once(supervisor)
    supervisor.wait(state="running", error=None)
    outside.verify(cluster, "--against-kafka")


def test_answers_are_lost_late_or_5xx_and_the_catalog_is_down(cluster, outside, new_topic):
    node = cluster.standalone(outside.config())
    topic, table, proxy = new_topic(partitions=2), outside.table(), outside.proxy
    supervisor = table.supervise(cluster, topic)

    with topic.feeding():
        proxy.wait_commit()
        for when, status in [(When.BEFORE, None), (When.AFTER, None), (When.BEFORE, 503), (When.AFTER, 500)]:
            proxy.inject(Lose(when, status)).wait_struck()
            proxy.wait_commit()

        slow = proxy.inject(Hold(When.AFTER))
        slow.wait_struck()
        supervisor.wait_progress()
        assert slow.release() == 200

        # A gateway gives up, and yet the commit arrives, after Stoplog has seen the table without it.
        doubtful, again = proxy.inject(Hold(When.BEFORE, 504)), proxy.inject(Hold(When.BEFORE))
        again.wait_struck()
        assert (doubtful.release(), again.release()) == (200, 409)
        proxy.wait_commit()

        proxy.go_down()
        wait_problem(cluster, supervisor, "catalog")
        supervisor.wait_progress()
        assert supervisor.status()["table"]["behind"] > 0
        node.restart()
        wait_problem(cluster, supervisor, "catalog")
        proxy.come_up()
        proxy.wait_commit()

    table.assert_exactly_once(supervisor)
    supervisor.wait(state="running", problems=[])
    outside.verify(cluster, "--against-kafka")


def test_another_writer_changes_and_maintains_the_table_meanwhile(cluster, outside, new_topic):
    cluster.standalone(outside.config())
    topic, table, proxy = new_topic(partitions=2, rows=20), outside.table(), outside.proxy
    supervisor = table.supervise(cluster, topic, on_new_field="add")
    table.wait_current(supervisor)
    other = OtherWriter(table)

    def bury_the_watermarks_snapshot():
        other.append(2)
        other.append(2)
        other.expire_snapshots()
        assert len(table.load().snapshots()) == 1

    with topic.feeding():
        for change in (
            lambda: other.append(3),
            lambda: other.delete_by_copying([0, 1]),
            lambda: other.add_column("note"),
            other.rewrite_files,
            lambda: other.delete_by_position([2, 3]),
            bury_the_watermarks_snapshot,
        ):
            with proxy.overtaking():
                change()
            proxy.wait_commit()

        # Stoplog must learn what became of a commit whose snapshot is gone.
        hold = proxy.inject(Hold(When.AFTER))
        hold.wait_struck()
        bury_the_watermarks_snapshot()
        hold.release(instead=502)
        proxy.wait_commit()

    # Its next column must not take the field id that the other writer gave away.
    id = produce_with_field(topic, "country", "Wales")
    table.assert_exactly_once(supervisor)
    assert table.query("SELECT id, note, country FROM {table} WHERE note <> '' OR country <> ''") == [
        (id, None, "Wales")
    ]
    supervisor.wait(state="running", error=None)
    assert explain(cluster, supervisor, 5)["fate"] == "row"
    assert "another writer" in outside.verify(cluster, "--against-kafka")


def test_a_slow_catalog_delays_no_other_table_and_its_commits_batch_up(cluster, outside, new_topic):
    with Outside(outside.catalog, outside.root, name="slow") as slow:
        cluster.standalone({"catalogs": {**outside.config()["catalogs"], **slow.config()["catalogs"]}})
        table = slow.table()
        supervisor = table.supervise(cluster, new_topic(rows=1), compact=False)
        others = [(each, each.supervise(cluster, new_topic(rows=1))) for each in (slow.table("other"), outside.table())]
        built_in = cluster.supervise(new_topic(rows=1))
        for each, its_supervisor in [(table, supervisor), *others]:
            each.wait_current(its_supervisor)
        snapshots = len(table.operations())

        hold = slow.proxy.inject(Hold(When.BEFORE))
        supervisor.publish_singly(1)
        hold.wait_struck()
        supervisor.publish_singly(5)
        for each, its_supervisor in others:
            its_supervisor.topic.fill(1)
            each.assert_exactly_once(its_supervisor)
        built_in.topic.fill(1)
        Lake(cluster, built_in).wait_current()
        assert supervisor.status()["table"]["behind"] > 0
        cluster.cli("wait", supervisor.name, "--timeout", "1s", status=1)

        slow.proxy.commit_delay = 5
        assert hold.release() == 200
        table.assert_exactly_once(supervisor)
        assert len(table.operations()) == snapshots + 2
