//! Tells the leader where the log differs from what the task is doing, and which fields it has found.

use stoplog_model::event::{AtEnd, PauseReason};
use stoplog_model::protocol::{Report, TaskAsk};
use stoplog_model::span::reaches;
use stoplog_model::state::Phase;

use super::desk::{Desk, Stand, reading};
use super::{Signal, Task};

impl Task {
    pub(super) async fn report_phases(&self) -> Result<Signal, String> {
        let mut last = None;
        loop {
            // The leader ignores a report that the log has overtaken. Saying it again is of use only after news.
            let unsaid = |desk: &Desk| {
                due(desk).map(|report| (report, desk.assignment.seq)).filter(|due| Some(due) != last.as_ref())
            };
            let (report, seq) = self.await_desk(unsaid).await;
            self.report(report.clone()).await?;
            last = Some((report, seq));
        }
    }

    pub(super) async fn propose_fields(&self) -> Result<Signal, String> {
        loop {
            let fields = self.await_desk(|desk| desk.proposal.clone()).await;
            self.ask(TaskAsk::Propose(fields)).await?;
            self.desk.send_modify(|desk| desk.proposal = None);
        }
    }
}

fn due(desk: &Desk) -> Option<Report> {
    let (phase, reading) = (desk.assignment.phase, reading(&desk.assignment));
    if phase == Phase::NotStarted {
        return Some(Report::Started(reading.map(|reading| reading.floor.clone()).unwrap_or_default()));
    }
    let (reading, offsets) = (reading?, &desk.position);
    let paused = |reason, obeys| {
        let recorded = phase == Phase::Paused(reason) && reading.recorded == *offsets;
        (!recorded).then(|| Report::Paused { reason, offsets: offsets.clone(), obeys })
    };
    let at_ends = reading.boundaries.last().is_some_and(|ends| reaches(offsets, ends));
    let through = desk.stand == Some(Stand::Through) && (at_ends || reading.stop);
    match reading.pause {
        _ if through && (reading.stop || reading.then == AtEnd::Finish) && !desk.blocks.is_empty() => {
            (phase != Phase::Publishing).then(|| Report::Publishing(offsets.clone()))
        }
        _ if reading.stop => None,
        Some(request) if desk.stand == Some(Stand::Paused(request)) => paused(PauseReason::Operator, Some(request)),
        Some(_) => None,
        // Only once its blocks are published, so that whoever sees the pause finds the cursor there.
        None if through && desk.blocks.is_empty() => match reading.then {
            AtEnd::Hold => paused(PauseReason::Hold, None),
            AtEnd::Pause | AtEnd::Continue => paused(PauseReason::AfterRead, None),
            AtEnd::Finish => None,
        },
        None => (phase != Phase::Reading && !at_ends).then_some(Report::Reading),
    }
}
