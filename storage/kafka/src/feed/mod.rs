//! A feed from real brokers. It holds batches as they were sent, and inflates only the few records that it is offering.
//! It has no thread of its own: each poll takes in the answers that have come, and asks for more.

mod chunk;
mod fetcher;
mod lane;
mod leaders;
mod piece;
mod trail;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use stoplog_model::{Offsets, Partition};

use crate::pool::{CHECK_EVERY, Pool};
use crate::{Cursors, Fault, Feed, Fetched, Topic};
use chunk::Chunk;
use fetcher::Fetcher;
use lane::Lane;

type Lanes = BTreeMap<Partition, Lane>;

pub(crate) struct BrokerFeed {
    pool: Arc<Pool>,
    topic: Topic,
    partitions: usize,
    memory: usize,
    lanes: Lanes,
    chunk: Chunk,
    /// It borrows a client, so there is none until something is to be fetched.
    fetcher: Option<Fetcher>,
    client_checked_at: Instant,
}

impl BrokerFeed {
    pub fn new(pool: Arc<Pool>, topic: &Topic, partitions: usize, memory: usize) -> Self {
        Self {
            pool,
            topic: topic.clone(),
            partitions,
            memory,
            lanes: Lanes::new(),
            chunk: Chunk::default(),
            fetcher: None,
            client_checked_at: Instant::now(),
        }
    }

    /// Once the connection has newer clients, starts over from the cursors, as after any lost connection.
    fn leave_replaced_client(&mut self) {
        let Some(fetcher) = &self.fetcher else { return };
        if self.client_checked_at.elapsed() < CHECK_EVERY {
            return;
        }
        self.client_checked_at = Instant::now();
        if self.pool.clients(&self.topic.connection).is_ok_and(|current| !fetcher.client.is_from(&current)) {
            (self.fetcher, self.lanes, self.chunk) = (None, Lanes::new(), Chunk::default());
        }
    }

    /// The partition to read from. Changing in the middle of a batch would mean inflating its start again.
    fn choose(&self) -> Option<Partition> {
        let is_ready = |lane: &Lane| lane.is_wanted() && (!lane.is_starved() || lane.fault.is_some());
        let current = self.chunk.partition;
        let is_within = |lane: &Lane| lane.cursor.offset < self.chunk.end || self.chunk.is_open();
        if self.lanes.get(&current).is_some_and(|lane| is_ready(lane) && is_within(lane)) {
            return Some(current);
        }
        let mut in_turn = self.lanes.range(current.saturating_add(1)..).chain(self.lanes.range(..=current));
        in_turn.find(|(_, lane)| is_ready(lane)).map(|(partition, _)| *partition)
    }

    fn offer(&mut self, partition: Partition) -> Fetched<'_> {
        let (lane, chunk) = (&self.lanes[&partition], &mut self.chunk);
        let cursor = lane.cursor.offset;
        if let Some(fault) = lane.fault.clone().filter(|_| lane.is_starved()) {
            return Fetched::Fault(partition, fault);
        }
        if chunk.partition != partition || !(chunk.from..=chunk.end).contains(&cursor) {
            chunk.seek(partition, cursor);
        }
        if cursor == chunk.end && chunk.damage.is_none() {
            chunk.refill(&lane.attempt.batches);
        }
        match chunk.damage.clone().filter(|_| cursor == chunk.end) {
            Some(cause) => Fetched::Fault(partition, Fault::Corrupt { cause }),
            None => Fetched::Run(chunk.run(cursor)),
        }
    }
}

impl Feed for BrokerFeed {
    fn poll(&mut self, cursors: &Cursors, ends: &Offsets) -> Result<Fetched<'_>, String> {
        let end_of = |partition: &Partition| ends.get(partition).copied().unwrap_or(0);
        let is_wanted = cursors.iter().any(|(partition, cursor)| cursor.offset < end_of(partition));
        self.leave_replaced_client();
        let fetcher = match &mut self.fetcher {
            Some(fetcher) => fetcher,
            None if !is_wanted => return Ok(Fetched::Nothing),
            none => {
                let client = self.pool.clients(&self.topic.connection)?.lend();
                none.insert(Fetcher::new(client, &self.topic, self.partitions, self.memory)?)
            }
        };
        self.lanes.retain(|partition, _| cursors.contains_key(partition));
        for (partition, cursor) in cursors {
            let lane = self.lanes.entry(*partition).or_insert_with(|| Lane::new(*cursor, fetcher.checks()));
            lane.track(*cursor, end_of(partition));
        }
        fetcher.advance(&mut self.lanes);
        // The chunk is of use only while the attempt that it came from lasts.
        if let Some(lane) = self.lanes.get(&self.chunk.partition).filter(|lane| !lane.attempt.is_offered) {
            self.chunk.seek(self.chunk.partition, lane.cursor.offset);
        }
        if !is_wanted {
            self.chunk = Chunk::default();
            return Ok(Fetched::Nothing);
        }
        let Some(partition) = self.choose() else {
            self.fetcher.iter().for_each(Fetcher::wait);
            return Ok(Fetched::Nothing);
        };
        self.lanes.entry(partition).and_modify(|lane| lane.attempt.is_offered = true);
        Ok(self.offer(partition))
    }

    fn trouble(&self, partition: Partition) -> Option<&str> {
        self.lanes.get(&partition).filter(|lane| lane.is_starved())?.trouble.as_deref()
    }
}
