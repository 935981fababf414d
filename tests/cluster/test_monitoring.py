"""Metrics, probes and JSON logs, against promtool, the alert rules and the docs."""

import json
import re
import subprocess

from harness import Message, eventually, free_address
from harness.api import send
from harness.locations import REPOSITORY

METRIC = re.compile(r"\bstoplog_[a-z_]+")


def test_real_scrapes_pass_promtool_and_match_the_alerts_and_the_docs(cluster, bucket, new_topic):
    worker = free_address()
    cluster.use_bucket(bucket)
    cluster.start(coordinator_config={"snapshot_every": 5}, worker_config={"listen": worker})
    # A faulty worker and a rescued value, whose metrics are absent until there is one.
    cluster.add_worker(env={"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
    topic = new_topic()
    topic.produce([*[Message(b'{"price": 1}')] * 99, Message(b'{"price": "unknown"}')])
    supervisor = cluster.supervise(topic, table={"columns": None})
    supervisor.wait_caught_up()
    # A fan-in, for the metrics of its topics.
    cluster.api.put("/v1/supervisors/several", {"source": {"brokers": topic.kafka.brokers, "topics": [topic.name]}})
    documented = set(METRIC.findall((REPOSITORY / "docs" / "monitoring.md").read_text()))

    def scrape():
        texts = [cluster.api.get("/metrics"), send(worker, "GET", "/metrics").body]
        # No task fails here, so nothing need have been retried.
        assert {*METRIC.findall("".join(texts)), "stoplog_worker_retries_total"} ^ documented == set()
        return texts

    for text in eventually(scrape, "just the documented metrics"):
        assert "process_resident_memory_bytes" in text
        command = [REPOSITORY / "scripts" / "tool", "promtool", "check", "metrics"]
        checked = subprocess.run(command, input=text, capture_output=True, text=True)
        assert checked.returncode == 0, checked.stdout + checked.stderr
    assert set(METRIC.findall((REPOSITORY / "deploy" / "prometheus" / "alerts.yml").read_text())) <= documented
    assert cluster.api.metric("stoplog_rows_total", supervisor=supervisor.name) == 100
    assert cluster.api.metric("stoplog_rescued_values_total", supervisor=supervisor.name, column="price") == 1
    assert cluster.api.metric("stoplog_faulty_worker", worker="w2") == 1
    assert re.search(r'^stoplog_build_info\{.*format="2"', cluster.api.get("/metrics"), re.MULTILINE)


def test_every_metric_of_the_first_release_is_still_there():
    """The test above shows that the documented metrics are the real ones."""
    released = subprocess.check_output(["git", "show", "98925ee:docs/monitoring.md"], cwd=REPOSITORY, text=True)
    documented = METRIC.findall((REPOSITORY / "docs" / "monitoring.md").read_text())
    assert set() < set(METRIC.findall(released)) <= set(documented)


def test_a_coordinator_is_ready_before_init_and_alive_without_a_quorum(cluster):
    first, second = cluster.add_coordinator(), cluster.add_coordinator()

    def probe(route):
        reply = send(first.address, "GET", route)
        return reply.status, reply.body.get("status")

    assert probe("/ready") == (200, "uninitialized")
    cluster.init()
    eventually(lambda: probe("/ready") == (200, "ready"), "readiness")
    second.kill()
    eventually(lambda: probe("/ready") == (503, None), "the loss of readiness")
    assert probe("/health") == (200, "ok")
    assert "\nstoplog_raft_has_quorum 0\n" in send(first.address, "GET", "/metrics").body


def test_json_logs_are_an_object_a_line(cluster, new_topic):
    cluster.env["STOPLOG_LOG_FORMAT"] = "json"
    cluster.start().supervise(new_topic(rows=10)).wait_caught_up()
    for node in reversed(cluster.nodes()):
        node.terminate()
        lines = [json.loads(line) for line in node.log().splitlines()]
        assert lines
        assert all({"timestamp", "level", "message", "target"} <= line.keys() for line in lines), lines
