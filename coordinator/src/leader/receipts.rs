//! What each worker was last told, so that its next poll and the answer need carry only changes.
//!
//! A receipt is good for one poll, in one term. So after a lost answer, a late poll or a new leader, the worker says
//! everything again.

use std::collections::BTreeMap;

use imbl::OrdSet;
use stoplog_model::TaskId;
use stoplog_model::state::State;

/// By worker.
#[derive(Default)]
pub(crate) struct Receipts(BTreeMap<String, Receipt>);

struct Receipt {
    number: u64,
    /// None while its poll is held.
    tasks: Option<OrdSet<TaskId>>,
}

impl Receipts {
    /// A poll has been heard, and any earlier receipt is void.
    pub fn reserve(&mut self, worker: &str, number: u64) {
        self.0.insert(worker.into(), Receipt { number, tasks: None });
    }

    /// That poll is being answered as of `state`.
    pub fn issue(&mut self, worker: &str, number: u64, state: &State) {
        if let Some(receipt) = self.0.get_mut(worker).filter(|receipt| receipt.number == number) {
            receipt.tasks = state.workers.get(worker).map(|worker| worker.tasks.clone());
        }
        if self.0.len() > state.workers.len() {
            self.0.retain(|worker, _| state.workers.contains_key(worker));
        }
    }

    /// The tasks that the worker has, if the receipt is good.
    pub fn redeem(&mut self, worker: &str, number: u64) -> Option<OrdSet<TaskId>> {
        self.0.get_mut(worker).filter(|receipt| receipt.number == number)?.tasks.take()
    }
}
