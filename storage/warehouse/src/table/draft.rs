//! A table version in the making. Its files stay in memory, and are written together at the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use stoplog_model::Hash;
use stoplog_model::segment::{Writer, version_prefix};

use super::cache::{Parse, Parsed};
use super::manifest::Stamp;
use super::metadata::Metadata;
use super::types::TableTypes;
use super::{Projected, Projection};
use crate::Warehouse;
use crate::error::Cause;
use crate::store::REQUESTS_IN_FLIGHT_MAX;

pub struct Draft<'a> {
    pub warehouse: &'a Warehouse,
    pub projection: &'a Projection,
    pub types: TableTypes,
    pub metadata: Metadata,
    /// A hash of the projection. Names and snapshot ids come from it, so one name has one meaning.
    seed: Hash,
    /// By path.
    files: BTreeMap<String, (Bytes, Parsed)>,
    /// The paths of the files that the next version will not read.
    superseded: Vec<String>,
}

impl<'a> Draft<'a> {
    pub async fn begin(warehouse: &'a Warehouse, projection: &'a Projection) -> Result<Self, Cause> {
        let types = TableTypes::new(&projection.schema, &projection.layouts)?;
        let mut metadata = match &projection.parent {
            Some(parent) => warehouse.load::<Metadata>(parent).await?.successor(warehouse.location(parent)),
            None => Metadata::new(projection),
        };
        metadata.update(projection, &types, warehouse.uri(&projection.directory))?;
        let (seed, superseded) = (seed(projection)?, projection.parent.iter().cloned().collect());
        Ok(Self { warehouse, projection, types, metadata, seed, files: BTreeMap::new(), superseded })
    }

    /// The next snapshot's id is below 2^53, so that every JSON reader keeps it exact.
    pub fn next_stamp(&self) -> Stamp {
        let sequence_number = self.metadata.last_sequence_number + 1;
        let id = Hash::of(&[&self.seed.0, &sequence_number.to_le_bytes()]).short() >> 11;
        Stamp { snapshot_id: id.max(1).cast_signed(), sequence_number }
    }

    /// The path for the next manifest or manifest list that is added.
    pub fn next_path(&self, ending: &str) -> String {
        let Projection { cluster, version, directory, .. } = self.projection;
        let prefix = Writer::Projection(*cluster, *version).prefix(directory);
        format!("{prefix}{}-{}.{ending}", self.attempt(), self.files.len())
    }

    fn metadata_path(&self) -> String {
        let Projection { cluster, version, directory, .. } = self.projection;
        format!("{}{}.metadata.json", version_prefix(directory, *cluster, *version), self.attempt())
    }

    /// The part of a name that no other attempt at this version has.
    fn attempt(&self) -> String {
        format!("{:016x}-{:016x}", self.projection.nonce, self.seed.short())
    }

    pub fn add_file<T: Parse>(&mut self, path: String, bytes: Bytes, parsed: T) {
        self.files.insert(path, (bytes, Arc::new(parsed)));
    }

    pub async fn load<T: Parse>(&self, location: &str) -> Result<Arc<T>, Cause> {
        let path = self.warehouse.path_of(location)?;
        match self.files.get(path).and_then(|(_, parsed)| parsed.clone().downcast().ok()) {
            Some(parsed) => Ok(parsed),
            None => Ok(self.warehouse.load(path).await?),
        }
    }

    pub fn supersede(&mut self, location: &str) -> Result<(), Cause> {
        self.superseded.push(self.warehouse.path_of(location)?.into());
        Ok(())
    }

    pub async fn write(mut self) -> Result<Projected, Cause> {
        let next_expiry = self.metadata.expire(self.projection.now, self.projection.keep_snapshots);
        let (path, metadata) = (self.metadata_path(), std::mem::take(&mut self.metadata));
        self.add_file(path.clone(), serde_json::to_vec(&metadata)?.into(), metadata);
        // A file that exists is from this same projection, tried before, and says the same.
        let writes: Vec<_> =
            self.files.iter().map(|(path, (bytes, _))| self.warehouse.create(path, bytes.clone())).collect();
        stream::iter(writes).buffer_unordered(REQUESTS_IN_FLIGHT_MAX).try_collect::<Vec<_>>().await?;
        for (path, (bytes, parsed)) in self.files {
            self.warehouse.cache.insert(&path, parsed, bytes.len());
        }
        for path in &self.superseded {
            self.warehouse.cache.forget(path);
        }
        Ok(Projected { metadata: path, next_expiry })
    }
}

fn seed(projection: &Projection) -> Result<Hash, Cause> {
    let Projection {
        directory,
        cluster,
        version,
        nonce,
        parent,
        schema,
        layouts,
        layout,
        changes,
        seq,
        offsets,
        complete_through,
        now,
        keep_snapshots,
    } = projection;
    let table = (directory, cluster, version, nonce, parent, schema, layouts, layout);
    Ok(Hash::of(&[&serde_json::to_vec(&(table, changes, seq, offsets, complete_through, now, keep_snapshots))?]))
}
