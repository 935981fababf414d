//! Holds a task to `max_rows_per_second`, and has it publish on time although it reads slowly.

use std::time::Duration;

use tokio::time::Instant;

/// The longest that a limited task saves up for, and so the size of its bursts.
const BURST: Duration = Duration::from_millis(100);
const BURST_RECORDS_MIN: f64 = 2.0;

/// A task that has used its allowance sleeps until it has earned a burst divided by this, or one record.
const SLEEPS_PER_BURST: f64 = 10.0;

/// A limited task seals short of a boundary no more often than this.
const SEAL_INTERVAL_MIN: Duration = Duration::from_secs(10);

/// A token bucket of records.
pub(super) struct RateLimit {
    /// None if there is no limit.
    records_per_second: Option<f64>,
    available: f64,
    refilled_at: Instant,
}

pub(super) enum Allowance {
    /// This many may be read now.
    Records(usize),
    NoneFor(Duration),
}

impl RateLimit {
    pub fn new(records_per_second: Option<u64>) -> Self {
        let records_per_second = records_per_second.map(|rate| rate as f64);
        Self { records_per_second, available: 0.0, refilled_at: Instant::now() }
    }

    pub fn allowance(&mut self) -> Allowance {
        let Some(rate) = self.records_per_second else { return Allowance::Records(usize::MAX) };
        let burst = (rate * BURST.as_secs_f64()).max(BURST_RECORDS_MIN);
        self.refill(rate, burst);
        if self.available >= 1.0 {
            return Allowance::Records(self.available as usize);
        }
        let records_to_earn = (burst / SLEEPS_PER_BURST).max(1.0);
        Allowance::NoneFor(Duration::from_secs_f64(records_to_earn / rate))
    }

    /// Lets the task make up for time in which it was kept from reading.
    pub fn credit(&mut self, waited: Duration) {
        self.available += self.records_per_second.unwrap_or_default() * waited.as_secs_f64();
    }

    pub fn is_at_most(&self, records_per_second: f64) -> bool {
        self.records_per_second.is_some_and(|rate| rate <= records_per_second)
    }

    pub fn spend(&mut self, records: usize) {
        self.available -= records as f64;
    }

    fn refill(&mut self, rate: f64, burst: f64) {
        let now = Instant::now();
        let earned = (now - self.refilled_at).as_secs_f64() * rate;
        self.available = (self.available + earned).min(burst.max(self.available));
        self.refilled_at = now;
    }
}

/// A boundary can be hours away for a limited task, so it also seals a block whose first record has waited too long.
pub(super) struct SealTimer {
    /// None if the task has no limit, and so needs no timer.
    interval: Option<Duration>,
    started_at: Option<Instant>,
}

impl SealTimer {
    pub fn new(records_per_second: Option<u64>, publish_every: Duration) -> Self {
        let interval = records_per_second.map(|_| publish_every.max(SEAL_INTERVAL_MIN));
        Self { interval, started_at: None }
    }

    /// Starts the timer at a block's first records. After later ones, says whether it is time to seal.
    pub fn start_or_check(&mut self) -> bool {
        let Some(interval) = self.interval else { return false };
        let started_at = self.started_at.get_or_insert_with(Instant::now);
        started_at.elapsed() > interval
    }

    pub fn reset(&mut self) {
        self.started_at = None;
    }
}
