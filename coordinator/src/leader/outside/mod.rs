//! The leader's duties for tables in an outside catalog.
//!
//! Raft cannot fence a catalog, so the log is an outbox and each table carries a watermark: the last event that it
//! shows. Every change starts from a fresh load of the table and asserts what was loaded. So after a failure nothing is
//! sent again unseen, and a deposed leader's commit either fails or adds only what the table lacked.

mod attach;
mod commit;
mod follow;
mod setback;

use std::sync::Arc;
use std::time::Duration;

use stoplog_catalog::{Catalog, Catalogs, LoadedTable, Metadata, Shape};
use stoplog_host::Host;
use stoplog_model::command::{FilesCommand, OutsideCommand};
use stoplog_model::protocol::Wait;
use stoplog_model::segment::TableKind;
use stoplog_model::state::{Files, Supervisor};
use stoplog_warehouse::TableStore;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use self::commit::Prepared;
use self::setback::{Fault, Setback};
use super::supervised::Supervised;
use crate::consensus::Consensus;
use crate::decider::Decider;
use crate::event_log::EventLog;
use crate::store::Store;

/// An idle table is loaded each `publish_every`, within these bounds, to see what other writers have done.
const LOOK_EVERY_MIN: Duration = Duration::from_secs(1);
const LOOK_EVERY_MAX: Duration = Duration::from_secs(60);

const BACKOFF_MIN: Duration = Duration::from_millis(50);
const BACKOFF_MAX: Duration = Duration::from_secs(3);

pub(super) struct OutsideDuties {
    pub supervised: Supervised,
    pub consensus: Arc<Consensus>,
    pub decider: Decider,
    pub store: Arc<Store>,
    pub event_log: Arc<EventLog>,
    pub catalogs: Arc<Catalogs>,
    pub host: Arc<dyn Host>,
}

/// What saves work from one look at a table to the next. It can be forgotten at any time.
#[derive(Default)]
struct Memory {
    looked_at: Option<Instant>,
    /// The table's schema and default spec, as the log has followed them.
    fitted: Option<(i32, i32)>,
    /// A snapshot that is known to have all of the log's files, with no deletes on them.
    intact: Option<i64>,
    prepared: Option<Prepared>,
}

/// One of the two tables as it has just been loaded, with the supervisor as it was after that.
struct Look {
    kind: TableKind,
    supervisor: Arc<Supervisor>,
    catalog: Arc<Catalog>,
    loaded: LoadedTable,
}

fn catalog_name(supervisor: &Supervisor) -> &str {
    supervisor.spec.table.catalog.as_deref().unwrap_or_default()
}

fn look_every(supervisor: &Supervisor) -> Duration {
    supervisor.spec.tasks.publish_every.0.clamp(LOOK_EVERY_MIN, LOOK_EVERY_MAX)
}

impl OutsideDuties {
    /// It returns only for a deleted supervisor, once there is nothing more that it can commit.
    pub async fn run(&self) {
        let mut news = self.supervised.news.subscribe();
        let (mut memories, mut backoff) = (<[Memory; 2]>::default(), BACKOFF_MIN);
        loop {
            news.mark_unchanged();
            let (state, supervisor) = self.supervised.state().await;
            let table = &supervisor.table;
            let is_tended = supervisor.has_outside_table() && table.halt.is_none();
            let can_finish =
                is_tended && table.is_fitted && TableKind::ALL.iter().any(|kind| !table.files(*kind).is_projected());
            if state.deleted.contains_key(&supervisor.id) && !can_finish {
                return self.show(None);
            }
            if !is_tended {
                memories = <_>::default();
                self.show(None);
                let _ = news.changed().await;
            } else if self.tend_and_report(&supervisor, &mut memories).await {
                backoff = BACKOFF_MIN;
                let _ = timeout(look_every(&supervisor), news.changed()).await;
            } else {
                sleep(backoff).await;
                backoff = BACKOFF_MAX.min(backoff * 2);
            }
        }
    }

    /// Whether all went well. What did not is in the supervisor's status, or has halted it.
    async fn tend_and_report(&self, supervisor: &Supervisor, memories: &mut [Memory; 2]) -> bool {
        let Err(setback) = self.tend(supervisor, memories).await else {
            self.show(None);
            return true;
        };
        for memory in memories {
            (memory.looked_at, memory.intact) = (None, None);
        }
        match setback {
            Setback::Overtaken => {}
            Setback::Failing(wait, error) => self.show(Some((wait, error))),
            Setback::Fault(kind, fault) => {
                let error = fault.explain(supervisor, kind);
                warn!(error, "halting");
                let _ = self.record(OutsideCommand::Halt { spec_version: supervisor.spec_version, error }).await;
            }
        }
        false
    }

    fn show(&self, trouble: Option<(Wait, String)>) {
        let former = self.supervised.with_soft_state(|soft| {
            if trouble.is_none() {
                soft.committing_since = None;
            }
            std::mem::replace(&mut soft.catalog_trouble, trouble.clone())
        });
        match (former, trouble) {
            (None, Some((_, error))) => warn!(error, "cannot keep its tables; trying on"),
            (Some(_), None) => info!("keeping its tables again"),
            _ => {}
        }
    }

    async fn tend(&self, supervisor: &Supervisor, memories: &mut [Memory; 2]) -> Result<(), Setback> {
        let table = &supervisor.table;
        for kind in TableKind::ALL {
            if table.files(kind).outside.is_none() || table.is_accepted {
                self.attach(supervisor, kind).await?;
            }
        }
        for (kind, memory) in TableKind::ALL.into_iter().zip(memories) {
            if self.is_look_due(supervisor, kind, memory) {
                self.tend_table(supervisor, kind, memory).await?;
            }
        }
        Ok(())
    }

    fn is_look_due(&self, supervisor: &Supervisor, kind: TableKind, memory: &Memory) -> bool {
        let table = &supervisor.table;
        let is_behind = !table.is_fitted || !table.files(kind).is_projected();
        let is_stale = memory.looked_at.is_none_or(|at| at.elapsed() >= look_every(supervisor));
        let has_proposals = self.supervised.with_soft_state(|soft| !soft.proposed.is_empty());
        // A retry must not read a dead letter that another writer has deleted.
        let is_watched = kind == TableKind::Rows || !table.files(kind).segments.is_empty();
        is_behind || (kind == TableKind::Rows && has_proposals) || (is_watched && is_stale && supervisor.is_active())
    }

    async fn tend_table(&self, supervisor: &Supervisor, kind: TableKind, memory: &mut Memory) -> Result<(), Setback> {
        let uptime = self.supervised.uptime();
        self.supervised.with_soft_state(|soft| _ = soft.committing_since.get_or_insert(uptime));
        memory.looked_at = Some(Instant::now());
        let mut look = self.look(supervisor, kind).await?.ok_or(Setback::Fault(kind, Fault::Dropped))?;
        self.follow_watermark(&mut look).await?;
        if kind == TableKind::Rows {
            self.fit(&mut look, memory).await?;
        }
        self.release_disturbed_files(&mut look, memory).await?;
        if !look.files().is_projected() {
            self.commit(&look, memory).await?;
        }
        self.supervised.with_soft_state(|soft| soft.committing_since = None);
        Ok(())
    }

    /// None if the catalog has no such table.
    async fn look(&self, supervisor: &Supervisor, kind: TableKind) -> Result<Option<Look>, Setback> {
        let catalog = self.catalogs.get(catalog_name(supervisor))?;
        let Some(loaded) = catalog.load(&supervisor.spec.identifier(kind)).await? else { return Ok(None) };
        Ok(Some(Look { kind, supervisor: self.refreshed(supervisor).await?, catalog, loaded }))
    }

    /// The supervisor as it is now, unless its spec has changed, which may name another table.
    async fn refreshed(&self, supervisor: &Supervisor) -> Result<Arc<Supervisor>, Setback> {
        let (_, current) = self.supervised.state().await;
        if current.spec_version == supervisor.spec_version { Ok(current) } else { Err(Setback::Overtaken) }
    }

    async fn record(&self, command: OutsideCommand) -> Result<(), Setback> {
        let command = self.supervised.files_command(FilesCommand::Outside(command));
        Ok(self.decider.submit_as_leader(command).await?)
    }

    async fn record_in(&self, look: &mut Look, command: OutsideCommand) -> Result<(), Setback> {
        self.record(command).await?;
        look.supervisor = self.refreshed(&look.supervisor).await?;
        Ok(())
    }

    async fn store_of(&self, look: &Look) -> Result<TableStore, Setback> {
        let location = look.files().home().map_or(&look.loaded.metadata.location, |home| &home.location);
        Ok(self.catalogs.store_of(catalog_name(&look.supervisor), &look.loaded, location).await?)
    }
}

impl Look {
    fn files(&self) -> &Files {
        self.supervisor.table.files(self.kind)
    }

    fn is_keyed(&self) -> bool {
        self.kind == TableKind::Rows && self.supervisor.spec.is_keyed()
    }

    fn fault(&self, fault: Fault) -> Setback {
        Setback::Fault(self.kind, fault)
    }

    fn misfit(&self, problem: String) -> Setback {
        self.fault(Fault::Misfit(problem))
    }

    /// Commits a change of the table's shape, if there is one, and goes on from the catalog's answer.
    async fn reshape(&mut self, shape: &Shape) -> Result<(), Setback> {
        let commit = shape.commit_to(&self.loaded.metadata);
        if !commit.is_empty() {
            let changed = self.catalog.commit(&self.supervisor.spec.identifier(self.kind), &commit).await?;
            // What has happened to its rows since the load, such as a late commit or a rollback, must be followed first.
            let history = |metadata: &Metadata| (metadata.watermark(), metadata.main().map(|main| main.snapshot_id));
            if history(&changed.metadata) != history(&self.loaded.metadata) {
                return Err(Setback::Overtaken);
            }
            // The answer to a commit has no credentials.
            (self.loaded.metadata, self.loaded.metadata_location) = (changed.metadata, changed.metadata_location);
        }
        Ok(())
    }
}
