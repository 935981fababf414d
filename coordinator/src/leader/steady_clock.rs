//! The time that things expire by. A wrong clock must not destroy data.
//!
//! It starts from the log's time and advances with the time that really passes. A clock that is ahead of that may be
//! wrong, or the cluster may have been down, and nothing tells the two apart. So the clock is believed only once it has
//! stayed ahead for a while, the longer the further ahead it is. Until then expiry is late, which harms nothing.

use std::time::Duration;

use stoplog_model::state::{Leap, State};
use stoplog_model::{Period, Time};
use tokio::time::Instant;

/// A lead of up to this is believed at once.
const LEAD_TOLERATED: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct SteadyClock {
    /// A time that is believed, and when it was. None until the term's duties begin.
    anchor: Option<(Time, Instant)>,
}

impl SteadyClock {
    /// It goes on from the log's time, or from the time before a leap that is still doubted.
    pub fn after(state: &State) -> Self {
        let believed = state.leap.map_or(state.time, |leap| leap.from);
        Self { anchor: Some((believed, Instant::now())) }
    }

    /// `now` is what this node's clock says.
    pub fn read(&mut self, now: Time) -> Time {
        let Some((anchor, since)) = self.anchor else { return Time::default() };
        let expected = anchor + since.elapsed();
        let lead = now.since(expected);
        if lead > LEAD_TOLERATED && since.elapsed() < Leap::doubt(lead) {
            return expected;
        }
        // A clock that steps back leaves the anchor where it is, so that setting it right again is no leap.
        self.anchor = Some((now.max(expected), Instant::now()));
        now
    }

    pub fn warning(&mut self, now: Time) -> Option<String> {
        let lead = self.anchor.map(|_| now.since(self.read(now))).filter(|lead| *lead > Leap::LENGTH_MIN)?;
        let [lead, doubt] = [lead, Leap::doubt(lead)].map(|length| Period::seconds(length.as_secs()));
        Some(format!(
            "the leader's clock is {lead} ahead of the log; `retain` goes by it only once that has lasted {doubt}"
        ))
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    const START: Time = Time(1_767_225_600_000);
    const MINUTE: Duration = Duration::from_secs(60);
    const YEAR: Duration = Duration::from_secs(365 * 24 * 60 * 60);

    #[tokio::test(start_paused = true)]
    async fn a_leap_is_not_believed_and_the_right_time_is_again() {
        let mut clock = SteadyClock::after(&State { time: START, ..State::default() });
        advance(MINUTE).await;
        assert_eq!(clock.read(START + YEAR), START + MINUTE);
        assert!(clock.warning(START + YEAR).is_some());
        advance(MINUTE).await;
        assert_eq!(clock.read(START + 2 * MINUTE), START + 2 * MINUTE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_leap_in_the_log_is_not_believed_by_the_next_leader() {
        let leap = Some(Leap { from: START, to: START + YEAR });
        let mut clock = SteadyClock::after(&State { time: START + YEAR + MINUTE, leap, ..State::default() });
        assert_eq!(clock.read(START + YEAR + MINUTE), START);
    }

    #[tokio::test(start_paused = true)]
    async fn after_a_long_outage_the_clock_is_believed_in_the_end() {
        let (mut clock, back) = (SteadyClock::after(&State { time: START, ..State::default() }), START + 600 * MINUTE);
        assert_eq!(clock.read(back), START);
        advance(15 * MINUTE).await;
        assert_eq!(clock.read(back + 15 * MINUTE), back + 15 * MINUTE);
    }
}
