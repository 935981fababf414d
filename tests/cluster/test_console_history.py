"""The event log in the console, over a million events."""

import json
import subprocess
from datetime import datetime, timedelta
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from harness import eventually
from harness.api import answers_ok
from harness.console import choose, enter, press, region
from harness.locations import bench_binary

EVENTS = 1_000_000
LINES_PER_PAGE = 100
# A dev build takes minutes to write the archive, and to replay it.
LONG_PATIENCE = 900


def restore_long_history(cluster, kafka):
    """Returns how many events the archive had. All are by the actor `bench`."""
    command = [bench_binary(), "history", cluster.warehouse, f"--events={EVENTS}", f"--brokers={kafka.brokers}"]
    written = json.loads(subprocess.check_output(command, timeout=LONG_PATIENCE))
    node = cluster.add_coordinator()
    # The restore may take longer than the command waits.
    cluster.cli("cluster", "restore", "--warehouse", cluster.warehouse, node.address, status=None)
    eventually(lambda: answers_ok(node.address, "/v1/supervisors"), "the restore", LONG_PATIENCE)
    return written["events"]


def newest(cluster, **query):
    return cluster.api.get(f"/v1/events?{urlencode({'order': 'newest', 'limit': LINES_PER_PAGE, **query})}")


def expect_log(page, events):
    log = region(page, "Log")
    expect(log).not_to_contain_text("searching")
    expect(log.locator("summary > :first-child")).to_have_text([str(event["seq"]) for event in events])
    expect(page.locator(".callout")).to_have_count(0)


def expect_state(page, cluster, seq):
    state, shown = cluster.api.get(f"/v1/state?at={seq}"), region(page, "State")
    expect(shown.get_by_text(f"after event {seq}", exact=True)).to_be_visible()
    expect(shown).to_contain_text(state["hash"][:16])
    expect(shown.locator(".name")).to_have_text([each["name"] for each in state["supervisors"]])
    for each, summary in zip(state["supervisors"], shown.locator(".ruled").all(), strict=True):
        expect(summary).to_contain_text(f"Rows{each['rows']:,}Cursor0={each['cursor']['0']}")


@pytest.mark.slow
@pytest.mark.timeout(2 * LONG_PATIENCE)
def test_a_million_events_can_be_searched_and_replayed(cluster, kafka, visit):
    written = restore_long_history(cluster, kafka)
    assert written >= EVENTS
    page = visit(cluster, "events")
    log = region(page, "Log")
    expect(log).to_contain_text("cluster restored")

    # A time in the middle leads to the last event of that second.
    [middle] = newest(cluster, before=written // 2, limit=1)
    next_second = datetime.fromisoformat(middle["time"]) + timedelta(seconds=1)
    until_then = newest(cluster, until=next_second.isoformat())
    assert until_then[0]["time"] == middle["time"]
    enter(page, "Go to a time, in UTC", middle["time"][:19].replace("T", " "))
    expect_log(page, until_then)
    expect_state(page, cluster, until_then[0]["seq"])
    press(page, "Older events")
    expect_log(page, newest(cluster, before=until_then[-1]["seq"]))

    # The supervisors were created in the first events, and suspended in the last.
    changes = page.get_by_role("option", name="Changes", exact=True).get_attribute("value")
    press(page, "Go live")
    choose(page, "Type", "Changes")
    all_changes = newest(cluster, type=changes)
    expect_log(page, all_changes)
    before_suspensions = min(event["seq"] for event in all_changes if event["type"] == "supervisor-suspended") - 10
    assert before_suspensions > EVENTS - LINES_PER_PAGE
    page.get_by_role("slider").fill(str(before_suspensions))
    first_changes = newest(cluster, type=changes, before=before_suspensions + 1)
    assert first_changes[0]["seq"] < LINES_PER_PAGE
    expect_log(page, first_changes)

    choose(page, "Supervisor", "topic_3")
    own_changes = [event for event in first_changes if event["supervisor"] == "topic_3"]
    expect_log(page, own_changes)
    enter(page, "Actor", "nobody")
    expect(log).to_contain_text("No event up to here passes the filter.")
    enter(page, "Actor", "bench")
    expect_log(page, own_changes)

    created = own_changes[-1]
    assert created["type"] == "supervisor-created"
    log.locator("summary").last.click()
    opened = log.locator("details[open]")
    assert json.loads(opened.locator("pre").inner_text()) == created
    press(opened, "Show the state after this event")
    expect(region(page, "State")).to_contain_text(created["hash"][:16])

    # With no other filter, the search for an actor who did nothing passes every event.
    choose(page, "Type", "Any")
    choose(page, "Supervisor", "Any")
    enter(page, "Actor", "nobody")
    press(page, "Go live")
    expect_log(page, [])
    expect(log).to_contain_text("No event up to here passes the filter.")

    old = 123_457
    enter(page, "Actor", "")
    page.get_by_role("slider").fill(str(old))
    expect_log(page, newest(cluster, before=old + 1))
    expect_state(page, cluster, old)
