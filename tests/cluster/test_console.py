"""The console, in Chromium."""

import json
import re

import pytest
import tomli_w
from playwright.sync_api import expect

from harness import Message, eventually, spec_for
from harness.browser import chromium
from harness.locations import REPOSITORY
from harness.records import COLUMNS
from harness.waiting import PATIENCE

MARKUP = "<b id=injected>x</b><script>document.title='injected'</script>"

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """`visit(cluster, route)` opens the console. An exception or a breach of the policy in it fails the test."""
    faults = []

    def note(line):
        # The browser also logs each refusal of the API, which is no fault.
        if line.type == "error" and "the server responded" not in line.text and "net::ERR_" not in line.text:
            faults.append(line.text)

    with browser.new_context(viewport={"width": 1400, "height": 1000}) as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", note)

        def go(cluster, route=""):
            page.goto(f"http://{cluster.addresses()[0]}/#/{route}")
            return page

        yield go
    assert faults == []


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def expire_past_the_cursor(cluster, topic, **source):
    """Leaves the cursor at 50, and the partition at 80..100."""
    topic.fill(50)
    supervisor = cluster.supervise(topic, source=source)
    supervisor.wait_caught_up()
    supervisor.suspend()
    topic.fill(50)
    topic.delete_records(0, before=80)
    supervisor.resume()
    return supervisor


def test_every_file_is_served_under_a_strict_policy(standalone, visit):
    page = visit(standalone)
    for path in (REPOSITORY / "coordinator" / "console").iterdir():
        if path.suffix in (".js", ".css", ".svg", ".html"):
            route = "" if path.suffix == ".html" else f"console/{path.name}"
            response = page.request.get(f"http://{standalone.addresses()[0]}/{route}")
            assert (response.status, response.headers["x-content-type-options"]) == (200, "nosniff"), path
            assert "default-src 'none'" in response.headers["content-security-policy"]
            assert "unsafe" not in response.headers["content-security-policy"]
    expect(region(page, "Supervisors")).to_contain_text("No supervisors yet")

    press(page, "Theme: system")
    press(page, "Theme: light")
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_the_overview_puts_trouble_first(standalone, new_topic, visit):
    first, last = sorted([new_topic(), new_topic()], key=lambda topic: topic.name)
    first.fill(1234)
    well, halted = standalone.supervise(first), expire_past_the_cursor(standalone, last)
    page = visit(standalone)

    expect(region(page, "Needs attention")).to_contain_text(f"{halted.name} is halted")
    rows = region(page, "Supervisors").locator("tbody tr")
    expect(rows).to_have_text([re.compile(f"^{halted.name}.*halted"), re.compile(f"^{well.name}.*running.*1,234")])
    expect(region(page, "Coordinators")).to_contain_text("leader")
    expect(region(page, "Workers").locator("tbody tr")).to_have_count(1)
    expect(page).to_have_title("(1) Overview · Stoplog")


def test_a_faulty_worker_a_problem_and_a_warning_are_shown(cluster, bucket, new_topic, visit):
    cluster.use_bucket(bucket)
    cluster.start(workers=0).add_worker(env={"AWS_SECRET_ACCESS_KEY": "not-the-secret"})
    topic = new_topic()
    topic.produce([*[Message(b'{"price": 1}')] * 9, Message(b'{"price": "unknown"}')])
    supervisor = cluster.supervise(topic, table={"columns": None})
    page = visit(cluster)
    attention = region(page, "Needs attention")
    expect(attention).to_contain_text("Worker w1 takes no tasks")
    expect(attention).to_contain_text(re.compile(f"{supervisor.name} is unhealthyOn w1: .*mend that worker"))
    expect(region(page, "Workers")).to_contain_text("faulty")

    cluster.add_worker()
    expect(region(page, "Supervisors")).to_contain_text(re.compile("running.*warning"))
    visit(cluster, f"supervisors/{supervisor.name}")
    expect(attention).to_contain_text(re.compile("has a warning.*price.*_rescued"))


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

    page.get_by_role("link", name="Schema").click()
    expect(region(page, "Schema").get_by_role("row", name="delta long")).to_be_visible()
    page.get_by_role("link", name="Query").click()
    expect(page.locator("pre")).to_have_count(4)
    printed = standalone.cli("status", supervisor.name).stdout
    for line in "\n".join(page.locator("pre").all_inner_texts()).splitlines():
        assert line in printed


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

    press(tasks, "Pause")
    eventually(lambda: task.get()["pause_reason"] == "operator", "the pause")
    press(tasks, "Resume")
    eventually(lambda: task.events("pause-lifted"), "the resume")

    press(tasks, "Stop")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    press(tasks, "Stop")
    assert task.get()["outcome"] is None
    press(dialog, "Discard and stop")
    assert task.outcome() == "STOPPED"

    press(page, "Suspend")
    press(dialog, "Suspend")
    supervisor.wait(state="suspended", tasks=[])
    press(page.locator(".heading"), "Resume")
    supervisor.wait(state="running")


def test_a_spec_is_reviewed_before_it_is_applied(standalone, new_topic, visit):
    spec = spec_for(new_topic(rows=10))
    page = visit(standalone, "apply")
    text, dialog = page.get_by_label("Spec text"), page.get_by_role("dialog")

    text.fill(tomli_w.dumps({**spec, "tasks": {"cuont": 2}}))
    press(page, "Review and apply")
    expect(region(page, "Spec")).to_contain_text("did you mean `count`?")

    text.fill(tomli_w.dumps(spec))
    press(page, "Review and apply")
    expect(dialog).to_contain_text(f"Create {spec['name']}?")
    assert standalone.api.get("/v1/supervisors") == []
    press(dialog, "Create")
    expect(page.get_by_role("group", name="Rows", exact=True).locator("strong")).to_have_text("10")

    page.get_by_role("link", name="Spec", exact=True).click()
    current = json.loads(text.input_value())
    text.fill(json.dumps({**current, "tasks": {**current["tasks"], "duration": "2h"}}))
    press(page, "Review and apply")
    expect(dialog.locator("pre")).to_have_text(re.compile(r"^tasks\.duration[^\n]*2h[^\n]*$"))
    press(dialog, "Update")
    expect(page.locator(".heading")).to_contain_text("spec version 2")


def test_the_log_is_live_filters_and_goes_back_in_time(standalone, new_topic, visit):
    supervisor = standalone.supervise(new_topic(rows=10))
    supervisor.wait_caught_up()
    page = visit(standalone, "events")
    lines, state = region(page, "Log").locator("summary"), region(page, "State")

    page.get_by_label("Type").select_option(label="Publishes")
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


def test_dead_letters_are_listed_and_retried(standalone, new_topic, visit):
    topic = new_topic()
    topic.produce([Message(b"not a record")])
    supervisor = standalone.supervise(topic)
    page = visit(standalone, f"supervisors/{supervisor.name}/dead-letters")
    expect(region(page, "Dead letters").locator("pre")).to_have_text("not a record")
    press(page, "Retry")
    press(page.get_by_role("dialog"), "Retry")
    eventually(lambda: supervisor.events("retry-requested"), "the retry")


def test_markup_in_records_columns_and_errors_stays_text(standalone, new_topic, visit):
    topic = new_topic()
    topic.produce([Message(MARKUP.encode())])
    supervisor = standalone.supervise(topic, table={"columns": [*COLUMNS, {"name": MARKUP, "type": "string"}]})
    supervisor.wait(dead_letters=1)
    standalone.api.post("/v1/verifications", {"head": standalone.api.get("/v1/cluster")["head"], "scope": MARKUP})

    base = f"supervisors/{supervisor.name}"
    for route, name in ((f"{base}/dead-letters", "Dead letters"), (f"{base}/schema", "Schema"), ("events", "Log")):
        page = visit(standalone, route)
        expect(region(page, name)).to_contain_text(MARKUP)
        expect(page.locator("#injected, body script")).to_have_count(0)

    visit(standalone, "apply").get_by_label("Spec text").fill(json.dumps({**supervisor.spec, MARKUP: 1}))
    press(page, "Review and apply")
    expect(page.locator(".callout")).to_contain_text(MARKUP)
    expect(page.locator("#injected, body script")).to_have_count(0)


def test_it_says_plainly_when_there_is_no_cluster_no_quorum_or_no_answer(cluster, visit):
    first, second, third = (cluster.add_coordinator() for _ in range(3))
    page = visit(cluster)
    alarm, apply = page.get_by_role("alert"), page.get_by_role("button", name="Apply a spec")
    expect(alarm).to_contain_text("stoplog cluster init")

    cluster.init()
    expect(region(page, "Needs attention")).to_contain_text("No worker can take tasks")
    third.kill()
    expect(region(page, "Needs attention")).to_contain_text("Coordinator c3 is unreachable")
    second.kill()
    expect(alarm).to_contain_text(re.compile("No quorum.*What follows is as of"))
    expect(apply).to_be_disabled()

    second.start()
    expect(apply).to_be_enabled()
    expect(alarm).to_have_count(0)
    first.kill()
    expect(alarm).to_contain_text("No answer")


def test_a_token_decides_what_it_offers(cluster, new_topic, visit):
    secrets = {"read": "a-secret-for-reading", "admin": "a-secret-for-changing"}
    cluster.standalone({"tokens": {role: {"role": role, "secret": secret} for role, secret in secrets.items()}})
    cluster.api.headers["Authorization"] = f"Bearer {secrets['admin']}"
    supervisor = cluster.supervise(new_topic())
    page = visit(cluster, f"supervisors/{supervisor.name}/query")

    def sign_in(secret):
        page.get_by_label("Token").fill(secret)
        press(page, "Sign in")

    sign_in("not-one-of-its-secrets")
    expect(page.get_by_role("alert")).to_contain_text("not one of this cluster's")
    sign_in(secrets["read"])
    expect(page.get_by_role("button", name="Suspend")).to_be_disabled()
    expect(region(page, "DuckDB")).to_contain_text("READ_TOKEN")
    assert secrets["read"] not in page.content() + page.url

    press(page, "Sign out")
    expect(page.locator("body")).not_to_contain_text(supervisor.name)
    sign_in(secrets["admin"])
    press(page, "Suspend")
    press(page.get_by_role("dialog"), "Suspend")
    supervisor.wait(state="suspended")
    assert supervisor.events("supervisor-suspended")[0]["actor"] == "admin"
