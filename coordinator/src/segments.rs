//! Reads a segment's rows on the coordinator, for the few questions that the log alone cannot answer.

use arrow_array::RecordBatch;
use stoplog_model::schema::Schema;
use stoplog_model::{Code, Refusal};
use stoplog_warehouse::read_segment;

use crate::Node;
use crate::node::warehouse_unavailable;

impl Node {
    /// Folds the batches of the segment at `path` into `sum`, on a blocking thread.
    pub(crate) async fn fold_segment<T: Send + 'static>(
        &self,
        path: &str,
        columns: Option<&'static [&'static str]>,
        schema: Schema,
        mut sum: T,
        add: impl Fn(&mut T, &RecordBatch) -> Result<(), String> + Send + 'static,
    ) -> Result<T, Refusal> {
        let internal = |error: String| Code::Internal.because(error);
        let file =
            tempfile::NamedTempFile::new_in(&self.config.data_dir).map_err(|error| internal(error.to_string()))?;
        self.store()?.warehouse.download(path, file.path()).await.map_err(warehouse_unavailable)?;
        let fold = move || {
            for batch in read_segment(file.path(), &schema, columns).map_err(warehouse_unavailable)? {
                add(&mut sum, &batch.map_err(warehouse_unavailable)?).map_err(internal)?;
            }
            Ok(sum)
        };
        tokio::task::spawn_blocking(fold).await.map_err(|error| internal(error.to_string()))?
    }
}
