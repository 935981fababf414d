"""Nessie, a REST catalog that shares no code with Iceberg's own, and keeps only a table's newest snapshot."""

import pytest

from harness import Message
from harness.catalog_faults import Hold, Lose, When
from harness.catalog_server import NessieServer
from harness.halts import drop, wait_halted
from harness.other_writer import OtherWriter
from harness.outside import Outside
from harness.topic import produce_with_field

pytestmark = pytest.mark.catalogs


@pytest.fixture
def nessie(tmp_path, bucket):
    with NessieServer(tmp_path / "nessie", bucket) as server, Outside(server.catalog, None, bucket) as outside:
        yield outside


def test_each_offset_is_once_in_nessie_through_faults_and_another_writer(nessie, cluster, new_topic):
    cluster.env.update(nessie.bucket.env())
    nessie.start(cluster, coordinators=3)
    topic, table, proxy = new_topic(partitions=2, rows=20), nessie.table(), nessie.proxy
    topic.produce([Message(b"garbage")])
    supervisor = table.supervise(cluster, topic, on_new_field="add")
    table.assert_exactly_once(supervisor)
    other = OtherWriter(table)

    with topic.feeding():
        for when in When:
            proxy.inject(Lose(when, 503)).wait_struck()
            proxy.wait_commit()
        late = proxy.inject(Hold(When.BEFORE))
        late.wait_struck()
        cluster.fail_over()
        proxy.wait_commit()
        assert late.release() != 200
        for change in (lambda: other.append(3), lambda: other.delete_by_position([1]), other.rewrite_files):
            with proxy.overtaking():
                change()
            proxy.wait_commit()

    id = produce_with_field(topic, "country", "Wales")
    table.assert_exactly_once(supervisor)
    assert table.query("SELECT id FROM {table} WHERE country = 'Wales'") == [(id,)]
    assert len(table.dead_letters().records()) == 1
    nessie.verify(cluster, "--against-kafka")

    drop(table)
    wait_halted(cluster, supervisor, "dropped")
