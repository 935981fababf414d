//! Uploads and offers a task's blocks, in order. Nothing is offered before it is stored.

use std::sync::Arc;

use stoplog_model::protocol::{Ending, Offer, TaskAsk, Verdict, Wait};
use stoplog_model::segment::TableKind;
use stoplog_model::state::Phase;
use tracing::debug;

use super::desk::{Desk, reading};
use super::{Signal, Task};
use crate::block::Block;

enum Next {
    Block(Arc<Block>),
    End(Ending),
}

fn is_first(desk: &Desk, block: &Arc<Block>) -> bool {
    desk.blocks.front().is_some_and(|first| Arc::ptr_eq(first, block))
}

impl Task {
    pub(super) async fn publish_blocks(&self) -> Result<Signal, String> {
        for number in 1.. {
            let next = |desk: &Desk| {
                desk.blocks.front().cloned().map(Next::Block).or_else(|| desk.ending.clone().map(Next::End))
            };
            let block = match self.await_desk(next).await {
                Next::Block(block) => block,
                Next::End(ending) => return Ok(Signal::End(ending)),
            };
            let offer = tokio::select! {
                biased;
                // A replica has published these offsets, so the upload is of no use.
                () = self.await_desk(|desk| (!is_first(desk, &block)).then_some(())) => {
                    self.note(|desk| desk.troubles.clear());
                    continue;
                }
                offer = self.store(&block, number) => offer,
            };
            match offer {
                Ok(Some(offer)) => self.offer(&block, offer).await?,
                Ok(None) => return Ok(Signal::End(Ending::OffsetsMissing("the topic was recreated".into()))),
                Err(error) if is_first(&self.desk.borrow(), &block) => return Err(error),
                Err(_) => {}
            }
        }
        unreachable!("a task has fewer than 2^64 blocks")
    }

    /// None if the block may hold records of another topic of the same name, which no fetch would have shown.
    async fn store(&self, block: &Block, number: u64) -> Result<Option<Offer>, String> {
        let (assignment, topic) = (self.assignment(), self.topic()?);
        let same_topic = async {
            assignment.topic_id.is_empty()
                || block.start() == block.end()
                || self.persevere(Wait::Broker, || self.site.parts.kafka.topic_id(&topic)).await == assignment.topic_id
        };
        let upload = async {
            let segments = self.upload(TableKind::Rows, &block.rows).await?;
            let dead_letters = self.upload(TableKind::DeadLetters, &block.dead_letters).await?;
            Ok(Offer { number, spans: block.spans.clone(), segments, dead_letters, last: block.last })
        };
        let (same_topic, offer) = futures::join!(same_topic, upload);
        offer.map(|offer| same_topic.then_some(offer))
    }

    async fn offer(&self, block: &Arc<Block>, offer: Offer) -> Result<(), String> {
        let ready = |desk: &Desk| {
            desk.assignment.phase != Phase::NotStarted
                && reading(&desk.assignment).is_some_and(|reading| !reading.follows)
        };
        loop {
            self.await_desk(|desk| (ready(desk) || !is_first(desk, block)).then_some(())).await;
            let mut offering = false;
            self.note(|desk| {
                offering = is_first(desk, block);
                desk.offering = offering;
            });
            if !offering {
                return Ok(());
            }
            let verdict = self.ask(TaskAsk::Publish(offer.clone())).await?;
            if let Some(verdict) = verdict {
                debug!(%verdict, through = ?block.end(), "offered a block");
                self.site.metrics.blocks.with_label_values(&[verdict.to_string()]).inc();
            }
            self.desk.send_modify(|desk| {
                desk.blocks.pop_front_if(|_| verdict != Some(Verdict::Wait)).inspect(|block| block.discard());
                desk.offering = false;
                desk.steps += 1;
                desk.follow_floor();
            });
        }
    }
}
