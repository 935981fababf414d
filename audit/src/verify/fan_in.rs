//! A table that several topics feed. Each topic has the ledger of its child, and the files are in the parent's.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use stoplog_model::Content;
use stoplog_model::event::Event;
use stoplog_model::schema::{Schema, TOPIC_COLUMN};
use stoplog_model::state::Supervisor;

use super::Audit;
use super::ledger::Ledger;

/// A supervisor that feeds a table, and its ledger.
pub(super) struct Feeder<'a> {
    pub supervisor: &'a Supervisor,
    pub ledger: &'a Ledger,
    pub is_deleted: bool,
}

impl Audit<'_> {
    /// Those whose records are in the table of `owner`: its children, deleted or not, or else itself.
    pub(super) fn feeders<'a>(&'a self, owner: &'a Supervisor) -> Vec<Feeder<'a>> {
        let children = owner.children.by_topic.values().map(|child| (child.name.as_str(), child.id));
        let itself = (!owner.is_parent()).then(|| (owner.name(), owner.id));
        let feeder = |(name, id): (&str, u64)| {
            let ledger = self.deleted.get(&id).or_else(|| self.ledgers.get(name))?;
            let supervisor = self.state.supervisor_or_deleted(name, id)?;
            Some(Feeder { supervisor, ledger, is_deleted: self.deleted.contains_key(&id) })
        };
        children.chain(itself).filter_map(feeder).collect()
    }

    /// Carries an event that its own ledger has entered over to the others of its fan-in, if it has one.
    pub(super) fn enter_in_fan_in(&mut self, name: &str, record: &Content) -> Result<(), String> {
        if let Event::SupervisorCreated { parent: Some(parent), .. } = &record.event {
            let parent = self.state.supervisors.get(parent).filter(|parent| parent.has_table());
            if let Some((parent, ledger)) = parent.zip(self.ledgers.get_mut(name)) {
                ledger.readings.add_schema(&parent.table.schema);
            }
        }
        let Some(supervisor) = self.state.supervisors.get(name).cloned() else { return Ok(()) };
        match supervisor.fan_in() {
            Some(parent) => self.hand_files_over(name, &parent.name),
            None if supervisor.is_parent() && supervisor.has_table() => {
                self.tell_children(&supervisor, record);
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// What other writers have done to the table of `name`, they may have done to the rows of any of its topics.
    pub(super) fn tell_children_of_releases(&mut self, name: &str) {
        let (Some(table), Some(parent)) = (self.ledgers.get(name), self.state.supervisors.get(name)) else { return };
        let released = (table.last_release, table.shared.released_records);
        for child in parent.children.by_topic.values() {
            if let Some(ledger) = self.deleted.get_mut(&child.id).or_else(|| self.ledgers.get_mut(&child.name)) {
                (ledger.last_release, ledger.shared.released_records) = released;
            }
        }
    }

    fn hand_files_over(&mut self, child: &str, parent: &str) -> Result<(), String> {
        let files = self.ledgers.get_mut(child).map(|ledger| std::mem::take(&mut ledger.files)).unwrap_or_default();
        for (path, file) in files {
            let table = self.ledgers.get_mut(parent).ok_or("there is no table for its files")?;
            if table.files.insert(path.clone(), file).is_some() {
                return Err(format!("{path} is added twice"));
            }
        }
        Ok(())
    }

    /// What happens to the table may have happened to the rows of any topic.
    fn tell_children(&mut self, parent: &Supervisor, record: &Content) {
        let changes_rows = matches!(
            record.event,
            Event::SchemaChanged { .. } | Event::DeadLettersRetried { .. } | Event::SegmentsExpired { .. }
        );
        let Some(table) = self.ledgers.get(parent.name()).filter(|_| changes_rows) else { return };
        let upkeep = (table.last_retry, table.retry_filtered, table.last_expiry, table.expired_rows);
        // A job runs under the spec that it was assigned with, and each of the parent's is passed to each child.
        let job = record.event.tasks().first().and_then(|task| self.state.tasks.get(task));
        let specs_since = job.map_or(0, |job| parent.spec_version - job.spec_version);
        for child in parent.children.by_topic.values() {
            let Some(ledger) = self.deleted.get_mut(&child.id).or_else(|| self.ledgers.get_mut(&child.name)) else {
                continue;
            };
            (ledger.last_retry, ledger.retry_filtered, ledger.last_expiry, ledger.expired_rows) = upkeep;
            match &record.event {
                Event::SchemaChanged { schema, .. } => ledger.readings.add_schema(schema),
                Event::DeadLettersRetried { .. } => ledger.readings.add_retry_under_latest(specs_since + 1),
                _ => {}
            }
        }
    }
}

/// The batch cut into runs of rows from one topic. In a table of one topic it is one run, with no topic.
pub(super) fn topic_runs<'a>(batch: &'a RecordBatch, schema: &Schema) -> Vec<(Option<&'a str>, RecordBatch)> {
    let Some(column) = batch.column_by_name(TOPIC_COLUMN).filter(|_| schema.has_topic_column()) else {
        return vec![(None, batch.clone())];
    };
    let topics: Vec<_> = column.as_string::<i32>().iter().collect();
    let (mut runs, mut start) = (Vec::new(), 0);
    for run in topics.chunk_by(|one, next| one == next) {
        runs.push((run[0], batch.slice(start, run.len())));
        start += run.len();
    }
    runs
}
