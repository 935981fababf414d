//! Runs seeds, each in a fresh process, and adds up what they did.

use std::collections::BTreeMap;
use std::ops::Range;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::channel;
use std::thread::available_parallelism;

use crate::run::Verdict;

/// Tells a process to be one run: `seed,verbose,scratch directory`.
pub const CHILD: &str = "STOPLOG_SIM_RUN";
const MEMORY_DISK: &str = "/dev/shm";
const PROGRESS_EVERY: u64 = 100;
/// A run allocates much and is short, so glibc is told to keep what is freed. That saves about a fifth of its time.
const MALLOC_TUNABLES: &str = "glibc.malloc.tcache_count=60000:glibc.malloc.trim_threshold=1000000000:\
                               glibc.malloc.top_pad=16000000:glibc.malloc.mmap_threshold=30000000:\
                               glibc.malloc.hugetlb=1";

pub fn run_seed(seed: u64, verbose: bool) -> Verdict {
    let scratch = tempfile::tempdir_in(MEMORY_DISK);
    let scratch = scratch.unwrap_or_else(|_| tempfile::tempdir().expect("a temporary directory"));
    let output = Command::new(std::env::current_exe().expect("this program's path"))
        .env(CHILD, format!("{seed},{verbose},{}", scratch.path().display()))
        .env("GLIBC_TUNABLES", MALLOC_TUNABLES)
        .stderr(Stdio::inherit())
        .output()
        .expect("this program starts again");
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| Verdict {
        failure: Some(("crash".into(), output.status.to_string())),
        ..Verdict::default()
    })
}

#[derive(Default)]
pub struct Totals {
    pub failed: u64,
    pub tally: BTreeMap<String, u64>,
    seeds: u64,
    simulated: u64,
}

impl Totals {
    pub fn add(&mut self, seed: u64, verdict: &Verdict) {
        if let Some((check, detail)) = &verdict.failure {
            println!(
                "seed {seed} FAILED at {} ms: {check}: {detail}\n  replay: make sim SEED={seed}",
                verdict.simulated
            );
            self.failed += 1;
        }
        verdict.tally.iter().for_each(|(what, times)| *self.tally.entry(what.clone()).or_default() += times);
        (self.seeds, self.simulated) = (self.seeds + 1, self.simulated + verdict.simulated);
    }

    pub fn show(&self) {
        println!("{} seeds, {} failed, {} simulated seconds", self.seeds, self.failed, self.simulated / 1_000);
    }
}

/// Runs a seed on each core at a time.
pub fn run_seeds(seeds: Range<u64>, until_failure: bool) -> Totals {
    let (seeds, (sender, verdicts), mut totals) = (&Mutex::new(seeds), channel(), Totals::default());
    let next = || seeds.lock().expect("no thread panics with it").next();
    std::thread::scope(|threads| {
        for sender in vec![sender; available_parallelism().map_or(1, usize::from)] {
            threads.spawn(move || {
                while let Some(seed) = next()
                    && sender.send((seed, run_seed(seed, false))).is_ok()
                {}
            });
        }
        for (seed, verdict) in verdicts {
            totals.add(seed, &verdict);
            if until_failure && totals.failed > 0 {
                break;
            } else if totals.seeds % PROGRESS_EVERY == 0 {
                totals.show();
            }
        }
    });
    totals
}
