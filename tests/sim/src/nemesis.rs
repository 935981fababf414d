//! The faults that strike whole machines, links and the topic.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::fake::{Link, Place};
use crate::machine::Machine;
use crate::world::{Millis, chance, count, draw, pick, say, world};

const PARTITIONS_MAX: usize = 5;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    PowerLoss,
    /// Every coordinator at once.
    Blackout,
    Sigterm,
    WipeWorker,
    Freeze,
    ClockJump,
    /// One node from all other nodes, while people still reach it.
    Isolate,
    /// What a node sends, or what it receives, on some of its links.
    OneWay,
    /// A node's links, one after the other. Each is released at a time of its own.
    Stall,
    KafkaOutage,
    KafkaElection,
    WarehouseOutage,
    Retention,
    AddPartition,
    Burst,
}

impl Fault {
    pub const ALL: &[Self] = &[
        Self::Kill,
        Self::PowerLoss,
        Self::Blackout,
        Self::Sigterm,
        Self::WipeWorker,
        Self::Freeze,
        Self::ClockJump,
        Self::Isolate,
        Self::OneWay,
        Self::Stall,
        Self::KafkaOutage,
        Self::KafkaElection,
        Self::WarehouseOutage,
        Self::Retention,
        Self::AddPartition,
        Self::Burst,
    ];
}

#[derive(Default)]
pub struct Nemesis {
    /// The links that are next to stall.
    stalling: Vec<(Place, Place)>,
}

fn impair(from: Place, to: Place, link: Link, length: Millis) {
    world().network.get().impair(from, to, link, length);
}

impl Nemesis {
    /// One tick of the storm. The coordinators come first in `nodes`.
    pub fn act(&mut self, nodes: &mut [Machine]) {
        let profile = &world().profile;
        if let Some((from, to)) = self.stalling.pop_if(|_| chance(0.1)) {
            impair(from, to, Link::Stalled, draw(500..5_000));
        }
        if !profile.faults.is_empty() && draw(0..profile.fault_every) < crate::world::TICK {
            self.strike(pick(&profile.faults), nodes);
        }
    }

    fn strike(&mut self, fault: Fault, nodes: &mut [Machine]) {
        let places: Vec<_> = nodes.iter().map(|node| node.hardware.place).collect();
        let leader = world().history.get().leader;
        let place = match fault {
            Fault::WipeWorker => pick(&places[Place::COORDINATORS.len()..]),
            _ => leader.filter(|_| chance(0.35)).unwrap_or_else(|| pick(&places)),
        };
        let length = if chance(0.3) { draw(0..500) } else { draw(500..7_000) };
        count(&format!("fault {fault:?}"));
        say(format_args!("FAULT {fault:?} {place} {length}ms"));
        let others = places.iter().copied().filter(|other| *other != place);
        let node = &mut nodes[places.iter().position(|other| *other == place).expect("it is a node")];
        match fault {
            Fault::Kill => node.kill(length),
            Fault::PowerLoss => node.lose_power(length),
            Fault::Blackout => {
                nodes[..Place::COORDINATORS.len()].iter_mut().for_each(|node| node.lose_power(draw(0..1_500)))
            }
            Fault::Sigterm => node.hardware.exit.get().cancel(),
            Fault::WipeWorker => node.wipe(length),
            Fault::Freeze => node.freeze(length),
            Fault::ClockJump => {
                let size = pick(&[300, 5_000, 3_600_000, 400 * 86_400_000]);
                node.hardware.skew.store(draw(0..2 * size).cast_signed() - size.cast_signed(), Relaxed);
            }
            Fault::Isolate => others.for_each(|other| {
                impair(place, other, Link::Cut, length);
                impair(other, place, Link::Cut, length);
            }),
            Fault::OneWay => {
                let outward = chance(0.5);
                for other in others.chain([Place::Kafka, Place::Bucket]).filter(|_| chance(0.7)) {
                    let (from, to) = if outward { (place, other) } else { (other, place) };
                    impair(from, to, Link::Cut, length);
                }
            }
            Fault::Stall => {
                let others = others.chain([Place::Kafka, Place::Bucket, Place::Operator]);
                for route in others.flat_map(|other| [(place, other), (other, place)]).filter(|_| chance(0.6)) {
                    self.stalling.insert(draw(0..self.stalling.len() as u64 + 1) as usize, route);
                }
            }
            Fault::KafkaOutage => places.iter().for_each(|from| impair(*from, Place::Kafka, Link::Cut, length)),
            Fault::KafkaElection => world().topic.get().elect(Duration::from_millis(length)),
            Fault::WarehouseOutage => places.iter().for_each(|from| impair(*from, Place::Bucket, Link::Cut, length)),
            Fault::Retention => world().topic.get().expire(),
            Fault::AddPartition => {
                let logs = &mut world().topic.get().logs;
                logs.resize_with(PARTITIONS_MAX.min(logs.len() + 1), <_>::default);
            }
            Fault::Burst => world().topic.get().burst(),
        }
    }
}
