//! Reads the log, and enters each event in its supervisor's ledger and in the replayed state.

use anyhow::Result;
use stoplog_model::event::Event;
use stoplog_model::{Head, Record};

use super::Audit;
use super::ledger::Ledger;
use crate::{Fault, replay};

impl Audit<'_> {
    /// Reads on to the end of the log, and says whether the result was compared with a live state.
    pub(super) async fn read_events(&mut self) -> Result<bool> {
        let mut chain = self.log.after(self.state.head, self.progress).await?;
        while let Some(record) = chain.next().await? {
            self.enter(&record)?;
            replay::apply(&mut self.state, &record)?;
        }
        Ok(chain.agrees_with_live(|| self.state.digest())?)
    }

    fn enter(&mut self, record: &Record) -> Result<(), Fault> {
        let Head { seq, hash } = &record.head();
        if let Some(anchor) = self.checks.anchors.iter().find(|anchor| anchor.seq == *seq && anchor.hash != *hash) {
            return Err(Fault(format!("event {seq} has hash {hash}, but its anchor is {}", anchor.hash)));
        }
        let Some(name) = record.supervisor.as_ref().filter(|name| self.follows(name, &record.event)) else {
            return Ok(());
        };
        let ledger = match record.event.deleted_supervisor() {
            Some(id) => self.deleted.get_mut(&id),
            None => self.ledgers.get_mut(name),
        };
        let entered = match (&record.event, ledger) {
            (Event::SupervisorCreated { spec, .. }, None) => {
                self.ledgers.insert(name.clone(), Ledger::new(spec));
                Ok(())
            }
            (Event::SupervisorUndeleted { id }, None) => {
                self.ledgers.extend(self.deleted.remove(id).map(|ledger| (name.clone(), ledger)));
                Ok(())
            }
            (Event::SupervisorCreated { .. }, Some(_)) => Err("the supervisor exists already".into()),
            (_, None) => Err("there is no such supervisor".into()),
            (Event::SupervisorDeleted { .. }, Some(_)) => {
                let id = self.state.supervisors.get(name).map(|supervisor| supervisor.id);
                self.deleted.extend(id.zip(self.ledgers.remove(name)).filter(|_| self.state.format >= 2));
                Ok(())
            }
            (event, Some(ledger)) => {
                let task = event.tasks().first().and_then(|task| self.state.tasks.get(task));
                ledger.enter(record, task.map(|task| task.spec_version))
            }
        };
        entered
            .and_then(|()| self.enter_reread(name, record))
            .and_then(|()| self.enter_in_fan_in(name, record))
            .map_err(|problem| Fault(format!("{name}: event {seq} ({}): {problem}", record.kind())))
    }
}
