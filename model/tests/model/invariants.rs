//! Events that do not fit the state, as a bug or a forger would make them.

use stoplog_model::event::Event;
use stoplog_model::format::FORMAT;
use stoplog_model::state::State;
use stoplog_model::{Content, Record, evolve, try_evolve};

use crate::formats::worlds;

/// Why the first event of this kind cannot happen twice in a row, after `edit` has changed the second.
fn repeated(kind: &str, edit: impl Fn(&mut Event)) -> String {
    let log =
        worlds().map(|world| world.log).find(|log| log.iter().any(|record| record.kind() == kind)).expect("a log");
    let first = log.iter().position(|record| record.kind() == kind).expect("an event");
    let mut state = State::default();
    log[..=first].iter().for_each(|record| evolve(&mut state, record));
    let mut again = Content { seq: state.head.seq + 1, ..Content::clone(&log[first]) };
    edit(&mut again.event);
    let again = Record::seal(&again, FORMAT, state.head.hash).expect("it encodes");
    try_evolve(&mut state, &again).expect_err(kind).to_string().replace("it breaks the rule that ", "")
}

#[test]
fn nothing_that_happens_once_is_applied_twice() {
    for (kind, rule) in [
        ("published", "a block is published once"),
        ("gap-recorded", "a span starts at its cursor"),
        ("stopped", "an event's task is unfinished"),
        ("assigned", "a task's id is new"),
        ("compacted", "a file that is removed is in the table"),
        ("projected", "a projection only moves on"),
        ("skipped", "a source has one backfill at a time"),
        ("supervisor-deleted", "an event's supervisor exists"),
    ] {
        assert_eq!(repeated(kind, |_| {}), rule);
    }
    let next_block = |event: &mut Event| {
        if let Event::Published { block, .. } = event {
            *block += 1;
        }
    };
    assert_eq!(repeated("published", next_block), "a span starts at its cursor");
}
