//! Events about damaged files and rereads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::table::rows_in;
use super::{BrokenInvariant, Checked, name_in, require, table_of};
use crate::api::RereadStatus;
use crate::event::GapCause;
use crate::reread::{Damage, Plan, Purpose, Replacement, Stretch};
use crate::segment::{FileKind, TableChange, TableKind};
use crate::state::{Failures, Gap, State, Table};
use crate::{Record, Seq};

pub(super) fn finish(state: &mut State, replacement: &Replacement, record: &Record) -> Checked {
    table_of(state, record)?.replace_records(replacement, record)?;
    replacement.gaps.iter().try_for_each(|gap| record_gap(state, gap, record))
}

/// In a fan-in, it is a gap of the child that read the topic, which may have been deleted since.
fn record_gap(state: &mut State, Stretch { lane, span }: &Stretch, record: &Record) -> Checked {
    let owner = state.supervisors.get(name_in(record)?).ok_or(BrokenInvariant("an event's supervisor exists"))?;
    let child = owner.children.by_topic.get(&lane.topic);
    let (name, id) = child.map_or((owner.name().to_owned(), owner.id), |child| (child.name.clone(), child.id));
    let reader = state.deleted.get_mut(&id).or_else(|| state.supervisors.get_mut(&name));
    let reader = reader.map(Arc::make_mut).ok_or(BrokenInvariant("a gap is in a topic that was read"))?;
    Arc::make_mut(&mut reader.source).gaps.push_back(Gap {
        epoch: lane.epoch,
        partition: lane.partition,
        start: span.start,
        end: span.end,
        cause: GapCause::Lost,
        reason: format!("a damaged file held records of these offsets, and event {} went on without them", record.seq),
    });
    Ok(())
}

impl Table {
    pub(super) fn note_checked(&mut self, damaged: &BTreeMap<String, Damage>, intact: &[String]) {
        self.repairs.damaged.extend(damaged.clone());
        for path in intact {
            self.repairs.damaged.remove(path);
        }
        self.forget_former_damage();
    }

    /// A file that has left the table stays named until no projection can ask for it.
    fn forget_former_damage(&mut self) {
        let changes = self.rows.unprojected.iter().chain(&self.dead_letters.unprojected);
        let waiting: BTreeSet<_> = changes.flat_map(|(_, change)| &change.added).map(|file| &file.path).collect();
        let all = self.repairs.damaged.clone().into_iter();
        let kept = all.filter(|(path, _)| self.file(path).is_some() || waiting.contains(path)).collect();
        self.repairs.damaged = kept;
    }

    pub(super) fn request_reread(&mut self, plan: &Arc<Plan>, seq: Seq) -> Checked {
        require(self.job.is_none(), "a job ends before a reread is asked for")?;
        require(self.repairs.plan.replace(plan.clone()).is_none(), "a table has one reread at a time")?;
        self.job_failures = Failures::default();
        self.repairs.latest = Some(RereadStatus {
            purpose: plan.purpose,
            requested: seq,
            ended: None,
            error: None,
            removed_rows: 0,
            added_rows: 0,
            removed_dead_letters: 0,
            added_dead_letters: 0,
        });
        Ok(())
    }

    pub(super) fn abandon_reread(&mut self, error: &str, seq: Seq) -> Checked {
        self.job_failures = Failures::default();
        self.end_reread(seq)?.error = Some(error.into());
        Ok(())
    }

    fn end_reread(&mut self, seq: Seq) -> Checked<&mut RereadStatus> {
        let latest = self.repairs.plan.take().and(self.repairs.latest.as_mut());
        let latest = latest.ok_or(BrokenInvariant("a reread is asked for before it ends"))?;
        latest.ended = Some(seq);
        Ok(latest)
    }

    fn replace_records(&mut self, replacement: &Replacement, record: &Record) -> Checked {
        let purpose = self.end_reread(record.seq)?.purpose;
        let removed_rows = self.replace_files(TableKind::Rows, purpose, replacement, record)?;
        let removed_dead_letters = self.replace_files(TableKind::DeadLetters, purpose, replacement, record)?;
        let (added_rows, added_dead_letters) = (rows_in(&replacement.segments), rows_in(&replacement.dead_letters));

        // Each total only rises.
        self.counts.rows += added_rows.saturating_sub(removed_rows);
        self.counts.expired += removed_rows.saturating_sub(added_rows);
        self.counts.dead_letters += added_dead_letters.saturating_sub(removed_dead_letters);
        self.counts.repaired += removed_dead_letters.saturating_sub(added_dead_letters);
        for recount in &replacement.recounts {
            let still_stored = recount.now.records_with_rows() + recount.now.dead_letters;
            self.counts.filtered += recount.was.records().saturating_sub(still_stored).min(recount.now.filtered);
            self.counts.extra_rows += recount.now.extra_rows.saturating_sub(recount.was.extra_rows);
        }
        if let Some(latest) = &mut self.repairs.latest {
            (latest.removed_rows, latest.added_rows) = (removed_rows, added_rows);
            (latest.removed_dead_letters, latest.added_dead_letters) = (removed_dead_letters, added_dead_letters);
        }
        self.forget_former_damage();
        self.end_finished_requests();
        Ok(())
    }

    /// Returns how many records have left the table, apart from those that stay in remnants.
    fn replace_files(
        &mut self,
        kind: TableKind,
        purpose: Purpose,
        replacement: &Replacement,
        record: &Record,
    ) -> Checked<u64> {
        let (paths, unlisted): (Vec<_>, Vec<_>) =
            replacement.removed_from(kind).into_iter().partition(|path| FileKind::of(path) == FileKind::Records);
        unlisted.iter().for_each(|path| self.forget_unlisted_file(path));
        let held: u64 = paths.iter().filter_map(|path| self.file(path)).map(|file| self.live_rows_in(file)).sum();
        let removed = self.remove_files(kind, &paths)?;
        let (added, read) = (replacement.added_to(kind), rows_in(replacement.read_for(kind)));
        let left = held.checked_sub(rows_in(&added) - read);
        let left = left.ok_or(BrokenInvariant("a remnant holds no more than its file did"))?;
        if !added.is_empty() || !removed.is_empty() {
            let same_rows = purpose == Purpose::Repair && left == read;
            self.files_mut(kind).add(TableChange { added, removed, same_rows }, 0, record)?;
        }
        Ok(left)
    }

    /// Gives up a keyed table's file of changes or of deleted keys.
    fn forget_unlisted_file(&mut self, path: &str) {
        let Some(keyed) = &mut self.keyed else { return };
        keyed.deleted_keys.remove(path);
        for changes in keyed.changes.iter_mut() {
            Arc::make_mut(changes).segments.retain(|segment| segment.path != path);
        }
        keyed.changes.retain(|changes| !changes.segments.is_empty());
    }
}
