//! Changes to a table's schema and files other than publishing: projection, compaction, retried dead letters, and the
//! rule that lets a file be deleted.

use std::collections::BTreeSet;

use super::Decision;
use super::publish::{invalid, rows_in};
use crate::command::Projected;
use crate::event::{Event, Merge, Outcome, Work};
use crate::format::Format;
use crate::schema::{Layout, Schema};
use crate::segment::{Segment, TableKind, Writer};
use crate::state::{Files, Table, Task};
use crate::{Code, Refusal, Seq};

/// Below it a worker of release 0.1.0 may get the task, and that cannot partition by a member of a struct.
const NESTED_PARTITIONS_FORMAT: Format = 2;

const CONDEMNED_PER_EVENT_MAX: usize = 5_000;

fn outdated(name: &str) -> Refusal {
    Code::Conflict.because(format!("{name}: the table's metadata has moved on"))
}

impl Decision<'_> {
    pub(crate) fn change_schema(&mut self, name: &str, schema: Schema) {
        let supervisor = self.supervisor(name);
        let mut partition_by = supervisor.spec.table.partition_by.clone();
        partition_by.retain(|by| self.state.format >= NESTED_PARTITIONS_FORMAT || !by.is_nested(&schema));
        let layout = Layout::resolve(&partition_by, &schema, &supervisor.table.layouts);
        if schema != *supervisor.table.schema || layout.id != supervisor.table.layout {
            self.emit(name, Event::SchemaChanged { schema, layout });
        }
    }

    /// Metadata is accepted only as the child of the current metadata, so a deposed leader's is never referenced.
    pub(super) fn project(&mut self, table: &Table, projected: &Projected) -> Result<(), Refusal> {
        let Projected { table: kind, version, parent, metadata, through, complete_through, next_expiry } =
            projected.clone();
        let (name, files) = (&table.name, table.files(kind));
        if files.metadata.as_ref() == Some(&metadata) {
            return Ok(());
        }
        let is_its_own = metadata.starts_with(&format!("{}/", table.directory(kind)))
            && Writer::of(&metadata) == Some(Writer::Projection(self.state.cluster.unwrap_or_default(), version));
        if files.metadata != parent || version <= files.version || through < files.projected || !is_its_own {
            return Err(outdated(name));
        }
        self.emit(
            name,
            Event::Projected { table: kind, version, parent, metadata, through, complete_through, next_expiry },
        );
        Ok(())
    }

    pub(super) fn compacted(&mut self, task: &Task, outputs: &[Segment]) -> Result<(), Refusal> {
        let table = self.table(&task.supervisor);
        let Work::Compact { table: kind, inputs } = &task.work else {
            return Err(invalid("the task is not a compaction"));
        };
        self.check_files(&table, task, *kind, outputs)?;
        let agrees = |(paths, output): (&Vec<String>, &Segment)| {
            table.files(*kind).current(paths).is_some_and(|inputs| {
                rows_in(&inputs) == u128::from(output.rows)
                    && inputs.iter().all(|input| input.partition == output.partition)
            })
        };
        if inputs.len() != outputs.len() || !inputs.iter().zip(outputs).all(agrees) {
            return Err(invalid("the compacted files do not hold the rows of current segments"));
        }
        let merges =
            inputs.iter().cloned().zip(outputs.to_vec()).map(|(inputs, output)| Merge { inputs, output }).collect();
        self.emit(&task.supervisor, Event::Compacted { task: task.id, table: *kind, merges });
        self.end_task(task.id, Outcome::Succeeded, "its files replaced their inputs");
        Ok(())
    }

    pub(super) fn request_retry(&mut self, table: &Table) {
        if table.dead_letters.segments.is_empty() {
            return;
        }
        // A compaction would make old dead letters look newer than the request, and a retry may use an old spec.
        if let Some(job) = table.job {
            self.end_task(job, Outcome::Stopped, "a retry of dead letters was asked for");
        }
        self.emit(&table.name, Event::RetryRequested {});
    }

    pub(super) fn retried(
        &mut self,
        task: &Task,
        segments: &[Segment],
        dead_letters: &[Segment],
    ) -> Result<(), Refusal> {
        let table = self.table(&task.supervisor);
        let Work::Retry { inputs } = &task.work else { return Err(invalid("the task is not a retry")) };
        self.check_files(&table, task, TableKind::Rows, segments)?;
        self.check_files(&table, task, TableKind::DeadLetters, dead_letters)?;
        if table
            .dead_letters
            .current(inputs)
            .is_none_or(|inputs| rows_in(&inputs) != rows_in(segments) + rows_in(dead_letters))
        {
            return Err(invalid("the retried files do not hold the records of current dead letters"));
        }
        let (inputs, segments, dead_letters) = (inputs.clone(), segments.to_vec(), dead_letters.to_vec());
        self.emit(&task.supervisor, Event::DeadLettersRetried { task: task.id, inputs, segments, dead_letters });
        self.end_task(task.id, Outcome::Succeeded, "its dead letters were decoded again");
        Ok(())
    }

    /// Condemns those of `paths` that nothing uses and that nothing can come to use.
    pub(super) fn condemn(
        &mut self,
        table: &Table,
        kind: TableKind,
        metadata: &str,
        paths: &[String],
    ) -> Result<(), Refusal> {
        let (name, files) = (&table.name, table.files(kind));
        if files.metadata.as_deref() != Some(metadata) {
            return Err(outdated(name));
        }
        let directory = format!("{}/", table.directory(kind));
        let changing = files.unprojected.iter().flat_map(|(_, change)| change.added.iter().chain(&change.removed));
        let changing: BTreeSet<_> = changing.map(|segment| &segment.path).collect();
        let unused = |path: &&String| {
            path.starts_with(&directory)
                && *path != metadata
                && !files.segments.contains_key(*path)
                && !changing.contains(path)
                && !table.condemned.contains_key(*path)
                && self.writer_is_over(path, files)
        };
        let paths: Vec<_> = paths.iter().filter(unused).take(CONDEMNED_PER_EVENT_MAX).cloned().collect();
        if !paths.is_empty() {
            self.emit(name, Event::FilesCondemned { paths });
        }
        Ok(())
    }

    fn writer_is_over(&self, path: &str, files: &Files) -> bool {
        let state = &self.state;
        match Writer::of(path) {
            Some(Writer::Task(cluster, _) | Writer::Projection(cluster, _)) if Some(cluster) != state.cluster => {
                state.former_clusters.contains(&cluster)
            }
            Some(Writer::Task(_, task)) => state.has_assigned(task) && state.live_task(task).is_err(),
            Some(Writer::Projection(_, version)) => version <= files.version,
            None => pointer_version(path).is_some_and(|version| version < files.version),
        }
    }

    pub(super) fn note_deleted(&mut self, table: &Table, id: u64, through: Seq) {
        if table.id == id && table.condemned.values().any(|condemned| condemned.seq <= through) {
            self.emit(&table.name, Event::FilesDeleted { through });
        }
    }
}

/// The N of a `metadata/v<N>.metadata.json`.
fn pointer_version(path: &str) -> Option<u64> {
    path.rsplit_once("/metadata/v")?.1.strip_suffix(".metadata.json")?.parse().ok()
}
