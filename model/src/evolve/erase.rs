//! Events about an erase or a discard.

use std::sync::Arc;

use super::{BrokenInvariant, Checked, require, supervisor_of, table_of};
use crate::erase::{Bookmark, Covers, EraseState, Findings, Receipt, Removal, Removed, Scrub, Target};
use crate::event::HaltCause;
use crate::segment::{FileKind, TableChange, TableKind};
use crate::state::{Ended, Erase, Failures, Stage, State, StoredSegment, Table};
use crate::{Epoch, Offsets, Record, Seq, TaskId};

const ENDED_MAX: usize = 100;

const UNKNOWN: BrokenInvariant = BrokenInvariant("an event's erase is unfinished");

/// Comes before the source takes the new epoch. Without topic ids, nothing says that it is still the same topic.
pub(super) fn note_reread(
    state: &mut State,
    epoch: Epoch,
    topic_id: &str,
    start: &Offsets,
    record: &Record,
) -> Checked {
    let format = state.format;
    let supervisor = supervisor_of(state, record)?;
    let (source, topic) = (&supervisor.source, supervisor.spec.source.topic.clone());
    if format < 2 || topic_id.is_empty() || source.topic_id != topic_id {
        return Ok(());
    }
    let is_truncated = source.halt.as_ref().is_some_and(|halt| halt.cause == HaltCause::Truncated);
    let limits = if is_truncated { start.clone() } else { Offsets::new() };
    table_of(state, record)?.erasing.rereads.0.entry(topic).or_default().insert(epoch, limits);
    Ok(())
}

pub(super) fn settle(state: &mut State, id: Seq, record: &Record) -> Checked {
    let table = table_of(state, record)?;
    let erase = table.erase_mut(id)?;
    let Stage::Searched(last_task) = erase.stage else {
        return Err(BrokenInvariant("an erase settles after its search"));
    };
    erase.stage = Stage::Settled(record.seq);
    table.erasing.settled = record.seq;
    for kind in TableKind::ALL {
        let files = table.files_mut(kind);
        if files.outside.is_none() {
            files.changed = record.seq;
        }
    }
    let scrub = Scrub { table: table.id, last_task };
    let of_others = state.scrubs.iter().filter(|(_, other)| other.table != scrub.table);
    state.scrubs = of_others.map(|(seq, other)| (*seq, *other)).chain([(record.seq, scrub)]).collect();
    Ok(())
}

impl Table {
    pub(super) fn erase_mut(&mut self, id: Seq) -> Checked<&mut Erase> {
        self.erasing.unfinished.get_mut(&id).map(Arc::make_mut).ok_or(UNKNOWN)
    }

    pub(super) fn request_erase(&mut self, target: &Target, covers: &Covers, record: &Record) {
        if let Target::Expired { .. } = target {
            self.erasing.expired_at = Some(record.time);
        }
        let erase = Erase {
            target: target.clone(),
            covers: covers.clone(),
            requested_at: record.time,
            key: record.request.map(|request| request.key),
            removed: Removed::default(),
            bookmark: None,
            resolved_first: record.seq,
            needs_another_pass: false,
            undecoded: <_>::default(),
            stage: Stage::Searching,
        };
        self.erasing.unfinished.insert(record.seq, Arc::new(erase));
    }

    /// `last_task` is given if the job had every file that was left to search.
    pub(super) fn take_findings(
        &mut self,
        id: Seq,
        findings: &Findings,
        bookmark: &Option<Bookmark>,
        last_task: Option<TaskId>,
        record: &Record,
    ) -> Checked {
        let mut erase = self.erase_mut(id)?.clone();
        for removal in &findings.removals {
            self.remove_matches(removal, record)?;
            self.count_removal(&mut erase, removal);
        }
        if let Some(places) = &findings.places {
            let former = self.erasing.places.replace(places.clone());
            self.condemn(&Vec::from_iter(former.map(|former| former.path)), record)?;
            erase.resolved_first = record.seq;
        }
        erase.undecoded.extend(findings.undecoded.clone());
        erase.undecoded.retain(|path, _| self.dead_letters.segments.contains_key(path));
        erase.needs_another_pass |= findings.needs_another_pass;
        erase.bookmark = bookmark.clone();
        erase.stage = Stage::Searching;
        match last_task {
            Some(_) if erase.needs_another_pass => (erase.bookmark, erase.needs_another_pass) = (None, false),
            // What it has written is searched too, with whatever was published meanwhile.
            Some(_) if !findings.removals.is_empty() && erase.request().is_some() => {}
            Some(last_task) => erase.stage = Stage::Searched(last_task),
            None => {}
        }
        *self.erase_mut(id)? = erase;
        self.end_finished_requests();
        Ok(())
    }

    fn remove_matches(&mut self, removal: &Removal, record: &Record) -> Checked {
        let Removal { input, removed, output } = removal;
        let stored = self.searchable(input).ok_or(BrokenInvariant("a file that is removed is in the table"))?;
        let (level, left) = (stored.level, output.as_ref().map_or(0, |output| output.rows));
        let is_whole = left.checked_add(*removed) == Some(self.live_rows_in(&stored.segment));
        require(is_whole, "a searched file's rows are removed or kept")?;
        let (kind, inputs) = (TableKind::of(input), std::slice::from_ref(input));
        if let Some(keyed) = self.keyed.as_mut().filter(|_| FileKind::of(input) == FileKind::DeletedKeys) {
            // It keeps its time, by which its keys are forgotten.
            let time = keyed.deleted_keys.remove(input).map_or(record.time, |stored| stored.time);
            if let Some(segment) = output.clone() {
                let path = segment.path.clone();
                keyed.deleted_keys.insert(path, Arc::new(StoredSegment { segment, seq: record.seq, time, level }));
            }
            return self.condemn(inputs, record);
        }
        let removed = self.remove_files(kind, inputs)?;
        let change = TableChange { added: Vec::from_iter(output.clone()), removed, same_rows: false };
        self.files_mut(kind).add(change, level, record)
    }

    fn count_removal(&mut self, erase: &mut Erase, Removal { input, removed, .. }: &Removal) {
        erase.removed.files += 1;
        if TableKind::of(input) == TableKind::DeadLetters {
            erase.removed.dead_letters += removed;
            self.counts.discarded += removed;
        } else if FileKind::of(input) == FileKind::Records {
            erase.removed.rows += removed;
            self.counts.erased += removed;
        }
    }

    pub(super) fn end_erase(&mut self, id: Seq, receipt: &Receipt, record: &Record) -> Checked {
        let erase = self.erasing.unfinished.remove(&id).ok_or(UNKNOWN)?;
        if receipt.outcome == EraseState::Cancelled {
            self.job_failures = Failures::default();
        }
        if !matches!(erase.target, Target::Expired { .. }) {
            let (key, requested_at) = (erase.key, erase.requested_at);
            let ended = Ended { id, key, requested_at, ended_at: record.time, receipt: receipt.clone() };
            self.erasing.ended.push_back(Arc::new(ended));
        }
        if self.erasing.ended.len() > ENDED_MAX {
            self.erasing.ended.pop_front();
        }
        Ok(())
    }
}
