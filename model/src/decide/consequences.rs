//! What applying a spec does to rows, columns and slots that its author may not expect.

use std::collections::BTreeMap;

use crate::Time;
use crate::event::AtEnd;
use crate::schema::{Field, Layout, Origin, Schema, partition_warnings};
use crate::spec::{Mapping, OnNewField, Spec};
use crate::state::{SLOT, State, Supervisor, Worker};
use crate::wording::{count, counted, list, shorten};

const NAMES_WIDTH: usize = 200;

/// The warnings for `spec`, which gives its table `schema`. `state` is from before the change.
pub(super) fn of(state: &State, spec: &Spec, schema: &Schema, now: Time) -> Vec<String> {
    let Some(supervisor) = state.supervisors.get(&spec.name) else {
        let of_partitions = partition_warnings(spec, &Schema::default(), &Layout::default(), std::iter::empty());
        let warnings = [leaves_deleted_table(state, spec), lacks_slots(state, spec, None)];
        return warnings.into_iter().flatten().chain(of_partitions).collect();
    };
    let warnings = [
        ignores_start(supervisor, spec),
        ends_pauses(state, supervisor),
        stops_filling(supervisor, spec, schema),
        drops_rows(supervisor, spec, now),
        leaves_keyed_rows(supervisor, spec),
        lacks_slots(state, spec, Some(supervisor)),
    ];
    warnings.into_iter().flatten().chain(supervisor.table.partition_warnings(spec, state.format)).collect()
}

fn ignores_start(supervisor: &Supervisor, spec: &Spec) -> Option<String> {
    (supervisor.source.epoch > 0 && supervisor.spec.source.start != spec.source.start)
        .then(|| "`start` counts only for a new supervisor; `stoplog supervisor reset` moves the cursor".into())
}

/// A new spec replaces every task that reads, and a pause belongs to the task.
fn ends_pauses(state: &State, supervisor: &Supervisor) -> Option<String> {
    let feeders = state.children_of(supervisor).filter(|child| !child.has_table()).map(AsRef::as_ref);
    let groups = feeders.chain([supervisor]).flat_map(|reader| reader.source.groups.values());
    let mut paused = Vec::new();
    for group in groups {
        let tasks = state.tasks_of(&group.tasks).filter(|task| task.pause.is_some() || group.then == AtEnd::Hold);
        paused.extend(tasks.map(|task| task.id));
    }
    let names = shorten(&list(&paused)?, NAMES_WIDTH);
    Some(format!("reading resumes, since new tasks replace those that an operator has paused: {names}"))
}

fn stops_filling(supervisor: &Supervisor, spec: &Spec, schema: &Schema) -> Option<String> {
    let mut retired = Vec::new();
    newly_retired(&supervisor.table.schema.fields, &schema.fields, "", &mut retired);
    let names = shorten(&list(&retired)?, NAMES_WIDTH);
    let way_on = match spec.on_new_field() {
        OnNewField::Add => "",
        OnNewField::Ignore | OnNewField::Halt => {
            ". Only declared columns are filled; to keep filling the others, set `on_new_field = \"add\"`"
        }
    };
    Some(format!("{} will be null in every new row: {names}{way_on}", counted(retired.len() as u64, "column")))
}

fn newly_retired(before: &[Field], after: &[Field], parent: &str, names: &mut Vec<String>) {
    let was_filled = before.iter().filter(|was| !matches!(was.origin, Origin::Retired | Origin::Rescued));
    let was_filled: BTreeMap<_, _> = was_filled.map(|was| (was.id, was)).collect();
    for (was, field) in after.iter().filter_map(|field| Some((was_filled.get(&field.id)?, field))) {
        let name = format!("{parent}{}", field.name);
        if field.origin == Origin::Retired {
            names.push(name);
        } else {
            newly_retired(was.ty.members(), field.ty.members(), &format!("{name}."), names);
        }
    }
}

fn drops_rows(supervisor: &Supervisor, spec: &Spec, now: Time) -> Option<String> {
    let retain = spec.table.retain.filter(|retain| supervisor.spec.table.retain.is_none_or(|was| *retain < was))?;
    let segments = &supervisor.table.rows.segments;
    let dropped: u64 = segments.ended_by(now - retain.0).map(|segment| segment.rows).sum();
    let all = counted(segments.rows(), "row");
    (dropped > 0)
        .then(|| format!("`retain = \"{retain}\"` drops {} of the table's {all} now, for good", count(dropped)))
}

fn leaves_keyed_rows(supervisor: &Supervisor, spec: &Spec) -> Option<String> {
    (spec.is_keyed() && supervisor.table.counts.rows > 0 && supervisor.spec.table.filter != spec.table.filter).then(
        || {
            format!(
                "the new `where` reaches a key only with its next record; `stoplog supervisor reset {} --to earliest \
                 --reason \"...\"` applies it to all that Kafka has",
                spec.name
            )
        },
    )
}

fn leaves_deleted_table(state: &State, spec: &Spec) -> Option<String> {
    let name = &spec.name;
    let deleted = state.deleted_named(name).filter(|deleted| deleted.table.purge.is_none());
    let deleted = deleted.filter(|deleted| !deleted.table.rows.segments.is_empty()).last()?;
    let rows = counted(deleted.table.live_rows(), "row");
    Some(format!(
        "this starts a new, empty table. A deleted supervisor of this name left one with {rows}; to go on with that \
         instead, run `stoplog supervisor undelete {name} --id {}` while no other has the name",
        deleted.id
    ))
}

/// Live tasks take the slots of all other work, so only other supervisors' live tasks count against them.
fn lacks_slots(state: &State, spec: &Spec, supervisor: Option<&Supervisor>) -> Option<String> {
    // Whether tasks that share slots will fit depends on their load, which only their status can tell.
    let may_share = state.format >= 2 && (state.is_crowded() || supervisor.is_some_and(|one| one.parent.is_some()));
    if may_share || spec.mapping() != Mapping::OneTopic {
        return None;
    }
    let partitions = supervisor.map(|supervisor| supervisor.source.cursor.len()).filter(|known| *known > 0);
    let tasks = |spec: &Spec| {
        (spec.tasks.count.max(1) as usize).min(partitions.unwrap_or(usize::MAX)) * spec.tasks.replicas as usize
    };
    let (wanted, had) = (tasks(spec), supervisor.map_or(0, |supervisor| tasks(&supervisor.spec)));
    let room = |(_, worker): (_, &Worker)| {
        let others = state.tasks_of(&worker.tasks).filter(|task| task.is_live_reader() && task.supervisor != spec.name);
        let taken: u32 = others.map(|task| worker.share_of(task.id)).sum();
        worker.slots.saturating_sub((taken + SLOT / 2) / SLOT) as usize
    };
    let free: usize = state.serving().map(room).sum();
    (wanted > had && wanted > free && !state.workers.is_empty()).then(|| {
        format!(
            "it needs {}, and the workers have {free} for it, so partitions may go unread; add a worker, or raise `slots`",
            counted(wanted as u64, "slot")
        )
    })
}
