"""Random rows, and random expressions over them that both Stoplog and DuckDB accept."""

import datetime as dt
import random
import re
import uuid
from decimal import Decimal

import pyarrow as pa

TYPES = {
    "bool": pa.bool_(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "decimal": pa.decimal128(9, 2),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "instant": pa.timestamp("us", "UTC"),
    "local": pa.timestamp("us"),
}

# fmt: off
STRINGS = [
    "", " ", "a", "abc", "ABC", "a,b,,c", "  padded\t", "héllo wörld", "ÀΣß", "日本語", "50%_off", "a\\b", "it's",
    "line\nbreak", "aXbXc", "12", "-7", " 42 ", "2.5", "1e3", "9223372036854775808", "true", "No", "2024-02-29",
    "2023-02-29", "2024-03-10 02:30:00", "1999-12-31T23:59:59.25", "31/01/2024 10:05", "5 Mar 21 07:08:09 PM",
    "2024-01-31 10:00:00.120 +02:00", "2024-01-31 10:00:00.5 -0530", "a%", "_b%", "%,%",
]
LONGS = [0, 1, -1, 2, 3, -3, 7, 10, 100, -255, 2**31, 2**53 + 1, 1706695200123, 2**63 - 1, -(2**63)]
DOUBLES = [0.0, -0.0, 0.5, 1.5, 2.5, -2.5, 0.1, 3.0, 1e-7, 123456.789, 1e15, 1e16, 1e300]
# Around the changes of daylight saving time, a leap day, the turn of a year, and before 1970.
MOMENTS = [
    "2024-03-10 02:30:00", "2024-03-10 07:00:00", "2024-11-03 01:30:00", "2024-10-27 02:30:00.5",
    "2024-02-29 23:59:59.999999", "2021-01-03 00:00:00", "2024-01-31 12:00:01.001", "1969-12-31 23:59:59.9994",
    "1970-01-01 00:00:00", "1955-07-04 06:07:08",
]
# fmt: on

# What stands for a word in braces, where that is not a type.
CHOICES = {
    "small": ["-4", "-1", "0", "1", "2", "3", "12", "i", "any_small"],
    "compare": ["=", "<>", "!=", "<", "<=", ">", ">="],
    "not": ["", "not "],
    "zone": ["'UTC'", "'America/New_York'", "'Europe/Berlin'", "'Asia/Kolkata'"],
    "unit": ["year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond"],
    "part": ["year", "isoyear", "quarter", "month", "week", "day", "dow", "isodow", "doy", "hour", "microsecond"],
    "like": ["'a%'", "'%c'", "'%b%'", "'_'", "'%'", "''", "'a_c'", "'%_,_%c'", "'%L_O%'", "'a\\b'", "'%X_X%'"],
    "regexp": ["'b'", "'^a.*c$'", r"'\d+'", r"'\w+\s'", "'[a-c]+'", "'(?i)h.l'", r"'\bw'", "'x*'", r"'[^\d,]'"],
    "groups": [r"'(\d+)-(\d+)'", "'(a)|(b)'", r"'(\w)(\W)?'"],
    "format": ["'%Y-%m-%d %H:%M:%S.%f'", "'%a %-d %b %y, %I %p'", "'%A %B %j %g'", "'%G-W%V-%u %U %w %%'", "'%c'"],
    "reading": ["'%Y-%m-%d'", "'%d/%m/%Y %H:%M'", "'%-d %b %y %I:%M:%S %p'", "'%Y-%m-%dT%H:%M:%S.%g'"],
    "interval": ["interval '1 month 2 days'", "interval '90 minutes'", "interval 1 year", "interval (i) day"],
    # Stoplog refuses a constant that cannot be cast, before any row.
    "text": ["s", "s2", "trim(s)", "left(s2, 2)", "s || '0'", "user.name"],
    "separator": ["','", "''", "'X'", "' '"],
}

LEAVES = {
    "bool": ["b", "true", "false", "any_bool::boolean", "user.active"],
    "long": ["l", "l2", "i::bigint", "3::bigint", "(-1)::bigint", "user.id", "user.home.floor", "numbers[{small}]"],
    "float": ["f", "1.5::float"],
    "double": ["d", "d2", "2e0", "-1.5e0"],
    "decimal": ["m", "m2", "1.25::decimal(9, 2)"],
    "string": [
        "s",
        "s2",
        "left('abc', 3)",
        "user['name']",
        "labels['a']",
        "labels[s]",
        "tags[{small}]",
        "items[1].sku",
    ],
    "binary": ["bytes", r"'a\x00'::blob"],
    "date": ["day", "date '2024-01-31'"],
    "time": ["clock", "time '12:00:01.5'"],
    "instant": ["at_utc", "timestamptz '2024-03-10 08:00:00+01'", "any_time::timestamptz"],
    "local": ["at_local", "timestamp '2024-11-03 01:30:00'"],
}

# `T` is the result's type, and `U` is any one type. So is `P`, but never a float, which DuckDB does not always print
# in its fewest digits. A form that starts with `!` can fail a row.
OF_ANY_TYPE = [
    "case when {bool} then {T} when {bool} then {T} else {T} end",
    "case when {bool} then {T} end",
    "case {U} when {U} then {T} when {U} then null else {T} end",
    "if({bool}, {T}, {T})",
    "coalesce({T}, null, {T})",
    "nullif({T}, {T})",
    "greatest({T}, {T})",
    "least({T}, {T}, {T})",
]

# fmt: off
FORMS = {
    "bool": [
        "{bool} and {bool}", "{bool} or {bool}", "not {bool}", "{bool} or not {bool} and {bool} or null",
        "{U} {compare} {U}", "{U} {compare} {U}", "{U} is {not}null", "{U} is {not}distinct from {U}",
        "{bool} is {not}true", "{bool} is {not}false", "{U} {not}between {U} and {U}", "{U} {not}in ({U}, {U})",
        "{U} {not}in ({U}, null)", "{long} {not}in (0, 1, 2, 3, 100, -1)",
        "{string} {not}in ('a', 'abc', '', '12', 'x')",
        "{long} {compare} {double}", "{long} {compare} {decimal}", "{decimal} {compare} {double}",
        "{float} {compare} 0.1",
        "{date} {compare} {instant}", "{instant} {compare} '2024-03-10 07:00:00'", "{date} {compare} '2024-02-29'",
        "{string} {not}like {like}", "{string} {not}ilike {like}", "{string} like {string}",
        "{string} like '%!%!_%' escape '!'", "{string} || 'c' like 'a' || '%'", "{string} ~ {regexp}",
        "regexp_matches({string}, {regexp})", "regexp_full_match({string}, {regexp}, 'is')",
        "contains({string}, {string})", "starts_with({string}, {string})", "ends_with({string}, {string})",
        "list_contains(tags, {string})", "list_contains(numbers, {long})", "user is {not}null",
        "id {compare} '00000000-0000-0000-0000-000000000002'", "!cast({text} as boolean)", "cast({long} as boolean)",
        "any_long {compare} {long}", "any_long {compare} any_small", "any_double {compare} {small}",
        "any_double {not}between -1 and 2.5", "any_long {not}in (1, 2, 3, 7, 9007199254740993)",
        "any_long is {not}null",
        "any_bool or {bool}",
        "any_string {compare} 'abc'", "any_time {compare} {instant}", "coalesce(any_long, any_small) {compare} 2",
    ],
    "long": [
        "!{long} + {long}", "!{long} - {long}", "!{long} * {long}", "!{long} // {long}", "!{long} % {long}",
        "!l + 1 - l2 * 2", "!- {long}", "!abs({long})", "sign({double})::bigint", "length({string})",
        "len(tags)", "strpos({string}, {string})", "position('b' in {string})", "!cast({text} as bigint)",
        "!cast({double} as bigint)", "!cast({long} as int)::bigint", "try_cast({string} as int)::bigint",
        "cast({decimal} as bigint)", "cast({bool} as bigint)", "date_part('{part}', {instant})",
        "extract({part} from {local})", "year({date})", "minute({time})", "epoch_ms({instant})", "epoch_us({local})",
        "date_diff('{unit}', {local}, {local})", "{date} - {date}", "round(i * 15::bigint, -1)",
        "!case when {bool} then cast(s as bigint) else {long} end",
        "(any_long % 7)::bigint", "(any_long // any_small)::bigint", "(any_small * 1000 + 1)::bigint",
    ],
    "float": [
        "{float} + {float}", "{float} * {small}", "{float} / {float}", "abs({float})", "cast({decimal} as float)",
    ],
    "double": [
        "{double} + {double}", "{double} - {long}", "{double} * {decimal}", "{double} / {double}", "{long} / {long}",
        "{double} // {double}", "{double} % {double}", "- {double}", "abs({double})", "round({double})",
        "round({double}, 2)", "floor({double})", "ceil({double})", "trunc({double})", "!sqrt({double})",
        "!cast({text} as double)", "cast({float} as double)", "cast({long} as double)", "epoch({local})",
        "round(power(i, 2) + exp(i) + ln(abs(i) + 1) + log10(i * i + 1), 6)", "(any_double * any_small)::double",
        "any_long / 4",
    ],
    "decimal": [
        "!cast({decimal} + {decimal} as decimal(9, 2))", "!cast({decimal} - i as decimal(9, 2))",
        "!cast({decimal} * {decimal} as decimal(9, 2))", "cast({decimal} % {decimal} as decimal(9, 2))",
        "!cast({decimal} * 1.075 as decimal(9, 2))", "!cast({long} as decimal(9, 2))",
        "!cast({double} as decimal(9, 2))",
        "!cast({text} as decimal(9, 2))", "- {decimal}", "abs({decimal})", "!round({decimal}, 1)::decimal(9, 2)",
        "!floor({decimal})::decimal(9, 2)", "!ceil({decimal})::decimal(9, 2)", "trunc({decimal})::decimal(9, 2)",
    ],
    "string": [
        "{string} || {string} || {long}", "concat({string}, {P})", "concat_ws({string}, {string}, {long})",
        "lower({string})", "upper({string})", "trim({string})", "ltrim({string}, {string})", "rtrim({string})",
        "trim(trailing 'c' from {string})", "substr({string}, {small})", "substring({string} from {small} for 2)",
        "substr({string}, 3, {small})", "left({string}, {small})", "right({string}, {small})",
        "replace({string}, {string}, '-')", "split_part({string}, {separator}, {small})",
        "string_split({string}, {separator})[{small}]", "!lpad({string}, {small}::int, {string})",
        "rpad({string}, {small}::int, 'xy')", "regexp_extract({string}, {regexp})",
        "regexp_extract({string}, {groups}, 2)",
        r"regexp_replace({string}, {groups}, '<\2\\\1>')", "regexp_replace({string}, {regexp}, '#', 'g')",
        "sha256({string})", "sha256({binary})", "hex({binary})", "!decode({binary})", "cast({P} as varchar)",
        "cast({P} as varchar)", "id::varchar", "f::varchar", "strftime({local}, {format})", "upper(any_string)",
    ],
    "binary": ["encode({string})"],
    "date": [
        "{date} + i", "{date} - 30", "cast({instant} as date)", "cast({local} as date)", "!cast(s2 as date)",
        "!make_date(2023, {small}, 29)",
    ],
    "time": ["cast({local} as time)"],
    "instant": [
        "{instant} + {interval}", "{instant} - {interval}", "date_trunc('{unit}', {instant})",
        "{local} at time zone {zone}", "cast({date} as timestamptz)", "to_timestamp(i * 86400.25e0)",
        "!strptime({string}, '%Y-%m-%d %H:%M:%S.%f %z')",
        "strptime('31/01/2024 10:05', '%d/%m/%Y %H:%M') at time zone {zone}",
    ],
    "local": [
        "{local} + {interval}", "{date} - {interval}", "date_trunc('{unit}', {local})", "timezone({zone}, {instant})",
        "epoch_ms(i * 123456789012)", "make_timestamp(i::bigint)", "!strptime({string}, {reading})",
        "try_strptime({string}, {reading})", "cast({instant} as timestamp)",
    ],
}
# fmt: on


def expression(draw: random.Random, ty: str, depth: int, *, may_fail: bool = True) -> str:
    """Only the outermost form may fail a row, since DuckDB does not promise which operands it evaluates."""
    if depth == 0:
        form = f"null::{sql_name(ty)}" if draw.random() < 0.03 else draw.choice(LEAVES[ty])
    else:
        form = draw.choice(OF_ANY_TYPE if draw.random() < 0.2 else FORMS[ty])
    types = {"T": ty, "U": draw.choice(list(TYPES)), "P": draw.choice([it for it in TYPES if it != "float"])}

    def fill(word: re.Match[str]) -> str:
        if word[1] in CHOICES:
            return draw.choice(CHOICES[word[1]])
        return f"({expression(draw, types.get(word[1], word[1]), draw.randrange(depth), may_fail=False)})"

    text = re.sub(r"\{(\w+)\}", fill, form.removeprefix("!"))
    return f"try({text})" if form.startswith("!") and not may_fail else text


def sql_name(ty: str) -> str:
    names = {"long": "bigint", "decimal": "decimal(9, 2)", "instant": "timestamptz", "local": "timestamp"}
    return names.get(ty, ty)


def rows(draw: random.Random, count: int) -> pa.Table:
    """A column whose name starts with `any_` is one that Stoplog is not told the type of."""
    moments = [dt.datetime.fromisoformat(moment) for moment in MOMENTS]
    decimals = [Decimal(text) for text in ["0", "0.05", "-0.5", "1.25", "2.5", "-12.35", "100", "9999999.99"]]
    small = list(range(-5, 14))

    def some(values: list, count: int) -> list:
        return [None if draw.random() < 0.15 else draw.choice(values) for _ in range(count)]

    def column(values: list, ty: pa.DataType | None = None) -> pa.Array:
        return pa.array(some(values, count), ty)

    homes = [{"floor": floor} for floor in [*small, None]]
    members = zip(*(some(values, count) for values in (LONGS, STRINGS, [True, False], homes)), strict=True)
    users = [dict(zip(("id", "name", "active", "home"), user, strict=True)) for user in members]
    labels = [list(zip(draw.sample(["a", "abc", ""], size % 4), some(STRINGS, 3), strict=False)) for size in range(12)]
    return pa.table(
        {
            "b": column([True, False]),
            "i": column(small, pa.int32()),
            "l": column(LONGS),
            "l2": column(LONGS),
            "f": column([0.0, 0.1, 1.5, -2.5, 1024.0, float("nan")], pa.float32()),
            "d": column([*DOUBLES, float("nan"), float("inf"), float("-inf")]),
            "d2": column(DOUBLES),
            "m": column(decimals, TYPES["decimal"]),
            "m2": column(decimals, TYPES["decimal"]),
            "s": column(STRINGS),
            "s2": column(STRINGS),
            "bytes": column([b"", b"abc", b"\x00\xff'", "é".encode()]),
            "id": column([uuid.UUID(int=number).bytes for number in (1, 2, 2**127 + 5)], pa.uuid()),
            "day": column([moment.date() for moment in moments]),
            "clock": column([moment.time() for moment in moments]),
            "at_utc": column(moments, TYPES["instant"]),
            "at_local": column(moments, TYPES["local"]),
            "user": column(users),
            "tags": column([some(STRINGS, size % 4) for size in range(12)], pa.list_(pa.string())),
            "numbers": column([some(LONGS, size % 4) for size in range(12)], pa.list_(pa.int64())),
            "items": column([some([{"sku": sku} for sku in STRINGS], size % 3) for size in range(12)]),
            "labels": column(labels, pa.map_(pa.string(), pa.string())),
            "any_bool": column([True, False]),
            "any_small": column(small),
            "any_long": column(LONGS[:-1]),
            "any_double": column([0.5, -2.5, 0.1, 123456.789]),
            "any_string": column(STRINGS),
            "any_time": column(moments, TYPES["instant"]),
        }
    )
