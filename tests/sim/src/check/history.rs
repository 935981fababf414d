//! The one history that all nodes must agree on, and what it must say of tasks and of people's calls.

use std::collections::{BTreeMap, BTreeSet};

use stoplog_model::event::{AtEnd, Event, Outcome, Work};
use stoplog_model::format::StoredEvent;
use stoplog_model::state::State;
use stoplog_model::{GroupId, Hash, Head, Offsets, Record, Seq, TaskId, evolve};

use super::ledger::Ledger;
use crate::fake::Place;
use crate::people::families;
use crate::profile::Changes;
use crate::run::fail;
use crate::world::{count, require, say, trace, world};

#[derive(Default)]
pub struct History {
    pub(super) records: Vec<Record>,
    pub ledgers: BTreeMap<String, Ledger>,
    /// Who last acted as the leader.
    pub leader: Option<Place>,
    /// The live states that coordinators have shown, each as of an event.
    pub digests: Vec<(Seq, Hash)>,
    tasks: BTreeMap<TaskId, Task>,
    groups: BTreeMap<GroupId, (Offsets, AtEnd)>,
    /// The task that has just published its last span.
    finisher: Option<TaskId>,
    keys: BTreeSet<Hash>,
    marks: BTreeSet<String>,
}

struct Task {
    group: Option<GroupId>,
    outcome: Option<Outcome>,
}

impl History {
    pub fn head(&self) -> Head {
        self.records.last().map(Record::head).unwrap_or_default()
    }

    pub fn records(&self) -> &[Record] {
        &self.records
    }

    pub fn outcomes(&self) -> BTreeMap<TaskId, Option<Outcome>> {
        self.tasks.iter().map(|(id, task)| (*id, task.outcome)).collect()
    }

    pub fn has_mark(&self, mark: &str) -> bool {
        self.marks.contains(mark)
    }

    /// Some node has applied this event, and so takes it for committed.
    pub fn applied(&mut self, stored: &[u8]) {
        let record = StoredEvent::from_bytes(stored.to_vec()).and_then(Record::open).expect("an event");
        if let Some(known) = self.records.get(record.seq as usize - 1) {
            return require!(
                *known == record,
                "fork",
                "{} was committed, and then {}",
                known.to_json(),
                record.to_json()
            );
        }
        if let Err(problem) = record.check_follows(self.head()) {
            fail("fork", format_args!("{problem}: {}", record.to_json()));
        }
        say(format_args!("{} {} {:?}", record.seq, record.supervisor.as_deref().unwrap_or("-"), record.event));
        trace(record.hash.0);
        count(&format!("event {}", record.kind()));
        self.leader = record.actor.strip_prefix("leader ").and_then(Place::coordinator).or(self.leader);
        self.check_once(&record);
        self.check_tasks(&record.event);
        if let Some(name) = &record.supervisor {
            self.ledgers.entry(name.clone()).or_default().enter(&record);
        }
        if let Event::SupervisorCreated { spec, parent: Some(parent), .. } = &record.event
            && let Some(table) = self.ledgers[parent].table_of_fan_in()
        {
            self.ledgers.entry(spec.name.clone()).or_default().feed(table, &spec.source.topic);
        }
        world().files.get().follow(&record);
        self.records.push(record);
    }

    fn check_once(&mut self, record: &Record) {
        let mark = match &record.event {
            Event::SupervisorCreated { spec, .. } | Event::SpecChanged { spec, .. } => {
                // A fan-in gives all of its children one group.
                spec.source.consumer_group.clone().filter(|group| !group.starts_with("stoplog-"))
            }
            Event::Verified { scope, .. } => Some(scope.clone()),
            _ => None,
        };
        let is_new = record.request.is_none_or(|request| self.keys.insert(request.key))
            && mark.is_none_or(|mark| self.marks.insert(mark));
        require!(is_new, "repeat", "one call took effect twice: {}", record.to_json());
    }

    fn check_tasks(&mut self, event: &Event) {
        if let Some(finisher) = self.finisher.take() {
            let succeeds =
                matches!(event, Event::Stopped { task, outcome: Outcome::Succeeded, .. } if *task == finisher);
            require!(succeeds, "outcome", "{finisher} published its last span, and next came {event:?}");
        }
        if let Event::Assigned { task, work, .. } = event {
            let group = if let Work::Read { group, .. } = work { Some(*group) } else { None };
            require!(self.tasks.insert(*task, Task { group, outcome: None }).is_none(), "fencing", "{task} is reused");
        }
        for id in event.tasks() {
            let is_live = self.tasks.get(id).is_some_and(|task| task.outcome.is_none());
            require!(is_live, "fencing", "{id} has ended, and yet: {event:?}");
        }
        match event {
            Event::GroupOpened { group, start, .. } => drop(self.groups.insert(*group, (start.clone(), AtEnd::Pause))),
            Event::EndOffsetsSet { group, offsets, then, .. } => {
                drop(self.groups.insert(*group, (offsets.clone(), *then)))
            }
            Event::Published { task, spans, .. } => {
                let (ends, then) = &self.groups[&self.tasks[task].group.expect("it reads")];
                let within =
                    spans.iter().all(|(partition, span)| ends.get(partition).is_some_and(|end| span.end <= *end));
                require!(within, "cursor", "{task} published {spans:?}, past its ends {ends:?}");
                let at_ends =
                    ends.iter().all(|(partition, end)| spans.get(partition).is_some_and(|span| span.end == *end));
                self.finisher = (at_ends && *then == AtEnd::Finish).then_some(*task);
            }
            Event::Stopped { task, outcome, reason, .. } => {
                // Every simulated fault is one that a task has to ride out. The ledger checks that a truncate is true.
                let has_truncates = world().profile.keyed == Some(Changes::Debezium);
                let is_at_truncate = has_truncates && reason.contains("the source table was truncated");
                let has_failed = *outcome == Outcome::Failed && !is_at_truncate;
                require!(!has_failed, "outcome", "{task} FAILED: {reason}");
                self.tasks.entry(*task).and_modify(|task| task.outcome = Some(*outcome));
            }
            _ => {}
        }
    }

    /// An answer as of `seq`, to a request that was sent when `before` had been committed.
    pub fn check_read(&self, server: &str, before: Seq, seq: Seq, hash: Hash) {
        require!(seq >= before, "stale", "{server} answered as of event {seq}, after {before} was committed");
        let is_committed = self.records.get(seq as usize - 1).is_some_and(|record| record.hash == hash);
        require!(is_committed, "fork", "{server} answered as of an event {seq} that is not the committed one");
    }

    /// What has yet to catch up, if anything.
    pub fn arrears(&self) -> Option<String> {
        let readers = world().profile.supervisors.iter().map(ToString::to_string).chain(families::children());
        let mut arrears = readers.filter_map(|name| {
            let ledger = self.ledgers.get(&name);
            Some(format!("{name}: {}", ledger.map_or(Some("it does not exist".into()), Ledger::arrears)?))
        });
        arrears.next().or_else(|| world().files.get().arrears())
    }

    /// Once it has caught up, compares the tables with the topic.
    pub fn check_tables(&self) {
        self.ledgers.values().for_each(Ledger::check_tables);
        world().files.get().check_folds();
    }

    /// The one check that runs the product's rules, since the promise is about them: replay gives the live state.
    pub fn check_replay(&self) {
        let mut state = State::default();
        for record in &self.records {
            evolve(&mut state, record);
            for (seq, digest) in self.digests.iter().filter(|(seq, _)| *seq == record.seq) {
                require!(state.digest() == *digest, "replay", "a live state differs from the replay to event {seq}");
            }
        }
        world().files.get().check_archive(&self.records);
    }
}
