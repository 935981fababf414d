//! What a node does while it leads. All of it ends with the term, and a new leader starts from the state alone.

mod archive;
mod clearing;
mod completeness;
mod consumer_group;
mod duties;
mod index;
mod leases;
mod lookout;
mod outside;
mod parent;
mod purge;
mod receipts;
mod removal;
mod soft_state;
mod soft_supervisor;
mod source;
mod steady_clock;
mod supervised;
mod table;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use stoplog_catalog::Catalogs;
use stoplog_host::Host;
use stoplog_log::Types;
use stoplog_model::command::Command;
use stoplog_model::state::State;
use tokio::time::sleep;
use tracing::{info, warn};

pub(crate) use consumer_group::foreign_offsets;
pub(crate) use purge::droppable_table;
pub(crate) use soft_state::SharedSoftState;

use self::archive::ArchiveDuty;
use self::index::IndexDuty;
use self::leases::LeaseDuty;
use self::steady_clock::SteadyClock;
use crate::Config;
use crate::consensus::Consensus;
use crate::decider::Decider;
use crate::event_log::EventLog;
use crate::members::Members;
use crate::store::Store;
use crate::topics::Topics;
use crate::watchdog::Watchdog;

const MEMBERS_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const STRAY_REQUESTS_RETRY_AFTER: Duration = Duration::from_secs(30);
const SUPERVISORS_AT_FULL_PACE: u32 = 32;

/// Starts the duties of each term, and gives each its share of these parts.
#[derive(Clone)]
pub(crate) struct Leadership {
    pub config: Arc<Config>,
    pub host: Arc<dyn Host>,
    pub consensus: Arc<Consensus>,
    pub decider: Decider,
    pub soft_state: SharedSoftState,
    pub store: Arc<Store>,
    pub event_log: Arc<EventLog>,
    pub topics: Arc<Topics>,
    pub catalogs: Arc<Catalogs>,
    pub members: Arc<Members>,
    pub watchdog: Watchdog,
}

impl Leadership {
    pub async fn lead_when_elected(self) {
        let mut metrics = self.consensus.raft.server_metrics();
        let leading = |metrics: &RaftServerMetrics<Types>| metrics.state.is_leader().then_some(metrics.vote);
        loop {
            let term = leading(&metrics.borrow_watched());
            self.soft_state.lock().begin_term();
            self.store.forget_metadata();
            let _duties = term.map(|_| self.watchdog.spawn(self.clone().lead()));
            while leading(&metrics.borrow_watched()) == term {
                if metrics.changed().await.is_err() {
                    return;
                }
            }
        }
    }

    async fn lead(self) {
        info!(coordinator = self.config.name, "leading");
        while let Err(error) = self.members.complete_founding().await {
            warn!(%error, "cannot take up the lead yet");
            self.soft_state.lock().founding_error = Some(error);
            sleep(RETRY_AFTER).await;
        }
        self.soft_state.lock().clock = SteadyClock::after(&self.consensus.applied());
        let Self { config, consensus, decider, soft_state, store, event_log, .. } = &self;
        let leases = LeaseDuty { consensus, decider, soft_state, lease: config.lease.0 };
        let archive = ArchiveDuty { consensus, store, event_log, soft_state, every: config.archive_every.0 };
        let index = IndexDuty {
            consensus: consensus.clone(),
            store: store.clone(),
            event_log: event_log.clone(),
            soft_state: soft_state.clone(),
            page_events: config.index_every,
        };
        let _indexing = self.watchdog.spawn(index.run());
        futures::join!(
            self.supervise_all(),
            leases.run(),
            archive.run(),
            self.tend_cluster(),
            self.remove_stray_requests()
        );
    }

    /// A former leader may have written an erase's request, and never have got it into the log.
    async fn remove_stray_requests(&self) {
        while self.consensus.applied().format >= 2 && self.store.remove_requests(&self.consensus, None).await.is_err() {
            sleep(STRAY_REQUESTS_RETRY_AFTER).await;
        }
    }

    async fn tend_cluster(&self) {
        loop {
            self.members.tend().await;
            self.decider.act(Command::Spread).await;
            sleep(MEMBERS_EVERY).await;
        }
    }
}

/// A period that stretches with the number of supervisors, so that an idle cluster's cost stays flat.
fn paced(state: &State, period: Duration) -> Duration {
    period * (state.supervisors.len() as u32).div_ceil(SUPERVISORS_AT_FULL_PACE).max(1)
}
