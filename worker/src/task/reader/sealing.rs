//! What becomes of the open block when the reader stops reading: it is sealed, dropped, or left to wait.

use stoplog_model::Offsets;
use stoplog_model::protocol::Ending;

use super::Reader;
use super::ahead::Ahead;
use crate::Step;
use crate::block::Block;
use crate::task::status::ReaderState;

impl Reader {
    pub(super) fn seal(&mut self) -> Result<(), String> {
        let block = self.open_block.seal(self.kafka.position(), self.kafka.landmarks())?;
        self.hand_to_publisher(block);
        Ok(())
    }

    /// Seals the block that answers a stop. Even an empty one tells the leader where the task ended.
    pub(super) fn seal_last(&mut self) -> Result<(), String> {
        let mut block = self.open_block.seal(self.kafka.position(), self.kafka.landmarks())?;
        block.last = true;
        self.hand_to_publisher(block);
        Ok(())
    }

    /// A reader that has ended has sealed all that may be published.
    pub(super) fn seal_unless_empty(&mut self) -> Result<(), String> {
        let has_ended = self.task.status.borrow().ending.is_some();
        let is_empty = self.kafka.position() == *self.open_block.start();
        if has_ended || is_empty {
            return Ok(());
        }
        self.seal()
    }

    fn hand_to_publisher(&mut self, block: Block) {
        self.task.worker.metrics.dead_letters.inc_by(block.dead_letter_count());
        self.task.status.add_block(self.rewinds, block);
        self.target = None;
        self.seal_timer.reset();
    }

    /// Drops the open block, and goes on from `start`.
    pub(super) fn rewind(&mut self, start: Offsets) -> Result<Step, String> {
        self.open_block.discard_and_restart(start.clone())?;
        let landmarks = self.task.status.borrow().landmarks_at(&start);
        self.kafka.move_to(&start, &landmarks);
        self.target = None;
        self.ahead = Ahead::NotBegun;
        self.seal_timer.reset();
        Ok(Step::Again)
    }

    /// Waits for another assignment.
    pub(super) fn pause(&mut self, state: ReaderState) -> Result<Step, String> {
        self.task.status.pause_reader(self.rewinds, state, self.kafka.position());
        self.keep_share_while_idle()
    }

    /// What was read before the cause of `ending` is published first.
    pub(super) fn seal_and_end(&mut self, ending: Ending) -> Result<Step, String> {
        self.seal_unless_empty()?;
        Ok(self.end(ending))
    }

    /// The reader stays, because a rewind would undo the ending.
    pub(super) fn end(&self, ending: Ending) -> Step {
        self.task.status.end_reader(self.rewinds, ending);
        Step::Idle
    }
}
