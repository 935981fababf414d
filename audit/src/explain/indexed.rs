//! Leads a trail through just the events that can bear on its offset, which the archive's index finds.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use stoplog_model::api::Order;
use stoplog_model::event::{Event, Work};
use stoplog_model::{GroupId, Record, Refusal, Seq, TaskId};

use super::Trail;
use crate::index::{Entry, Filter, Reader};

/// The types that a running supervisor has without end. Of these a trail is shown the block with its offset, what led to
/// that, and what replaced its files. It is shown every event of any other type.
const ROUTINE: &[&str] = &[
    "assigned",
    "breakers-changed",
    "committed",
    "compacted",
    "dead-letters-retried",
    "end-offsets-set",
    "files-condemned",
    "files-deleted",
    "files-released",
    "files-searched",
    "group-closed",
    "group-opened",
    "paused",
    "projected",
    "published",
    "publishing",
    "resolved",
    "resumed",
    "schema-changed",
    "segments-expired",
    "share-changed",
    "started",
    "stop-requested",
    "stopped",
    "tasks-scaled",
];

impl Trail {
    /// Ends as if it had followed every event up to `head`.
    pub async fn follow_index(&mut self, reader: &Reader<'_>, head: Seq) -> Result<(), Refusal> {
        let reader = &reader.remembering();
        let mut publishing = BTreeSet::new();
        for (seq, task) in self.blocks(reader, head).await? {
            publishing.insert(seq);
            publishing.extend(self.causes(reader, seq, task).await?);
        }
        let rare = Filter {
            supervisors: [self.answer.supervisor.clone(), self.table_owner.clone()].into(),
            kinds: Event::kinds().iter().copied().filter(|kind| !ROUTINE.contains(kind)).collect(),
            ..Filter::default()
        };
        let (mut walk, may_have_rare) = (reader.walk(1..=head, Order::Oldest), rare.for_entries());
        loop {
            let may_bear = |entry: &Entry| {
                may_have_rare(entry)
                    || publishing.iter().any(|seq| entry.has(*seq))
                    || self.files.keys().any(|path| entry.may_replace(path))
            };
            let Some(run) = walk.next(&may_bear).await? else { return Ok(()) };
            for record in run.records() {
                let moves_it = record.event.replaced_files().into_iter().any(|path| self.files.contains_key(path));
                if moves_it || publishing.contains(&record.seq) || rare.matches(record) {
                    self.follow(record.clone());
                }
            }
        }
    }

    /// The events that published the offset, in any epoch, each with its task.
    async fn blocks(&self, reader: &Reader<'_>, head: Seq) -> Result<Vec<(Seq, TaskId)>, Refusal> {
        let (name, partition, offset) = (&self.answer.supervisor, self.answer.partition, self.answer.offset);
        let may_have_it = |entry: &Entry| entry.may_publish(name, partition, offset);
        let (mut walk, mut blocks) = (reader.walk(1..=head, Order::Oldest), Vec::new());
        while let Some(run) = walk.next(&may_have_it).await? {
            for record in run.records().filter(|record| record.supervisor.as_ref() == Some(name)) {
                if let Event::Published { task, spans, .. } = &record.event
                    && spans.get(&partition).is_some_and(|span| span.span().contains(offset))
                {
                    blocks.push((record.seq, *task));
                }
            }
        }
        Ok(blocks)
    }

    /// The events that opened the task's group, assigned the task, and gave the group the offset to read.
    async fn causes(&self, reader: &Reader<'_>, published: Seq, task: TaskId) -> Result<Vec<Seq>, Refusal> {
        let of_task = Filter { task: Some(task), ..self.filter("assigned") };
        let assigned = reader.find(&of_task, 1..=published, Order::Newest, |_| true).await?;
        let Some((assigned, group)) = assigned.and_then(|record| Some((record.seq, group_of(&record)?))) else {
            return Ok(Vec::new());
        };
        let is_its_group = |record: &Record| group_of(record) == Some(group);
        let opened = reader.find(&self.filter("group-opened"), 1..=assigned, Order::Newest, is_its_group).await?;
        let opened = opened.map_or(assigned, |record| record.seq);

        let mut given = None;
        let note_given = |record: &Record| match &record.event {
            Event::EndOffsetsSet { offsets, .. } if is_its_group(record) => {
                if offsets.get(&self.answer.partition).is_none_or(|end| *end <= self.answer.offset) {
                    return ControlFlow::Break(());
                }
                given = Some(record.seq);
                ControlFlow::Continue(())
            }
            _ => ControlFlow::Continue(()),
        };
        reader.search(&self.filter("end-offsets-set"), opened..=published, Order::Newest, note_given).await?;
        Ok([opened, assigned].into_iter().chain(given).collect())
    }

    fn filter(&self, kind: &'static str) -> Filter {
        Filter { supervisors: [self.answer.supervisor.clone()].into(), ..Filter::of_kind(kind) }
    }
}

fn group_of(record: &Record) -> Option<GroupId> {
    match &record.event {
        Event::Assigned { work: Work::Read { group, .. }, .. }
        | Event::GroupOpened { group, .. }
        | Event::EndOffsetsSet { group, .. } => Some(*group),
        _ => None,
    }
}
