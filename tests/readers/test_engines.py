"""Every engine, at its defaults, gives every value of every table."""

from datetime import timedelta

import pytest

from readers.conftest import SAMPLES
from readers.engines import During
from readers.engines.spark import Spark
from readers.engines.trino import Trino
from readers.samples import BAD_RECORD, RENAMED, ROWS, START

TABLES = [
    pytest.param(lake, sample, id=f"{lake}-{sample.name}") for lake, samples in SAMPLES.items() for sample in samples
]

# What the column of Kafka's partition is called by default, in Spark's catalog, and in the sample that renames it.
PARTITION_COLUMNS = {"_partition", "_partition_", "_kafka_partition"}


def assert_rows(found, expected):
    assert sorted(row["_offset"] for row in found) == [row["id"] for row in expected]
    for row, wanted in zip(sorted(found, key=lambda row: row["_offset"]), expected, strict=True):
        [partition] = PARTITION_COLUMNS & row.keys()
        assert row["_timestamp"] is not None
        assert row == {**wanted, partition: 0, "_offset": wanted["id"], "_timestamp": row["_timestamp"], "_epoch": 1}


@pytest.mark.parametrize(("lake", "sample"), TABLES)
def test_through_the_catalog(engine, tables, lake, sample):
    assert_rows(engine.by_catalog(tables[lake][sample.name]), sample.rows)


@pytest.mark.parametrize(("lake", "sample"), TABLES)
def test_a_filter_on_time_leaves_just_its_rows(engine, tables, lake, sample):
    second_day = During(sample.time_column, START + timedelta(days=1), START + timedelta(days=2))
    assert_rows(engine.by_catalog(tables[lake][sample.name], second_day), sample.rows[ROWS // 3 : ROWS // 3 * 2])


@pytest.mark.parametrize(("lake", "sample"), TABLES)
def test_by_path(engine, tables, lake, sample):
    table = tables[lake][sample.name]
    if isinstance(engine, Trino):
        pytest.skip("Trino reads only through a catalog")
    if isinstance(engine, Spark) and lake == "bucket":
        pytest.skip("Spark opens a path through Hadoop, whose S3 client is no part of Iceberg")
    if isinstance(engine, Spark) and sample is not RENAMED:
        with pytest.raises(RuntimeError, match="names reserved for Iceberg metadata columns"):
            engine.by_path(table)
    else:
        assert_rows(engine.by_path(table), sample.rows)


@pytest.mark.parametrize("lake", SAMPLES)
def test_dead_letters(engine, tables, lake):
    [letter] = engine.dead_letters(tables[lake]["flat"])
    assert (letter["_offset"], letter["value"], letter["_key"]) == (ROWS, BAD_RECORD, None)
    assert letter["reason"]
