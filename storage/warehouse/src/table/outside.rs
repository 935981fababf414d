//! Writes the files of a snapshot for a table in an outside catalog. Committing it is the caller's part.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use object_store::path::Path;
use stoplog_model::schema::{Layout, Schema};
use stoplog_model::segment::{Segment, TableChange, Writer};
use stoplog_model::state::Home;
use stoplog_model::{ClusterId, Hash, Offsets, Seq, Time};
use tempfile::NamedTempFile;

use super::manifest::Stamp;
use super::new_files::NewFiles;
use super::snapshot::NewList;
use super::step::{Step, Summary, net_effect, progress_summary};
use super::table_store::TableStore;
use super::types::TableTypes;
use crate::store::REQUESTS_IN_FLIGHT_MAX;
use crate::{Error, Warehouse};

/// All that the next snapshot is made from.
pub struct NewSnapshot<'a> {
    pub cluster: ClusterId,
    /// Sets this attempt's files and id apart from those of any other.
    pub nonce: u64,
    /// The id, the manifest list and the summary of the table's current snapshot, if it has one.
    pub parent: Option<(i64, &'a str, &'a Summary)>,
    pub sequence_number: i64,
    /// Only a table of version 3 has one.
    pub next_row_id: Option<u64>,
    pub schema: &'a Schema,
    /// The catalog's partition spec for each of the log's layouts, by the layout's id.
    pub specs: BTreeMap<i32, Layout>,
    /// They either all add rows, or all rewrite them.
    pub changes: &'a [Arc<TableChange>],
    /// The last event that it reflects.
    pub seq: Seq,
    /// The cursor, if the snapshot has every row below it.
    pub offsets: Option<&'a Offsets>,
    pub complete_through: Option<Time>,
}

pub struct WrittenSnapshot {
    pub snapshot_id: i64,
    pub manifest_list: String,
    /// In version 3, the row ids that it gives out.
    pub row_ids: Option<Range<u64>>,
    pub summary: Summary,
}

/// The same change, with each file at its path below the table's location.
fn at_home(change: &TableChange) -> TableChange {
    let moved = |segment: &Segment| Segment { path: Home::path_of(&segment.path), ..segment.clone() };
    let (added, removed) = (change.added.iter().map(moved).collect(), change.removed.iter().map(moved).collect());
    TableChange { added, removed, same_rows: change.same_rows }
}

impl TableStore {
    /// It reads the footer of each file that it adds, so it fails if one is missing.
    pub async fn write_snapshot(&self, new: &NewSnapshot<'_>) -> Result<WrittenSnapshot, Error> {
        let write = async {
            let changes: Vec<_> = new.changes.iter().map(|change| at_home(change)).collect();
            let step = net_effect(&changes.iter().collect::<Vec<_>>()).unwrap_or_else(Step::empty);
            let stamp = Stamp::from_seed(Hash::of(&[&new.nonce.to_le_bytes()]), new.sequence_number);
            let stem = format!("metadata/{}-{:016x}", Writer::Projection(new.cluster, new.seq), new.nonce);
            let mut files = NewFiles::new(self, TableTypes::outside(new.schema, &new.specs)?, new.next_row_id, stem);
            let parent = new.parent.map(|(id, list, _)| (id, list));
            let NewList { location: manifest_list, row_ids } = files.add_manifest_list(parent, &step, stamp).await?;
            files.write().await?;
            let mut summary = step.summary(new.parent.map(|(_, _, summary)| summary));
            summary.extend(progress_summary(new.seq, new.offsets, new.complete_through)?);
            Ok(WrittenSnapshot { snapshot_id: stamp.snapshot_id, manifest_list, row_ids, summary })
        };
        self.home.attempt("write a snapshot in", "metadata", write).await
    }

    /// Those of the log's `segments` that are not in the table's location.
    pub async fn lacking(&self, segments: Vec<Segment>) -> Result<Vec<Segment>, Error> {
        let checks = stream::iter(segments).map(|segment| self.if_lacking(segment)).buffered(REQUESTS_IN_FLIGHT_MAX);
        let checked: Vec<_> = checks.try_collect().await?;
        Ok(checked.into_iter().flatten().collect())
    }

    async fn if_lacking(&self, segment: Segment) -> Result<Option<Segment>, Error> {
        let path = Home::path_of(&segment.path);
        let look = async { Ok(self.home.store.head(&Path::parse(&path)?).await?) };
        match self.home.attempt("look for", &path, look).await {
            Ok(_) => Ok(None),
            Err(error) if error.is_not_found() => Ok(Some(segment)),
            Err(error) => Err(error),
        }
    }

    /// Brings a segment from the cluster's own warehouse into the table's location. False if it is not there.
    pub async fn copy_from(&self, warehouse: &Warehouse, segment: &Segment) -> Result<bool, Error> {
        let copy = NamedTempFile::with_prefix("stoplog-move-")
            .map_err(|cause| warehouse.error("copy", &segment.path, cause))?;
        let checksum = match warehouse.download(&segment.path, copy.path()).await {
            Err(error) if error.is_not_found() => return Ok(false),
            downloaded => downloaded?,
        };
        if checksum != segment.checksum {
            return Err(warehouse.error("copy", &segment.path, "it does not match its checksum"));
        }
        self.home.upload(copy.path(), &Home::path_of(&segment.path)).await?;
        Ok(true)
    }
}
