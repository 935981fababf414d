"""`apply` says what a change does to rows, columns and slots before it does it, and status keeps saying what is odd."""

import json
import os
import pty
import subprocess
import time

import pytest

from harness import Message, spec_for
from harness.lake import Lake
from harness.locations import binary
from harness.process import environment
from harness.supervisor import INFERRED
from harness.waiting import PATIENCE

ONE_COLUMN = {"columns": [{"name": "id", "type": "long"}]}
QUESTION = "[y/N]"
DAY_MICROSECONDS = 86_400_000_000


def edited(cluster, supervisor, **sections):
    """The file of the supervisor's spec with these keys set, which is not applied yet."""
    changes = {section: {**supervisor.spec.get(section, {}), **keys} for section, keys in sections.items()}
    return cluster.write("spec.toml", {**supervisor.spec, **changes})


def specs_directory(cluster, path):
    directory = cluster.directory / "specs"
    directory.mkdir()
    (directory / path.name).write_text(path.read_text())
    return directory


def warnings(cluster, path):
    return cluster.cli_json("apply", path, "--dry-run")["warnings"]


def at_terminal(cluster, *arguments, typed=""):
    """Runs `stoplog` on a terminal of its own. Returns its exit status and its standard error."""
    keyboard, terminal = pty.openpty()
    with open(keyboard, "r+b", buffering=0) as user, open(terminal, "r+b", buffering=0) as device:
        user.write(typed.encode())
        done = subprocess.run(
            [binary(), *arguments],
            env=environment({"STOPLOG_SERVER": ",".join(cluster.addresses())}),
            stdin=device,
            stdout=subprocess.DEVNULL,
            stderr=device,
            timeout=PATIENCE,
        )
        os.write(terminal, b"\0")
        shown = b""
        while not shown.endswith(b"\0"):
            shown += user.read(4096)
    return done.returncode, shown.decode()


def send(topic, *documents):
    topic.produce(Message(json.dumps(document).encode()) for document in documents)


@pytest.fixture
def inferred(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=20), table=INFERRED)
    supervisor.wait_caught_up()
    return supervisor


def test_a_script_is_warned_of_columns_that_stop_being_filled_and_strict_changes_nothing(standalone, inferred):
    path = edited(standalone, inferred, table=ONE_COLUMN)
    [warning] = warnings(standalone, path)
    for words in ["3 columns", "time", "page", "delta", 'on_new_field = "add"']:
        assert words in warning
    for arguments in [[path], [path, "--dry-run"], [specs_directory(standalone, path)]]:
        assert warning in standalone.cli("apply", "--strict", *arguments, status=1).stderr
    assert inferred.events("spec-changed") == []

    said = standalone.cli("apply", path).stderr
    assert warning in said and QUESTION not in said
    assert inferred.status()["spec_version"] == 2


def test_the_mend_that_the_warning_names_keeps_every_column_filled(standalone, inferred):
    standalone.cli("apply", "--strict", edited(standalone, inferred, table={**ONE_COLUMN, "on_new_field": "add"}))
    inferred.wait(spec_version=2)
    inferred.topic.fill(20)
    inferred.assert_exactly_once()


def test_a_terminal_is_asked_about_warnings(standalone, inferred):
    harmless = edited(standalone, inferred, tasks={"publish_every": "300ms"})
    status, shown = at_terminal(standalone, "apply", harmless)
    assert (status, QUESTION in shown) == (0, False), shown

    harmful = edited(standalone, inferred, table=ONE_COLUMN)
    for answer in ["\n", "n\n"]:
        status, shown = at_terminal(standalone, "apply", harmful, typed=answer)
        assert status == 1 and "nothing was applied" in shown
        assert shown.index("will be null") < shown.index(QUESTION)
    assert inferred.status()["spec_version"] == 2
    assert at_terminal(standalone, "apply", harmful, typed="y\n")[0] == 0
    assert inferred.status()["spec_version"] == 3

    # The first spec fills the columns again.
    inferred.suspend()
    inferred.apply()
    inferred.topic.fill(20)
    inferred.resume()
    inferred.assert_exactly_once()
    status, shown = at_terminal(standalone, "apply", harmful, "--yes")
    assert status == 0 and "will be null" in shown and QUESTION not in shown
    assert inferred.status()["spec_version"] == 5


def test_retain_says_how_many_rows_go_and_is_never_misread(standalone, new_topic):
    topic, today = new_topic(), time.time_ns() // 1000
    ages = [400] * 5 + [100] * 3 + [0] * 2
    topic.produce(Message(topic.next_row()._replace(time=today - days * DAY_MICROSECONDS)) for days in ages)
    supervisor = standalone.supervise(topic, table={"partition_by": ["day(time)"]})
    supervisor.wait_caught_up()

    def retaining(period):
        return edited(standalone, supervisor, table={"retain": period})

    assert "ambiguous" in standalone.cli("apply", retaining("6M"), status=1).stderr
    ambiguous = {**supervisor.spec, "table": {**supervisor.spec["table"], "retain": "6M"}}
    reply = standalone.api.request("PUT", supervisor.path, ambiguous)
    assert reply.status == 400 and "table.retain" in reply.body["error"]["message"]
    assert warnings(standalone, retaining("500d")) == []
    assert (
        "drops 5 of the table's 10 rows" in standalone.cli("apply", retaining("6months"), "--strict", status=1).stderr
    )
    supervisor.assert_exactly_once()

    assert "drops 5 of the table's 10 rows" in standalone.cli("apply", retaining("6months")).stderr
    supervisor.wait(rows=5)
    assert "drops 3 of the table's 5 rows" in standalone.cli("apply", retaining("30d")).stderr
    supervisor.wait(rows=2)
    supervisor.assert_holds(topic.between({"0": 8}))


def test_a_mistyped_partition_column_is_a_warning_at_apply_and_in_status(standalone, inferred, new_topic):
    mistyped = {"partition_by": ["day(tiem)"]}
    [warning] = warnings(standalone, edited(standalone, inferred, table=mistyped))
    assert "`tiem`" in warning and "did you mean `time`" in warning

    declared = spec_for(new_topic(), table={"on_new_field": "add", **mistyped})
    assert "did you mean `time`" in str(warnings(standalone, standalone.write("declared.toml", declared)))

    supervisor = standalone.supervise(new_topic(rows=20), table={**INFERRED, **mistyped})
    [warning] = supervisor.wait(rows=20)["warnings"]
    assert "`tiem`" in warning and "did you mean `time`" in warning
    assert warning in standalone.cli("status", supervisor.name).stdout
    assert supervisor.name in standalone.cli("status").stdout.splitlines()[-1]

    supervisor.apply(table={"partition_by": ["day(time)"]})
    supervisor.wait(warnings=[])


def test_a_new_inferred_spec_is_warned_of_a_partition_column_that_its_records_lack(standalone, new_topic):
    topic = new_topic(rows=20)

    def warnings_for(column):
        spec = spec_for(topic, table={**INFERRED, "partition_by": [f"day({column})"]})
        return warnings(standalone, standalone.write("spec.toml", spec))

    assert warnings_for("time") == []
    assert "`tiem`" in str(warnings_for("tiem"))


def test_values_that_drift_out_of_their_column_are_counted_and_the_mend_works(standalone, new_topic):
    topic = new_topic()
    send(topic, {"amount": 1, "shop": "a"})
    supervisor = standalone.supervise(topic, table=INFERRED)
    assert supervisor.wait_caught_up()["warnings"] == []
    send(topic, {"amount": 1.5, "shop": "b"}, {"amount": 2.5, "shop": "c"})
    status = supervisor.wait_caught_up()
    assert (status["rescued"], status["rescued_by_column"]) == (2, {"amount": 2})
    assert standalone.api.metric("stoplog_rescued_values_total", supervisor=supervisor.name, column="amount") == 2
    printed = standalone.cli("status", supervisor.name).stdout
    for words in ["2 values", "`amount`", "convert = true", 'on_new_field = "add"']:
        assert words in printed

    # test_columns.py has that mend. A wider column beside it ends the warning too.
    wider = {"columns": [{"name": "exact", "type": "double", "from": "amount"}], "on_new_field": "add"}
    standalone.cli("apply", edited(standalone, supervisor, table=wider))
    supervisor.wait_until(lambda status: "exact" in str(status["columns"]), "the new column")
    supervisor.suspend()
    supervisor.resume()
    send(topic, {"amount": 3.5, "shop": "d"})
    lake = Lake(standalone, supervisor)
    status = lake.wait_current()
    last = lake.records()[-1]
    assert (last["exact"], last["shop"]) == (3.5, "d")
    assert (status["rescued"], status["warnings"]) == (2, [])

    standalone.leader().restart()
    assert supervisor.status()["rescued_by_column"] == {"amount": 2}


def test_a_count_that_finds_no_slot_is_a_warning(cluster, new_topic):
    cluster.start(worker_config={"slots": 2})
    idle, growing = (cluster.supervise(new_topic(partitions=2, rows=10)) for _ in range(2))
    for supervisor in (idle, growing):
        supervisor.wait_caught_up()

    path = edited(cluster, growing, tasks={"count": 2})
    [warning] = warnings(cluster, path)
    assert "needs 2 slots" in warning and "`slots`" in warning
    [warning] = warnings(cluster, cluster.write("third.toml", spec_for(new_topic())))
    assert "needs 1 slot" in warning

    cluster.add_worker({"slots": 1})
    cluster.cli("apply", path, "--strict")
    growing.wait_tasks(2)
    growing.topic.fill(10)
    growing.assert_exactly_once()


@pytest.mark.parametrize(("offsets", "words"), [({"7": 0}, "no partition 7"), ({"0": 500}, "offset 500")])
def test_a_start_that_does_not_exist_is_named(standalone, new_topic, offsets, words):
    topic = new_topic(rows=10)
    spec = spec_for(topic, source={"start": {"offsets": offsets}})
    assert words in standalone.cli("apply", standalone.write("spec.toml", spec), "--dry-run").stderr

    supervisor = standalone.supervise(topic, source=spec["source"])
    status = supervisor.wait_until(lambda status: words in str(status["error"]), "the cause")
    assert status["state"] in ("unhealthy", "halted") and "broker" not in status["waiting_on"]
    assert words in standalone.cli("status", supervisor.name, status=None).stdout

    supervisor.apply(source={"start": {"offsets": {"0": 4}}})
    supervisor.assert_exactly_once(topic.between({"0": 4}))
