//! Runs blocking work off the async runtime. The work is cut into steps, so a simulation can run it with no thread.

use std::sync::Arc;
use std::time::Duration;

pub enum Step {
    Again,
    /// Until this has passed, or it is woken.
    Sleep(Duration),
    /// Until it is woken.
    Idle,
    Done,
}

pub trait Engine: Send {
    fn step(&mut self) -> Step;
}

/// Ends an engine's current or next sleep.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

pub trait Runner: Send + Sync {
    /// Steps `engine` until it is done, and then drops it.
    fn spawn(&self, name: String, engine: Box<dyn Engine>) -> std::io::Result<Waker>;
}

/// A plain thread for each engine.
pub struct Threads;

impl Runner for Threads {
    fn spawn(&self, name: String, mut engine: Box<dyn Engine>) -> std::io::Result<Waker> {
        let handle = std::thread::Builder::new().name(name).spawn(move || {
            loop {
                match engine.step() {
                    Step::Again => {}
                    Step::Sleep(length) => std::thread::park_timeout(length),
                    Step::Idle => std::thread::park(),
                    Step::Done => return,
                }
            }
        })?;
        let thread = handle.thread().clone();
        Ok(Arc::new(move || thread.unpark()))
    }
}
