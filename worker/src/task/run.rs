//! Starts a task's stages, and cleans up and reports when it ends.

use std::sync::Arc;
use std::time::Duration;

use stoplog_model::protocol::{Assignment, Duty, Ending, Reading, Report};
use tracing::{debug, warn};

use super::Task;
use super::lifecycle::Signal;
use super::reader::Reader;
use crate::scratch;

/// How long an exiting worker tries to report a failure.
const LAST_REPORT_TIMEOUT: Duration = Duration::from_millis(250);

impl Task {
    pub(super) async fn run(self: Arc<Self>) {
        debug!("starting");
        let work = async { self.run_stages().await.unwrap_or_else(Signal::failure) };
        match self.lifecycle.run(work).await {
            Signal::Dismiss => {
                scratch::remove_directory(&self.directory);
                debug!("ended");
            }
            Signal::End(Ending::Suspended) => self.end_suspended().await,
            Signal::End(ending) => self.end_early(ending).await,
        }
    }

    /// Runs the stages side by side until one of them ends the task. An error fails the task.
    async fn run_stages(self: &Arc<Self>) -> Result<Signal, String> {
        if let Err(error) = std::fs::create_dir_all(&self.directory) {
            return Err(format!("cannot create {}: {error}", self.directory.display()));
        }
        let assignment = self.assignment();
        tokio::select! {
            biased;
            ended = self.report_phases() => ended,
            ended = self.propose_fields() => ended,
            ended = self.do_duty(&assignment) => ended,
            () = self.wake_threads_on_change() => unreachable!("the task holds its status"),
        }
    }

    async fn do_duty(self: &Arc<Self>, assignment: &Assignment) -> Result<Signal, String> {
        self.check_hash_key().await?;
        match &assignment.duty {
            Duty::Read(reading) => self.read_and_publish(assignment, reading).await,
            Duty::Compact { table, inputs, deletes } => self.compact(*table, inputs, deletes).await,
            Duty::Reread(rereading) => self.reread(rereading).await,
            Duty::Search(searching) => self.search(searching).await,
            Duty::Resolve(resolving) => self.resolve(resolving).await,
            Duty::Retry { inputs } => self.retry_dead_letters(inputs).await,
        }
    }

    async fn read_and_publish(self: &Arc<Self>, assignment: &Assignment, reading: &Reading) -> Result<Signal, String> {
        // Suspended blocks may hold records that have been erased since.
        if assignment.erased.is_none() {
            self.adopt_suspended_blocks(assignment, reading);
        }
        let reader = Reader::new(self.clone(), self.download_erased().await?)?;
        self.spawn_thread(reader);
        tokio::select! {
            biased;
            ended = self.publish_blocks() => ended,
            () = self.look_ahead() => unreachable!("it goes on for as long as the task"),
        }
    }

    /// A thread cannot await the status, so this does it on the thread's behalf.
    async fn wake_threads_on_change(&self) {
        let mut changes = self.status.subscribe();
        while changes.changed().await.is_ok() {
            self.lifecycle.wake_threads();
        }
    }

    /// Reports only a failure. The worker's leaving reports all of its suspended tasks at once, so that none of them
    /// is assigned to it again.
    async fn end_suspended(&self) {
        if let Err(error) = self.keep_blocks_for_restart() {
            let ending = Ending::Failed(format!("cannot keep its block for the restart: {error}"));
            self.end_early(ending).await;
        }
    }

    /// Removes the task's files, and tells the leader why it ended unless that no longer matters.
    async fn end_early(&self, ending: Ending) {
        if matches!(ending, Ending::Failed(_)) {
            self.worker.health.recheck_disk();
        }
        scratch::remove_directory(&self.directory);
        warn!(?ending, "ended early");
        let out_of_time = async {
            self.worker_exiting.cancelled().await;
            tokio::time::sleep(LAST_REPORT_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            _ = self.report(Report::Ended(ending)) => {}
            () = self.lifecycle.dismissed() => {}
            () = out_of_time => {}
        }
    }
}
