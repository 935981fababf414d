//! Tells the leader where the log differs from what the task is doing, and which fields it has found.

use stoplog_model::Seq;
use stoplog_model::event::{AtEnd, PauseReason};
use stoplog_model::protocol::{Reading, Report, TaskAsk};
use stoplog_model::span::reaches;
use stoplog_model::state::Phase;

use super::Task;
use super::lifecycle::Signal;
use super::status::{ReaderState, Status, floor_of, reading_of};

/// A report, and the assignment that it corrects.
#[derive(PartialEq)]
struct DueReport {
    report: Report,
    assignment_seq: Seq,
}

impl Task {
    /// Returns only with an error.
    pub(super) async fn report_phases(&self) -> Result<Signal, String> {
        let mut last_sent = None;
        loop {
            let due = self.status.wait_for(|status| unsent_report(status, last_sent.as_ref())).await;
            self.report(due.report.clone()).await?;
            last_sent = Some(due);
        }
    }

    /// Returns only with an error.
    pub(super) async fn propose_fields(&self) -> Result<Signal, String> {
        loop {
            let fields = self.status.wait_for(|status| status.proposed_fields.clone()).await;
            self.ask_leader(TaskAsk::Propose(fields)).await?;
            self.status.finish_proposal();
        }
    }
}

/// The leader ignores a report that the log has overtaken. Sending it again is of use only under a new assignment.
fn unsent_report(status: &Status, last_sent: Option<&DueReport>) -> Option<DueReport> {
    let report = needed_report(status)?;
    let due = DueReport { report, assignment_seq: status.assignment.seq };
    (Some(&due) != last_sent).then_some(due)
}

/// The report that would bring the log up to date, if it is not.
fn needed_report(status: &Status) -> Option<Report> {
    if !status.has_started() {
        return Some(Report::Started(floor_of(&status.assignment)));
    }
    let reading = reading_of(&status.assignment)?;
    let logged_phase = status.assignment.phase;
    let at_ends = reading.boundaries.last().is_some_and(|ends| reaches(&status.position, ends));
    let done_reading = status.reader == ReaderState::AllSealed && (at_ends || reading.stop);
    let finishing = reading.stop || reading.then == AtEnd::Finish;

    if done_reading && finishing && !status.blocks.is_empty() {
        return (logged_phase != Phase::Publishing).then(|| Report::Publishing(status.position.clone()));
    }
    if reading.stop {
        return None;
    }
    if let Some(request) = reading.pause {
        if status.reader != ReaderState::Paused(request) {
            return None;
        }
        return pause_report(status, reading, PauseReason::Operator, Some(request));
    }
    // Only once its blocks are published, so that whoever sees the pause finds the cursor there.
    if done_reading && status.blocks.is_empty() {
        return match reading.then {
            AtEnd::Hold => pause_report(status, reading, PauseReason::Hold, None),
            AtEnd::Pause | AtEnd::Continue => pause_report(status, reading, PauseReason::AfterRead, None),
            AtEnd::Finish => None,
        };
    }
    (logged_phase != Phase::Reading && !at_ends).then_some(Report::Reading)
}

/// None if the log has this pause, at this position.
fn pause_report(status: &Status, reading: &Reading, reason: PauseReason, obeys: Option<Seq>) -> Option<Report> {
    let logged = status.assignment.phase == Phase::Paused(reason) && reading.recorded == status.position;
    (!logged).then(|| Report::Paused { reason, offsets: status.position.clone(), obeys })
}
