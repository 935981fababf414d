//! How long to wait for the store while a segment goes up or down.
//!
//! A store says nothing until it has a whole part, so at first a slow one looks like one that hangs. A request
//! therefore fails after a fixed time, which shows the trouble, and the next attempt waits twice as long.

use std::pin::pin;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use crate::error::Cause;

const FIRST_PATIENCE: Duration = Duration::from_secs(30);

/// Patience grows only to what a request would need at this rate, so that a small one never waits long.
const BYTES_PER_SECOND_MIN: u64 = 2 << 10;

const REPORT_EVERY: Duration = Duration::from_millis(100);

/// One file's way up or down, over all attempts at it.
pub struct Transfer<'a> {
    progress: Box<dyn Fn(u64) + Send + Sync + 'a>,
    /// How often patience has doubled.
    doublings: AtomicU32,
}

impl Default for Transfer<'_> {
    fn default() -> Self {
        Self::new(drop)
    }
}

impl<'a> Transfer<'a> {
    /// `progress` is given the bytes that have just moved, and 0 ten times a second while a request is within its time.
    pub fn new(progress: impl Fn(u64) + Send + Sync + 'a) -> Self {
        Self { progress: Box::new(progress), doublings: AtomicU32::new(0) }
    }

    pub(crate) fn report(&self, bytes: u64) {
        (self.progress)(bytes);
    }

    /// Waits for a request that carries `bytes`, and reports them.
    pub(crate) async fn send<T>(
        &self,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<(), Cause> {
        self.wait_for_bytes(bytes, request).await?;
        self.report(bytes);
        Ok(())
    }

    /// Waits for an answer that a slow link does not hold up.
    pub(crate) async fn wait<T>(&self, request: impl Future<Output = object_store::Result<T>>) -> Result<T, Cause> {
        self.wait_for_bytes(0, request).await
    }

    pub(crate) async fn wait_for_bytes<T>(
        &self,
        bytes: u64,
        request: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Cause> {
        let doublings = self.doublings.load(Ordering::Relaxed);
        let longest = FIRST_PATIENCE + Duration::from_secs(bytes / BYTES_PER_SECOND_MIN);
        let patience = longest.min(FIRST_PATIENCE * 2_u32.saturating_pow(doublings));
        let (mut request, started) = (pin!(request), Instant::now());
        while started.elapsed() < patience {
            match timeout(REPORT_EVERY, &mut request).await {
                Ok(answer) => return Ok(answer?),
                Err(_) => self.report(0),
            }
        }
        self.doublings.fetch_max(doublings + u32::from(patience < longest), Ordering::Relaxed);
        Err(format!("the store gave no answer within {} s; it is very slow, or hangs", patience.as_secs()).into())
    }
}
