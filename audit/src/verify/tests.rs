//! Logs whose hashes are right and whose contents are wrong, as a faulty coordinator or worker would write them.

use stoplog_decode::Decoder;
use stoplog_model::event::{Event, Flow, GapCause, Merge};
use stoplog_model::message::Message;
use stoplog_model::schema::Schema;
use stoplog_model::segment::{Segment, TableKind};
use stoplog_model::spec::Spec;
use stoplog_model::{Content, CountedSpan, Hash, Offset, Span, TaskId, Time};

use super::fingerprint;
use super::holdings::Holdings;
use super::ledger::Ledger;

fn spec(columns: &str) -> Spec {
    Spec::parse(&format!("name = 't'\nsource = {{ brokers = 'b:1', topic = 't' }}\ntable.columns = [{columns}]"))
        .unwrap()
}

fn decode(spec: &Spec, schema: &Schema, offsets: &[Offset], value: &str) -> arrow_array::RecordBatch {
    let mut decoder = Decoder::new(spec, schema, 1, None).unwrap();
    for offset in offsets {
        decoder.push(&Message { offset: *offset, value: Some(value.as_bytes()), ..Message::default() });
    }
    decoder.take_rows().unwrap()
}

fn file(path: &str, rows: u64) -> Segment {
    Segment { path: path.into(), rows, bytes: 1, checksum: Hash::default(), partition: <_>::default() }
}

fn published(flow: Flow, start: Offset, end: Offset, rows: u64) -> Event {
    let spans = [(0, CountedSpan { start, end, rows, ..CountedSpan::default() })].into();
    let segments = vec![file(&format!("{flow}-{start}"), rows)];
    let (dead_letters, landmarks, rescued) = <_>::default();
    Event::Published { task: TaskId(1), block: 1, flow, spans, segments, dead_letters, landmarks, rescued }
}

fn live(start: Offset, end: Offset) -> Event {
    published(Flow::Live, start, end, end.abs_diff(start))
}

fn skipped(start: Offset, end: Offset) -> Event {
    Event::Skipped { spans: [(0, Span { start, end })].into() }
}

fn ledger(events: impl IntoIterator<Item = Event>) -> Result<Ledger, String> {
    let opened = Event::EpochOpened {
        epoch: 1,
        topic_id: String::new(),
        start: [(0, 0)].into(),
        reason: String::new(),
        landmarks: [].into(),
    };
    let mut ledger = Ledger::new(&spec("").into());
    for (event, seq) in [opened].into_iter().chain(events).zip(1..) {
        ledger.enter(
            &Content { seq, time: Time(0), actor: String::new(), request: None, supervisor: None, event },
            None,
        )?;
    }
    Ok(ledger)
}

fn fault(events: impl IntoIterator<Item = Event>) -> String {
    ledger(events).err().unwrap_or_default()
}

/// The fault in a table that holds these offsets.
fn fault_in_rows(ledger: &Ledger, offsets: &[Offset]) -> String {
    let (spec, mut holdings) = (spec(""), Holdings::default());
    let schema = Schema::default().declare(&spec).unwrap();
    let rows = decode(&spec, &schema, offsets, "{}");
    holdings
        .add(&rows, &schema, TableKind::Rows, ledger)
        .and_then(|()| holdings.check_counts(ledger))
        .err()
        .unwrap_or_default()
}

#[test]
fn spans_owed_spans_and_gaps_tile_a_partition() {
    let (cause, reason) = (GapCause::Retention, String::new());
    let gap = Event::GapRecorded { flow: Flow::Backfill, partition: 0, start: 5, end: 7, cause, reason };
    let books = ledger([live(0, 5), skipped(5, 20), live(20, 30), gap, published(Flow::Backfill, 7, 10, 3)]).unwrap();
    assert_eq!(books.describe(), "the spans tile 1 partition in 1 epoch: 18 offsets published, 10 owed, 2 in gaps");
}

#[test]
fn a_span_that_does_not_start_at_its_cursor_is_named() {
    assert_eq!(fault([live(0, 5), live(6, 9)]), "offsets 5..6 of partition 0 are passed over");
    assert_eq!(fault([live(0, 5), live(3, 9)]), "offsets 3..5 of partition 0 are accounted for twice");
    assert_eq!(
        fault([skipped(0, 5), published(Flow::Backfill, 0, 6, 6)]),
        "offsets 5..6 of partition 0 are backfilled, but were not owed"
    );
    assert_eq!(fault([skipped(0, 5), Event::BackfillCompleted {}]), "offsets 0..5 of partition 0 are still owed");
}

#[test]
fn a_compaction_may_not_lose_a_row() {
    let merges = vec![Merge { inputs: vec!["live-0".into(), "live-5".into()], output: file("merged", 8) }];
    let compacted = Event::Compacted { task: TaskId(2), table: TableKind::Rows, merges };
    assert_eq!(fault([live(0, 5), live(5, 9), compacted]), "its new files hold 8 records, and should hold 9");
}

#[test]
fn rows_must_be_those_that_the_spans_count() {
    let books = ledger([published(Flow::Live, 0, 4, 2), live(4, 6)]).unwrap();
    assert_eq!(fault_in_rows(&books, &[5, 0, 3, 4]), "");
    assert!(fault_in_rows(&books, &[0, 3, 4, 4]).ends_with("offset 4 of partition 0 in epoch 1, which is a duplicate"));
    assert!(fault_in_rows(&books, &[0, 3, 4, 6]).ends_with("which no published span covers"));
    assert!(fault_in_rows(&books, &[0, 1, 3, 4]).contains("3 rows and 0 dead letters of offsets 0..4"));
}

#[test]
fn only_spans_from_before_an_expiry_may_lack_rows() {
    let books = ledger([live(0, 2), Event::SegmentsExpired { paths: vec!["live-0".into()] }, live(2, 4)]).unwrap();
    assert_eq!(fault_in_rows(&books, &[2, 3]), "");
    assert!(fault_in_rows(&books, &[0, 3]).contains("offsets 2..4"));
}

#[test]
fn a_long_history_keeps_its_counts_in_bounded_memory() {
    let books = ledger((0..10_000).map(|n| live(n, n + 1))).unwrap();
    assert!(books.lanes[&(1, 0)].runs.len() < 2_000);
    assert_eq!(fault_in_rows(&books, &Vec::from_iter(0..10_000)), "");
}

#[test]
fn a_fingerprint_follows_the_values_and_not_the_schema() {
    let narrow = spec("{ name = 'n', type = 'int' }, { name = 'l', type = 'list<string>' }");
    let wide =
        spec("{ name = 'n', type = 'long' }, { name = 'l', type = 'list<string>' }, { name = 'new', type = 'date' }");
    let before = Schema::default().declare(&narrow).unwrap();
    let after = before.declare(&wide).unwrap();
    let print =
        |spec, schema, value| fingerprint::of_batch(&decode(spec, schema, &[0], value), TableKind::Rows).unwrap();
    let original = print(&narrow, &before, r#"{"n":1,"l":["a",null]}"#);
    assert_eq!(original, print(&wide, &after, r#"{"n":1,"l":["a",null]}"#));
    assert_ne!(original, print(&narrow, &before, r#"{"n":2,"l":["a",null]}"#));
    assert_ne!(original, print(&narrow, &before, r#"{"n":1,"l":[null,"a"]}"#));
}
