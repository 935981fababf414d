//! The leader's duty for a parent: it gives each topic that the spec names a child.

use std::sync::Arc;
use std::time::Duration;

use stoplog_model::command::{Command, Reply};
use stoplog_model::observation::Subject;
use stoplog_model::protocol::Wait;
use stoplog_model::state::Supervisor;
use tokio::time::timeout;
use tracing::{info, warn};

use super::lookout::{Listing, Lookouts};
use super::supervised::Supervised;
use crate::decider::Decider;
use crate::topics::Topics;

const MATCH_EVERY: Duration = Duration::from_secs(1);

pub(super) struct ParentDuty {
    pub supervised: Supervised,
    pub decider: Decider,
    pub topics: Arc<Topics>,
    pub lookouts: Arc<Lookouts>,
}

/// A spec and a listing in which every match has a child.
type Settled = (Subject, Arc<[String]>);

impl ParentDuty {
    pub async fn run(self) {
        let mut news = self.supervised.news.subscribe();
        let (mut listed_for, mut settled) = (None, None);
        loop {
            let (_, parent) = self.supervised.state().await;
            let setting = (parent.subject(), parent.suspended);
            if !parent.suspended
                && let Some(listing) = self.list(&parent, listed_for != Some(setting)).await
            {
                listed_for = Some(setting);
                self.match_all(&parent, listing, &mut settled).await;
            }
            let changed = async {
                loop {
                    let (_, current) = self.supervised.state().await;
                    if (current.subject(), current.suspended) != setting || news.changed().await.is_err() {
                        return;
                    }
                }
            };
            let _ = timeout(MATCH_EVERY, changed).await;
        }
    }

    /// A listed topic has its child whether or not it exists. None if Kafka does not answer, which the status says.
    async fn list(&self, parent: &Supervisor, afresh: bool) -> Option<Listing> {
        let source = &parent.spec.source;
        let listing = match (&source.pattern, source.resolve(&self.topics.connections)) {
            (None, _) => Ok(Listing { time: self.topics.host.now(), topics: source.topics.as_slice().into() }),
            (Some(_), Ok(connection)) => self.lookouts.listing(&connection, afresh).await,
            (Some(_), Err(error)) => Err(error),
        };
        let is_news =
            self.supervised.with_soft_state(|soft| soft.set_trouble(Wait::Broker, listing.as_ref().err().cloned()));
        match (is_news, &listing) {
            (true, Err(error)) => warn!(error, "cannot list the topics; trying on"),
            (true, Ok(_)) => info!("listing the topics again"),
            (false, _) => {}
        }
        listing.ok()
    }

    async fn match_all(&self, parent: &Supervisor, listing: Listing, settled: &mut Option<Settled>) {
        let Listing { time, topics } = listing;
        let question = (parent.subject(), topics.clone());
        let mut refused = Vec::new();
        if settled.as_ref() != Some(&question) {
            let command = Command::Match { parent: parent.name().into(), subject: parent.subject(), topics };
            refused = loop {
                match self.decider.act_for_reply(command.clone()).await {
                    Some(Reply::Matched(matched)) if matched.is_whole => break matched.refused,
                    Some(Reply::Matched(_)) => {}
                    _ => return,
                }
            };
            // What stands in a refused topic's way may go at any time.
            *settled = refused.is_empty().then_some(question);
        }
        let children = self.supervised.state().await.1.children.by_topic.len();
        self.supervised.with_soft_state(|soft| {
            soft.matched = Some((time, children));
            soft.refused_topics = refused;
        });
        self.supervised.news.send_replace(());
    }
}
