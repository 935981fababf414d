"""Under `--json`, an error is JSON with a stable code."""

import json

from harness import free_address, spec_for


def test_every_kind_of_error_has_its_code(standalone, new_topic):
    topic = new_topic(rows=10)
    supervisor = standalone.supervise(topic, table={"columns": None})
    supervisor.wait_caught_up()
    name = supervisor.name
    (standalone.directory / "specs").mkdir()
    wrong = standalone.write("specs/wrong.toml", spec_for(topic, tasks={"publish_evry": "1s"}))
    harmful = standalone.write("harmful.toml", spec_for(topic, table={"columns": [{"name": "id", "type": "long"}]}))
    first, _, *rest = standalone.cli("events", "--json").stdout.splitlines(keepends=True)
    (standalone.directory / "events.jsonl").write_text("".join([first, *rest]))

    for arguments, status, code, words in [
        (["status", "nonesuch"], 1, "unknown-supervisor", "nonesuch"),
        (["apply", wrong], 1, "invalid-spec", "publish_evry"),
        (["apply", wrong.parent], 1, "invalid-spec", "publish_evry"),
        (["apply", harmful, "--strict"], 1, "needs-confirmation", "will be null"),
        (["supervisor", "reset", name, "--to", "earliest", "--reason", "a test"], 1, "needs-confirmation", "duplicate"),
        (["wait", name, "--through", "2999-01-01T00:00:00Z", "--timeout", "0s"], 1, "failed", "timed out"),
        (["verify", "--from", "events.jsonl"], 1, "fault", "event"),
        (["supervisor", "suspend"], 2, "usage", "<NAME>"),
    ]:
        said = standalone.cli(*arguments, "--json", status=status).stderr
        error = json.loads(said.splitlines()[-1])["error"]
        assert error["code"] == code and words in error["message"], (arguments, said)
        assert "error: " not in said, arguments

    unanswered = standalone.cli("status", "--json", server=free_address(), status=1)
    assert (json.loads(unanswered.stderr)["error"]["code"], unanswered.stdout) == ("unreachable", "")
