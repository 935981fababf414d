//! A task's calls to the leader and the warehouse. Each is tried until it works or the task ends.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use stoplog_model::Code;
use stoplog_model::protocol::{Answer, Ask, Report, TaskAsk, Verdict, Wait};
use stoplog_model::segment::{Segment, TableKind, Writer};
use stoplog_warehouse::LocalSegment;
use tracing::{debug, warn};

use super::{Signal, Task};
use crate::link::Backoff;

const CALL_RETRY_MAX: Duration = Duration::from_millis(250);
const STORE_RETRY_MAX: Duration = Duration::from_secs(5);

/// Small files are uploaded this many at a time, and a large one alone, in parts.
const UPLOADS_AT_ONCE: usize = 8;
const SMALL_FILE_BYTES_MAX: u64 = 1 << 20;

impl Task {
    fn next_number(&self) -> u64 {
        self.counter.fetch_add(1, Ordering::Relaxed)
    }

    /// Takes in the assignment that comes with the answer. An error is a refusal, which no retry would change.
    pub(super) async fn ask(&self, ask: TaskAsk) -> Result<Option<Verdict>, String> {
        let mut backoff = Backoff::up_to(CALL_RETRY_MAX);
        loop {
            match self.site.link.ask(Ask::Task(self.id, ask.clone())).await {
                Ok(Answer::Task { verdict, assignment }) => {
                    match assignment {
                        Some(assignment) => self.desk.send_modify(|desk| desk.assign(*assignment)),
                        None => self.lifecycle.signal(Signal::Dismiss),
                    }
                    return Ok(verdict);
                }
                Ok(other) => return Err(format!("the leader's answer makes no sense: {other:?}")),
                Err(error) if matches!(error.code(), Some(Code::InvalidBlock | Code::TooLarge)) => {
                    return Err(format!("the leader refused its files: {error}"));
                }
                Err(error) => debug!(%error, "no answer from the leader; asking again"),
            }
            // Waiting for the cluster is not being stuck.
            self.note(|desk| desk.steps += 1);
            backoff.wait().await;
        }
    }

    pub(super) async fn report(&self, report: Report) -> Result<(), String> {
        self.ask(TaskAsk::Report { number: self.next_number(), report }).await.map(drop)
    }

    /// Tries `attempt` until it works, and shows its error in the task's heartbeat meanwhile.
    pub(super) async fn persevere<T, E: ToString, F>(&self, wait: Wait, attempt: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T, E>>,
    {
        let (mut backoff, mut failed) = (Backoff::up_to(STORE_RETRY_MAX), false);
        loop {
            let error = match attempt().await.map_err(|error| error.to_string()) {
                Ok(done) => {
                    self.note(|desk| {
                        desk.steps += 1;
                        desk.troubles.retain(|other, _| !failed || *other != wait);
                    });
                    return done;
                }
                Err(error) => error,
            };
            if !std::mem::replace(&mut failed, true) {
                warn!(error, "the {wait} is failing; trying on");
            }
            self.site.metrics.retries.with_label_values(&[wait.to_string()]).inc();
            self.note(|desk| desk.set_trouble(wait, Some(error)));
            backoff.wait().await;
        }
    }

    /// Makes `files` durable in the warehouse, each under a name that has never been used.
    pub(super) async fn upload(&self, table: TableKind, files: &[LocalSegment]) -> Result<Vec<Segment>, String> {
        let prefix = Writer::Task(self.site.cluster, self.id).prefix(&self.assignment().directory(table));
        let at_once = if files.iter().all(|file| file.bytes <= SMALL_FILE_BYTES_MAX) { UPLOADS_AT_ONCE } else { 1 };
        let uploads: Vec<_> =
            files.iter().map(|file| self.upload_one(file, format!("{prefix}{}.parquet", self.next_number()))).collect();
        let uploaded = stream::iter(uploads).buffered(at_once).try_collect().await;
        self.note(|desk| desk.set_trouble(Wait::Warehouse, None));
        uploaded
    }

    async fn upload_one(&self, local: &LocalSegment, path: String) -> Result<Segment, String> {
        let attempt = || async {
            match self.site.warehouse.upload(&local.file, &path).await {
                // No retry brings back a local file.
                Err(error) if !local.file.exists() => Ok(Err(error.to_string())),
                other => other.map(Ok),
            }
        };
        self.persevere(Wait::Warehouse, attempt).await?;
        self.site.metrics.uploaded_bytes.inc_by(local.bytes);
        Ok(Segment { path, rows: local.rows, bytes: local.bytes, checksum: local.checksum, partition: local.partition })
    }
}
