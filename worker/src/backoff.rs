//! Waits that double, for calls that are tried until they work.

use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_millis(25);

pub(crate) struct Backoff {
    next: Duration,
    most: Duration,
}

impl Backoff {
    pub fn up_to(most: Duration) -> Self {
        Self { next: FIRST_WAIT, most }
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next).await;
        self.next = self.most.min(self.next * 2);
    }
}
