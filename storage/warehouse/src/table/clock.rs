//! Whether to believe the leader's clock, going by the times that the table already holds.
//!
//! A clock that is right reaches each expiry on time, and is never behind the table. One that is not may be wrong,
//! or may follow an outage, and nothing here can tell which. So it is doubted, and no snapshot expires by age, until
//! it has run for a whole `keep_snapshots`. By then every snapshot from before is truly that old.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use stoplog_model::Time;

/// How late or how far behind a clock may be without doubt.
pub const TOLERANCE: Duration = Duration::from_secs(60);

/// The table property that carries a doubt to the next version, whichever leader writes that.
const PROPERTY: &str = "stoplog.clock-in-doubt";

pub struct Clock(Option<Doubt>);

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Doubt {
    /// The first reading of the clock that is doubted.
    since: Time,
    /// The table's time before it.
    table_time: Time,
}

impl Clock {
    pub fn from_properties(properties: &BTreeMap<String, String>) -> Self {
        Self(properties.get(PROPERTY).and_then(|text| serde_json::from_str(text).ok()))
    }

    pub fn store_in(&self, properties: &mut BTreeMap<String, String>) {
        match self.0.and_then(|doubt| serde_json::to_string(&doubt).ok()) {
            Some(text) => properties.insert(PROPERTY.into(), text),
            None => properties.remove(PROPERTY),
        };
    }

    /// When the table is next to be projected: at the end of a doubt that holds something up, or else when `due`.
    pub fn next_look(&self, due: Option<Time>, keep: Duration) -> Option<Time> {
        let holding = self.0.filter(|doubt| due.is_some() || doubt.is_behind());
        holding.map(|doubt| doubt.since + keep).or(due)
    }

    /// Whether it is the table's time that is wrong, and not `now`, where the table lies ahead.
    pub fn proves_ahead(&mut self, table_time: Time, now: Time, keep: Duration) -> bool {
        if table_time <= now + TOLERANCE {
            // A clock that was doubted for being behind has caught up.
            self.0.take_if(|doubt| doubt.is_behind() && doubt.table_time <= now + TOLERANCE);
            return false;
        }
        let is_proved = self.0.is_some_and(|doubt| doubt.is_jump_undone(now) || doubt.is_outlasted(now, keep));
        if is_proved {
            self.0 = None;
        } else if self.0.is_none_or(|doubt| !doubt.is_behind() || !doubt.has_run_to(now, keep)) {
            self.0 = Some(Doubt { since: now, table_time });
        }
        is_proved
    }

    /// The time of the last snapshot that may expire, unless the clock is in doubt. `due` is the oldest one's expiry.
    pub fn expired_through(&mut self, due: Option<Time>, table_time: Time, now: Time, keep: Duration) -> Option<Time> {
        let is_late = now > due.unwrap_or(table_time + keep) + TOLERANCE;
        self.0 = match self.0 {
            Some(doubt) if doubt.is_outlasted(now, keep) => None,
            Some(doubt) if doubt.has_run_to(now, keep) => Some(doubt),
            _ => is_late.then_some(Doubt { since: now, table_time }),
        };
        self.0.is_none().then(|| now - keep)
    }
}

impl Doubt {
    fn is_behind(self) -> bool {
        self.since < self.table_time
    }

    /// Whether `now` can be a later reading of the doubted clock. The table is projected when the doubt is to end.
    fn has_run_to(self, now: Time, keep: Duration) -> bool {
        (self.since - TOLERANCE..=self.since + keep + TOLERANCE).contains(&now)
    }

    fn is_outlasted(self, now: Time, keep: Duration) -> bool {
        self.has_run_to(now, keep) && now >= self.since + keep
    }

    /// Whether the clock has come back to somewhere between the two ends of its jump.
    fn is_jump_undone(self, now: Time) -> bool {
        (self.table_time - TOLERANCE..self.since).contains(&now)
    }
}
