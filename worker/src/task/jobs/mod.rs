//! Tasks that rewrite published files. Each downloads its inputs, runs a [`Job`] on the task's thread, uploads the
//! output and hands it to the leader.

mod compaction;
mod dead_letter_retry;
mod erase;
mod reread;
mod resolver;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use stoplog_model::protocol::TaskAsk;
use stoplog_model::schema::Schema;
use stoplog_model::segment::TableKind;
use tokio::sync::oneshot;

use super::Task;
use super::lifecycle::Signal;
use super::status::Status;
use crate::shares::Claim;
use crate::{Engine, Step};

/// The pause while records are on their way. The Kafka client does its own waiting.
const FETCH_PAUSE: Duration = Duration::from_millis(1);

/// Blocking work that has an output.
trait Job: Send + 'static {
    type Output: Send + 'static;

    /// An error fails the task.
    fn step(&mut self, task: &Task) -> Result<JobStep<Self::Output>, String>;
}

enum JobStep<T> {
    /// Says when to step it next.
    Unfinished(Step),
    Finished(T),
}

/// Steps a job until it has its output, or the task ends.
struct JobEngine<J: Job> {
    task: Arc<Task>,
    job: J,
    output: Option<oneshot::Sender<J::Output>>,
    /// On a full share of memory. It is last, so that the job has freed the memory when it is dropped.
    claim: Claim,
}

impl<J: Job> Engine for JobEngine<J> {
    fn step(&mut self) -> Step {
        let lifecycle = &self.task.lifecycle;
        if lifecycle.is_ending() {
            return Step::Done;
        }
        if !self.claim.is_taken_up() {
            self.task.status.set_awaiting_share(!self.claim.take_up());
            return if self.claim.is_taken_up() { Step::Again } else { Step::Idle };
        }
        match self.job.step(&self.task) {
            Ok(JobStep::Unfinished(step)) => return step,
            Ok(JobStep::Finished(output)) => {
                if let Some(sender) = self.output.take() {
                    // Nothing receives it if the task has ended meanwhile.
                    let _ = sender.send(output);
                }
            }
            // A merge that is told to give up says so as an error.
            Err(_) if lifecycle.is_ending() => {}
            Err(error) => lifecycle.fail(error),
        }
        Step::Done
    }
}

/// A job of one step.
struct Once<F>(Option<F>);

impl<T: Send + 'static, F: FnOnce(&Task) -> Result<T, String> + Send + 'static> Job for Once<F> {
    type Output = T;

    fn step(&mut self, task: &Task) -> Result<JobStep<T>, String> {
        let work = self.0.take().ok_or("a job that has finished was stepped again")?;
        work(task).map(JobStep::Finished)
    }
}

impl Task {
    /// Runs `work` on the task's thread. It should ask [`Self::go_on`] between batches.
    async fn run_once<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Task) -> Result<T, String> + Send + 'static,
    ) -> T {
        self.run_on_thread(Once(Some(work))).await
    }

    fn schema_of(&self, kind: TableKind) -> Schema {
        match kind {
            TableKind::Rows => Schema::clone(&self.assignment().schema),
            TableKind::DeadLetters => self.assignment().schema.of_dead_letters(),
        }
    }

    /// Counts a step, and says whether the task is still wanted.
    fn go_on(&self) -> bool {
        self.status.count_step();
        !self.lifecycle.is_ending()
    }

    async fn run_on_thread<J: Job>(self: &Arc<Self>, job: J) -> J::Output {
        let (sender, receiver) = oneshot::channel();
        let claim = self.worker.shares.claim_full(self.waker());
        self.spawn_thread(JobEngine { task: self.clone(), job, output: Some(sender), claim });
        match receiver.await {
            Ok(output) => output,
            // The task has a signal that says why, and the lifecycle is about to drop this future.
            Err(_) => std::future::pending().await,
        }
    }

    /// Sends the uploaded output to the leader, which ends the task in the log.
    async fn submit_output(&self, output: TaskAsk) -> Result<Signal, String> {
        self.status.wait_until(Status::has_started).await;
        self.ask_leader(output).await?;
        Ok(Signal::Dismiss)
    }
}

/// Removes a downloaded file. One that cannot be removed now goes with its task's directory.
fn discard_copy(copy: &Path) {
    let _ = std::fs::remove_file(copy);
}
