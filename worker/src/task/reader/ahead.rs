//! Reads ahead of the assigned ends, so that the next block is nearly ready when its ends arrive.
//!
//! What is read ahead lies in the open block, and only its new fields reach the log early. It is sealed once new ends
//! cover it. Otherwise it is dropped, and read again when it is due.

use stoplog_kafka::Read;
use stoplog_model::Offsets;
use stoplog_model::event::AtEnd;
use stoplog_model::protocol::Reading;
use stoplog_model::span::reaches;

use super::open_block::Interruption;
use super::{EMPTY_READ_PAUSE, Reader, StatusCopy};
use crate::Step;
use crate::shares::Claim;
use crate::task::status::ReaderState;

/// How far a reader has come with reading ahead of its present ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ahead {
    NotBegun,
    /// The open block starts at the ends, and holds what follows them.
    Begun,
    /// It met something that only an assigned read may act on.
    Abandoned,
}

impl Reader {
    /// None unless the reader is waiting for its next ends, and has read or can read past the present ones.
    pub(super) fn read_ahead(&mut self, reading: &Reading, status: &StatusCopy) -> Result<Option<Step>, String> {
        if !self.awaits_next_ends(reading, status) {
            self.end_read_ahead(reading)?;
            return Ok(None);
        }
        let has_share = self.claim.as_ref().is_some_and(Claim::is_taken_up);
        let may_read = has_share && self.ahead != Ahead::Abandoned && !status.must_wait;
        let limit = status.ahead.as_ref().filter(|limit| may_read && limit.past == *self.open_block.start());
        match limit.filter(|limit| !reaches(&self.kafka.position(), &limit.to)) {
            Some(limit) => self.read_ahead_to(&limit.to, status).map(Some),
            None if self.ahead == Ahead::Begun => self.keep_share_while_idle().map(Some),
            None => Ok(None),
        }
    }

    fn awaits_next_ends(&self, reading: &Reading, status: &StatusCopy) -> bool {
        status.state == ReaderState::AllSealed
            && reading.then == AtEnd::Pause
            && !reading.stop
            && reading.pause.is_none()
            && reading.boundaries.last() == Some(self.open_block.start())
    }

    /// Keeps what was read ahead if the ends now cover it.
    fn end_read_ahead(&mut self, reading: &Reading) -> Result<(), String> {
        let is_covered = || reading.boundaries.last().is_some_and(|ends| reaches(ends, &self.kafka.position()));
        if self.ahead == Ahead::Begun && !is_covered() {
            self.drop_read_ahead()?;
        }
        self.ahead = Ahead::NotBegun;
        Ok(())
    }

    pub(super) fn drop_read_ahead(&mut self) -> Result<(), String> {
        if self.ahead == Ahead::Begun {
            self.rewind(self.open_block.start().clone())?;
            self.ahead = Ahead::Abandoned;
        }
        Ok(())
    }

    fn read_ahead_to(&mut self, limit: &Offsets, status: &StatusCopy) -> Result<Step, String> {
        self.ahead = Ahead::Begun;
        self.take_expected_schema(status)?;
        let (read, appended) = self.append_from_kafka(limit, usize::MAX)?;
        self.task.worker.metrics.records_ahead.inc_by(appended.records as u64);
        let is_full = self.write_batch_if_ready()?;
        match (appended.interruption, read) {
            (Some(new_fields @ Interruption::NewFields(_)), _) => return self.handle_interruption(new_fields),
            (None, Read::Starved) if !is_full => return Ok(Step::Sleep(EMPTY_READ_PAUSE)),
            (None, Read::Moved | Read::Reached) if !is_full => self.progress.mark_moved(),
            _ => self.drop_read_ahead()?,
        }
        Ok(Step::Again)
    }
}
