//! Keeps a feed's knowledge of its topic's leaders fresh while a partition is starved, and asks nothing otherwise.

use std::time::Instant;

use kafka_protocol::messages::MetadataResponse;

use crate::client::{ASK_ANOTHER_AFTER, Client, REQUEST_TIMEOUT, unreachable};
use crate::layout::{self, Layout};
use crate::request::Pending;

#[derive(Default)]
pub(super) struct Leaders {
    pub layout: Option<Layout>,
    /// Why the latest attempt to learn it failed.
    pub trouble: Option<String>,
    /// Whether the topic has had another id since the feed began.
    pub is_recreated: bool,
    asked: Vec<Pending<MetadataResponse>>,
    asked_at: Option<Instant>,
}

impl Leaders {
    /// Takes in the answers that have come. True if one of them described the topic.
    pub fn collect(&mut self, client: &Client, topic: &str) -> bool {
        let mut outcomes = Vec::new();
        self.asked.retain_mut(|pending| {
            let Some(outcome) = pending.take() else { return true };
            outcomes.push(outcome.map_err(|failure| unreachable(&pending.address, &failure.reason)));
            false
        });
        let mut is_described = false;
        for outcome in outcomes {
            match outcome.and_then(|answer| client.layout(topic, &answer)) {
                Ok(layout) => {
                    let known_id = self.layout.as_ref().map(|known| &known.id).filter(|id| !id.is_empty());
                    self.is_recreated |= known_id.is_some_and(|id| *id != layout.id && !layout.id.is_empty());
                    (self.layout, self.trouble, is_described) = (Some(layout), None, true);
                    // What a slower broker says later would be older.
                    self.asked.clear();
                }
                Err(trouble) => self.trouble = Some(trouble),
            }
        }
        is_described
    }

    /// Asks one more broker, unless one has just been asked.
    pub fn refresh(&mut self, client: &Client, topic: &str) {
        if self.asked_at.is_some_and(|at| at.elapsed() < ASK_ANOTHER_AFTER) {
            return;
        }
        let waited_for: Vec<_> = self.asked.iter().map(|pending| pending.address.clone()).collect();
        let Some(address) = client.any_broker(&waited_for).filter(|address| client.stuck(address).is_none()) else {
            return;
        };
        self.asked.push(client.send(&address, layout::request(topic), Some(REQUEST_TIMEOUT)));
        self.asked_at = Some(Instant::now());
    }
}
