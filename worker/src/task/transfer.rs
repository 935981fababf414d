//! Copies files between the task's directory and the warehouse.

use std::path::PathBuf;

use futures::{StreamExt, TryStreamExt, stream};
use stoplog_model::protocol::Wait;
use stoplog_model::segment::{Segment, TableKind, Writer};
use stoplog_warehouse::LocalSegment;

use super::Task;
use super::retry::Failure;

/// Small files are uploaded this many at a time, and a large one alone, in parts.
const UPLOADS_AT_ONCE: usize = 8;
const SMALL_FILE_BYTES_MAX: u64 = 1 << 20;

const DOWNLOADS_AT_ONCE: usize = 4;

impl Task {
    /// Makes `files` durable in the warehouse, each under a name that has never been used.
    pub(super) async fn upload(&self, table: TableKind, files: &[LocalSegment]) -> Result<Vec<Segment>, String> {
        let table_directory = self.assignment().directory(table);
        let prefix = Writer::Task(self.worker.cluster, self.id).prefix(&table_directory);
        let mut uploads = Vec::new();
        for file in files {
            let path = format!("{prefix}{}.parquet", self.take_number());
            uploads.push(self.upload_one(file, path));
        }
        let all_small = files.iter().all(|file| file.bytes <= SMALL_FILE_BYTES_MAX);
        let at_once = if all_small { UPLOADS_AT_ONCE } else { 1 };
        let segments = stream::iter(uploads).buffered(at_once).try_collect().await;
        self.status.clear_obstacle(Wait::Warehouse);
        segments
    }

    async fn upload_one(&self, local: &LocalSegment, path: String) -> Result<Segment, String> {
        let attempt = || async {
            match self.worker.warehouse.upload(&local.file, &path).await {
                Ok(()) => Ok(()),
                // No retry brings back a local file.
                Err(error) if !local.file.exists() => Err(Failure::Permanent(error.to_string())),
                Err(error) => Err(Failure::Transient(error.to_string())),
            }
        };
        self.with_retries(Wait::Warehouse, attempt).await?;
        self.worker.metrics.uploaded_bytes.inc_by(local.bytes);
        Ok(Segment { path, rows: local.rows, bytes: local.bytes, checksum: local.checksum, partition: local.partition })
    }

    /// Returns the local files in the order of `segments`. They replace those of an earlier download.
    pub(super) async fn download(&self, segments: &[Segment]) -> Result<Vec<PathBuf>, String> {
        let mut downloads = Vec::new();
        for (index, segment) in segments.iter().enumerate() {
            let file = self.directory.join(format!("input-{index}.parquet"));
            downloads.push(self.download_one(segment, file));
        }
        stream::iter(downloads).buffered(DOWNLOADS_AT_ONCE).try_collect().await
    }

    async fn download_one(&self, segment: &Segment, file: PathBuf) -> Result<PathBuf, String> {
        let warehouse = &self.worker.warehouse;
        let attempt = || async {
            match warehouse.download(&segment.path, &file).await {
                Ok(checksum) => Ok(checksum),
                Err(error) if error.is_not_found() => Err(Failure::Permanent(error.to_string())),
                Err(error) => Err(Failure::Transient(error.to_string())),
            }
        };
        let checksum = self.with_retries(Wait::Warehouse, attempt).await?;
        if checksum != segment.checksum {
            let location = warehouse.location(&segment.path);
            return Err(format!("{location} does not match its checksum; `stoplog verify` checks the rest"));
        }
        Ok(file)
    }
}
