//! Carries out the plan of a repair, a reprocessing or a removal of doubles.
//!
//! It learns which records are in the files that stay as they are, reads the plan's passes from Kafka, and then
//! rewrites the other files without the records that it replaces. The leader swaps all of that in with one event.

mod decoding;
mod pass;
mod places;
mod shortfall;
mod thinning;
mod writers;

use std::sync::Arc;

use stoplog_model::CountedSpan;
use stoplog_model::protocol::TaskAsk;
use stoplog_model::reread::{Damage, Purpose, Recount, Replacement, RereadAsk, Rereading};
use stoplog_model::segment::{Segment, TableKind};

use self::pass::PassResults;
use self::places::Held;
use self::thinning::Thinning;
use super::discard_copy;
use crate::task::Task;
use crate::task::lifecycle::Signal;

enum RereadError {
    /// Another task may do better.
    Failed(String),
    /// No task would, so the leader gives the plan up.
    Impossible(String),
}

impl From<String> for RereadError {
    fn from(error: String) -> Self {
        Self::Failed(error)
    }
}

impl Task {
    pub(in crate::task) async fn reread(self: &Arc<Self>, duty: &Rereading) -> Result<Signal, String> {
        let joined = self.find_joined(&duty.lost).await?;
        let mut duty = duty.clone();
        for file in &mut duty.lost {
            file.partition = *joined.get(&file.path).unwrap_or(&file.partition);
        }
        let ask = match self.make_replacement(&Arc::new(duty)).await {
            Ok(replacement) => RereadAsk::Finished(Replacement { joined, ..replacement }),
            Err(RereadError::Impossible(error)) => RereadAsk::Impossible(error),
            Err(RereadError::Failed(error)) => return Err(error),
        };
        self.submit_output(TaskAsk::Reread(ask)).await
    }

    /// The leader ends the task, and plans further jobs without the file. Format 1 cannot say so.
    pub(in crate::task) async fn report_damage(&self, segment: &Segment, damage: Damage) -> Result<(), String> {
        if self.worker.link.has_format_2() {
            self.ask_leader(TaskAsk::Reread(RereadAsk::Damaged { path: segment.path.clone(), damage })).await?;
        }
        Ok(())
    }

    async fn make_replacement(self: &Arc<Self>, duty: &Arc<Rereading>) -> Result<Replacement, RereadError> {
        let plan = &duty.plan;
        let held = Arc::new(self.find_held(duty).await?);
        let mut results = PassResults::default();
        for pass in 0..plan.passes.len() {
            results = self.run_pass(duty, pass, &held, results).await?;
        }
        self.check_topic_ids(duty).await?;
        let mut replacement = Replacement::default();
        if plan.purpose == Purpose::Repair {
            let gaps = shortfall::gaps(duty, &results, &self.assignment().spec.name);
            replacement.gaps = gaps.map_err(RereadError::Impossible)?;
            replacement.removed = plan.lost.clone();
        } else {
            let thinning = Thinning::new(plan.clone(), held, results.read);
            let removed = self.thin_files(duty, thinning, &mut replacement).await?;
            for (at, (stretch, was)) in plan.scope.iter().zip(removed).enumerate() {
                let nothing = CountedSpan { end: was.end, ..CountedSpan::empty_at(was.start) };
                let now = results.counts.get(at).copied().unwrap_or(nothing);
                replacement.recounts.push(Recount { lane: stretch.lane.clone(), was, now });
            }
        }
        Ok(Replacement { segments: results.segments, dead_letters: results.dead_letters, ..replacement })
    }

    /// Reads the files that stay as they are, one at a time, which bounds the disk that it needs.
    async fn find_held(self: &Arc<Self>, duty: &Rereading) -> Result<Held, String> {
        let mut held = Held::default();
        for segment in &duty.beside {
            let kind = TableKind::of(&segment.path);
            let copy = self.download(std::slice::from_ref(segment)).await?.remove(0);
            let plan = duty.plan.clone();
            let add = move |task: &Task| {
                task.visit_rows(&copy, kind, |row| {
                    // Doubles lie in other epochs than the scope.
                    if plan.purpose == Purpose::Deduplicate || plan.position_of(row.lane, row.offset).is_some() {
                        held.insert(kind, row);
                    }
                })?;
                discard_copy(&copy);
                Ok(held)
            };
            held = self.run_once(add).await;
        }
        Ok(held)
    }

    /// A topic that was made again looks the same to a reader.
    async fn check_topic_ids(&self, duty: &Rereading) -> Result<(), RereadError> {
        for (topic, id) in &duty.plan.topic_ids {
            if self.look_at(topic).await?.topic_id != *id {
                return Err(RereadError::Impossible(format!("the topic {topic} was deleted and made again meanwhile")));
            }
        }
        Ok(())
    }
}
