//! The leader's duty for a purged supervisor: it removes the tables' files, and then has the state forget it.

use std::sync::Arc;
use std::time::Duration;

use stoplog_catalog::{Catalogs, LoadedTable};
use stoplog_model::command::FilesCommand;
use stoplog_model::protocol::{OutsideTable, Wait};
use stoplog_model::segment::{TableKind, Writer};
use stoplog_model::state::{Home, Supervisor};
use stoplog_model::{Code, Refusal, Seq};
use stoplog_warehouse::TableStore;
use tokio::time::sleep;
use tracing::warn;

use super::RETRY_AFTER;
use super::supervised::Supervised;
use crate::decider::Decider;
use crate::refusals::warehouse_unavailable;
use crate::store::Store;

const BACKOFF_MAX: Duration = Duration::from_secs(30);

pub(super) struct PurgeDuty {
    pub supervised: Supervised,
    pub decider: Decider,
    pub store: Arc<Store>,
    pub catalogs: Arc<Catalogs>,
}

impl PurgeDuty {
    pub async fn run(self) {
        let mut backoff = RETRY_AFTER;
        loop {
            let (_, supervisor) = self.supervised.state().await;
            let Err(refusal) = self.purge(&supervisor).await else { return };
            let error = Some(format!("cannot purge it: {refusal}"));
            if self.supervised.with_soft_state(|soft| soft.set_trouble(Wait::Warehouse, error)) {
                warn!(%refusal, "cannot purge its tables; trying on");
            }
            sleep(backoff).await;
            backoff = BACKOFF_MAX.min(backoff * 2);
        }
    }

    async fn purge(&self, supervisor: &Supervisor) -> Result<(), Refusal> {
        // A cluster that is restored from the archive must know that the table's files are gone.
        let archived = self.supervised.await_archive(supervisor.table.purge.unwrap_or(Seq::MAX)).await;
        archived.map_err(|error| warehouse_unavailable(format!("it waits for the archive: {error}")))?;
        for kind in TableKind::ALL {
            self.drop_outside_table(supervisor, kind).await?;
        }
        // A task or a former leader may have been writing when the first listing was made.
        while self.remove_directories(supervisor).await? > 0 {
            sleep(RETRY_AFTER).await;
        }
        self.store.index()?.forget_lineage(supervisor.id).await?;
        let purged = self.supervised.files_command(FilesCommand::NotePurged);
        self.decider.submit_as_leader(purged).await
    }

    /// Returns how many files there were.
    async fn remove_directories(&self, supervisor: &Supervisor) -> Result<usize, Refusal> {
        let (warehouse, mut files) = (self.store.warehouse()?, 0);
        for kind in TableKind::ALL {
            files +=
                warehouse.remove_directory(&supervisor.table.directory(kind)).await.map_err(warehouse_unavailable)?;
        }
        Ok(files)
    }

    /// Others may keep files at its location, so that is never listed. The catalog removes what it knows of, if it does
    /// that at all, and then go the files that the log knows of.
    async fn drop_outside_table(&self, supervisor: &Supervisor, kind: TableKind) -> Result<(), Refusal> {
        let Some((table, store)) = droppable_table(&self.catalogs, supervisor, kind).await? else { return Ok(()) };
        let catalog = self.catalogs.get(&table.catalog).map_err(warehouse_unavailable)?;
        catalog.drop_table(&table.identifier).await.map_err(warehouse_unavailable)?;
        let known = supervisor.table.all_files().filter(|file| TableKind::of(&file.path) == kind);
        let paths: Vec<_> = known.map(|file| Home::path_of(&file.path)).collect();
        store.home.delete(&paths).await.map_err(warehouse_unavailable)
    }
}

/// The supervisor's table in an outside catalog, unless that is gone or is no longer the one that it wrote.
///
/// A table with files of another writer's is refused, since their rows would go too.
pub(crate) async fn droppable_table(
    catalogs: &Catalogs,
    supervisor: &Supervisor,
    kind: TableKind,
) -> Result<Option<(OutsideTable, TableStore)>, Refusal> {
    let Some(table) = supervisor.outside_table(kind) else { return Ok(None) };
    let catalog = catalogs.get(&table.catalog).map_err(warehouse_unavailable)?;
    let is_its_own = |loaded: &LoadedTable| {
        let writer = loaded.metadata.watermark().map(|watermark| watermark.supervisor);
        loaded.metadata.table_uuid == table.home.uuid && writer.is_none_or(|writer| writer == supervisor.table.writer())
    };
    let loaded = catalog.load(&table.identifier).await.map_err(warehouse_unavailable)?;
    let Some(loaded) = loaded.filter(is_its_own) else { return Ok(None) };
    let store =
        catalogs.store_of(&table.catalog, &loaded, &table.home.location).await.map_err(warehouse_unavailable)?;
    let files = match loaded.metadata.main() {
        Some(main) => store.contents(&main.manifest_list).await.map_err(warehouse_unavailable)?,
        None => Vec::new(),
    };
    if files.iter().any(|file| Writer::of(&file.location).is_none()) {
        return Err(Code::Conflict.because(format!(
            "{}: table {} in catalog {} has files of another writer's, so Stoplog does not drop it. Drop it there \
             yourself, and purge again; or delete the supervisor without --purge",
            supervisor.name(),
            table.identifier,
            table.catalog
        )));
    }
    Ok(Some((table, store)))
}
