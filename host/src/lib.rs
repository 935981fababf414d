//! The only way that a node learns the time of day or draws a random number, so that a simulation can do both.

mod period;
mod time;

pub use period::Period;
pub use time::Time;

pub trait Host: Send + Sync {
    fn now(&self) -> Time;
    fn random(&self) -> u64;
}
