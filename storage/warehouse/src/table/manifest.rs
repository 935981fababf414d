//! Manifests and manifest lists, to and from Avro.

use std::sync::Arc;

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, FormatVersion, Manifest, ManifestContentType, ManifestEntry, ManifestFile, ManifestList,
    ManifestListWriter, ManifestStatus, ManifestWriterBuilder,
};
use stoplog_model::Hash;
use stoplog_model::segment::{FileKind, Segment};
use stoplog_model::spec::IcebergVersion;

use super::data_file::widened;
use super::types::TableTypes;
use crate::error::Cause;

/// The `iceberg` crate writes only to a `FileIO`, so it is given one in memory.
const SCRATCH: &str = "memory:///scratch";

/// What the files of one manifest have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ManifestKind {
    pub layout: i32,
    /// They are delete files.
    pub has_deletes: bool,
}

impl ManifestKind {
    pub fn of(segment: &Segment) -> Self {
        Self { layout: segment.partition.layout, has_deletes: FileKind::of(&segment.path) == FileKind::PositionDeletes }
    }
}

/// Which snapshot something belongs to.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub snapshot_id: i64,
    pub sequence_number: i64,
}

impl Stamp {
    /// The id is below 2^53, so that every JSON reader keeps it exact.
    pub fn from_seed(seed: Hash, sequence_number: i64) -> Self {
        let id = Hash::of(&[&seed.0, &sequence_number.to_le_bytes()]).short() >> 11;
        Self { snapshot_id: id.max(1).cast_signed(), sequence_number }
    }
}

/// Stands for a number that an entry leaves to its manifest, as other writers' new entries do.
const INHERITED: i64 = -1;

#[derive(Clone)]
pub struct Entry {
    pub status: ManifestStatus,
    /// When the file joined the table. Deletes apply to it by this sequence number.
    pub added: Stamp,
    /// Higher than that of `added` in a file that another writer has made from older ones.
    file_sequence_number: i64,
    /// In version 3, the id of its first row. A new file leaves that to its manifest.
    first_row_id: Option<i64>,
    pub file: Arc<DataFile>,
}

impl Entry {
    pub fn added(file: DataFile, stamp: Stamp) -> Self {
        Self {
            status: ManifestStatus::Added,
            added: stamp,
            file_sequence_number: stamp.sequence_number,
            first_row_id: None,
            file: file.into(),
        }
    }

    /// The live entries of `manifest`, as another manifest would list them.
    pub fn all_carried_over(entries: &[Self], manifest: &ManifestFile) -> Vec<Self> {
        let mut next_row_id = manifest.first_row_id.map(u64::cast_signed);
        let mut carried: Vec<_> = entries.iter().map(|entry| entry.carried_over(manifest)).collect();
        for entry in carried.iter_mut().filter(|entry| entry.first_row_id.is_none()) {
            entry.first_row_id = next_row_id;
            next_row_id = next_row_id.map(|id| id.saturating_add_unsigned(entry.file.record_count()));
        }
        carried
    }

    fn carried_over(&self, manifest: &ManifestFile) -> Self {
        let own_or = |own, inherited| if own == INHERITED { inherited } else { own };
        Self {
            status: ManifestStatus::Existing,
            added: Stamp {
                snapshot_id: own_or(self.added.snapshot_id, manifest.added_snapshot_id),
                sequence_number: own_or(self.added.sequence_number, manifest.sequence_number),
            },
            file_sequence_number: own_or(self.file_sequence_number, manifest.sequence_number),
            first_row_id: self.first_row_id,
            file: self.file.clone(),
        }
    }

    pub fn is_live(&self) -> bool {
        self.status != ManifestStatus::Deleted
    }
}

/// Another writer's manifest may lack its counts.
pub fn may_have_live_files(manifest: &ManifestFile) -> bool {
    manifest.has_added_files() || manifest.has_existing_files()
}

pub fn live_files(manifest: &ManifestFile) -> u32 {
    manifest.added_files_count.unwrap_or(0) + manifest.existing_files_count.unwrap_or(0)
}

pub async fn encode(
    location: String,
    entries: &[Entry],
    ManifestKind { layout, has_deletes }: ManifestKind,
    types: &TableTypes,
    stamp: Stamp,
    version: IcebergVersion,
) -> Result<(ManifestFile, Bytes), Cause> {
    let io = FileIO::new_with_memory();
    let (spec, partition_type) = (types.manifest_spec(layout)?.clone(), types.partition_type(layout)?);
    let builder =
        ManifestWriterBuilder::new(io.new_output(SCRATCH)?, Some(stamp.snapshot_id), types.schema.clone(), spec);
    let mut writer = match (version, has_deletes) {
        (IcebergVersion::V2, false) => builder.build_v2_data(),
        (IcebergVersion::V2, true) => builder.build_v2_deletes(),
        (IcebergVersion::V3, false) => builder.build_v3_data(),
        (IcebergVersion::V3, true) => builder.build_v3_deletes(),
    };
    for entry in entries {
        let file = widened(&entry.file, entry.first_row_id, layout, &partition_type)?;
        let Stamp { snapshot_id, sequence_number } = entry.added;
        let file_sequence_number = Some(entry.file_sequence_number);
        match entry.status {
            ManifestStatus::Added => writer.add_file(file, sequence_number),
            ManifestStatus::Existing => {
                writer.add_existing_file(file, snapshot_id, sequence_number, file_sequence_number)
            }
            ManifestStatus::Deleted => writer.add_delete_file(file, sequence_number, file_sequence_number),
        }?;
    }
    let oldest = entries.iter().filter(|entry| entry.is_live()).map(|entry| entry.added.sequence_number).min();
    let manifest = ManifestFile {
        manifest_path: location,
        sequence_number: stamp.sequence_number,
        min_sequence_number: oldest.unwrap_or(stamp.sequence_number),
        ..writer.write_manifest_file().await?
    };
    Ok((manifest, io.new_input(SCRATCH)?.read().await?))
}

/// The entries of the files that are in the table.
pub fn decode(bytes: &[u8]) -> Result<Vec<Entry>, Cause> {
    let (entries, _) = Manifest::parse_avro(bytes)?.into_parts();
    let live = entries.into_iter().filter(|entry| entry.is_alive()).map(Arc::unwrap_or_clone);
    let entry = |entry: ManifestEntry| Entry {
        status: entry.status,
        added: Stamp {
            snapshot_id: entry.snapshot_id.unwrap_or(INHERITED),
            sequence_number: entry.sequence_number.unwrap_or(INHERITED),
        },
        file_sequence_number: entry.file_sequence_number.unwrap_or(INHERITED),
        first_row_id: entry.data_file.first_row_id(),
        file: entry.data_file.into(),
    };
    Ok(live.map(entry).collect())
}

/// Gives row ids, from `next_row_id` on, to the manifests of data files that have none. Returns the next that is free.
pub fn number_rows(manifests: &mut [ManifestFile], mut next_row_id: u64) -> u64 {
    let lacks_ids =
        |manifest: &&mut ManifestFile| manifest.content == ManifestContentType::Data && manifest.first_row_id.is_none();
    for manifest in manifests.iter_mut().filter(lacks_ids) {
        manifest.first_row_id = Some(next_row_id);
        next_row_id += manifest.added_rows_count.unwrap_or(0) + manifest.existing_rows_count.unwrap_or(0);
    }
    next_row_id
}

/// Only a table of version 3 has a `first_row_id`.
pub async fn encode_list(
    manifests: &[ManifestFile],
    Stamp { snapshot_id, sequence_number }: Stamp,
    parent: Option<i64>,
    first_row_id: Option<u64>,
) -> Result<Bytes, Cause> {
    let io = FileIO::new_with_memory();
    let output = io.new_output(SCRATCH)?.writer().await?;
    let mut writer = match first_row_id {
        None => ManifestListWriter::v2(output, snapshot_id, parent, sequence_number),
        Some(_) => ManifestListWriter::v3(output, snapshot_id, parent, sequence_number, first_row_id),
    };
    writer.add_manifests(manifests.iter().cloned())?;
    writer.close().await?;
    Ok(io.new_input(SCRATCH)?.read().await?)
}

/// A list of version 2 reads as one of version 3 that has no row ids.
pub fn decode_list(bytes: &[u8]) -> Result<Vec<ManifestFile>, Cause> {
    Ok(ManifestList::parse_with_version(bytes, FormatVersion::V3)?.consume_entries().into_iter().collect())
}
