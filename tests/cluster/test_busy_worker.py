"""A worker that is very busy keeps its lease."""

from pathlib import Path

import pytest

from harness import eventually, spec_for

SUPERVISORS = 500


@pytest.mark.faults
def test_a_worker_with_five_hundred_supervisors_keeps_its_lease(cluster, new_topic):
    cluster.start(workers=0)
    topic = new_topic(rows=10)
    spec = spec_for(topic, tasks={"publish_every": "5s"})
    for number in range(SUPERVISORS):
        name = f"edits_{number}"
        cluster.api.put(f"/v1/supervisors/{name}", {**spec, "name": name})

    def have_published():
        rows = [status["rows"] for status in cluster.api.get("/v1/supervisors")]
        assert rows.count(len(topic.rows)) == SUPERVISORS, f"{rows.count(len(topic.rows))} have"
        return True

    # All of its tasks start at once.
    worker = cluster.add_worker({"slots": SUPERVISORS})
    eventually(have_published, "every supervisor to publish")
    topic.fill(10)
    eventually(have_published, "every supervisor to publish again")

    threads = len(list(Path(f"/proc/{worker.child.pid}/task").iterdir()))
    lost = cluster.api.events("stopped", outcome="LOST")
    print(f"the worker has {threads} threads, and {len(lost)} tasks were lost")
    assert (lost, cluster.api.events("worker-left")) == ([], [])
