//! Merges small segments into large ones, and leaves out the rows that a keyed table has deleted.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use roaring::RoaringBitmap;
use stoplog_model::protocol::TaskAsk;
use stoplog_model::schema::{Schema, SortKey};
use stoplog_model::segment::{Segment, TableKind};
use stoplog_warehouse::{Error, LocalSegment, merge_sorted, read_position_deletes};

use super::discard_copy;
use crate::task::Task;
use crate::task::lifecycle::Signal;

/// A copy of a segment, and one of its position deletes if it has any.
type Input = (PathBuf, Option<PathBuf>);

impl Task {
    /// Makes one segment of each list in `merges`. `deletes` are by the path of their segment.
    pub(in crate::task) async fn compact(
        self: &Arc<Self>,
        table: TableKind,
        merges: &[Vec<Segment>],
        deletes: &BTreeMap<String, Segment>,
    ) -> Result<Signal, String> {
        let schema = Arc::new(self.schema_of(table));
        let order = match table {
            TableKind::Rows => schema.sort_order(&self.assignment().spec),
            TableKind::DeadLetters => Vec::new(),
        };
        let mut outputs = Vec::new();
        for segments in merges {
            let inputs = self.download_inputs(segments, deletes).await?;
            let (schema, order) = (schema.clone(), order.clone());
            let merge = move |task: &Task| task.merge(inputs, &schema, &order).map_err(|error| error.to_string());
            let merged = self.run_once(merge).await;
            outputs.push(self.upload_in_place_of(&segments[0], &merged).await?);
        }
        self.submit_output(TaskAsk::Compacted(outputs)).await
    }

    pub(super) async fn download_inputs(
        &self,
        segments: &[Segment],
        deletes: &BTreeMap<String, Segment>,
    ) -> Result<Vec<Input>, String> {
        let mut inputs = Vec::new();
        for (segment, copy) in segments.iter().zip(self.download(segments).await?) {
            let deletes = deletes.get(&segment.path).map(std::slice::from_ref).unwrap_or_default();
            inputs.push((copy, self.download(deletes).await?.pop()));
        }
        Ok(inputs)
    }

    /// Gives up between batches if the task is ending. It removes the inputs.
    fn merge(&self, inputs: Vec<Input>, schema: &Schema, order: &[SortKey]) -> Result<LocalSegment, Error> {
        let mut live = Vec::new();
        for (rows, deletes) in &inputs {
            let deleted = deletes.as_deref().map_or(Ok(RoaringBitmap::new()), read_position_deletes)?;
            live.push((rows.clone(), deleted));
        }
        let (output, memory) = (self.directory.join("merged.parquet"), self.memory_budget().total());
        let merged = merge_sorted(&live, &output, schema, order, memory, &mut || self.go_on());
        for copy in inputs.into_iter().flat_map(|(rows, deletes)| [Some(rows), deletes]).flatten() {
            discard_copy(&copy);
        }
        merged
    }
}
