//! Keeps the archive's index and its checkpoints up with the archive.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use stoplog_audit::index::Indexer;
use stoplog_model::Refusal;
use tokio::time::sleep;
use tracing::warn;

use super::SharedSoftState;
use crate::consensus::Consensus;
use crate::event_log::EventLog;
use crate::store::Store;

const IDLE: Duration = Duration::from_secs(1);

/// Between the steps through a backlog, so that the leader's other work comes first.
const REST: Duration = Duration::from_millis(20);
const RETRY_AFTER_MAX: Duration = Duration::from_secs(5 * 60);

pub(super) struct IndexDuty {
    pub consensus: Arc<Consensus>,
    pub store: Arc<Store>,
    pub event_log: Arc<EventLog>,
    pub soft_state: SharedSoftState,
    pub page_events: u64,
}

impl IndexDuty {
    pub async fn run(self) {
        let mut backoff = IDLE;
        loop {
            let Err(error) = self.keep_up(&mut backoff).await;
            warn!(%error, "cannot index the archive, so questions about the history may be slow; trying on");
            sleep(backoff).await;
            backoff = (backoff * 2).min(RETRY_AFTER_MAX);
        }
    }

    async fn keep_up(&self, backoff: &mut Duration) -> Result<Infallible, Refusal> {
        let (index, events) = (self.store.index()?, self.event_log.as_ref());
        let mut indexer = Indexer::open(index, events, self.consensus.applied().head.seq, self.page_events).await?;
        loop {
            let archived = self.soft_state.lock().archived;
            if indexer.step(events, archived, &self.consensus.applied()).await? {
                *backoff = IDLE;
                sleep(REST).await;
            } else {
                sleep(IDLE).await;
            }
        }
    }
}
