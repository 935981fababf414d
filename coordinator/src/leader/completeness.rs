//! When the topic had which high watermarks, and so up to what time a table is complete.
//!
//! Whatever was committed before a look lies below that look's high watermarks. Once everything below them is
//! accounted for, the table is complete through the look's time. An open transaction keeps the cursor below them.

use std::collections::BTreeMap;

use stoplog_model::span::reaches;
use stoplog_model::state::Supervisor;
use stoplog_model::{Epoch, Offset, Offsets, Partition, Time};

/// With more, every other one of the older half is dropped, which only makes the answers more cautious.
const LOOKS_MAX: usize = 64;

#[derive(Default)]
pub(super) struct Timeline {
    epoch: Epoch,
    /// Oldest first. Only the first may be accounted for.
    looks: Vec<Look>,
    shown: Option<Time>,
    /// The timestamps of records that were written before the first look, by the cursor that they were read at.
    pub record_times: BTreeMap<Partition, Time>,
}

/// The high watermarks that were seen from `first` to `last`.
struct Look {
    high: Offsets,
    first: Time,
    last: Time,
}

impl Timeline {
    pub fn record(&mut self, supervisor: &Supervisor, time: Time, high: Offsets) {
        if self.epoch != supervisor.source.epoch {
            *self = Self { epoch: supervisor.source.epoch, ..Self::default() };
        }
        // A clock that was ahead has been set right.
        self.looks.retain(|look| !look.last.is_far_after(time));
        match self.looks.last_mut() {
            Some(look) if look.high == high => look.last = time,
            _ => self.looks.push(Look { high, first: time, last: time }),
        }
        let accounted = self.accounted(supervisor).unwrap_or(0);
        self.looks.drain(..accounted);
        if self.looks.len() > LOOKS_MAX {
            let mut index = 0..;
            self.looks.retain(|_| index.next().is_some_and(|index| index % 2 == 0 || index >= LOOKS_MAX / 2));
        }
    }

    /// The last look's watermarks were still the topic's at `time`.
    pub fn confirm(&mut self, time: Time) {
        if let Some(look) = self.looks.last_mut() {
            look.last = time;
        }
    }

    /// The index of the latest look that is accounted for.
    fn accounted(&self, supervisor: &Supervisor) -> Option<usize> {
        let frontier = supervisor.resolved_frontier().filter(|_| self.epoch == supervisor.source.epoch)?;
        self.looks.iter().rposition(|look| reaches(&frontier, &look.high))
    }

    pub fn complete_through(&self, supervisor: &Supervisor, now: Time) -> Option<Time> {
        self.accounted(supervisor).map(|index| self.looks[index].last).filter(|time| !time.is_far_after(now))
    }

    /// The same for a reader of the table, which stands still while the projection is behind.
    pub fn shown_through(&mut self, supervisor: &Supervisor, now: Time) -> Option<Time> {
        let is_projected = supervisor.table.rows.shows_all_rows();
        let still_true = self.shown.filter(|time| self.epoch == supervisor.source.epoch && !time.is_far_after(now));
        self.shown = still_true.max(self.complete_through(supervisor, now).filter(|_| is_projected));
        self.shown
    }

    /// The cursors that lie before every look, where only the record itself can say how old it is.
    pub fn older_than_looks(&self, supervisor: &Supervisor) -> Offsets {
        let older = |(partition, cursor): &(Partition, Offset)| {
            self.looks.first().and_then(|look| look.high.get(partition)).is_some_and(|high| cursor < high)
        };
        supervisor.source.cursor.clone().into_iter().filter(older).collect()
    }

    pub fn unread_since(&self, supervisor: &Supervisor) -> BTreeMap<Partition, Time> {
        let since = |(partition, cursor): (&Partition, &Offset)| {
            let index =
                self.looks.iter().position(|look| look.high.get(partition).is_some_and(|high| cursor < high))?;
            Some((
                *partition,
                self.record_times.get(partition).filter(|_| index == 0).copied().unwrap_or(self.looks[index].first),
            ))
        };
        supervisor.source.cursor.iter().filter_map(since).collect()
    }
}
