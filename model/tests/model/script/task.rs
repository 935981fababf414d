//! A script's lines about one task: what an operator tells it, and what it tells the leader.

use stoplog_model::command::{Command, TaskCommand};
use stoplog_model::protocol::{Assignment, Duty, Ending, Offer, Report, TaskAsk};
use stoplog_model::reread::{Damage, RereadAsk};
use stoplog_model::schema::Field;
use stoplog_model::segment::{FileKind, Segment, TableKind};
use stoplog_model::span::Landmark;
use stoplog_model::{Period, TaskId};

use super::{Script, offsets, parse, spans};
use crate::world::{Outcome, World};

impl Script {
    pub(super) fn run_for_task(&mut self, task: TaskId, words: &[&str]) -> Outcome {
        let world = &mut self.world;
        let (recorded, duty) = (
            world.state.tasks.get(&task).cloned(),
            Assignment::of(&world.state, task).map(|assignment| assignment.duty),
        );
        let (verb, rest, number) = (words[0], &words[2..], world.number());
        let report = |report| TaskAsk::Report { number, report };
        let mut control = |command| world.run(Command::Task(task, command));
        let ask = match (verb, rest) {
            ("pause", _) => {
                return control(TaskCommand::Pause { timeout: rest.first().map(|timeout| parse::<Period>(timeout).0) });
            }
            ("resume", _) => return control(TaskCommand::Resume),
            ("stop", _) => return control(TaskCommand::Stop { publish: rest == ["publish"] }),
            ("move", _) => return control(TaskCommand::Move { cause: "its login is refused".into() }),
            ("stall", _) => return control(TaskCommand::Stalled),
            ("set-end", [ends, mode @ ..]) => {
                let stable = world.topic.iter().map(|(partition, marks)| (*partition, marks.stable)).collect();
                return world.run(Command::Task(
                    task,
                    TaskCommand::SetEnds { ends: offsets(ends), finish: mode != ["hold"], stable },
                ));
            }
            ("start", _) => report(Report::Started(recorded.map(|task| task.offsets.clone()).unwrap_or_default())),
            ("paused", [reason, at, late @ ..]) => {
                let obeys = recorded.and_then(|task| task.pause).map(|pause| pause.since - late.len() as u64);
                report(Report::Paused {
                    reason: serde_json::from_value((*reason).into()).expect("a reason"),
                    offsets: offsets(at),
                    obeys,
                })
            }
            ("publishing", [at]) => report(Report::Publishing(offsets(at))),
            ("fail", _) => report(Report::Ended(Ending::Failed("disk full".into()))),
            ("halt", _) => report(Report::Ended(Ending::Halt("a bad record".into()))),
            ("truncated", _) => report(Report::Ended(Ending::Truncated("partition 0 was cut".into()))),
            ("truncate", [partition, offset]) => report(Report::Ended(crate::keyed::at_truncate(partition, offset))),
            ("miss", _) => report(Report::Ended(Ending::OffsetsMissing("offsets are missing".into()))),
            ("altered", _) => {
                let path = match duty {
                    Some(Duty::Compact { inputs, .. }) => inputs[0][0].path.clone(),
                    Some(Duty::Reread(duty)) => duty.thinned[0].path.clone(),
                    _ => panic!("{task} reads no such file"),
                };
                TaskAsk::Reread(RereadAsk::Damaged { path, damage: Damage::Altered })
            }
            ("impossible", _) => TaskAsk::Reread(RereadAsk::Impossible("a record does not decode".into())),
            ("propose", [name, ty]) => TaskAsk::Propose(vec![Field::inferred(name, parse(ty))]),
            ("publish", ["again"]) => TaskAsk::Publish(self.offers[&task].clone()),
            ("publish", _) => {
                let offer = offer(world, task, rest);
                self.offers.insert(task, offer.clone());
                TaskAsk::Publish(offer)
            }
            ("finish", _) => finish(world, task, duty.expect("an unfinished job"), rest),
            _ => panic!("no such command: {words:?}"),
        };
        world.ask(task, ask)
    }
}

/// The block of a `publish` line. `rest` has its spans, and words for what is special about it.
fn offer(world: &mut World, task: TaskId, rest: &[&str]) -> Offer {
    let mut offer = world.offer(task, &spans(rest), rest.contains(&"bad").into(), rest.contains(&"last"));
    if rest.contains(&"noted") {
        let landmark = Landmark { leader_epoch: Some(3), timestamp: Some(7) };
        offer.landmarks = offer.spans.keys().map(|partition| (*partition, landmark)).collect();
        offer.rescued = [("price".into(), 2)].into();
    }
    for span in offer.spans.values_mut() {
        if rest.contains(&"shaped") {
            (span.filtered, span.extra_rows) = (3, 3);
        }
        span.filtered += u64::from(rest.contains(&"overfiltered"));
    }
    if rest.contains(&"changes") {
        offer.segments = offer.segments.into_iter().map(|file| crate::keyed::named(file, FileKind::Changes)).collect();
    }
    if rest.contains(&"foreign") {
        offer.segments[0].path = "tables/other-9/data/x.parquet".into();
    }
    offer
        .segments
        .iter_mut()
        .filter(|_| rest.contains(&"old"))
        .for_each(|segment| segment.partition.until = Some(world.now));
    offer
}

/// What a job offers on a `finish` line. `rest` are the words after the task.
fn finish(world: &mut World, task: TaskId, duty: Duty, rest: &[&str]) -> TaskAsk {
    let rows = |inputs: &[Segment]| inputs.iter().map(|input| input.rows).sum::<u64>() - rest.len() as u64;
    match duty {
        Duty::Compact { table, inputs, deletes } => {
            let deleted = |inputs: &[Segment]| {
                inputs.iter().filter_map(|input| deletes.get(&input.path)).map(|file| file.rows).sum::<u64>()
            };
            let outputs = inputs.iter().flat_map(|inputs| world.segment(task, table, rows(inputs) - deleted(inputs)));
            TaskAsk::Compacted(outputs.collect())
        }
        // One of two dead letters is filtered, and the other split in three.
        Duty::Retry { .. } if rest == ["shaped"] => TaskAsk::Retried {
            segments: world.segment(task, TableKind::Rows, 3),
            dead_letters: Vec::new(),
            filtered: 1,
            extra_rows: 2,
        },
        Duty::Retry { inputs } => TaskAsk::Retried {
            segments: world.segment(task, TableKind::Rows, rows(&inputs)),
            dead_letters: Vec::new(),
            filtered: 0,
            extra_rows: 0,
        },
        Duty::Resolve(duty) => TaskAsk::Resolved(crate::keyed::resolution(world, task, &duty, rest)),
        Duty::Reread(duty) => {
            TaskAsk::Reread(RereadAsk::Finished(crate::reread::replacement(world, task, &duty, rest)))
        }
        Duty::Search(duty) => TaskAsk::Searched(crate::erase::findings(world, task, &duty, rest)),
        Duty::Read(_) => panic!("{task} is not a job"),
    }
}
