"""A Druid spec's filters, transforms and time formats give the rows that Druid's manual describes."""

import json

from harness import Message, Supervisor
from harness.druid import MILLIS, RECORD, TRANSFORMS, druid_spec
from harness.lake import Lake

# Each filter holds for RECORD, and not once these fields are changed.
FILTERS = [
    ({"type": "selector", "dimension": "legs", "value": "4"}, {"legs": 5}),
    ({"type": "selector", "dimension": "gone", "value": None}, {"gone": 1}),
    ({"type": "in", "dimension": "colour", "values": ["brown", "grey", None]}, {"colour": "red"}),
    ({"type": "bound", "dimension": "code", "lower": "9", "ordering": "numeric"}, {"code": "8"}),
    ({"type": "range", "column": "weight", "matchValueType": "DOUBLE", "upper": 8, "upperOpen": True}, {"weight": 8}),
    (
        {"type": "not", "field": {"type": "like", "dimension": "animal", "pattern": "%!_%", "escape": "!"}},
        {"animal": "O_t"},
    ),
    ({"type": "regex", "dimension": "animal", "pattern": "^O"}, {"animal": "Stoat"}),
    ({"type": "search", "dimension": "animal", "query": {"type": "contains", "value": "T"}}, {"animal": "Owl"}),
    (
        {"type": "equals", "column": "river", "matchValueType": "STRING", "matchValue": "Usk"},
        {"home": {"rivers": [1, 2]}},
    ),
    ({"type": "interval", "dimension": "__time", "intervals": ["2024-07-01/2024-08-01"]}, {"when": None}),
    (
        {"type": "or", "fields": [{"type": "false"}, {"type": "expression", "expression": "year == 2024"}]},
        {"seen": "2023-01-02 03:04"},
    ),
]


def transform(name, expression):
    return {"type": "expression", "name": name, "expression": expression}


def test_filters_transforms_and_time_formats_translate(standalone, new_topic):
    topic = new_topic()
    records = [*(RECORD | change for _, change in FILTERS), RECORD]
    topic.produce(Message(json.dumps(record).encode()) for record in records)
    path = standalone.directory / "druid.json"

    untranslatable = {
        "transforms": [transform("c0", "lookup(animal, 'names')"), transform("c1", "(" * 5000)],
        "filter": {
            "type": "and",
            "fields": [{"type": "spatial"}, {"type": "regex", "dimension": "a", "pattern": "(?=a)"}],
        },
    }
    path.write_text(json.dumps(druid_spec(topic, untranslatable)))
    refusals = standalone.cli("apply", path, status=1).stderr
    for words in [
        "transforms[0].expression: Stoplog has no equal of `lookup`",
        "transforms[1].expression: it nests more than",
        "filter.fields[0]: Stoplog has no equal of a `spatial` filter",
        "filter.fields[1]: this regular expression is not valid",
    ]:
        assert words in refusals

    transforms = [transform(f"c{index}", expression) for index, (expression, _, _) in enumerate(TRANSFORMS)]
    transforms.append(transform("year", "cast(left(seen, 4), 'LONG')"))
    spec = druid_spec(topic, {"transforms": transforms, "filter": {"type": "and", "fields": [it for it, _ in FILTERS]}})
    path.write_text(json.dumps(spec))
    standalone.cli("apply", path)

    supervisor = Supervisor(standalone.api, topic, {"name": spec["spec"]["dataSchema"]["dataSource"]})
    Lake(standalone, supervisor).wait_current()
    columns = ", ".join(f"c{index}" for index in range(len(TRANSFORMS)))
    [(millis, *values)] = Lake(standalone, supervisor).query(f"SELECT epoch_ms(__time), {columns} FROM {{table}}")
    assert millis == MILLIS
    expressions = [expression for expression, _, _ in TRANSFORMS]
    assert dict(zip(expressions, values, strict=True)) == {expression: value for expression, _, value in TRANSFORMS}
    assert supervisor.status()["filtered"] == len(FILTERS)
