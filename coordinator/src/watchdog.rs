//! Runs the work that a node cannot do without. If any of it panics the node stops, rather than lead and do nothing.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

#[derive(Clone, Default)]
pub(crate) struct Watchdog {
    pub panicked: CancellationToken,
}

impl Watchdog {
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
        let panicked = self.panicked.clone();
        let watched =
            AssertUnwindSafe(work).catch_unwind().map(move |ended| ended.unwrap_or_else(|_| panicked.cancel()));
        AbortOnDropHandle::new(tokio::spawn(watched))
    }
}
