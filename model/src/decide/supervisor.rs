//! Applying a spec, and suspending, resuming and deleting a supervisor.

use serde_json::{Value, json};

use super::{Decision, brief, consequences, keyed};
use crate::api::{Applied, Change};
use crate::event::Event;
use crate::spec::{Column, Mapping, Spec};
use crate::state::{Files, Supervisor};
use crate::{Code, Refusal};

const DIFFERENCES_IN_EVENT_MAX: usize = 50;

impl Decision<'_> {
    /// `parent` is for a supervisor that a template makes.
    pub(super) fn apply(&mut self, spec: &Spec, dry_run: bool, parent: Option<&str>) -> Result<Applied, Refusal> {
        spec.validate().map_err(|problem| Code::InvalidSpec.because(problem))?;
        let name = &spec.name;
        self.require_format(spec.format(), &format!("{name}: `{}`", spec.keys_of_format_2().join("`, `")))?;
        self.check_catalog(spec)?;
        let existing = self.state.supervisors.get(name).cloned();
        let mut applied = Applied {
            name: name.clone(),
            change: Change::Unchanged,
            dry_run,
            differences: Vec::new(),
            warnings: Vec::new(),
        };
        let before = existing.as_ref().map(|supervisor| supervisor.table.schema.clone()).unwrap_or_default();
        match &existing {
            Some(supervisor) if *supervisor.spec == *spec && supervisor.spec.problem().is_none() => {
                applied.warnings = supervisor.table.partition_warnings(spec, self.state.format);
                return Ok(applied);
            }
            Some(supervisor) => {
                check_source(supervisor, spec)?;
                keyed::check_key_stays(supervisor, spec)?;
                applied.change = Change::Updated;
                differences("", &json!(*supervisor.spec), &json!(spec), &mut applied.differences);
                applied.differences.extend(changed_expressions(&supervisor.spec, spec));
            }
            None => applied.change = Change::Created,
        }
        let incompatible = |problem| Code::IncompatibleChange.because(format!("{name}: {problem}"));
        let schema = before.declare(spec).map_err(incompatible)?;
        for by in &spec.table.partition_by {
            by.check(&schema, spec.may_gain_columns()).map_err(incompatible)?;
        }
        schema.check_sort_by(spec).map_err(|problem| Code::InvalidSpec.because(format!("{name}: {problem}")))?;
        if existing.is_none() || spec.mapping() != Mapping::Template {
            applied.differences.extend(schema.differences_from(&before));
        }
        // Nobody asked for a template's new child, so nobody would read its warnings.
        if parent.is_none() {
            applied.warnings = consequences::of(&self.state, spec, &schema, self.now());
        }
        if let Some(supervisor) = &existing {
            applied.warnings.extend(self.check_mends(&supervisor.table, spec, &schema)?);
        }
        if !dry_run {
            match existing {
                Some(_) => self.emit_spec_change(spec, &applied.differences),
                None => self.emit_creation(spec, parent),
            }
            self.change_schema(name, schema);
            self.follow_mends(spec, &before)?;
        }
        Ok(applied)
    }

    pub(super) fn emit_creation(&mut self, spec: &Spec, parent: Option<&str>) {
        let (id, parent, reason) = (self.state.last_supervisor + 1, parent.map(String::from), self.reason.clone());
        self.emit(&spec.name, Event::SupervisorCreated { id, spec: spec.clone().into(), parent, reason });
    }

    pub(super) fn emit_spec_change(&mut self, spec: &Spec, differences: &[String]) {
        let kept = if self.state.format >= 2 { DIFFERENCES_IN_EVENT_MAX } else { 0 };
        let differences = differences.iter().take(kept).map(|difference| brief(difference)).collect();
        self.emit(
            &spec.name,
            Event::SpecChanged { spec: spec.clone().into(), differences, reason: self.reason.clone() },
        );
    }

    pub(super) fn check_spec_version(&self, name: &str, expected: u32) -> Result<(), Refusal> {
        let change = match self.state.supervisors.get(name).map_or(0, |supervisor| supervisor.spec_version) {
            version if version == expected => return Ok(()),
            0 => "has been deleted".into(),
            _ if expected == 0 => "exists already".into(),
            version => {
                format!("has version {version} of its spec, and this change was made against version {expected}")
            }
        };
        Err(Code::Conflict.because(format!("{name} {change}; nothing was applied, so look at it again")))
    }

    pub(super) fn suspend(&mut self, name: &str) {
        if !self.supervisor(name).suspended {
            self.emit(name, Event::SupervisorSuspended {});
            self.wind_down(name, "its supervisor was suspended");
        }
    }

    pub(super) fn resume(&mut self, name: &str) -> Result<(), Refusal> {
        let supervisor = self.supervisor(name);
        if let Some(reason) = supervisor.halt_reason().filter(|_| supervisor.spec.problem().is_some()) {
            return Err(Code::Conflict.because(format!("{name}: {reason}")));
        }
        if !supervisor.is_active() {
            self.emit(name, Event::SupervisorResumed {});
        }
        Ok(())
    }

    pub(super) fn undelete(&mut self, name: &str, id: Option<u64>) -> Result<(), Refusal> {
        self.require_format(2, "taking up a deleted supervisor")?;
        let wanted =
            self.state.deleted_named(name).map(|deleted| deleted.id).filter(|found| id.is_none_or(|id| id == *found));
        let Some(id) = wanted.last() else {
            return Err(Code::UnknownSupervisor.because(format!(
                "there is no such deleted supervisor {name:?}; `stoplog supervisor deleted` lists them"
            )));
        };
        if self.state.deleted[&id].table.purge.is_some() {
            return Err(
                Code::Conflict.because(format!("{name} is being purged, so its table cannot be taken up again"))
            );
        }
        if self.state.supervisors.contains_key(name) {
            return Err(Code::Conflict.because(format!(
                "another supervisor is named {name} now; delete it, and run `stoplog supervisor undelete {name} --id {id}`"
            )));
        }
        if self.state.deleted[&id].has_table() {
            self.check_catalog(&self.state.deleted[&id].spec)?;
        }
        self.emit(name, Event::SupervisorUndeleted { id });
        Ok(())
    }

    pub(super) fn delete(&mut self, name: &str) -> Result<(), Refusal> {
        let table = self.table(name);
        table.check_no_erase("be deleted")?;
        // Format 1 forgets the table, so nothing would bring it up to date.
        let is_behind = |files: &Files| !files.unprojected.iter().all(|(_, change)| change.same_rows);
        if self.state.format < 2 && (is_behind(&table.rows) || is_behind(&table.dead_letters)) {
            return Err(Code::WarehouseUnavailable.because(format!(
                "{name} is suspended and not deleted, since its table lacks published rows; see `stoplog status {name}`. \
                 If that cannot be mended, run `stoplog cluster upgrade`, and delete it again"
            )));
        }
        self.take_out(name);
        Ok(())
    }

    /// Ends its tasks, and deletes it.
    pub(super) fn take_out(&mut self, name: &str) {
        let reason = "its supervisor was deleted";
        self.close_all_groups(name, reason);
        // Its own table, since a fan-in's job outlasts a child.
        let table = self.state.supervisors[name].table.clone();
        self.end_job(&table, reason);
        self.emit(name, Event::SupervisorDeleted { reason: self.reason.clone() });
    }
}

/// Before anything has been read, a mistyped topic can simply be corrected.
fn check_source(supervisor: &Supervisor, spec: &Spec) -> Result<(), Refusal> {
    let (name, was, now) = (&spec.name, &supervisor.spec.source.topic, &spec.source.topic);
    if supervisor.source.epoch == 0 || was == now {
        return Ok(());
    }
    Err(Code::IncompatibleChange.because(format!(
        "{name}: its offsets belong to the topic {was}, so it cannot read {now}. Apply the spec under another name; \
         to move within the topic, or onto a recreated one, use `stoplog supervisor reset {name}`"
    )))
}

/// A schema knows that a column is computed, and not how.
fn changed_expressions(was: &Spec, now: &Spec) -> Vec<String> {
    let change = |column: &Column| {
        let (old, new) = (was.column(&column.name)?.expr.as_ref()?, column.expr.as_ref()?);
        (old != new).then(|| format!("column {}: expr {} -> {}", column.name, json!(old), json!(new)))
    };
    now.table.columns.iter().filter_map(change).collect()
}

/// Lists the keys that differ. Columns are left to the schema's own differences.
fn differences(place: &str, was: &Value, now: &Value, into: &mut Vec<String>) {
    match (was, now) {
        _ if was == now || place == ".table.columns" => {}
        (Value::Object(before), Value::Object(after)) => {
            for key in after.keys().chain(before.keys().filter(|key| !after.contains_key(*key))) {
                differences(&format!("{place}.{key}"), &was[key], &now[key], into);
            }
        }
        _ => into.push(format!("{}: {was} -> {now}", place.trim_start_matches('.'))),
    }
}
