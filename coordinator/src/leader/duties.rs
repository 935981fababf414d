//! Starts and ends the duties of each supervisor, as it is created, deleted, taken up again or purged.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use stoplog_model::state::{State, Supervisor};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, info_span};

use super::Leadership;
use super::lookout::Lookouts;
use super::outside::OutsideDuties;
use super::parent::ParentDuty;
use super::purge::PurgeDuty;
use super::removal::Removal;
use super::source::SourceDuties;
use super::supervised::Supervised;
use super::table::TableDuties;
use super::turns::Turns;

/// Which duties a supervisor has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Live,
    Deleted,
    Purged,
}

impl Standing {
    fn of(state: &State, supervisor: &Supervisor) -> Self {
        match supervisor.table.purge {
            Some(_) => Self::Purged,
            None if state.deleted.contains_key(&supervisor.id) => Self::Deleted,
            None => Self::Live,
        }
    }
}

impl Leadership {
    /// Keeps the duties of each source and each table running.
    pub(super) async fn supervise_all(&self) {
        let mut states = self.consensus.history.watch();
        let mut running = BTreeMap::new();
        let mut known = None;
        let turns = Turns::default();
        let lookouts = Arc::new(Lookouts::new(self.topics.clone(), self.soft_state.clone(), self.watchdog.clone()));
        loop {
            let state = states.borrow_and_update().clone();
            // Ids only rise, so this changes whenever a supervisor is created, deleted, taken up again or purged.
            let fingerprint = Some((
                state.last_supervisor,
                state.supervisors.len(),
                state.deleted.values().map(|deleted| (deleted.id, deleted.table.purge)).collect::<Vec<_>>(),
            ));
            if known != fingerprint {
                known = fingerprint;
                self.soft_state.lock().keep_supervisors(&state);
                self.adjust_duties(&state, &lookouts, &turns, &mut running);
            }
            if states.changed().await.is_err() {
                return;
            }
        }
    }

    /// `running` has the duties of each supervisor, by its id and its standing.
    fn adjust_duties(
        &self,
        state: &State,
        lookouts: &Arc<Lookouts>,
        turns: &Turns,
        running: &mut BTreeMap<(u64, Standing), Vec<AbortOnDropHandle<()>>>,
    ) {
        let all = state.supervisors.values().chain(state.deleted.values());
        let wanted: BTreeMap<_, _> = all.map(|one| ((one.id, Standing::of(state, one)), one)).collect();
        running.retain(|key, _| wanted.contains_key(key));
        for ((id, standing), supervisor) in wanted {
            running.entry((id, standing)).or_insert_with(|| self.start_duties(supervisor, standing, lookouts, turns));
        }
    }

    fn start_duties(
        &self,
        supervisor: &Supervisor,
        standing: Standing,
        lookouts: &Arc<Lookouts>,
        turns: &Turns,
    ) -> Vec<AbortOnDropHandle<()>> {
        let (name, id) = (supervisor.name(), supervisor.id);
        let mut duties = Vec::new();
        match (standing, supervisor.is_parent()) {
            (Standing::Live, false) => duties.push(self.source_duties(name, id, lookouts).run().boxed()),
            (Standing::Live, true) => duties.push(self.parent_duty(name, id, lookouts).run().boxed()),
            (Standing::Deleted | Standing::Purged, _) => {}
        }
        match (standing, supervisor.has_table()) {
            (Standing::Live, true) => duties.push(self.table_duties(name, id).run().boxed()),
            (Standing::Deleted, true) => duties.push(self.table_duties(name, id).finish().boxed()),
            (Standing::Purged, true) => duties.push(self.purge_duty(name, id).run().boxed()),
            (_, false) => {}
        }
        let span = info_span!("supervisor", name);
        duties.into_iter().map(|duty| self.watchdog.spawn(turns.clone().run(duty.instrument(span.clone())))).collect()
    }

    fn supervised(&self, name: &str, id: u64) -> Supervised {
        Supervised::new(name, id, self.consensus.history.clone(), self.soft_state.clone())
    }

    fn parent_duty(&self, name: &str, id: u64, lookouts: &Arc<Lookouts>) -> ParentDuty {
        ParentDuty {
            supervised: self.supervised(name, id),
            decider: self.decider.clone(),
            topics: self.topics.clone(),
            lookouts: lookouts.clone(),
        }
    }

    fn source_duties(&self, name: &str, id: u64, lookouts: &Arc<Lookouts>) -> SourceDuties {
        SourceDuties {
            supervised: self.supervised(name, id),
            decider: self.decider.clone(),
            topics: self.topics.clone(),
            lookouts: lookouts.clone(),
            max_backfills: self.config.max_concurrent_backfills,
        }
    }

    fn purge_duty(&self, name: &str, id: u64) -> PurgeDuty {
        PurgeDuty {
            supervised: self.supervised(name, id),
            decider: self.decider.clone(),
            store: self.store.clone(),
            catalogs: self.catalogs.clone(),
        }
    }

    fn table_duties(&self, name: &str, id: u64) -> TableDuties {
        TableDuties {
            supervised: self.supervised(name, id),
            decider: self.decider.clone(),
            store: self.store.clone(),
            host: self.host.clone(),
            removal: Removal {
                supervised: self.supervised(name, id),
                decider: self.decider.clone(),
                store: self.store.clone(),
                host: self.host.clone(),
                failure: <_>::default(),
            },
            outside: OutsideDuties {
                supervised: self.supervised(name, id),
                consensus: self.consensus.clone(),
                decider: self.decider.clone(),
                store: self.store.clone(),
                event_log: self.event_log.clone(),
                catalogs: self.catalogs.clone(),
                host: self.host.clone(),
            },
        }
    }
}
