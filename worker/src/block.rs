//! Blocks: Parquet files on the worker's disk, with the exact spans that they cover.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoplog_config::connection::Registry;
use stoplog_decode::{Decoder, Pushed};
use stoplog_model::message::Message;
use stoplog_model::protocol::{Assignment, SEGMENTS_PER_PUBLISH_MAX};
use stoplog_model::schema::{Field, Layout, Schema};
use stoplog_model::{CountedSpan, Epoch, Hash, Offsets, Partition};
use stoplog_warehouse::{LocalSegment, SegmentWriter, WriterLimits};

/// Decoded records go to the Parquet writer in batches of this size.
const BATCH_RECORDS_MAX: usize = 8_192;

/// A block that reaches either is sealed short of its boundary. One more batch of files still fits in a publish.
const BLOCK_BYTES_MAX: u64 = 1 << 30;
const BLOCK_FILES_MAX: usize = SEGMENTS_PER_PUBLISH_MAX - 2 * BATCH_RECORDS_MAX;

/// Sealed: its spans and files never change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Block {
    pub spans: BTreeMap<Partition, CountedSpan>,
    pub rows: Vec<LocalSegment>,
    pub dead_letters: Vec<LocalSegment>,
    /// It is where the task stood when it was told to stop.
    pub last: bool,
}

impl Block {
    pub fn start(&self) -> Offsets {
        self.spans.iter().map(|(partition, span)| (*partition, span.start)).collect()
    }

    pub fn end(&self) -> Offsets {
        self.spans.iter().map(|(partition, span)| (*partition, span.end)).collect()
    }

    pub fn files(&self) -> impl Iterator<Item = &LocalSegment> {
        self.rows.iter().chain(&self.dead_letters)
    }

    /// A file that cannot be removed now goes with its task's directory.
    pub fn discard(&self) {
        self.files().for_each(|segment| drop(std::fs::remove_file(&segment.file)));
    }

    /// Moves its files to another task's directory, checking that each is what it was.
    pub fn moved(mut self, from: &Path, to: &Path) -> io::Result<Self> {
        for segment in self.rows.iter_mut().chain(&mut self.dead_letters) {
            let name = segment.file.file_name().unwrap_or_default().to_owned();
            segment.file = to.join(&name);
            std::fs::rename(from.join(name), &segment.file)?;
            if Hash::of_stream(std::fs::File::open(&segment.file)?)? != segment.checksum {
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        Ok(Self { last: false, ..self })
    }
}

/// What became of a record that was offered to a builder.
pub(crate) enum Fate {
    Row,
    Tombstone,
    /// Nothing was stored, and the record has to be rejected or offered again.
    Held(Hold),
}

pub(crate) enum Hold {
    Bad(String),
    UnknownField(String),
    NewFields,
    Registry(String),
}

/// Decodes records into the files of the open block.
pub(crate) struct Builder {
    decoder: Decoder,
    directory: PathBuf,
    schema: Arc<Schema>,
    layout: Layout,
    limits: WriterLimits,
    rows: Option<SegmentWriter>,
    dead_letters: Option<SegmentWriter>,
    /// The open block's files of earlier schemas.
    closed: Vec<LocalSegment>,
    /// Starts every file's name, so that adopted files clash with none of the task's own.
    stem: String,
    writers: u64,
}

type Outcome<T> = Result<T, stoplog_warehouse::Error>;

impl Builder {
    pub fn new(
        assignment: &Assignment,
        registry: Option<&Registry>,
        directory: &Path,
        memory: usize,
    ) -> Result<Self, String> {
        let Assignment { spec, schema, layout, epoch, task, .. } = assignment;
        Ok(Self {
            decoder: Decoder::new(spec, schema, *epoch, registry)?,
            directory: directory.into(),
            schema: schema.clone(),
            layout: layout.clone(),
            limits: WriterLimits { memory, target_file_size: spec.table.target_file_size.as_u64() },
            rows: None,
            dead_letters: None,
            closed: Vec::new(),
            stem: task.to_string(),
            writers: 0,
        })
    }

    #[inline]
    pub fn push(&mut self, message: &Message) -> Fate {
        Fate::Held(match self.decoder.push(message) {
            Pushed::Row => return Fate::Row,
            Pushed::Tombstone => return Fate::Tombstone,
            Pushed::Bad(reason) => Hold::Bad(reason),
            Pushed::UnknownField(path) => Hold::UnknownField(path),
            Pushed::NewFields => Hold::NewFields,
            Pushed::Unavailable(error) => Hold::Registry(error),
        })
    }

    pub fn reject(&mut self, message: &Message, reason: &str) {
        self.decoder.reject(message, reason);
    }

    pub fn infer(&mut self, messages: &[Message]) -> Vec<Field> {
        self.decoder.infer(messages)
    }

    pub fn set_epoch(&mut self, epoch: Epoch) {
        self.decoder.set_epoch(epoch);
    }

    /// Goes on under the schema that the leader committed. Rows so far stay in files of the former one.
    pub fn adopt_schema(&mut self, assignment: &Assignment) -> Outcome<()> {
        self.flush()?;
        if (self.schema.id, self.layout.id) != (assignment.schema.id, assignment.layout.id) {
            self.closed.extend(finish(&mut self.rows)?);
            (self.schema, self.layout) = (assignment.schema.clone(), assignment.layout.clone());
        }
        self.decoder.set_schema(&self.schema);
        Ok(())
    }

    /// Whether the decoder holds a batch, which [`Self::flush`] should take before more is pushed.
    #[inline]
    pub fn has_batch(&self) -> bool {
        self.decoder.buffered_records() >= BATCH_RECORDS_MAX || self.decoder.buffered_bytes() >= self.limits.memory / 8
    }

    pub fn flush(&mut self) -> Outcome<()> {
        if let Some(batch) = self.decoder.take_rows() {
            let writer = match self.rows.take() {
                Some(writer) => writer,
                None => self.writer(&self.schema.clone(), &self.layout.clone(), self.limits.memory)?,
            };
            self.rows.insert(writer).write(&batch)?;
        }
        if let Some(batch) = self.decoder.take_dead_letters() {
            let writer = match self.dead_letters.take() {
                Some(writer) => writer,
                None => self.writer(&Schema::dead_letters(), &Layout::default(), self.limits.memory / 8)?,
            };
            self.dead_letters.insert(writer).write(&batch)?;
        }
        Ok(())
    }

    fn writer(&mut self, schema: &Schema, layout: &Layout, memory: usize) -> Outcome<SegmentWriter> {
        self.writers += 1;
        let stem = format!("{}-{}", self.stem, self.writers);
        SegmentWriter::new(&self.directory, &stem, schema, layout, WriterLimits { memory, ..self.limits })
    }

    pub fn is_full(&self) -> bool {
        let writers = || self.rows.iter().chain(&self.dead_letters);
        let bytes = self.closed.iter().map(|segment| segment.bytes).chain(writers().map(SegmentWriter::bytes));
        self.closed.len() + writers().map(SegmentWriter::files).sum::<usize>() >= BLOCK_FILES_MAX
            || bytes.sum::<u64>() >= BLOCK_BYTES_MAX
    }

    /// Closes the open block's files, and begins the next. The caller gives it its spans.
    pub fn seal(&mut self) -> Outcome<Block> {
        self.flush()?;
        let mut rows = std::mem::take(&mut self.closed);
        rows.extend(finish(&mut self.rows)?);
        Ok(Block { rows, dead_letters: finish(&mut self.dead_letters)?, ..Block::default() })
    }
}

fn finish(writer: &mut Option<SegmentWriter>) -> Outcome<Vec<LocalSegment>> {
    writer.take().map_or(Ok(Vec::new()), SegmentWriter::finish)
}
