"""An export in other hands: the script that the docs give an auditor, and JSON tools."""

import json
import re
import subprocess
import sys

import pytest

from harness import Cluster, Topic, free_address
from harness.locations import REPOSITORY
from harness.upgrade import NEW, OLD


def export(cluster):
    return cluster.cli("events", "--json").stdout


@pytest.fixture(scope="module")
def exports(tmp_path_factory, kafka):
    """The exports of a cluster of release 0.1.0 before and after its upgrade, and that of a new cluster."""
    topic = Topic(kafka, seed=0, partitions=2)
    topic.create()
    # A fraction, a whole number written as one, and text that tools escape in different ways.
    table = {"max_bad_ratio": 1.0, "columns": [{"name": "page", "type": "string", "from": "水門"}]}

    def work(cluster, max_bad_ratio):
        supervisor = cluster.supervise(topic, table={**table, "max_bad_ratio": max_bad_ratio})
        topic.fill(10)
        supervisor.wait_caught_up()
        return export(cluster)

    with Cluster(tmp_path_factory.mktemp("upgraded")) as cluster:
        with cluster.as_release(OLD):
            node = cluster.standalone()
        old = work(cluster, 1.0)
        node.terminate()
        node.start_as(NEW)
        cluster.cli("cluster", "upgrade")
        upgraded = work(cluster, 0.00001)
    with Cluster(tmp_path_factory.mktemp("new")) as cluster:
        cluster.standalone()
        new = work(cluster, 1.0)
    topic.delete()
    return {"old": old, "upgraded": upgraded, "new": new}


def check_chain(text):
    """Runs the script in docs/audit.md, as it is printed there."""
    [script] = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / "audit.md").read_text(), re.DOTALL)
    return subprocess.run([sys.executable, "-I", "-c", script], input=text, capture_output=True, encoding="utf-8")


def verify(cluster, text, status=0):
    path = cluster.directory / "events.jsonl"
    path.write_text(text)
    return cluster.cli("verify", "--from", path, "--log-only", status=status, server=free_address())


def events_of(text):
    return [json.loads(line) for line in text.splitlines()]


def anchor_of(text):
    return "{seq}:{hash}".format(**events_of(text)[-1])


def jq(*arguments):
    def rewrite(text):
        done = subprocess.run(["jq", *arguments, "."], input=text, capture_output=True, encoding="utf-8", check=True)
        return done.stdout

    return rewrite


def sort_keys(text):
    return "".join(json.dumps(event, sort_keys=True) + "\n" for event in events_of(text))


@pytest.mark.parametrize("origin", ["new", "upgraded"])
def test_the_script_in_the_docs_accepts_an_export_and_gives_its_anchor(exports, origin):
    text = exports[origin]
    [first] = [event["seq"] for event in events_of(text) if event.get("format") == 2]
    done = check_chain(text)
    assert (done.returncode, done.stdout) == (0, f"intact from event {first} to {anchor_of(text)}\n")


@pytest.mark.parametrize("origin", ["new", "upgraded"])
def test_the_script_in_the_docs_finds_each_edit(exports, origin):
    lines = exports[origin].splitlines(keepends=True)
    seq = max(event["seq"] for event in events_of(exports[origin]) if event["type"] in ("assigned", "started"))
    before, (line, following), after = lines[: seq - 1], lines[seq - 1 : seq + 1], lines[seq + 1 :]
    for edited in [
        [line.replace('"actor":"', '"actor":"not '), following],
        [line.replace('"}\n', '","actor":"eve"}\n'), following],
        [following],
        [following, line],
    ]:
        done = check_chain("".join([*before, *edited, *after]))
        assert (done.returncode, done.stdout) == (1, "")
        assert f"event {seq} " in done.stderr


def test_the_script_in_the_docs_does_not_vouch_for_format_1(exports):
    done = check_chain(exports["old"])
    assert done.returncode == 1 and "no event is in format 2" in done.stderr


@pytest.mark.parametrize("origin", ["new", "upgraded"])
@pytest.mark.parametrize("rewrite", [jq("-S"), jq("-Sc"), sort_keys], ids=["jq -S", "jq -Sc", "sort_keys"])
def test_a_rewritten_export_verifies_unless_it_was_edited(cluster, exports, origin, rewrite):
    text = exports[origin]
    assert rewrite(text) != text
    assert verify(cluster, rewrite(text)).stdout.split()[-1] == anchor_of(text)
    edited = text.replace('"actor":"worker ', '"actor":"other ')
    assert "it was altered" in verify(cluster, rewrite(edited), status=1).stderr


def test_an_export_that_was_made_one_list_is_refused_with_that_cause(cluster, exports):
    for rewrite in [jq("-s"), jq("-sc")]:
        refusal = verify(cluster, rewrite(exports["upgraded"]), status=1).stderr
        assert "a JSON tool has made one list of the events" in refusal and "altered" not in refusal
