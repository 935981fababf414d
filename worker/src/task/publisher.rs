//! Uploads and offers a task's blocks, in order. Nothing is offered before it is stored.

use std::sync::Arc;

use stoplog_kafka::Topic;
use stoplog_model::protocol::{Ending, Offer, TaskAsk, Wait, truncation_error};
use stoplog_model::segment::TableKind;
use tracing::debug;

use super::Task;
use super::lifecycle::Signal;
use super::retry::Failure;
use super::status::{Status, reading_of};
use crate::block::{Block, BlockNotes};

/// What the publisher is to do next.
enum Next {
    Publish(Arc<Block>),
    End(Ending),
}

/// What came of getting a block ready to offer.
enum Prepared {
    Ready(Offer),
    /// The floor has moved, as when a replica publishes the same offsets, and the block is of no use.
    Dropped,
    /// The block may hold records of another topic of the same name, which no fetch would have shown.
    TopicRecreated,
}

impl Task {
    pub(super) async fn publish_blocks(&self) -> Result<Signal, String> {
        let mut number = 0;
        loop {
            let block = match self.status.wait_for(next_to_do).await {
                Next::Publish(block) => block,
                Next::End(Ending::Truncated(what)) => return self.end_as_truncated(what).await.map(Signal::End),
                Next::End(ending) => return Ok(Signal::End(ending)),
            };
            number += 1;
            match self.prepare_unless_dropped(&block, number).await? {
                Prepared::Ready(offer) => self.offer(&block, offer).await?,
                Prepared::Dropped => {}
                Prepared::TopicRecreated => return Ok(Signal::End(topic_recreated())),
            }
        }
    }

    /// A topic that was made anew looks truncated too, and has a halt of its own.
    async fn end_as_truncated(&self, what: String) -> Result<Ending, String> {
        if !self.has_topic_id(&self.topic()?, &self.assignment().topic_id).await? {
            return Ok(topic_recreated());
        }
        if self.worker.link.has_format_2() {
            return Ok(Ending::Truncated(what));
        }
        Ok(Ending::Halt(truncation_error(&self.assignment().spec.name, &what)))
    }

    async fn prepare_unless_dropped(&self, block: &Arc<Block>, number: u64) -> Result<Prepared, String> {
        let is_dropped = |status: &Status| !status.is_oldest_block(block);
        let prepared = tokio::select! {
            biased;
            () = self.status.wait_until(is_dropped) => {
                self.status.clear_all_obstacles();
                return Ok(Prepared::Dropped);
            }
            prepared = self.prepare(block, number) => prepared,
        };
        // Dropping a block removes its files, which may be all that failed the upload.
        if prepared.is_err() && is_dropped(&self.status.borrow()) {
            return Ok(Prepared::Dropped);
        }
        prepared
    }

    /// Uploads the block, and checks the topic's id meanwhile.
    async fn prepare(&self, block: &Block, number: u64) -> Result<Prepared, String> {
        let assignment = self.assignment();
        let topic = self.topic()?;
        let check =
            async { Ok::<_, String>(block.is_empty() || self.has_topic_id(&topic, &assignment.topic_id).await?) };
        let upload = self.upload_block(block, number);
        let (same_topic, offer) = futures::join!(check, upload);
        let offer = offer?;
        Ok(if same_topic? { Prepared::Ready(offer) } else { Prepared::TopicRecreated })
    }

    async fn has_topic_id(&self, topic: &Topic, expected_id: &str) -> Result<bool, String> {
        if expected_id.is_empty() {
            return Ok(true);
        }
        let attempt = || async { self.worker.parts.kafka.topic_id(topic).await.map_err(Failure::Transient) };
        let current_id = self.with_retries(Wait::Broker, attempt).await?;
        Ok(current_id == expected_id)
    }

    async fn upload_block(&self, block: &Block, number: u64) -> Result<Offer, String> {
        let segments = self.upload(TableKind::Rows, &block.rows).await?;
        let dead_letters = self.upload(TableKind::DeadLetters, &block.dead_letters).await?;
        let BlockNotes { landmarks, rescued } = block.notes.clone();
        Ok(Offer { number, spans: block.spans.clone(), segments, dead_letters, last: block.last, landmarks, rescued })
    }

    /// Offers the block until it is gone: every verdict but `wait` drops it, and so may a move of the floor.
    async fn offer(&self, block: &Arc<Block>, offer: Offer) -> Result<(), String> {
        loop {
            self.status.wait_until(|status| may_offer(status) || !status.is_oldest_block(block)).await;
            if !self.status.begin_offer(block) {
                return Ok(());
            }
            let verdict = self.ask_leader(TaskAsk::Publish(offer.clone())).await?;
            if let Some(verdict) = verdict {
                debug!(%verdict, through = ?block.end(), "offered a block");
                self.worker.metrics.blocks.with_label_values(&[verdict.to_string()]).inc();
            }
            self.status.finish_offer(verdict);
        }
    }
}

fn topic_recreated() -> Ending {
    Ending::OffsetsMissing("the topic was recreated".into())
}

/// The reader's ending takes effect only after all of its blocks.
fn next_to_do(status: &Status) -> Option<Next> {
    match status.blocks.front() {
        Some(oldest) => Some(Next::Publish(oldest.clone())),
        None => status.ending.clone().map(Next::End),
    }
}

/// An offer is of no use before the log has the task's start, or while a predecessor is still to publish.
fn may_offer(status: &Status) -> bool {
    let Some(reading) = reading_of(&status.assignment) else { return false };
    status.has_started() && !reading.follows
}
