//! The Iceberg projection.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow_array::{Float64Array, StringArray};
use iceberg::spec::{Datum, Literal, ManifestStatus, PrimitiveLiteral};
use stoplog_model::segment::{Segment, Writer};
use stoplog_warehouse::{Projection, RECENT_SNAPSHOTS};

use crate::rows::{EVERY_TYPE, batch, with_column};
use crate::table::{DIRECTORY, Table, append, swap};

#[tokio::test]
async fn a_table_without_rows_has_its_ids_and_no_snapshot() {
    let mut table = Table::new(EVERY_TYPE);
    table.partition_by(&["day(time)"]);
    table.partition_by(&["bucket(4, name)", "day(time)"]);
    assert_eq!(table.commit([append(&[])]).await.next_expiry, None);
    let metadata = table.metadata().await;
    assert_eq!(metadata.snapshots().len(), 0);
    assert_eq!(metadata.location(), "s3://lake/w/tables/edits-1");
    assert_eq!(metadata.current_schema_id(), table.next.schema.id);
    for field in &table.next.schema.fields {
        assert_eq!(metadata.current_schema().field_id_by_name(&field.name), Some(field.id));
    }
    let spec = metadata.default_partition_spec();
    assert_eq!((spec.spec_id(), spec.fields().iter().map(|field| field.field_id).collect()), (2, vec![1_001, 1_000]));
}

#[tokio::test]
async fn a_snapshot_says_how_far_the_log_had_come() {
    let mut table = Table::new("n:long");
    let first = table.publish(0..5).await;
    let (second, third) = (table.upload(5..8).await, table.upload(8..9).await);
    table.commit([append(&second), append(&third)]).await;
    let snapshots = table.snapshots().await;
    assert_eq!((snapshots.len(), snapshots[1].parent_snapshot_id()), (2, Some(snapshots[0].snapshot_id())));
    let size = (first[0].bytes + second[0].bytes + third[0].bytes).to_string();
    let expected = [
        ("added-data-files", "2"),
        ("added-records", "4"),
        ("total-data-files", "3"),
        ("total-records", "9"),
        ("total-files-size", &size),
        ("stoplog.seq", "40"),
        ("stoplog.offsets", r#"{"0":120,"1":87}"#),
        ("stoplog.complete-through", "2026-03-31T00:00:00.000Z"),
    ];
    for (key, value) in expected {
        assert_eq!(snapshots[1].summary().additional_properties[key], value, "{key}");
    }
}

#[tokio::test]
async fn an_attempt_can_be_repeated_and_never_touches_another() {
    let mut table = Table::new("n:long");
    let changes = vec![Arc::new(append(&table.upload(0..5).await))];
    let attempt = Projection { changes, ..table.next.clone() };
    let first = table.warehouse.project(&attempt).await.unwrap();
    assert_eq!(table.warehouse.project(&attempt).await.unwrap(), first);
    for other in [Projection { nonce: 8, ..attempt.clone() }, Projection { seq: 41, ..attempt.clone() }] {
        assert_ne!(table.warehouse.project(&other).await.unwrap(), first);
    }
    let written = table.warehouse.list(DIRECTORY, Some(&format!("{DIRECTORY}/metadata"))).await.unwrap();
    assert_eq!(written.len(), 9);
    assert!(written.iter().all(|path| Writer::of(path) == Some(Writer::Projection(attempt.cluster, 1))));
}

#[tokio::test]
async fn new_rows_and_rewritten_rows_never_share_a_snapshot() {
    let mut table = Table::new("n:long");
    let [a, b] = [table.publish(0..1).await, table.upload(1..2).await];
    let [ab, c, abc] = [table.upload(0..2).await, table.upload(2..3).await, table.upload(0..3).await];
    let [d, e] = [table.upload(3..4).await, table.upload(4..6).await];
    let changes = [
        append(&b),
        swap(&[a, b].concat(), &ab, true),
        append(&c),
        swap(&[ab, c].concat(), &abc, true),
        append(&d),
        swap(&d, &e, false),
    ];
    table.commit(changes).await;
    table.commit([swap(&abc, &[], false)]).await;

    let mut story = Vec::new();
    for snapshot in table.snapshots().await {
        let entries = table.entries(&snapshot).await;
        let count = |status| {
            let own = entries.iter().filter(|entry| entry.snapshot_id() == Some(snapshot.snapshot_id()));
            own.filter(|entry| entry.status() == status).count()
        };
        let rows: u64 = entries.iter().filter(|entry| entry.is_alive()).map(|entry| entry.record_count()).sum();
        assert_eq!(snapshot.summary().additional_properties["total-records"], rows.to_string());
        let (added, deleted) = (count(ManifestStatus::Added), count(ManifestStatus::Deleted));
        story.push(format!("{} +{added} -{deleted} = {rows}", snapshot.summary().operation.as_str()));
    }
    let expected =
        ["append +1 -0 = 1", "append +3 -0 = 4", "replace +1 -3 = 4", "overwrite +1 -1 = 5", "delete +0 -1 = 2"];
    assert_eq!(story, expected);
}

#[tokio::test]
async fn a_change_that_contradicts_the_warehouse_is_refused() {
    let mut table = Table::new("n:long");
    table.publish(0..5).await;
    let stranger = table.upload(5..9).await.remove(0);
    let changes = [
        (swap(std::slice::from_ref(&stranger), &[], false), "does not have it"),
        (append(&[Segment { rows: 1, ..stranger.clone() }]), "not the file that was published"),
        (append(&[Segment { path: "absent".into(), ..stranger }]), "does not exist"),
    ];
    for (change, reason) in changes {
        let projection = Projection { changes: vec![Arc::new(change)], ..table.next.clone() };
        let error = table.warehouse.project(&projection).await.unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[tokio::test]
async fn bounds_and_counts_cover_every_row_group() {
    let mut table = Table::new(EVERY_TYPE);
    let batches = [-300..-295, 9..10, 0..20].map(|numbers| batch(&table.next.schema, numbers));
    let segments = table.upload_row_groups(&batches).await;
    table.commit([append(&segments)]).await;
    let (entry, schema) = (table.live().await.remove(0), table.metadata().await.current_schema().clone());
    let (file, id) = (entry.data_file(), |name| schema.field_id_by_name(name).unwrap());
    let bounds = |name| [file.lower_bounds(), file.upper_bounds()].map(|bounds| bounds[&id(name)].literal().clone());
    assert_eq!(bounds("n"), [-300, 19].map(PrimitiveLiteral::Long));
    assert_eq!(bounds("user.id"), [-300, 18].map(PrimitiveLiteral::Int));
    assert_eq!([bounds("price"), bounds("wide")], [(); 2].map(|()| [-300, 18].map(PrimitiveLiteral::Int128)));
    assert_eq!(bounds("name"), ["v-296", "v8"].map(|text| PrimitiveLiteral::String(text.into())));
    assert_eq!(bounds("flag"), [false, true].map(PrimitiveLiteral::Boolean));
    assert_eq!((file.value_counts()[&id("time")], file.null_value_counts()[&id("time")]), (26, 3));
    assert!(!file.lower_bounds().contains_key(&id("tags.element.a")));
    assert!(file.split_offsets().is_some_and(|offsets| offsets.len() == 26 && offsets[0] == 4));
}

#[tokio::test]
async fn bounds_leave_nan_out_and_enclose_long_strings() {
    let mut table = Table::new("n:long, score:double, name:string, odd:string");
    let long = "é".repeat(1_000);
    let rows = |scores: [f64; 3]| {
        let rows = with_column(&batch(&table.next.schema, 0..3), "score", Float64Array::from(scores.to_vec()));
        let rows = with_column(&rows, "name", StringArray::from(vec![long.as_str(); 3]));
        with_column(&rows, "odd", StringArray::from(vec![char::MAX.to_string().repeat(1_000); 3]))
    };
    let batches = [rows([f64::NAN; 3]), rows([f64::NAN, 1.5, f64::NEG_INFINITY])];
    let segments = table.upload_row_groups(&batches).await;
    table.commit([append(&segments)]).await;
    let entry = table.live().await.remove(0);
    let (lower, upper) = (entry.data_file().lower_bounds(), entry.data_file().upper_bounds());
    assert_eq!([&lower[&2], &upper[&2]], [&Datum::double(f64::NEG_INFINITY), &Datum::double(1.5)]);
    assert_eq!(entry.data_file().nan_value_counts()[&2], 4);
    assert!(lower[&3] < Datum::string(&long) && Datum::string(&long) < upper[&3]);
    assert!(upper[&3].to_bytes().unwrap().len() <= 64 && !upper.contains_key(&4));
}

#[tokio::test]
async fn a_wide_table_has_statistics_for_its_first_hundred_columns_and_its_partitions() {
    let columns: Vec<_> = (0..1_000).map(|number| format!("c{number}:long")).collect();
    let mut table = Table::new(&columns.join(","));
    table.partition_by(&["c900"]);
    table.publish([1]).await;
    let measured: BTreeSet<_> = table.live().await[0].data_file().lower_bounds().keys().copied().collect();
    assert_eq!(measured, (1..=100).chain([901]).collect());
}

#[tokio::test]
async fn every_transform_gives_its_partition_value() {
    let hour = 34 * 3_600_000_000_i64;
    let cases = [
        ("flag", Literal::bool(true)),
        ("small", Literal::int(34)),
        ("price", Literal::decimal(34)),
        ("wide", Literal::decimal(34)),
        ("name", Literal::string("v34")),
        ("day", Literal::date(34)),
        ("time", Literal::timestamptz(hour)),
        ("user.id", Literal::int(34)),
        ("user.place.city", Literal::string("v34")),
        ("hour(time)", Literal::int(34)),
        ("day(time)", Literal::date(1)),
        ("month(day)", Literal::int(1)),
        ("year(time)", Literal::int(0)),
        // Iceberg's specification gives the hash of 34.
        ("bucket(16, small)", Literal::int(2_017_239_379 % 16)),
    ];
    for (by, expected) in cases {
        let mut table = Table::new(EVERY_TYPE);
        table.partition_by(&[by]);
        table.publish([34, 9]).await;
        let values = table.live().await.into_iter().map(|entry| entry.data_file().partition().fields().to_vec());
        assert_eq!(values.collect::<Vec<_>>(), [[Some(expected)], [None]], "{by}");
    }
}

#[tokio::test]
async fn old_files_stay_through_new_schemas_layouts_and_leaders() {
    let mut table = Table::new("n:long, 1st-kind:int, time:timestamp, price:decimal(4,2), cost:decimal(4,2)");
    table.partition_by(&["1st-kind", "day(time)", "price", "cost"]);
    let old = table.publish(0..3).await;
    // The new column takes the name of a partition field.
    table.evolve("1st-kind:long, time_day:string, price:decimal(20,2)");
    table.partition_by(&["hour(time)"]);
    let new = table.publish(3..5).await;
    table.change_leader();
    table.commit([swap(&[old[0].clone(), new[0].clone()], &[], false)]).await;

    let live = table.live().await;
    let first_values = live.iter().map(|entry| entry.data_file().partition().fields()[0].clone().unwrap());
    assert_eq!(first_values.collect::<Vec<_>>(), [Literal::long(1), Literal::long(2), Literal::int(4)]);
    assert_eq!(live.iter().map(|entry| entry.sequence_number().unwrap()).collect::<Vec<_>>(), [1, 1, 2]);
    assert_eq!(table.metadata().await.partition_spec_by_id(1).unwrap().fields()[1].name, "time_day_");
}

#[tokio::test]
async fn metadata_stays_small_through_many_commits() {
    let mut table = Table::new("n:long");
    let mut published = Vec::new();
    for number in 0..150 {
        published.extend(table.publish([number]).await);
        if number % 40 == 0 {
            table.change_leader();
        }
    }
    let metadata = table.metadata().await;
    assert_eq!((metadata.snapshots().len(), metadata.metadata_log().len()), (RECENT_SNAPSHOTS + 1, 10));
    assert!(table.manifests(metadata.current_snapshot().unwrap()).await.len() < 16);
    let live = table.live().await;
    assert!(live.iter().map(|entry| table.path(entry.file_path())).eq(published.iter().map(|segment| &segment.path)));
    assert!(live.iter().map(|entry| entry.sequence_number().unwrap()).eq(1..=150));
}

#[tokio::test]
async fn removing_a_file_of_a_large_backlog_rewrites_one_manifest() {
    let mut table = Table::new("n:long");
    table.partition_by(&["n"]);
    let segments = table.publish(0..600).await;
    table.commit([swap(&segments[599..], &[], false)]).await;
    let snapshot = table.snapshots().await.remove(1);
    let manifests = table.manifests(&snapshot).await;
    let is_new = manifests.iter().map(|manifest| manifest.added_snapshot_id == snapshot.snapshot_id());
    assert_eq!((is_new.collect(), table.live().await.len()), (vec![true, false], 599));
}
