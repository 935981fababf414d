//! The real clock and real randomness. Everything else takes them from a [`Host`].

use std::time::{SystemTime, UNIX_EPOCH};

use stoplog_host::Host;
use stoplog_model::Time;

pub struct System;

#[expect(clippy::disallowed_methods, reason = "this is the host that a simulation replaces")]
impl Host for System {
    fn now(&self) -> Time {
        Time(0) + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    fn random(&self) -> u64 {
        rand::random()
    }
}
