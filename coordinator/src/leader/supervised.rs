//! One supervisor as its duties see it: its applied state, its soft state, and word of a change to either.

use std::sync::Arc;
use std::time::Duration;

use stoplog_log::History;
use stoplog_model::state::{State, Supervisor};
use tokio::sync::watch;

use super::board::SharedBoard;
use super::watch::Watch;

#[derive(Clone)]
pub(super) struct Supervised {
    pub name: String,
    pub id: u64,
    pub history: History,
    pub board: SharedBoard,
    /// Signalled by its events, by a change of workers, and by each look at Kafka.
    pub news: watch::Sender<()>,
}

impl Supervised {
    pub fn new(name: &str, id: u64, history: History, board: SharedBoard) -> Self {
        let news = board.lock().of(name, id).news.clone();
        Self { name: name.into(), id, history, board, news }
    }

    /// The applied state, which holds only committed events. Once the state has forgotten the supervisor this
    /// never returns, and its duties are dropped.
    pub async fn state(&self) -> (Arc<State>, Arc<Supervisor>) {
        let state = self.history.state();
        match state.supervisor_or_deleted(&self.name, self.id).cloned() {
            Some(supervisor) => (state, supervisor),
            None => std::future::pending().await,
        }
    }

    pub fn uptime(&self) -> Duration {
        self.board.lock().uptime
    }

    pub fn with_soft_state<T>(&self, look: impl FnOnce(&mut Watch) -> T) -> T {
        look(self.board.lock().of(&self.name, self.id))
    }
}
