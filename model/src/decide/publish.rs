//! Judges a block. This is the one place where records enter a table, and the rules that keep them from
//! entering twice.

use std::collections::BTreeSet;

use super::Decision;
use super::keyed::check_kind;
use crate::event::{Event, Flow};
use crate::protocol::{Offer, SEGMENTS_PER_PUBLISH_MAX, Verdict};
use crate::segment::{FileKind, Segment, TableKind, Writer};
use crate::spec::ITEMS_MAX;
use crate::state::{Table, Task};
use crate::{Code, CountedSpan, Refusal, TaskId};

/// Beyond what a decoder counts for one block, and beyond the dotted name of the deepest column.
const RESCUED_COLUMNS_MAX: usize = 256;
const COLUMN_BYTES_MAX: usize = 8 << 10;

pub(super) fn invalid(problem: impl Into<String>) -> Refusal {
    Code::InvalidBlock.because(problem)
}

pub(super) fn rows_in(segments: &[Segment]) -> u128 {
    segments.iter().map(|segment| u128::from(segment.rows)).sum()
}

/// How many records gave these rows.
pub(super) fn records_with_rows(rows: u128, extra_rows: u64) -> Result<u128, Refusal> {
    let records = rows.checked_sub(extra_rows.into()).filter(|records| rows <= records * ITEMS_MAX as u128);
    records.ok_or_else(|| invalid("there are more rows than their records can be split into"))
}

impl Decision<'_> {
    pub(super) fn publish(&mut self, id: TaskId, offer: &Offer) -> Result<Verdict, Refusal> {
        if offer.number <= self.state.task(id)?.last_block {
            return Ok(Verdict::AlreadyYours);
        }
        let task = self.state.live_task(id)?.clone();
        let name = &task.supervisor;
        let source = self.source(name);
        let group = self.state.group_of(&task).ok_or_else(|| invalid("the task reads no partitions"))?.clone();
        if !offer.spans.keys().eq(group.ends.keys()) {
            return Err(invalid("the block's partitions are not its group's"));
        }
        if offer.spans.values().any(|span| span.end < span.start || span.records() > span.span().len()) {
            return Err(invalid("a span has more records than offsets"));
        }
        for span in offer.spans.values() {
            records_with_rows(span.rows.into(), span.extra_rows)?;
        }
        let counted = |count: fn(&CountedSpan) -> u64| offer.spans.values().map(count).map(u128::from).sum::<u128>();
        if rows_in(&offer.segments) != counted(|span| span.rows)
            || rows_in(&offer.dead_letters) != counted(|span| span.dead_letters)
        {
            return Err(invalid("the block's files do not hold the records that its spans count"));
        }
        if source.has_predecessors(&group) {
            return Ok(Verdict::Wait);
        }
        let fits = |(partition, span): (&_, &CountedSpan)| {
            source.cursor_of(group.flow, *partition) == Some(span.start) && span.end <= group.ends[partition]
        };
        if !offer.spans.iter().all(fits) {
            return Ok(Verdict::Rewind);
        }
        self.check_files(&self.table(name), &task, TableKind::Rows, &offer.segments)?;
        self.check_files(&self.table(name), &task, TableKind::DeadLetters, &offer.dead_letters)?;
        check_kind(
            if self.table(name).keyed.is_some() { FileKind::Changes } else { FileKind::Records },
            &offer.segments,
        )?;

        let mut spans = offer.spans.clone();
        spans.retain(|_, span| span.start < span.end);
        if !spans.is_empty() {
            let mut landmarks = offer.landmarks.clone();
            landmarks.retain(|partition, _| group.flow == Flow::Live && spans.contains_key(partition));
            let mut rescued = offer.rescued.clone();
            rescued.retain(|column, _| !self.table(name).has_declared_copy(column));
            if rescued.len() > RESCUED_COLUMNS_MAX || rescued.keys().any(|column| column.len() > COLUMN_BYTES_MAX) {
                return Err(invalid("the block counts rescued values for more columns than a table has"));
            }
            let published = Event::Published {
                task: id,
                block: offer.number,
                flow: group.flow,
                spans,
                segments: offer.segments.clone(),
                dead_letters: offer.dead_letters.clone(),
                landmarks,
                rescued,
            };
            self.emit(name, published);
        }
        if offer.last && task.stop_requested {
            self.close_group(name, group.id, Some(id), task.reason.as_deref().unwrap_or_default());
        }
        self.settle(name, group.id);
        Ok(Verdict::Accepted)
    }

    /// A task may bring only new files under its own prefix.
    pub(super) fn check_files(
        &self,
        table: &Table,
        task: &Task,
        kind: TableKind,
        files: &[Segment],
    ) -> Result<(), Refusal> {
        if files.len() > SEGMENTS_PER_PUBLISH_MAX {
            return Err(invalid(format!("there are more than {SEGMENTS_PER_PUBLISH_MAX} files")));
        }
        let prefix = Writer::Task(self.state.cluster.unwrap_or_default(), task.id).prefix(&table.directory(kind));
        let layouts = if kind == TableKind::Rows { table.layouts.len() } else { 1 };
        let mut seen = BTreeSet::new();
        for Segment { path, rows, partition, .. } in files {
            if path.strip_prefix(&prefix).is_none_or(|rest| rest.contains('/')) {
                return Err(invalid(format!("{path:?} is not under the task's own prefix")));
            }
            if !seen.insert(path) || table.files(kind).segments.contains_key(path) {
                return Err(invalid(format!("{path:?} is in the table already")));
            }
            if *rows == 0 || !(0..layouts as i32).contains(&partition.layout) {
                return Err(invalid(format!("{path:?} is empty, or partitioned in a way that the table never was")));
            }
        }
        Ok(())
    }
}
