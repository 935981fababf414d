"""A deleted supervisor says what it leaves, and its table can be taken up again."""

from pathlib import Path

from harness import Message
from harness.lake import DEAD_LETTERS, Lake


def deleted(cluster):
    return [(status["id"], status["rows"]) for status in cluster.cli_json("supervisor", "deleted")]


def test_a_deleted_supervisor_goes_on_exactly_where_it_was(standalone, new_topic):
    topic = new_topic(partitions=2, rows=100)
    topic.produce([Message(b"not JSON")])
    supervisor = standalone.supervise(topic)
    name, lake = supervisor.name, Lake(standalone, supervisor)
    supervisor.wait_caught_up()
    assert "no deleted supervisors" in standalone.cli("supervisor", "deleted").stdout

    with topic.feeding():
        supervisor.wait_progress()
        said = standalone.cli("supervisor", "delete", name).stdout
    topic.fill(50)
    [left] = standalone.cli_json("supervisor", "deleted")
    letters = left["table"]["dead_letters_location"]
    for words in [lake.location, f"{left['rows']:,} rows", "1 dead letter", letters, f"supervisor undelete {name}"]:
        assert words in said
    assert list(Path(letters).glob("data/*.parquet"))
    assert lake.location in standalone.cli("supervisor", "deleted").stdout
    lake.assert_pointer_shows(topic.between(end=left["cursor"]))

    standalone.leader().restart()
    assert f"supervisor resume {name}" in standalone.cli("supervisor", "undelete", name).stdout
    supervisor.wait(state="suspended", cursor=left["cursor"])
    assert deleted(standalone) == []
    supervisor.resume()
    lake.assert_exactly_once()
    assert len(lake.records(DEAD_LETTERS)) == 1
    for offset in (0, topic.ends()["1"] - 1):
        assert standalone.cli_json("explain", name, "--partition=1", f"--offset={offset}")["fate"] == "row"
    assert "No fault" in standalone.cli("verify", "--against-kafka").stdout


def test_applying_again_warns_of_the_old_table_which_stays_within_reach(standalone, new_topic):
    topic = new_topic(rows=100)
    supervisor = standalone.supervise(topic)
    name, first = supervisor.name, supervisor.wait_caught_up()["id"]
    assert "supervisor deleted" in standalone.cli("supervisor", "undelete", name, status=1).stderr
    standalone.cli("supervisor", "delete", name)
    topic.delete_records(0, before=100)
    topic.fill(10)

    path, undelete = (
        standalone.write("spec.toml", supervisor.spec),
        ["supervisor", "undelete", name, "--id", str(first)],
    )
    refusal = standalone.cli("apply", path, "--strict", status=1).stderr
    for words in ["new, empty table", "100 rows", " ".join(undelete)]:
        assert words in refusal
    standalone.cli("apply", path)
    supervisor.assert_exactly_once(topic.between({"0": 100}))
    second = supervisor.status()["id"]

    assert "delete it" in standalone.cli(*undelete, status=1).stderr
    standalone.cli("supervisor", "delete", name)
    assert deleted(standalone) == [(first, 100), (second, 10)]
    standalone.cli(*undelete)
    supervisor.resume()
    Lake(standalone, supervisor).assert_exactly_once()
    assert deleted(standalone) == [(second, 10)]
    for offset in (0, 105):
        explanation = standalone.cli_json("explain", name, "--partition=0", f"--offset={offset}")
        assert explanation["file"] in [segment["path"] for segment in supervisor.segments()]
    assert "No fault" in standalone.cli("verify", "--against-kafka").stdout
