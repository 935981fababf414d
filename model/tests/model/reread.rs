//! The plans that a transcript asks for, and what its reread offers. Each is about offsets of partition 0.

use std::collections::BTreeMap;

use serde_json::Value;
use stoplog_model::command::{Command, TableCommand};
use stoplog_model::format::FORMAT;
use stoplog_model::reread::{Damage, Lane, Plan, Purpose, Recount, Replacement, RereadCommand, Rereading, Stretch};
use stoplog_model::segment::TableKind;
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{CountedSpan, Span, TaskId};

use crate::script::{play, transcripts};
use crate::world::World;

/// The paths of its files of rows, oldest first.
fn paths(supervisor: &Supervisor) -> Vec<String> {
    let mut files: Vec<_> = supervisor.table.rows.segments.values().collect();
    files.sort_by_key(|stored| stored.seq);
    files.into_iter().map(|stored| stored.segment.path.clone()).collect()
}

/// `checked missing|intact` is about the oldest file. So are `repair 0..5 [yes]` and `reprocess 0..5`.
pub fn command(state: &State, supervisor: &Supervisor, words: &[&str]) -> Command {
    let oldest = paths(supervisor)[..1].to_vec();
    let command = match words {
        ["checked", "intact"] => RereadCommand::NoteChecked { damaged: BTreeMap::new(), intact: oldest },
        ["checked", _] => {
            RereadCommand::NoteChecked { damaged: [(oldest[0].clone(), Damage::Missing)].into(), intact: Vec::new() }
        }
        [verb, offsets, rest @ ..] => {
            let (start, end) = offsets.split_once("..").expect("offsets");
            let span = Span { start: start.parse().expect("a number"), end: end.parse().expect("a number") };
            let scope = vec![Stretch { lane: Lane { topic: "t".into(), epoch: 1, partition: 0 }, span }];
            let plan = match *verb {
                "repair" => Plan { lost: oldest, accepts_loss: rest == ["yes"], scope, ..Plan::empty(Purpose::Repair) },
                _ => Plan { thinned: oldest, scope, ..Plan::empty(Purpose::Reprocess) },
            };
            let plan = Plan { specs: vec![supervisor.spec.clone()], ..plan };
            RereadCommand::Request { plan: Box::new(plan), as_of: state.head.seq }
        }
        _ => panic!("no such command: {words:?}"),
    };
    Command::Table(supervisor.name().into(), TableCommand::Reread(command))
}

/// `words` are the rows that it has read, and then `gap` or `joined` for a repair, or the rows that a reprocessing leaves.
pub fn replacement(world: &mut World, task: TaskId, duty: &Rereading, words: &[&str]) -> Replacement {
    let (plan, rows) = (&duty.plan, words[0].parse().expect("a number"));
    let segments = world.segment(task, TableKind::Rows, rows);
    if plan.purpose == Purpose::Repair {
        let gaps = if words.contains(&"gap") { plan.scope.clone() } else { Vec::new() };
        let joined =
            words.contains(&"joined").then(|| (plan.lost[0].clone(), segments[0].partition)).into_iter().collect();
        return Replacement { removed: plan.lost.clone(), segments, gaps, joined, ..Replacement::default() };
    }
    let Stretch { lane, span } = plan.scope[0].clone();
    let was = CountedSpan { start: span.start, end: span.end, rows: span.len(), ..CountedSpan::default() };
    let remnant = world.segment(task, TableKind::Rows, words[1].parse().expect("a number"));
    Replacement {
        removed: plan.thinned.clone(),
        remnants: plan.thinned.iter().cloned().zip(remnant).collect(),
        segments,
        recounts: vec![Recount { lane, was, now: CountedSpan { rows, filtered: span.len() - rows, ..was } }],
        ..Replacement::default()
    }
}

/// How many items each part of a plan or a replacement has, if any.
pub fn describe(parts: &Value) -> String {
    let count = |items: &Value| items.as_array().map(Vec::len).or(items.as_object().map(|items| items.len()));
    let counts = parts.as_object().into_iter().flatten().filter_map(|(part, items)| Some((part, count(items)?)));
    counts.filter(|(_, count)| *count > 0).map(|(part, count)| format!("{part}={count}")).collect::<Vec<_>>().join(",")
}

#[test]
fn a_file_that_is_repaired_before_its_projection_never_enters_a_snapshot() {
    let path = transcripts().into_iter().find(|path| path.ends_with("repair.txt")).unwrap();
    let world = play(&path, FORMAT).0.world;
    let table = &world.state.supervisors["edits"].table;
    assert!(!table.repairs.damaged.is_empty());
    for change in table.changes_to_project(TableKind::Rows) {
        let mut files = change.added.iter().chain(&change.removed);
        assert!(files.all(|file| !table.repairs.damaged.contains_key(&file.path)), "{change:?}");
        assert!(!change.same_rows || !change.removed.is_empty(), "{change:?}");
    }
}
