"""The event log in the console."""

import re

import pytest
from playwright.sync_api import expect

from harness.archive import chunks, restore, wait_archived, wipe
from harness.console import choose, enter, press, region


def test_the_log_is_live_filters_and_goes_back_in_time(standalone, new_topic, visit):
    supervisor = standalone.supervise(new_topic(rows=10))
    supervisor.wait_caught_up()
    page = visit(standalone, "events")
    lines, state = region(page, "Log").locator("summary"), region(page, "State")

    choose(page, "Type", "Publishes")
    supervisor.topic.fill(5)
    expect(lines.first).to_contain_text(re.compile(r"\.\.15$"))
    expect(lines).to_have_count(len(supervisor.events("published")))
    expect(state).to_contain_text("0=15")

    created = supervisor.events("supervisor-created")[0]["seq"]
    page.get_by_role("slider").fill(str(created))
    expect(state).to_contain_text(re.compile(f"after event {created}.*{supervisor.name}pending"))
    expect(lines).to_have_count(0)
    press(page, "Previous event")
    expect(state).not_to_contain_text(supervisor.name)
    press(page, "Go live")
    expect(state).to_contain_text("0=15")

    choose(page, "Type", "Any")
    lines.last.click()
    lines.nth(-2).click()
    expect(region(page, "Log").locator("details[open]")).to_have_count(2)
    enter(page, "Task", "twelve")
    expect(page.locator(".callout")).to_contain_text("Write a task as its id")

    enter(page, "Task", "")
    published = supervisor.events("published")[0]
    enter(page, "Go to a time, in UTC", published["time"][:19].replace("T", " "))
    expect(lines.first).to_contain_text(published["time"][11:19])
    expect(region(page, "Log").get_by_role("heading", level=3).first).to_have_text(published["time"][:10])


def test_every_type_of_event_that_a_filter_names_exists(standalone, visit):
    page = visit(standalone, "events")
    options = page.get_by_role("combobox", name="Type").locator("option")
    expect(options.filter(has_text="Catalogs")).to_have_count(1)
    for option in options.all()[1:]:
        standalone.api.get(f"/v1/events?type={option.get_attribute('value')}")


@pytest.mark.slow
def test_events_that_a_restore_has_undone_leave_the_page(cluster, new_topic, visit):
    cluster.start(workers=0, coordinator_config={"archive_every": "100ms"})
    archived = wait_archived(cluster)
    page = visit(cluster, "events")
    cluster.api.post("/v1/verifications", {"head": cluster.api.get("/v1/cluster")["head"], "scope": "never archived"})
    expect(region(page, "Log")).to_contain_text("never archived")
    wipe(*cluster.coordinators.values())
    for chunk in chunks(cluster):
        if int(chunk.stem) > archived:
            chunk.unlink()
    restore(cluster)
    expect(region(page, "Log")).to_contain_text("cluster restored")
    expect(region(page, "Log")).not_to_contain_text("never archived")
