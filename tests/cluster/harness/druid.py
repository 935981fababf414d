"""A Druid spec, a record for it, and what Druid's manual says that each transform makes of that record."""

from datetime import UTC, datetime

from harness.supervisor import Document
from harness.topic import Topic

MOMENT = datetime(2024, 7, 31, 22, 17, 5, tzinfo=UTC)
MILLIS = int(MOMENT.timestamp() * 1000)
RECORD = {
    "when": "31/Jul/2024 10:17:05 PM",
    "animal": "Otter",
    "legs": 4,
    "weight": 7.5,
    "code": "12",
    "home": {"rivers": ["Wye", "Usk"]},
    "seen": "2024-01-02 03:04",
}

# Each expression, with its column's type and value.
TRANSFORMS = [
    ("legs * 3 + 1", "long", 13),
    ("legs / 3 + weight / 3", "double", 3.5),
    ("-weight", "long", -7),
    ("2 ^ legs % 5", "long", 1),
    ("code * 2", "string", "24"),
    ("concat(upper(animal), '\\'s ', legs)", "string", "OTTER's 4"),
    ("animal + '\\u00e9'", "string", "Otteré"),
    ("concat(animal, absent)", "string", None),
    ("nvl(absent, 'none')", "string", "none"),
    ("weight > 7 && !isnull(animal) && notnull(legs)", "long", 1),
    ("legs == 4 || legs == 5 && weight < 0", "long", 0),
    ("if(legs - 4, 'odd', 'usual')", "string", "usual"),
    ("case_searched(weight > 9, 'heavy', weight > 5, 'middling', 'light')", "string", "middling"),
    ("case_simple(animal, 'Eel', 0, 'Otter', legs)", "long", 4),
    (
        "concat(substring(animal, 1, 2), substring(animal, 3, -1), strpos(animal, 't'), strlen(animal))",
        "string",
        "tter15",
    ),
    ("strlen(seen)", "long", 16),
    ("substring(animal, 5, 1)", "string", None),
    ("regexp_extract(animal, '(t+)e', 1)", "string", "tt"),
    ("regexp_extract(animal, '\\\\d')", "string", None),
    ("regexp_replace(animal, '(t)', '<$1>')", "string", "O<t><t>er"),
    ("like(animal, 'O%') + icontains_string(animal, 'OTT') + regexp_like(animal, '^t')", "long", 2),
    ("cast(weight, 'LONG') + parse_long(code) + div(7, 2) + max(legs, 5) + round(weight)", "long", 35),
    ("cast(animal, 'DOUBLE')", "double", None),
    ("concat(river, json_value(home, '$.rivers[0]'))", "string", "UskWye"),
    ("__time", "long", MILLIS),
    ("timestamp_floor(__time, 'PT5M')", "long", MILLIS - 125_000),
    ("timestamp_format(timestamp_floor(__time, 'P1D', null, 'Europe/Berlin'))", "string", "2024-07-31T22:00:00.000Z"),
    ("timestamp_format(timestamp_shift(__time, 'P1M', -1), 'EEE d MMM yy')", "string", "Sun 30 Jun 24"),
    ("timestamp_extract(__time, 'DOW', 'Asia/Tokyo')", "long", 4),
    ("timestamp_parse(seen, 'yyyy-MM-dd HH:mm', '-08:00')", "long", 1_704_193_440_000),
    ("timestamp_parse(animal)", "long", None),
    ("unix_timestamp(seen)", "long", 1_704_164_640),
]


def druid_spec(topic: Topic, transform_spec: Document) -> Document:
    """A Kafka supervisor spec with a column `c0`, `c1`.. for each of `TRANSFORMS`."""
    computed = [{"name": f"c{index}", "type": ty} for index, (_, ty, _) in enumerate(TRANSFORMS)]
    schema = {
        "dataSource": topic.name.replace("-", "_"),
        "timestampSpec": {"column": "when", "format": "dd/MMM/yyyy hh:mm:ss a", "missingValue": "2000-01-01T00:00:00Z"},
        "dimensionsSpec": {"dimensions": ["animal", "code", {"name": "legs", "type": "long"}, *computed]},
        "granularitySpec": {"rollup": False},
        "transformSpec": transform_spec,
    }
    flatten = {"fields": [{"type": "path", "name": "river", "expr": "$.home.rivers[1]"}]}
    io = {
        "topic": topic.name,
        "consumerProperties": {"bootstrap.servers": topic.kafka.brokers},
        "inputFormat": {"type": "json", "flattenSpec": flatten},
        "useEarliestOffset": True,
    }
    return {"type": "kafka", "spec": {"dataSchema": schema, "ioConfig": io}}
