//! The one decider. It drains its queue, decides the batch against a working state, and proposes the events as
//! one Raft entry. It never calls Kafka or the warehouse.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use stoplog_host::Host;
use stoplog_log::Proposal;
use stoplog_model::command::{Command, Context, Reply};
use stoplog_model::state::State;
use stoplog_model::{Code, Decided, Record, Refusal, RequestKey, decide};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tracing::debug;

use crate::consensus::{Consensus, QUORUM_TIMEOUT};
use crate::leader::SharedSoftState;
use crate::refusals::{being_founded, no_quorum};
use crate::watchdog::Watchdog;

const QUEUE_MAX: usize = 16_384;
const BATCH_MAX: usize = 512;
const REST_AFTER_REFUSAL: Duration = Duration::from_millis(20);

type Answer = Result<(Reply, Arc<State>), Refusal>;

/// Who asks for a change, and the key that makes it happen once.
#[derive(Clone, Debug)]
pub(crate) struct Asker {
    pub actor: String,
    pub request: Option<RequestKey>,
}

struct Request {
    asker: Asker,
    command: Command,
    /// The Raft term that it must be decided in, if that matters.
    term: Option<u64>,
    answer: oneshot::Sender<Answer>,
}

/// The way to the decider's queue.
#[derive(Clone)]
pub(crate) struct Decider {
    requests: mpsc::Sender<Request>,
    leader: Asker,
    consensus: Arc<Consensus>,
    host: Arc<dyn Host>,
}

impl Decider {
    pub fn start(
        name: &str,
        consensus: &Arc<Consensus>,
        host: &Arc<dyn Host>,
        soft_state: &SharedSoftState,
        watchdog: &Watchdog,
    ) -> Self {
        let (requests, queue) = mpsc::channel(QUEUE_MAX);
        let batches = Batches { consensus: consensus.clone(), host: host.clone(), soft_state: soft_state.clone() };
        watchdog.spawn(batches.run(queue)).detach();
        let leader = Asker { actor: format!("leader {name}"), request: None };
        Self { requests, leader, consensus: consensus.clone(), host: host.clone() }
    }

    /// Decides a command, and gives the reply and the state after it once it is committed.
    pub async fn submit(&self, asker: &Asker, command: Command) -> Answer {
        self.enqueue(asker, command, None).await
    }

    /// As [`Self::submit`], but it is refused if another node may have led since `term`.
    pub async fn submit_in_term(&self, asker: &Asker, command: Command, term: u64) -> Answer {
        self.enqueue(asker, command, Some(term)).await
    }

    async fn enqueue(&self, asker: &Asker, command: Command, term: Option<u64>) -> Answer {
        let (answer, answered) = oneshot::channel();
        let request = Request { asker: asker.clone(), command, term, answer };
        self.requests
            .try_send(request)
            .map_err(|_| Code::Overloaded.because("too many changes are waiting; try again"))?;
        answered.await.unwrap_or_else(|_| Err(no_quorum("this node is stopping")))
    }

    pub async fn submit_as_leader(&self, command: Command) -> Result<(), Refusal> {
        self.submit(&self.leader, command).await.map(drop)
    }

    /// Submits one of the leader's own commands, unless it would change nothing. Whatever goes wrong, the next
    /// round of the same duty makes up for it.
    pub async fn act(&self, command: Command) {
        self.act_for_reply(command).await;
    }

    /// As [`Self::act`]. None if the command was refused, or did not commit.
    pub async fn act_for_reply(&self, command: Command) -> Option<Reply> {
        let context = Context { now: self.host.now(), actor: self.leader.actor.clone(), request: None };
        let Decided { records, reply, .. } = decide_or_refuse(&self.consensus.applied(), &context, &command).ok()?;
        if records.is_empty() {
            return Some(reply);
        }
        match self.submit(&self.leader, command).await {
            Ok((reply, _)) => Some(reply),
            Err(Refusal { message, .. }) => {
                debug!(message, "a decision of the leader's did not commit");
                sleep(REST_AFTER_REFUSAL).await;
                None
            }
        }
    }
}

/// `decide` changes nothing outside itself, so a bug that a request runs into costs only that request.
fn decide_or_refuse(state: &State, context: &Context, command: &Command) -> Result<Decided, Refusal> {
    catch_unwind(AssertUnwindSafe(|| decide(state, context, command))).unwrap_or_else(|_| {
        Err(Code::Internal.because("this ran into a bug in Stoplog, and changed nothing; the leader's log has more"))
    })
}

struct Batches {
    consensus: Arc<Consensus>,
    host: Arc<dyn Host>,
    soft_state: SharedSoftState,
}

impl Batches {
    async fn run(self, mut queue: mpsc::Receiver<Request>) {
        let mut batch = Vec::new();
        while queue.recv_many(&mut batch, BATCH_MAX).await > 0 {
            let answers = self.settle(&batch).await.unwrap_or_else(|refusal| vec![Err(refusal); batch.len()]);
            for (request, answer) in batch.drain(..).zip(answers) {
                let _ = request.answer.send(answer);
            }
        }
    }

    /// No answer leaves before the state that it was decided on is known to have been the head.
    async fn settle(&self, batch: &[Request]) -> Result<Vec<Answer>, Refusal> {
        loop {
            let before = self.consensus.applied();
            let (answers, records) = self.decide_all(&before, batch);
            let stands = if records.is_empty() {
                self.consensus.barrier().await?;
                self.consensus.applied().head == before.head
            } else {
                self.commit(&before, records).await?
            };
            if stands {
                return Ok(answers);
            }
        }
    }

    fn decide_all(&self, before: &State, batch: &[Request]) -> (Vec<Answer>, Vec<Record>) {
        let (now, cluster) = (self.host.now(), self.consensus.cluster());
        let mut state = before.clone();
        let mut records = Vec::new();
        let mut decide_one = |request: &Request| {
            if state.cluster != cluster && !matches!(request.command, Command::Found { .. }) {
                return Err(being_founded());
            }
            if request.term.is_some() && request.term != self.consensus.leading_term() {
                return Err(no_quorum("the leader has changed meanwhile"));
            }
            // Whoever has stopped waiting takes the outcome for unknown, and may be the leader of a term that is over.
            if request.answer.is_closed() {
                return Err(no_quorum("nobody waits for this"));
            }
            let context = Context { now, actor: request.asker.actor.clone(), request: request.asker.request };
            let decided = decide_or_refuse(&state, &context, &request.command)?;
            state = decided.state;
            records.extend(decided.records);
            Ok(decided.reply)
        };
        let replies: Vec<_> = batch.iter().map(&mut decide_one).collect();
        let state = Arc::new(state);
        (replies.into_iter().map(|reply| Ok((reply?, state.clone()))).collect(), records)
    }

    /// False if the head had moved, so that the entry changed nothing.
    async fn commit(&self, before: &State, records: Vec<Record>) -> Result<bool, Refusal> {
        let mut concerned: Vec<_> = records.iter().map(|record| record.supervisor.clone()).collect();
        let fan_in =
            |record: &Record| Some(before.supervisors.get(record.supervisor.as_ref()?)?.fan_in()?.name.clone());
        concerned.extend(records.iter().filter_map(fan_in).map(Some));
        let events = records.iter().map(|record| record.stored().clone()).collect();
        let proposal = Proposal::Events { after: before.head.hash, events };
        let written = timeout(QUORUM_TIMEOUT, self.consensus.raft.client_write(proposal)).await;
        self.soft_state.lock().wake(concerned);
        match written {
            Ok(Ok(response)) => Ok(response.data),
            Ok(Err(_)) => Err(no_quorum("this node is not the leader")),
            Err(_) => Err(no_quorum("the followers do not answer")),
        }
    }
}
