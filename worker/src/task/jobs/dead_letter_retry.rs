//! Decodes dead letters again, under the current spec. Each becomes a row or stays a dead letter, so the counts agree.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use stoplog_decode::{DeadLetter, Pushed};
use stoplog_model::protocol::{TaskAsk, Wait};
use stoplog_model::segment::{Segment, TableKind};
use stoplog_warehouse::read_segment;

use super::{Job, JobStep};
use crate::Step;
use crate::block::{BlockBuilder, BlockFiles};
use crate::task::Task;
use crate::task::lifecycle::Signal;
use crate::task::retry::REGISTRY_BACKOFF;

impl Task {
    pub(in crate::task) async fn retry_dead_letters(self: &Arc<Self>, inputs: &[Segment]) -> Result<Signal, String> {
        let files = self.download(inputs).await?;
        let job = DeadLetterRetry::new(self.new_block_builder()?, files);
        let output = self.run_on_thread(job).await;
        let segments = self.upload(TableKind::Rows, &output.rows).await?;
        let dead_letters = self.upload(TableKind::DeadLetters, &output.dead_letters).await?;
        self.submit_output(TaskAsk::Retried { segments, dead_letters }).await
    }
}

struct DeadLetterRetry {
    builder: BlockBuilder,
    unopened_files: Vec<PathBuf>,
    /// The unread batches of the open file.
    batches: Box<dyn Iterator<Item = Result<RecordBatch, stoplog_warehouse::Error>> + Send>,
    /// What is left of a batch that had to wait for the leader or the schema registry.
    unfinished_batch: Option<RecordBatch>,
    /// It has proposed fields, and has yet to take the schema that the leader answers with.
    expects_schema: bool,
    /// The one that it is decoding, in a table of several topics.
    topic: Option<String>,
}

impl Job for DeadLetterRetry {
    type Output = BlockFiles;

    /// Decodes one batch, or else opens the next file, or else finishes.
    fn step(&mut self, task: &Task) -> Result<JobStep<BlockFiles>, String> {
        if task.status.borrow().proposed_fields.is_some() {
            return Ok(JobStep::Unfinished(Step::Idle));
        }
        if self.expects_schema {
            self.expects_schema = false;
            self.builder.switch_schema(&task.assignment())?;
        }
        if let Some(batch) = self.next_batch()? {
            let step = self.decode_batch(task, &batch)?;
            self.builder.flush()?;
            return Ok(JobStep::Unfinished(step));
        }
        if let Some(file) = self.unopened_files.pop() {
            self.open(task, &file)?;
            return Ok(JobStep::Unfinished(Step::Again));
        }
        self.builder.finish_files().map(JobStep::Finished)
    }
}

impl DeadLetterRetry {
    fn new(builder: BlockBuilder, files: Vec<PathBuf>) -> Self {
        Self {
            builder,
            unopened_files: files,
            batches: Box::new(std::iter::empty()),
            unfinished_batch: None,
            expects_schema: false,
            topic: None,
        }
    }

    fn open(&mut self, task: &Task, file: &Path) -> Result<(), String> {
        let schema = task.assignment().schema.of_dead_letters();
        let batches = read_segment(file, &schema, None).map_err(|error| error.to_string())?;
        self.batches = Box::new(batches);
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>, String> {
        if let Some(batch) = self.unfinished_batch.take() {
            return Ok(Some(batch));
        }
        self.batches.next().transpose().map_err(|error| error.to_string())
    }

    fn decode_batch(&mut self, task: &Task, batch: &RecordBatch) -> Result<Step, String> {
        let letters = stoplog_decode::dead_letters(batch)?;
        for index in 0..letters.len() {
            self.follow_topic(task, &letters[index])?;
            if let Some(wait) = self.decode_first(task, &letters[index..]) {
                self.unfinished_batch = Some(batch.slice(index, batch.num_rows() - index));
                return Ok(wait);
            }
        }
        task.status.count_step();
        task.status.clear_obstacle(Wait::Registry);
        Ok(Step::Again)
    }

    fn follow_topic(&mut self, task: &Task, letter: &DeadLetter) -> Result<(), String> {
        let Some(topic) = letter.topic.filter(|topic| self.topic.as_deref() != Some(topic)) else { return Ok(()) };
        self.topic = Some(topic.into());
        let registry = task.topic()?.connection.schema_registry;
        self.builder.switch_topic(&task.assignment(), registry.as_ref(), topic)
    }

    /// Stores the first of `letters`, or else returns how to wait before trying it again.
    fn decode_first(&mut self, task: &Task, letters: &[DeadLetter]) -> Option<Step> {
        let DeadLetter { message, epoch, reason: former_reason, is_cut, .. } = &letters[0];
        self.builder.set_epoch(*epoch);
        if *is_cut {
            self.builder.push_dead_letter(message, former_reason);
            return None;
        }
        match self.builder.push(message) {
            Pushed::Row => {}
            Pushed::Tombstone => self.builder.push_dead_letter(message, former_reason),
            Pushed::Bad(reason) => self.builder.push_dead_letter(message, &reason),
            Pushed::UnknownField(path) => {
                self.builder.push_dead_letter(message, &format!("it has the new field `{path}`"));
            }
            Pushed::NewFields => {
                self.propose_fields(task, letters);
                return Some(Step::Idle);
            }
            Pushed::Unavailable(error) => {
                task.status.set_obstacle(Wait::Registry, error);
                return Some(Step::Sleep(REGISTRY_BACKOFF));
            }
        }
        None
    }

    fn propose_fields(&mut self, task: &Task, letters: &[DeadLetter]) {
        let messages: Vec<_> = letters.iter().map(|letter| letter.message.clone()).collect();
        let fields = self.builder.infer_fields(&messages);
        self.expects_schema = true;
        task.status.propose_fields(fields);
    }
}
