//! Applies published changes to a keyed table: it writes the new rows, and position deletes for those that they replace.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use stoplog_model::event::Resolution;
use stoplog_model::protocol::{Ending, Resolving, TaskAsk};
use stoplog_model::segment::{FileKind, Segment, TableKind};
use stoplog_model::spec::{IcebergVersion, OnUnavailable};
use stoplog_resolve::{Choice, Index, Output, Unavailable, Versions};
use stoplog_warehouse::{LocalSegment, WriterLimits, write_deletion_vector, write_position_deletes};

use crate::block::discard_file;
use crate::task::Task;
use crate::task::lifecycle::Signal;

/// Files are downloaded and indexed this many at a time, which bounds the disk that a new index needs on its way.
const INDEXED_AT_ONCE: usize = 4;

/// What every step of one resolution needs.
#[derive(Clone)]
struct Resolver {
    task: Arc<Task>,
    duty: Arc<Resolving>,
    index: Index,
    versions: Versions,
}

impl Task {
    pub(in crate::task) async fn resolve(self: &Arc<Self>, duty: &Resolving) -> Result<Signal, String> {
        let resolver = Resolver::new(self, duty)?;
        resolver.complete_index().await?;
        let changes = self.download(&duty.changes).await?;
        let choice = resolver.choose(&changes).await;
        if let Some(halt) = choice.unavailable.and_then(|unavailable| resolver.halt_for(unavailable)) {
            return Ok(Signal::End(halt));
        }
        let choice = Arc::new(choice);
        let (deletes, emptied) = resolver.delete_rows(&choice).await?;
        let segments = resolver.add_rows(&choice, &changes).await?;
        let deleted_keys = resolver.remember_deletes(&choice, &changes).await?;
        self.submit_output(TaskAsk::Resolved(Resolution { segments, deletes, emptied, deleted_keys })).await
    }
}

impl Resolver {
    fn new(task: &Arc<Task>, duty: &Resolving) -> Result<Self, String> {
        let (assignment, worker) = (task.assignment(), &task.worker);
        let directory = worker.scratch.index_directory(worker.cluster, assignment.supervisor_id);
        let versions = Versions {
            schema: assignment.schema.clone(),
            order_by: assignment.spec.table.order_by.clone(),
            topic: assignment.spec.source.topic.clone(),
            recreations: duty.recreations.clone(),
            salt: worker.scratch.index_salt(&*worker.parts.host),
        };
        let index = Index::open(directory).map_err(|error| format!("{error:#}"))?;
        Ok(Self { task: task.clone(), duty: Arc::new(duty.clone()), index, versions })
    }

    /// Runs `work` on the task's thread.
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self, &Output) -> anyhow::Result<T> + Send + 'static,
    ) -> T {
        let resolver = self.clone();
        let with_output = move |task: &Task| {
            let (assignment, budget) = (task.assignment(), task.memory_budget());
            let target_file_size = assignment.spec.table.target_file_size.as_u64();
            let output = Output {
                directory: &task.directory,
                schema: &assignment.schema,
                layout: &assignment.layout,
                limits: WriterLimits { memory: budget.files, target_file_size },
                progress: &|| task.go_on().then_some(()).ok_or_else(|| anyhow::anyhow!("it was told to stop")),
            };
            work(&resolver, &output).map_err(|error| format!("cannot resolve changes: {error:#}"))
        };
        self.task.run_once(with_output).await
    }

    /// On a worker that has resolved this table before, only a compaction's files are lacking.
    async fn complete_index(&self) -> Result<(), String> {
        let of_rows = self.duty.rows.iter().flat_map(|(rows, deletes)| [Some(rows), deletes.as_ref()]).flatten();
        let files: Vec<_> = of_rows.chain(&self.duty.deleted_keys).cloned().collect();
        let lacking = self
            .blocking(move |Self { index, .. }, _| {
                index.keep_only(files.iter().map(|file| file.path.as_str()))?;
                Ok(files.into_iter().filter(|file| !index.has(&file.path)).collect::<Vec<_>>())
            })
            .await;
        for segments in lacking.chunks(INDEXED_AT_ONCE) {
            let copies = self.task.download(segments).await?;
            self.add_to_index(segments, copies).await;
        }
        Ok(())
    }

    /// Removes the copies afterwards.
    async fn add_to_index(&self, segments: &[Segment], copies: Vec<PathBuf>) {
        let paths: Vec<_> = segments.iter().map(|segment| segment.path.clone()).collect();
        let add = move |resolver: &Self, output: &Output| {
            for (path, copy) in paths.iter().zip(copies) {
                resolver.index.add(path, &copy, &resolver.versions, output.progress)?;
                std::fs::remove_file(copy)?;
            }
            Ok(())
        };
        self.blocking(add).await;
    }

    async fn choose(&self, changes: &[PathBuf]) -> Choice {
        let changes = changes.to_vec();
        self.blocking(move |Self { duty, index, versions, .. }, output| {
            Choice::make(duty, &changes, index, versions, output.progress)
        })
        .await
    }

    fn halt_for(&self, Unavailable { column_id, offset }: Unavailable) -> Option<Ending> {
        let assignment = self.task.assignment();
        let (column, _) = assignment.schema.field_by_id(column_id)?;
        (assignment.spec.table.on_unavailable == OnUnavailable::Halt).then(|| {
            Ending::Halt(format!(
                "the change at offset {offset} leaves out `{column}` as unchanged, and its key has no row to take it from. \
                 Set `on_unavailable = \"null\"` to store null there; REPLICA IDENTITY FULL makes Postgres send such values"
            ))
        })
    }

    /// Returns the new position deletes by the path of their file, and the files that have no rows left.
    async fn delete_rows(&self, choice: &Arc<Choice>) -> Result<(BTreeMap<String, Segment>, Vec<String>), String> {
        let (mut emptied, mut thinned) = (Vec::new(), Vec::new());
        for (file, positions) in &choice.deleted_positions {
            let (segment, _) = &self.duty.rows[*file];
            if positions.len() == segment.rows {
                emptied.push(segment.path.clone());
            } else {
                thinned.push(*file);
            }
        }
        let written = self.write_deletes(choice, &thinned).await;
        let uploaded = self.task.upload_as(TableKind::Rows, FileKind::PositionDeletes, &written).await?;
        written.iter().for_each(discard_file);
        self.index_deletes(choice, &thinned, &uploaded).await;

        let mut by_path = BTreeMap::new();
        for (file, deletes) in thinned.into_iter().zip(uploaded) {
            let (segment, _) = &self.duty.rows[file];
            by_path.insert(segment.path.clone(), Segment { partition: segment.partition, ..deletes });
        }
        Ok((by_path, emptied))
    }

    /// Writes the position deletes of each of `files`, which are places in the duty's rows.
    async fn write_deletes(&self, choice: &Arc<Choice>, files: &[usize]) -> Vec<LocalSegment> {
        let mut targets = Vec::new();
        for &file in files {
            let (segment, _) = &self.duty.rows[file];
            targets.push((file, segment.path.clone(), self.task.location_of(&segment.path)));
        }
        let choice = choice.clone();
        let version = self.task.assignment().spec.iceberg_version(TableKind::Rows);
        let write = move |resolver: &Self, output: &Output| {
            let mut written = Vec::new();
            for (file, path, location) in targets {
                let local = output.directory.join(format!("deletes-{file}"));
                let partition = resolver.index.partition(&path)?;
                let positions = &choice.deleted_positions[&file];
                written.push(match version {
                    IcebergVersion::V2 => {
                        write_position_deletes(&local, &location, &partition, positions, output.limits.memory)?
                    }
                    IcebergVersion::V3 => write_deletion_vector(&local, &location, &partition, positions)?,
                });
                (output.progress)()?;
            }
            Ok(written)
        };
        self.blocking(write).await
    }

    /// Saves the next resolution from downloading `uploaded`, which are the position deletes of `files`.
    async fn index_deletes(&self, choice: &Arc<Choice>, files: &[usize], uploaded: &[Segment]) {
        let choice = choice.clone();
        let paths: Vec<_> = uploaded.iter().map(|segment| segment.path.clone()).collect();
        let known: Vec<(usize, String)> = files.iter().copied().zip(paths).collect();
        self.blocking(move |Self { index, .. }, _| {
            known.iter().try_for_each(|(file, path)| index.add_positions(path, &choice.deleted_positions[file]))
        })
        .await;
    }

    async fn add_rows(&self, choice: &Arc<Choice>, changes: &[PathBuf]) -> Result<Vec<Segment>, String> {
        let files = choice.donor_files();
        let donors: Vec<_> = files.iter().map(|file| self.duty.rows[*file].0.clone()).collect();
        let donors = files.into_iter().zip(self.task.download(&donors).await?).collect();
        let (choice, changes) = (choice.clone(), changes.to_vec());
        let written = self.blocking(move |_, output| choice.write_rows(&changes, &donors, output)).await;
        self.store(FileKind::Records, written).await
    }

    async fn remember_deletes(&self, choice: &Arc<Choice>, changes: &[PathBuf]) -> Result<Vec<Segment>, String> {
        let merged = self.task.download(&self.duty.merged).await?;
        let (choice, changes) = (choice.clone(), changes.to_vec());
        let written = self.blocking(move |_, output| choice.write_deleted_keys(&changes, &merged, output)).await;
        self.store(FileKind::DeletedKeys, written).await
    }

    /// Uploads the files, and indexes them for the next resolution.
    async fn store(&self, kind: FileKind, written: Vec<LocalSegment>) -> Result<Vec<Segment>, String> {
        let uploaded = self.task.upload_as(TableKind::Rows, kind, &written).await?;
        self.add_to_index(&uploaded, written.into_iter().map(|local| local.file).collect()).await;
        Ok(uploaded)
    }
}
