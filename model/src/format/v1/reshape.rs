//! Converts the state, whose shape has changed since format 1. What format 1 lacks is at its default until the
//! cluster's format is raised.

use std::sync::Arc;

use super::{convert, state as v1};
use crate::format::FormatError;
use crate::state::{Source, SourceCounts, State, Supervisor, Table, TableCounts};

pub fn state_into_format_1(state: &State) -> Result<v1::State, FormatError> {
    let supervisors = state.supervisors.iter().map(|(name, one)| Ok((name.clone(), supervisor_into_format_1(one)?)));
    Ok(v1::State {
        supervisors: supervisors.collect::<Result<_, FormatError>>()?,
        head: convert(&state.head)?,
        time: state.time,
        cluster: state.cluster,
        former_clusters: state.former_clusters.clone(),
        warehouse: state.warehouse.clone(),
        format: state.format,
        members: state.members.clone(),
        workers: convert(&state.workers)?,
        drained: convert(&state.drained)?,
        backfilling: convert(&state.backfilling)?,
        tasks: convert(&state.tasks)?,
        ended: convert(&state.ended)?,
        requests: convert(&state.requests)?,
        request_order: convert(&state.request_order)?,
        last_supervisor: state.last_supervisor,
        last_group: state.last_group,
        last_task: state.last_task,
    })
}

pub fn state_from_format_1(state: v1::State) -> Result<State, FormatError> {
    let supervisors = state.supervisors.into_iter().map(|(name, one)| Ok((name, supervisor_from_format_1(one)?)));
    Ok(State {
        supervisors: supervisors.collect::<Result<_, FormatError>>()?,
        head: convert(&state.head)?,
        time: state.time,
        cluster: state.cluster,
        former_clusters: state.former_clusters,
        warehouse: state.warehouse,
        format: state.format,
        members: state.members,
        workers: convert(&state.workers)?,
        drained: convert(&state.drained)?,
        backfilling: convert(&state.backfilling)?,
        tasks: convert(&state.tasks)?,
        ended: convert(&state.ended)?,
        requests: convert(&state.requests)?,
        request_order: convert(&state.request_order)?,
        last_supervisor: state.last_supervisor,
        last_group: state.last_group,
        last_task: state.last_task,
        ..State::default()
    })
}

fn supervisor_into_format_1(supervisor: &Supervisor) -> Result<v1::Supervisor, FormatError> {
    let Supervisor { source, table, .. } = supervisor;
    let counts = v1::Counts {
        rows: table.counts.rows,
        bytes: table.counts.bytes,
        dead_letters: table.counts.dead_letters,
        repaired: table.counts.repaired,
        expired: table.counts.expired,
        tombstones: source.counts.tombstones,
        skips: source.counts.skips,
        retriggers: source.counts.retriggers,
        published_at: source.counts.published_at,
        outcomes: supervisor.outcomes,
    };
    Ok(v1::Supervisor {
        id: supervisor.id,
        created_at: supervisor.created_at,
        changed: supervisor.changed,
        spec: convert(&supervisor.spec)?,
        spec_version: supervisor.spec_version,
        suspended: supervisor.suspended,
        halt: convert(&source.halt)?,
        epoch: source.epoch,
        topic_id: source.topic_id.clone(),
        start: source.start.clone(),
        cursor: source.cursor.clone(),
        stop: source.stop.clone(),
        look_after: source.look_after,
        gaps: convert(&source.gaps)?,
        groups: convert(&source.groups)?,
        backfill: convert(&source.backfill)?,
        backfill_paused: source.backfill_paused,
        breakers: convert(&source.breakers)?,
        schema: convert(&table.schema)?,
        layouts: convert(&table.layouts)?,
        layout: table.layout,
        job: table.job,
        job_failures: convert(&table.job_failures)?,
        retry_through: table.retry_through,
        rows: convert(&table.rows)?,
        dead_letters: convert(&table.dead_letters)?,
        condemned: convert(&table.condemned)?,
        counts,
    })
}

fn supervisor_from_format_1(old: v1::Supervisor) -> Result<Supervisor, FormatError> {
    let spec: crate::spec::StoredSpec = convert(&old.spec)?;
    let v1::Counts {
        rows,
        bytes,
        dead_letters,
        repaired,
        tombstones,
        expired,
        outcomes,
        skips,
        retriggers,
        published_at,
    } = old.counts;
    let source = Source {
        halt: convert(&old.halt)?,
        epoch: old.epoch,
        topic_id: old.topic_id,
        start: old.start,
        cursor: old.cursor,
        stop: old.stop,
        look_after: old.look_after,
        gaps: convert(&old.gaps)?,
        groups: convert(&old.groups)?,
        backfill: convert(&old.backfill)?,
        backfill_paused: old.backfill_paused,
        breakers: convert(&old.breakers)?,
        counts: SourceCounts { tombstones, skips, retriggers, published_at },
        ..Source::default()
    };
    let table = Table {
        id: old.id,
        name: spec.name.clone(),
        schema: convert(&old.schema)?,
        layouts: convert(&old.layouts)?,
        layout: old.layout,
        job: old.job,
        job_failures: convert(&old.job_failures)?,
        retry_through: old.retry_through,
        rows: convert(&old.rows)?,
        dead_letters: convert(&old.dead_letters)?,
        condemned: convert(&old.condemned)?,
        counts: TableCounts { rows, bytes, dead_letters, repaired, expired, ..TableCounts::default() },
        ..Table::default()
    };
    Ok(Supervisor {
        id: old.id,
        created_at: old.created_at,
        changed: old.changed,
        spec,
        spec_version: old.spec_version,
        suspended: old.suspended,
        outcomes,
        source: Arc::new(source),
        table: Arc::new(table),
        avoided_workers: <_>::default(),
        spares_foreign_offsets: false,
        parent: None,
        children: <_>::default(),
    })
}
