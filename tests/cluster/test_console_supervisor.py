"""A supervisor's page in the console."""

import json
import re

import pytest
from playwright.sync_api import expect

from harness import Message, eventually
from harness.console import button, enter, open_tab, press, region
from harness.faults import expire_past_the_cursor
from harness.lake import local
from harness.other_writer import OtherWriter
from harness.records import COLUMNS


def test_a_supervisor_shows_its_spans_and_explains_them(standalone, new_topic, visit):
    supervisor = expire_past_the_cursor(standalone, new_topic(), on_data_loss="record-gap")
    supervisor.wait_caught_up()
    page = visit(standalone, f"supervisors/{supervisor.name}")

    spans = region(page, "Partitions").locator("rect title")
    expect(spans).to_have_text(
        ["published 0..50 (50 offsets)", "gap 50..80 (30 offsets)", "published 80..100 (20 offsets)"]
    )
    expect(page.get_by_role("img", name="rows/s over time")).to_be_visible()
    expect(region(page, "Tasks")).to_contain_text("succeeded")
    box = region(page, "Explain an offset")
    for offset, fate in (("7", "row"), ("60", "gap"), ("999", "not yet read")):
        box.get_by_label("Offset").fill(offset)
        press(box, "Explain")
        expect(box.locator(".badge")).to_have_text(fate)

    box.get_by_label("Partition").fill("9" * 20)
    press(box, "Explain")
    expect(box).to_contain_text("The partition must be a whole number")

    open_tab(page, "Rows")
    expect(region(page, "Newest rows").locator("tbody tr")).to_have_count(50)
    open_tab(page, "Files")
    expect(region(page, "Files")).to_contain_text(".parquet")
    expect(region(page, "Snapshots").locator("tbody tr").first).to_contain_text("current")
    open_tab(page, "Schema")
    expect(region(page, "Schema").get_by_role("row", name="delta long")).to_be_visible()
    supervisor.apply(table={"columns": COLUMNS[:-1]})
    expect(region(page, "Schema").get_by_role("row", name="no longer filled")).to_contain_text("delta")
    open_tab(page, "Query")
    expect(page.locator("pre")).to_have_count(4)
    printed = standalone.cli("status", supervisor.name).stdout
    for line in "\n".join(page.locator("pre").all_inner_texts()).splitlines():
        assert line in printed


@pytest.mark.slow
def test_explain_answers_the_last_question_in_the_chosen_epoch(standalone, new_topic, visit):
    supervisor = expire_past_the_cursor(standalone, new_topic())
    supervisor.wait(state="halted")
    page = visit(standalone, f"supervisors/{supervisor.name}")
    box, held = region(page, "Explain an offset"), []
    page.route(re.compile("explain.*offset=7$"), lambda route: held.append(route))
    enter(page, "Offset", "7")
    enter(page, "Offset", "60")
    expect(box).to_contain_text("Kafka dropped it before it was published")
    with page.expect_request_finished(lambda request: "explain" in request.url):
        held.pop().continue_()
    with page.expect_request_finished(lambda request: request.url.endswith("v1/supervisors")):
        pass
    assert box.locator(".badge").inner_text() == "expired"

    standalone.api.post(f"{supervisor.path}/reset", {"to": "earliest", "reason": "lost"})
    supervisor.resume()
    supervisor.wait_caught_up()
    standalone.api.post(f"{supervisor.path}/reset", {"to": "earliest", "reason": "again", "yes": True})
    box.get_by_label("Offset").fill("8")
    for epoch, fate in (("2", "before start"), ("1", "row")):
        enter(page, "Epoch", epoch)
        expect(box.locator(".badge")).to_have_text(fate)


def test_a_backfill_shows_what_is_owed_and_its_breakers(standalone, new_topic, visit):
    supervisor = standalone.supervise(new_topic(rows=5000), backfill={"lag_offsets": 500, "max_rows_per_second": 10})
    page = visit(standalone, f"supervisors/{supervisor.name}")
    expect(region(page, "Partitions").locator("rect.owed")).to_have_text(re.compile(r"owed \d+\.\.5000"))
    expect(region(page, "Backfill")).to_contain_text("of 5,000 skipped offsets are still owed")
    press(page, "Withhold skips")
    expect(region(page, "Backfill").get_by_role("row", name="Skips are paused open")).to_be_visible()
    assert supervisor.status()["backfill_paused"]


def test_the_controls_act_and_ask_first_where_data_is_at_stake(standalone, new_topic, visit):
    supervisor = standalone.supervise(new_topic(rows=10))
    task = supervisor.task()
    page = visit(standalone, f"supervisors/{supervisor.name}")
    tasks, dialog = region(page, "Tasks"), page.get_by_role("dialog")

    button(tasks, "Pause").dblclick(delay=150)
    eventually(lambda: task.get()["pause_reason"] == "operator", "the pause")
    expect(button(tasks, "Resume")).to_be_enabled()
    assert not task.events("pause-lifted")
    press(tasks, "Resume")
    eventually(lambda: task.events("pause-lifted"), "the resume")

    press(tasks, "Stop")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    press(tasks, "Stop")
    assert task.get()["outcome"] is None
    press(dialog, "Discard and stop")
    assert task.outcome() == "STOPPED"

    button(page, "Suspend").dblclick()
    expect(page.locator("dialog")).to_have_count(1)
    press(dialog, "Suspend")
    supervisor.wait(state="suspended", tasks=[])
    press(page.locator(".heading"), "Resume")
    supervisor.wait(state="running")


def test_dead_letters_are_listed_and_retried(standalone, new_topic, visit):
    topic = new_topic()
    topic.produce([Message(b'{"id": "one", "page": "Weir"}')])
    supervisor = standalone.supervise(topic)
    page = visit(standalone, f"supervisors/{supervisor.name}/dead-letters")
    letters = region(page, "Dead letters")
    expect(letters.locator("pre")).to_have_text('{"id": "one", "page": "Weir"}')
    expect(letters.locator(".prose")).to_contain_text("id")

    supervisor.apply(table={"columns": [{"name": "size", "type": "long", "from": "page"}]})
    press(page, "Retry")
    press(page.get_by_role("dialog"), "Retry")
    expect(letters.locator(".prose")).to_contain_text(re.compile("size|page"))
    assert supervisor.status()["dead_letters"] == 1


@pytest.mark.slow
def test_an_outside_table_shows_its_catalog_and_is_accepted_after_a_rollback(cluster, outside, new_topic, visit):
    cluster.standalone(outside.config())
    topic, table = new_topic(rows=10), outside.table()
    supervisor = table.supervise(cluster, topic)
    table.wait_current(supervisor)
    topic.fill(1)
    table.wait_current(supervisor)
    page = visit(cluster, f"supervisors/{supervisor.name}/rows")
    expect(region(page, "Newest rows").locator("tbody tr")).to_have_count(11)
    open_tab(page, "Files")
    last = table.load().current_snapshot()
    expect(region(page, "Table")).to_contain_text(re.compile(f"{table.identifier}Cataloglake"))
    expect(region(page, "Snapshots")).to_contain_text(f"{last.snapshot_id}current")

    OtherWriter(table).set_current_snapshot(last.parent_snapshot_id)
    topic.fill(1)
    press(page, "Accept the table")
    page.get_by_label("Reason").fill("a bad load")
    press(page.get_by_role("dialog"), "Accept")
    supervisor.wait(state="running")
    assert supervisor.events("table-accepted")[0]["reason"] == "a bad load"


@pytest.mark.slow
def test_a_keyed_table_shows_its_live_rows_and_accepts_a_truncate(standalone, new_topic, visit):
    def change(operation, key=None):
        row = key and {"id": key}
        value = {"op": operation, "before": None, "after": row, "source": {}}
        return Message(json.dumps(value).encode(), key=row and json.dumps(row).encode())

    topic = new_topic()
    topic.produce([change("c", 2**53 + 1), change("c", 2), change("u", 2)])
    supervisor = standalone.supervise(topic, source={"envelope": "debezium"}, table={"columns": None, "key": ["id"]})
    page = visit(standalone, f"supervisors/{supervisor.name}/rows")
    keys = region(page, "Newest rows").locator("td:first-child")
    expect(keys).to_have_text(["2", str(2**53 + 1)])
    expect(page.locator(".heading")).to_contain_text("keyed by id")

    topic.produce([change("t"), change("c", 3)])
    press(page, "Accept the truncate")
    press(page.get_by_role("dialog"), "Empty the table")
    expect(keys).to_have_text(["3"])


def test_rows_are_erased_and_a_file_is_repaired(standalone, new_topic, visit):
    supervisor = standalone.supervise(new_topic(rows=20))
    supervisor.wait_caught_up()
    page = visit(standalone, f"supervisors/{supervisor.name}/erase")
    enter(page, "Condition", "id <")
    expect(region(page, "Erase rows")).to_contain_text("It cannot be counted")
    enter(page, "Condition", "id < 3")
    expect(region(page, "Erase rows")).to_contain_text("3 rows and 0 dead letters match")
    press(page, "Erase")
    expect(page.get_by_role("dialog")).to_contain_text("Kafka")
    press(page.get_by_role("dialog"), "Erase")
    expect(page.locator("#toasts")).to_contain_text(re.compile("Keep the salt [0-9a-f]{64}"))
    expect(region(page, "Erases and discards").locator(".badge")).to_have_text("erased")

    local(supervisor.segments()[0]["path"]).unlink()
    open_tab(page, "Files")
    press(page, "Check files")
    expect(region(page, "Repair")).to_contain_text("1 damaged")
    press(page, "Repair")
    press(page.get_by_role("dialog"), "Repair")
    expect(region(page, "Repair")).to_contain_text("The latest repair replaced 17 rows with 17.")
    assert supervisor.query("SELECT count(*), min(id) FROM segments") == [(17, 3)]
