//! Asks brokers for what a feed's lanes need, within its memory.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::offset_for_leader_epoch_request::{OffsetForLeaderPartition, OffsetForLeaderTopic};
use kafka_protocol::messages::{FetchRequest, OffsetForLeaderEpochRequest};
use stoplog_model::Partition;

use super::{Fetcher, Limits, Outstanding};
use crate::client::REQUEST_TIMEOUT;
use crate::feed::Lanes;
use crate::feed::lane::Lane;
use crate::feed::trail::Step;
use crate::request::{CONSUMER, READ_COMMITTED, text, topic_name};

/// After a nearer replica has failed, the leaders are read for this long.
const REPLICAS_SHUNNED: Duration = Duration::from_secs(60);

const UNKNOWN_EPOCH: i32 = -1;

/// What some lanes need of one broker.
struct Need {
    address: String,
    /// They ask where a leader epoch ends, and not for records.
    is_about_epoch: bool,
    partitions: Vec<Partition>,
}

impl Fetcher {
    pub(super) fn send_requests(&mut self, lanes: &mut Lanes) {
        for Need { address, is_about_epoch, partitions } in self.needs(lanes) {
            let request = if is_about_epoch {
                self.ask_epoch_ends(&address, &partitions, lanes)
            } else if self.may_fetch(&address, partitions[0], lanes) {
                self.fetch(&address, &partitions, lanes)
            } else {
                continue;
            };
            self.requests_sent += 1;
            self.outstanding.insert(self.requests_sent, request);
            for partition in partitions {
                lanes.entry(partition).and_modify(|lane| lane.attempt.request = Some(self.requests_sent));
            }
        }
    }

    /// Groups the lanes that are due by whom they ask. Starved lanes come first, and then those that were first in a
    /// fetch longest ago.
    fn needs(&self, lanes: &mut Lanes) -> Vec<Need> {
        let Some(layout) = &self.leaders.layout else { return Vec::new() };
        let now = Instant::now();
        let mut due: Vec<_> = lanes.iter_mut().filter(|(_, lane)| lane.is_due(now)).collect();
        due.sort_by_key(|(_, lane)| (!lane.is_starved(), lane.first_in_fetch_at));
        let mut needs: Vec<Need> = Vec::new();
        for (partition, lane) in due {
            let Some(leader) = layout.leader(*partition) else { continue };
            lane.attempt.leader.get_or_insert_with(|| leader.clone());
            let is_about_epoch = matches!(lane.attempt.trail.step, Step::AskEpoch { .. });
            let address = lane.attempt.replica.as_ref().filter(|_| !is_about_epoch).unwrap_or(&leader.address);
            match needs.iter_mut().find(|need| need.address == *address && need.is_about_epoch == is_about_epoch) {
                Some(need) => need.partitions.push(*partition),
                None => needs.push(Need { address: address.clone(), is_about_epoch, partitions: vec![*partition] }),
            }
        }
        needs
    }

    /// A broker gets one fetch at a time. What was fetched beyond the ends gives way to a partition that is starved.
    fn may_fetch(&self, address: &str, first: Partition, lanes: &mut Lanes) -> bool {
        let mut held = 0;
        for request in self.outstanding.values() {
            match request {
                Outstanding::Fetch(pending, _) if pending.address == address => return false,
                // Or else a few silent brokers would take all the room.
                Outstanding::Fetch(pending, _) if self.client.stuck(&pending.address).is_some() => {}
                Outstanding::Fetch(_, limits) => held += limits.total,
                Outstanding::EpochEnds(_) => {}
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

    fn fetch(&self, address: &str, partitions: &[Partition], lanes: &mut Lanes) -> Outstanding {
        lanes.entry(partitions[0]).and_modify(|lane| lane.first_in_fetch_at = Some(Instant::now()));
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
                    .with_current_leader_epoch(lane.leader_epoch().unwrap_or(UNKNOWN_EPOCH))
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
        Outstanding::Fetch(self.client.send(address, question, None), Limits { total: bytes, by_partition: limits })
    }

    fn ask_epoch_ends(&self, address: &str, partitions: &[Partition], lanes: &Lanes) -> Outstanding {
        let ask = |partition: &Partition| {
            let Step::AskEpoch { epoch, .. } = lanes[partition].attempt.trail.step else { return None };
            let current = lanes[partition].leader_epoch().unwrap_or(UNKNOWN_EPOCH);
            let asked = OffsetForLeaderPartition::default().with_partition(*partition).with_leader_epoch(epoch);
            Some(asked.with_current_leader_epoch(current))
        };
        let asked = partitions.iter().filter_map(ask).collect();
        let topic = OffsetForLeaderTopic::default().with_topic(topic_name(&self.topic)).with_partitions(asked);
        let question = OffsetForLeaderEpochRequest::default().with_replica_id(CONSUMER.into()).with_topics(vec![topic]);
        Outstanding::EpochEnds(self.client.send(address, question, Some(REQUEST_TIMEOUT)))
    }
}
