//! Measures a source's load from one look at Kafka to the next, and says what share of a slot its tasks need and how
//! many there should be. The measurements are the leader's soft state; only what follows from them is an event.

mod scaling;
mod sharing;

use std::time::Duration;

use self::scaling::Scaling;
use self::sharing::Sharing;
use crate::Offsets;
use crate::observation::Observation;
use crate::state::{State, Supervisor};

/// With more supervisors than this, the quiet ones share slots whether or not any is short, and the leader leaves
/// them alone until their topics change.
const CROWD: usize = 16;

impl State {
    pub fn is_crowded(&self) -> bool {
        self.supervisors.len() > CROWD
    }
}

/// What the leader knows of a source just after a look.
pub struct Sample<'a> {
    pub state: &'a State,
    pub supervisor: &'a Supervisor,
    pub seen: &'a Observation,
    /// How far its live tasks have read, published or not.
    pub positions: Offsets,
    /// Whether a task is retrying something, which more tasks would not mend.
    pub is_troubled: bool,
    /// The leader's uptime.
    pub at: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Adjustment {
    Share { tasks_per_slot: u32, reason: String },
    Scale { count: u32, offsets_per_second: u64, reason: String },
}

#[derive(Default)]
pub struct Gauge {
    sharing: Sharing,
    scaling: Scaling,
}

impl Gauge {
    pub fn read(&mut self, sample: &Sample) -> Vec<Adjustment> {
        let Sample { state, supervisor, seen, .. } = sample;
        if state.format < 2 || !supervisor.is_active() || seen.is_recreated(supervisor) || !seen.unavailable.is_empty()
        {
            *self = Self::default();
            return Vec::new();
        }
        let scale = supervisor.spec.tasks.is_auto().then(|| self.scaling.read(sample)).flatten();
        self.sharing.read(sample).into_iter().chain(scale).collect()
    }

    /// Whether it will have nothing to say for as long as no record arrives.
    pub fn is_settled(state: &State, supervisor: &Supervisor) -> bool {
        let is_scaled_up = supervisor.spec.tasks.is_auto() && supervisor.task_count() > 1;
        state.format < 2 || !supervisor.is_active() || (supervisor.share() == 1 && !is_scaled_up)
    }
}

/// A rate, for a reason.
fn per_second(offsets: f64) -> String {
    format!("{} a second", crate::wording::counted(offsets.round() as u64, "offset"))
}
