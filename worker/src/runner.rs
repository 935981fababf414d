//! Runs blocking work off the async runtime. The work is cut into steps, so a simulation can run it with no thread.

use std::sync::Arc;
use std::time::Duration;

/// When an engine is to be stepped next.
pub enum Step {
    /// At once.
    Again,
    /// Once this has passed, or it is woken.
    Sleep(Duration),
    /// Once it is woken.
    Idle,
    /// Never: it has finished.
    Done,
}

/// Blocking work that is done one step at a time.
pub trait Engine: Send {
    fn step(&mut self) -> Step;
}

/// Ends an engine's current or next sleep.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// Where engines run.
pub trait Runner: Send + Sync {
    /// Steps `engine` until it is done, and then drops it.
    fn spawn(&self, name: String, engine: Box<dyn Engine>) -> std::io::Result<Waker>;
}

/// A plain thread for each engine.
pub struct Threads;

impl Runner for Threads {
    fn spawn(&self, name: String, engine: Box<dyn Engine>) -> std::io::Result<Waker> {
        let handle = std::thread::Builder::new().name(name).spawn(move || step_until_done(engine))?;
        let thread = handle.thread().clone();
        Ok(Arc::new(move || thread.unpark()))
    }
}

fn step_until_done(mut engine: Box<dyn Engine>) {
    loop {
        match engine.step() {
            Step::Again => {}
            Step::Sleep(length) => std::thread::park_timeout(length),
            Step::Idle => std::thread::park(),
            Step::Done => return,
        }
    }
}
