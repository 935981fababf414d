//! Rows that wait on disk: a writer's for their table partition's turn, and a sorter's to be merged.
//!
//! They share one file, which has no name and so cannot outlive the process. A chunk can point at its
//! partition's chunk before, so a partition costs the same memory however much it has spilled.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::StreamDecoder;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use arrow_schema::Schema;

use crate::error::Cause;

/// A chunk's place in the file. It is followed there by the place of the one before, or by zeros.
#[derive(Clone, Copy)]
pub struct Chunk {
    start: u64,
    bytes: u64,
}

pub struct Spill {
    file: File,
    bytes: u64,
    encoder: StreamWriter<Vec<u8>>,
    decoder: StreamDecoder,
}

impl Spill {
    pub fn create(directory: &Path, schema: &Schema) -> Result<Self, Cause> {
        // The default alignment of 64 bytes would be most of a small chunk.
        let options = IpcWriteOptions::try_new(16, false, MetadataVersion::V5)?;
        let mut encoder = StreamWriter::try_new_with_options(Vec::new(), schema, options)?;
        let mut decoder = StreamDecoder::new();
        decoder.decode(&mut Buffer::from_vec(std::mem::take(encoder.get_mut())))?;
        Ok(Self { file: tempfile::tempfile_in(directory)?, bytes: 0, encoder, decoder })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn append(&mut self, batch: &RecordBatch, before: Option<Chunk>) -> Result<Chunk, Cause> {
        self.encoder.write(batch)?;
        let mut encoded = std::mem::take(self.encoder.get_mut());
        let chunk = Chunk { start: self.bytes, bytes: encoded.len() as u64 };
        let link = before.map_or([0, 0], |before| [before.start, before.bytes]);
        encoded.extend(link.map(u64::to_le_bytes).as_flattened());
        self.file.write_all_at(&encoded, self.bytes)?;
        self.bytes += encoded.len() as u64;
        Ok(chunk)
    }

    /// The chunks that lead to `last`, oldest first, in runs of about `run_bytes`.
    pub fn runs(&self, last: Chunk, run_bytes: u64) -> Result<Vec<Vec<Chunk>>, Cause> {
        let mut chain = Vec::new();
        let mut chunk = last;
        while chunk.bytes > 0 {
            chain.push(chunk);
            let mut link = [[0; 8]; 2];
            self.file.read_exact_at(link.as_flattened_mut(), chunk.start + chunk.bytes)?;
            let [start, bytes] = link.map(u64::from_le_bytes);
            chunk = Chunk { start, bytes };
        }
        chain.reverse();
        let mut filled = 0;
        let same_run = |before: &Chunk, next: &Chunk| {
            filled += before.bytes;
            let fits = filled + next.bytes <= run_bytes;
            filled = if fits { filled } else { 0 };
            fits
        };
        Ok(chain.chunk_by(same_run).map(<[Chunk]>::to_vec).collect())
    }

    /// All columns of the batch share one allocation.
    pub fn read(&mut self, chunk: Chunk) -> Result<RecordBatch, Cause> {
        let mut encoded = vec![0; chunk.bytes as usize];
        self.file.read_exact_at(&mut encoded, chunk.start)?;
        Ok(self.decoder.decode(&mut Buffer::from_vec(encoded))?.ok_or("a chunk of spilled rows is cut short")?)
    }
}
