//! Holds a task's latest records to the spec's `max_bad_ratio`.

use stoplog_model::message::Message;

/// The ratio is not judged on fewer records than this.
const RECORDS_MIN: u64 = 100;

/// It is judged on up to about this many of a task's latest records.
const RECORDS_MAX: u64 = 10_000;

pub(super) struct BadRatio {
    /// None if any ratio will do.
    max_ratio: Option<f64>,
    latest: Counts,
    /// As they were before the open block.
    sealed: Counts,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    records: u64,
    bad_records: u64,
}

impl BadRatio {
    pub fn new(max_ratio: Option<f64>) -> Self {
        Self { max_ratio, latest: Counts::default(), sealed: Counts::default() }
    }

    /// Counts `records` more, which start at `first`. The error says that too many of the latest were bad.
    pub fn count(&mut self, records: u64, bad_records: u64, first: &Message) -> Result<(), String> {
        let Some(max_ratio) = self.max_ratio else { return Ok(()) };
        let latest = &mut self.latest;
        latest.records += records;
        latest.bad_records += bad_records;
        let checked = latest.check(max_ratio, first);
        // Halving keeps the ratio, and lets older records weigh less.
        if latest.records > RECORDS_MAX {
            latest.records /= 2;
            latest.bad_records /= 2;
        }
        checked
    }

    pub fn seal_block(&mut self) {
        self.sealed = self.latest;
    }

    /// Its records will be read again, if at all.
    pub fn discard_block(&mut self) {
        self.latest = self.sealed;
    }
}

impl Counts {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_that_are_read_again_count_once() {
        let (mut ratio, first) = (BadRatio::new(Some(0.01)), Message::default());
        ratio.count(8_000, 0, &first).unwrap();
        ratio.seal_block();
        ratio.count(500, 60, &first).unwrap();
        ratio.discard_block();
        ratio.count(500, 60, &first).unwrap();
        ratio.seal_block();
        assert!(ratio.count(500, 60, &first).unwrap_err().starts_with("120 of the last 9000 records"));
    }
}
