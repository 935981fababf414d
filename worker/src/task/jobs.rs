//! Tasks that rewrite files: compaction, and decoding dead letters again.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;
use futures::{StreamExt, TryStreamExt, stream};
use stoplog_model::protocol::{TaskAsk, Wait};
use stoplog_model::schema::Schema;
use stoplog_model::segment::{Segment, TableKind};
use stoplog_model::state::Phase;
use stoplog_warehouse::{merge_segments, read_segment};
use tokio::sync::oneshot;

use super::{REGISTRY_RETRY, Signal, Task};
use crate::block::{Block, Builder, Fate, Hold};
use crate::{Engine, Step};

const DOWNLOADS_AT_ONCE: usize = 4;

/// Steps a function on the task's thread until it has a result.
struct Job<T, F> {
    task: Arc<Task>,
    step: F,
    result: Option<oneshot::Sender<T>>,
}

impl<T: Send, F: FnMut(&Task) -> Result<Result<T, Step>, String> + Send> Engine for Job<T, F> {
    fn step(&mut self) -> Step {
        if self.task.lifecycle.signalled().is_some() {
            return Step::Done;
        }
        match (self.step)(&self.task) {
            Ok(Err(step)) => return step,
            Ok(Ok(result)) => drop(self.result.take().map(|sender| sender.send(result))),
            // A merge that is told to give up says so as an error.
            Err(_) if self.task.lifecycle.signalled().is_some() => {}
            Err(error) => self.task.lifecycle.fail(error),
        }
        Step::Done
    }
}

impl Task {
    async fn on_thread<T: Send + 'static>(
        self: &Arc<Self>,
        step: impl FnMut(&Task) -> Result<Result<T, Step>, String> + Send + 'static,
    ) -> Result<T, String> {
        let (result, done) = oneshot::channel();
        self.lifecycle.spawn(
            &*self.site.parts.runner,
            self.id.to_string(),
            Job { task: self.clone(), step, result: Some(result) },
        );
        match done.await {
            Ok(result) => Ok(result),
            // The thread has signalled why, which ends this future.
            Err(_) => std::future::pending().await,
        }
    }

    async fn download(&self, segments: &[Segment]) -> Result<Vec<PathBuf>, String> {
        let downloads: Vec<_> =
            segments.iter().enumerate().map(|(index, segment)| self.download_one(index, segment)).collect();
        stream::iter(downloads).buffered(DOWNLOADS_AT_ONCE).try_collect().await
    }

    async fn download_one(&self, index: usize, segment: &Segment) -> Result<PathBuf, String> {
        let (warehouse, file) = (&self.site.warehouse, self.directory.join(format!("input-{index}.parquet")));
        let attempt = || async {
            match warehouse.download(&segment.path, &file).await {
                Err(error) if error.is_not_found() => Ok(Err(error.to_string())),
                other => other.map(Ok),
            }
        };
        if self.persevere(Wait::Warehouse, attempt).await? != segment.checksum {
            return Err(format!(
                "{} does not match its checksum; `stoplog verify` checks the rest",
                warehouse.location(&segment.path)
            ));
        }
        Ok(file)
    }

    pub(super) async fn compact(self: &Arc<Self>, table: TableKind, merges: &[Vec<Segment>]) -> Result<Signal, String> {
        let schema =
            if table == TableKind::Rows { self.assignment().schema.clone() } else { Arc::new(Schema::dead_letters()) };
        let mut outputs = Vec::new();
        for inputs in merges {
            let (inputs, schema) = (self.download(inputs).await?, schema.clone());
            let merge = move |task: &Task| {
                let (output, memory) = (task.directory.join("merged.parquet"), task.memory());
                let mut go_on = || {
                    task.note(|desk| desk.steps += 1);
                    task.lifecycle.signalled().is_none()
                };
                let merged = merge_segments(&inputs, &output, &schema, memory.files + memory.prefetch, &mut go_on);
                merged.map(Ok).map_err(|error| error.to_string())
            };
            let merged = self.on_thread(merge).await?;
            outputs.extend(self.upload(table, std::slice::from_ref(&merged)).await?);
            Block { rows: vec![merged], ..Block::default() }.discard();
        }
        self.finish(TaskAsk::Compacted(outputs)).await
    }

    pub(super) async fn retry(self: &Arc<Self>, inputs: &[Segment]) -> Result<Signal, String> {
        let files = self.download(inputs).await?;
        let mut retry = Retry {
            builder: self.builder()?,
            files,
            batches: Box::new(std::iter::empty()),
            batch: None,
            proposed: false,
        };
        let block = self.on_thread(move |task| retry.step(task)).await?;
        let segments = self.upload(TableKind::Rows, &block.rows).await?;
        let dead_letters = self.upload(TableKind::DeadLetters, &block.dead_letters).await?;
        self.finish(TaskAsk::Retried { segments, dead_letters }).await
    }

    async fn finish(&self, result: TaskAsk) -> Result<Signal, String> {
        self.await_desk(|desk| (desk.assignment.phase != Phase::NotStarted).then_some(())).await;
        self.ask(result).await.map(|_| Signal::Dismiss)
    }
}

struct Retry {
    builder: Builder,
    files: Vec<PathBuf>,
    batches: Box<dyn Iterator<Item = Result<RecordBatch, stoplog_warehouse::Error>> + Send>,
    /// What is left of the batch in hand.
    batch: Option<RecordBatch>,
    proposed: bool,
}

impl Retry {
    fn step(&mut self, task: &Task) -> Result<Result<Block, Step>, String> {
        let text = |error: stoplog_warehouse::Error| error.to_string();
        if task.desk.borrow().proposal.is_some() {
            return Ok(Err(Step::Idle));
        }
        if std::mem::take(&mut self.proposed) {
            self.builder.adopt_schema(&task.assignment()).map_err(text)?;
        }
        if let Some(batch) = self.batch.take().map(Ok).or_else(|| self.batches.next()) {
            let step = self.decode(task, &batch.map_err(text)?)?;
            return self.builder.flush().map(|()| Err(step)).map_err(text);
        }
        match self.files.pop() {
            Some(file) => self.batches = Box::new(read_segment(&file, &Schema::dead_letters(), None).map_err(text)?),
            None => return self.builder.seal().map(Ok).map_err(text),
        }
        Ok(Err(Step::Again))
    }

    /// Every dead letter becomes a row or stays one, so that the counts agree.
    fn decode(&mut self, task: &Task, batch: &RecordBatch) -> Result<Step, String> {
        let letters = stoplog_decode::dead_letters(batch)?;
        for (index, letter) in letters.iter().enumerate() {
            self.builder.set_epoch(letter.epoch);
            if letter.is_cut {
                self.builder.reject(&letter.message, letter.reason);
                continue;
            }
            let step = match self.builder.push(&letter.message) {
                Fate::Row => continue,
                Fate::Tombstone => {
                    self.builder.reject(&letter.message, letter.reason);
                    continue;
                }
                Fate::Held(Hold::Bad(reason)) => {
                    self.builder.reject(&letter.message, &reason);
                    continue;
                }
                Fate::Held(Hold::UnknownField(path)) => {
                    self.builder.reject(&letter.message, &format!("it has the new field `{path}`"));
                    continue;
                }
                Fate::Held(Hold::NewFields) => {
                    let rest: Vec<_> = letters[index..].iter().map(|letter| letter.message.clone()).collect();
                    let fields = self.builder.infer(&rest);
                    self.proposed = true;
                    task.desk.send_modify(|desk| desk.proposal = Some(fields));
                    Step::Idle
                }
                Fate::Held(Hold::Registry(error)) => {
                    task.note(|desk| desk.set_trouble(Wait::Registry, Some(error)));
                    Step::Sleep(REGISTRY_RETRY)
                }
            };
            self.batch = Some(batch.slice(index, batch.num_rows() - index));
            return Ok(step);
        }
        task.note(|desk| {
            desk.steps += 1;
            desk.set_trouble(Wait::Registry, None);
        });
        Ok(Step::Again)
    }
}
