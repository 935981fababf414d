//! Hands each lane its part of a broker's answer, or the reason why there is none.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchResponse, OffsetForLeaderEpochResponse};
use stoplog_model::Partition;

use super::{Fetcher, Limits, Outstanding, WAIT};
use crate::Fault;
use crate::client::{refused, unreachable};
use crate::feed::Lanes;
use crate::feed::lane::Lane;
use crate::feed::piece::Piece;
use crate::permissions::Acl;
use crate::request::{Answer, Outcome};

/// A broker gives up on remote storage after half a second by default, and then sends nothing, with no error.
const PROMPT: Duration = Duration::from_millis(400);

/// Below this, what an answer says of its other partitions may be larger than its records.
const SHARED_BYTES_MIN: usize = 256 << 10;

/// The lanes that a request was made for.
type Waiting<'a> = BTreeMap<Partition, &'a mut Lane>;

impl Fetcher {
    /// Hands out the answers that have come, and forgets the requests that no lane waits for.
    pub(super) fn collect_answers(&mut self, lanes: &mut Lanes) {
        for (number, mut request) in std::mem::take(&mut self.outstanding) {
            let waiting = lanes.iter_mut().filter(|(_, lane)| lane.attempt.request == Some(number));
            let waiting: Waiting = waiting.map(|(partition, lane)| (*partition, lane)).collect();
            if waiting.is_empty() {
                continue;
            }
            let answered = match &mut request {
                Outstanding::Fetch(pending, limits) => {
                    pending.take().map(|outcome| self.take_fetch(&pending.address, outcome, limits, waiting))
                }
                Outstanding::EpochEnds(pending) => {
                    pending.take().map(|outcome| self.take_epoch_ends(&pending.address, outcome, waiting))
                }
            };
            if answered.is_none() {
                self.outstanding.insert(number, request);
            }
        }
    }

    fn take_fetch(&mut self, address: &str, outcome: Outcome<FetchResponse>, limits: &Limits, mut waiting: Waiting) {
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
            (lane.attempt.request, lane.not_before) = (None, Some(throttled_until));
        }
        let partitions: Vec<_> = response.responses.into_iter().flat_map(|topic| topic.partitions).collect();
        let all_bytes: usize = partitions.iter().flat_map(|data| &data.records).map(Bytes::len).sum();
        let mut is_first = true;
        for mut data in partitions {
            let bytes = data.records.take().unwrap_or_default();
            let limit = limits.by_partition.get(&data.partition_index).copied().filter(|_| is_first);
            is_first &= bytes.is_empty() && data.error_code == 0;
            let Some(lane) = waiting.remove(&data.partition_index) else { continue };
            if !self.is_readable(address, &data, connection, lane) {
                continue;
            }
            let aborted = data.aborted_transactions.iter().flatten();
            let piece = Piece {
                bytes: detached(bytes, all_bytes),
                aborted: aborted.map(|transaction| (transaction.first_offset, transaction.producer_id.0)).collect(),
                low: data.log_start_offset.max(0),
                stable: if data.last_stable_offset >= 0 { data.last_stable_offset } else { data.high_watermark },
                high: data.high_watermark,
                limit,
                is_prompt: took < PROMPT,
                leader_epoch: lane.leader_epoch(),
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
            Some(ResponseError::OffsetOutOfRange) => lane.attempt.trail.on_out_of_range(),
            Some(ResponseError::CorruptMessage | ResponseError::InvalidRecord) => lane.attempt.trail.on_unreadable(),
            Some(ResponseError::UnknownServerError) if lane.attempt.trail.on_failure() => Ok(()),
            Some(error) => {
                let error = Acl::ReadTopic(&self.topic).explain(error);
                self.fail(lane, refused(address, &self.subject(data.partition_index), error));
                Ok(())
            }
        };
        self.note_outcome(lane, outcome);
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
        self.note_outcome(lane, outcome);
    }

    fn take_epoch_ends(&mut self, address: &str, outcome: Outcome<OffsetForLeaderEpochResponse>, waiting: Waiting) {
        for (partition, lane) in waiting {
            lane.attempt.request = None;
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
                    let current = lane.leader_epoch();
                    let outcome = lane.attempt.trail.on_epoch_end(end, current);
                    self.note_outcome(lane, outcome);
                }
                Err(trouble) => self.fail(lane, trouble),
            }
        }
    }

    fn subject(&self, partition: Partition) -> String {
        format!("partition {partition} of {}", self.topic)
    }

    fn fail(&mut self, lane: &mut Lane, trouble: String) {
        self.note_replica_failure(lane);
        lane.fail(trouble, self.tuning.error_backoff);
    }

    fn note_outcome(&mut self, lane: &mut Lane, outcome: Result<(), Fault>) {
        if let Err(fault) = outcome {
            self.note_replica_failure(lane);
            self.leaders.refresh(&self.client, &self.topic);
            lane.note_fault(fault, self.tuning.error_backoff);
        }
    }

    fn note_replica_failure(&mut self, lane: &Lane) {
        if lane.attempt.replica.is_some() {
            self.replica_failed_at = Some(Instant::now());
        }
    }
}

/// A part keeps its whole answer alive, so it is copied unless it is nearly all of that.
fn detached(part: Bytes, all_bytes: usize) -> Bytes {
    let is_nearly_all = part.len() >= SHARED_BYTES_MIN.max(all_bytes / 8 * 7);
    if is_nearly_all { part } else { Bytes::copy_from_slice(&part) }
}
