//! Holds a task to `max_rows_per_second`.

use std::time::Duration;

use tokio::time::Instant;

/// The longest that a limited task saves up for, and so the size of its bursts.
const BURST: Duration = Duration::from_millis(100);

pub(super) struct Pace {
    per_second: Option<f64>,
    allowed: f64,
    at: Instant,
}

impl Pace {
    pub fn new(per_second: Option<u64>) -> Self {
        Self { per_second: per_second.map(|rate| rate as f64), allowed: 0.0, at: Instant::now() }
    }

    /// How many records may be read now, or else how long to wait.
    pub fn allowance(&mut self) -> Result<usize, Duration> {
        let Some(rate) = self.per_second else { return Ok(usize::MAX) };
        let (now, burst) = (Instant::now(), (rate * BURST.as_secs_f64()).max(2.0));
        self.allowed = (self.allowed + (now - self.at).as_secs_f64() * rate).min(burst);
        self.at = now;
        if self.allowed >= 1.0 {
            Ok(self.allowed as usize)
        } else {
            Err(Duration::from_secs_f64((burst / 10.0).max(1.0) / rate))
        }
    }

    pub fn spend(&mut self, records: usize) {
        self.allowed -= records as f64;
    }
}
