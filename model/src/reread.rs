//! A reread: the job that replaces some of a table's records, to repair files, to reprocess offsets or to remove doubles.
//!
//! The leader works out its [`Plan`] from the whole log. The plan is in an event, so any worker can carry it out under
//! any leader.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::format::is_default;
use crate::schema::{Layout, Schema};
use crate::segment::{Segment, TableKind, TablePartition};
use crate::spec::StoredSpec;
use crate::text::words;
use crate::{CountedSpan, Epoch, Offset, Partition, Seq, Span};

words!(Purpose, "kebab-case", {
    /// Replaces damaged files by new ones with the same records.
    Repair,
    /// Replaces what some offsets gave by what they give under today's spec.
    Reprocess,
    /// Removes what a later epoch has read again.
    Deduplicate,
});

words!(
    /// What is wrong with a file.
    Damage, "kebab-case", { Missing, Altered }
);

impl Purpose {
    /// For a message, after "a" or "the".
    pub fn noun(self) -> &'static str {
        match self {
            Self::Repair => "repair",
            Self::Reprocess => "reprocessing",
            Self::Deduplicate => "removal of doubles",
        }
    }
}

/// One partition of a topic, in one epoch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Lane {
    pub topic: String,
    pub epoch: Epoch,
    pub partition: Partition,
}

/// Published offsets of one lane, with no gap between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Stretch {
    pub lane: Lane,
    pub span: Span,
}

impl fmt::Display for Stretch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "offsets {} of partition {} of {}", self.span, self.lane.partition, self.lane.topic)
    }
}

pub fn offsets_in(stretches: &[Stretch]) -> u64 {
    stretches.iter().map(|stretch| stretch.span.len()).sum()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub purpose: Purpose,
    /// Every offset that it is about, in order, and none twice.
    pub scope: Vec<Stretch>,
    /// The parts of `scope` that Kafka no longer has.
    pub gone: Vec<Stretch>,
    /// The parts of `scope` where a damaged file may have kept records through an earlier reread. They are not read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub left_over: Vec<Stretch>,
    /// The damaged files that it replaces.
    pub lost: Vec<String>,
    /// The files that stay as they are. What they hold is not written again, or is what an earlier epoch doubles.
    pub beside: Vec<String>,
    /// The files that may hold records of `scope`, and are written anew without those that it replaces.
    pub thinned: Vec<String>,
    pub passes: Vec<Pass>,
    /// What the passes' readings refer to, by position.
    pub specs: Vec<StoredSpec>,
    pub schemas: Vec<Schema>,
    /// The id that each topic must still have once it has been read.
    pub topic_ids: BTreeMap<String, String>,
    /// Whether records that cannot be read again may become gaps.
    pub accepts_loss: bool,
}

impl Plan {
    pub fn empty(purpose: Purpose) -> Self {
        Self {
            purpose,
            scope: Vec::new(),
            gone: Vec::new(),
            left_over: Vec::new(),
            lost: Vec::new(),
            beside: Vec::new(),
            thinned: Vec::new(),
            passes: Vec::new(),
            specs: Vec::new(),
            schemas: Vec::new(),
            topic_ids: BTreeMap::new(),
            accepts_loss: false,
        }
    }

    pub fn has_work(&self) -> bool {
        !self.lost.is_empty() || !self.scope.is_empty()
    }

    /// The files that the job reads.
    pub fn inputs(&self) -> impl Iterator<Item = &String> {
        self.beside.iter().chain(&self.thinned)
    }

    /// The position in `scope` of the stretch that has this offset.
    pub fn position_of(&self, lane: &Lane, offset: Offset) -> Option<usize> {
        let at = self.scope.partition_point(|stretch| (&stretch.lane, stretch.span.end) <= (lane, offset));
        self.scope.get(at).filter(|stretch| stretch.lane == *lane && stretch.span.contains(offset)).map(|_| at)
    }
}

/// Offsets that are read from Kafka, and all decoded in one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pass {
    pub stretches: Vec<Stretch>,
    /// How they were first decoded, and then how each retry decoded their dead letters. Empty for today's spec.
    pub readings: Vec<Reading>,
    pub output: Output,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reading {
    pub spec: usize,
    pub schema: usize,
}

/// What a pass writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Output {
    /// The rows that fall in the table partitions of the lost files that have this layout.
    LostRows {
        layout: i32,
    },
    LostDeadLetters,
    Everything,
}

/// What a reread does to a table's files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub removed: Vec<String>,
    /// What is left of each thinned file that keeps some records, by that file's path.
    pub remnants: BTreeMap<String, Segment>,
    /// What was read from Kafka.
    pub segments: Vec<Segment>,
    pub dead_letters: Vec<Segment>,
    /// One for each stretch of the plan's scope, unless it is a repair.
    pub recounts: Vec<Recount>,
    /// Where the records lie that a repair could not read again.
    pub gaps: Vec<Stretch>,
    /// A table partition may have both a salted digest and an unsalted one. If a repair replaces files of both, this has
    /// the salted one for each of the others, by its path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub joined: BTreeMap<String, TablePartition>,
}

impl Replacement {
    pub fn removed_from(&self, kind: TableKind) -> Vec<String> {
        self.removed.iter().filter(|path| TableKind::of(path) == kind).cloned().collect()
    }

    pub fn read_for(&self, kind: TableKind) -> &[Segment] {
        match kind {
            TableKind::Rows => &self.segments,
            TableKind::DeadLetters => &self.dead_letters,
        }
    }

    pub fn added_to(&self, kind: TableKind) -> Vec<Segment> {
        let remnants = self.remnants.iter().filter(|(path, _)| TableKind::of(path) == kind);
        remnants.map(|(_, remnant)| remnant).chain(self.read_for(kind)).cloned().collect()
    }
}

/// What left the files of one stretch, and what came in its place. Both have the stretch's offsets.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recount {
    pub lane: Lane,
    /// It counts only rows and dead letters.
    pub was: CountedSpan,
    pub now: CountedSpan,
}

/// A plan as a worker gets it, with its files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rereading {
    pub plan: std::sync::Arc<Plan>,
    pub lost: Vec<Segment>,
    pub beside: Vec<Segment>,
    pub thinned: Vec<Segment>,
    /// Every layout that the table has had, by id.
    pub layouts: Vec<Layout>,
}

/// What a job tells the leader about damage, or about its reread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RereadAsk {
    /// Any job may find this of a file that it needs.
    Damaged {
        path: String,
        damage: Damage,
    },
    Finished(Replacement),
    /// No further try would do better, for this reason.
    Impossible(String),
}

#[derive(Clone, Debug)]
pub enum RereadCommand {
    /// What the leader found when it read these files.
    NoteChecked { damaged: BTreeMap<String, Damage>, intact: Vec<String> },
    /// The plan follows from the events up to `as_of`.
    Request { plan: Box<Plan>, as_of: Seq },
}
