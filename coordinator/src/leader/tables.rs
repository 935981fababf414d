//! Keeps a supervisor's Iceberg tables up with the log, and removes the files that nothing uses.

use std::sync::Arc;
use std::time::Duration;

use stoplog_model::command::{Projected, SupervisorCommand};
use stoplog_model::protocol::Wait;
use stoplog_model::schema::{Layout, Schema};
use stoplog_model::segment::TableKind;
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{Code, Refusal, Seq};
use stoplog_warehouse::{Projection, Warehouse};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::{Duties, RETRY_AFTER, paced};
use crate::node::warehouse_unavailable;

const IDLE: Duration = Duration::from_secs(1);
const SWEEP_EVERY_MIN: Duration = Duration::from_secs(1);
const SWEEP_EVERY_MAX: Duration = Duration::from_secs(5 * 60);
const UPKEEP_EVERY: Duration = Duration::from_millis(200);
const UPKEEP_IDLE: Duration = Duration::from_secs(5);

/// Planning upkeep looks at every segment, and rests this long for each.
const UPKEEP_REST_PER_SEGMENT: Duration = Duration::from_micros(50);

/// When the tables were last swept, and as of which of the supervisor's events.
struct Swept(Instant, Seq);

impl Duties {
    pub(super) async fn keep_tables(&self) {
        let (mut news, mut swept) = (self.news.subscribe(), Swept(Instant::now(), 0));
        loop {
            news.mark_unchanged();
            let outcome = self.tend_tables(&mut swept).await;
            let error = outcome.as_ref().err().filter(|refusal| refusal.code == Code::WarehouseUnavailable);
            match (
                self.node.board().of(&self.name, self.id).set_trouble(Wait::Warehouse, error.map(ToString::to_string)),
                error,
            ) {
                (true, Some(error)) => warn!(%error, "cannot keep its tables; trying on"),
                (true, None) => info!("keeping its tables again"),
                _ => {}
            }
            match outcome {
                Ok(()) => drop(timeout(paced(&self.node.history.state(), IDLE), news.changed()).await),
                Err(_) => sleep(RETRY_AFTER).await,
            }
        }
    }

    async fn tend_tables(&self, swept: &mut Swept) -> Result<(), Refusal> {
        let warehouse = &self.node.store()?.warehouse;
        for kind in TableKind::ALL {
            let (state, supervisor) = self.state().await;
            let table = supervisor.table(kind);
            if !table.is_projected() || table.next_expiry.is_some_and(|expiry| expiry <= self.node.now()) {
                self.project(warehouse, &state, &supervisor, kind).await?;
            }
            self.point(warehouse, kind).await?;
        }
        let (_, supervisor) = self.state().await;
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
        let (table, directory) = (supervisor.table(kind), supervisor.directory(kind));
        let cluster = state.cluster.unwrap_or_default();
        // After a restore, the former cluster's pointer may be ahead of the log.
        let is_own = table.metadata.as_ref().is_some_and(|metadata| metadata.contains(&format!("/{cluster}-")));
        let pointed = if is_own || state.former_clusters.is_empty() {
            0
        } else {
            warehouse.highest_pointed(&directory).await.map_err(warehouse_unavailable)?
        };
        let (schema, layouts, layout) = match kind {
            TableKind::Rows => (supervisor.schema.clone(), supervisor.layouts.to_vec(), supervisor.layout),
            TableKind::DeadLetters => (Arc::new(Schema::dead_letters()), vec![Layout::default()], 0),
        };
        let complete_through =
            self.node.board().of(&self.name, self.id).timeline.complete_through(supervisor).max(table.complete_through);
        let projection = Projection {
            directory,
            cluster,
            version: table.version.max(pointed) + 1,
            nonce: self.node.parts.host.random(),
            parent: table.metadata.clone(),
            schema,
            layouts,
            layout,
            changes: table.unprojected.iter().map(|(_, change)| change.clone()).collect(),
            seq: state.head.seq,
            offsets: supervisor.cursor.clone(),
            complete_through,
            now: self.node.now(),
            keep_snapshots: supervisor.spec.table.keep_snapshots.0,
        };
        let written = warehouse.project(&projection).await.map_err(warehouse_unavailable)?;
        let Projection { version, parent, seq: through, .. } = projection;
        let (metadata, next_expiry) = (written.metadata, written.next_expiry);
        let projected = Projected { table: kind, version, parent, metadata, through, complete_through, next_expiry };
        self.node.submit(&self.node.as_leader(), self.command(SupervisorCommand::Project(projected))).await.map(drop)
    }

    async fn point(&self, warehouse: &Warehouse, kind: TableKind) -> Result<(), Refusal> {
        let (_, supervisor) = self.state().await;
        let table = supervisor.table(kind);
        let behind = self.node.board().of(&self.name, self.id).pointed[kind as usize] < table.version;
        if let Some(metadata) = table.metadata.as_ref().filter(|_| behind) {
            warehouse
                .point(&supervisor.directory(kind), table.version, metadata)
                .await
                .map_err(warehouse_unavailable)?;
            self.node.board().of(&self.name, self.id).pointed[kind as usize] = table.version;
            self.news.send_replace(());
        }
        Ok(())
    }

    async fn condemn_unused(
        &self,
        warehouse: &Warehouse,
        supervisor: &Supervisor,
        kind: TableKind,
    ) -> Result<(), Refusal> {
        let table = supervisor.table(kind);
        let Some(metadata) = table.metadata.clone() else { return Ok(()) };
        let paths = warehouse
            .unreferenced(&supervisor.directory(kind), table.version, &metadata)
            .await
            .map_err(warehouse_unavailable)?;
        self.node.act(self.command(SupervisorCommand::Condemn { table: kind, metadata, paths })).await;
        Ok(())
    }

    /// Only once the condemning event is archived, so that a restored cluster never refers to a deleted file.
    async fn delete_condemned(&self, warehouse: &Warehouse, supervisor: &Supervisor) -> Result<(), Refusal> {
        let (archived, before) = (self.node.board().archived, self.node.now() - supervisor.spec.table.delete_after.0);
        let due: Vec<_> = supervisor
            .condemned
            .iter()
            .filter(|(_, condemned)| condemned.seq <= archived && condemned.time <= before)
            .collect();
        if let Some(through) = due.iter().map(|(_, condemned)| condemned.seq).max() {
            let paths: Vec<_> = due.into_iter().map(|(path, _)| path.clone()).collect();
            warehouse.delete(&paths).await.map_err(warehouse_unavailable)?;
            self.node.act(self.command(SupervisorCommand::NoteDeleted { supervisor: self.id, through })).await;
        }
        Ok(())
    }

    pub(super) async fn upkeep(&self) {
        let mut news = self.news.subscribe();
        loop {
            let (state, supervisor) = self.state().await;
            self.node.act(self.command(SupervisorCommand::Upkeep)).await;
            let segments = supervisor.rows.segments.len() + supervisor.dead_letters.segments.len();
            sleep(UPKEEP_EVERY + UPKEEP_REST_PER_SEGMENT * segments as u32).await;
            let changed =
                async { while self.state().await.1.changed == supervisor.changed && news.changed().await.is_ok() {} };
            let _ = timeout(paced(&state, UPKEEP_IDLE), changed).await;
        }
    }
}
