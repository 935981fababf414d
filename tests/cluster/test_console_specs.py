"""Making and changing specs in the console, with no work lost."""

import json
import re

import pytest
import tomli_w
from playwright.sync_api import expect

from harness import Cut, Message, Supervisor, spec_for
from harness.console import button, choose, enter, open_tab, press, region, tile
from harness.druid import druid_spec


def test_a_spec_is_reviewed_before_it_is_applied(standalone, new_topic, visit):
    topic = new_topic(rows=10)
    spec = spec_for(topic)
    page = visit(standalone, "apply")
    text, dialog = page.get_by_label("Spec text"), page.get_by_role("dialog")

    text.fill(tomli_w.dumps({**spec, "tasks": {"cuont": 2}}))
    press(page, "Review and apply")
    expect(region(page, "Spec")).to_contain_text("did you mean count?")

    text.fill(tomli_w.dumps(spec))
    press(page, "Review and apply")
    expect(dialog).to_contain_text(f"Create {spec['name']}?")
    assert standalone.api.get("/v1/supervisors") == []
    press(dialog, "Create")
    expect(tile(page, "Rows").locator("strong")).to_have_text("10")

    open_tab(page, "Spec")
    current = json.loads(text.input_value())
    text.fill(json.dumps({**current, "tasks": {**current["tasks"], "duration": "2h"}}))
    open_tab(page, "Schema")
    page.reload()
    open_tab(page, "Spec")
    supervisor = Supervisor(standalone.api, topic, spec)
    task = supervisor.task()
    task.pause()
    button(page, "Review and apply").dblclick()
    expect(dialog).to_contain_text(f"an operator has paused: {task.id}")
    expect(dialog.locator("pre")).to_have_text(re.compile(r"^tasks\.duration[^\n]*2h[^\n]*$"))

    supervisor.apply(tasks={"stall_after": "5m"})
    press(dialog, "Update")
    expect(region(page, "Spec")).to_contain_text("made against version 1")
    assert supervisor.status()["spec_version"] == 2
    press(page, "Keep my edit")
    press(page, "Review and apply")
    expect(dialog.locator("pre")).to_contain_text("tasks.stall_after")
    press(dialog, "Update")
    expect(page.locator(".heading")).to_contain_text("spec version 3")


@pytest.mark.slow
def test_the_server_parses_what_is_pasted_and_a_lost_answer_is_found_out(standalone, new_topic, new_proxy, visit):
    topic, proxy = new_topic(), new_proxy(standalone.addresses()[0])
    page = visit(standalone, "apply", proxy.address)
    text, dialog = page.get_by_label("Spec text"), page.get_by_role("dialog")
    nameless = {key: value for key, value in spec_for(topic).items() if key != "name"}
    text.fill(tomli_w.dumps(nameless))
    press(page, "Review and apply")
    expect(region(page, "Spec")).to_contain_text("missing key name")

    druid = druid_spec(topic, {})
    name = druid["spec"]["dataSchema"]["dataSource"]
    text.fill(json.dumps(druid))
    press(page, "Review and apply")
    expect(dialog).to_contain_text(f"Create {name}?")
    # The browser itself repeats a request whose connection breaks.
    proxy.cut(Cut.AFTER, "PUT ", times=1000)
    press(dialog, "Create")
    expect(page.get_by_role("status")).to_contain_text("Create: the outcome is unknown")
    proxy.heal()
    expect(page.get_by_role("status")).to_have_text(f"Created {name}")
    assert len(standalone.api.events("supervisor-created")) == 1


def order(number, status, total):
    record = {"id": number, "at": "2026-03-31T03:00:00Z", "status": status, "total": total}
    return Message(json.dumps({**record, "email": "Ada@example.org", "card": "4111"}).encode())


def test_a_newcomer_makes_a_table_without_writing_a_spec(cluster, new_topic, visit):
    topic = new_topic()
    topic.produce([order(1, "new", 5), order(2, "test", 6), order(1, "paid", 7), order(3, "new", 8)])
    cluster.standalone({"connections": {"shop": {"brokers": topic.kafka.brokers}}})
    page = visit(cluster)
    press(page, "New supervisor")
    page.get_by_label("Find a topic").fill(topic.name)
    press(page, topic.name)
    preview = region(page, "Records and their rows")
    record, row = tile(page, "Offset 2").locator("pre"), tile(page, "Offset 2").locator("dl")
    expect(record).to_contain_text('"status": "paid"')
    expect(row).to_contain_text("card4111")

    enter(page, "Keep only rows where", "status <>")
    expect(preview).to_contain_text("This cannot be tried")
    enter(page, "Keep only rows where", "status <> 'test'")
    expect(tile(page, "Offset 1")).to_contain_text("it was filtered")
    page.get_by_label("Keep card").uncheck()
    enter(page, "Name of total", "amount")
    choose(page, "Type of total", "double")
    press(page, "Add a computed column")
    enter(page, "Computed column", "mail")
    enter(page, "Expression", "lower(email)")
    page.get_by_label("Key by id").check()
    choose(page, "Partition by", "at")
    enter(page, "Name", "orders")
    page.reload()
    expect(row).to_contain_text(re.compile("amount7.*mailada@example.org"))
    expect(row).not_to_contain_text(re.compile("card|total"))
    assert cluster.api.get("/v1/supervisors") == []

    press(page, "Review and apply")
    press(page.get_by_role("dialog"), "Create")
    rows = region(page, "Newest rows").locator("tbody tr")
    expect(rows).to_have_text([re.compile("^8ada.*new"), re.compile("^7ada.*paid")])
    table = cluster.api.get("/v1/supervisors/orders/spec")["table"]
    assert (table["key"], table["drop"], table["partition_by"]) == (["id"], ["card"], ["day(at)"])

    visit(cluster, "new")
    choose(page, "Connection", "Other brokers")
    enter(page, "Brokers", topic.kafka.brokers)
    page.get_by_label("Find a topic").fill(topic.name)
    press(page, topic.name)
    enter(page, "Name", "orders")
    press(page, "Review and apply")
    expect(page.locator(".callout.bad")).to_contain_text("orders exists already")
    press(page, "Edit as text")
    expect(page.get_by_label("Spec text")).to_have_value(re.compile(f'^name = "orders".*topic = "{topic.name}"', re.S))
