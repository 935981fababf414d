//! Manifests and manifest lists, to and from Avro.

use std::sync::Arc;

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataFile, FormatVersion, Manifest, ManifestFile, ManifestList, ManifestListWriter, ManifestStatus,
    ManifestWriterBuilder,
};

use super::data_file::widened;
use super::types::TableTypes;
use crate::error::Cause;

/// The `iceberg` crate writes only to a `FileIO`, so it is given one in memory.
const SCRATCH: &str = "memory:///scratch";

/// Which snapshot something belongs to.
#[derive(Clone, Copy)]
pub struct Stamp {
    pub snapshot_id: i64,
    pub sequence_number: i64,
}

#[derive(Clone)]
pub struct Entry {
    pub status: ManifestStatus,
    /// When the file joined the table.
    pub added: Stamp,
    pub file: Arc<DataFile>,
}

impl Entry {
    pub fn is_live(&self) -> bool {
        self.status != ManifestStatus::Deleted
    }
}

pub fn live_files(manifest: &ManifestFile) -> u32 {
    manifest.added_files_count.unwrap_or(0) + manifest.existing_files_count.unwrap_or(0)
}

pub async fn encode(
    location: String,
    entries: &[Entry],
    layout: i32,
    types: &TableTypes,
    stamp: Stamp,
) -> Result<(ManifestFile, Bytes), Cause> {
    let io = FileIO::new_with_memory();
    let (spec, partition_type) = (types.manifest_spec(layout)?.clone(), types.partition_type(layout)?);
    let builder =
        ManifestWriterBuilder::new(io.new_output(SCRATCH)?, Some(stamp.snapshot_id), types.schema.clone(), spec);
    let mut writer = builder.build_v2_data();
    for entry in entries {
        let file = widened(&entry.file, layout, &partition_type)?;
        let Stamp { snapshot_id, sequence_number } = entry.added;
        match entry.status {
            ManifestStatus::Added => writer.add_file(file, sequence_number),
            ManifestStatus::Existing => {
                writer.add_existing_file(file, snapshot_id, sequence_number, Some(sequence_number))
            }
            ManifestStatus::Deleted => writer.add_delete_file(file, sequence_number, Some(sequence_number)),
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
    live.map(|entry| {
        let (snapshot_id, sequence_number) =
            entry.snapshot_id.zip(entry.sequence_number).ok_or("Stoplog did not write this manifest")?;
        Ok(Entry { status: entry.status, added: Stamp { snapshot_id, sequence_number }, file: entry.data_file.into() })
    })
    .collect()
}

pub async fn encode_list(manifests: &[ManifestFile], stamp: Stamp, parent: Option<i64>) -> Result<Bytes, Cause> {
    let io = FileIO::new_with_memory();
    let output = io.new_output(SCRATCH)?.writer().await?;
    let mut writer = ManifestListWriter::v2(output, stamp.snapshot_id, parent, stamp.sequence_number);
    writer.add_manifests(manifests.iter().cloned())?;
    writer.close().await?;
    Ok(io.new_input(SCRATCH)?.read().await?)
}

pub fn decode_list(bytes: &[u8]) -> Result<Vec<ManifestFile>, Cause> {
    Ok(ManifestList::parse_with_version(bytes, FormatVersion::V2)?.consume_entries().into_iter().collect())
}
