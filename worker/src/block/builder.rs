//! Decodes records, and writes them to the Parquet files of one block after another.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use stoplog_decode::{Decoder, Pushed, Setup};
use stoplog_erase::Erased;
use stoplog_model::event::Rescued;
use stoplog_model::message::Message;
use stoplog_model::protocol::{Assignment, SEGMENTS_PER_PUBLISH_MAX};
use stoplog_model::schema::{Field, Layout, Schema};
use stoplog_model::{Epoch, TaskId};
use stoplog_warehouse::{Error, LocalSegment, SegmentWriter, WriterLimits};

use super::ErasedFilter;
use super::row_writer::{RowWriter, Size};
use crate::Runner;

/// Decoded records go to the Parquet writer in batches of this size.
pub(crate) const BATCH_RECORDS_MAX: usize = 8_192;
const BATCH_BYTES_MAX: usize = 6 << 20;

/// A batch, and the writer of dead letters, may each take the memory of the writer of rows divided by this.
const BATCH_MEMORY_DIVISOR: usize = 8;
pub(crate) const DEAD_LETTER_MEMORY_DIVISOR: usize = 8;

/// How large a batch may be, beside a writer of rows that has this much memory.
pub(crate) fn batch_bytes_within(memory: usize) -> usize {
    BATCH_BYTES_MAX.min(memory / BATCH_MEMORY_DIVISOR)
}

/// A block that reaches either is sealed short of its boundary. The files of two more batches still fit in a
/// publish: the next one, and one that a second thread is writing.
const BLOCK_BYTES_MAX: u64 = 1 << 30;
const BLOCK_FILES_MAX: usize = SEGMENTS_PER_PUBLISH_MAX - 2 * BATCH_RECORDS_MAX;

pub(crate) struct BlockBuilder {
    decoder: Decoder,
    erased_filter: ErasedFilter,
    schema: Arc<Schema>,
    layout: Layout,
    /// Then its rows are changes. They have no table partition until the resolver writes them to the table.
    is_keyed: bool,
    limits: WriterLimits,
    directory: PathBuf,
    /// Starts every file's name, so that adopted files clash with none of the task's own.
    task: TaskId,
    writers_opened: u64,
    /// Each writer is opened with its first batch.
    row_writer: Option<RowWriter>,
    dead_letter_writer: Option<SegmentWriter>,
    /// The open block's files of rows that are complete, such as those of an earlier schema.
    finished_rows: Vec<LocalSegment>,
    finished_dead_letters: Vec<LocalSegment>,
}

pub(crate) struct BlockFiles {
    pub rows: Vec<LocalSegment>,
    pub dead_letters: Vec<LocalSegment>,
    pub rescued: Rescued,
}

impl BlockBuilder {
    pub fn new(
        assignment: &Assignment,
        setup: Setup,
        erased: Option<Erased>,
        directory: &Path,
        memory: usize,
    ) -> Result<Self, String> {
        let Assignment { spec, schema, layout, epoch, task, .. } = assignment;
        Ok(Self {
            decoder: Decoder::with(spec, schema, *epoch, setup)?,
            erased_filter: ErasedFilter::new(erased, assignment),
            schema: schema.clone(),
            layout: layout.clone(),
            is_keyed: spec.is_keyed(),
            limits: WriterLimits { memory, target_file_size: spec.table.target_file_size.as_u64() },
            directory: directory.into(),
            task: *task,
            writers_opened: 0,
            row_writer: None,
            dead_letter_writer: None,
            finished_rows: Vec::new(),
            finished_dead_letters: Vec::new(),
        })
    }

    /// Decodes a record, and stores any rows that it gives. Storing a dead letter is up to the caller.
    pub fn push(&mut self, message: &Message) -> Pushed {
        let mut outcomes = Vec::with_capacity(1);
        let messages = std::slice::from_ref(message);
        self.erased_filter.push_many(&mut self.decoder, &self.schema, messages, usize::MAX, &mut outcomes);
        outcomes.remove(0)
    }

    /// Decodes records from the front, and stops once it holds a batch. See [`Decoder::push_many`].
    #[inline]
    pub fn push_many(&mut self, messages: &[Message], outcomes: &mut Vec<Pushed>) {
        let room = BATCH_RECORDS_MAX.saturating_sub(self.decoder.buffered_records()).min(messages.len());
        let bytes_max = self.batch_bytes();
        self.erased_filter.push_many(&mut self.decoder, &self.schema, &messages[..room], bytes_max, outcomes);
    }

    /// Whether the spec drops or masks a field, so that its dead letters are bare.
    pub fn has_secrets(&self) -> bool {
        self.decoder.has_secrets()
    }

    /// Stores only the record's place and the reason.
    pub fn push_bare_dead_letter(&mut self, message: &Message, reason: &str) {
        self.decoder.reject_bare(message, reason);
    }

    pub fn push_dead_letter(&mut self, message: &Message, reason: &str) {
        self.decoder.reject(message, reason);
    }

    /// The fields to propose after a [`Pushed::NewFields`].
    pub fn infer_fields(&mut self, messages: &[Message]) -> Vec<Field> {
        self.decoder.infer(messages)
    }

    pub fn set_epoch(&mut self, epoch: Epoch) {
        self.decoder.set_epoch(epoch);
        self.erased_filter.epoch = epoch;
    }

    /// Goes on with the records of another of its table's topics, whose schemas may be in another registry subject.
    pub fn set_topic(&mut self, topic: &str) {
        self.decoder.set_topic(topic);
        self.erased_filter.topic = topic.into();
    }

    /// Goes on under the schema that the leader committed. Rows so far stay in files of the former one.
    pub fn switch_schema(&mut self, assignment: &Assignment) -> Result<(), String> {
        self.flush()?;
        if self.schema.id != assignment.schema.id || self.layout.id != assignment.layout.id {
            self.finish_row_writer()?;
            self.schema = assignment.schema.clone();
            self.layout = assignment.layout.clone();
        }
        self.decoder.set_schema(&self.schema);
        Ok(())
    }

    /// Whether the decoder holds a batch, which [`Self::flush`] should take before more is pushed.
    #[inline]
    pub fn has_batch(&self) -> bool {
        self.decoder.buffered_records() >= BATCH_RECORDS_MAX
            || self.decoder.buffered_bytes() + self.erased_filter.bytes() >= self.batch_bytes()
    }

    #[inline]
    fn batch_bytes(&self) -> usize {
        batch_bytes_within(self.limits.memory)
    }

    /// Has a second thread write the open block's rows for as long as a core is idle.
    pub fn use_idle_core(&mut self, runner: &dyn Runner) -> Result<(), String> {
        let moved = self.row_writer.take().map(|writer| writer.follow_load(&self.layout, || runner.idle_core()));
        self.row_writer = moved.transpose().map_err(|error| error.to_string())?;
        Ok(())
    }

    /// Moves what the decoder holds to the Parquet writers.
    pub fn flush(&mut self) -> Result<(), String> {
        for batch in self.erased_filter.take_rows()?.into_iter().chain(self.decoder.take_rows()) {
            self.write_rows(batch).map_err(|error| error.to_string())?;
        }
        if let Some(batch) = self.decoder.take_dead_letters() {
            self.write_dead_letters(&batch).map_err(|error| error.to_string())?;
        }
        Ok(())
    }

    pub fn is_full(&self) -> bool {
        let finished = self.finished_rows.iter().chain(&self.finished_dead_letters);
        let mut files = finished.clone().count();
        let mut bytes: u64 = finished.map(|segment| segment.bytes).sum();
        for open in self.row_writer.iter().map(RowWriter::size).chain(self.dead_letter_writer.iter().map(Size::of)) {
            files += open.files;
            bytes += open.bytes;
        }
        files >= BLOCK_FILES_MAX || bytes >= BLOCK_BYTES_MAX
    }

    /// Completes the open block's files. What is pushed after this goes to the next block.
    pub fn finish_files(&mut self) -> Result<BlockFiles, String> {
        self.finish_writers()?;
        let rows = std::mem::take(&mut self.finished_rows);
        let dead_letters = std::mem::take(&mut self.finished_dead_letters);
        Ok(BlockFiles { rows, dead_letters, rescued: self.decoder.take_rescued() })
    }

    /// Frees its memory. The block stays open, and goes on in new files.
    pub fn release_memory(&mut self) -> Result<(), String> {
        self.finish_writers()?;
        self.decoder.release_buffers();
        Ok(())
    }

    /// For the files that it opens from now on.
    pub fn set_memory(&mut self, memory: usize) {
        self.limits.memory = memory;
    }

    fn finish_writers(&mut self) -> Result<(), String> {
        self.flush()?;
        self.finish_row_writer()?;
        let files = files_or_none(self.dead_letter_writer.take().map(SegmentWriter::finish))?;
        self.finished_dead_letters.extend(files);
        Ok(())
    }

    fn write_rows(&mut self, batch: RecordBatch) -> Result<(), Error> {
        let writer = match self.row_writer.take() {
            Some(writer) => writer,
            None => {
                let stem = self.next_file_stem();
                let of_changes = self.is_keyed.then(|| (self.schema.of_changes(), Layout::default()));
                let (schema, layout) = of_changes.unwrap_or_else(|| (Schema::clone(&self.schema), self.layout.clone()));
                let writer = SegmentWriter::new(&self.directory, &stem, &schema, &layout, self.limits)?;
                RowWriter::OnTaskThread(Box::new(writer))
            }
        };
        self.row_writer = Some(writer.write(batch)?);
        Ok(())
    }

    fn write_dead_letters(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        let writer = match self.dead_letter_writer.take() {
            Some(writer) => writer,
            None => {
                let stem = self.next_file_stem();
                let limits = WriterLimits { memory: self.limits.memory / DEAD_LETTER_MEMORY_DIVISOR, ..self.limits };
                SegmentWriter::new(&self.directory, &stem, &self.schema.of_dead_letters(), &Layout::default(), limits)?
            }
        };
        self.dead_letter_writer.insert(writer).write(batch)
    }

    fn next_file_stem(&mut self) -> String {
        self.writers_opened += 1;
        format!("{}-{}", self.task, self.writers_opened)
    }

    fn finish_row_writer(&mut self) -> Result<(), String> {
        let files = files_or_none(self.row_writer.take().map(RowWriter::finish))?;
        self.finished_rows.extend(files);
        Ok(())
    }
}

/// A writer that was never opened has no files.
fn files_or_none(finished: Option<Result<Vec<LocalSegment>, Error>>) -> Result<Vec<LocalSegment>, String> {
    finished.unwrap_or(Ok(Vec::new())).map_err(|error| error.to_string())
}
