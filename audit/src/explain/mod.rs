//! What became of one Kafka offset. The log says which files may hold it, and the files say which one does.

mod follow;
mod indexed;
mod locate;

use std::collections::BTreeMap;

use stoplog_model::api::{Explanation, Fate};
use stoplog_model::state::Supervisor;
use stoplog_model::{Code, CountedSpan, Epoch, GroupId, Offset, Partition, Record, Refusal, Seq, TaskId};

pub const FILTERED: &str = "it was filtered: `where` kept no row of it, or `split` found none";

/// Follows one offset through a supervisor's events.
pub struct Trail {
    answer: Explanation,
    supervisor: u64,
    /// The supervisor that has its table, and its topic if others feed that table too.
    table_owner: String,
    topic: Option<String>,
    /// Whether the events are now those of this supervisor, rather than of an earlier one of its name.
    is_ours: bool,
    epoch: Epoch,
    /// The topic that each epoch has read.
    topic_ids: BTreeMap<Epoch, String>,
    spec_version: u32,
    /// Each open group's spec version, and the event that gave it the offset to read.
    groups: BTreeMap<GroupId, (u32, Option<Record>)>,
    /// Each unfinished task's group, and the event that assigned it.
    tasks: BTreeMap<TaskId, (GroupId, Record)>,
    /// The files that may hold it, each with the events that led there.
    files: BTreeMap<String, Vec<Seq>>,
    /// Those events.
    moves: BTreeMap<Seq, Record>,
    /// `retain` has dropped files that may have held it.
    has_expired_files: bool,
    /// The span that published it.
    counted: CountedSpan,
    /// A retry has filtered some dead letters of files that may have held it.
    is_retry_filtered: bool,
    /// Its fate if no file holds it, since a reread has taken records of its span away.
    taken_away: Option<(Fate, String)>,
}

impl Trail {
    pub fn new(supervisor: &Supervisor, epoch: Epoch, partition: Partition, offset: Offset) -> Result<Self, Refusal> {
        let name = supervisor.name();
        if offset < 0 || !(1..=supervisor.source.epoch).contains(&epoch) {
            return Err(Code::NotFound.because(format!(
                "{name} has no offset {offset} in epoch {epoch}; it has had {} epochs",
                supervisor.source.epoch
            )));
        }
        if epoch == supervisor.source.epoch && !supervisor.source.cursor.contains_key(&partition) {
            return Err(Code::ForeignPartition.because(format!("{name} has no partition {partition}")));
        }
        let answer = Explanation {
            supervisor: name.into(),
            epoch,
            partition,
            offset,
            fate: Fate::NotYetRead,
            summary: "the cursor has not passed it in this epoch".into(),
            file: None,
            span: None,
            task: None,
            worker: None,
            spec_version: None,
            events: Vec::new(),
            by: None,
        };
        Ok(Self {
            answer,
            supervisor: supervisor.id,
            table_owner: supervisor.table_owner().into(),
            topic: supervisor.fan_in().map(|_| supervisor.spec.source.topic.clone()),
            is_ours: false,
            epoch: 0,
            topic_ids: BTreeMap::new(),
            spec_version: 1,
            groups: BTreeMap::new(),
            tasks: BTreeMap::new(),
            files: BTreeMap::new(),
            moves: BTreeMap::new(),
            has_expired_files: false,
            counted: CountedSpan::default(),
            is_retry_filtered: false,
            taken_away: None,
        })
    }

    /// The epoch before, if the offset lies before this one's start and that read the same topic.
    pub fn earlier_epoch(&self) -> Option<Epoch> {
        let epoch = self.answer.epoch;
        let is_same_topic = self.topic_ids.get(&(epoch - 1)).is_some_and(|id| Some(id) == self.topic_ids.get(&epoch));
        (self.answer.fate == Fate::BeforeStart && is_same_topic).then(|| epoch - 1)
    }

    /// Whether a record that Kafka has at the offset now, and no file holds, is one that was filtered.
    pub fn may_be_filtered(&self) -> bool {
        self.has_filtered() && self.topic_ids.get(&self.answer.epoch) == self.topic_ids.get(&self.epoch)
    }

    fn has_filtered(&self) -> bool {
        self.counted.filtered > 0 || self.is_retry_filtered
    }
}
