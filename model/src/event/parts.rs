//! The types that events are made of, where no other module has them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::segment::{Segment, TableKind};
use crate::text::words;
use crate::{GroupId, Offset, Partition, Seq, Time};

/// How many values went to `_rescued`, by the column that they did not fit.
pub type Rescued = BTreeMap<String, u64>;

/// Where a record is that says that its source table was truncated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Truncate {
    pub partition: Partition,
    pub offset: Offset,
    pub timestamp: Option<Time>,
}

words!(Departure, "kebab-case", { Exited, Lost });
words!(
    /// Which cursors a group reads from: the supervisor's, or those of the spans that are owed.
    Flow, "kebab-case", { Live, Backfill }
);
words!(HaltCause, "kebab-case", { DataLoss, TopicRecreated, BadData, Truncated });
words!(GapCause, "kebab-case", { Retention, Reset, Lost });
words!(PauseReason, "kebab-case", { AfterRead, Operator, Hold });
words!(Outcome, "SCREAMING_SNAKE_CASE", { Succeeded, Stopped, Lost, Failed });
words!(Breaker, "kebab-case", { Pause, OneAtATime, SegmentCount, Concurrency, Retention });
words!(
    /// What a group does once it has published up to its furthest end.
    AtEnd, "kebab-case", {
        /// It pauses until the leader's next ends.
        Pause,
        /// It is behind, so the leader cuts the next ends as soon as there is room for them.
        Continue,
        /// It pauses until an operator acts.
        Hold,
        Finish,
    }
);

/// What a task is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Work {
    Read {
        group: GroupId,
        flow: Flow,
    },
    /// Each list of paths becomes one file.
    Compact {
        table: TableKind,
        inputs: Vec<Vec<String>>,
    },
    /// Searches these files for what an erase or a discard removes.
    Erase {
        erase: Seq,
        inputs: Vec<String>,
        /// No other file is left to search.
        is_last: bool,
        /// An erase of rows is unfinished, so what the job removes stays out when Kafka is read again.
        is_final: bool,
    },
    /// Carries out its table's plan of a reread.
    Reread {},
    /// Decodes these dead-letter segments again.
    Retry {
        inputs: Vec<String>,
    },
    /// Applies to a keyed table the changes that events up to `through` published.
    Resolve {
        through: Seq,
        /// Files of deleted keys to merge into its new one.
        merged: Vec<String>,
        /// Those that it is to do without.
        expired: Vec<String>,
    },
}

/// What some changes do to a keyed table's files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resolution {
    /// The new rows.
    pub segments: Vec<Segment>,
    /// For each file that has lost rows, all of its position deletes so far.
    pub deletes: BTreeMap<String, Segment>,
    /// The files that have lost their last rows.
    pub emptied: Vec<String>,
    pub deleted_keys: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Merge {
    pub inputs: Vec<String>,
    pub output: Segment,
}
