//! Applies an event to the state. It cannot fail: an event that names something unknown changes nothing.

mod supervisor;
mod table;
mod task;

use std::sync::Arc;
use std::time::Duration;

use imbl::Vector;

use crate::event::Event;
use crate::state::{State, Worker};
use crate::{Record, Time};

/// How long an `Idempotency-Key` is recognised, unless more than [`REQUESTS_MAX`] follow it.
const REQUESTS_KEPT: Duration = Duration::from_secs(24 * 60 * 60);
const REQUESTS_MAX: usize = 100_000;
/// The latest keys stay however old they look, so that a clock which jumps ahead lets no retry through.
const REQUESTS_MIN: usize = 1_000;

/// How long an ended task stays in the state, unless more than [`ENDED_TASKS_MAX`] follow it.
const ENDED_TASKS_KEPT: Duration = Duration::from_secs(6 * 60 * 60);
const ENDED_TASKS_MAX: usize = 10_000;

pub fn evolve(state: &mut State, record: &Record) {
    state.head = record.head();
    state.time = record.time;
    if let Some(request) = record.request {
        state.requests.insert(request.key, request.content);
        state.request_order.push_back((record.time, request.key));
    }
    match &record.supervisor {
        Some(name) => supervisor::evolve(state, name, record),
        None => evolve_cluster(state, record),
    }
    while state.request_order.len() > REQUESTS_MIN
        && let Some(key) = pop_expired(&mut state.request_order, record.time - REQUESTS_KEPT, REQUESTS_MAX)
    {
        state.requests.remove(&key);
    }
    while let Some(task) = pop_expired(&mut state.ended, record.time - ENDED_TASKS_KEPT, ENDED_TASKS_MAX) {
        state.tasks.remove(&task);
    }
}

fn pop_expired<T: Clone>(queue: &mut Vector<(Time, T)>, before: Time, max: usize) -> Option<T> {
    let expired = queue.front()?.0 < before || queue.len() > max;
    expired.then(|| queue.pop_front()).flatten().map(|(_, item)| item)
}

fn evolve_cluster(state: &mut State, record: &Record) {
    match &record.event {
        Event::ClusterCreated { cluster, warehouse, format } => {
            (state.cluster, state.warehouse, state.format) = (Some(*cluster), warehouse.clone(), *format);
        }
        Event::ClusterRestored { cluster, warehouse } => {
            state.former_clusters.extend(state.cluster.replace(*cluster));
            state.warehouse = warehouse.clone();
            // The warehouse's pointers may be ahead of the archive, so every table is projected anew.
            for name in state.supervisors.keys().cloned().collect::<Vec<_>>() {
                if let Some(supervisor) = state.supervisors.get_mut(&name).map(Arc::make_mut) {
                    (supervisor.rows.changed, supervisor.dead_letters.changed) = (record.seq, record.seq);
                }
            }
        }
        Event::FormatRaised { format } => state.format = *format,
        Event::MembersChanged { members } => state.members = members.clone(),
        Event::WorkerJoined { worker, incarnation, slots, version } => {
            let replaced = state.workers.get(worker).map(|former| former.incarnation);
            let joined = Worker {
                incarnation: *incarnation,
                replaced,
                slots: *slots,
                version: version.clone(),
                tasks: <_>::default(),
            };
            state.workers.insert(worker.clone(), joined);
        }
        Event::WorkerLeft { worker, .. } => drop(state.workers.remove(worker)),
        Event::WorkerDrained { worker } => drop(state.drained.insert(worker.clone())),
        Event::WorkerUndrained { worker } => drop(state.drained.remove(worker)),
        _ => {}
    }
}
