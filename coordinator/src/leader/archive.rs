//! Seals new events into the warehouse's archive, and trims this node's copy of what is there.

use std::ops::ControlFlow;
use std::time::Duration;

use stoplog_model::{Code, Head, Refusal};
use stoplog_warehouse::Archive;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::{RETRY_AFTER, SharedSoftState};
use crate::consensus::Consensus;
use crate::event_log::EventLog;
use crate::refusals::warehouse_unavailable;
use crate::store::Store;

const CHUNK_EVENTS_MAX: usize = 20_000;

/// However many tables wait to commit, they share one chunk in this time.
const ON_DEMAND_EVERY_MIN: Duration = Duration::from_millis(300);

pub(super) struct ArchiveDuty<'a> {
    pub consensus: &'a Consensus,
    pub store: &'a Store,
    pub event_log: &'a EventLog,
    pub soft_state: &'a SharedSoftState,
    pub every: Duration,
}

impl ArchiveDuty<'_> {
    pub async fn run(&self) {
        let mut archived = None;
        loop {
            let error = self.catch_up(&mut archived).await.err().map(|refusal| refusal.message);
            let former = std::mem::replace(&mut self.soft_state.lock().archive_error, error.clone());
            match (former, &error) {
                (None, Some(error)) => warn!(error, "cannot archive events; trying on"),
                (Some(_), None) => info!("archiving events again"),
                _ => {}
            }
            match error {
                Some(_) => sleep(self.every.min(RETRY_AFTER * 4)).await,
                None => self.rest().await,
            }
        }
    }

    async fn rest(&self) {
        let (asked, least) = (self.soft_state.lock().archive_now.clone(), self.every.min(ON_DEMAND_EVERY_MIN));
        sleep(least).await;
        let _ = timeout(self.every - least, asked.notified()).await;
    }

    /// `archived` is the archive's head, or None where that has to be found out.
    async fn catch_up(&self, archived: &mut Option<Head>) -> Result<(), Refusal> {
        let (archive, head) = (&self.store.archive()?, self.consensus.applied().head.seq);
        loop {
            let known = match archived.take() {
                Some(known) => known,
                None => self.find_head(archive).await?,
            };
            self.soft_state.lock().archived = known.seq;
            self.consensus.history.trim(known.seq).map_err(|error| Code::Internal.because(error.to_string()))?;
            let mut chunk = Vec::new();
            let collect = |record| {
                chunk.push(record);
                if chunk.len() < CHUNK_EVENTS_MAX { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            };
            self.event_log.scan(known.seq, head, collect).await?;
            let Some(last) = chunk.last() else {
                *archived = Some(known);
                return Ok(());
            };
            // Where a chunk starts there already, a former leader was first.
            *archived = archive.append(&chunk).await.map_err(warehouse_unavailable)?.then(|| last.head());
        }
    }

    /// The archive has all that this node has trimmed, so its end is sought from there.
    async fn find_head(&self, archive: &Archive) -> Result<Head, Refusal> {
        let first = self.consensus.history.first().map_err(|error| Code::Internal.because(error.to_string()))?;
        let trimmed = first.map_or(self.consensus.applied().head.seq, |first| first - 1);
        let head = self.check_ours(archive.head(trimmed).await.map_err(warehouse_unavailable)?).await?;
        if let Err(error) = archive.remove_staging(head.seq).await {
            warn!(%error, "cannot remove what a killed leader left in the archive");
        }
        Ok(head)
    }

    /// Nothing is trimmed or deleted on the strength of an archive that another cluster has carried on.
    async fn check_ours(&self, archived: Head) -> Result<Head, Refusal> {
        let state = self.consensus.current().await?;
        let local =
            self.consensus.history.events(archived.seq).map_err(|error| Code::Internal.because(error.to_string()))?;
        let ours = archived == state.head || local.first().is_some_and(|next| next.check_follows(archived).is_ok());
        ours.then_some(archived).ok_or_else(|| {
            Code::WrongCluster.because(format!(
            "the warehouse's archive ends at event {}, which this cluster's history does not go on from: chunks were \
             removed, or another cluster writes to this warehouse",
            archived.seq
        ))
        })
    }
}
