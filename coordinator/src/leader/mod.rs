//! What a node does while it leads. All of it ends with the term, and a new leader starts from the state alone.

mod archive;
mod board;
mod completeness;
mod leases;
mod observe;
mod tables;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::metrics::RaftServerMetrics;
use stoplog_log::Types;
use stoplog_model::command::{Command, Context, SupervisorCommand};
use stoplog_model::state::{State, Supervisor};
use stoplog_model::{Refusal, decide};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tracing::{Instrument, debug, info, info_span, warn};

pub(crate) use board::Board;
pub(crate) use observe::Extras;

use crate::Node;

const MEMBERS_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(500);

pub(crate) async fn lead_when_elected(node: Arc<Node>) {
    let mut metrics = node.raft.server_metrics();
    let leading = |metrics: &RaftServerMetrics<Types>| metrics.state.is_leader().then_some(metrics.vote);
    loop {
        let term = leading(&metrics.borrow_watched());
        node.board().begin_term();
        let _duties = term.map(|_| node.spawn(lead(node.clone())));
        while leading(&metrics.borrow_watched()) == term {
            if metrics.changed().await.is_err() {
                return;
            }
        }
    }
}

async fn lead(node: Arc<Node>) {
    info!(coordinator = node.config.name, "leading");
    while let Err(error) = node.complete_founding().await {
        warn!(%error, "cannot take up the lead yet");
        node.board().founding_error = Some(error);
        sleep(RETRY_AFTER).await;
    }
    futures::join!(supervise_all(&node), leases::watch(&node), archive::keep(&node), tend_cluster(&node));
}

async fn tend_cluster(node: &Node) {
    loop {
        let answers = node.probe_members().await;
        // A change under way records itself, with who asked for it.
        if let Ok(_alone) = node.changing_members.try_lock() {
            node.act(node.members_note(&answers)).await;
        }
        node.act(Command::Spread).await;
        sleep(MEMBERS_EVERY).await;
    }
}

/// Keeps one set of duties running for each supervisor.
async fn supervise_all(node: &Arc<Node>) {
    let (mut states, mut running, mut known) = (node.history.watch(), BTreeMap::new(), None);
    loop {
        let state = states.borrow_and_update().clone();
        // Ids only rise, so these two change whenever a supervisor comes or goes.
        let census = Some((state.last_supervisor, state.supervisors.len()));
        if std::mem::replace(&mut known, census) != census {
            let by_id: BTreeMap<_, _> =
                state.supervisors.values().map(|supervisor| (supervisor.id, supervisor.name())).collect();
            running.retain(|id, _| by_id.contains_key(id));
            node.board().keep_supervisors(&state);
            for (id, name) in by_id {
                running.entry(id).or_insert_with(|| {
                    let duties = Duties {
                        node: node.clone(),
                        name: name.into(),
                        id,
                        news: node.board().of(name, id).news.clone(),
                    };
                    node.spawn(duties.run().instrument(info_span!("supervisor", name)))
                });
            }
        }
        if states.changed().await.is_err() {
            return;
        }
    }
}

/// The leader's work for one supervisor.
struct Duties {
    node: Arc<Node>,
    name: String,
    id: u64,
    /// Signalled by its events, by a change of workers, and by each look at Kafka.
    news: watch::Sender<()>,
}

impl Duties {
    async fn run(self) {
        futures::join!(self.plan(), self.observe(), self.show_progress(), self.keep_tables(), self.upkeep());
    }

    /// The applied state, which holds only committed events. Once the supervisor is deleted this never returns,
    /// and its duties are dropped.
    async fn state(&self) -> (Arc<State>, Arc<Supervisor>) {
        let state = self.node.history.state();
        match state.supervisors.get(&self.name).filter(|supervisor| supervisor.id == self.id).cloned() {
            Some(supervisor) => (state, supervisor),
            None => std::future::pending().await,
        }
    }

    fn command(&self, command: SupervisorCommand) -> Command {
        Command::Supervisor(self.name.clone(), command)
    }

    async fn plan(&self) {
        let mut news = self.news.subscribe();
        loop {
            news.mark_unchanged();
            let (state, _) = self.state().await;
            let observation = self.node.board().of(&self.name, self.id).seen.clone();
            let max_backfills = self.node.config.max_concurrent_backfills;
            self.node.act(self.command(SupervisorCommand::Plan { observation, max_backfills })).await;
            let _ = timeout(paced(&state, Duration::from_millis(100)), news.changed()).await;
        }
    }
}

/// A period that stretches with the number of supervisors, so that an idle cluster's cost stays flat.
fn paced(state: &State, period: Duration) -> Duration {
    period * (state.supervisors.len() as u32).div_ceil(32).max(1)
}

impl Node {
    /// Submits one of the leader's own commands, unless it would change nothing. Whatever goes wrong, the next
    /// round of the same duty makes up for it.
    async fn act(&self, command: Command) {
        let asker = self.as_leader();
        let context = Context { now: self.now(), actor: asker.actor.clone(), request: None };
        if decide(&self.history.state(), &context, &command).is_ok_and(|decided| !decided.records.is_empty())
            && let Err(Refusal { message, .. }) = self.submit(&asker, command).await
        {
            debug!(message, "a decision of the leader's did not commit");
            sleep(Duration::from_millis(20)).await;
        }
    }
}
