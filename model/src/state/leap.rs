//! A step of the log's time so long that a leader's clock may have been wrong.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;

/// A clock that is ahead is doubted for this long, or for this share of its lead: a week for a year.
const DOUBT_MIN: Duration = Duration::from_secs(15 * 60);
const LEAD_PER_DOUBT: u32 = 50;

/// Setting right a clock that said 1970 is a leap too, and must not hold up expiry for a year.
const DOUBT_MAX: Duration = Duration::from_secs(8 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leap {
    pub from: Time,
    pub to: Time,
}

impl Leap {
    /// A shorter step is taken for a quiet spell.
    pub const LENGTH_MIN: Duration = Duration::from_secs(24 * 60 * 60);

    /// How long a clock must stay `lead` ahead before it is believed.
    pub fn doubt(lead: Duration) -> Duration {
        (lead / LEAD_PER_DOUBT).clamp(DOUBT_MIN, DOUBT_MAX)
    }

    /// The leap that is still doubted once the log's time has gone from `before` to `now`.
    pub fn after_step(doubted: Option<Self>, before: Time, now: Time) -> Option<Self> {
        if now.since(before) > Self::LENGTH_MIN {
            return Some(Self { from: doubted.map_or(before, |leap| leap.from), to: now });
        }
        let is_undone = |leap: &Self| now.since(leap.from) <= Self::LENGTH_MIN;
        let is_believed = |leap: &Self| now.since(leap.to) >= Self::doubt(leap.to.since(leap.from));
        doubted.filter(|leap| !is_undone(leap) && !is_believed(leap))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time(1_767_225_600_000);
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);

    #[test]
    fn a_leap_is_doubted_until_it_is_undone_or_has_lasted() {
        let ahead = START + 365 * DAY;
        let leap = Leap::after_step(None, START, ahead);
        assert_eq!(leap, Some(Leap { from: START, to: ahead }));
        assert_eq!(Leap::after_step(leap, ahead + 6 * DAY, ahead + 7 * DAY), leap);
        assert_eq!(Leap::after_step(leap, ahead + 7 * DAY, ahead + 8 * DAY), None);
        assert_eq!(Leap::after_step(leap, ahead, START + DAY / 24), None);
        assert_eq!(Leap::after_step(None, START, START + DAY), None);
        assert_eq!(Leap::doubt(START.since(Time(0))), 8 * DAY);
    }
}
