//! Makes a snapshot: its manifests, its manifest list and its summary.
//!
//! Manifests are merged in tiers by their number of files, so that a table has few of them and an entry is
//! rewritten only a few times. New files get a manifest of their own: they are the likeliest to be compacted
//! soon, which would otherwise rewrite a large one each time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestFile, ManifestStatus};

use super::draft::Draft;
use super::manifest::{self, Entry, Stamp, live_files};
use super::step::Step;
use crate::error::Cause;
use crate::store::REQUESTS_IN_FLIGHT_MAX;

/// This many manifests of one tier become one of the next.
const MERGE_WIDTH: u32 = 8;

/// The most entries in a manifest, which bounds the cost of removing one file. A full one is not merged.
const MANIFEST_ENTRIES_MAX: u32 = MERGE_WIDTH.pow(3);

/// Entries that are to be written, by layout id.
type Entries = BTreeMap<i32, Vec<Entry>>;

impl Draft<'_> {
    pub async fn add_snapshot(&mut self, step: Step<'_>) -> Result<(), Cause> {
        let stamp = self.next_stamp();
        let mut kept = Vec::new();
        if let Some(list) = self.metadata.current().map(|parent| parent.manifest_list.clone()) {
            let manifests = self.load::<Vec<ManifestFile>>(&list).await?;
            kept.extend(manifests.iter().filter(|manifest| live_files(manifest) > 0).cloned());
            self.supersede(&list)?;
        }
        let added = self.added_entries(&step, stamp).await?;
        let rewritten = self.remove_files(&step, &mut kept).await?;
        let merged = self.merge_tiers(&mut kept).await?;

        // Newest first, as in Iceberg's own lists.
        let mut manifests = Vec::new();
        for (layout, entries) in [added, rewritten].into_iter().flatten().chain(merged) {
            for entries in entries.chunks(MANIFEST_ENTRIES_MAX as usize) {
                manifests.push(self.add_manifest(entries, layout, stamp).await?);
            }
        }
        manifests.append(&mut kept);

        let parent = self.metadata.current().map(|parent| parent.snapshot_id);
        let path = self.next_path("list.avro");
        self.metadata.push(stamp.snapshot_id, self.warehouse.location(&path), self.summary(&step)?);
        let list = manifest::encode_list(&manifests, stamp, parent).await?;
        self.add_file(path, list, manifests);
        Ok(())
    }

    async fn added_entries(&self, step: &Step<'_>, stamp: Stamp) -> Result<Entries, Cause> {
        // In the order of time, so that each manifest of a large backlog covers a short stretch of it.
        let mut segments = step.added.clone();
        segments.sort_by_key(|segment| segment.partition.until);
        let reads: Vec<_> = segments.iter().map(|segment| self.warehouse.data_file(segment, &self.types)).collect();
        let files: Vec<_> = stream::iter(reads).buffered(REQUESTS_IN_FLIGHT_MAX).try_collect().await?;
        let mut entries = Entries::new();
        for (segment, file) in segments.iter().zip(files) {
            let entry = Entry { status: ManifestStatus::Added, added: stamp, file: Arc::new(file) };
            entries.entry(segment.partition.layout).or_default().push(entry);
        }
        Ok(entries)
    }

    /// Takes the manifests that list a removed file out of `kept`, and gives their entries.
    async fn remove_files(&mut self, step: &Step<'_>, kept: &mut Vec<ManifestFile>) -> Result<Entries, Cause> {
        let layouts: BTreeSet<_> = step.removed.values().map(|segment| segment.partition.layout).collect();
        let mut sought: BTreeSet<_> = step.removed.keys().map(|path| self.warehouse.location(path)).collect();
        let mut entries = Entries::new();
        for manifest in std::mem::take(kept) {
            if sought.is_empty() || !layouts.contains(&manifest.partition_spec_id) {
                kept.push(manifest);
                continue;
            }
            let listed = self.load::<Vec<Entry>>(&manifest.manifest_path).await?;
            if !listed.iter().any(|entry| sought.contains(entry.file.file_path())) {
                kept.push(manifest);
                continue;
            }
            entries.entry(manifest.partition_spec_id).or_default().extend(listed.iter().map(|entry| {
                let removed = sought.remove(entry.file.file_path());
                Entry {
                    status: if removed { ManifestStatus::Deleted } else { ManifestStatus::Existing },
                    ..entry.clone()
                }
            }));
            self.supersede(&manifest.manifest_path)?;
        }
        match sought.first() {
            Some(location) => Err(format!("{location} is to be removed, but the table does not have it").into()),
            None => Ok(entries),
        }
    }

    /// Takes the manifests of every full tier out of `kept`, and gives each tier's layout and entries.
    async fn merge_tiers(&mut self, kept: &mut Vec<ManifestFile>) -> Result<Vec<(i32, Vec<Entry>)>, Cause> {
        let tier = |manifest: &ManifestFile| {
            let files = live_files(manifest);
            (files < MANIFEST_ENTRIES_MAX).then(|| (manifest.partition_spec_id, files.ilog(MERGE_WIDTH)))
        };
        let mut widths = BTreeMap::<_, u32>::new();
        for tier in kept.iter().filter_map(tier) {
            *widths.entry(tier).or_default() += 1;
        }
        let mut merged = Vec::new();
        for (full, _) in widths.into_iter().filter(|(_, width)| *width >= MERGE_WIDTH) {
            let members: Vec<_> = kept.extract_if(.., |manifest| tier(manifest) == Some(full)).collect();
            let mut entries = Vec::new();
            for manifest in members.iter().rev() {
                let listed = self.load::<Vec<Entry>>(&manifest.manifest_path).await?;
                entries.extend(listed.iter().map(|entry| Entry { status: ManifestStatus::Existing, ..entry.clone() }));
                self.supersede(&manifest.manifest_path)?;
            }
            merged.push((full.0, entries));
        }
        Ok(merged)
    }

    async fn add_manifest(&mut self, entries: &[Entry], layout: i32, stamp: Stamp) -> Result<ManifestFile, Cause> {
        let path = self.next_path("avro");
        let location = self.warehouse.location(&path);
        let (manifest, bytes) = manifest::encode(location, entries, layout, &self.types, stamp).await?;
        self.add_file(path, bytes, entries.iter().filter(|entry| entry.is_live()).cloned().collect::<Vec<_>>());
        if live_files(&manifest) == 0 {
            self.supersede(&manifest.manifest_path)?;
        }
        // Encoding never waits, and a large backlog has many manifests.
        tokio::task::yield_now().await;
        Ok(manifest)
    }

    fn summary(&self, step: &Step<'_>) -> Result<BTreeMap<String, String>, Cause> {
        let mut summary = step.counters(self.metadata.current().map(|parent| &parent.summary));
        summary.insert("operation".into(), step.operation.as_str().into());
        summary.insert("stoplog.seq".into(), self.projection.seq.to_string());
        summary.insert("stoplog.offsets".into(), serde_json::to_string(&self.projection.offsets)?);
        summary
            .extend(self.projection.complete_through.map(|time| ("stoplog.complete-through".into(), time.to_string())));
        Ok(summary)
    }
}
