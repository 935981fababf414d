//! Follows the topic itself: its start, its identity, new partitions, the spec's stop, and records that expired.

use crate::decide::Decision;
use crate::event::{Event, Flow, GapCause, HaltCause};
use crate::observation::Observation;
use crate::span::Landmarks;
use crate::spec::{OnDataLoss, Position};
use crate::{Offsets, Span};

pub(super) fn follow(decision: &mut Decision, name: &str, seen: &Observation) {
    let supervisor = decision.supervisor(name);
    let (source, low) = (&supervisor.spec.source, seen.marks(|marks| marks.low));
    if supervisor.is_halted() || low.is_empty() {
        return;
    }
    if seen.is_recreated(&supervisor) {
        let error = format!(
            "the topic {} was deleted and recreated (its id was {} and is {}), so the offsets mean nothing now; \
             read the new one with `stoplog supervisor reset {name} --to earliest --reason \"...\" --yes`",
            source.topic, supervisor.source.topic_id, seen.topic_id
        );
        return decision.halt(name, HaltCause::TopicRecreated, &error);
    }
    if supervisor.source.epoch == 0 {
        let start = seen.resolve(&source.start, low.clone());
        let start = start.filter(|start| seen.unavailable.is_empty() && start.keys().eq(low.keys()));
        let Some(start) = start else { return };
        let reason = "the spec's `start`".into();
        decision.emit(
            name,
            Event::EpochOpened {
                epoch: 1,
                topic_id: seen.topic_id.clone(),
                start,
                reason,
                landmarks: Landmarks::new(),
            },
        );
    } else {
        // From 0, not from the low watermark: what expired before the partition was noticed is a loss too.
        let new = low.keys().filter(|partition| !supervisor.source.cursor.contains_key(partition));
        let start: Offsets = new.map(|partition| (*partition, 0)).collect();
        if !start.is_empty() {
            decision.emit(name, Event::PartitionsAdded { start });
        }
    }
    if let (None, Some(stop)) = (&supervisor.source.stop, &source.stop) {
        resolve_stop(decision, name, stop, seen);
    }
    if supervisor.is_active() {
        Flow::ALL.iter().for_each(|flow| handle_loss(decision, name, *flow, seen));
    }
}

fn resolve_stop(decision: &mut Decision, name: &str, stop: &Position, seen: &Observation) {
    if let Some(offsets) = seen.resolve(stop, seen.marks(|marks| marks.stable))
        && seen.unavailable.is_empty()
        && offsets.keys().eq(seen.partitions.keys())
    {
        decision.emit(name, Event::StopResolved { offsets });
    }
}

/// A running task may already hold what Kafka has since dropped, so only partitions without one are judged.
fn handle_loss(decision: &mut Decision, name: &str, flow: Flow, seen: &Observation) {
    for (partition, marks) in &seen.partitions {
        let supervisor = decision.supervisor(name);
        let Some(cursor) = supervisor.source.cursor_of(flow, *partition) else { continue };
        let lost = Span {
            start: cursor,
            end: supervisor.source.limit_of(flow, *partition).map_or(marks.low, |limit| limit.min(marks.low)),
        };
        let reads_it = || {
            supervisor.source.groups_of(flow).any(|group| !group.tasks.is_empty() && group.ends.contains_key(partition))
        };
        if lost.is_empty() || supervisor.source.halt.is_some() || reads_it() {
            continue;
        }
        let whose = if flow == Flow::Live { "the cursor" } else { "the backfill's cursor" };
        let problem = format!(
            "partition {partition} starts at offset {}, but {whose} is {cursor} ({} offsets expired)",
            marks.low,
            lost.len()
        );
        decision.close_groups(name, flow, &Offsets::from([(*partition, cursor)]), &problem);
        match supervisor.spec.source.on_data_loss {
            OnDataLoss::Halt => {
                let help =
                    format!("accept the loss with `stoplog supervisor reset {name} --to earliest --reason \"...\"`");
                decision.halt(name, HaltCause::DataLoss, &format!("{problem}; {help}"));
            }
            OnDataLoss::RecordGap => {
                let (partition, cause) = (*partition, GapCause::Retention);
                decision.emit(
                    name,
                    Event::GapRecorded { flow, partition, start: lost.start, end: lost.end, cause, reason: problem },
                );
                decision.complete_backfill(name);
            }
        }
    }
}
