//! A table's directory: which metadata is current, and the rule that lets a file be deleted.

use std::collections::BTreeSet;

use super::Decision;
use crate::command::Projected;
use crate::event::Event;
use crate::segment::{TableKind, Writer};
use crate::state::{Files, Supervisor, Table};
use crate::{Code, Refusal, Seq};

const CONDEMNED_PER_EVENT_MAX: usize = 5_000;

fn outdated(name: &str) -> Refusal {
    Code::Conflict.because(format!("{name}: the table's metadata has moved on"))
}

impl Decision<'_> {
    pub(super) fn deleted_id(&self, table: &Table) -> Option<u64> {
        self.state.deleted.contains_key(&table.id).then_some(table.id)
    }

    /// Metadata is accepted only as the child of the current metadata, so a deposed leader's is never referenced.
    pub(super) fn project(&mut self, supervisor: &Supervisor, projected: &Projected) -> Result<(), Refusal> {
        let Projected { table: kind, version, parent, metadata, through, epoch, complete_through, next_expiry } =
            projected.clone();
        let table = &supervisor.table;
        let (name, files) = (&table.name, table.files(kind));
        if files.metadata.as_ref() == Some(&metadata) {
            return Ok(());
        }
        let is_its_own = metadata.starts_with(&format!("{}/", table.directory(kind)))
            && Writer::of(&metadata) == Some(Writer::Projection(self.state.cluster.unwrap_or_default(), version));
        let follows = files.metadata == parent && version > files.version && through >= files.projected;
        if !follows || !is_its_own || files.outside.is_some() {
            return Err(outdated(name));
        }
        let complete_through = complete_through.filter(|_| epoch == supervisor.source.epoch);
        let deleted_supervisor = self.deleted_id(table);
        self.emit(
            name,
            Event::Projected {
                table: kind,
                version,
                parent,
                metadata,
                through,
                complete_through,
                next_expiry,
                deleted_supervisor,
            },
        );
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
        if files.metadata.as_deref() != Some(metadata) || files.outside.is_some() {
            return Err(outdated(name));
        }
        let directory = format!("{}/", table.directory(kind));
        let changing = files.unprojected.iter().flat_map(|(_, change)| change.added.iter().chain(&change.removed));
        let keyed = table.keyed.iter().flat_map(|keyed| keyed.files());
        let changing: BTreeSet<_> = changing.chain(keyed).map(|segment| &segment.path).collect();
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
            self.emit(name, Event::FilesCondemned { paths, deleted_supervisor: self.deleted_id(table) });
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

    pub(super) fn note_deleted(&mut self, table: &Table, through: Seq) {
        if table.condemned.values().any(|condemned| condemned.seq <= through) {
            self.emit(&table.name, Event::FilesDeleted { through, deleted_supervisor: self.deleted_id(table) });
        }
    }
}

/// The N of a `metadata/v<N>.metadata.json`.
fn pointer_version(path: &str) -> Option<u64> {
    path.rsplit_once("/metadata/v")?.1.strip_suffix(".metadata.json")?.parse().ok()
}
