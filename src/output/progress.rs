//! How far a long command has come, on standard error.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use crate::output::{count, note};

const REDRAW_EVERY: Duration = Duration::from_millis(200);
const LOG_EVERY: Duration = Duration::from_secs(5);
const ERASE_LINE: &str = "\r\x1b[K";

pub const ON_STANDARD_ERROR: stoplog_audit::Progress = stoplog_audit::Progress {
    note,
    meter: |doing, total| {
        let mut progress = Progress::new(doing, total);
        Box::new(move |more| progress.add(more))
    },
};

/// One line that a terminal redraws, and that a log gets now and then.
pub struct Progress {
    doing: String,
    done: u64,
    total: Option<u64>,
    shown: Instant,
    terminal: bool,
}

impl Progress {
    pub fn new(doing: impl Into<String>, total: Option<u64>) -> Self {
        Self { doing: doing.into(), done: 0, total, shown: Instant::now(), terminal: stderr().is_terminal() }
    }

    pub fn add(&mut self, more: u64) {
        self.done += more;
        if self.shown.elapsed() < if self.terminal { REDRAW_EVERY } else { LOG_EVERY } {
            return;
        }
        self.shown = Instant::now();
        let total = self.total.map(|total| format!(" of {}", count(total))).unwrap_or_default();
        let line = format!("{}: {}{total}", crate::output::escape(&self.doing), count(self.done));
        if self.terminal {
            let _ = write!(stderr(), "{ERASE_LINE}{line}");
        } else {
            note(line);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.terminal {
            let _ = write!(stderr(), "{ERASE_LINE}");
        }
    }
}
