//! Divides the worker's memory among the tasks that are working now. A task that has no share holds no records.
//!
//! Each slot is one full share. A few small shares lie beside them, so that a short read never waits for a busy task.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus::IntGauge;
use tokio::time::Instant;

use crate::{Config, Waker};

/// The small shares together have the worker's memory divided by this, out of the quarter that full shares leave.
const SMALL_SHARES_DIVISOR: usize = 16;
const SMALL_SHARE_BYTES_MIN: usize = 1 << 20;
const SMALL_SHARE_BYTES_MAX: usize = 4 << 20;

/// How long a reader keeps its share while others wait, by whether it claimed a full one or any. The end of a turn
/// closes its files and drops what it has fetched.
const LONG_TURN: Duration = Duration::from_secs(10);
const SHORT_TURN: Duration = Duration::from_secs(3);

pub(crate) struct Shares {
    full: Arc<Queue>,
    small: Arc<Queue>,
}

/// What one share allows, in bytes. The rest of it is for uploads, for the small shares and for the process itself.
#[derive(Clone, Copy)]
pub(crate) struct MemoryBudget {
    /// For records that are fetched and not yet decoded.
    pub prefetch: usize,
    /// For the Parquet files that are being written.
    pub files: usize,
}

impl MemoryBudget {
    /// For work that fetches nothing from Kafka, and so can use all of it for files.
    pub fn total(self) -> usize {
        self.prefetch + self.files
    }
}

/// The claims on shares of one size.
struct Queue {
    shares: usize,
    bytes: usize,
    /// In the order in which they were made. The first `shares` of them are granted.
    claims: Mutex<BTreeMap<u64, Waker>>,
    waiting: IntGauge,
}

/// A place in a queue, and in time a share. Dropping it gives up either.
pub(crate) struct Claim {
    queue: Arc<Queue>,
    number: u64,
    turn: Duration,
    granted_at: Option<Instant>,
}

impl Shares {
    /// `waiting` counts the claims that are not granted.
    pub fn new(config: &Config, waiting: &IntGauge) -> Self {
        let queue =
            |shares, bytes| Arc::new(Queue { shares, bytes, claims: Mutex::default(), waiting: waiting.clone() });
        let (small_shares, small_bytes) = small_shares(config);
        Self { full: queue(config.slots as usize, config.memory_per_slot()), small: queue(small_shares, small_bytes) }
    }

    /// `wake` is called when the claim is granted, and when another begins to wait for its share.
    pub fn claim_full(&self, wake: Waker) -> Claim {
        self.full.join(self.full.claims(), LONG_TURN, wake)
    }

    /// A full share if one is free, and otherwise a small one.
    pub fn claim_any(&self, wake: Waker) -> Claim {
        let claims = self.full.claims();
        if claims.len() < self.full.shares {
            return self.full.join(claims, SHORT_TURN, wake);
        }
        drop(claims);
        self.small.join(self.small.claims(), SHORT_TURN, wake)
    }

    /// A further full share, if a quarter of them would still be free. Drop it as soon as it is contended.
    pub fn claim_spare(&self, wake: Waker) -> Option<Claim> {
        let claims = self.full.claims();
        (4 * (claims.len() + 1) <= 3 * self.full.shares).then(|| self.full.join(claims, LONG_TURN, wake))
    }

    pub fn is_small(&self, claim: &Claim) -> bool {
        Arc::ptr_eq(&claim.queue, &self.small)
    }

    pub fn has_free_full_share(&self) -> bool {
        self.full.claims().len() < self.full.shares
    }

    pub fn full_budget(&self) -> MemoryBudget {
        self.full.budget()
    }
}

/// How many there are, and the bytes of each.
pub(crate) fn small_shares(config: &Config) -> (usize, usize) {
    let slots = config.slots as usize;
    let total = config.memory_per_slot() * slots / SMALL_SHARES_DIVISOR;
    let bytes = total.clamp(SMALL_SHARE_BYTES_MIN, SMALL_SHARE_BYTES_MAX);
    ((total / bytes).clamp(1, slots), bytes)
}

impl Queue {
    fn claims(&self) -> MutexGuard<'_, BTreeMap<u64, Waker>> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn budget(&self) -> MemoryBudget {
        let eighth = self.bytes / 8;
        MemoryBudget { prefetch: 3 * eighth, files: 3 * eighth }
    }

    fn join(self: &Arc<Self>, mut claims: MutexGuard<'_, BTreeMap<u64, Waker>>, turn: Duration, wake: Waker) -> Claim {
        if claims.len() == self.shares {
            claims.values().for_each(|wake_holder| wake_holder());
        }
        if claims.len() >= self.shares {
            self.waiting.inc();
        }
        let number = claims.last_key_value().map_or(0, |(last, _)| last + 1);
        claims.insert(number, wake);
        Claim { queue: self.clone(), number, turn, granted_at: None }
    }
}

impl Claim {
    /// Whether it has its share. The turn begins when this first says so.
    pub fn take_up(&mut self) -> bool {
        if self.granted_at.is_none() {
            let first_waiting = self.queue.claims().keys().nth(self.queue.shares).copied();
            self.granted_at = first_waiting.is_none_or(|first| self.number < first).then(Instant::now);
        }
        self.is_taken_up()
    }

    pub fn is_taken_up(&self) -> bool {
        self.granted_at.is_some()
    }

    pub fn budget(&self) -> MemoryBudget {
        self.queue.budget()
    }

    /// Whether any claim waits for a share of this size.
    pub fn is_contended(&self) -> bool {
        self.queue.claims().len() > self.queue.shares
    }

    pub fn turn_left(&self) -> Duration {
        self.turn.saturating_sub(self.granted_at.map(|at| at.elapsed()).unwrap_or_default())
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut claims = self.queue.claims();
        if let Some((first_waiting, wake)) = claims.iter().nth(self.queue.shares) {
            if self.number < *first_waiting {
                wake();
            }
            self.queue.waiting.dec();
        }
        claims.remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn shares(slots: u32, memory: &str) -> Shares {
        let config = format!("name = 'w'\ncoordinators = ['c']\ndata_dir = 'd'\nslots = {slots}\nmemory = '{memory}'");
        let config = stoplog_config::document::read(stoplog_config::document::parse(&config).unwrap()).unwrap();
        Shares::new(&config, &IntGauge::new("waiting", "Claims.").unwrap())
    }

    fn counting_waker() -> (Waker, Arc<AtomicUsize>) {
        let count = Arc::new(AtomicUsize::new(0));
        let counted = count.clone();
        (Arc::new(move || _ = counted.fetch_add(1, Ordering::SeqCst)), count)
    }

    #[test]
    fn however_many_claim_the_budgets_fit_the_memory() {
        for (slots, mib) in [(1, 4), (1, 64), (8, 32), (8, 512), (500, 4_000)] {
            let shares = shares(slots, &format!("{mib}MiB"));
            let mut claims: Vec<_> = (0..1_000).map(|_| shares.claim_any(counting_waker().0)).collect();
            claims.retain_mut(Claim::take_up);
            let bytes: usize = claims.iter().map(|claim| claim.budget().total()).sum();
            assert!(claims.len() > slots as usize && bytes <= mib << 20, "{slots} slots, {mib} MiB: {bytes}");
        }
    }

    #[test]
    fn spare_shares_leave_a_quarter_free() {
        let shares = shares(8, "512MiB");
        let _own = shares.claim_full(counting_waker().0);
        let spares: Vec<_> = std::iter::from_fn(|| shares.claim_spare(counting_waker().0)).collect();
        assert_eq!(spares.len(), 5);
        assert!(shares.has_free_full_share() && !spares[0].is_contended());
    }

    #[test]
    fn claims_are_granted_in_order_and_both_sides_are_woken() {
        let shares = shares(1, "64MiB");
        let [(mut first, first_woken), (second, _), (mut third, third_woken)] = [(); 3].map(|()| {
            let (wake, woken) = counting_waker();
            (shares.claim_full(wake), woken)
        });
        assert!(first.take_up() && first.is_contended() && !third.take_up());
        assert_eq!((first_woken.load(Ordering::SeqCst), shares.full.waiting.get()), (1, 2));
        assert!(shares.claim_any(counting_waker().0).take_up(), "a short read waits for no busy task");

        drop(second);
        assert!(!third.take_up());
        drop(first);
        assert!(third.take_up() && !third.is_contended());
        assert_eq!((third_woken.load(Ordering::SeqCst), shares.full.waiting.get()), (1, 0));
    }
}
