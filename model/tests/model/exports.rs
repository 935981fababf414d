//! Export lines that a JSON tool has rewritten, or that someone has edited.

use serde_json::Value;
use stoplog_model::format::FORMAT;
use stoplog_model::format::export::{ImportError, import};
use stoplog_model::{Head, Record};

use crate::formats::worlds;
use crate::world::World;

/// As `jq -S` leaves it, with `1.0` spelled `1`.
fn sorted(record: &Record) -> String {
    let mut event: Value = record.to_json();
    event.sort_all_objects();
    serde_json::to_string_pretty(&event).expect("JSON").replace("1.0,", "1,")
}

/// The event that creates a supervisor with these settings, and the head before it.
fn created(format: u32, settings: &str) -> (Record, Head) {
    let mut world = World::new(format);
    world.apply("edits", settings).expect("it applies");
    (world.log[1].clone(), world.log[0].head())
}

#[test]
fn a_rewritten_line_gives_the_same_event() {
    for world in worlds() {
        for pair in world.log.windows(2) {
            assert_eq!(import(&sorted(&pair[1]), pair[0].head()).as_ref(), Ok(&pair[1]));
        }
    }
    for format in 1..=FORMAT {
        let (record, before) = created(format, "table.max_bad_ratio = 1.0");
        assert_eq!(import(&sorted(&record), before), Ok(record));
    }
}

#[test]
fn a_number_that_a_tool_has_rounded_is_not_taken_for_tampering() {
    let (record, before) = created(FORMAT, "backfill.lag_offsets = 9007199254740993");
    let rounded = sorted(&record).replace("9007199254740993", "9007199254740992");
    assert_eq!(import(&rounded, before), Err(ImportError::Rewritten(2)));
}

#[test]
fn an_edit_is_caught_even_where_the_hash_cannot_see_it() {
    for format in 1..=FORMAT {
        let (record, before) = created(format, "");
        for line in [record.export_line(), sorted(&record)] {
            let fault = |from, to| match import(&line.replacen(from, to, 1), before) {
                Err(ImportError::Fault(fault)) => fault,
                other => panic!("{from} -> {to} gave {other:?}"),
            };
            assert_eq!(fault("k:1", "k:2"), "event 2 does not match its hash: it was altered");
            assert!(fault("{", r#"{"approved":true,"#).contains("`approved`"));
            assert!(fault("{", r#"{"actor":"eve","#).contains("duplicate field `actor`"));
            assert!(fault("{", r#"{"extra":1,"extra":1,"#).contains("`extra`"));
        }
    }
}
