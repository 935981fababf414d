"""A warehouse in a bucket that fails, throttles, or delivers a deposed leader's requests late."""

import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import Cut, Message, eventually, free_address
from harness.lake import Lake
from harness.ports import split

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class Throttler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(503)
        self.send_header("Content-Length", str(len(SLOW_DOWN)))
        self.end_headers()
        self.wfile.write(SLOW_DOWN)

    def do_PUT(self):
        self.do_GET()


@pytest.fixture
def throttler():
    """The address of an S3 service that answers everything with `SlowDown`."""
    address = free_address()
    with ThreadingHTTPServer(split(address), Throttler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield address
        server.shutdown()


@pytest.fixture
def gate(cluster, bucket, new_proxy):
    """A proxy through which the cluster reaches its bucket."""
    proxy = new_proxy(bucket.minio.address)
    cluster.use_bucket(bucket, through=proxy.address)
    return proxy


@pytest.mark.parametrize("trouble", ["down", "throttling"])
def test_a_bucket_in_trouble_is_reported_and_outlasted(cluster, gate, throttler, new_topic, trouble):
    cluster.start()
    topic = new_topic(rows=10)
    supervisor = cluster.supervise(topic)
    lake = Lake(cluster, supervisor)
    lake.wait_current()

    gate.refuse()
    if trouble == "throttling":
        gate.target = throttler
    with topic.feeding():
        eventually(lambda: gate.refusals, "the open connections to close")
        if trouble == "throttling":
            gate.heal()
        cause = "SlowDown" if trouble == "throttling" else cluster.warehouse
        status = supervisor.wait_until(lambda status: cause in (status["error"] or ""), cause)
        assert (status["state"], status["rows"]) == ("unhealthy", 10)
        supervisor.wait_until(lambda status: status["lag"] > 800, "a backlog")
        # It stops reading, and does not pile up a block for each boundary.
        assert len(list((cluster.directory / "w1").rglob("*.parquet"))) <= 4

    gate.target = cluster.bucket.minio.address
    gate.heal()
    lake.assert_exactly_once()
    supervisor.wait(state="running", error=None)
    assert "FAILED" not in supervisor.outcomes()


def test_writes_whose_answers_are_lost_count_once(cluster, gate, new_topic):
    cluster.start(coordinator_config={"archive_every": "100ms"})
    gate.cut_every_other(Cut.AFTER)
    supervisor = cluster.supervise(new_topic(rows=100))
    Lake(cluster, supervisor).wait_current()
    gate.heal()
    Lake(cluster, supervisor).assert_exactly_once()
    assert any("version-hint" in kind for kind in gate.cuts)
    cluster.cli("verify")


def test_a_large_file_is_uploaded_in_parts(cluster, gate, new_topic, seed):
    cluster.start(worker_config={"slots": 2, "memory": "512MiB"})
    gate.cut(Cut.AFTER, containing="partNumber=2")
    topic = new_topic()
    draw = random.Random(seed)
    values = [draw.randbytes(500_000) for _ in range(24)]
    topic.produce(map(Message, values))
    supervisor = cluster.supervise(topic, source={"format": "raw"}, table={"columns": None})
    lake = Lake(cluster, supervisor)
    lake.wait_current()
    assert [row["value"] for row in lake.records()] == values
    assert gate.cuts.total() == 1


@pytest.mark.parametrize(
    "caught_at", ["PUT .*metadata.json", "PUT .*version-hint", "GET .*list-type=2.*tables", "POST .*delete"]
)
def test_a_deposed_leader_changes_nothing_that_a_reader_sees(cluster, bucket, new_proxy, new_topic, caught_at):
    """Its write of metadata, its move of the pointer, or its sweep's listing or deletion arrives much later."""
    cluster.use_bucket(bucket)
    gates = {}
    for _ in range(3):
        gate = new_proxy(bucket.minio.address)
        gates[cluster.add_coordinator({"archive_every": "100ms"}, bucket.env(gate.address)).name] = gate
    cluster.init()
    cluster.add_worker()
    topic = new_topic()
    supervisor = cluster.supervise(topic, table={"keep_snapshots": "1s", "delete_after": "1s"})
    lake = Lake(cluster, supervisor)

    with topic.feeding():
        supervisor.wait_progress()
        deposed = cluster.leader()
        gate = gates[deposed.name]
        gate.hold_from(caught_at)
        eventually(lambda: gate.holds, f"a request with {caught_at}")
        deposed.freeze()
        after = cluster.api.events()[-1]["seq"]
        eventually(lambda: supervisor.events("files-deleted", after=after), "the next leader's sweep")
    supervisor.apply(table={"keep_snapshots": "1h", "compact": False})
    lake.wait_current()
    before = lake.pointed().current_snapshot()

    gate.heal()
    deposed.wake()
    eventually(lambda: deposed.api.get("/v1/cluster")["leader"] != deposed.name, "it to follow")
    lake.assert_pointer_shows(topic.rows)
    assert lake.pointed().current_snapshot().sequence_number >= before.sequence_number
    topic.fill(10)
    lake.assert_exactly_once()
    cluster.cli("verify")
