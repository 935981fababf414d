//! The one decider. It drains its queue, decides the batch against a working state, and proposes the events as
//! one Raft entry. It never calls Kafka or the warehouse.

use std::sync::Arc;

use stoplog_log::Proposal;
use stoplog_model::command::{Command, Context, Reply};
use stoplog_model::state::State;
use stoplog_model::{Record, Refusal, decide};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use crate::Node;
use crate::node::{Asker, QUORUM_TIMEOUT, being_founded, no_quorum};

pub(crate) const QUEUE_MAX: usize = 16_384;
const BATCH_MAX: usize = 512;

type Answer = Result<(Reply, Arc<State>), Refusal>;

pub(crate) struct Request {
    pub asker: Asker,
    pub command: Command,
    pub answer: oneshot::Sender<Answer>,
}

pub(crate) async fn run(node: Arc<Node>, mut queue: mpsc::Receiver<Request>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, BATCH_MAX).await > 0 {
        // Whoever has stopped waiting takes the outcome for unknown, and may be the leader of a term that is over.
        batch.retain(|request| !request.answer.is_closed());
        let answers = settle(&node, &batch).await.unwrap_or_else(|refusal| vec![Err(refusal); batch.len()]);
        for (request, answer) in batch.drain(..).zip(answers) {
            let _ = request.answer.send(answer);
        }
    }
}

/// No answer leaves before the state that it was decided on is known to have been the head.
async fn settle(node: &Node, batch: &[Request]) -> Result<Vec<Answer>, Refusal> {
    loop {
        let before = node.history.state();
        let (answers, records) = decide_all(node, &before, batch);
        let stands = if records.is_empty() {
            node.barrier().await?;
            node.history.state().head == before.head
        } else {
            commit(node, &before, records).await?
        };
        if stands {
            return Ok(answers);
        }
    }
}

fn decide_all(node: &Node, before: &State, batch: &[Request]) -> (Vec<Answer>, Vec<Record>) {
    let (mut state, mut records, now, cluster) = (before.clone(), Vec::new(), node.now(), node.cluster());
    let mut decide_one = |request: &Request| {
        if state.cluster != cluster && !matches!(request.command, Command::Found { .. }) {
            return Err(being_founded());
        }
        let context = Context { now, actor: request.asker.actor.clone(), request: request.asker.request };
        let decided = decide(&state, &context, &request.command)?;
        state = decided.state;
        records.extend(decided.records);
        Ok(decided.reply)
    };
    let replies: Vec<_> = batch.iter().map(&mut decide_one).collect();
    let state = Arc::new(state);
    (replies.into_iter().map(|reply| Ok((reply?, state.clone()))).collect(), records)
}

/// False if the head had moved, so that the entry changed nothing.
async fn commit(node: &Node, before: &State, records: Vec<Record>) -> Result<bool, Refusal> {
    let concerned: Vec<_> = records.iter().map(|record| record.supervisor.clone()).collect();
    let proposal = Proposal::Events { after: before.head.hash, records };
    let written = timeout(QUORUM_TIMEOUT, node.raft.client_write(proposal)).await;
    node.board().wake(concerned);
    match written {
        Ok(Ok(response)) => Ok(response.data),
        Ok(Err(_)) => Err(no_quorum("this node is not the leader")),
        Err(_) => Err(no_quorum("the followers do not answer")),
    }
}
