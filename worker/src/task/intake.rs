//! Takes records into the open block, counts what becomes of them, and applies the spec's rules for bad ones.

use std::collections::BTreeMap;

use stoplog_model::message::Message;
use stoplog_model::schema::Field;
use stoplog_model::spec::{OnBadRecord, Spec};
use stoplog_model::{CountedSpan, Offsets, Partition};

use crate::block::{Block, Builder, Fate, Hold};

/// `max_bad_ratio` is judged on at least the first and about the second many of a task's latest records.
const RATIO_RECORDS_MIN: u64 = 100;
const RATIO_RECORDS_MAX: u64 = 10_000;

/// Why a record was not taken.
pub(super) enum Obstacle {
    NewFields(Vec<Field>),
    Registry(String),
    /// What came before it is published.
    Halt(String),
    /// Nothing more is published, since much of the open block is dead letters that should have been rows.
    Flood(String),
}

pub(super) struct Intake {
    pub builder: Builder,
    counts: BTreeMap<Partition, CountedSpan>,
    halt_on_bad: bool,
    max_bad_ratio: Option<f64>,
    recent: u64,
    recent_bad: u64,
}

impl Intake {
    pub fn new(builder: Builder, spec: &Spec) -> Self {
        let (halt_on_bad, max_bad_ratio) = (spec.table.on_bad_record == OnBadRecord::Halt, spec.table.max_bad_ratio);
        Self { builder, counts: BTreeMap::new(), halt_on_bad, max_bad_ratio, recent: 0, recent_bad: 0 }
    }

    /// Takes up to `most` from the front of a run of one partition, and returns how many, with what stopped it.
    pub fn take(&mut self, run: &[Message], most: usize) -> (usize, Option<Obstacle>) {
        let Some(first) = run.first() else { return (0, None) };
        let counts = self.counts.entry(first.partition).or_default();
        let (before, mut obstacle) = (*counts, None);
        for (index, message) in run.iter().enumerate().take(most) {
            if self.builder.has_batch() {
                break;
            }
            let place = || format!("partition {}, offset {}", message.partition, message.offset);
            match self.builder.push(message) {
                Fate::Row => counts.rows += 1,
                Fate::Tombstone => counts.tombstones += 1,
                Fate::Held(Hold::Bad(reason)) if !self.halt_on_bad => {
                    self.builder.reject(message, &reason);
                    counts.dead_letters += 1;
                }
                Fate::Held(hold) => {
                    obstacle = Some(match hold {
                        Hold::NewFields => Obstacle::NewFields(self.builder.infer(&run[index..])),
                        Hold::Registry(error) => Obstacle::Registry(error),
                        Hold::Bad(reason) => Obstacle::Halt(format!(
                            "the record at {} does not decode: {reason}; fix the spec, or set `on_bad_record = \"dead-letter\"`",
                            place()
                        )),
                        Hold::UnknownField(path) => Obstacle::Halt(format!(
                            "the record at {} has the new field `{path}`; declare it, or change `on_new_field`",
                            place()
                        )),
                    });
                    break;
                }
            }
        }
        let (taken, bad) = (counts.records() - before.records(), counts.dead_letters - before.dead_letters);
        (taken as usize, self.flood(taken, bad, first).or(obstacle))
    }

    fn flood(&mut self, taken: u64, bad: u64, near: &Message) -> Option<Obstacle> {
        let most = self.max_bad_ratio?;
        (self.recent, self.recent_bad) = (self.recent + taken, self.recent_bad + bad);
        let Self { recent, recent_bad, .. } = *self;
        if recent > RATIO_RECORDS_MAX {
            (self.recent, self.recent_bad) = (recent / 2, recent_bad / 2);
        }
        (recent >= RATIO_RECORDS_MIN && recent_bad as f64 > most * recent as f64).then(|| {
            Obstacle::Flood(format!(
                "{recent_bad} of the last {recent} records do not decode, near partition {}, offset {}, which is more than \
                 `max_bad_ratio = {most}`; `stoplog preview` shows why. Fix the spec, or raise the ratio",
                near.partition, near.offset
            ))
        })
    }

    /// Rows and offsets advance together, so the block's spans are exactly what it holds.
    pub fn seal(&mut self, start: &Offsets, end: &Offsets) -> Result<Block, String> {
        let counts = std::mem::take(&mut self.counts);
        let span = |(partition, start): (&Partition, &_)| {
            (
                *partition,
                CountedSpan {
                    start: *start,
                    end: end[partition],
                    ..counts.get(partition).copied().unwrap_or_default()
                },
            )
        };
        let files = self.builder.seal().map_err(|error| error.to_string())?;
        Ok(Block { spans: start.iter().map(span).collect(), ..files })
    }
}
