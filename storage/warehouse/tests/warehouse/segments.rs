//! Writing, reading and merging Parquet files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use arrow_array::cast::AsArray;
use arrow_array::{Array, Int32Array, Int64Array, RecordBatch};
use arrow_select::concat::concat_batches;
use parquet::basic::Encoding;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use stoplog_model::schema::Schema;
use stoplog_model::segment::TablePartition;
use stoplog_model::{Hash, Time};
use stoplog_warehouse::{LocalSegment, SegmentWriter, WriterLimits, merge_segments, read_segment};
use tempfile::tempdir;

use crate::rows::{EVERY_TYPE, LIMITS, batch, evolved, layout, numbers, schema, with_column};

fn writer(directory: &Path, stem: &str, schema: &Schema, by: &[&str], limits: WriterLimits) -> SegmentWriter {
    SegmentWriter::new(directory, stem, schema, &layout(schema, by, &[]), limits).unwrap()
}

fn write(directory: &Path, stem: &str, schema: &Schema, by: &[&str], rows: &RecordBatch) -> Vec<LocalSegment> {
    let mut writer = writer(directory, stem, schema, by, LIMITS);
    writer.write(rows).unwrap();
    writer.finish().unwrap()
}

fn read(segment: &LocalSegment, schema: &Schema) -> RecordBatch {
    let batches: Vec<_> = read_segment(&segment.file, schema, None).unwrap().map(Result::unwrap).collect();
    concat_batches(&schema.to_arrow(), &batches).unwrap()
}

fn footer(segment: &LocalSegment) -> ParquetMetaData {
    ParquetMetaDataReader::new().parse_and_finish(&File::open(&segment.file).unwrap()).unwrap()
}

#[test]
fn every_type_comes_back_as_it_was_written() {
    let (directory, schema) = (tempdir().unwrap(), schema(EVERY_TYPE));
    let rows = batch(&schema, -50..50);
    let [segment] = &write(directory.path(), "block", &schema, &[], &rows)[..] else { panic!("not one file") };
    let bytes = fs::read(&segment.file).unwrap();
    assert_eq!(segment.file, directory.path().join("block-0.parquet"));
    assert_eq!((segment.rows, segment.bytes, segment.checksum), (100, bytes.len() as u64, Hash::of(&[&bytes])));
    assert_eq!(segment.partition, TablePartition::default());
    assert_eq!(read(segment, &schema), rows);
}

#[test]
fn no_rows_make_no_file() {
    let (directory, schema) = (tempdir().unwrap(), schema("n:long"));
    let mut writer = writer(directory.path(), "block", &schema, &[], LIMITS);
    writer.write(&batch(&schema, [])).unwrap();
    assert_eq!((writer.files(), writer.bytes()), (0, 0));
    assert_eq!(writer.finish().unwrap(), []);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 0);
}

#[test]
fn rows_of_another_schema_are_refused() {
    let directory = tempdir().unwrap();
    let mut writer = writer(directory.path(), "block", &schema("n:long"), &[], LIMITS);
    assert!(writer.write(&batch(&schema("n:long, name:string"), 0..1)).is_err());
}

#[test]
fn each_column_has_the_encoding_that_suits_it_among_those_that_every_engine_reads() {
    let (directory, schema) = (tempdir().unwrap(), schema("n:long, name:string, kind:string"));
    let rows = with_column(&batch(&schema, 0..5_000), "kind", Int32Array::from_iter_values((0..5_000).map(|n| n % 3)));
    let footer = footer(&write(directory.path(), "block", &schema, &[], &rows)[0]);
    let is_special = |used: &Encoding| ![Encoding::PLAIN, Encoding::RLE].contains(used);
    let used = footer.row_group(0).columns().iter().map(|chunk| chunk.encodings().find(is_special));
    assert_eq!(used.collect::<Vec<_>>(), [None, None, Some(Encoding::RLE_DICTIONARY)]);
}

#[test]
fn a_small_budget_ends_row_groups_and_a_full_file_is_followed_by_another() {
    let (directory, schema) = (tempdir().unwrap(), schema(EVERY_TYPE));
    let limits = WriterLimits { memory: 2 << 20, target_file_size: 400_000 };
    let mut writer = writer(directory.path(), "block", &schema, &[], limits);
    for start in (0..40_000).step_by(1_000) {
        writer.write(&batch(&schema, start..start + 1_000)).unwrap();
    }
    let files = writer.files();
    let segments = writer.finish().unwrap();
    assert!(files == segments.len() && files > 1 && footer(&segments[0]).num_row_groups() > 1);
    assert!(segments.iter().all(|segment| segment.bytes < limits.target_file_size * 3 / 2));
    assert!(segments.iter().flat_map(|segment| numbers(&read(segment, &schema))).eq(0..40_000));
}

#[test]
fn a_wide_file_is_finished_before_its_footer_outgrows_the_budget() {
    let columns: Vec<_> = (0..200).map(|number| format!("c{number}:long")).collect();
    let (directory, schema) = (tempdir().unwrap(), schema(&columns.join(",")));
    let mut writer = writer(directory.path(), "block", &schema, &[], WriterLimits { memory: 1 << 20, ..LIMITS });
    for start in (0..4_000).step_by(500) {
        writer.write(&batch(&schema, start..start + 500)).unwrap();
    }
    let groups = writer.finish().unwrap().into_iter().map(|segment| footer(&segment).num_row_groups());
    assert_eq!(groups.collect::<Vec<_>>(), [2; 4]);
}

#[test]
fn a_backlog_over_two_thousand_partitions_gives_one_file_for_each() {
    let (directory, schema) = (tempdir().unwrap(), schema("n:long, time:timestamp, tags:list<string>"));
    let limits = WriterLimits { memory: 4 << 20, ..LIMITS };
    let mut writer = writer(directory.path(), "block", &schema, &["hour(time)"], limits);
    let rows = |numbers: Vec<i64>| {
        let times = Int64Array::from_iter_values(numbers.iter().map(|n| n % 2_000 * 3_600_000_000));
        with_column(&batch(&schema, numbers), "time", times)
    };
    for start in (0..60_000).step_by(1_500) {
        writer.write(&rows((start..start + 1_500).collect())).unwrap();
    }
    // Whole batches for a partition that has spilled rows, and for one that cannot have a file any more.
    writer.write(&rows(vec![60_007, 62_007])).unwrap();
    writer.write(&rows(vec![60_008, 62_008])).unwrap();
    assert_eq!(writer.files(), 2_000);
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);

    let segments = writer.finish().unwrap();
    assert_eq!(segments.iter().map(|segment| segment.partition.digest).collect::<BTreeSet<_>>().len(), 2_000);
    assert_eq!((segments.len(), segments.iter().map(|segment| segment.rows).sum()), (2_000, 60_004));
    for segment in &segments {
        let hour = segment.partition.until.unwrap().0 / 3_600_000 - 1;
        let expected = (hour..).step_by(2_000).take(segment.rows as usize).collect();
        assert_eq!(read(segment, &schema), rows(expected));
    }
}

#[test]
fn nested_rows_survive_sorting_and_spilling() {
    let (directory, schema) = (tempdir().unwrap(), schema(EVERY_TYPE));
    let limits = WriterLimits { memory: 1 << 20, ..LIMITS };
    let mut writer = writer(directory.path(), "block", &schema, &["bucket(4, name)", "flag"], limits);
    for start in (0..10_000).step_by(500) {
        writer.write(&batch(&schema, start..start + 500)).unwrap();
    }
    let mut all = Vec::new();
    for segment in writer.finish().unwrap() {
        let rows = read(&segment, &schema);
        assert!(numbers(&rows).is_sorted());
        assert_eq!(rows, batch(&schema, numbers(&rows)));
        all.extend(numbers(&rows));
    }
    all.sort_unstable();
    assert!(all.into_iter().eq(0..10_000));
}

#[test]
fn a_partition_ends_where_its_first_time_transform_does() {
    let (directory, schema) = (tempdir().unwrap(), schema("n:long, time:timestamp"));
    let time = |text: &str| text.parse::<Time>().unwrap();
    let until = |by: &[&str], micros: Option<i64>| {
        let rows = with_column(&batch(&schema, [0]), "time", Int64Array::from(vec![micros]));
        write(directory.path(), "block", &schema, by, &rows)[0].partition.until
    };
    let leap_day = Some(time("2024-02-29T03:17:37Z").0 * 1_000);
    assert_eq!(until(&["hour(time)"], leap_day), Some(time("2024-02-29T04:00")));
    assert_eq!(until(&["n", "day(time)"], leap_day), Some(time("2024-03-01")));
    assert_eq!(until(&["month(time)"], leap_day), Some(time("2024-03-01")));
    assert_eq!(until(&["year(time)"], leap_day), Some(time("2025-01-01")));
    assert_eq!(until(&["bucket(4, time)"], leap_day), None);
    for by in ["hour(time)", "day(time)", "month(time)", "year(time)"] {
        assert_eq!(
            [None, Some(i64::MAX), Some(i64::MIN)].map(|micros| until(&[by], micros)),
            [None, None, Some(Time(0))]
        );
    }
}

#[test]
fn the_last_second_of_a_day_before_1970_stays_in_that_day() {
    let (directory, schema) = (tempdir().unwrap(), schema("n:long, time:timestamp"));
    let times = Int64Array::from(vec![-86_400_500_000, -100_000_000_000, -86_400_000_000]);
    let rows = with_column(&batch(&schema, 0..3), "time", times);
    let segments = write(directory.path(), "block", &schema, &["day(time)"], &rows);
    assert_eq!(segments.iter().map(|segment| segment.rows).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn an_old_file_is_read_in_a_newer_shape() {
    let (directory, old) = (tempdir().unwrap(), schema(EVERY_TYPE));
    let widened = evolved(
        &old,
        "small:long, price:decimal(20,2), tags:list<struct<a:long>>, counts:map<string,struct<b:double>>",
    );
    let segment = &write(directory.path(), "block", &old, &[], &batch(&old, 0..20))[0];
    assert_eq!(read(segment, &widened), batch(&widened, 0..20));

    let mut grown = evolved(&widened, "late:string, user:struct<late:long>, tags:list<struct<late:date>>");
    grown.fields[0].name = "N".into();
    let rows = read(segment, &grown);
    assert!(numbers(&rows).into_iter().eq(0..20));
    assert_eq!(rows["late"].null_count(), 20);
    assert_eq!((rows["user"].null_count(), rows["user"].as_struct()["late"].null_count()), (2, 20));
    assert_eq!(rows["tags"].as_list::<i32>().values().as_struct()["late"].null_count(), 18);

    let some = |columns: &[&str]| read_segment(&segment.file, &grown, Some(columns)).unwrap().next().unwrap().unwrap();
    assert_eq!(some(&["name", "late", "N"]).columns(), ["name", "late", "N"].map(|name| rows[name].clone()));
    assert_eq!((some(&["late"]).num_rows(), some(&[]).num_rows()), (20, 20));
    assert!(read_segment(&segment.file, &grown, Some(&["absent"])).is_err());
    assert!(read_segment(&directory.path().join("absent"), &grown, None).is_err_and(|error| error.is_not_found()));
}

#[test]
fn merging_keeps_the_order_and_the_partition_across_a_widening() {
    let (directory, old) = (tempdir().unwrap(), schema("n:long, kind:int"));
    let new = evolved(&old, "kind:long");
    let rows = |schema, numbers| with_column(&batch(schema, numbers), "kind", Int32Array::from(vec![7; 10]));
    let first = write(directory.path(), "a", &old, &["kind"], &rows(&old, 0..10)).remove(0);
    let second = write(directory.path(), "b", &new, &["kind"], &rows(&new, 10..20)).remove(0);
    let output = directory.path().join("merged");
    let merged = merge_segments(&[first.file, second.file], &output, &new, 16 << 20, &mut || true).unwrap();
    assert_eq!([first.partition, second.partition], [merged.partition; 2]);
    assert!(numbers(&read(&merged, &new)).into_iter().eq(0..20));
}

#[test]
fn a_merge_that_cannot_finish_leaves_no_output() {
    let (directory, schema) = (tempdir().unwrap(), schema("n:long"));
    let segments = write(directory.path(), "block", &schema, &["n"], &batch(&schema, 0..2));
    let inputs: Vec<_> = segments.into_iter().map(|segment| segment.file).collect();
    let output = directory.path().join("merged");
    let cases =
        [(&inputs[..], true, "different table partitions"), (&inputs[..1], false, "stop"), (&[], true, "no inputs")];
    for (inputs, goes_on, reason) in cases {
        let error = merge_segments(inputs, &output, &schema, 16 << 20, &mut || goes_on).unwrap_err();
        assert!(error.to_string().contains(reason) && !output.exists(), "{error}");
    }
}
