//! A worker's calls to the coordinators.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use stoplog_client::{Call, Client, Error};
use stoplog_model::format::{FORMAT, calls};
use stoplog_model::protocol::{Answer, Ask, CALL_TOO_OLD, WORKER_ROUTE, WorkerCall};
use stoplog_model::{ClusterId, Code, Incarnation};

/// Well under a lease, so that a worker leaves a frozen coordinator in time to renew it at another.
const CALL_TIMEOUT: Duration = Duration::from_millis(1_500);

#[derive(Clone)]
pub(crate) struct Link {
    client: Client,
    worker: String,
    incarnation: Incarnation,
    pub cluster: Option<ClusterId>,
    /// The version of its calls. It is 1, which every release reads, until the leader asks for a later one.
    version: Arc<AtomicU8>,
}

impl Link {
    pub fn new(client: Client, worker: String, incarnation: Incarnation) -> Self {
        Self { client, worker, incarnation, cluster: None, version: Arc::new(AtomicU8::new(1)) }
    }

    /// Forgets what it has learnt of the cluster, which may have been replaced by another.
    pub fn forget_cluster(&mut self) {
        self.cluster = None;
        self.version = Arc::new(AtomicU8::new(1));
    }

    /// Tries each coordinator once. Any call can be sent again.
    pub async fn ask(&self, ask: Ask) -> Result<Answer, Error> {
        let call = self.call(ask);
        match self.send(&call, self.version.load(Ordering::Relaxed)).await {
            Err(error) if error.code() == Some(CALL_TOO_OLD) => {
                self.version.store(calls::version_in(FORMAT), Ordering::Relaxed);
                self.send(&call, calls::version_in(FORMAT)).await
            }
            answer => answer,
        }
    }

    /// A leader of release 0.1.0 refuses it with `BadRequest`.
    pub async fn hello(&self, probe: Option<String>) -> Result<Answer, Error> {
        self.send(&self.call(Ask::Hello { probe }), 2).await
    }

    /// Whether the cluster is known to have format 2.
    pub fn has_format_2(&self) -> bool {
        self.version.load(Ordering::Relaxed) >= 2
    }

    fn call(&self, ask: Ask) -> WorkerCall {
        WorkerCall { cluster: self.cluster, worker: self.worker.clone(), incarnation: self.incarnation, ask }
    }

    async fn send(&self, call: &WorkerCall, version: u8) -> Result<Answer, Error> {
        // Only a poll has to be quick; a large publish may take its time.
        let timeout = if matches!(call.ask, Ask::Task(..)) { CALL_TIMEOUT * 3 } else { CALL_TIMEOUT };
        let frame = calls::encode(version, call).map_err(|error| Code::InvalidBlock.because(error.to_string()))?;
        let call = Call::framed(WORKER_ROUTE, frame).timeout(timeout).patience(Duration::ZERO);
        self.client.send(call).await?.unframe(calls::decode)
    }
}
