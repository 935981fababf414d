//! Events about a supervisor as a whole.

use std::sync::Arc;

use super::{BrokenInvariant, Checked, erase, family, name_in, require, source_of, supervisor_of, table_of};
use crate::span::Landmarks;
use crate::spec::StoredSpec;
use crate::state::{Failures, Keyed, State, Supervisor, Table};
use crate::{Epoch, Offsets, Record, Seq};

pub(super) fn create(state: &mut State, id: u64, spec: &StoredSpec, parent: Option<&str>, record: &Record) -> Checked {
    let name = name_in(record)?;
    require(id > state.last_supervisor, "a supervisor's id is new")?;
    require(!state.supervisors.contains_key(name), "no two supervisors have one name")?;
    let mut supervisor = Supervisor {
        id,
        created_at: record.time,
        changed: record.seq,
        spec: spec.clone(),
        spec_version: 1,
        suspended: false,
        outcomes: [0; 4],
        source: Arc::default(),
        table: Arc::new(Table { keyed: spec.is_keyed().then(Keyed::default), ..Table::created(id, name, record.seq) }),
        avoided_workers: <_>::default(),
        spares_foreign_offsets: state.format >= 2,
        parent: None,
        children: <_>::default(),
    };
    if let Some(parent) = parent {
        family::adopt(state, parent, &mut supervisor)?;
    }
    if !supervisor.has_table() {
        family::leave_table_unused(&mut supervisor);
    }
    state.last_supervisor = id;
    state.supervisors.insert(name.into(), Arc::new(supervisor));
    Ok(())
}

/// A new spec gets a new try at whatever stopped the old one.
pub(super) fn change_spec(state: &mut State, spec: &StoredSpec, record: &Record) -> Checked {
    let format = state.format;
    let supervisor = supervisor_of(state, record)?;
    if spec.consumer_group() != supervisor.spec.consumer_group() {
        supervisor.spares_foreign_offsets = format >= 2;
    }
    supervisor.avoided_workers.clear();
    let source = Arc::make_mut(&mut supervisor.source);
    if spec.source.stop != supervisor.spec.source.stop {
        source.stop = None;
    }
    source.halt = None;
    source.scale = source.scale.filter(|_| spec.tasks.is_auto());
    let table = Arc::make_mut(&mut supervisor.table);
    table.job_failures = Failures::default();
    table.halt = None;
    table.is_fitted = false;
    let (was, now) = (&supervisor.spec.table, &spec.table);
    if now.catalog.is_none() && (now.properties != was.properties || now.sort_by != was.sort_by) {
        table.rows.changed = record.seq;
    }
    supervisor.spec = spec.clone();
    supervisor.spec_version += 1;
    Ok(())
}

/// A new epoch is the source's, but its table has to know how the new offsets relate to the old.
pub(super) fn open_epoch(
    state: &mut State,
    epoch: Epoch,
    topic_id: &str,
    start: &Offsets,
    landmarks: &Landmarks,
    record: &Record,
) -> Checked {
    erase::note_reread(state, epoch, topic_id, start, record)?;
    let supervisor = supervisor_of(state, record)?;
    if supervisor.source.epoch > 0 && supervisor.source.topic_id != topic_id {
        let topic = supervisor.spec.source.topic.clone();
        table_of(state, record)?.note_recreation(topic, epoch);
    }
    source_of(state, record)?.open_epoch(epoch, topic_id, start, landmarks)?;
    // What is to be read again is not complete.
    if state.format >= 2 {
        table_of(state, record)?.forget_completeness();
    }
    Ok(())
}

pub(super) fn resume(supervisor: &mut Supervisor, seq: Seq) {
    supervisor.suspended = false;
    let table = Arc::make_mut(&mut supervisor.table);
    // Nothing is read until the leader has seen that the table is back.
    if table.halt.take().is_some() {
        table.is_fitted = false;
    }
    let source = Arc::make_mut(&mut supervisor.source);
    source.halt = None;
    source.look_after = seq;
}

pub(super) fn delete(state: &mut State, record: &Record) -> Checked {
    let supervisor = supervisor_of(state, record)?;
    let is_idle = supervisor.source.groups.is_empty() && supervisor.table.job.is_none();
    require(is_idle, "a supervisor's tasks end before it is deleted")?;
    let name = name_in(record)?;
    let deleted = state.supervisors.remove(name).filter(|_| state.format >= 2);
    deleted.iter().for_each(|supervisor| family::note_deleted(state, supervisor, true));
    state.deleted.extend(deleted.map(|supervisor| (supervisor.id, supervisor)));
    state.backfilling.remove(name);
    Ok(())
}

pub(super) fn undelete(state: &mut State, id: u64, record: &Record) -> Checked {
    let name = name_in(record)?;
    let deleted = state.deleted.remove(&id).filter(|supervisor| supervisor.name() == name);
    let supervisor = deleted.ok_or(BrokenInvariant("only a deleted supervisor is taken up again"))?;
    family::note_deleted(state, &supervisor, false);
    if supervisor.source.backfill.is_some() {
        state.backfilling.insert(name.into());
    }
    require(state.supervisors.insert(name.into(), supervisor).is_none(), "no two supervisors have one name")
}
