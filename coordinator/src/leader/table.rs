//! The leader's duties for a table: it keeps Iceberg up with the log, starts upkeep, and removes unused files.

use std::sync::Arc;
use std::time::Duration;

use stoplog_host::Host;
use stoplog_model::command::{Command, Projected, TableCommand};
use stoplog_model::protocol::Wait;
use stoplog_model::schema::{Layout, Schema};
use stoplog_model::segment::{TableKind, Writer, is_misnamed};
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{Code, Refusal, Seq};
use stoplog_warehouse::{Projection, Warehouse, is_expiry_due};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::supervised::Supervised;
use super::{RETRY_AFTER, paced};
use crate::decider::Decider;
use crate::refusals::warehouse_unavailable;
use crate::store::Store;

const IDLE: Duration = Duration::from_secs(1);
const SWEEP_EVERY_MIN: Duration = Duration::from_secs(1);
const SWEEP_EVERY_MAX: Duration = Duration::from_secs(5 * 60);
const UPKEEP_EVERY: Duration = Duration::from_millis(200);
const UPKEEP_IDLE: Duration = Duration::from_secs(5);

/// Planning upkeep looks at every segment, and rests this long for each.
const UPKEEP_REST_PER_SEGMENT: Duration = Duration::from_micros(50);

/// When the tables were last swept, and as of which of the supervisor's events.
struct Swept(Instant, Seq);

pub(super) struct TableDuties {
    pub supervised: Supervised,
    pub decider: Decider,
    pub store: Arc<Store>,
    pub host: Arc<dyn Host>,
}

impl TableDuties {
    pub async fn run(self) {
        futures::join!(self.keep_tables(), self.upkeep());
    }

    fn command(&self, command: TableCommand) -> Command {
        Command::Table(self.supervised.name.clone(), command)
    }

    async fn keep_tables(&self) {
        let (mut news, mut swept) = (self.supervised.news.subscribe(), Swept(Instant::now(), 0));
        loop {
            news.mark_unchanged();
            let outcome = self.tend_tables(&mut swept).await;
            let error = outcome.as_ref().err().filter(|refusal| refusal.code == Code::WarehouseUnavailable);
            match (
                self.supervised
                    .with_soft_state(|soft| soft.set_trouble(Wait::Warehouse, error.map(ToString::to_string))),
                error,
            ) {
                (true, Some(error)) => warn!(%error, "cannot keep its tables; trying on"),
                (true, None) => info!("keeping its tables again"),
                _ => {}
            }
            match outcome {
                Ok(()) => drop(timeout(paced(&self.supervised.history.state(), IDLE), news.changed()).await),
                Err(_) => sleep(RETRY_AFTER).await,
            }
        }
    }

    async fn tend_tables(&self, swept: &mut Swept) -> Result<(), Refusal> {
        let warehouse = self.store.warehouse()?;
        for kind in TableKind::ALL {
            let (state, supervisor) = self.supervised.state().await;
            let table = supervisor.table.files(kind);
            let has_expiry_due =
                is_expiry_due(table.next_expiry, self.host.now(), supervisor.spec.table.keep_snapshots.0);
            if !table.is_projected() || has_expiry_due || table.metadata.as_deref().is_some_and(is_misnamed) {
                self.project(warehouse, &state, &supervisor, kind).await?;
            }
            self.point(warehouse, kind).await?;
        }
        let (_, supervisor) = self.supervised.state().await;
        let every = (supervisor.spec.table.delete_after.0 / 4).clamp(SWEEP_EVERY_MIN, SWEEP_EVERY_MAX);
        if swept.0.elapsed() >= every {
            self.delete_condemned(warehouse, &supervisor).await?;
            for kind in TableKind::ALL.into_iter().filter(|_| swept.1 != supervisor.changed) {
                self.condemn_unused(warehouse, &supervisor, kind).await?;
            }
            *swept = Swept(Instant::now(), supervisor.changed);
        }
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
            TableKind::DeadLetters => (Arc::new(Schema::dead_letters()), vec![Layout::default()], 0),
        };
        let complete_through = self
            .supervised
            .with_soft_state(|soft| soft.timeline.complete_through(supervisor))
            .max(table.complete_through);
        let projection = Projection {
            directory,
            cluster,
            version: table.version.max(pointed) + 1,
            nonce: self.host.random(),
            parent: table.metadata.clone(),
            schema,
            layouts,
            layout,
            changes: table.unprojected.iter().map(|(_, change)| change.clone()).collect(),
            seq: state.head.seq,
            offsets: supervisor.source.cursor.clone(),
            complete_through,
            now: self.host.now(),
            keep_snapshots: supervisor.spec.table.keep_snapshots.0,
        };
        let written = warehouse.project(&projection).await.map_err(warehouse_unavailable)?;
        let Projection { version, parent, seq: through, .. } = projection;
        let (metadata, next_expiry) = (written.metadata, written.next_expiry);
        let projected = Projected { table: kind, version, parent, metadata, through, complete_through, next_expiry };
        self.decider.submit_as_leader(self.command(TableCommand::Project(projected))).await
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

    async fn condemn_unused(
        &self,
        warehouse: &Warehouse,
        supervisor: &Supervisor,
        kind: TableKind,
    ) -> Result<(), Refusal> {
        let table = supervisor.table.files(kind);
        let Some(metadata) = table.metadata.clone() else { return Ok(()) };
        let paths = warehouse
            .unreferenced(&supervisor.table.directory(kind), table.version, &metadata)
            .await
            .map_err(warehouse_unavailable)?;
        self.decider.act(self.command(TableCommand::Condemn { table: kind, metadata, paths })).await;
        Ok(())
    }

    /// Only once the condemning event is archived, so that a restored cluster never refers to a deleted file.
    async fn delete_condemned(&self, warehouse: &Warehouse, supervisor: &Supervisor) -> Result<(), Refusal> {
        let (archived, before) =
            (self.supervised.board.lock().archived, self.host.now() - supervisor.spec.table.delete_after.0);
        let due: Vec<_> = supervisor
            .table
            .condemned
            .iter()
            .filter(|(_, condemned)| condemned.seq <= archived && condemned.time <= before)
            .collect();
        if let Some(through) = due.iter().map(|(_, condemned)| condemned.seq).max() {
            let paths: Vec<_> = due.into_iter().map(|(path, _)| path.clone()).collect();
            warehouse.delete(&paths).await.map_err(warehouse_unavailable)?;
            self.decider.act(self.command(TableCommand::NoteDeleted { supervisor: self.supervised.id, through })).await;
        }
        Ok(())
    }

    async fn upkeep(&self) {
        let mut news = self.supervised.news.subscribe();
        loop {
            let (state, supervisor) = self.supervised.state().await;
            self.decider.act(self.command(TableCommand::Upkeep)).await;
            let segments = supervisor.table.rows.segments.len() + supervisor.table.dead_letters.segments.len();
            sleep(UPKEEP_EVERY + UPKEEP_REST_PER_SEGMENT * segments as u32).await;
            let changed = async {
                while self.supervised.state().await.1.changed == supervisor.changed && news.changed().await.is_ok() {}
            };
            let _ = timeout(paced(&state, UPKEEP_IDLE), changed).await;
        }
    }
}
