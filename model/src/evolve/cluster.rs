//! Events about the cluster and its workers.

use std::sync::Arc;

use super::{BrokenInvariant, Checked, require};
use crate::format::Format;
use crate::state::{State, Supervisor, Worker};
use crate::{ClusterId, Incarnation};

pub(super) fn create(state: &mut State, cluster: ClusterId, warehouse: &str, format: Format) -> Checked {
    require(state.cluster.is_none(), "a cluster is created once")?;
    state.cluster = Some(cluster);
    state.warehouse = warehouse.into();
    state.format = format;
    Ok(())
}

pub(super) fn restore(state: &mut State, cluster: ClusterId, warehouse: &str) {
    state.former_clusters.extend(state.cluster.replace(cluster));
    state.warehouse = warehouse.into();
    // The warehouse's pointers may be ahead of the archive, so every table is projected anew.
    let seq = state.head.seq;
    let outdated = |mut supervisor: Arc<Supervisor>| {
        if !supervisor.has_table() {
            return supervisor;
        }
        let table = Arc::make_mut(&mut Arc::make_mut(&mut supervisor).table);
        table.rows.changed = seq;
        table.dead_letters.changed = seq;
        supervisor
    };
    state.supervisors = state.supervisors.clone().into_iter().map(|(name, one)| (name, outdated(one))).collect();
    state.deleted = state.deleted.clone().into_iter().map(|(id, one)| (id, outdated(one))).collect();
}

pub(super) fn raise_format(state: &mut State, format: Format) -> Checked {
    require(format > state.format, "the format only rises")?;
    state.format = format;
    Ok(())
}

pub(super) fn join(state: &mut State, name: &str, incarnation: Incarnation, slots: u32, version: &str) -> Checked {
    let former = state.workers.get(name);
    require(former.is_none_or(|former| former.tasks.is_empty()), "a worker's tasks end before it is replaced")?;
    let replaced = former.map(|former| former.incarnation);
    let worker = Worker {
        incarnation,
        replaced,
        slots,
        version: version.into(),
        tasks: <_>::default(),
        shares: <_>::default(),
        fault: None,
    };
    state.workers.insert(name.into(), worker);
    Ok(())
}

pub(super) fn leave(state: &mut State, name: &str) -> Checked {
    let worker = state.workers.remove(name);
    require(worker.is_some_and(|worker| worker.tasks.is_empty()), "a worker's tasks end before it leaves")
}

pub(super) fn worker<'a>(state: &'a mut State, name: &str) -> Checked<&'a mut Worker> {
    state.workers.get_mut(name).ok_or(BrokenInvariant("an event's worker has joined"))
}
