//! What all of one run shares. A run has a process and a thread to itself, so this is a global.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use stoplog_model::Time;

use crate::check::{Files, History};
use crate::fake::{Catalog, Network, Topic};
use crate::profile::Profile;

/// Milliseconds of true time.
pub type Millis = u64;

/// Each machine runs this long in its turn.
pub const TICK: Millis = 10;
const BEGINNING: Time = Time(1_800_000_000_000);

pub struct World {
    pub profile: Profile,
    pub network: Alone<Network>,
    pub topic: Alone<Topic>,
    pub catalog: Alone<Catalog>,
    pub history: Alone<History>,
    pub files: Alone<Files>,
    /// How often each kind of fault, call and event has happened.
    pub tally: Alone<BTreeMap<String, u64>>,
    pub trace: Alone<DefaultHasher>,
    dice: Alone<StdRng>,
    now: AtomicU64,
    stormy: AtomicBool,
    verbose: bool,
}

/// A value that only the run's thread uses. Taking it twice panics, where a plain mutex would hang.
#[derive(Default)]
pub struct Alone<T>(Mutex<T>);

impl<T> Alone<T> {
    pub fn get(&self) -> MutexGuard<'_, T> {
        self.0.try_lock().expect("it is not in use")
    }
}

static WORLD: OnceLock<World> = OnceLock::new();

pub fn create(seed: u64, verbose: bool) {
    let mut dice = StdRng::seed_from_u64(seed);
    let profile = Profile::draw(&mut dice);
    WORLD.get_or_init(|| World {
        topic: Alone(Topic::new(profile.partitions).into()),
        profile,
        network: Alone::default(),
        catalog: Alone::default(),
        history: Alone::default(),
        files: Alone::default(),
        tally: Alone::default(),
        trace: Alone::default(),
        dice: Alone(dice.into()),
        now: 0.into(),
        stormy: false.into(),
        verbose,
    });
}

pub fn world() -> &'static World {
    WORLD.get().expect("the run has begun")
}

pub fn now() -> Millis {
    world().now.load(Relaxed)
}

pub fn true_time() -> Time {
    BEGINNING + Duration::from_millis(now())
}

pub fn tick() {
    world().now.fetch_add(TICK, Relaxed);
}

/// Whether faults are being injected.
pub fn is_stormy() -> bool {
    world().stormy.load(Relaxed)
}

pub fn set_stormy(stormy: bool) {
    world().stormy.store(stormy, Relaxed);
    say(if stormy { "the storm begins" } else { "healing" });
}

pub fn draw(range: Range<u64>) -> u64 {
    world().dice.get().random_range(range)
}

pub fn chance(probability: f64) -> bool {
    probability > 0.0 && world().dice.get().random_bool(probability)
}

pub fn pick<T: Clone>(among: &[T]) -> T {
    among[draw(0..among.len() as u64) as usize].clone()
}

/// Whether a fault with this rate happens now. It is counted if so.
pub fn strikes(fault: &str, probability: f64) -> bool {
    let strikes = is_stormy() && chance(probability);
    if strikes {
        count(fault);
    }
    strikes
}

pub fn count(what: &str) {
    *world().tally.get().entry(what.into()).or_default() += 1;
}

/// Adds to the digest by which two runs are compared.
pub fn trace(what: impl Hash) {
    let mut trace = world().trace.get();
    trace.write_u64(now());
    what.hash(&mut *trace);
}

/// Tells a replay's story.
pub fn say(what: impl Display) {
    if world().verbose {
        eprintln!("{:>7.2} {what}", now() as f64 / 1_000.0);
    }
}

pub async fn rest(range: Range<Millis>) {
    tokio::time::sleep(Duration::from_millis(draw(range))).await;
}

/// Ends the run as a failure of the named check, unless the condition holds.
macro_rules! require {
    ($holds:expr, $check:literal, $($detail:tt)+) => {
        if !$holds {
            $crate::run::fail($check, format_args!($($detail)+))
        }
    };
}
pub(crate) use require;
