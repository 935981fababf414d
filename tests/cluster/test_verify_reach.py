"""`verify` says what it could not check, and sees a table that trails the log."""

from pathlib import Path

from harness import eventually
from harness.lake import Lake


def test_a_missing_topic_is_reported_and_the_others_are_checked(standalone, new_topic):
    supervisors = [standalone.supervise(new_topic(rows=10)) for _ in range(2)]
    for supervisor in supervisors:
        supervisor.wait_caught_up()
    first, last = sorted(supervisors, key=lambda supervisor: supervisor.name)
    first.topic.delete()

    done = standalone.cli("verify", "--against-kafka", status=1)
    assert first.topic.name in done.stderr and "No fault" not in done.stdout
    assert [line for line in done.stdout.splitlines() if line.startswith(last.name) and "10 records" in line]


def test_a_table_that_trails_the_log_is_no_clean_verdict(standalone, new_topic):
    supervisor = standalone.supervise(new_topic(rows=10))
    lake = Lake(standalone, supervisor)
    lake.wait_current()
    metadata = Path(lake.location) / "metadata"
    aside = metadata.rename(standalone.directory / "metadata")
    metadata.write_text("in the directory's way")
    supervisor.topic.fill(10)
    supervisor.wait_caught_up()

    def objection():
        done = standalone.cli("verify", status=1)
        assert "No fault" not in done.stdout
        return done.stderr

    said = eventually(objection, "verify to object")
    assert supervisor.name in said and "trails" in said

    metadata.unlink()
    aside.rename(metadata)
    lake.assert_exactly_once()
    assert "No fault" in standalone.cli("verify").stdout
