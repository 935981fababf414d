//! Makes a snapshot's manifests and its manifest list.
//!
//! Manifests are merged in tiers by their number of files, so that a table has few of them and an entry is
//! rewritten only a few times. New files get a manifest of their own: they are the likeliest to be compacted
//! soon, which would otherwise rewrite a large one each time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestFile, ManifestStatus, Operation};
use stoplog_model::segment::{Writer, file_name};

use super::manifest::{self, Entry, ManifestKind, Stamp, live_files, may_have_live_files};
use super::new_files::NewFiles;
use super::step::Step;
use super::tiers::{MERGE_WIDTH, SMALL_FILES_MAX, Tiers};
use crate::error::Cause;
use crate::store::REQUESTS_IN_FLIGHT_MAX;

/// Entries that are to be written, by the kind of their manifest.
type Entries = BTreeMap<ManifestKind, Vec<Entry>>;

pub struct NewList {
    pub location: String,
    /// In version 3, the row ids that it has given out.
    pub row_ids: Option<Range<u64>>,
}

impl NewFiles<'_> {
    /// `parent` is the id and the manifest list of the snapshot before.
    pub async fn add_manifest_list(
        &mut self,
        parent: Option<(i64, &str)>,
        step: &Step<'_>,
        stamp: Stamp,
    ) -> Result<NewList, Cause> {
        let mut kept = Vec::new();
        if let Some((_, list)) = parent {
            let manifests = self.load::<Vec<ManifestFile>>(list).await?;
            kept.extend(manifests.iter().filter(|manifest| may_have_live_files(manifest)).cloned());
            self.supersede(list);
        }
        let tiers = Tiers::of(&kept, step.added.len(), self.types.measured.len());
        let added = self.added_entries(step, stamp).await?;
        let rewritten = match step.drops_removed_entries {
            true => self.drop_removed_entries(&mut kept).await?,
            false => self.remove_files(step, &mut kept).await?,
        };
        let merged = self.merge_tiers(tiers, &mut kept).await?;

        // Newest first, as in Iceberg's own lists.
        let mut manifests = Vec::new();
        for (kind, entries) in [added, rewritten].into_iter().flatten().chain(merged) {
            for entries in entries.chunks(tiers.files_max(kind) as usize) {
                manifests.push(self.add_manifest(entries, kind, stamp).await?);
            }
        }
        manifests.append(&mut kept);
        let first_row_id = self.next_row_id;
        self.next_row_id = first_row_id.map(|first| manifest::number_rows(&mut manifests, first));
        let row_ids = first_row_id.zip(self.next_row_id).map(|(first, next)| first..next);

        let path = self.next_path("list.avro");
        let location = self.warehouse().location(&path);
        let list = manifest::encode_list(&manifests, stamp, parent.map(|(id, _)| id), first_row_id).await?;
        self.add(path, list, manifests);
        Ok(NewList { location, row_ids })
    }

    async fn entries_of(&self, manifest: &ManifestFile) -> Result<Vec<Entry>, Cause> {
        let listed = self.load::<Vec<Entry>>(&manifest.manifest_path).await?;
        Ok(Entry::all_carried_over(&listed, manifest))
    }

    async fn added_entries(&self, step: &Step<'_>, stamp: Stamp) -> Result<Entries, Cause> {
        // In the order of time, so that each manifest of a large backlog covers a short stretch of it.
        let mut segments = step.added.clone();
        segments.sort_by_key(|segment| segment.partition.until);
        let reads: Vec<_> = segments.iter().map(|segment| self.warehouse().data_file(segment, &self.types)).collect();
        let files: Vec<_> = stream::iter(reads).buffered(REQUESTS_IN_FLIGHT_MAX).try_collect().await?;
        let mut entries = Entries::new();
        for (segment, file) in segments.iter().zip(files) {
            let entry = Entry::added(file, stamp);
            entries.entry(ManifestKind::of(segment)).or_default().push(entry);
        }
        Ok(entries)
    }

    /// Takes the manifests that list a removed file out of `kept`, and gives their entries.
    async fn remove_files(&mut self, step: &Step<'_>, kept: &mut Vec<ManifestFile>) -> Result<Entries, Cause> {
        let mut sought: BTreeSet<_> = step.removed.keys().map(|path| file_name(path)).collect();
        let specs = step.removed.values().map(|segment| self.types.manifest_spec(segment.partition.layout));
        let specs = specs.map(|spec| Ok(spec?.spec_id())).collect::<Result<BTreeSet<_>, Cause>>()?;
        // Large manifests are read last: oldest first for `retain`, and newest first for compaction.
        let direction = if step.operation == Operation::Delete { 1 } else { -1 };
        kept.sort_by_key(|manifest| {
            (live_files(manifest) > SMALL_FILES_MAX).then(|| direction * manifest.min_sequence_number)
        });
        let mut entries = Entries::new();
        for manifest in std::mem::take(kept) {
            let may_list_one = !sought.is_empty() && specs.contains(&manifest.partition_spec_id);
            let Some(kind) = self.types.kind_of(&manifest).filter(|_| may_list_one) else {
                kept.push(manifest);
                continue;
            };
            let mut listed = self.entries_of(&manifest).await?;
            for entry in listed.iter_mut().filter(|entry| sought.remove(file_name(entry.file.file_path()))) {
                entry.status = ManifestStatus::Deleted;
            }
            if listed.iter().all(Entry::is_live) {
                kept.push(manifest);
                continue;
            }
            entries.entry(kind).or_default().extend(listed);
            self.supersede(&manifest.manifest_path);
        }
        match sought.first() {
            Some(name) => Err(format!("{name} is to be removed, but the table does not have it").into()),
            None => Ok(entries),
        }
    }

    /// Takes the manifests that still list a removed file out of `kept`, and gives their other entries.
    async fn drop_removed_entries(&mut self, kept: &mut Vec<ManifestFile>) -> Result<Entries, Cause> {
        let mut entries = Entries::new();
        for manifest in kept.extract_if(.., |manifest| manifest.has_deleted_files()).collect::<Vec<_>>() {
            let kind = self.types.kind_of(&manifest).ok_or("a manifest has a partition spec that the table lacks")?;
            entries.entry(kind).or_default().extend(self.entries_of(&manifest).await?);
            self.supersede(&manifest.manifest_path);
        }
        Ok(entries)
    }

    /// Takes the manifests of every full tier out of `kept`, and gives each tier's kind and entries.
    async fn merge_tiers(
        &mut self,
        tiers: Tiers,
        kept: &mut Vec<ManifestFile>,
    ) -> Result<Vec<(ManifestKind, Vec<Entry>)>, Cause> {
        let mut widths = BTreeMap::<_, u32>::new();
        for tier in kept.iter().filter_map(|manifest| self.tier(tiers, manifest)) {
            *widths.entry(tier).or_default() += 1;
        }
        let mut merged = Vec::new();
        for ((kind, tier), _) in widths.into_iter().filter(|(_, width)| *width >= MERGE_WIDTH) {
            // A table that has just outgrown its manifests has many large ones to merge, and a commit takes a few.
            let width = if MERGE_WIDTH.pow(tier) < SMALL_FILES_MAX { usize::MAX } else { MERGE_WIDTH as usize };
            let members = kept.extract_if(.., |manifest| self.tier(tiers, manifest) == Some((kind, tier)));
            let members: Vec<_> = members.take(width).collect();
            let mut entries = Vec::new();
            for manifest in members.iter().rev() {
                entries.extend(self.entries_of(manifest).await?);
                self.supersede(&manifest.manifest_path);
            }
            merged.push((kind, entries));
        }
        Ok(merged)
    }

    /// Its kind and its tier, unless it is full or another writer's.
    fn tier(&self, tiers: Tiers, manifest: &ManifestFile) -> Option<(ManifestKind, u32)> {
        Writer::of(&manifest.manifest_path)?;
        let kind = self.types.kind_of(manifest)?;
        Some((kind, tiers.tier(kind, live_files(manifest))?))
    }

    async fn add_manifest(
        &mut self,
        entries: &[Entry],
        kind: ManifestKind,
        stamp: Stamp,
    ) -> Result<ManifestFile, Cause> {
        let path = self.next_path("avro");
        let location = self.warehouse().location(&path);
        let (manifest, bytes) = manifest::encode(location, entries, kind, &self.types, stamp, self.version()).await?;
        self.add(path, bytes, entries.iter().filter(|entry| entry.is_live()).cloned().collect::<Vec<_>>());
        if live_files(&manifest) == 0 {
            self.supersede(&manifest.manifest_path);
        }
        // Encoding never waits, and a large backlog has many manifests.
        tokio::task::yield_now().await;
        Ok(manifest)
    }
}
