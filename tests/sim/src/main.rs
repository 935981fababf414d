//! Deterministic simulation: the real coordinators, workers and client under seeded faults. `docs/reliability.md`
//! describes it.
//!
//! `SEED=n` replays one run and tells its story, `SEEDS=a..b` runs a range, and neither runs the quick set.

mod batch;
mod breaks;
mod check;
mod entropy;
mod fake;
mod machine;
mod nemesis;
mod people;
mod process;
mod profile;
mod run;
mod world;

use std::ops::Range;
use std::process::ExitCode;

use batch::{Totals, run_seed, run_seeds};

const QUICK: Range<u64> = 0..8;
/// Seeds in which something rare happens.
const RARE: &[u64] = &[
    682,   // A table moves to a catalog while a sweep waits for its pointer.
    1282,  // A file of an earlier `partition_by` is repaired.
    1948,  // A late commit lands between the load of a table and the change of its schema.
    1976,  // A task that has moved away from a blocked worker reads for a moment.
    3007,  // A request takes effect while its copy is checked.
    3852,  // The leader changes while an erase's request is written.
    5332,  // A file that was written before its table moved is compacted before it is committed.
    20618, // After a reset, a record is read again between the request of its erase and the search.
    22092, // A file is repaired while a copy of the request is planned.
    29229, // Late offers keep the tasks of drained workers reading for ten seconds.
    38151, // A request to accept one truncate arrives when the table has halted at the next.
    48845, // A reset reads the longest of topics again, while several erases restart its tasks.
    53094, // A follower is stopped before it has synced an entry, starts again, and loses power.
    57698, // A discarded dead letter is reprocessed, and then the files of its offsets are repaired.
    63645, // `partition_by` changes in the middle of an upload, and one of its files is repaired.
    69719, // Records have expired around a truncate in four partitions.
    70970, // A task of an earlier spec proposes the first columns, and its file is repaired.
    73473, // A founder is removed before the log has the members, and the leader changes.
    73518, // Another writer keeps a discarded dead letter in the table, and its offset is reprocessed.
    86106, // A backfill owes more than its rate limit lets it read in a minute.
    95099, // So does the backlog of a template's child.
    96278, // Records expire during a reprocessing, and then their doubles are removed.
];
/// These are run a second time, and must leave the same trace.
const REPEATED: Range<u64> = 1..3;

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn number(text: &str) -> u64 {
    text.parse().unwrap_or_else(|_| panic!("`{text}` is not a seed; write SEED=7 or SEEDS=0..100"))
}

fn main() -> ExitCode {
    if let Some(child) = setting(batch::CHILD) {
        let [seed, verbose, scratch] = child.splitn(3, ',').collect::<Vec<_>>()[..] else { panic!("{child}") };
        run::run(number(seed), scratch.as_ref(), verbose == "true");
    }
    // `cargo test NAME` passes its filter to every test program.
    if std::env::args()
        .skip(1)
        .any(|argument| argument == "--list" || !(argument.starts_with('-') || argument == "sim"))
    {
        return ExitCode::SUCCESS;
    }
    let totals = match (setting("SEED"), setting("SEEDS")) {
        (Some(seed), _) => replay(number(&seed)),
        (None, Some(seeds)) => {
            let (first, end) = seeds.split_once("..").expect("SEEDS is a range like 0..100");
            let totals = run_seeds(number(first)..number(end), setting("UNTIL_FAILURE").is_some());
            totals.tally.iter().for_each(|(what, times)| println!("{times:>10} {what}"));
            totals
        }
        (None, None) => quick(),
    };
    totals.show();
    if totals.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn replay(seed: u64) -> Totals {
    let (mut totals, verdict) = (Totals::default(), run_seed(seed, true));
    println!("trace {:016x}", verdict.trace);
    totals.add(seed, &verdict);
    totals
}

fn quick() -> Totals {
    breaks::check_that_they_apply();
    let mut totals = Totals::default();
    for seed in QUICK.chain(RARE.iter().copied()) {
        let verdict = run_seed(seed, false);
        totals.add(seed, &verdict);
        if REPEATED.contains(&seed) {
            assert_eq!(run_seed(seed, false), verdict, "seed {seed} does not repeat");
        }
    }
    totals
}
