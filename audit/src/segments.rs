//! Reads a segment's rows on a coordinator, for the few questions that the log alone cannot answer.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use roaring::RoaringBitmap;
use stoplog_model::schema::Schema;
use stoplog_model::{Code, Refusal};
use stoplog_warehouse::{Warehouse, read_position_deletes, read_segment};
use tempfile::NamedTempFile;
use tokio::sync::Semaphore;

/// Anyone who may read can ask, so the disk holds no more copies than this however many ask at once.
const COPIES_MAX: usize = 2;

/// Local copies of segments, each kept only while it is read.
pub struct SegmentCopies {
    directory: PathBuf,
    turns: Arc<Semaphore>,
}

/// Which of a segment's columns to read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Columns {
    All,
    /// The epoch, the partition and the offset, in that order, and then any `_topic`.
    Coordinates,
}

fn internal(error: impl ToString) -> Refusal {
    Code::Internal.because(error.to_string())
}

pub(crate) fn unavailable(error: stoplog_warehouse::Error) -> Refusal {
    Code::WarehouseUnavailable.because(error.to_string())
}

impl SegmentCopies {
    /// Removes the copies that a crash left there.
    pub fn in_directory(directory: PathBuf) -> Self {
        let _ = std::fs::remove_dir_all(&directory);
        Self { directory, turns: Arc::new(Semaphore::new(COPIES_MAX)) }
    }

    /// Folds the batches of the segment at `path` into `sum`, on a blocking thread.
    pub(crate) async fn fold<T: Send + 'static>(
        &self,
        warehouse: &Warehouse,
        path: &str,
        schema: Arc<Schema>,
        columns: Columns,
        mut sum: T,
        add: impl Fn(&mut T, &RecordBatch) -> Result<(), String> + Send + 'static,
    ) -> Result<T, Refusal> {
        let fold = move |copy: &Path| {
            let coordinates = schema.place_columns();
            let columns = (columns == Columns::Coordinates).then_some(coordinates.as_slice());
            for batch in read_segment(copy, &schema, columns).map_err(unavailable)? {
                add(&mut sum, &batch.map_err(unavailable)?).map_err(internal)?;
            }
            Ok(sum)
        };
        self.read(warehouse, path, fold).await
    }

    /// Those of Stoplog's own position deletes, or deletion vector, at `path`.
    pub(crate) async fn positions(&self, warehouse: &Warehouse, path: &str) -> Result<RoaringBitmap, Refusal> {
        self.read(warehouse, path, |copy| read_position_deletes(copy).map_err(unavailable)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        warehouse: &Warehouse,
        path: &str,
        read: impl FnOnce(&Path) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<T, Refusal> {
        let turn = self.turns.clone().acquire_owned().await;
        std::fs::create_dir_all(&self.directory).map_err(internal)?;
        let copy = NamedTempFile::new_in(&self.directory).map_err(internal)?;
        warehouse.download(path, copy.path()).await.map_err(unavailable)?;
        let (copy_name, location) = (copy.path().display().to_string(), warehouse.location(path));
        let name_original =
            |refusal: Refusal| Refusal { message: refusal.message.replace(&copy_name, &location), ..refusal };
        let read_copy = move || {
            // The thread goes on when the caller hangs up, and so keeps the turn as long as the copy.
            let _turn = turn;
            let copy = copy;
            read(copy.path())
        };
        tokio::task::spawn_blocking(read_copy).await.map_err(internal)?.map_err(name_original)
    }
}
