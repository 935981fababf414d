//! Runs blocking work off the async runtime. The work is cut into steps, so a simulation can run it with no thread.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::{Notify, Semaphore, oneshot};
use tokio::time::timeout;
use tracing::warn;

use crate::cores::{BusyCore, Cores};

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

    /// A core that no engine is using, on which an engine may start a second thread.
    fn idle_core(&self) -> Option<BusyCore> {
        None
    }
}

/// An engine sleeps on its thread for up to this long. For any longer sleep it gives the thread up.
const SLEEP_ON_THREAD_MAX: Duration = Duration::from_millis(20);

const NO_THREAD_BACKOFF: Duration = Duration::from_secs(1);

/// Gives an engine a plain thread while it has something to do, and none while it waits.
#[derive(Clone)]
pub struct Threads {
    permits: Arc<Semaphore>,
    cores: Cores,
}

impl Threads {
    pub fn at_most(threads: usize) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { permits: Arc::new(Semaphore::new(threads)), cores: Cores::new(cores) }
    }
}

impl Runner for Threads {
    fn spawn(&self, name: String, engine: Box<dyn Engine>) -> std::io::Result<Waker> {
        let woken = Arc::new(Notify::new());
        tokio::spawn(run_until_done(name, engine, self.clone(), woken.clone()));
        Ok(Arc::new(move || woken.notify_one()))
    }

    fn idle_core(&self) -> Option<BusyCore> {
        self.cores.occupy_if_idle()
    }
}

/// An engine that waits, and for how long at most.
type Waiting = (Box<dyn Engine>, Option<Duration>);

async fn run_until_done(name: String, mut engine: Box<dyn Engine>, threads: Threads, woken: Arc<Notify>) {
    loop {
        let permit = threads.permits.acquire().await;
        let core = threads.cores.occupy();
        // This round of steps answers every wake so far.
        woken.notified().now_or_never();
        let Some((waiting, sleep)) = run_on_new_thread(&name, engine).await else { return };
        drop((permit, core));
        engine = waiting;
        match sleep {
            Some(length) => drop(timeout(length, woken.notified()).await),
            None => woken.notified().await,
        }
    }
}

/// None if the engine is done, or has panicked. Either way it has been dropped on that thread.
async fn run_on_new_thread(name: &str, engine: Box<dyn Engine>) -> Option<Waiting> {
    let (hand_over, handed_over) = mpsc::channel();
    let (hand_back, handed_back) = oneshot::channel();
    let steps = move || drop(hand_back.send(handed_over.recv().ok().and_then(step_until_waiting)));
    if let Err(error) = std::thread::Builder::new().name(name.into()).spawn(steps) {
        warn!(%error, task = name, "cannot start a thread; trying on");
        return Some((engine, Some(NO_THREAD_BACKOFF)));
    }
    hand_over.send(engine).ok()?;
    handed_back.await.ok()?
}

fn step_until_waiting(mut engine: Box<dyn Engine>) -> Option<Waiting> {
    loop {
        match engine.step() {
            Step::Again => {}
            Step::Sleep(length) if length <= SLEEP_ON_THREAD_MAX => std::thread::sleep(length),
            Step::Sleep(length) => return Some((engine, Some(length))),
            Step::Idle => return Some((engine, None)),
            Step::Done => return None,
        }
    }
}
