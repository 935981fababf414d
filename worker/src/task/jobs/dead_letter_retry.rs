//! Decodes dead letters again, under the current spec. Each gives rows, is filtered or stays a dead letter, so the
//! counts agree. One that holds only its record's place is read from Kafka.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use stoplog_decode::{DeadLetter, Pushed};
use stoplog_kafka::{Finder, Snapshot, Sought, Topic};
use stoplog_model::message::Message;
use stoplog_model::protocol::{TaskAsk, Wait};
use stoplog_model::segment::{Segment, TableKind};
use stoplog_warehouse::read_segment;

use super::{FETCH_PAUSE, Job, JobStep};
use crate::Step;
use crate::block::{BlockBuilder, BlockFiles};
use crate::task::Task;
use crate::task::lifecycle::Signal;
use crate::task::retry::REGISTRY_BACKOFF;

/// Ends the reason of a dead letter whose record is gone.
const GONE: &str = "; Kafka no longer has the record, so it cannot be retried";

impl Task {
    pub(in crate::task) async fn retry_dead_letters(self: &Arc<Self>, inputs: &[Segment]) -> Result<Signal, String> {
        let files = self.download(inputs).await?;
        let builder = self.new_block_builder(self.download_erased().await?)?;
        let topic = self.topic()?;
        // A table of several topics has none of its own.
        let seen = match builder.has_secrets() && !topic.name.is_empty() {
            true => self.worker.parts.kafka.look(&topic).await.unwrap_or_default(),
            false => Snapshot::default(),
        };
        let (output, RetryCounts { filtered, extra_rows }) =
            self.run_on_thread(DeadLetterRetry::new(builder, files, seen)).await;
        let segments = self.upload(TableKind::Rows, &output.rows).await?;
        let dead_letters = self.upload(TableKind::DeadLetters, &output.dead_letters).await?;
        self.submit_output(TaskAsk::Retried { segments, dead_letters, filtered, extra_rows }).await
    }
}

struct DeadLetterRetry {
    decoding: Decoding,
    unopened_files: Vec<PathBuf>,
    /// The unread batches of the open file.
    batches: Box<dyn Iterator<Item = Result<RecordBatch, stoplog_warehouse::Error>> + Send>,
    open_batch: Option<OpenBatch>,
    /// The one that it is decoding, in a table of several topics.
    topic: Option<String>,
    /// Opened for the first letter of a topic that needs it.
    finder: Option<Finder>,
    /// What Kafka had at the start, if it said. It saves waiting for each record that has expired.
    seen: Snapshot,
}

struct OpenBatch {
    letters: RecordBatch,
    /// The rows that are still to be decoded. The last has the lowest place, and comes next.
    rows: Vec<usize>,
}

struct Decoding {
    builder: BlockBuilder,
    counts: RetryCounts,
    /// It has proposed fields, and has yet to take the schema that the leader answers with.
    expects_schema: bool,
}

/// What the leader needs, besides the new files' rows, to account for every dead letter.
#[derive(Clone, Copy, Default)]
struct RetryCounts {
    filtered: u64,
    extra_rows: u64,
}

impl Job for DeadLetterRetry {
    type Output = (BlockFiles, RetryCounts);

    /// Decodes from one batch, or else opens the next batch or file, or else finishes.
    fn step(&mut self, task: &Task) -> Result<JobStep<Self::Output>, String> {
        if task.status.borrow().proposed_fields.is_some() {
            return Ok(JobStep::Unfinished(Step::Idle));
        }
        if std::mem::take(&mut self.decoding.expects_schema) {
            self.decoding.builder.switch_schema(&task.assignment())?;
        }
        if let Some(mut batch) = self.open_batch.take() {
            let step = self.decode_batch(task, &mut batch)?;
            self.open_batch = Some(batch).filter(|batch| !batch.rows.is_empty());
            return Ok(JobStep::Unfinished(step));
        }
        if let Some(letters) = self.batches.next() {
            self.open_batch = Some(OpenBatch::of(letters.map_err(|error| error.to_string())?)?);
            return Ok(JobStep::Unfinished(Step::Again));
        }
        if let Some(file) = self.unopened_files.pop() {
            self.open(task, &file)?;
            return Ok(JobStep::Unfinished(Step::Again));
        }
        Ok(JobStep::Finished((self.decoding.builder.finish_files()?, self.decoding.counts)))
    }
}

impl OpenBatch {
    fn of(letters: RecordBatch) -> Result<Self, String> {
        let read = stoplog_decode::dead_letters(&letters)?;
        let mut rows: Vec<_> = (0..read.len()).collect();
        rows.sort_by_key(|row| Reverse((read[*row].topic, read[*row].message.partition, read[*row].message.offset)));
        Ok(Self { letters, rows })
    }

    /// The records that its remaining letters hold whole, in order.
    fn records(&self) -> Vec<Message<'_>> {
        let letters = stoplog_decode::dead_letters(&self.letters).unwrap_or_default();
        let whole = self.rows.iter().rev().map(|row| &letters[*row]).filter(|letter| !letter.is_cut && !letter.is_bare);
        whole.map(|letter| letter.message.clone()).collect()
    }
}

impl DeadLetterRetry {
    fn new(builder: BlockBuilder, files: Vec<PathBuf>, seen: Snapshot) -> Self {
        Self {
            decoding: Decoding { builder, counts: RetryCounts::default(), expects_schema: false },
            unopened_files: files,
            batches: Box::new(std::iter::empty()),
            open_batch: None,
            topic: None,
            finder: None,
            seen,
        }
    }

    fn open(&mut self, task: &Task, file: &Path) -> Result<(), String> {
        let schema = task.assignment().schema.of_dead_letters();
        let batches = read_segment(file, &schema, None).map_err(|error| error.to_string())?;
        self.batches = Box::new(batches);
        Ok(())
    }

    /// Goes on until the batch is done, or a letter has to wait.
    fn decode_batch(&mut self, task: &Task, batch: &mut OpenBatch) -> Result<Step, String> {
        while let Some(row) = batch.rows.last() {
            let one = batch.letters.slice(*row, 1);
            if let Some(wait) = self.decode(task, &stoplog_decode::dead_letters(&one)?[0], batch)? {
                return Ok(wait);
            }
            batch.rows.pop();
            task.status.count_step();
            if self.decoding.builder.has_batch() {
                self.decoding.builder.flush()?;
            }
        }
        task.status.clear_obstacle(Wait::Registry);
        Ok(Step::Again)
    }

    /// Stores what becomes of a letter, or else returns how to wait before trying it again.
    fn decode(&mut self, task: &Task, letter: &DeadLetter, batch: &OpenBatch) -> Result<Option<Step>, String> {
        if let Some(topic) = letter.topic.filter(|topic| self.topic.as_deref() != Some(topic)) {
            (self.topic, self.finder) = (Some(topic.into()), None);
            self.decoding.builder.set_topic(topic);
        }
        self.decoding.builder.set_epoch(letter.epoch);
        match (letter.is_bare, letter.is_cut) {
            (true, true) => self.decoding.builder.push_bare_dead_letter(&letter.message, letter.reason),
            (true, false) => return self.decode_from_kafka(task, letter),
            (false, true) => self.decoding.builder.push_dead_letter(&letter.message, letter.reason),
            (false, false) => {
                return Ok(self.decoding.decode(task, &letter.message, letter.reason, || batch.records()));
            }
        }
        Ok(None)
    }

    fn decode_from_kafka(&mut self, task: &Task, letter: &DeadLetter) -> Result<Option<Step>, String> {
        let Message { partition, offset, timestamp, .. } = letter.message;
        let finder = match &mut self.finder {
            Some(finder) => finder,
            none => {
                let own = task.topic()?;
                let topic = Topic { name: self.topic.clone().unwrap_or(own.name), ..own };
                none.insert(Finder::open(&*task.worker.parts.kafka, &topic, task.memory_budget().prefetch))
            }
        };
        let decode = |record: &Message| {
            // In a topic that was deleted and made again, another record has this place.
            let is_same = timestamp.is_none() || record.timestamp == timestamp;
            is_same.then(|| self.decoding.decode(task, record, letter.reason, || vec![record.clone()]))
        };
        let marks = self.seen.partitions.get(&partition);
        let has_expired = marks.is_some_and(|marks| !(marks.low..marks.high).contains(&offset));
        let sought = if has_expired { Sought::Absent } else { finder.seek((partition, offset), decode)? };
        match finder.trouble() {
            Some(error) => task.status.set_broker_obstacle(error),
            None => task.status.clear_obstacle(Wait::Broker),
        }
        let reason = match sought {
            Sought::Waiting => return Ok(Some(Step::Sleep(FETCH_PAUSE))),
            Sought::Found(Some(wait)) => return Ok(wait),
            Sought::Found(None) | Sought::Absent => format!("{}{GONE}", letter.reason.trim_end_matches(GONE)),
            Sought::Damaged(fault) => fault,
        };
        self.decoding.builder.push_bare_dead_letter(&letter.message, &reason);
        Ok(None)
    }
}

impl Decoding {
    /// `in_hand` gives this record and those after it, to infer new fields from.
    fn decode<'a>(
        &mut self,
        task: &Task,
        record: &Message,
        former_reason: &str,
        in_hand: impl FnOnce() -> Vec<Message<'a>>,
    ) -> Option<Step> {
        match self.builder.push(record) {
            Pushed::Row => {}
            Pushed::Split(rows) => self.counts.extra_rows += rows as u64 - 1,
            Pushed::Filtered => self.counts.filtered += 1,
            Pushed::Tombstone | Pushed::Truncate => self.builder.push_dead_letter(record, former_reason),
            Pushed::Bad(reason) => self.builder.push_dead_letter(record, &reason),
            Pushed::UnknownField(path) => {
                self.builder.push_dead_letter(record, &format!("it has the new field `{path}`"));
            }
            Pushed::NewFields => {
                self.expects_schema = true;
                task.status.propose_fields(self.builder.infer_fields(&in_hand()));
                return Some(Step::Idle);
            }
            Pushed::Unavailable(error) => {
                task.status.set_obstacle(Wait::Registry, error);
                return Some(Step::Sleep(REGISTRY_BACKOFF));
            }
        }
        None
    }
}
