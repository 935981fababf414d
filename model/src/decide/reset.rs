//! An operator moving a supervisor's cursor.

use super::{Decision, brief};
use crate::api::Reset;
use crate::event::{Event, Flow, GapCause, HaltCause};
use crate::observation::Observation;
use crate::spec::Position;
use crate::state::{Gap, Supervisor};
use crate::{Code, Offsets, Partition, Refusal, Span};

impl Decision<'_> {
    /// Forward, the skipped spans become gaps. Backward, or onto another topic id, a new epoch opens.
    pub(super) fn reset(
        &mut self,
        name: &str,
        to: &Position,
        reason: &str,
        confirmed: bool,
        dry_run: bool,
        seen: &Observation,
    ) -> Result<Reset, Refusal> {
        let supervisor = self.supervisor(name);
        if reason.trim().is_empty() && !dry_run {
            return Err(Code::BadRequest.because("a reset needs a reason, for the audit log"));
        }
        if seen.subject != supervisor.subject() {
            return Err(Code::Conflict.because(format!("{name} changed while Kafka was asked; try again")));
        }
        let recreated = seen.is_recreated(&supervisor);
        let halt_cause = supervisor.source.halt.as_ref().map(|halt| halt.cause);
        // After a loss, `earliest` accepts the loss; it does not read the intact partitions again.
        let accepts_loss = !recreated && *to == Position::Earliest && halt_cause == Some(HaltCause::DataLoss);
        let target = target(&supervisor, to, seen, recreated, accepts_loss)?;
        let backward = target
            .iter()
            .any(|(partition, to)| supervisor.source.cursor.get(partition).is_some_and(|cursor| to < cursor));
        let truncated = halt_cause == Some(HaltCause::Truncated);
        let emptied = supervisor.table.keyed.as_ref().is_some_and(|keyed| keyed.first_epoch > supervisor.source.epoch);
        let new_epoch = recreated || backward || truncated || emptied || supervisor.source.epoch == 0;

        let gap = |flow, partition, span: Span| {
            let cause = if accepts_loss { GapCause::Retention } else { GapCause::Reset };
            let gap = Gap {
                epoch: supervisor.source.epoch,
                partition,
                start: span.start,
                end: span.end,
                cause,
                reason: brief(reason),
            };
            (!span.is_empty()).then_some((flow, gap))
        };
        let mut gaps = Vec::new();
        for (partition, owed) in supervisor.source.owed() {
            let kept_from = match seen.partitions.get(&partition) {
                _ if new_epoch => owed.end,
                Some(marks) if accepts_loss => marks.low.min(owed.end),
                _ => owed.start,
            };
            gaps.extend(gap(Flow::Backfill, partition, Span { start: owed.start, end: kept_from }));
        }
        for (partition, cursor) in supervisor.source.cursor.iter().filter(|_| !recreated) {
            gaps.extend(gap(Flow::Live, *partition, Span { start: *cursor, end: target[partition] }));
        }
        let reads_again = new_epoch && supervisor.source.epoch > 0;
        let warning = warning(&supervisor, reads_again, !gaps.is_empty());
        let reset = Reset {
            dry_run,
            epoch: supervisor.source.epoch + u32::from(new_epoch),
            from: supervisor.source.cursor.clone(),
            to: target.clone(),
            gaps: gaps.iter().map(|(_, gap)| gap.clone()).collect(),
            warning,
        };
        match &reset.warning {
            _ if dry_run => return Ok(reset),
            Some(warning) if reads_again && !confirmed => {
                return Err(Code::NeedsConfirmation.because(format!("{name}: {warning}. Confirm with --yes")));
            }
            _ => {}
        }

        self.close_all_groups(name, "its supervisor was reset");
        for (flow, Gap { partition, start, end, cause, reason, .. }) in gaps {
            self.emit(name, Event::GapRecorded { flow, partition, start, end, cause, reason });
        }
        self.complete_backfill(name);
        if new_epoch {
            let (epoch, topic_id) = (reset.epoch, seen.topic_id.clone());
            let is_left_alone = |partition: &Partition| {
                !recreated && matches!(to, Position::Offsets(named) if !named.contains_key(partition))
            };
            let mut landmarks = supervisor.source.landmarks.clone();
            landmarks.retain(|partition, _| is_left_alone(partition));
            self.emit(name, Event::EpochOpened { epoch, topic_id, start: target, reason: brief(reason), landmarks });
        }
        if supervisor.source.halt.is_some() {
            self.emit(name, Event::SupervisorResumed {});
            if supervisor.suspended {
                self.suspend(name);
            }
        }
        Ok(reset)
    }
}

fn warning(supervisor: &Supervisor, reads_again: bool, leaves_gaps: bool) -> Option<String> {
    let next_epoch = supervisor.source.epoch + 1;
    match (supervisor.spec.is_keyed(), reads_again) {
        (false, true) => Some(format!(
            "this opens epoch {next_epoch}: records that are in the table may be read again as duplicates, which `_epoch` tells apart"
        )),
        (true, true) => {
            Some(format!("this opens epoch {next_epoch}: records are read again, and replace their own rows"))
        }
        (true, false) if leaves_gaps => Some("a key whose last change is passed over keeps its earlier row".into()),
        (_, false) => None,
    }
}

fn target(
    supervisor: &Supervisor,
    to: &Position,
    seen: &Observation,
    recreated: bool,
    accepts_loss: bool,
) -> Result<Offsets, Refusal> {
    let name = supervisor.name();
    if let Position::Offsets(offsets) = to {
        offsets.iter().try_for_each(|(partition, offset)| check_offset(name, *partition, *offset, seen))?;
    }
    let fresh = recreated || supervisor.source.epoch == 0;
    let stays = if fresh { seen.marks(|marks| marks.low) } else { supervisor.source.cursor.clone() };
    let mut target =
        seen.resolve(to, stays.clone()).ok_or_else(|| Code::Internal.because("the position was not looked up"))?;
    // A partition that the supervisor has not met yet starts at its beginning, as ever.
    target.retain(|partition, _| stays.contains_key(partition));
    // The cursor may have passed the stable offset that was seen; `latest` never means backward for that.
    let never_back = accepts_loss || (*to == Position::Latest && supervisor.changed > seen.seq);
    for (partition, offset) in target.iter_mut().filter(|_| never_back && !fresh) {
        *offset = stays[partition].max(*offset);
    }
    Ok(target)
}

fn check_offset(name: &str, partition: Partition, offset: i64, seen: &Observation) -> Result<(), Refusal> {
    match seen.partitions.get(&partition) {
        None => Err(Code::ForeignPartition.because(format!("{name}: the topic has no partition {partition}"))),
        Some(marks) if !(marks.low..=marks.stable).contains(&offset) => Err(Code::EndOutOfRange.because(format!(
            "{name}: partition {partition} has offsets {} to {}, and not {offset}",
            marks.low, marks.stable
        ))),
        Some(_) => Ok(()),
    }
}
