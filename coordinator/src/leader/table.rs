//! The leader's duties for a table: it keeps Iceberg up with the log, starts upkeep, and has unused files removed.

use std::sync::Arc;
use std::time::Duration;

use stoplog_host::Host;
use stoplog_model::command::{Command, FilesCommand, Projected, TableCommand};
use stoplog_model::protocol::Wait;
use stoplog_model::schema::Layout;
use stoplog_model::segment::{TableKind, Writer, is_misnamed};
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{Code, Refusal};
use stoplog_warehouse::{Projection, Warehouse, is_expiry_due};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::clearing::Clearing;
use super::outside::OutsideDuties;
use super::removal::{Removal, Rounds};
use super::supervised::Supervised;
use super::{RETRY_AFTER, paced};
use crate::decider::Decider;
use crate::refusals::warehouse_unavailable;
use crate::store::Store;

const IDLE: Duration = Duration::from_secs(1);
const DELETED_BACKOFF_MAX: Duration = Duration::from_secs(10 * 60);
const UPKEEP_EVERY: Duration = Duration::from_millis(200);
const UPKEEP_IDLE: Duration = Duration::from_secs(5);

/// Planning upkeep rests this long for each segment that it looks at.
const UPKEEP_REST_PER_SEGMENT: Duration = Duration::from_micros(50);

pub(super) struct TableDuties {
    pub supervised: Supervised,
    pub decider: Decider,
    pub store: Arc<Store>,
    pub host: Arc<dyn Host>,
    pub outside: OutsideDuties,
    pub removal: Removal,
}

impl TableDuties {
    pub async fn run(self) {
        let clearing = Clearing { removal: &self.removal, consensus: &self.outside.consensus };
        futures::join!(self.keep_tables(), self.upkeep(), self.removal.run(), clearing.run(), self.outside.run());
    }

    /// For a deleted supervisor: brings its table up to date, and removes the garbage as its time comes.
    pub async fn finish(self) {
        self.outside.run().await;
        let (mut rounds, mut backoff) = (Rounds::from_now(), RETRY_AFTER);
        loop {
            let is_shown = self.tend_and_report().await;
            self.removal.take_round_if_due(&mut rounds).await;
            let is_tended = is_shown && self.removal.failure().is_none();
            let (_, supervisor) = self.supervised.state().await;
            let table = &supervisor.table;
            let has_snapshots_to_expire = TableKind::ALL.iter().any(|kind| table.files(*kind).next_expiry.is_some());
            let is_swept = rounds.swept_through == supervisor.changed && table.condemned.is_empty();
            if is_tended && is_swept && !has_snapshots_to_expire {
                return;
            }
            // Its directory may have been removed for good.
            backoff = if is_tended { RETRY_AFTER } else { (backoff + backoff / 8).min(DELETED_BACKOFF_MAX) };
            sleep(if is_tended { IDLE } else { backoff }).await;
        }
    }

    async fn keep_tables(&self) {
        let mut news = self.supervised.news.subscribe();
        loop {
            news.mark_unchanged();
            if self.tend_and_report().await {
                let _ = timeout(paced(&self.supervised.history.state(), IDLE), news.changed()).await;
            } else {
                sleep(RETRY_AFTER).await;
            }
        }
    }

    /// Whether the tables were kept. What failed, there or in their removal, is in the supervisor's status.
    async fn tend_and_report(&self) -> bool {
        let outcome = self.tend_tables().await;
        let failure = outcome.clone().err().or_else(|| self.removal.failure());
        let error = failure.as_ref().filter(|refusal| refusal.code == Code::WarehouseUnavailable);
        let is_news =
            self.supervised.with_soft_state(|soft| soft.set_trouble(Wait::Warehouse, error.map(ToString::to_string)));
        match (is_news, error) {
            (true, Some(error)) => warn!(%error, "cannot keep its tables; trying on"),
            (true, None) => info!("keeping its tables again"),
            (false, _) => {}
        }
        outcome.is_ok()
    }

    async fn tend_tables(&self) -> Result<(), Refusal> {
        let (warehouse, uptime) = (self.store.warehouse()?, self.supervised.uptime());
        self.supervised.with_soft_state(|soft| _ = soft.projecting_since.get_or_insert(uptime));
        for kind in TableKind::ALL {
            let (state, supervisor) = self.supervised.state().await;
            if supervisor.has_outside_table() {
                break;
            }
            let table = supervisor.table.files(kind);
            let has_expiry_due =
                is_expiry_due(table.next_expiry, self.host.now(), supervisor.spec.table.keep_snapshots.0);
            if !table.is_projected() || has_expiry_due || table.metadata.as_deref().is_some_and(is_misnamed) {
                self.project(warehouse, &state, &supervisor, kind).await?;
            }
            self.point(warehouse, kind).await?;
        }
        self.supervised.with_soft_state(|soft| soft.projecting_since = None);
        Ok(())
    }

    /// Writes new metadata under unique names, and then records it as the child of the current one.
    async fn project(
        &self,
        warehouse: &Warehouse,
        state: &State,
        supervisor: &Supervisor,
        kind: TableKind,
    ) -> Result<(), Refusal> {
        let (table, directory) = (supervisor.table.files(kind), supervisor.table.directory(kind));
        let cluster = state.cluster.unwrap_or_default();
        // After a restore, the former cluster's pointer may be ahead of the log.
        let is_own = table.metadata.as_deref().and_then(Writer::of) == Some(Writer::Projection(cluster, table.version));
        let pointed = if is_own || state.former_clusters.is_empty() {
            0
        } else {
            warehouse.highest_pointed(&directory).await.map_err(warehouse_unavailable)?
        };
        let (schema, layouts, layout) = match kind {
            TableKind::Rows => {
                (supervisor.table.schema.clone(), supervisor.table.layouts.to_vec(), supervisor.table.layout)
            }
            TableKind::DeadLetters => (Arc::new(supervisor.table.schema.of_dead_letters()), vec![Layout::default()], 0),
        };
        let now = self.host.now();
        let recorded = table.complete_through.filter(|time| !time.is_far_after(now));
        let complete_through = self.supervised.soft_state.lock().complete_through(state, supervisor, now).max(recorded);
        let projection = Projection {
            directory,
            cluster,
            version: table.version.max(pointed) + 1,
            nonce: self.host.random(),
            parent: table.metadata.clone(),
            sort_order: if kind == TableKind::Rows { schema.sort_order(&supervisor.spec) } else { Vec::new() },
            forgets_removed_files: supervisor.table.erasing.settled > table.projected,
            schema,
            layouts,
            layout,
            changes: supervisor.table.changes_to_project(kind),
            seq: state.head.seq,
            offsets: supervisor.shown_offsets(),
            complete_through,
            now,
            keep_snapshots: supervisor.spec.table.keep_snapshots.0,
            properties: if kind == TableKind::Rows { supervisor.spec.table.properties.clone() } else { <_>::default() },
            iceberg_version: supervisor.spec.iceberg_version(kind),
        };
        let written = warehouse.project(&projection).await.map_err(warehouse_unavailable)?;
        let Projection { version, parent, seq: through, .. } = projection;
        let (metadata, next_expiry) = (written.metadata, written.next_expiry);
        let projected = Projected {
            table: kind,
            version,
            parent,
            metadata,
            through,
            epoch: supervisor.source.epoch,
            complete_through,
            next_expiry,
        };
        self.decider.submit_as_leader(self.supervised.files_command(FilesCommand::Project(projected))).await
    }

    async fn point(&self, warehouse: &Warehouse, kind: TableKind) -> Result<(), Refusal> {
        let (_, supervisor) = self.supervised.state().await;
        let table = supervisor.table.files(kind);
        let behind = self.supervised.with_soft_state(|soft| soft.pointed[kind as usize]) < table.version;
        if let Some(metadata) = table.metadata.as_ref().filter(|_| behind) {
            warehouse
                .point(&supervisor.table.directory(kind), table.version, metadata)
                .await
                .map_err(warehouse_unavailable)?;
            self.supervised.with_soft_state(|soft| soft.pointed[kind as usize] = table.version);
            self.supervised.news.send_replace(());
        }
        Ok(())
    }

    async fn upkeep(&self) {
        let mut news = self.supervised.news.subscribe();
        loop {
            let (state, supervisor) = self.supervised.state().await;
            let upkeep = TableCommand::Upkeep { steady_now: self.supervised.steady_time(self.host.now()) };
            self.decider.act(Command::Table(self.supervised.name.clone(), upkeep)).await;
            sleep(UPKEEP_EVERY + UPKEEP_REST_PER_SEGMENT * supervisor.segments_in_upkeep() as u32).await;
            let changed = async {
                while self.supervised.state().await.1.changed == supervisor.changed && news.changed().await.is_ok() {}
            };
            let _ = timeout(paced(&state, UPKEEP_IDLE), changed).await;
        }
    }
}
