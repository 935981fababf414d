"""Release 0.1.0 accepted some specs that it could not read back from its log, and then never started again."""

from contextlib import suppress

import pytest

from harness import Supervisor, spec_for
from harness.api import send
from harness.process import Process
from harness.upgrade import NEW, OLD

# The section, the key, a value that does not read back, and a correction.
SETTINGS = [
    pytest.param("table", "partition_by", ["day(time), country"], ["day(time)"], id="partition_by"),
    pytest.param("source", "stop", "9999-12-31T23:59:59-05:00", "9999-12-31T23:59:59Z", id="stop"),
]


@pytest.mark.parametrize("section, key, unreadable, corrected", SETTINGS)
def test_a_wedged_data_directory_opens_and_a_corrected_spec_mends_it(
    cluster, new_topic, section, key, unreadable, corrected
):
    with cluster.as_release(OLD):
        node = cluster.standalone()
    healthy = cluster.supervise(new_topic(rows=20))
    healthy.wait_caught_up()

    topic = new_topic(rows=30)
    # With declared columns, release 0.1.0 would have refused a partition by an unknown one.
    spec = spec_for(topic, table={"columns": None})
    spec[section][key] = unreadable
    wedged = Supervisor(cluster.api, topic, spec)
    with suppress(OSError):
        send(node.address, "PUT", wedged.path, spec)
    assert node.wait() == 1
    Process.start(node)
    assert node.wait() == 1

    node.start_as(NEW)
    assert f"{section}.{key}" in wedged.wait(state="halted")["error"]
    healthy.topic.fill(20)
    healthy.assert_exactly_once()
    assert "apply a corrected spec" in cluster.cli("supervisor", "resume", wedged.name, status=1).stderr

    refused = cluster.api.request("PUT", wedged.path, spec)
    assert (refused.status, refused.body["error"]["code"]) == (400, "invalid-spec")
    assert f"{section}.{key}" in cluster.cli("apply", cluster.write("spec.toml", spec), status=1).stderr

    wedged.apply(**{section: {key: corrected}})
    wedged.assert_exactly_once()
    cluster.cli("cluster", "upgrade")
    node.restart()
    export = cluster.directory / "events.jsonl"
    export.write_text(cluster.cli("events", "--json").stdout)
    for source in [[], ["--from", export]]:
        assert "No fault" in cluster.cli("verify", "--against-kafka", *source).stdout
