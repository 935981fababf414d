//! One supervisor's accounts: every offset from the start to the cursor is published, owed or a gap, once.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use stoplog_model::api::SupervisorStatus;
use stoplog_model::event::{Event, Flow, GapCause, Truncate};
use stoplog_model::reread::{Purpose, Recount};
use stoplog_model::segment::TablePartition;
use stoplog_model::{CountedSpan, Epoch, Offset, Offsets, Partition, Record, Seq};

use super::table::Row;
use super::truncates;
use crate::fake::{Content, is_filtered};
use crate::run::fail;
use crate::world::{count, require, world};

#[derive(Default)]
pub struct Ledger {
    name: String,
    /// The table directories' last part.
    directory: String,
    /// Its `_topic` there, if they are a fan-in's.
    topic: Option<String>,
    /// Its spec names several topics, which its children read.
    is_parent: bool,
    is_template: bool,
    /// Its spec has the filter of [`is_filtered`], and no key, which would make deletes of those records.
    has_filter: bool,
    /// Its rows are for [`super::fold`] to check.
    is_keyed: bool,
    /// The one that it has halted at.
    pub truncate: Option<Truncate>,
    /// The one that its table was emptied for, until the next epoch opens.
    accepted: Option<Truncate>,
    now: Standing,
    /// How it stood after each of its events.
    past: Vec<(Seq, Standing)>,
    owed: BTreeMap<Partition, Range<Offset>>,
    /// The offsets that each finished epoch went over, and the current one's start.
    epochs: Vec<(Offsets, Offsets)>,
    start: Offsets,
    gaps: Vec<(Epoch, Partition, Range<Offset>)>,
    /// Of the table partitions that it has published to, by layout.
    digests: BTreeMap<i32, BTreeSet<u64>>,
}

#[derive(Clone, Default, PartialEq)]
struct Standing {
    spec_version: u32,
    epoch: Epoch,
    cursor: Offsets,
    rows: u64,
}

impl Ledger {
    pub fn enter(&mut self, record: &Record) {
        let by_operator = record.actor == "anonymous";
        match &record.event {
            Event::SupervisorCreated { id, spec, .. } => {
                self.name = spec.name.clone();
                (self.directory, self.now.spec_version) = (format!("{}-{id}", spec.name), 1);
                self.is_parent = spec.source.topic.is_empty();
                self.is_template = self.is_parent && spec.table.identifier.is_some();
                self.has_filter = spec.table.filter.is_some() && !spec.is_keyed();
                self.is_keyed = spec.is_keyed();
            }
            Event::SpecChanged { .. } => self.now.spec_version += 1,
            Event::Halted { truncate, .. } => self.truncate = truncate.inspect(truncates::check_is_in_topic),
            Event::SupervisorResumed { .. } => self.truncate = None,
            Event::TableEmptied {} => {
                require!(by_operator && self.truncate.is_some(), "lost", "no one accepted a truncate of {}", self.name);
                self.accepted = self.truncate;
            }
            Event::EpochOpened { epoch, start, .. } => {
                if let Some(truncate) = self.accepted.take() {
                    truncates::check_start_after(&truncate, start);
                }
                require!(*epoch == self.now.epoch + 1, "cursor", "epoch {epoch} follows {}", self.now.epoch);
                require!(*epoch == 1 || by_operator, "cursor", "no operator asked for epoch {epoch}");
                require!(self.owed.is_empty(), "lost", "epoch {epoch} opens while {:?} is owed", self.owed);
                let topic = world().topic.get();
                let misses = start.iter().any(|(partition, start)| *start > topic.log(*partition).marks().low);
                require!(by_operator || !misses, "lost", "it starts at {start:?}, after the earliest records");
                let cursor = std::mem::replace(&mut self.now.cursor, start.clone());
                self.epochs.push((std::mem::replace(&mut self.start, start.clone()), cursor));
                self.now.epoch = *epoch;
            }
            Event::PartitionsAdded { start } => {
                for (partition, offset) in start {
                    let is_new = self.now.cursor.insert(*partition, *offset).is_none();
                    require!(is_new && *offset == 0, "lost", "partition {partition} is added at {offset}");
                }
                self.start.extend(start);
            }
            Event::Published { flow, spans, segments, .. } => {
                segments.iter().for_each(|segment| self.check_digest(segment.partition));
                for (partition, span) in spans {
                    self.advance(*flow, *partition, span.start..span.end);
                    self.check_counts(*partition, *span);
                    self.now.rows += if self.is_keyed { 0 } else { span.rows };
                }
            }
            Event::GapRecorded { flow, partition, start, end, cause, .. } => {
                let is_justified = match cause {
                    GapCause::Retention => *end <= world().topic.get().log(*partition).marks().low,
                    GapCause::Reset => by_operator,
                    GapCause::Lost => false,
                };
                require!(
                    is_justified,
                    "lost",
                    "Kafka has these records, and nobody gave them up: {}",
                    record.to_json()
                );
                self.advance(*flow, *partition, *start..*end);
                self.gaps.push((self.now.epoch, *partition, *start..*end));
            }
            Event::Skipped { spans } => {
                require!(self.owed.is_empty(), "lost", "it skips while {:?} is owed", self.owed);
                for (partition, span) in spans {
                    self.advance(Flow::Live, *partition, span.start..span.end);
                    self.owed.insert(*partition, span.start..span.end);
                }
            }
            Event::RereadFinished { purpose, replacement, .. } => {
                require!(replacement.gaps.is_empty(), "lost", "no one accepted the gaps {:?}", replacement.gaps);
                for recount in &replacement.recounts {
                    self.now.rows = self.now.rows + recount.now.rows - recount.was.rows;
                    if *purpose == Purpose::Deduplicate {
                        self.remove_doubles(recount);
                    }
                }
            }
            Event::FilesSearched { findings, .. } if !self.is_keyed => {
                let of_rows = findings.removals.iter().filter(|removal| removal.input.starts_with("tables/"));
                self.now.rows -= of_rows.map(|removal| removal.removed).sum::<u64>();
            }
            Event::BackfillCompleted {} => {
                require!(self.owed.is_empty(), "lost", "the backfill completes while {:?} is owed", self.owed);
            }
            _ => return,
        }
        self.past.push((record.seq, self.now.clone()));
    }

    /// A later epoch must have read each of the offsets. In their own epoch they then count as a gap.
    fn remove_doubles(&mut self, Recount { lane, was, .. }: &Recount) {
        let current = (self.start.clone(), self.now.cursor.clone());
        let later: Vec<_> = self.epochs.iter().chain([&current]).skip(lane.epoch as usize + 1).collect();
        let has_gone_over = |(start, cursor): &(Offsets, Offsets), offset| {
            start.get(&lane.partition).is_some_and(|start| (*start..cursor[&lane.partition]).contains(&offset))
        };
        let single = (was.start..was.end).find(|offset| !later.iter().any(|epoch| has_gone_over(epoch, *offset)));
        require!(single.is_none(), "lost", "offset {single:?} of {lane:?} is removed, and no later epoch has read it");
        self.gaps.push((lane.epoch, lane.partition, was.start..was.end));
    }

    pub fn table_of_fan_in(&self) -> Option<String> {
        (self.is_parent && !self.is_template).then(|| self.directory.clone())
    }

    pub fn feed(&mut self, table: String, topic: &str) {
        (self.directory, self.topic) = (table, Some(topic.into()));
    }

    fn advance(&mut self, flow: Flow, partition: Partition, span: Range<Offset>) {
        let stable = world().topic.get().log(partition).marks().stable;
        let (cursor, limit) = match flow {
            Flow::Live => (self.now.cursor.get_mut(&partition), stable),
            Flow::Backfill => self.owed.get_mut(&partition).map_or((None, 0), |owed| (Some(&mut owed.start), owed.end)),
        };
        let fits = cursor.as_deref() == Some(&span.start) && span.start < span.end && span.end <= limit;
        require!(
            fits,
            "cursor",
            "{flow} span {span:?} of partition {partition}: the cursor is {cursor:?}, the limit {limit}"
        );
        cursor.into_iter().for_each(|cursor| *cursor = span.end);
        self.owed.retain(|_, owed| !owed.is_empty());
    }

    /// `side` has two values. So a third digest is an unsalted one, which only format 1 may leave in the log.
    fn check_digest(&mut self, TablePartition { layout, digest, .. }: TablePartition) {
        let digests = self.digests.entry(layout).or_default();
        digests.insert(digest);
        let began_in_format_1 = world().profile.upgrade_after.is_some();
        require!(digests.len() <= 2 || began_in_format_1, "salt", "layout {layout} has the digests {digests:?}");
    }

    fn check_counts(&self, partition: Partition, span: CountedSpan) {
        let mut produced = CountedSpan { start: span.start, end: span.end, ..CountedSpan::default() };
        let files = world().files.get();
        for (offset, entry) in world().topic.get().log(partition).records(span.start..span.end) {
            match entry.content {
                content if files.erasures(&self.name).bars(partition, offset, content == Content::Garbage) => {
                    count("erased record read again");
                    produced.filtered += 1;
                }
                Content::Row(id) if self.has_filter && is_filtered(id) => produced.filtered += 1,
                Content::Row(_) => produced.rows += 1,
                Content::Garbage => produced.dead_letters += 1,
                Content::Truncate => fail("fold", format_args!("{span:?} of partition {partition} has a truncate")),
                _ if self.is_keyed => produced.rows += 1,
                _ => produced.tombstones += 1,
            }
        }
        require!(span == produced, "lost", "partition {partition} published {span:?}, and Kafka had {produced:?}");
    }

    /// Whether the status shows it as it stood at event `since`, or at some later one.
    pub fn has_stood_at(&self, status: &SupervisorStatus, since: Seq) -> bool {
        let SupervisorStatus { spec_version, epoch, rows, .. } = *status;
        let rows = if self.is_keyed { 0 } else { rows };
        let shown = Standing { spec_version, epoch, cursor: status.cursor.clone(), rows };
        let first = self.past.partition_point(|(seq, _)| *seq <= since).saturating_sub(1);
        self.past[first..].iter().any(|(_, standing)| *standing == shown)
    }

    pub fn arrears(&self) -> Option<String> {
        let high: Offsets = (0..).zip(world().topic.get().logs.iter().map(|log| log.marks().high)).collect();
        let (cursor, owed) = (&self.now.cursor, &self.owed);
        (*cursor != high || !owed.is_empty())
            .then(|| format!("the cursor is {cursor:?} of {high:?}, and {owed:?} is owed"))
    }

    fn is_in_gap(&self, epoch: Epoch, partition: Partition, offset: Offset) -> bool {
        self.gaps.iter().any(|gap| (gap.0, gap.1) == (epoch, partition) && gap.2.contains(&offset))
    }

    /// Each record that an epoch went over, outside its gaps, is in one of the two tables once.
    pub fn check_tables(&self) {
        if self.is_parent {
            return;
        }
        let (topic, mut rows, mut dead_letters) = (world().topic.get(), BTreeSet::new(), BTreeSet::new());
        let current = (self.start.clone(), self.now.cursor.clone());
        for (epoch, (start, cursor)) in (0..).zip(self.epochs.iter().chain([&current])) {
            for (&partition, start) in start {
                for (offset, entry) in topic.log(partition).records(*start..cursor[&partition]) {
                    let row = |id| Row { epoch, partition, offset, id };
                    match entry.content {
                        _ if self.is_in_gap(epoch, partition, offset) => {}
                        Content::Row(id) if self.has_filter && is_filtered(id) => {}
                        Content::Row(id) => drop(rows.insert(row(Some(id)))),
                        Content::Garbage => drop(dead_letters.insert(row(None))),
                        Content::Tombstone | Content::Truncate | Content::Hole => {}
                    }
                }
            }
        }
        let appended = (!self.is_keyed).then_some(("tables", rows));
        for (kind, mut expected) in appended.into_iter().chain([("dead-letters", dead_letters)]) {
            let table = format!("{kind}/{}", self.directory);
            let files = world().files.get();
            let (found, erasures) = (files.read_table(&table, self.topic.as_deref()), files.erasures(&self.name));
            expected.retain(|row| match row.id {
                Some(_) => !erasures.bars(row.partition, row.offset, false),
                // A discard is dropped if another writer has rewritten its file before the commit.
                None => !erasures.has_removed(row) || world().profile.has_other_writer(),
            });
            *world().tally.get().entry("row compared".into()).or_default() += found.len() as u64;
            for row in found {
                require!(expected.remove(&row), "duplicated", "{table} has {row:?} twice, or should not have it");
            }
            let may_lack =
                |letter: &Row| erasures.has_removed(letter) || erasures.bars(letter.partition, letter.offset, true);
            expected.retain(|row| row.id.is_some() || !may_lack(row));
            require!(expected.is_empty(), "lost", "{table} lacks {} rows from {:?}", expected.len(), expected.first());
        }
    }
}
