//! What a repair, a reprocessing or a removal of doubles does to the ledgers of a table and of its topics.

use stoplog_model::event::Event;
use stoplog_model::reread::{Lane, Purpose, Recount, Replacement};
use stoplog_model::segment::{FileKind, TableKind};
use stoplog_model::state::Supervisor;
use stoplog_model::{Content, CountedSpan, Offset, Seq, Span};

use super::Audit;
use super::ledger::{LaneId, Ledger, rows_in};

/// Where a ledger's records are in no file, for a cause that an event has recorded.
#[derive(Default)]
pub struct Absences {
    /// What the files of a repair that lacked records were from.
    short: Vec<(LaneId, Span)>,
    /// Its gaps, and the doubles that were removed.
    excused: Vec<(LaneId, Span)>,
    /// The records that repairs went on without.
    pub lost_records: u64,
}

impl Absences {
    pub fn may_be_short(&self, lane: LaneId, span: Span) -> bool {
        self.short.iter().any(|(other, short)| *other == lane && short.start < span.end && span.start < short.end)
    }

    pub fn excuses(&self, lane: LaneId, offset: Offset) -> bool {
        self.excused.iter().any(|(other, span)| *other == lane && span.contains(offset))
    }
}

fn id_of(lane: &Lane) -> LaneId {
    (lane.epoch, lane.partition)
}

impl Audit<'_> {
    /// `name` has the table, and the state is still that before the event.
    pub(super) fn enter_reread(&mut self, name: &str, record: &Content) -> Result<(), String> {
        let Event::RereadFinished { purpose, replacement, .. } = &record.event else { return Ok(()) };
        let owner = self.state.supervisors.get(name).cloned().ok_or("there is no such supervisor")?;
        let plan = owner.table.repairs.plan.as_ref().ok_or("nobody asked for it")?;
        let table = self.ledgers.get_mut(name).ok_or("there is no such supervisor")?;
        let lost = table.replace_files(*purpose, replacement, record.seq)?;
        if lost > 0 && !plan.accepts_loss {
            return Err(format!("it loses {lost} records, and nobody accepted that"));
        }
        for stretch in plan.scope.iter().filter(|_| lost > 0) {
            self.ledger_of(&owner, &stretch.lane)?.absences.short.push((id_of(&stretch.lane), stretch.span));
        }
        for gap in &replacement.gaps {
            self.ledger_of(&owner, &gap.lane)?.absences.excused.push((id_of(&gap.lane), gap.span));
        }
        for recount in &replacement.recounts {
            self.ledger_of(&owner, &recount.lane)?.recount(*purpose, recount)?;
        }
        Ok(())
    }

    /// That of the supervisor which read the lane's topic for `owner`.
    fn ledger_of(&mut self, owner: &Supervisor, lane: &Lane) -> Result<&mut Ledger, String> {
        let ledger = match owner.children.by_topic.get(&lane.topic) {
            Some(child) => self.deleted.get_mut(&child.id).or_else(|| self.ledgers.get_mut(&child.name)),
            None => self.ledgers.get_mut(owner.name()).filter(|_| owner.spec.source.topic == lane.topic),
        };
        ledger.ok_or_else(|| format!("the topic {:?} was never read", lane.topic))
    }
}

impl Ledger {
    /// Returns how many records a repair has lost.
    fn replace_files(&mut self, purpose: Purpose, replacement: &Replacement, seq: Seq) -> Result<u64, String> {
        let mut lost = 0;
        for kind in TableKind::ALL {
            let mut paths = replacement.removed_from(kind);
            // A keyed table's changes and deleted keys are in no ledger.
            paths.retain(|path| FileKind::of(path) == FileKind::Records);
            let (removed, added) = (self.remove_files(kind, &paths, seq)?, replacement.added_to(kind));
            let count =
                |span: CountedSpan| u128::from(if kind == TableKind::Rows { span.rows } else { span.dead_letters });
            let was: u128 = replacement.recounts.iter().map(|recount| count(recount.was)).sum();
            let now: u128 = replacement.recounts.iter().map(|recount| count(recount.now)).sum();
            let due = removed.checked_sub(was).ok_or("it counts more records than its files held")? + now;
            let lacking = if purpose == Purpose::Repair { due.saturating_sub(rows_in(&added)) } else { 0 };
            self.add_files(kind, &added, due - lacking, seq)?;
            lost += u64::try_from(lacking).unwrap_or(u64::MAX);
        }
        self.absences.lost_records += lost;
        Ok(lost)
    }

    /// The log does not say how a run's counts part at an offset, so the runs that a recount touches become one.
    fn recount(&mut self, purpose: Purpose, Recount { lane, was, now }: &Recount) -> Result<(), String> {
        let (id, span) = (id_of(lane), now.span());
        let unpublished = || format!("offsets {span} of partition {} were not all published", lane.partition);
        let lane = self.lanes.get_mut(&id).ok_or_else(unpublished)?;
        let (first, last) = lane.find(span.start).zip(lane.find(span.end - 1)).ok_or_else(unpublished)?;
        let touched = lane.runs.get(first..=last).filter(|runs| !runs.is_empty()).ok_or_else(unpublished)?;
        let mut joined = touched[0];
        for next in &touched[1..] {
            if next.counted.start != joined.counted.end {
                return Err(unpublished());
            }
            joined.extend_over(next);
            if next.reading != joined.reading {
                self.readings.add_candidate(next.reading);
            }
        }
        joined.counted = recounted(joined.counted, *was, *now);
        lane.runs.splice(first..=last, [joined]);
        match purpose {
            Purpose::Deduplicate => self.absences.excused.push((id, span)),
            Purpose::Reprocess | Purpose::Repair => self.readings.add_retry(None),
        }
        Ok(())
    }
}

/// Tombstones and filtered records were in no file, so their counts become bounds.
fn recounted(mut counted: CountedSpan, was: CountedSpan, now: CountedSpan) -> CountedSpan {
    counted.add_counts(now);
    // A retry makes rows of dead letters, and leaves a run's counts as they were published.
    let retried = was.records_with_rows().saturating_sub(counted.records_with_rows());
    let records = counted.records_with_rows().saturating_sub(was.records_with_rows());
    counted.extra_rows = counted.extra_rows.saturating_sub(was.extra_rows);
    counted.rows = records + counted.extra_rows;
    counted.dead_letters = counted.dead_letters.saturating_sub(was.dead_letters + retried);
    counted
}
