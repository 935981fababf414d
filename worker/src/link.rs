//! A worker's calls to the coordinators.

use std::time::Duration;

use stoplog_client::{Call, Client, Error};
use stoplog_model::protocol::{Answer, Ask, WORKER_ROUTE, WorkerCall};
use stoplog_model::{ClusterId, Incarnation};

/// Well under a lease, so that a worker leaves a frozen coordinator in time to renew it at another.
const CALL_TIMEOUT: Duration = Duration::from_millis(1_500);

#[derive(Clone)]
pub(crate) struct Link {
    pub client: Client,
    pub worker: String,
    pub incarnation: Incarnation,
    pub cluster: Option<ClusterId>,
}

impl Link {
    /// Tries each coordinator once. Any call can be sent again.
    pub async fn ask(&self, ask: Ask) -> Result<Answer, Error> {
        // Only a poll has to be quick; a large publish may take its time.
        let timeout = if matches!(ask, Ask::Task(..)) { CALL_TIMEOUT * 3 } else { CALL_TIMEOUT };
        let call =
            WorkerCall { cluster: self.cluster, worker: self.worker.clone(), incarnation: self.incarnation, ask };
        self.client.send(Call::internal(WORKER_ROUTE, &call).timeout(timeout).patience(Duration::ZERO)).await?.decode()
    }
}

/// Waits that double, for calls that are tried until they work.
pub(crate) struct Backoff {
    next: Duration,
    most: Duration,
}

impl Backoff {
    pub fn up_to(most: Duration) -> Self {
        Self { next: Duration::from_millis(25), most }
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.next).await;
        self.next = self.most.min(self.next * 2);
    }
}
