//! Plays loads against tasks of a fixed speed, a second at a time, and follows what the leader makes of them.

use std::collections::BTreeMap;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use stoplog_model::command::SourceCommand;
use stoplog_model::event::Event;
use stoplog_model::format::{FORMAT, Format};
use stoplog_model::load::{Gauge, Sample};
use stoplog_model::protocol::TaskAsk;
use stoplog_model::{Offset, Partition, Span};

use crate::world::World;

const NAME: &str = "edits";
const PARTITIONS: usize = 12;

struct Rig {
    world: World,
    gauge: Gauge,
    uptime: Duration,
    /// The offsets that a task reads in a second.
    speed: Offset,
}

impl Rig {
    fn new(format: Format, slots: u32, settings: &str) -> Self {
        let mut world = World::new(format);
        world.topic = (0..PARTITIONS as Partition).map(|partition| (partition, <_>::default())).collect();
        world.join("w1", slots).expect("it is accepted");
        world.apply(NAME, &format!("tasks.publish_every = '1s'\n{settings}")).expect("it is accepted");
        Self { world, gauge: Gauge::default(), uptime: Duration::ZERO, speed: 1_200 }
    }

    fn auto(slots: u32, settings: &str) -> Self {
        Self::new(FORMAT, slots, &format!("tasks.count = 'auto'\n{settings}"))
    }

    /// `arrivals` gives each partition's new offsets in a second.
    fn run(&mut self, seconds: u32, mut arrivals: impl FnMut(Partition) -> Offset) {
        for _ in 0..seconds {
            self.uptime += Duration::from_secs(1);
            self.world.now = self.world.now + Duration::from_secs(1);
            for (partition, marks) in &mut self.world.topic {
                marks.stable += arrivals(*partition);
                marks.high = marks.stable;
            }
            self.measure();
            self.world.plan(NAME).expect("it is accepted");
            self.read();
        }
    }

    fn measure(&mut self) {
        let (state, seen) = (self.world.state.clone(), self.world.look(NAME));
        let supervisor = &state.supervisors[NAME];
        let positions = supervisor.source.cursor.clone();
        let sample = Sample { state: &state, supervisor, seen: &seen, positions, is_troubled: false, at: self.uptime };
        for adjustment in self.gauge.read(&sample) {
            self.world.source(NAME, SourceCommand::Adjust(adjustment)).expect("it is accepted");
        }
    }

    fn read(&mut self) {
        let source = self.world.state.supervisors[NAME].source.clone();
        for group in source.groups.values().filter(|group| !source.has_predecessors(group)) {
            let Some(task) = group.tasks.first() else { continue };
            let (mut left, mut spans) = (self.speed, BTreeMap::new());
            for (partition, start) in source.cursors(group) {
                let end = group.ends[&partition].min(start + left);
                left -= end - start;
                spans.insert(partition, Span { start, end });
            }
            let offer = self.world.offer(*task, &spans, 0, false);
            self.world.ask(*task, TaskAsk::Publish(offer)).expect("it is accepted");
        }
    }

    /// Every count that it has scaled to.
    fn counts(&self) -> Vec<u32> {
        let count = |event: &Event| if let Event::TasksScaled { count, .. } = event { Some(*count) } else { None };
        self.world.log.iter().filter_map(|record| count(&record.event)).collect()
    }

    fn shares(&self) -> Vec<u32> {
        let share = |event: &Event| match event {
            Event::ShareChanged { tasks_per_slot, .. } => Some(*tasks_per_slot),
            _ => None,
        };
        self.world.log.iter().filter_map(|record| share(&record.event)).collect()
    }

    fn lag(&self) -> Offset {
        let cursor = &self.world.state.supervisors[NAME].source.cursor;
        self.world.topic.iter().map(|(partition, marks)| marks.stable - cursor[partition]).sum()
    }

    /// Gives the cluster enough supervisors for the quiet ones to share slots.
    fn crowd(&mut self) {
        (0..20).for_each(|other| drop(self.world.apply(&format!("other{other}"), "").expect("it is accepted")));
    }
}

#[test]
fn a_tenfold_load_is_absorbed_and_the_count_comes_back() {
    let mut rig = Rig::auto(16, "");
    rig.run(60, |_| 50);
    assert_eq!(rig.counts(), [0; 0]);
    rig.run(150, |_| 500);
    assert_eq!(rig.lag(), 0);
    let busy = rig.counts();
    assert!(busy.len() <= 3 && busy.last() >= Some(&5), "{busy:?}");
    rig.run(60, |_| 50);
    let calm = &rig.counts()[busy.len()..];
    assert!(calm.len() <= 2 && calm.last() == Some(&1), "{calm:?}");
}

#[test]
fn no_steady_load_makes_it_flap() {
    for seed in 0..3 {
        let mut random = StdRng::seed_from_u64(seed);
        let (mut rig, mean) = (Rig::auto(16, ""), random.random_range(60..600));
        let mut noisy = |_| random.random_range(mean * 7 / 10..=mean * 13 / 10);
        rig.run(150, &mut noisy);
        let settled = rig.counts();
        rig.run(150, &mut noisy);
        let later = &rig.counts()[settled.len()..];
        assert!(later.len() <= 1 && rig.lag() < 2 * mean * PARTITIONS as Offset, "seed {seed}: {settled:?} {later:?}");
    }
}

#[test]
fn the_count_keeps_to_its_limits() {
    for (slots, settings, most) in [(16, "tasks.max_count = 3", 3), (5, "", 4), (64, "", PARTITIONS as u32)] {
        let mut rig = Rig::auto(slots, settings);
        rig.run(40, |_| 2_000);
        assert_eq!(rig.counts().last(), Some(&most), "{slots} slots, {settings}");
    }
}

#[test]
fn one_hot_partition_gets_no_tasks_that_cannot_help() {
    let mut rig = Rig::auto(16, "");
    rig.run(100, |partition| if partition == 0 { 3_000 } else { 1 });
    assert_eq!(rig.counts(), [0; 0]);
}

#[test]
fn a_new_leader_scales_down_from_what_the_log_says() {
    let mut rig = Rig::auto(16, "");
    rig.run(100, |_| 500);
    rig.gauge = Gauge::default();
    rig.run(60, |_| 50);
    assert_eq!(rig.counts().last(), Some(&1));
}

#[test]
fn the_count_falls_to_the_slots_that_are_left() {
    let mut rig = Rig::auto(16, "");
    rig.run(40, |_| 800);
    rig.world.join("w1", 2).unwrap();
    rig.run(30, |_| 800);
    assert_eq!(rig.counts().last(), Some(&2));
}

#[test]
fn a_share_rises_at_once_and_falls_after_a_minute() {
    let mut rig = Rig::new(FORMAT, 8, "");
    rig.speed = 100_000;
    rig.run(90, |_| 1);
    assert_eq!(rig.shares(), [0; 0], "with slots to spare, a task keeps a whole one");
    rig.crowd();
    rig.run(2, |_| 1);
    assert_eq!(rig.shares(), [256]);
    rig.run(12, |_| 5_000);
    let busy = rig.shares();
    assert_eq!(busy.last(), Some(&1));
    rig.run(50, |_| 1);
    assert_eq!(rig.shares(), busy);
    rig.run(100, |_| 1);
    assert_eq!(rig.shares().last(), Some(&256));
}

#[test]
fn in_format_1_no_slot_is_shared() {
    let mut rig = Rig::new(1, 8, "");
    rig.crowd();
    rig.run(90, |_| 1);
    assert_eq!(rig.shares(), [0; 0]);
}
