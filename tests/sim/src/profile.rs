//! The workload and the fault rates that a seed draws. Each seed leaves some kinds of fault out altogether, since
//! a storm of everything hides the bugs that need one thing to go on working.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::nemesis::Fault;
use crate::people::{Blockade, Order};
use crate::world::Millis;

/// What a keyed table's records are like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Changes {
    /// Rows and tombstones. Each key keeps to one partition.
    Plain,
    /// Rows with an `order_by`, some of them late. A key comes in every partition, and `where` deletes it.
    Ordered,
    /// As `Plain`, in Debezium's envelopes, with a truncate now and then.
    Debezium,
}

#[derive(Debug)]
pub struct Profile {
    pub workers: usize,
    pub supervisors: &'static [&'static str],
    pub partitions: usize,
    /// The chance of a write to the topic in each tick.
    pub writes: f64,
    pub transactions: bool,
    pub snapshot_every: u64,
    pub lease: &'static str,
    /// Whether faults begin before the cluster is founded.
    pub stormy_founding: bool,
    pub storm: Millis,
    pub latency_max: Millis,
    /// The chances for each message, warehouse request and sync.
    pub lost: f64,
    pub late: f64,
    pub late_offers: f64,
    pub repeated: f64,
    pub warehouse_errors: f64,
    pub slow_syncs: f64,
    pub faults: Vec<Fault>,
    pub fault_every: Millis,
    pub orders: Vec<Order>,
    pub order_every: Millis,
    pub changes_members: bool,
    /// The cluster starts in format 1, and is upgraded this long into the storm.
    pub upgrade_after: Option<Millis>,
    /// Specs that are applied from this time on name the outside catalog.
    pub catalog_from: Option<Millis>,
    /// The chances for each call to the catalog, and of another writer's commit in each tick.
    pub catalog_errors: f64,
    pub other_writes: f64,
    /// There is also a template and a fan-in.
    pub families: bool,
    /// The first supervisor's table is keyed, and takes these.
    pub keyed: Option<Changes>,
    /// Its version of Iceberg's format.
    pub keyed_version: u8,
    /// The storm is this one lasting fault, and nothing else.
    pub blockade: Option<Blockade>,
}

fn one_of<T: Copy>(dice: &mut StdRng, among: &[T]) -> T {
    *among.choose(dice).expect("there is a choice")
}

fn some_of<T: Copy>(dice: &mut StdRng, among: &[T]) -> Vec<T> {
    let share = one_of(dice, &[0.2, 0.5, 0.8]);
    among.iter().copied().filter(|_| dice.random_bool(share)).collect()
}

impl Profile {
    pub fn has_other_writer(&self) -> bool {
        self.catalog_from.is_some() && self.other_writes > 0.0
    }

    pub fn draw(dice: &mut StdRng) -> Self {
        let stormy = Self::draw_stormy(dice);
        if stormy.upgrade_after.is_none() && dice.random_bool(0.3) {
            // A keyed table cannot move to another catalog, and it halts when another writer changes its files.
            let keyed_version = one_of(dice, &[2, 3]);
            let changes = one_of(dice, &[Changes::Plain, Changes::Ordered, Changes::Debezium]);
            return Self {
                keyed: Some(changes),
                // The second supervisor knows no envelopes.
                supervisors: if changes == Changes::Debezium { &["a"] } else { stormy.supervisors },
                keyed_version,
                catalog_from: stormy.catalog_from.map(|_| 0),
                other_writes: 0.0,
                ..stormy
            };
        }
        if !dice.random_bool(0.12) {
            return Self { families: stormy.upgrade_after.is_none() && dice.random_bool(0.1), ..stormy };
        }
        Self {
            blockade: Some(one_of(dice, Blockade::ALL)),
            storm: 25_000,
            writes: 0.1,
            stormy_founding: false,
            lost: 0.0,
            late: 0.0,
            slow_syncs: 0.0,
            faults: Vec::new(),
            orders: Vec::new(),
            changes_members: false,
            catalog_from: None,
            ..stormy
        }
    }

    fn draw_stormy(dice: &mut StdRng) -> Self {
        let upgrade_after = dice.random_bool(0.3).then(|| dice.random_range(0..10_000));
        Self {
            workers: dice.random_range(2..=3),
            supervisors: if dice.random_bool(0.15) { &["a", "b"] } else { &["a"] },
            partitions: dice.random_range(1..=3),
            writes: one_of(dice, &[0.02, 0.1, 0.3]),
            transactions: dice.random_bool(0.5),
            snapshot_every: one_of(dice, &[5, 30, 5_000]),
            lease: one_of(dice, &["1s", "2s", "3500ms"]),
            stormy_founding: dice.random_bool(0.1),
            storm: dice.random_range(10_000..25_000),
            latency_max: one_of(dice, &[0, 0, 10, 30]),
            lost: one_of(dice, &[0.0, 0.0, 0.003, 0.02]),
            late: one_of(dice, &[0.0, 0.0, 0.003, 0.02]),
            late_offers: one_of(dice, &[0.0, 0.0, 0.2, 0.7]),
            repeated: one_of(dice, &[0.0, 0.01, 0.1]),
            warehouse_errors: one_of(dice, &[0.0, 0.0, 0.01, 0.08]),
            slow_syncs: one_of(dice, &[0.0, 0.02, 0.2]),
            faults: some_of(dice, Fault::ALL),
            fault_every: one_of(dice, &[700, 1_500, 4_000]),
            orders: some_of(dice, Order::ALL),
            order_every: one_of(dice, &[300, 1_000, 3_000]),
            changes_members: dice.random_bool(0.3),
            upgrade_after,
            catalog_from: (upgrade_after.is_none() && dice.random_bool(0.5)).then(|| one_of(dice, &[0, 0, 6_000])),
            catalog_errors: one_of(dice, &[0.0, 0.03, 0.15]),
            other_writes: one_of(dice, &[0.0, 0.003, 0.02]),
            families: false,
            keyed: None,
            keyed_version: 2,
            blockade: None,
        }
    }
}
