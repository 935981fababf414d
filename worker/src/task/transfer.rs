//! Copies files between the task's directory and the warehouse.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use futures::{StreamExt, TryStreamExt, stream};
use stoplog_model::Period;
use stoplog_model::protocol::{Duty, Wait};
use stoplog_model::reread::Damage;
use stoplog_model::segment::{FileKind, Segment, TableKind, Writer, file_name};
use stoplog_warehouse::{LocalSegment, Transfer, Warehouse};
use tokio::time::Instant;

use super::retry::Failure;
use super::{DELAY_SHOWN_AFTER, Task};
use crate::block::discard_file;

/// Small files are uploaded this many at a time, and a large one alone, in parts.
pub(super) const UPLOADS_AT_ONCE: usize = 8;
const SMALL_FILE_BYTES_MAX: u64 = 1 << 20;

const DOWNLOADS_AT_ONCE: usize = 4;

/// A store says nothing until it has a whole file. A transfer is slow, not stalled, while it may be going at this rate.
const BYTES_PER_SECOND_MIN: f64 = 2_048.0;

impl Task {
    /// Counts a transfer of `bytes` as progress, and shows it in the supervisor's status once it is slow.
    fn follow_transfer(&self, doing: &'static str, bytes: u64) -> Transfer<'_> {
        let began = Instant::now();
        let allowed = Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND_MIN);
        Transfer::new(move |bytes_moved| {
            let taken = began.elapsed();
            if bytes_moved > 0 || taken < allowed {
                self.status.count_step();
            }
            if taken > DELAY_SHOWN_AFTER {
                let (size, taken) = (ByteSize(bytes), Period::seconds(taken.as_secs()));
                self.status.set_delay(Some(format!(
                    "the warehouse is slow: task {} has been {doing} {size} for {taken}",
                    self.id
                )));
            }
        })
    }

    /// Makes `files` durable in the warehouse, each under a name that has never been used.
    pub(super) async fn upload(&self, table: TableKind, files: &[LocalSegment]) -> Result<Vec<Segment>, String> {
        let assignment = self.assignment();
        let are_changes =
            table == TableKind::Rows && assignment.spec.is_keyed() && matches!(assignment.duty, Duty::Read(_));
        self.upload_as(table, if are_changes { FileKind::Changes } else { FileKind::Records }, files).await
    }

    /// Uploads a file that was made from `former`, and removes the local one.
    pub(super) async fn upload_in_place_of(&self, former: &Segment, file: &LocalSegment) -> Result<Segment, String> {
        let (table, kind) = (TableKind::of(&former.path), FileKind::of(&former.path));
        let uploaded = self.upload_as(table, kind, std::slice::from_ref(file)).await?.remove(0);
        discard_file(file);
        Ok(Segment { partition: former.partition, ..uploaded })
    }

    pub(super) async fn upload_as(
        &self,
        table: TableKind,
        kind: FileKind,
        files: &[LocalSegment],
    ) -> Result<Vec<Segment>, String> {
        let table_directory = self.assignment().directory(table);
        let prefix = Writer::Task(self.worker.cluster, self.id).prefix(&table_directory);
        let ending = kind.ending_in(self.assignment().spec.iceberg_version(table));
        let mut uploads = Vec::new();
        for file in files {
            let path = format!("{prefix}{}{ending}", self.take_number());
            uploads.push(self.upload_one(table, file, path));
        }
        let all_small = files.iter().all(|file| file.bytes <= SMALL_FILE_BYTES_MAX);
        let at_once = if all_small { UPLOADS_AT_ONCE } else { 1 };
        let segments = stream::iter(uploads).buffered(at_once).try_collect().await;
        self.status.clear_obstacle(Wait::Warehouse);
        self.status.set_delay(None);
        segments
    }

    async fn upload_one(&self, table: TableKind, local: &LocalSegment, path: String) -> Result<Segment, String> {
        let transfer = &self.follow_transfer("uploading", local.bytes);
        let permits = if local.bytes <= SMALL_FILE_BYTES_MAX { 1 } else { UPLOADS_AT_ONCE as u32 };
        let attempt = |store: Warehouse, path: String| async move {
            let _permits = self.queue_for(&self.worker.permits.uploads, permits).await;
            match store.upload_segment(local, &path, transfer).await {
                Ok(()) => Ok(()),
                // No retry brings back a local file.
                Err(error) if !local.file.exists() => Err(Failure::Permanent(error.to_string())),
                Err(error) => Err(Failure::Transient(error.to_string())),
            }
        };
        self.with_retries(Wait::Warehouse, || self.in_store(table, &path, attempt)).await?;
        self.worker.metrics.uploaded_bytes.inc_by(local.bytes);
        let partition = self.salted(local.partition).await?;
        Ok(Segment { path, rows: local.rows, bytes: local.bytes, checksum: local.checksum, partition })
    }

    /// Returns the local files in the order of `segments`.
    pub(super) async fn download(&self, segments: &[Segment]) -> Result<Vec<PathBuf>, String> {
        let mut downloads = Vec::new();
        for segment in segments {
            let file = self.directory.join(file_name(&segment.path));
            downloads.push(self.download_one(segment, file));
        }
        let files = stream::iter(downloads).buffered(DOWNLOADS_AT_ONCE).try_collect().await;
        self.status.set_delay(None);
        files
    }

    async fn download_one(&self, segment: &Segment, file: PathBuf) -> Result<PathBuf, String> {
        let transfer = &self.follow_transfer("downloading", segment.bytes);
        let copy = &file;
        let attempt = |store: Warehouse, path: String| async move {
            match store.download_with(&path, copy, transfer).await {
                Ok(checksum) if checksum == segment.checksum => Ok((None, store.location(&path))),
                Ok(_) => Ok((Some(Damage::Altered), store.location(&path))),
                Err(error) if error.is_not_found() => Ok((Some(Damage::Missing), store.location(&path))),
                Err(error) if error.is_disk_full() => Err(Failure::Permanent(error.to_string())),
                Err(error) => Err(Failure::Transient(error.to_string())),
            }
        };
        let table = TableKind::of(&segment.path);
        let (damage, location) =
            self.with_retries(Wait::Warehouse, || self.in_store(table, &segment.path, attempt)).await?;
        let Some(damage) = damage else { return Ok(file) };
        // A file that was written while its table moved to a catalog is copied there only when it is committed.
        if damage == Damage::Missing && self.assignment().homes.contains_key(&table) {
            let in_warehouse = || attempt(self.worker.warehouse.clone(), segment.path.clone());
            if self.with_retries(Wait::Warehouse, in_warehouse).await?.0.is_none() {
                return Ok(file);
            }
        }
        self.report_damage(segment, damage).await?;
        let problem = if damage == Damage::Missing { "is missing" } else { "does not match its checksum" };
        Err(format!("{location} {problem}; `stoplog verify` checks the rest"))
    }
}
