//! A version of a table in Stoplog's own catalog, in the making.

use std::collections::BTreeMap;

use iceberg::spec::Operation;
use stoplog_model::Hash;
use stoplog_model::segment::{Writer, version_prefix};

use super::manifest::Stamp;
use super::metadata::Metadata;
use super::new_files::NewFiles;
use super::step::{Step, progress_summary};
use super::table_store::TableStore;
use super::types::TableTypes;
use super::{Projected, Projection};
use crate::error::Cause;

pub struct Draft<'a> {
    projection: &'a Projection,
    metadata: Metadata,
    /// A hash of the projection. Names and snapshot ids come from it, so one name has one meaning.
    seed: Hash,
    files: NewFiles<'a>,
}

impl<'a> Draft<'a> {
    pub async fn begin(store: &'a TableStore, projection: &'a Projection) -> Result<Self, Cause> {
        let warehouse = &store.home;
        let types = TableTypes::new(&projection.schema, &projection.layouts)?;
        let mut metadata = match &projection.parent {
            Some(parent) => warehouse.load::<Metadata>(parent).await?.successor(warehouse.location(parent)),
            None => Metadata::new(projection),
        };
        metadata.update(projection, &types, warehouse.uri(&projection.directory))?;
        let seed = seed(projection)?;
        let prefix = Writer::Projection(projection.cluster, projection.version).prefix(&projection.directory);
        let mut files =
            NewFiles::new(store, types, metadata.next_row_id, format!("{prefix}{}", attempt(projection, seed)));
        if let Some(parent) = &projection.parent {
            files.supersede(&warehouse.location(parent));
        }
        Ok(Self { projection, metadata, seed, files })
    }

    pub async fn add_snapshot(&mut self, step: Step<'_>) -> Result<(), Cause> {
        let stamp = Stamp::from_seed(self.seed, self.metadata.last_sequence_number + 1);
        let parent = self.metadata.current().map(|parent| (parent.snapshot_id, parent.manifest_list.as_str()));
        let list = self.files.add_manifest_list(parent, &step, stamp).await?;
        self.metadata.push(stamp.snapshot_id, list, self.summary(&step)?);
        Ok(())
    }

    /// A manifest keeps the entry of a removed file, and so its bounds, until it is next written.
    pub async fn forget_removed_files(&mut self) -> Result<(), Cause> {
        if self.metadata.current().is_some() {
            self.add_snapshot(Step { operation: Operation::Replace, drops_removed_entries: true, ..Step::empty() })
                .await?;
            self.metadata.expire_all_but_current();
        }
        Ok(())
    }

    fn summary(&self, step: &Step<'_>) -> Result<BTreeMap<String, String>, Cause> {
        let Projection { seq, offsets, complete_through, .. } = self.projection;
        let mut summary = step.summary(self.metadata.current().map(|parent| &parent.summary));
        summary.extend(progress_summary(*seq, Some(offsets), *complete_through)?);
        Ok(summary)
    }

    pub async fn write(mut self) -> Result<Projected, Cause> {
        let Projection { cluster, version, directory, now, keep_snapshots, .. } = self.projection;
        let next_expiry = self.metadata.expire(*now, *keep_snapshots);
        let prefix = version_prefix(directory, *cluster, *version);
        let path = format!("{prefix}{}.metadata.json", attempt(self.projection, self.seed));
        self.files.add(path.clone(), serde_json::to_vec(&self.metadata)?.into(), self.metadata);
        self.files.write().await?;
        Ok(Projected { metadata: path, next_expiry })
    }
}

/// The part of a name that no other attempt at this version has.
fn attempt(projection: &Projection, seed: Hash) -> String {
    format!("{:016x}-{:016x}", projection.nonce, seed.short())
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
        properties,
        iceberg_version,
        sort_order,
        forgets_removed_files,
    } = projection;
    let table =
        (directory, cluster, version, nonce, parent, schema, layouts, layout, properties, iceberg_version.number());
    let upkeep = (keep_snapshots, sort_order, forgets_removed_files);
    Ok(Hash::of(&[&serde_json::to_vec(&(table, changes, seq, offsets, complete_through, now, upkeep))?]))
}
