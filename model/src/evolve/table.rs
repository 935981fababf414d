//! Events about a table's schema and files.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{BrokenInvariant, Checked, require};
use crate::event::{Merge, Rescued};
use crate::schema::{Layout, Schema};
use crate::segment::{FileKind, Segment, TableChange, TableKind};
use crate::state::{Condemned, Files, StoredSegment, Table};
use crate::{CountedSpan, Partition, Record, Seq, Time};

pub(super) fn rows_in(segments: &[Segment]) -> u64 {
    segments.iter().map(|segment| segment.rows).sum()
}

impl Table {
    pub(super) fn created(id: u64, name: &str, seq: Seq) -> Self {
        let files = Files { changed: seq, ..Files::default() };
        let layouts = Arc::new(vec![Layout::default()]);
        Self { id, name: name.into(), layouts, rows: files.clone(), dead_letters: files, ..Self::default() }
    }

    pub(super) fn change_schema(&mut self, schema: &Schema, layout: &Layout, seq: Seq) -> Checked {
        let index = layout.id as usize;
        require(index <= self.layouts.len(), "layouts are numbered without a hole")?;
        if index == self.layouts.len() {
            Arc::make_mut(&mut self.layouts).push(layout.clone());
        }
        // A conversion moves them into the column.
        for conversion in schema.conversions.iter().skip(self.schema.conversions.len()) {
            self.rescued.remove(&conversion.from.name);
        }
        self.layout = layout.id;
        self.schema = Arc::new(schema.clone());
        // An outside catalog has a schema before the log does.
        if self.rows.outside.is_none() {
            self.rows.changed = seq;
        }
        Ok(())
    }

    pub(super) fn publish(
        &mut self,
        spans: &BTreeMap<Partition, CountedSpan>,
        segments: &[Segment],
        dead_letters: &[Segment],
        record: &Record,
    ) -> Checked {
        let counted = |count: fn(&CountedSpan) -> u64| spans.values().map(count).sum::<u64>();
        require(rows_in(segments) == counted(|span| span.rows), "a block's files hold its rows")?;
        require(rows_in(dead_letters) == counted(|span| span.dead_letters), "a block's files hold its dead letters")?;
        self.counts.rows += rows_in(segments);
        self.counts.dead_letters += rows_in(dead_letters);
        self.counts.filtered += counted(|span| span.filtered);
        self.counts.extra_rows += counted(|span| span.extra_rows);
        self.counts.bytes += segments.iter().map(|segment| segment.bytes).sum::<u64>();
        // A keyed table's are changes, which wait to be resolved.
        if self.keyed.is_none() {
            self.rows.replace(&[], segments, record)?;
        }
        self.dead_letters.replace(&[], dead_letters, record)
    }

    pub(super) fn compact(&mut self, kind: TableKind, merges: &[Merge], record: &Record) -> Checked {
        merges.iter().try_for_each(|merge| self.merge(kind, merge, record))?;
        self.end_finished_rewrite();
        Ok(())
    }

    fn merge(&mut self, kind: TableKind, merge: &Merge, record: &Record) -> Checked {
        let inputs = || merge.inputs.iter().filter_map(|path| self.files(kind).segments.get(path));
        let level = inputs().map(|stored| stored.level).max().unwrap_or(0).saturating_add(1);
        let rows: u64 = inputs().map(|stored| self.live_rows_in(&stored.segment)).sum();
        let removed = self.remove_files(kind, &merge.inputs)?;
        require(rows == merge.output.rows, "a merged file holds the rows of its inputs")?;
        self.files_mut(kind).add(
            TableChange { added: vec![merge.output.clone()], removed, same_rows: true },
            level,
            record,
        )
    }

    /// Takes files out of either table, and returns them with any position deletes of theirs.
    pub(super) fn remove_files(&mut self, kind: TableKind, paths: &[String]) -> Checked<Vec<Segment>> {
        match kind {
            TableKind::Rows => self.remove_rows(paths),
            TableKind::DeadLetters => self.dead_letters.remove(paths),
        }
    }

    /// A rewrite or a retry is over once none of the files that it was asked for is left.
    pub(super) fn end_finished_requests(&mut self) {
        self.end_finished_rewrite();
        self.end_finished_retry();
    }

    fn end_finished_rewrite(&mut self) {
        if TableKind::ALL.into_iter().all(|kind| self.to_rewrite(kind).next().is_none()) {
            self.rewrite_through = None;
        }
    }

    fn end_finished_retry(&mut self) {
        let is_waiting = |through: &Seq| self.dead_letters.segments.values().any(|stored| stored.seq <= *through);
        self.retry_through = self.retry_through.filter(is_waiting);
    }

    pub(super) fn count_rescued(&mut self, rescued: &Rescued, time: Time) {
        for (column, values) in rescued {
            self.last_rescued = Some(time);
            let total = self.rescued.entry(column.clone()).or_default();
            *total = total.saturating_add(*values);
        }
    }

    pub(super) fn forget_completeness(&mut self) {
        self.rows.complete_through = None;
        self.dead_letters.complete_through = None;
    }

    pub(super) fn retry(
        &mut self,
        inputs: &[String],
        segments: &[Segment],
        dead_letters: &[Segment],
        record: &Record,
    ) -> Checked {
        self.counts.rows += rows_in(segments);
        self.rows.replace(&[], segments, record)?;
        self.dead_letters.replace(inputs, dead_letters, record)?;
        self.end_finished_retry();
        Ok(())
    }

    /// Counts the dead letters that a retry has turned into these rows, or filtered.
    pub(super) fn count_repaired(&mut self, segments: &[Segment], filtered: u64, extra_rows: u64) -> Checked {
        require(extra_rows <= rows_in(segments), "a retry's extra rows are in its files")?;
        self.counts.repaired += rows_in(segments) - extra_rows + filtered;
        self.counts.filtered += filtered;
        self.counts.extra_rows += extra_rows;
        Ok(())
    }

    pub(super) fn expire(&mut self, paths: &[String], record: &Record) -> Checked {
        self.counts.expired += rows_in(&self.rows.current(paths).unwrap_or_default());
        self.rows.replace(paths, &[], record)
    }

    pub(super) fn condemn(&mut self, paths: &[String], record: &Record) -> Checked {
        for path in paths {
            let is_in_use = self.rows.segments.contains_key(path) || self.dead_letters.segments.contains_key(path);
            require(!is_in_use, "a file in use is never condemned")?;
            self.condemned.insert(path.clone(), Condemned { seq: record.seq, time: record.time });
        }
        Ok(())
    }

    pub(super) fn forget_deleted(&mut self, through: Seq) {
        let all = std::mem::take(&mut self.condemned);
        self.condemned = all.into_iter().filter(|(_, condemned)| condemned.seq > through).collect();
    }
}

impl Files {
    pub(super) fn project(&mut self, version: u64, metadata: &str, through: Seq) -> Checked {
        require(version > self.version && through >= self.projected, "a projection only moves on")?;
        self.forget_changes_through(through);
        self.metadata = Some(metadata.into());
        self.version = version;
        Ok(())
    }

    pub(super) fn forget_changes_through(&mut self, through: Seq) {
        while self.unprojected.front().is_some_and(|(seq, _)| *seq <= through) {
            self.unprojected.pop_front();
        }
        self.projected = through;
    }

    fn replace(&mut self, paths: &[String], added: &[Segment], record: &Record) -> Checked {
        if paths.is_empty() && added.is_empty() {
            return Ok(());
        }
        let removed = self.remove(paths)?;
        self.add(TableChange { added: added.to_vec(), removed, same_rows: false }, 0, record)
    }

    pub(super) fn remove(&mut self, paths: &[String]) -> Checked<Vec<Segment>> {
        let remove = |path: &String| self.segments.remove(path).map(|stored| stored.segment.clone());
        paths.iter().map(remove).collect::<Option<_>>().ok_or(BrokenInvariant("a file that is removed is in the table"))
    }

    /// Adds the new files of `change`, and leaves it for the projection.
    pub(super) fn add(&mut self, change: TableChange, level: u8, record: &Record) -> Checked {
        for segment in change.added.iter().filter(|segment| FileKind::of(&segment.path) == FileKind::Records) {
            let stored = StoredSegment { segment: segment.clone(), seq: record.seq, time: record.time, level };
            let former = self.segments.insert(stored);
            require(former.is_none(), "a file is added once")?;
        }
        self.unprojected.push_back((record.seq, Arc::new(change)));
        self.changed = record.seq;
        if let Some(outside) = &mut self.outside {
            outside.waiting_since.get_or_insert(record.time);
        }
        Ok(())
    }
}
