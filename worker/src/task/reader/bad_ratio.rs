//! Holds a task's latest records to the spec's `max_bad_ratio`.

use stoplog_model::message::Message;

/// The ratio is not judged on fewer records than this.
const RECORDS_MIN: u64 = 100;

/// It is judged on up to about this many of a task's latest records.
const RECORDS_MAX: u64 = 10_000;

pub(super) struct BadRatio {
    /// None if any ratio will do.
    max_ratio: Option<f64>,
    records: u64,
    bad_records: u64,
}

impl BadRatio {
    pub fn new(max_ratio: Option<f64>) -> Self {
        Self { max_ratio, records: 0, bad_records: 0 }
    }

    /// Counts `records` more, which start at `first`. The error says that too many of the latest were bad.
    pub fn count(&mut self, records: u64, bad_records: u64, first: &Message) -> Result<(), String> {
        let Some(max_ratio) = self.max_ratio else { return Ok(()) };
        self.records += records;
        self.bad_records += bad_records;
        let checked = self.check(max_ratio, first);
        // Halving keeps the ratio, and lets older records weigh less.
        if self.records > RECORDS_MAX {
            self.records /= 2;
            self.bad_records /= 2;
        }
        checked
    }

    fn check(&self, max_ratio: f64, near: &Message) -> Result<(), String> {
        let is_exceeded = self.bad_records as f64 > max_ratio * self.records as f64;
        if self.records < RECORDS_MIN || !is_exceeded {
            return Ok(());
        }
        Err(format!(
            "{} of the last {} records do not decode, near partition {}, offset {}, which is more than \
             `max_bad_ratio = {max_ratio}`; `stoplog preview` shows why. Fix the spec, or raise the ratio",
            self.bad_records, self.records, near.partition, near.offset
        ))
    }
}
