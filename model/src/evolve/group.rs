//! Events about a source's groups.

use std::sync::Arc;

use super::{BrokenInvariant, Checked, require, supervisor_of};
use crate::event::{AtEnd, Flow};
use crate::span::reaches;
use crate::state::{Failures, Group, Source, State};
use crate::{GroupId, Offsets, Record, TaskId, Time};

const GROUP_IS_OPEN: BrokenInvariant = BrokenInvariant("an event's group is open");

pub(super) fn open(state: &mut State, id: GroupId, flow: Flow, start: &Offsets, record: &Record) -> Checked {
    require(id > state.last_group, "a group's id is new")?;
    state.last_group = id;
    let supervisor = supervisor_of(state, record)?;
    let mut group = Group {
        id,
        flow,
        spec: supervisor.spec.clone(),
        spec_version: supervisor.spec_version,
        opened_at: record.time,
        cut_at: record.time,
        ends: start.clone(),
        boundaries: Vec::new(),
        then: AtEnd::Pause,
        tasks: <_>::default(),
        last_publisher: None,
        failures: Failures::default(),
    };
    let source = Arc::make_mut(&mut supervisor.source);
    group.cut_at = source.predecessors(&group).map(|before| before.cut_at).min().unwrap_or(record.time);
    source.groups.insert(id, Arc::new(group));
    Ok(())
}

impl Source {
    pub(super) fn group(&self, id: GroupId) -> Checked<&Group> {
        self.groups.get(&id).map(Arc::as_ref).ok_or(GROUP_IS_OPEN)
    }

    pub(super) fn group_mut(&mut self, id: GroupId) -> Checked<&mut Group> {
        self.groups.get_mut(&id).map(Arc::make_mut).ok_or(GROUP_IS_OPEN)
    }

    pub(super) fn set_ends(&mut self, id: GroupId, ends: &Offsets, then: AtEnd, time: Time) -> Checked {
        let floor = self.floor(self.group(id)?);
        let group = self.group_mut(id)?;
        require(ends.keys().eq(group.ends.keys()), "a group keeps its partitions")?;
        if group.ends != *ends {
            group.cut_at = time;
        }
        // Lowered ends lower the boundaries before them.
        for (partition, end) in group.boundaries.iter_mut().flatten() {
            *end = ends[partition].min(*end);
        }
        group.boundaries.push(ends.clone());
        group.boundaries.dedup();
        group.boundaries.retain(|boundary| !reaches(&floor, boundary));
        group.ends = ends.clone();
        group.then = then;
        Ok(())
    }

    pub(super) fn lift_hold(&mut self, id: GroupId) -> Checked {
        self.group_mut(id)?.then = AtEnd::Pause;
        Ok(())
    }

    /// Drops the boundaries that `publisher` has brought the cursors to.
    pub(super) fn pass_boundaries(&mut self, id: GroupId, publisher: TaskId) -> Checked {
        let cursors = self.cursors(self.group(id)?);
        let group = self.group_mut(id)?;
        group.boundaries.retain(|boundary| !reaches(&cursors, boundary));
        group.last_publisher = Some(publisher);
        group.failures = Failures::default();
        Ok(())
    }

    pub(super) fn close_group(&mut self, id: GroupId) -> Checked {
        let group = self.groups.remove(&id).ok_or(GROUP_IS_OPEN)?;
        require(group.tasks.is_empty(), "a group's tasks end before it closes")
    }
}
