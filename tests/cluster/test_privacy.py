"""No record's contents enter the log, whatever a spec does with records that do not fit."""

import json

from harness import Message

MARKER = "hush4711"
# Keys that are data, and not the names of fields.
ADDRESS = f"{MARKER}@example.com"
PATH = f"/home/{MARKER}"

COLUMNS = [
    {"name": "id", "type": "long"},
    {"name": "time", "type": "timestamp"},
    {"name": "page", "type": "string"},
    {"name": "price", "type": "decimal(9,2)"},
    {"name": "user", "type": "struct<age:int>"},
    {"name": "scores", "type": "map<string,long>"},
]

PLAIN = {"id": 1, "time": "2026-03-31T03:00:00Z", "page": "Weir", "user": {"age": 3}}
FITTING = [{"id": 2, "page": MARKER}]
BROKEN = [MARKER, f'{{"id": {MARKER}}}', f'{{"page": "{MARKER}', f'"{MARKER}"', f'{{"{ADDRESS}": }}']
MISFITS = [{"id": MARKER}, {"time": MARKER}, {"price": MARKER}, {"user": MARKER}, {"scores": {MARKER: MARKER}}]
UNKNOWN = [{ADDRESS: 1}, {"user": {PATH: 1}}, {"visits": {ADDRESS: 1, PATH: 2}}, {"note": MARKER}]


def message(value):
    text = value if isinstance(value, str) else json.dumps(value)
    return Message(text.encode(), key=MARKER.encode(), headers=[(MARKER, MARKER.encode())])


def assert_log_is_clean(cluster):
    export = cluster.cli("events", "--json").stdout
    assert '"published"' in export
    spellings = [MARKER, MARKER.encode().hex()]
    assert [line for line in export.splitlines() if any(spelling in line for spelling in spellings)] == []


def test_records_that_are_kept_leave_nothing_in_the_log(standalone, new_topic):
    tables = [
        {"columns": None, "include": ["key", "headers"]},
        {"columns": None, "partition_by": ["page"]},
        {"columns": COLUMNS, "on_new_field": "ignore"},
        {"columns": COLUMNS, "on_new_field": "add"},
    ]
    supervisors = [standalone.supervise(new_topic(), table=table) for table in tables]
    for values in ([PLAIN], FITTING + BROKEN + MISFITS + UNKNOWN):
        for supervisor in supervisors:
            supervisor.topic.produce(map(message, values))
        for supervisor in supervisors:
            supervisor.wait_caught_up()

    for supervisor in supervisors:
        assert MARKER in standalone.cli("dead-letters", "list", supervisor.name, "--json").stdout
        standalone.cli("dead-letters", "retry", supervisor.name)
    standalone.cli("verify", "--against-kafka", "--record")
    assert_log_is_clean(standalone)


def test_records_that_halt_leave_nothing_in_the_log(standalone, new_topic):
    for setting, values in [("on_bad_record", BROKEN + MISFITS), ("on_new_field", UNKNOWN)]:
        topic = new_topic()
        topic.produce(map(message, [PLAIN, *values]))
        supervisor = standalone.supervise(topic, table={"columns": COLUMNS, setting: "halt"})
        for offset in range(1, len(values) + 1):
            supervisor.wait(state="halted", cursor={"0": offset})
            standalone.cli("supervisor", "reset", supervisor.name, "--to", f"0={offset + 1}", "--reason", "to go on")

    topic = new_topic()
    topic.produce(map(message, (BROKEN + MISFITS) * 20))
    standalone.supervise(topic, table={"columns": COLUMNS, "max_bad_ratio": 0.1}).wait(state="halted")
    assert_log_is_clean(standalone)
