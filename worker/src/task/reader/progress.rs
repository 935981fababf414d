//! Copies the reader's position and the broker's errors to the task's status, a few times a second.

use std::time::Duration;

use stoplog_kafka::SpanReader;
use stoplog_model::protocol::Wait;
use tokio::time::Instant;

use crate::task::status::{Rewinds, SharedStatus};

const SHOW_EVERY: Duration = Duration::from_millis(50);

/// The client rides out a broker's errors by itself. They are worth showing once nothing has arrived for this long.
const SILENCE_MAX: Duration = Duration::from_secs(2);

pub(super) struct ReadProgress {
    shown_at: Instant,
    /// When the reader last heard from Kafka, or came out of a pause.
    moved_at: Instant,
}

impl ReadProgress {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { shown_at: now, moved_at: now }
    }

    pub fn mark_moved(&mut self) {
        self.moved_at = Instant::now();
    }

    pub fn time_since_moved(&self) -> Duration {
        self.moved_at.elapsed()
    }

    /// Call it after a read that nothing interrupted.
    pub fn show_if_due(&mut self, status: &SharedStatus, rewinds: Rewinds, kafka: &SpanReader) {
        let now = Instant::now();
        if now - self.shown_at < SHOW_EVERY {
            return;
        }
        if self.moved_at > self.shown_at {
            status.count_step();
        }
        self.shown_at = now;
        status.set_position(rewinds, kafka.position());
        status.clear_obstacle(Wait::Registry);
        // A reader that has just had another turn knows of no trouble yet, so only hearing from Kafka clears one.
        if now - self.moved_at <= SILENCE_MAX {
            status.clear_obstacle(Wait::Broker);
        } else if let Some(error) = kafka.trouble() {
            status.set_broker_obstacle(error);
        }
    }
}
