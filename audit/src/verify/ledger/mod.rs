//! One supervisor's spans and files, worked out from the events a second time. It shares no code with `evolve`, so that
//! a mistake there shows here.

mod files;
mod lanes;

use std::collections::BTreeMap;

use stoplog_model::event::{Event, Flow};
use stoplog_model::segment::TableKind;
use stoplog_model::spec::StoredSpec;
use stoplog_model::state::Supervisor;
use stoplog_model::wording::{count, counted};
use stoplog_model::{Content, CountedSpan, Epoch, Offset, Offsets, Partition, Seq, Span};

pub use self::files::{File, rows_in};
pub use self::lanes::{Lane, LaneId, Run};
use super::erasures::Erasures;
use super::outside::Shared;
use super::readings::Readings;
use super::recount::Absences;

pub struct Ledger {
    epoch: Epoch,
    cursor: Offsets,
    owed: BTreeMap<Partition, Span>,
    gap_offsets: u64,
    pub topic_ids: BTreeMap<Epoch, String>,
    pub lanes: BTreeMap<LaneId, Lane>,
    /// The current files of both tables, by path.
    pub files: BTreeMap<String, File>,
    pub readings: Readings,
    /// Rows that `retain` dropped.
    pub expired_rows: u64,
    /// The last events that dropped rows, and that turned dead letters into rows.
    pub last_expiry: Seq,
    pub last_retry: Seq,
    /// The last event that left files to other writers.
    pub last_release: Seq,
    pub shared: Shared,
    pub absences: Absences,
    pub erasures: Erasures,
    /// Its blocks hold changes, and only a resolver's files are of rows.
    is_keyed: bool,
    /// Dead letters that a retry filtered.
    pub retry_filtered: u64,
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(problem()) }
}

impl Ledger {
    pub fn new(spec: &StoredSpec) -> Self {
        Self {
            epoch: 0,
            cursor: Offsets::new(),
            owed: BTreeMap::new(),
            gap_offsets: 0,
            topic_ids: BTreeMap::new(),
            lanes: BTreeMap::new(),
            files: BTreeMap::new(),
            readings: Readings::new(spec),
            expired_rows: 0,
            last_expiry: 0,
            last_retry: 0,
            last_release: 0,
            shared: Shared::default(),
            absences: Absences::default(),
            erasures: Erasures::default(),
            is_keyed: spec.is_keyed(),
            retry_filtered: 0,
        }
    }

    /// `spec_version` is that of the event's task, if it has one.
    pub fn enter(&mut self, record: &Content, spec_version: Option<u32>) -> Result<(), String> {
        let seq = record.seq;
        match &record.event {
            Event::SpecChanged { spec, .. } => self.readings.add_spec(spec),
            Event::SchemaChanged { schema, .. } => self.readings.add_schema(schema),
            Event::EpochOpened { epoch, topic_id, start, .. } => {
                require(*epoch == self.epoch + 1, || format!("epoch {epoch} follows epoch {}", self.epoch))?;
                self.require_nothing_owed()?;
                (self.epoch, self.cursor) = (*epoch, start.clone());
                self.topic_ids.insert(*epoch, topic_id.clone());
            }
            Event::PartitionsAdded { start } => {
                for (partition, offset) in start {
                    let known = self.cursor.insert(*partition, *offset).is_some();
                    require(!known, || format!("partition {partition} has a cursor already"))?;
                }
            }
            Event::GapRecorded { flow, partition, start, end, .. } => {
                let span = Span { start: *start, end: *end };
                self.move_cursor(*flow, *partition, span)?;
                self.gap_offsets = self.gap_offsets.saturating_add(span.len());
            }
            Event::Skipped { spans } => {
                self.require_nothing_owed()?;
                spans.iter().try_for_each(|(partition, span)| self.move_cursor(Flow::Live, *partition, *span))?;
                self.owed = spans.clone();
            }
            Event::BackfillCompleted {} => self.require_nothing_owed()?,
            Event::Published { flow, spans, segments, dead_letters, .. } => {
                let reading = self.readings.of(spec_version);
                for (partition, counted) in spans {
                    self.add_run(*flow, *partition, Run { counted: *counted, events: (seq, seq), reading })?;
                }
                let sum = |count: fn(&CountedSpan) -> u64| spans.values().map(count).map(u128::from).sum();
                if !self.is_keyed {
                    self.add_files(TableKind::Rows, segments, sum(|span| span.rows), seq)?;
                }
                self.add_files(TableKind::DeadLetters, dead_letters, sum(|span| span.dead_letters), seq)?;
            }
            Event::Compacted { table, merges, .. } => {
                for merge in merges {
                    let rows = self.remove_files(*table, &merge.inputs, seq)?;
                    self.add_files(*table, std::slice::from_ref(&merge.output), rows, seq)?;
                }
            }
            Event::DeadLettersRetried { inputs, segments, dead_letters, filtered, extra_rows, .. } => {
                let retried = self.remove_files(TableKind::DeadLetters, inputs, seq)?.checked_sub((*filtered).into());
                let retried = retried.ok_or("it filters more dead letters than it retried")?;
                let repaired = rows_in(segments).saturating_sub((*extra_rows).into()).min(retried);
                self.retry_filtered = self.retry_filtered.saturating_add(*filtered);
                self.add_files(TableKind::Rows, segments, repaired + u128::from(*extra_rows), seq)?;
                self.add_files(TableKind::DeadLetters, dead_letters, retried - repaired, seq)?;
                self.readings.add_retry(spec_version);
                self.last_retry = seq;
            }
            Event::SegmentsExpired { paths } => {
                let rows = self.remove_files(TableKind::Rows, paths, seq)?;
                self.expired_rows = self.expired_rows.saturating_add(rows.try_into().unwrap_or(u64::MAX));
                self.last_expiry = seq;
            }
            Event::FilesSearched { findings, .. } => {
                findings.removals.iter().try_for_each(|removal| self.remove_matches(removal, seq))?;
            }
            Event::Resolved { resolution, .. } => self.resolve(resolution, seq)?,
            Event::TableEmptied {} => {
                let paths = self.paths_in(TableKind::Rows);
                self.remove_files(TableKind::Rows, &paths, seq)?;
            }
            Event::TableAttached { table, home, .. } => self.attach(*table, &home.uuid, seq),
            Event::FilesReleased { paths, unused, .. } => self.release_files(&[&paths[..], unused].concat(), seq),
            Event::FilesCondemned { paths, .. } => {
                for path in paths {
                    require(!self.files.contains_key(path), || format!("{path} is in use"))?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes in one published span.
    fn add_run(&mut self, flow: Flow, partition: Partition, run: Run) -> Result<(), String> {
        let (counted, span) = (run.counted, run.counted.span());
        self.move_cursor(flow, partition, span)?;
        require(counted.records() <= span.len(), || {
            format!("partition {partition} counts more records than {span} has offsets")
        })?;
        require(counted.extra_rows < counted.rows.max(1), || {
            format!("partition {partition} counts extra rows that no record of {span} gave")
        })?;
        self.lanes.entry((self.epoch, partition)).or_default().add(run);
        Ok(())
    }

    /// Whether some of the records that were published by event `seq` may rightly be in none of its files.
    pub fn may_lack_records_of(&self, seq: Seq) -> bool {
        self.is_keyed || self.last_release > seq
    }

    /// The last event after which Stoplog's own files lack some rows.
    pub fn last_removal(&self) -> Seq {
        self.last_expiry.max(self.last_release)
    }

    /// Moves a cursor over `span`, which must start exactly there.
    fn move_cursor(&mut self, flow: Flow, partition: Partition, span: Span) -> Result<(), String> {
        let found = match flow {
            Flow::Live => self.cursor.get_mut(&partition).map(|cursor| (cursor, Offset::MAX)),
            Flow::Backfill => self.owed.get_mut(&partition).map(|owed| (&mut owed.start, owed.end)),
        };
        let (cursor, limit) = found.ok_or_else(|| format!("partition {partition} has no {flow} cursor"))?;
        let flaw = |start, end, how| format!("offsets {start}..{end} of partition {partition} are {how}");
        require(0 <= span.start && span.start <= span.end, || flaw(span.start, span.end, "not a span"))?;
        require(span.start <= *cursor, || flaw(*cursor, span.start, "passed over"))?;
        require(span.start >= *cursor, || flaw(span.start, span.end.min(*cursor), "accounted for twice"))?;
        require(span.end <= limit, || flaw(limit, span.end, "backfilled, but were not owed"))?;
        *cursor = span.end;
        Ok(())
    }

    fn still_owed(&self) -> impl Iterator<Item = (Partition, Span)> {
        self.owed.iter().map(|(partition, span)| (*partition, *span)).filter(|(_, span)| !span.is_empty())
    }

    fn require_nothing_owed(&self) -> Result<(), String> {
        let problem = |(partition, span)| Err(format!("offsets {span} of partition {partition} are still owed"));
        self.still_owed().next().map_or(Ok(()), problem)
    }

    pub fn has_published(&self, lane: LaneId, offset: Offset) -> bool {
        self.lanes.get(&lane).is_some_and(|lane| lane.find(offset).is_some())
    }

    pub fn agrees_with(&self, supervisor: &Supervisor) -> Result<(), String> {
        let differs = |what: &str| format!("the state's {what} do not follow from the events");
        require((self.epoch, &self.cursor) == (supervisor.source.epoch, &supervisor.source.cursor), || {
            differs("cursors")
        })?;
        require(self.still_owed().eq(supervisor.source.owed()), || differs("owed spans"))?;
        let listed = |table| self.files.iter().filter(move |(_, file)| file.table == table).map(|(path, _)| path);
        let same_files = |table| listed(table).eq(supervisor.table.files(table).segments.keys());
        require(TableKind::ALL.into_iter().all(same_files), || differs("files"))
    }

    pub fn describe(&self) -> String {
        let published = self.lanes.values().flat_map(|lane| &lane.runs).map(|run| run.counted.span().len()).sum();
        format!(
            "the spans tile {} in {}: {} published, {} owed, {} in gaps",
            counted(self.cursor.len() as u64, "partition"),
            counted(self.epoch.into(), "epoch"),
            counted(published, "offset"),
            count(self.still_owed().map(|(_, span)| span.len()).sum()),
            count(self.gap_offsets),
        )
    }
}
