//! Merges small segments into large ones.

use std::path::PathBuf;
use std::sync::Arc;

use stoplog_model::protocol::TaskAsk;
use stoplog_model::schema::Schema;
use stoplog_model::segment::{Segment, TableKind};
use stoplog_warehouse::{LocalSegment, merge_segments};

use super::{Job, JobStep};
use crate::block::discard_file;
use crate::task::Task;
use crate::task::lifecycle::Signal;

impl Task {
    /// Makes one segment of each list in `merges`.
    pub(in crate::task) async fn compact(
        self: &Arc<Self>,
        table: TableKind,
        merges: &[Vec<Segment>],
    ) -> Result<Signal, String> {
        let schema = match table {
            TableKind::Rows => self.assignment().schema.clone(),
            TableKind::DeadLetters => Arc::new(self.assignment().schema.of_dead_letters()),
        };
        let mut outputs = Vec::new();
        for segments in merges {
            let inputs = self.download(segments).await?;
            let merged = self.run_on_thread(Merge { inputs, schema: schema.clone() }).await;
            let uploaded = self.upload(table, std::slice::from_ref(&merged)).await?;
            outputs.extend(uploaded);
            discard_file(&merged);
        }
        self.submit_output(TaskAsk::Compacted(outputs)).await
    }
}

struct Merge {
    inputs: Vec<PathBuf>,
    schema: Arc<Schema>,
}

impl Job for Merge {
    type Output = LocalSegment;

    /// The whole merge is one step, which gives up between batches if the task is ending.
    fn step(&mut self, task: &Task) -> Result<JobStep<LocalSegment>, String> {
        let output = task.directory.join("merged.parquet");
        let budget = task.memory_budget();
        // It fetches nothing from Kafka, so it can use that memory too.
        let memory = budget.files + budget.prefetch;
        let mut should_continue = || {
            task.status.count_step();
            !task.lifecycle.is_ending()
        };
        let merged = merge_segments(&self.inputs, &output, &self.schema, memory, &mut should_continue);
        merged.map(JobStep::Finished).map_err(|error| error.to_string())
    }
}
