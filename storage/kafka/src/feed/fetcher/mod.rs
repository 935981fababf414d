//! Keeps a feed's lanes supplied: it follows their leaders, and notices when one gets nothing. `requests` asks the
//! brokers for what the lanes need, and `answers` hands each lane its answer.

mod answers;
mod requests;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::messages::{FetchResponse, OffsetForLeaderEpochResponse};
use stoplog_model::Partition;

use super::Lanes;
use super::leaders::Leaders;
use crate::client::{ASK_ANOTHER_AFTER, SILENCE_MAX};
use crate::config::Tuning;
use crate::layout::leaderless;
use crate::pool::Loan;
use crate::request::Pending;
use crate::{Fault, Topic};

/// A feed's memory is this many fetches. Three quarters of them may be held or on their way; the rest is for the copy
/// of one that has just come, and for inflating.
const FETCHES_IN_MEMORY: usize = 8;
const FETCHES_HELD: usize = 6;
const FETCH_BYTES_MIN: usize = 64 << 10;
const FETCH_BYTES_MAX: usize = 8 << 20;

/// Partitions that advance together reach a boundary together, but a share must not be too small for a batch.
const SHARES_MAX: usize = 8;
const SHARE_BYTES_MIN: usize = 16 << 10;

/// How long a poll waits when nothing has arrived.
const WAIT: Duration = Duration::from_millis(10);

/// A partition that has given nothing for this long is in trouble, even without an error.
const STARVED_MAX: Duration = Duration::from_secs(2);

pub(super) struct Fetcher {
    pub client: Loan,
    topic: String,
    tuning: Tuning,
    fetch_bytes: usize,
    share_bytes: usize,
    held_bytes_max: usize,
    leaders: Leaders,
    /// By the number in the `request` of each lane that waits for it.
    outstanding: BTreeMap<u64, Outstanding>,
    requests_sent: u64,
    replica_failed_at: Option<Instant>,
}

/// A request that has yet to be answered.
enum Outstanding {
    Fetch(Pending<FetchResponse>, Limits),
    EpochEnds(Pending<OffsetForLeaderEpochResponse>),
}

/// The most bytes that a fetch asks for.
struct Limits {
    total: usize,
    by_partition: BTreeMap<Partition, usize>,
}

impl Fetcher {
    pub fn new(client: Loan, topic: &Topic, partitions: usize, memory: usize) -> Result<Self, String> {
        let tuning = Tuning::of(&topic.connection)?;
        let by_memory = (memory / FETCHES_IN_MEMORY).clamp(FETCH_BYTES_MIN, FETCH_BYTES_MAX);
        let fetch_bytes = tuning.fetch_bytes.unwrap_or(by_memory).max(1);
        let share_bytes = (fetch_bytes / partitions.clamp(1, SHARES_MAX)).max(SHARE_BYTES_MIN);
        Ok(Self {
            client,
            topic: topic.name.clone(),
            fetch_bytes,
            share_bytes: tuning.partition_bytes.unwrap_or(share_bytes),
            held_bytes_max: (memory / FETCHES_IN_MEMORY).max(FETCH_BYTES_MIN) * FETCHES_HELD,
            tuning,
            leaders: Leaders::default(),
            outstanding: BTreeMap::new(),
            requests_sent: 0,
            replica_failed_at: None,
        })
    }

    pub fn checks(&self) -> bool {
        self.tuning.checks
    }

    /// Returns when an answer comes, or after a moment.
    pub fn wait(&self) {
        self.client.wakeup.wait(WAIT);
    }

    /// Takes in the answers that have come, and asks for more. It does not wait.
    pub fn advance(&mut self, lanes: &mut Lanes) {
        if self.leaders.collect(&self.client, &self.topic) {
            self.follow_leaders(lanes);
        }
        self.collect_answers(lanes);
        self.attend_to_starved(lanes);
        self.send_requests(lanes);
    }

    /// A lane does not wait for a broker that no longer leads it.
    fn follow_leaders(&self, lanes: &mut Lanes) {
        for (partition, lane) in lanes {
            let leader = self.leaders.layout.as_ref().and_then(|layout| layout.leader(*partition));
            if self.leaders.is_recreated {
                lane.start_over();
                lane.fault = Some(Fault::Missing);
            } else if lane.attempt.leader.as_ref().is_some_and(|followed| Some(followed) != leader) {
                lane.start_over();
            }
        }
    }

    /// Gives each starved lane the cause, and looks for another broker to read it from.
    fn attend_to_starved(&mut self, lanes: &mut Lanes) {
        for (partition, lane) in lanes.iter_mut().filter(|(_, lane)| lane.is_starved() && lane.fault.is_none()) {
            let waited = lane.starved_since.map(|since| since.elapsed()).unwrap_or_default();
            if self.leaders.layout.is_none() || lane.trouble.is_some() || waited > ASK_ANOTHER_AFTER {
                self.leaders.refresh(&self.client, &self.topic);
            }
            let Some(layout) = &self.leaders.layout else {
                let silence = || self.client.silence();
                lane.trouble = self.leaders.trouble.clone().or_else(|| (waited > STARVED_MAX).then(silence));
                continue;
            };
            match layout.leader(*partition) {
                None => lane.trouble = Some(leaderless(&self.topic, *partition)),
                Some(leader) if waited > STARVED_MAX && lane.trouble.is_none() => {
                    let (address, offset) = (&leader.address, lane.cursor.offset);
                    lane.trouble = Some(format!(
                        "the Kafka broker at {address} sends nothing from offset {offset} of partition {partition}"
                    ));
                }
                Some(_) => {}
            }
            if lane.attempt.replica.is_some() && waited > SILENCE_MAX {
                self.replica_failed_at = Some(Instant::now());
                lane.start_over();
            }
        }
    }
}
