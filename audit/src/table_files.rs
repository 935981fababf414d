//! Where a supervisor's files are, and what a table in an outside catalog holds besides them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use roaring::{RoaringBitmap, RoaringTreemap};
use stoplog_catalog::{Catalogs, Metadata};
use stoplog_model::schema::Schema;
use stoplog_model::segment::{FileKind, Segment, TableKind, Writer};
use stoplog_model::state::{Home, Supervisor};
use stoplog_model::{Refusal, Seq};
use stoplog_warehouse::{TableFile, TableStore, Warehouse};

use crate::segments::{Columns, SegmentCopies, unavailable};

pub enum TableFiles {
    Own(Warehouse),
    /// The cluster's warehouse has the files that no snapshot lists.
    Outside(BTreeMap<TableKind, OutsideFiles>, Option<Warehouse>),
}

/// A table as its catalog had it when it was opened.
pub struct OutsideFiles {
    store: TableStore,
    metadata: Metadata,
    /// The paths of the files that wait for a commit.
    uncommitted: BTreeSet<String>,
}

impl TableFiles {
    /// None unless the supervisor's tables are in an outside catalog.
    pub async fn outside(supervisor: &Supervisor, catalogs: &Catalogs) -> anyhow::Result<Option<Self>> {
        let mut tables = BTreeMap::new();
        for kind in TableKind::ALL {
            let Some(table) = supervisor.outside_table(kind) else { return Ok(None) };
            let (name, identifier) = (&table.catalog, &table.identifier);
            let loaded = catalogs.get(name)?.load(identifier).await?;
            let Some(loaded) = loaded.filter(|loaded| loaded.metadata.table_uuid == table.home.uuid) else {
                anyhow::bail!(crate::Fault(format!("table {identifier} in catalog {name} was dropped or replaced")));
            };
            let store = catalogs.store_of(name, &loaded, &table.home.location).await?;
            let waiting = supervisor.table.files(kind).unprojected.iter().flat_map(|(_, change)| &change.added);
            let uncommitted = waiting.map(|file| file.path.clone()).collect();
            tables.insert(kind, OutsideFiles { store, metadata: loaded.metadata, uncommitted });
        }
        Ok(Some(Self::Outside(tables, None)))
    }

    /// The store that has the segment which the log calls `path`, and its path there.
    pub(crate) fn find(&self, path: &str) -> (Warehouse, String) {
        match self {
            Self::Own(warehouse) => (warehouse.clone(), path.into()),
            Self::Outside(_, Some(warehouse)) if !FileKind::of(path).is_in_snapshots() => {
                (warehouse.clone(), path.into())
            }
            Self::Outside(tables, _) => (tables[&TableKind::of(path)].store.home.clone(), Home::path_of(path)),
        }
    }

    /// The cluster's warehouse, if the file may still lie there: one that was written while its table moved to a
    /// catalog is copied only when it is committed.
    pub(crate) fn former_store(&self, path: &str) -> Option<&Warehouse> {
        let Self::Outside(tables, warehouse) = self else { return None };
        warehouse.as_ref().filter(|_| tables[&TableKind::of(path)].uncommitted.contains(path))
    }

    pub(crate) fn location(&self, path: &str) -> String {
        let (store, path) = self.find(path);
        store.location(&path)
    }

    /// The rows that one of Stoplog's own files of position deletes names, or none without such a file.
    pub(crate) async fn deleted_positions(
        &self,
        copies: &SegmentCopies,
        deletes: Option<&Segment>,
    ) -> Result<RoaringBitmap, Refusal> {
        let Some(deletes) = deletes else { return Ok(RoaringBitmap::new()) };
        let (store, path) = self.find(&deletes.path);
        copies.positions(&store, &path).await
    }

    pub(crate) fn outside_table(&self, kind: TableKind) -> Option<&OutsideFiles> {
        match self {
            Self::Own(_) => None,
            Self::Outside(tables, _) => tables.get(&kind),
        }
    }
}

impl OutsideFiles {
    pub(crate) fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The last event that the table shows.
    pub(crate) fn through(&self) -> Seq {
        self.metadata.watermark().map_or(0, |watermark| watermark.event.seq)
    }

    /// The data files of its current snapshot.
    pub(crate) async fn contents(&self) -> Result<Vec<TableFile>, Refusal> {
        match self.metadata.main() {
            Some(main) => self.store.contents(&main.manifest_list).await.map_err(unavailable),
            None => Ok(Vec::new()),
        }
    }

    /// Folds the coordinates of the rows of `file` into `sum`, less those that position deletes name.
    pub(crate) async fn fold_live_rows<T: Send + 'static>(
        &self,
        copies: &SegmentCopies,
        file: &TableFile,
        schema: Arc<Schema>,
        sum: T,
        add: impl Fn(&mut T, &RecordBatch) -> Result<(), String> + Send + 'static,
    ) -> Result<T, Refusal> {
        let deleted = self.deleted_positions(copies, file).await?;
        let add_live = move |(sum, first): &mut (T, u64), batch: &RecordBatch| {
            let positions = *first..*first + batch.num_rows() as u64;
            *first = positions.end;
            let is_live = positions.map(|position| Some(!deleted.contains(position))).collect();
            add(sum, &arrow_select::filter::filter_record_batch(batch, &is_live).map_err(|error| error.to_string())?)
        };
        let (store, path) = self.store.find(&file.location).map_err(unavailable)?;
        Ok(copies.fold(&store, &path, schema, Columns::Coordinates, (sum, 0), add_live).await?.0)
    }

    async fn deleted_positions(&self, copies: &SegmentCopies, file: &TableFile) -> Result<RoaringTreemap, Refusal> {
        let (schema, mut deleted) = (Arc::new(Schema::of_position_deletes()), RoaringTreemap::new());
        for deletes in &file.position_deletes {
            let (store, path) = self.store.find(deletes).map_err(unavailable)?;
            if Writer::of(deletes).is_some() {
                deleted.extend(copies.positions(&store, &path).await?.iter().map(u64::from));
                continue;
            }
            // Another writer's file may name rows of many.
            let location = file.location.clone();
            let add = move |deleted: &mut RoaringTreemap, batch: &RecordBatch| {
                let rows = batch.column(0).as_string::<i32>().iter().zip(batch.column(1).as_primitive::<Int64Type>());
                let of_this_file = rows.filter(|(named, _)| *named == Some(location.as_str()));
                deleted.extend(of_this_file.filter_map(|(_, position)| u64::try_from(position?).ok()));
                Ok(())
            };
            deleted = copies.fold(&store, &path, schema.clone(), Columns::All, deleted, add).await?;
        }
        Ok(deleted)
    }
}
