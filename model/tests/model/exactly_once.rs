//! Promise 1, under random commands: per epoch and partition, every offset from the start to the cursor lies in
//! exactly one published span, owed span or gap. Promise 7 too: all that is accepted decodes and applies again, in
//! each format. `STOPLOG_SEED=n` runs one seed.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{Rng, SeedableRng};
use stoplog_model::command::{Command, SourceCommand, SupervisorCommand, TaskCommand, WorkerCommand};
use stoplog_model::event::{AtEnd, Event, Flow};
use stoplog_model::protocol::{Assignment, Duty, Ending, Offer, Report, TaskAsk};
use stoplog_model::spec::Position;
use stoplog_model::{Offset, Offsets, Partition, Span, TaskId};

use crate::world::World;

const NAME: &str = "edits";
const WORKERS: [&str; 3] = ["w1", "w2", "w3"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Settled,
    Owed,
}

/// Each offset's fate in this epoch, kept from the events alone.
#[derive(Default)]
struct Ledger {
    fates: BTreeMap<(Partition, Offset), Fate>,
    start: Offsets,
    outcomes: BTreeMap<TaskId, u32>,
    read: usize,
}

impl Ledger {
    fn mark(&mut self, partition: Partition, span: Span, from: Option<Fate>, to: Fate) {
        for offset in span.start..span.end {
            assert_eq!(self.fates.insert((partition, offset), to), from, "partition {partition}, offset {offset}");
        }
    }

    fn check(&mut self, world: &World) {
        let before = |flow: &Flow| (*flow == Flow::Backfill).then_some(Fate::Owed);
        for record in &world.log[std::mem::replace(&mut self.read, world.log.len())..] {
            match &record.event {
                Event::EpochOpened { start, .. } => {
                    assert!(self.fates.values().all(|fate| *fate == Fate::Settled), "an epoch ended with offsets owed");
                    (self.fates, self.start) = (BTreeMap::new(), start.clone());
                }
                Event::PartitionsAdded { start } => self.start.extend(start),
                Event::Published { task, flow, spans, .. } => {
                    assert!(!self.outcomes.contains_key(task), "{task} published after it ended");
                    spans
                        .iter()
                        .for_each(|(partition, span)| self.mark(*partition, span.span(), before(flow), Fate::Settled));
                }
                Event::GapRecorded { flow, partition, start, end, .. } => {
                    self.mark(*partition, Span { start: *start, end: *end }, before(flow), Fate::Settled)
                }
                Event::Skipped { spans } => {
                    spans.iter().for_each(|(partition, span)| self.mark(*partition, *span, None, Fate::Owed))
                }
                Event::Stopped { task, .. } => assert_eq!(self.outcomes.insert(*task, 1), None, "{task} ended twice"),
                _ => {}
            }
        }
        let supervisor = &world.state.supervisors[NAME];
        let offsets = |partition: Partition, span: Span| (span.start..span.end).map(move |offset| (partition, offset));
        let behind_cursor = supervisor
            .source
            .cursor
            .iter()
            .flat_map(|(partition, end)| offsets(*partition, Span { start: self.start[partition], end: *end }));
        assert!(
            behind_cursor.eq(self.fates.keys().copied()),
            "the offsets behind the cursor are not those accounted for"
        );
        let owed = self.fates.iter().filter(|(_, fate)| **fate == Fate::Owed).map(|(key, _)| *key);
        assert!(
            supervisor.source.owed().flat_map(|(partition, span)| offsets(partition, span)).eq(owed),
            "the state does not owe what was skipped"
        );
        assert!(world.state.workers.values().all(|worker| worker.tasks.len() <= worker.slots as usize));
    }
}

struct Run {
    world: World,
    random: StdRng,
    /// Every block that was ever sealed. Any may arrive at any time, and again.
    offers: Vec<(TaskId, Offer)>,
}

impl Run {
    fn apply_a_spec(&mut self) {
        let mut pick = |most| self.random.random_range(1..=most);
        let settings = format!(
            "source.on_data_loss = 'record-gap'\ntasks = {{ count = {}, replicas = {}, publish_every = '1s', duration = '{}s', max_rows_per_second = {} }}\n\
             backfill = {{ count = {}, lag_offsets = {} }}",
            pick(3),
            pick(2),
            pick(20),
            pick(30),
            pick(2),
            pick(60)
        );
        self.world.apply(NAME, &settings).expect("the spec applies");
    }

    /// What an honest task would seal next; or, unless `honest`, any block from near there.
    fn seal(&mut self, task: TaskId, honest: bool) -> Option<Offer> {
        let Duty::Read(reading) = Assignment::of(&self.world.state, task)?.duty else { return None };
        let mut stray = |offset: Offset| {
            if honest || self.random.random_bool(0.8) { offset } else { offset + self.random.random_range(-3..=3) }
        };
        let span = |(partition, start): (&Partition, &Offset)| {
            let start = stray(*start);
            (*partition, Span { start, end: stray(reading.boundaries[0][partition]).max(start) })
        };
        let spans = reading.floor.iter().map(span).collect();
        Some(self.world.offer(task, &spans, 0, reading.stop))
    }

    fn step(&mut self) {
        let (world, random) = (&mut self.world, &mut self.random);
        let task = TaskId(world.state.last_task.0.saturating_sub(random.random_range(0..6)));
        let (worker, flag, observation) =
            (WORKERS[random.random_range(0..3)], random.random_bool(0.5), world.look(NAME));
        let partition = random.random_range(0..world.topic.len() as Partition);
        let marks = world.topic.entry(partition).or_default();
        let somewhere = Offsets::from([(partition, random.random_range(0..=marks.stable + 2))]);
        let ending = [Ending::Failed("f".into()), Ending::OffsetsMissing("m".into()), Ending::Suspended]
            .into_iter()
            .choose(random)
            .expect("one");
        let _refusal_is_fine = match random.random_range(0..100) {
            0..14 => {
                marks.stable += random.random_range(0..15);
                marks.high = marks.stable;
                return;
            }
            14..36 => {
                world.now = world.now + Duration::from_millis(random.random_range(0..900));
                world.plan(NAME)
            }
            36..58 => {
                let Some(offer) = self.seal(task, flag) else { return };
                self.offers.push((task, offer.clone()));
                self.world.ask(task, TaskAsk::Publish(offer))
            }
            58..64 => match self.seal(task, true) {
                Some(offer) => return self.offers.push((task, offer)),
                None => return,
            },
            64..72 => match self.offers.iter().rev().take(8).choose(random).cloned() {
                Some((task, offer)) => world.ask(task, TaskAsk::Publish(offer)),
                None => return,
            },
            72..77 => world.ask(task, TaskAsk::Report { number: 1, report: Report::Started(Offsets::new()) }),
            77..79 => world.ask(task, TaskAsk::Report { number: 2, report: Report::Ended(ending) }),
            79 => world.worker(worker, WorkerCommand::Expire),
            80..82 => world.join(worker, random.random_range(1..5)),
            82 => world.run(Command::Drain { worker: worker.into(), drained: flag }),
            83 => world.run(Command::Spread),
            84 => {
                world.run(Command::Task(task, TaskCommand::Pause { timeout: flag.then_some(Duration::from_secs(1)) }))
            }
            85 => world.run(Command::Task(task, TaskCommand::Resume)),
            86..88 => world.run(Command::Task(task, TaskCommand::Stop { publish: flag })),
            88..91 => world.run(Command::Task(
                task,
                TaskCommand::SetEnds { ends: somewhere, finish: flag, stable: observation.marks(|marks| marks.stable) },
            )),
            91 => world.supervisor(NAME, SupervisorCommand::Suspend),
            92..94 => world.supervisor(NAME, SupervisorCommand::Resume),
            94 => world.source(NAME, SourceCommand::Skip { observation, max_backfills: 1 }),
            95 => world.source(NAME, SourceCommand::PauseBackfill(false)),
            96 => world.source(
                NAME,
                SourceCommand::Reset {
                    to: Position::Offsets(somewhere),
                    reason: "r".into(),
                    confirmed: flag,
                    dry_run: false,
                    observation,
                },
            ),
            97 => return marks.low = random.random_range(marks.low..=marks.stable),
            98 if world.topic.len() < 5 => {
                return world.topic.extend([(world.topic.len() as Partition, <_>::default())]);
            }
            _ => return self.apply_a_spec(),
        };
    }

    /// With the operators gone and every task honest, all of the topic gets accounted for.
    fn heal(&mut self, ledger: &mut Ledger) {
        for worker in WORKERS {
            self.world.join(worker, 8).expect("it joins");
            self.world.run(Command::Drain { worker: worker.into(), drained: false }).expect("it is known");
        }
        self.world.supervisor(NAME, SupervisorCommand::Resume).expect("it resumes");
        for _ in 0..1_000 {
            self.world.now = self.world.now + Duration::from_secs(1);
            self.world.plan(NAME).expect("it plans");
            let supervisor = self.world.state.supervisors[NAME].clone();
            if supervisor.source.backfill.is_none()
                && supervisor.source.cursor == self.world.look(NAME).marks(|marks| marks.stable)
            {
                return ledger.check(&self.world);
            }
            for group in supervisor.source.groups.values() {
                let Some(task) = group.tasks.first().copied() else { continue };
                if group.then == AtEnd::Hold {
                    self.world.run(Command::Task(task, TaskCommand::Resume)).expect("it resumes");
                }
                self.seal(task, true)
                    .map(|offer| self.world.ask(task, TaskAsk::Publish(offer)).expect("an honest block is judged"));
            }
        }
        panic!("it never caught up: {:#?}", self.world.state.supervisors[NAME].source.groups);
    }
}

fn run(seed: u64) -> usize {
    let mut run =
        Run { world: World::new(1 + (seed % 2) as u32), random: StdRng::seed_from_u64(seed), offers: Vec::new() };
    run.world.topic = (0..2).map(|partition| (partition, <_>::default())).collect();
    WORKERS.iter().for_each(|worker| drop(run.world.join(worker, 3)));
    run.apply_a_spec();
    let mut ledger = Ledger::default();
    for _ in 0..300 {
        run.step();
        ledger.check(&run.world);
    }
    crate::formats::assert_round_trips(&run.world);
    run.heal(&mut ledger);
    crate::formats::assert_round_trips(&run.world);
    run.world.log.iter().filter(|record| matches!(record.event, Event::Published { .. })).count()
}

#[test]
fn every_offset_is_accounted_for_exactly_once() {
    let seeds = std::env::var("STOPLOG_SEED").map_or(0..=99, |seed| seed.parse().map(|seed| seed..=seed).unwrap());
    let mut published = 0;
    for seed in seeds.clone() {
        published += std::panic::catch_unwind(|| run(seed))
            .unwrap_or_else(|_| panic!("STOPLOG_SEED={seed} repeats this failure"));
    }
    assert!(published > seeds.count(), "the runs published next to nothing");
}
