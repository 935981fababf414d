//! Keeps a parent's record of its children.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{BrokenInvariant, Checked, require};
use crate::segment::Segment;
use crate::state::{Child, Files, Parent, State, Supervisor};
use crate::{CountedSpan, Partition};

/// Ties a new supervisor to its parent.
pub(super) fn adopt(state: &mut State, parent: &str, child: &mut Supervisor) -> Checked {
    let parent = state.supervisors.get_mut(parent).filter(|parent| parent.is_parent());
    let parent = parent.map(Arc::make_mut).ok_or(BrokenInvariant("a child's parent names several topics"))?;
    child.parent = Some(Parent { name: parent.name().into(), id: parent.id, has_table: parent.has_table() });
    let entry = Child { name: child.name().into(), id: child.id, is_deleted_alone: false };
    let former = parent.children.by_topic.insert(child.spec.source.topic.clone(), entry);
    require(former.is_none(), "a parent has one child for a topic")
}

/// A supervisor with no table of its own has nothing to project.
pub(super) fn leave_table_unused(supervisor: &mut Supervisor) {
    let table = Arc::make_mut(&mut supervisor.table);
    table.rows = Files::default();
    table.dead_letters = Files::default();
}

/// Notes that `child` was deleted or taken up again, unless its parent is deleted too.
pub(super) fn note_deleted(state: &mut State, child: &Supervisor, is_deleted: bool) {
    let Some(parent) = &child.parent else { return };
    let parent = state.supervisors.get_mut(&parent.name).filter(|found| found.id == parent.id).map(Arc::make_mut);
    if let Some(entry) = parent.and_then(|parent| parent.children.by_topic.get_mut(&child.spec.source.topic)) {
        entry.is_deleted_alone = is_deleted;
    }
}

/// A fan-in's child keeps only the totals of what it has added to its parent's table.
pub(super) fn count_published(
    supervisor: &mut Supervisor,
    spans: &BTreeMap<Partition, CountedSpan>,
    segments: &[Segment],
) {
    if supervisor.fan_in().is_none() {
        return;
    }
    let counts = &mut Arc::make_mut(&mut supervisor.table).counts;
    counts.rows += segments.iter().map(|segment| segment.rows).sum::<u64>();
    counts.bytes += segments.iter().map(|segment| segment.bytes).sum::<u64>();
    for span in spans.values() {
        counts.dead_letters += span.dead_letters;
        counts.filtered += span.filtered;
        counts.extra_rows += span.extra_rows;
    }
}
