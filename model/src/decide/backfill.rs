//! An operator pausing a source's skips, and the record of its breakers.

use super::Decision;
use crate::event::{Breaker, Event};

impl Decision<'_> {
    pub(super) fn pause_backfill(&mut self, name: &str, pause: bool) {
        let source = self.source(name);
        match (source.backfill_paused, pause) {
            (false, true) => self.emit(name, Event::BackfillPaused { retriggered: false }),
            (true, false) => {
                self.emit(name, Event::BackfillResumed {});
                let open = source.breakers.iter().copied().filter(|breaker| *breaker != Breaker::Pause).collect();
                self.set_breakers(name, open);
            }
            _ => {}
        }
    }

    pub fn set_breakers(&mut self, name: &str, open: Vec<Breaker>) {
        if self.source(name).breakers != open {
            self.emit(name, Event::BreakersChanged { open });
        }
    }
}
