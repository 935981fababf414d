//! One supervisor as its duties see it: its applied state, its soft state, and word of a change to either.

use std::sync::Arc;
use std::time::Duration;

use stoplog_log::History;
use stoplog_model::command::{Command, FilesCommand};
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{Seq, Time};
use tokio::sync::watch;
use tokio::time::sleep;

use super::soft_state::SharedSoftState;
use super::soft_supervisor::SoftSupervisor;

const ARCHIVE_POLL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub(super) struct Supervised {
    pub name: String,
    pub id: u64,
    pub history: History,
    pub soft_state: SharedSoftState,
    /// Signalled by its events, by a change of workers, and by each look at Kafka.
    pub news: watch::Sender<()>,
}

impl Supervised {
    pub fn new(name: &str, id: u64, history: History, soft_state: SharedSoftState) -> Self {
        let news = soft_state.lock().of(name, id).news.clone();
        Self { name: name.into(), id, history, soft_state, news }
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
        self.soft_state.lock().uptime
    }

    pub fn with_soft_state<T>(&self, look: impl FnOnce(&mut SoftSupervisor) -> T) -> T {
        look(self.soft_state.lock().of(&self.name, self.id))
    }

    /// The time that things expire by, when this node's clock says `now`.
    pub fn steady_time(&self, now: Time) -> Time {
        self.soft_state.lock().clock.read(now)
    }

    /// Has the events up to `seq` archived at once, and waits for that. An error says why the archive is failing.
    pub async fn await_archive(&self, seq: Seq) -> Result<(), String> {
        loop {
            {
                let soft_state = self.soft_state.lock();
                if soft_state.archived >= seq {
                    return Ok(());
                }
                if let Some(error) = &soft_state.archive_error {
                    return Err(error.clone());
                }
                soft_state.archive_now.notify_one();
            }
            sleep(ARCHIVE_POLL).await;
        }
    }

    /// Addresses `command` to this supervisor's table.
    pub fn files_command(&self, command: FilesCommand) -> Command {
        Command::Files(self.name.clone(), self.id, command)
    }
}
