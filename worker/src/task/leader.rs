//! A task's calls to the leader. Each is sent until it is answered or the task ends.

use std::pin::pin;
use std::time::Duration;

use stoplog_model::Code;
use stoplog_model::protocol::{Answer, Ask, Report, TaskAsk, Verdict};
use tokio::time::{Instant, timeout_at};
use tracing::debug;

use super::lifecycle::Signal;
use super::{DELAY_SHOWN_AFTER, Task};
use crate::backoff::Backoff;

const BACKOFF_MAX: Duration = Duration::from_millis(250);

/// A task's wait for one answer, which its status shows once it is long.
struct Waiting<'a> {
    task: &'a Task,
    began: Instant,
    is_shown: bool,
}

impl Waiting<'_> {
    fn show(&mut self, problem: &str) {
        self.is_shown = true;
        self.task.status.set_delay(Some(format!("task {} {problem}", self.task.id)));
    }

    fn end(self) {
        if self.is_shown {
            self.task.status.set_delay(None);
        }
    }
}

impl Task {
    pub(super) async fn report(&self, report: Report) -> Result<(), String> {
        let number = self.take_number();
        self.ask_leader(TaskAsk::Report { number, report }).await?;
        Ok(())
    }

    /// Returns the verdict if the call was an offer. An error is a refusal, which no retry would change.
    pub(super) async fn ask_leader(&self, ask: TaskAsk) -> Result<Option<Verdict>, String> {
        let mut backoff = Backoff::up_to(BACKOFF_MAX);
        let mut wait = Waiting { task: self, began: Instant::now(), is_shown: false };
        loop {
            match self.ask_once(&ask, &mut wait).await {
                Ok(answer) => {
                    wait.end();
                    return self.apply_answer(answer);
                }
                Err(error) if matches!(error.code(), Some(Code::InvalidBlock | Code::TooLarge)) => {
                    return Err(format!("the leader refused its files: {error}"));
                }
                Err(error) if wait.began.elapsed() > DELAY_SHOWN_AFTER => {
                    wait.show(&format!("cannot get an answer from the leader: {error}"));
                }
                Err(error) => debug!(%error, "no answer from the leader; asking again"),
            }
            // Waiting for the cluster is not a stall.
            self.status.count_step();
            backoff.wait().await;
        }
    }

    /// An attempt waits for each coordinator in turn, so its error may be a long way off. The wait is shown meanwhile.
    async fn ask_once(&self, ask: &TaskAsk, wait: &mut Waiting<'_>) -> Result<Answer, stoplog_client::Error> {
        let _permit = self.queue_for(&self.worker.permits.calls, 1).await;
        let mut attempt = pin!(self.worker.link.ask(Ask::Task(self.id, ask.clone())));
        if let Ok(outcome) = timeout_at(wait.began + DELAY_SHOWN_AFTER, &mut attempt).await {
            return outcome;
        }
        if !wait.is_shown {
            wait.show("is waiting for the leader's answer");
        }
        attempt.await
    }

    /// Every answer brings the task's newest assignment, or none once the log has ended the task.
    fn apply_answer(&self, answer: Answer) -> Result<Option<Verdict>, String> {
        let Answer::Task { verdict, assignment } = answer else {
            return Err(format!("the leader's answer makes no sense: {answer:?}"));
        };
        match assignment {
            Some(assignment) => self.status.assign(*assignment),
            None => self.lifecycle.signal(Signal::Dismiss),
        }
        Ok(verdict)
    }
}
