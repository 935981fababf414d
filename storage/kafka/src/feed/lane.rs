//! One partition of a feed: the batches that wait to be read, and how fetching it is going.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use stoplog_model::Offset;

use super::trail::Trail;
use crate::batch::Batch;
use crate::layout::Leader;
use crate::{Cursor, Fault};

/// A fault is reported once this many fresh attempts in a row have met it. One alone may come from a broker that has
/// just lost its lead, from the cleaner at work, or from the network.
const FAULTS_IN_A_ROW_MIN: u32 = 3;

pub(super) struct Lane {
    /// The reader's, as of the latest poll.
    pub cursor: Cursor,
    pub end: Offset,
    pub attempt: Attempt,
    /// Why the latest attempt came to nothing.
    pub trouble: Option<String>,
    pub fault: Option<Fault>,
    faults_in_a_row: u32,
    /// Since when the reader has been waiting for it.
    pub starved_since: Option<Instant>,
    /// When it last came first in a fetch, which gets it a batch whatever the size.
    pub first_in_fetch_at: Option<Instant>,
    pub not_before: Option<Instant>,
    checks: bool,
}

/// Reading from one broker over one connection. After any break the log may be another, so a new attempt starts from
/// the reader's cursor and checks it.
pub(super) struct Attempt {
    pub trail: Trail,
    pub batches: VecDeque<Batch>,
    /// The memory that they keep alive, and the offset at which each part of it is free.
    held: VecDeque<(usize, Offset)>,
    pub leader: Option<Leader>,
    /// The address of a nearer replica that the leader has named.
    pub replica: Option<String>,
    pub connection: Option<i32>,
    /// The request that it waits for.
    pub request: Option<u64>,
    /// Whether any of its records have been inflated.
    pub is_offered: bool,
    /// A fault lies behind the batches. It counts once they have been read.
    is_blocked: bool,
}

impl Attempt {
    fn new(start: Cursor, checks: bool) -> Self {
        Self {
            trail: Trail::new(start, checks),
            batches: VecDeque::new(),
            held: VecDeque::new(),
            leader: None,
            replica: None,
            connection: None,
            request: None,
            is_offered: false,
            is_blocked: false,
        }
    }

    /// Accounts for the piece that the latest batches came in.
    pub fn hold(&mut self, bytes: usize, batches: usize) {
        self.held.push_back((bytes + batches * size_of::<Batch>(), self.trail.next));
    }
}

impl Lane {
    pub fn new(cursor: Cursor, checks: bool) -> Self {
        Self {
            cursor,
            end: 0,
            attempt: Attempt::new(cursor, checks),
            trouble: None,
            fault: None,
            faults_in_a_row: 0,
            starved_since: None,
            first_in_fetch_at: None,
            not_before: None,
            checks,
        }
    }

    /// Follows the reader, and starts afresh if that has left the batches.
    pub fn track(&mut self, cursor: Cursor, end: Offset) {
        let is_near =
            cursor == self.cursor || (self.cursor.offset + 1..=self.attempt.trail.next).contains(&cursor.offset);
        if !is_near {
            *self = Self::new(cursor, self.checks);
        }
        (self.cursor, self.end) = (cursor, end);
        let attempt = &mut self.attempt;
        while attempt.batches.pop_front_if(|batch| batch.end <= cursor.offset).is_some() {}
        while attempt.held.pop_front_if(|(_, end)| *end <= cursor.offset).is_some() {}
        attempt.is_blocked &= !attempt.batches.is_empty();
        if !self.is_starved() {
            (self.starved_since, self.trouble) = (None, None);
        } else if self.starved_since.is_none() {
            self.starved_since = Some(Instant::now());
        }
    }

    pub fn is_wanted(&self) -> bool {
        self.cursor.offset < self.end
    }

    pub fn is_starved(&self) -> bool {
        self.is_wanted() && self.attempt.batches.is_empty()
    }

    /// That of the leader which the attempt reads from.
    pub fn leader_epoch(&self) -> Option<i32> {
        self.attempt.leader.as_ref()?.epoch
    }

    pub fn held_bytes(&self) -> usize {
        self.attempt.held.iter().map(|(bytes, _)| bytes).sum()
    }

    /// One piece is fetched while the one before it is read.
    pub fn is_due(&self, now: Instant) -> bool {
        let attempt = &self.attempt;
        attempt.trail.next < self.end
            && attempt.request.is_none()
            && attempt.held.len() < 2
            && !attempt.is_blocked
            && self.fault.is_none()
            && self.not_before.is_none_or(|time| time <= now)
    }

    pub fn start_over(&mut self) {
        self.attempt = Attempt::new(self.cursor, self.checks);
    }

    pub fn succeed(&mut self) {
        (self.faults_in_a_row, self.trouble) = (0, None);
    }

    pub fn fail(&mut self, trouble: String, backoff: Duration) {
        (self.trouble, self.not_before) = (Some(trouble), Some(Instant::now() + backoff));
        self.start_over();
    }

    pub fn note_fault(&mut self, fault: Fault, backoff: Duration) {
        if !self.attempt.batches.is_empty() {
            self.attempt.is_blocked = true;
            return;
        }
        self.faults_in_a_row += 1;
        self.fault = Some(fault).filter(|_| self.faults_in_a_row >= FAULTS_IN_A_ROW_MIN);
        self.not_before = Some(Instant::now() + backoff);
        self.start_over();
    }
}
