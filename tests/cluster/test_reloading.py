"""After a reset backwards, `explain` and `wait` stay true."""

from harness.lake import Lake
from harness.times import now, spell


def test_explain_and_wait_are_true_while_offsets_are_read_again(standalone, new_topic):
    topic = new_topic(rows=100)
    supervisor = standalone.supervise(topic, source={"start": {"offsets": {"0": 10}}})
    name, through = supervisor.name, spell(now())
    standalone.cli("wait", name, "--through", through)

    def explain(offset, *arguments):
        explanation = standalone.cli_json("explain", name, "--partition=0", f"--offset={offset}", *arguments)
        return explanation["fate"], explanation["epoch"]

    supervisor.suspend()
    standalone.cli("supervisor", "reset", name, "--to", "0=60", "--reason", "to reload", "--yes")
    assert "timed out" in standalone.cli("wait", name, "--through", through, "--timeout", "1s", status=1).stderr
    assert explain(5)[0] == "before-start"
    assert explain(30) == ("row", 1)
    assert explain(70) == ("not-yet-read", 2)
    assert explain(70, "--epoch=1") == ("row", 1)

    supervisor.resume()
    standalone.cli("wait", name, "--through", through)
    assert len(Lake(standalone, supervisor).records()) == 90 + 40
    assert [explain(30), explain(70)] == [("row", 1), ("row", 2)]
    standalone.cli("verify", "--against-kafka")
