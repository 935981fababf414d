"""The manual's reference has what the binary has, and its links lead somewhere. test_monitoring.py has the metrics."""

import re
import tomllib

import pytest

from harness import Cluster
from harness.locations import REPOSITORY, binary

DOCS = REPOSITORY / "docs"
PAGES = [*REPOSITORY.glob("*.md"), *DOCS.rglob("*.md")]
FLAG = re.compile(r"--[a-z][a-z-]*")
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("reference")) as cluster:
        cluster.standalone()
        yield cluster


def section(page, heading):
    """Up to the next heading."""
    return (DOCS / page).read_text().split(f"# {heading}\n")[1].split("\n## ")[0]


def first_cells(text):
    """Of its tables, without their headings."""
    rows = re.findall(r"^\| (.*?) \| .*\n(?!\|---)", text, re.MULTILINE)
    return [row.replace("\\|", "|") for row in rows]


def listed(text):
    """What is in backquotes in the first column of its tables."""
    return [code for cell in first_cells(text) for code in re.findall(r"`(.*?)`", cell)]


def known(refusal):
    """An unknown key is refused with the list of the known ones."""
    return set(re.search(r"Known: ([\w, -]+)", refusal)[1].split(", "))


def flags_by_command(cluster, *command):
    text = cluster.cli(*command, "--help").stdout
    if group := re.search(r"^Commands:\n(.*?)\n\n", text, re.MULTILINE | re.DOTALL):
        names = set(re.findall(r"^  (\S+)", group[1], re.MULTILINE)) - {"help"}
        return {name: flags for word in names for name, flags in flags_by_command(cluster, *command, word).items()}
    own_options = text.split("\nGlobal options:")[0]
    return {" ".join(command): set(re.findall(r"^  (?:-\w,|   ) (--[a-z-]+)", own_options, re.MULTILINE)) - {"--help"}}


def test_commands_and_their_flags(cluster):
    table = re.search(r"^\| Command \|.*?\n\n", (DOCS / "commands.md").read_text(), re.MULTILINE | re.DOTALL)[0]
    documented = {}
    for cell in first_cells(table):
        # As in `task pause ID`, `resume|stop ID`: a group of commands is named once for its cell.
        group = []
        for usage in re.findall(r"`(.*?)`", cell):
            *named, choices = re.match(r"[a-z][a-z|-]*(?: [a-z][a-z|-]*)?", usage)[0].split()
            group = named or group
            documented |= {" ".join([*group, choice]): set(FLAG.findall(usage)) for choice in choices.split("|")}
    # One sentence covers it for all commands.
    assert documented == {command: flags - {"--topic"} for command, flags in flags_by_command(cluster).items()}


@pytest.mark.parametrize("table", ["source", "table", "tasks", "backfill"])
def test_a_specs_keys(cluster, table):
    spec = cluster.write("spec.toml", {"name": "edits", table: {"unknown": 1}})
    assert set(listed(section("specs.md", f"`[{table}]`"))) == known(cluster.cli("apply", spec, status=1).stderr)


@pytest.mark.parametrize(
    ("node", "config", "sections"),
    [
        ("coordinator", {"unknown": 1}, [("configuration.md", "Coordinator"), ("configuration.md", "Both")]),
        ("worker", {"unknown": 1}, [("configuration.md", "Worker"), ("configuration.md", "Both")]),
        ("worker", {"connections": {"prod": {"unknown": 1}}}, [("configuration.md", "Connections")]),
        ("worker", {"connections": {"prod": {"oauth": {"unknown": 1}}}}, [("logins.md", "OAuth")]),
        ("worker", {"catalogs": {"lake": {"unknown": 1}}}, [("catalogs.md", "Logging in")]),
    ],
)
def test_a_nodes_keys(cluster, node, config, sections):
    documented = {key.strip("[]").removesuffix(".NAME") for place in sections for key in listed(section(*place))}
    assert documented == known(cluster.cli(node, "--config", cluster.write("node.toml", config), status=1).stderr)


def test_types_of_event(cluster):
    refusal = cluster.cli("events", "--type", "unknown", status=1).stderr
    assert set(listed(section("api.md", "Events"))) == known(refusal)


def test_halts():
    text = section("troubleshooting.md", "It has halted")
    causes = set(re.findall(r'^\| ".*?" \| `([a-z-]+)` \|', text, re.MULTILINE))
    variants = re.search(r"words!\(HaltCause,.*?\{(.*?)\}", (REPOSITORY / "model/src/event/parts.rs").read_text())[1]
    assert {cause.title().replace("-", "") for cause in causes} == set(re.findall(r"\w+", variants))
    quotes = [quote for cell in first_cells(text) for quote in re.findall(r'"(.*?)"', cell)]
    program = binary().read_bytes()
    assert quotes and [quote for quote in quotes if quote.encode() not in program] == []


def test_states_and_what_a_supervisor_waits_on(cluster):
    schemas = cluster.api.get("/openapi.json")["components"]["schemas"]
    assert set(listed(section("troubleshooting.md", "Troubleshooting"))) == set(schemas["SupervisorState"]["enum"])
    assert set(listed(section("troubleshooting.md", "No new rows arrive"))) == set(schemas["Wait"]["enum"])


def test_every_whole_spec_is_valid(cluster):
    blocks = [code for page in PAGES for language, code in BLOCK.findall(page.read_text()) if language == "toml"]
    specs = [spec for spec in map(tomllib.loads, blocks) if {"name", "source"} <= spec.keys()]
    assert specs
    for spec in specs:
        # This asks no broker.
        cluster.cli("preview", cluster.write("spec.toml", spec), "--print-spec")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_and_the_readme_leads_to_every_page():
    broken, from_readme = [], set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
            if page.name == "README.md":
                from_readme.add(target)
    assert broken == []
    assert set(DOCS.rglob("*.md")) - from_readme == set()
