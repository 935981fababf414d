//! Asks brokers for what a feed's lanes need, within its memory, and hands each lane its answer.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::{
    FetchRequest, FetchResponse, OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse,
};
use stoplog_model::Partition;

use super::Lanes;
use super::lane::Lane;
use super::leaders::Leaders;
use super::trail::{Piece, Step};
use crate::client::{ASK_ANOTHER_AFTER, REQUEST_TIMEOUT, SILENCE_MAX, refused, unreachable};
use crate::config::Tuning;
use crate::layout::leaderless;
use crate::permissions::Acl;
use crate::pool::Loan;
use crate::request::{Answer, CONSUMER, Outcome, Pending, READ_COMMITTED, text, topic_name};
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

/// A broker gives up on remote storage after half a second by default, and then sends nothing, with no error.
const PROMPT: Duration = Duration::from_millis(400);

/// After a nearer replica has failed, the leaders are read for this long.
const REPLICAS_SHUNNED: Duration = Duration::from_secs(60);

const UNKNOWN_EPOCH: i32 = -1;

pub(super) struct Fetcher {
    pub client: Loan,
    topic: String,
    tuning: Tuning,
    fetch_bytes: usize,
    share_bytes: usize,
    held_bytes_max: usize,
    leaders: Leaders,
    /// By the number that their lanes know them by.
    flights: BTreeMap<u64, Flight>,
    flights_begun: u64,
    replica_failed_at: Option<Instant>,
}

/// A request on its way.
enum Flight {
    /// With the most that it asks for, in all and of each partition.
    Fetch(Pending<FetchResponse>, usize, BTreeMap<Partition, usize>),
    EpochEnds(Pending<OffsetForLeaderEpochResponse>),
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
            flights: BTreeMap::new(),
            flights_begun: 0,
            replica_failed_at: None,
        })
    }

    pub fn checks(&self) -> bool {
        self.tuning.checks
    }

    /// Returns when an answer comes, or after a moment.
    pub fn wait(&self) {
        self.client.bell.wait(WAIT);
    }

    pub fn tend(&mut self, lanes: &mut Lanes) {
        if self.leaders.collect(&self.client, &self.topic) {
            self.follow_leaders(lanes);
        }
        self.collect(lanes);
        self.attend_to_starved(lanes);
        self.ask(lanes);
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

    fn ask(&mut self, lanes: &mut Lanes) {
        let Some(layout) = &self.leaders.layout else { return };
        let now = Instant::now();
        let mut due: Vec<_> = lanes.iter_mut().filter(|(_, lane)| lane.is_due(now)).collect();
        due.sort_by_key(|(_, lane)| (!lane.is_starved(), lane.led_at));
        // In the order of their neediest partitions.
        let mut requests: Vec<((String, bool), Vec<Partition>)> = Vec::new();
        for (partition, lane) in due {
            let Some(leader) = layout.leader(*partition) else { continue };
            lane.attempt.leader.get_or_insert_with(|| leader.clone());
            let is_about_epoch = matches!(lane.attempt.trail.step, Step::AskEpoch { .. });
            let address = lane.attempt.replica.as_ref().filter(|_| !is_about_epoch).unwrap_or(&leader.address);
            match requests.iter_mut().find(|((to, kind), _)| to == address && *kind == is_about_epoch) {
                Some((_, partitions)) => partitions.push(*partition),
                None => requests.push(((address.clone(), is_about_epoch), vec![*partition])),
            }
        }
        for ((address, is_about_epoch), partitions) in requests {
            let flight = if is_about_epoch {
                self.ask_epoch_ends(&address, &partitions, lanes)
            } else if self.may_fetch(&address, partitions[0], lanes) {
                self.fetch(&address, &partitions, lanes)
            } else {
                continue;
            };
            self.flights_begun += 1;
            self.flights.insert(self.flights_begun, flight);
            for partition in partitions {
                lanes.entry(partition).and_modify(|lane| lane.attempt.flight = Some(self.flights_begun));
            }
        }
    }

    /// A broker gets one fetch at a time. What was fetched beyond the ends gives way to a partition that is starved.
    fn may_fetch(&self, address: &str, first: Partition, lanes: &mut Lanes) -> bool {
        let mut held = 0;
        for flight in self.flights.values() {
            match flight {
                Flight::Fetch(pending, ..) if pending.address == address => return false,
                // Or else a few silent brokers would take all the room.
                Flight::Fetch(pending, ..) if self.client.stuck(&pending.address).is_some() => {}
                Flight::Fetch(_, bytes, _) => held += bytes,
                Flight::EpochEnds(_) => {}
            }
        }
        held += lanes.values().map(Lane::held_bytes).sum::<usize>();
        let has_room = |held: usize| held == 0 || held + self.fetch_bytes <= self.held_bytes_max;
        if lanes[&first].is_starved() {
            for lane in lanes.values_mut().filter(|lane| !lane.is_wanted() && lane.held_bytes() > 0) {
                if !has_room(held) {
                    held -= lane.held_bytes();
                    lane.start_over();
                }
            }
        }
        has_room(held)
    }

    fn fetch(&self, address: &str, partitions: &[Partition], lanes: &mut Lanes) -> Flight {
        lanes.entry(partitions[0]).and_modify(|lane| lane.led_at = Some(Instant::now()));
        let first = &lanes[&partitions[0]].attempt.trail;
        let bytes = self.fetch_bytes.max(first.room);
        let (mut asked, mut limits) = (Vec::new(), BTreeMap::new());
        for partition in partitions {
            let (lane, trail) = (&lanes[partition], &lanes[partition].attempt.trail);
            let usual = self.share_bytes.max(2 * trail.last_batch_bytes).min(self.fetch_bytes);
            let limit = usual.max(trail.room).min(bytes);
            limits.insert(*partition, limit);
            asked.push(
                FetchPartition::default()
                    .with_partition(*partition)
                    .with_current_leader_epoch(leader_epoch(lane).unwrap_or(UNKNOWN_EPOCH))
                    .with_fetch_offset(trail.fetch_offset())
                    .with_partition_max_bytes(limit.try_into().unwrap_or(i32::MAX)),
            );
        }
        let shuns_replicas = self.replica_failed_at.is_some_and(|at| at.elapsed() < REPLICAS_SHUNNED);
        let question = FetchRequest::default()
            .with_replica_id(CONSUMER.into())
            .with_isolation_level(READ_COMMITTED)
            .with_max_wait_ms(if first.is_examining() { 0 } else { self.tuning.wait_millis })
            .with_min_bytes(self.tuning.min_bytes)
            .with_max_bytes(bytes.try_into().unwrap_or(i32::MAX))
            .with_rack_id(text(if shuns_replicas { "" } else { &self.tuning.rack }))
            .with_topics(vec![FetchTopic::default().with_topic(topic_name(&self.topic)).with_partitions(asked)]);
        Flight::Fetch(self.client.send(address, question, None), bytes, limits)
    }

    fn ask_epoch_ends(&self, address: &str, partitions: &[Partition], lanes: &Lanes) -> Flight {
        let ask = |partition: &Partition| {
            let Step::AskEpoch { epoch, .. } = lanes[partition].attempt.trail.step else { return None };
            let current = leader_epoch(&lanes[partition]).unwrap_or(UNKNOWN_EPOCH);
            let asked = OffsetForLeaderPartition::default().with_partition(*partition).with_leader_epoch(epoch);
            Some(asked.with_current_leader_epoch(current))
        };
        let asked = partitions.iter().filter_map(ask).collect();
        let topic = OffsetForLeaderTopic::default().with_topic(topic_name(&self.topic)).with_partitions(asked);
        let question = OffsetForLeaderEpochRequest::default().with_replica_id(CONSUMER.into()).with_topics(vec![topic]);
        Flight::EpochEnds(self.client.send(address, question, Some(REQUEST_TIMEOUT)))
    }

    /// Hands out the answers that have come, and forgets the requests that no lane waits for.
    fn collect(&mut self, lanes: &mut Lanes) {
        for (number, mut flight) in std::mem::take(&mut self.flights) {
            let waiting = lanes.iter_mut().filter(|(_, lane)| lane.attempt.flight == Some(number));
            let waiting: Waiting = waiting.map(|(partition, lane)| (*partition, lane)).collect();
            if waiting.is_empty() {
                continue;
            }
            let landed = match &mut flight {
                Flight::Fetch(pending, bytes, limits) => {
                    pending.take().map(|outcome| self.land_fetch(&pending.address, outcome, (*bytes, limits), waiting))
                }
                Flight::EpochEnds(pending) => {
                    pending.take().map(|outcome| self.land_epoch_ends(&pending.address, outcome, waiting))
                }
            };
            if landed.is_none() {
                self.flights.insert(number, flight);
            }
        }
    }

    fn land_fetch(
        &mut self,
        address: &str,
        outcome: Outcome<FetchResponse>,
        (bytes_asked, limits): (usize, &BTreeMap<Partition, usize>),
        mut waiting: Waiting,
    ) {
        let outcome = outcome.map_err(|failure| unreachable(address, &failure.reason));
        let outcome = outcome.and_then(|answer| match ResponseError::try_from_code(answer.response.error_code) {
            Some(error) => Err(refused(address, &self.topic, error)),
            None => Ok(answer),
        });
        let Answer { response, connection, took, .. } = match outcome {
            Ok(answer) => answer,
            Err(trouble) => return waiting.into_values().for_each(|lane| self.fail(lane, trouble.clone())),
        };
        let throttled_until = Instant::now() + Duration::from_millis(response.throttle_time_ms.max(0) as u64);
        for lane in waiting.values_mut() {
            (lane.attempt.flight, lane.not_before) = (None, Some(throttled_until));
        }
        let mut is_first = true;
        for mut data in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            let bytes = data.records.take().unwrap_or_default();
            let limit = limits.get(&data.partition_index).copied().filter(|_| is_first);
            is_first &= bytes.is_empty() && data.error_code == 0;
            let Some(lane) = waiting.remove(&data.partition_index) else { continue };
            if !self.is_readable(address, &data, connection, lane) {
                continue;
            }
            let aborted = data.aborted_transactions.iter().flatten();
            let piece = Piece {
                // A part would keep the whole answer alive. An oversized batch is the whole answer.
                bytes: if bytes.len() <= bytes_asked { Bytes::copy_from_slice(&bytes) } else { bytes },
                aborted: aborted.map(|transaction| (transaction.first_offset, transaction.producer_id.0)).collect(),
                low: data.log_start_offset.max(0),
                stable: if data.last_stable_offset >= 0 { data.last_stable_offset } else { data.high_watermark },
                high: data.high_watermark,
                limit,
                is_prompt: took < PROMPT,
                leader_epoch: leader_epoch(lane),
            };
            self.follow(&piece, lane);
        }
    }

    /// Deals with an answer that has an error, names another broker, or came over a new connection.
    fn is_readable(&mut self, address: &str, data: &PartitionData, connection: i32, lane: &mut Lane) -> bool {
        let nearer =
            self.leaders.layout.as_ref().and_then(|layout| layout.addresses.get(&data.preferred_read_replica.0));
        let error = ResponseError::try_from_code(data.error_code);
        if let Some(nearer) = nearer.filter(|nearer| error.is_none() && *nearer != address) {
            if lane.attempt.connection.is_some() {
                lane.start_over();
            }
            lane.attempt.replica = Some(nearer.clone());
            return false;
        }
        if lane.attempt.connection.replace(connection).is_some_and(|earlier| earlier != connection) {
            lane.start_over();
            return false;
        }
        let outcome = match error {
            None => return true,
            Some(ResponseError::OffsetOutOfRange) => lane.attempt.trail.meet_out_of_range(),
            Some(ResponseError::CorruptMessage | ResponseError::InvalidRecord) => lane.attempt.trail.meet_unreadable(),
            Some(ResponseError::UnknownServerError) if lane.attempt.trail.meet_failure() => Ok(()),
            Some(error) => {
                let error = Acl::ReadTopic(&self.topic).explain(error);
                self.fail(lane, refused(address, &self.subject(data.partition_index), error));
                Ok(())
            }
        };
        self.settle(lane, outcome);
        false
    }

    fn follow(&mut self, piece: &Piece, lane: &mut Lane) {
        let attempt = &mut lane.attempt;
        let (batches, step) = (attempt.batches.len(), attempt.trail.step);
        let outcome = attempt.trail.follow(piece, &mut attempt.batches);
        if attempt.batches.len() > batches {
            attempt.hold(piece.bytes.len(), attempt.batches.len() - batches);
            lane.succeed();
        } else if piece.limit.is_some() && attempt.trail.step == step {
            // Asking again at once could spin.
            lane.not_before = lane.not_before.max(Some(Instant::now() + WAIT));
        }
        self.settle(lane, outcome);
    }

    fn land_epoch_ends(&mut self, address: &str, outcome: Outcome<OffsetForLeaderEpochResponse>, waiting: Waiting) {
        for (partition, lane) in waiting {
            lane.attempt.flight = None;
            let end = match &outcome {
                Ok(answer) => {
                    let mut ends = answer.response.topics.iter().flat_map(|topic| &topic.partitions);
                    let end = ends.find(|end| end.partition == partition);
                    match end.and_then(|end| ResponseError::try_from_code(end.error_code)) {
                        Some(error) if error.is_retriable() => Err(refused(address, &self.subject(partition), error)),
                        // Before Kafka 2.3, only other brokers were allowed to ask.
                        Some(_) => Ok(None),
                        None => Ok(end.map(|end| end.end_offset).filter(|offset| *offset >= 0)),
                    }
                }
                Err(failure) if failure.unsupported => Ok(None),
                Err(failure) => Err(unreachable(address, &failure.reason)),
            };
            match end {
                Ok(end) => {
                    let current = leader_epoch(lane);
                    let outcome = lane.attempt.trail.meet_epoch_end(end, current);
                    self.settle(lane, outcome);
                }
                Err(trouble) => self.fail(lane, trouble),
            }
        }
    }

    fn subject(&self, partition: Partition) -> String {
        format!("partition {partition} of {}", self.topic)
    }

    fn fail(&mut self, lane: &mut Lane, trouble: String) {
        self.blame_replica(lane);
        lane.fail(trouble, self.tuning.error_backoff);
    }

    fn settle(&mut self, lane: &mut Lane, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            self.blame_replica(lane);
            self.leaders.refresh(&self.client, &self.topic);
            lane.strike(fault, self.tuning.error_backoff);
        }
    }

    fn blame_replica(&mut self, lane: &Lane) {
        if lane.attempt.replica.is_some() {
            self.replica_failed_at = Some(Instant::now());
        }
    }
}

/// The lanes that a request was made for.
type Waiting<'a> = BTreeMap<Partition, &'a mut Lane>;

fn leader_epoch(lane: &Lane) -> Option<i32> {
    lane.attempt.leader.as_ref()?.epoch
}
