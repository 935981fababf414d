//! How long the next run is. What was done for the records after an irregular one is wasted, so runs shorten where those
//! are common, and are seldom tried where they are the rule.

pub const RUN_RECORDS_MIN: usize = 8;

/// The place that each record has been read to stays in the processor's first cache.
const RUN_RECORDS_MAX: usize = 128;

/// The records that are decoded one by one after even the shortest run has ended early.
const PAUSE_RECORDS: usize = 64;

pub struct Pace {
    length: usize,
    /// The records of the last run, and those of them that have become rows.
    tried: usize,
    used: usize,
    pause: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { length: RUN_RECORDS_MIN, tried: 0, used: 0, pause: 0 }
    }
}

impl Pace {
    /// None if the next record is to be decoded by itself.
    #[inline]
    pub(super) fn next_run_length(&mut self) -> Option<usize> {
        if self.tried > 0 {
            self.judge_last_run();
        }
        let is_paused = self.pause > 0;
        self.pause = self.pause.saturating_sub(1);
        (!is_paused).then_some(self.length)
    }

    fn judge_last_run(&mut self) {
        (self.length, self.pause) = match self.length {
            length if self.used == self.tried => (RUN_RECORDS_MAX.min(2 * length), 0),
            RUN_RECORDS_MIN => (RUN_RECORDS_MIN, PAUSE_RECORDS),
            length => (RUN_RECORDS_MIN.max(length / 4), 1),
        };
        self.begin_run(0);
    }

    pub(super) fn begin_run(&mut self, records: usize) {
        (self.tried, self.used) = (records, 0);
    }

    #[inline]
    pub fn count_used(&mut self, records: usize) {
        self.used += records;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 10,000 records: how many were tried in runs, and how many of those were used.
    fn work(is_regular: impl Fn(usize) -> bool) -> (usize, usize) {
        let (mut pace, mut next, mut tried, mut used) = (Pace::default(), 0, 0, 0);
        while next < 10_000 {
            let Some(length) = pace.next_run_length() else {
                next += 1;
                continue;
            };
            pace.begin_run(length);
            let regular = (next..next + length).take_while(|record| is_regular(*record)).count();
            pace.count_used(regular);
            (next, tried, used) = (next + regular, tried + length, used + regular);
        }
        (tried, used)
    }

    #[test]
    fn little_is_wasted_however_common_irregular_records_are() {
        for every in [1, 2, 7, 20, 50, 200, 1_000] {
            let (tried, used) = work(|record| record % every > 0);
            assert!(tried <= 2 * used + 1_300, "one in {every}: {used} of {tried}");
            assert!(every < 200 || used > 9_000, "one in {every}: {used}");
        }
    }
}
