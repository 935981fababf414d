//! Finds how far a busy task may [read ahead](super::reader) between two boundaries.
//!
//! The leader's next ends are what Kafka has at the next publishing interval. What Kafka has a little earlier lies within
//! them, so reading that far is seldom wasted.

use std::time::Duration;

use stoplog_model::Offsets;
use stoplog_model::event::{AtEnd, Flow};
use stoplog_model::state::CHANGES_PER_RESOLUTION;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Task;
use super::reader::offsets_between;
use super::status::{AheadLimit, Status, floor_of, reading_of};

/// Ends reach a task some time after the leader has chosen them, so the last look is this long before the next are due.
const MARGIN_MIN: Duration = Duration::from_millis(200);
const MARGIN_DIVISOR: u32 = 5;

const LOOKS_PER_INTERVAL: u32 = 3;

/// The leader may put the next ends no further than this.
const AHEAD_OFFSETS_MAX: i64 = CHANGES_PER_RESOLUTION as i64;

impl Task {
    /// Never returns.
    pub(super) async fn look_ahead(&self) {
        let mut ends = floor_of(&self.assignment());
        loop {
            let newer = self.status.wait_for(|status| other_ends(status, &ends)).await;
            let is_busy = offsets_between(&ends, &newer).unsigned_abs() >= self.worker.config.read_ahead_min;
            ends = newer;
            if is_busy && self.is_live_and_unlimited() {
                tokio::select! {
                    biased;
                    _ = self.status.wait_for(|status| other_ends(status, &ends)) => {}
                    () = self.look_during_interval(&ends) => {}
                }
            }
        }
    }

    fn is_live_and_unlimited(&self) -> bool {
        let assignment = self.assignment();
        let is_live = reading_of(&assignment).is_some_and(|read| read.flow == Flow::Live && read.then == AtEnd::Pause);
        is_live && assignment.spec.rate_limit(Flow::Live).is_none()
    }

    /// A look that fails or is slow only leaves more to read once the next ends have come.
    async fn look_during_interval(&self, ends: &Offsets) {
        let (began, interval) = (Instant::now(), self.assignment().spec.tasks.publish_every.0);
        let margin = MARGIN_MIN.max(interval / MARGIN_DIVISOR);
        let (Some(usable), Ok(topic)) = (interval.checked_sub(margin), self.topic()) else { return };
        for look in 1..=LOOKS_PER_INTERVAL {
            sleep_until(began + usable / LOOKS_PER_INTERVAL * look).await;
            let deadline = began + usable + margin / 2;
            let Ok(Ok(seen)) = timeout_at(deadline, self.worker.parts.kafka.look(&topic)).await else { return };
            let stable =
                |partition, end: i64| seen.partitions.get(partition).map_or(end, |marks| marks.stable.max(end));
            let to = ends.iter().map(|(partition, end)| (*partition, stable(partition, *end))).collect();
            if offsets_between(ends, &to) > AHEAD_OFFSETS_MAX {
                return;
            }
            self.status.allow_reading_ahead(AheadLimit { past: ends.clone(), to });
        }
    }
}

/// The task's furthest ends, unless they are `known`.
fn other_ends(status: &Status, known: &Offsets) -> Option<Offsets> {
    reading_of(&status.assignment)?.boundaries.last().filter(|ends| *ends != known).cloned()
}
