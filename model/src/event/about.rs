//! What an event is about: its type, its tasks, its deleted supervisor, and the files that it replaces.

use super::Event;
use crate::TaskId;

impl Event {
    /// Every event `type`.
    pub fn kinds() -> &'static [&'static str] {
        serde_aux::serde_introspection::serde_introspect::<Self>()
    }

    /// Its `type`.
    pub fn kind(&self) -> &'static str {
        serde_variant::to_variant_name(self).expect("an event is an enum")
    }

    /// The deleted supervisor whose table this event is about, if it is about one.
    pub fn deleted_supervisor(&self) -> Option<u64> {
        match self {
            Self::Projected { deleted_supervisor, .. }
            | Self::FilesCondemned { deleted_supervisor, .. }
            | Self::FilesDeleted { deleted_supervisor, .. }
            | Self::Committed { deleted_supervisor, .. }
            | Self::FilesReleased { deleted_supervisor, .. }
            | Self::TableHalted { deleted_supervisor, .. } => *deleted_supervisor,
            Self::PurgeRequested { deleted_supervisor } | Self::Purged { deleted_supervisor } => {
                Some(*deleted_supervisor)
            }
            _ => None,
        }
    }

    /// The tasks that this event is about.
    pub fn tasks(&self) -> &[TaskId] {
        match self {
            Self::EndOffsetsSet { tasks, .. } => tasks,
            Self::Assigned { task, .. }
            | Self::Started { task, .. }
            | Self::PauseRequested { task, .. }
            | Self::PauseLifted { task }
            | Self::Paused { task, .. }
            | Self::Resumed { task, .. }
            | Self::StopRequested { task, .. }
            | Self::Publishing { task, .. }
            | Self::Published { task, .. }
            | Self::Stopped { task, .. }
            | Self::OffsetsMissed { task }
            | Self::RereadFinished { task, .. }
            | Self::FilesSearched { task, .. }
            | Self::Compacted { task, .. }
            | Self::Resolved { task, .. }
            | Self::DeadLettersRetried { task, .. } => std::slice::from_ref(task),
            _ => &[],
        }
    }

    /// The segments whose rows a compaction, a retry, an erase or an expiry has moved or dropped. The archive's index
    /// finds events by them.
    pub fn replaced_files(&self) -> Vec<&String> {
        match self {
            Self::Compacted { merges, .. } => merges.iter().flat_map(|merge| &merge.inputs).collect(),
            Self::DeadLettersRetried { inputs: paths, .. } | Self::SegmentsExpired { paths, .. } => {
                paths.iter().collect()
            }
            Self::FilesSearched { findings, .. } => findings.removals.iter().map(|removal| &removal.input).collect(),
            _ => Vec::new(),
        }
    }
}
