//! One seed, from an empty cluster through the storm to the last check. It has the process to itself.

use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::hash::Hasher;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::fake::{Place, deliver, other_writer};
use crate::machine::Machine;
use crate::nemesis::Nemesis;
use crate::people::WIPE;
use crate::world::{self, Millis, chance, draw, is_stormy, now, require, say, set_stormy, world};

/// Records still arrive this long after healing, so that a cluster which only drains its backlog does not pass.
const WRITES_AFTER_STORM: Millis = 1_000;
/// Everything has to catch up within this time of healing.
const HEALING_MAX: Millis = 60_000;
/// Real seconds. A loop that never yields would otherwise hang the batch.
const HANG_AFTER: u32 = 300;

/// What a run prints when it ends.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The check that failed, and how.
    pub failure: Option<(String, String)>,
    /// A digest of every message's route and time, and of every event.
    pub trace: u64,
    pub simulated: Millis,
    pub tally: BTreeMap<String, u64>,
}

fn end(verdict: Verdict) -> ! {
    println!("{}", serde_json::to_string(&verdict).expect("a verdict is JSON"));
    std::process::exit(0)
}

pub fn fail(check: &str, detail: Arguments) -> ! {
    end(Verdict { failure: Some((check.into(), detail.to_string())), simulated: now(), ..Verdict::default() })
}

pub fn is_past_storm() -> bool {
    now() >= world().profile.storm
}

/// The product's own log, as `RUST_LOG` filters it. Made on another thread, whose hash keys are not the run's.
fn show_logs() {
    let Some(targets) = std::env::var("RUST_LOG").ok().and_then(|filter| filter.parse::<Targets>().ok()) else {
        return;
    };
    let layer = || tracing_subscriber::fmt::layer().without_time().with_writer(std::io::stderr);
    let install = move || tracing_subscriber::registry().with(layer()).with(targets).init();
    std::thread::spawn(install).join().expect("logging starts");
}

pub fn run(seed: u64, scratch: &Path, verbose: bool) -> ! {
    nix::unistd::alarm::set(HANG_AFTER);
    show_logs();
    world::create(seed, verbose);
    std::panic::set_hook(Box::new(|panic| fail("panic", format_args!("{panic}"))));
    let profile = &world().profile;
    say(format_args!("{profile:?}"));

    let places = Place::COORDINATORS.into_iter().chain((0..profile.workers).map(Place::Worker));
    let mut nodes: Vec<_> = places.map(|place| Machine::new(place, scratch)).collect();
    let (mut operator, mut nemesis) = (Machine::new(Place::Operator, scratch), Nemesis::default());
    if profile.stormy_founding {
        set_stormy(true);
    }
    while !operator.step() {
        if is_stormy() && is_past_storm() {
            set_stormy(false);
            nodes.iter_mut().for_each(Machine::heal);
        } else if is_stormy() {
            nemesis.act(&mut nodes);
            other_writer::act();
        }
        produce();
        if now() > profile.storm + HEALING_MAX {
            let arrears = world().history.get().arrears();
            fail("stall", format_args!("{}", arrears.as_deref().unwrap_or("the cluster does not settle")));
        }
        step(&mut nodes);
    }
    world().history.get().check_tables();

    let head = world().history.get().head().seq;
    while world().files.get().archived() < head {
        require!(now() < profile.storm + HEALING_MAX, "stall", "the archive does not reach event {head}");
        step(&mut nodes);
    }
    world().history.get().check_replay();
    let (trace, tally) = (world().trace.get().finish(), world().tally.get().clone());
    end(Verdict { failure: None, trace, simulated: now(), tally })
}

pub fn is_producing() -> bool {
    now() <= world().profile.storm + WRITES_AFTER_STORM
}

fn produce() {
    let mut topic = world().topic.get();
    if !is_producing() {
        topic.end_transactions();
    } else if chance(world().profile.writes) {
        topic.produce(draw(1..3));
    }
}

fn step(nodes: &mut [Machine]) {
    if let Some(Place::Coordinator(number)) = WIPE.lock().expect("one thread").take() {
        say(format_args!("FAULT WipeCoordinator c{number}"));
        nodes[number].wipe(draw(0..1_000));
    }
    let first = draw(0..nodes.len() as u64) as usize;
    for turn in 0..nodes.len() {
        deliver();
        nodes[(first + turn) % nodes.len()].step();
    }
    deliver();
    world::tick();
}
