//! Follows a table through the log, to learn which offsets each of its files may hold, and how they were decoded.
//!
//! The log does not say which of a block's files has which record. So a file's *origins* are all the spans of the
//! blocks that it descends from, and a job narrows them down by table partition and by what the other files hold.

mod kept;
mod plans;
mod spans;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use stoplog_model::event::{Event, HaltCause, Work};
use stoplog_model::reread::{Lane, Purpose, Reading, Recount, Replacement};
use stoplog_model::schema::Schema;
use stoplog_model::segment::{FileKind, Segment, TableKind, TablePartition};
use stoplog_model::spec::StoredSpec;
use stoplog_model::{CountedSpan, Epoch, GroupId, Head, Offset, Offsets, Partition, Record, Span, TaskId, Time};

pub use self::plans::{Looks, Repair};
use self::spans::Spans;

/// Offsets by the way that they were decoded: the reading that published them, and then that of each retry.
type Origins = BTreeMap<Vec<Reading>, Spans>;

/// In [`Origins`], the offsets that a reread has taken out of a file. A reprocessing leaves the rows of the records that
/// Kafka no longer had, so the file may still hold some. They cannot be read again.
const LEFT_OVER: &[Reading] = &[];

#[derive(Clone)]
struct File {
    partition: TablePartition,
    /// The files of one block share them.
    origins: Arc<Origins>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Source {
    topic: String,
    epoch: Epoch,
    topic_id: String,
    /// Kafka has cut its log, and no reset has yet said where.
    is_truncated: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Lineage {
    /// The last event that it has followed.
    last: Head,
    /// The id of the supervisor that has the table.
    owner: u64,
    /// That supervisor and its children, by id.
    sources: BTreeMap<u64, Source>,
    /// The id that each name now stands for, if that is one of theirs.
    ids: BTreeMap<String, u64>,
    /// Each of the owner's specs, with the schema that its tasks are taken to decode with.
    specs: Vec<(StoredSpec, usize)>,
    /// When the latest was applied.
    #[serde(default)]
    spec_time: Time,
    schemas: Vec<Schema>,
    /// The spec of each open group and each unfinished task.
    groups: BTreeMap<GroupId, usize>,
    tasks: BTreeMap<TaskId, usize>,
    /// The current files of records, and those that were left to other writers.
    #[serde(with = "kept::by_origins")]
    files: BTreeMap<String, File>,
    /// What has been published, less the doubles that were removed.
    published: Spans,
    /// Where Kafka has had other records since, in a topic that was truncated or made again.
    overwritten: Spans,
    /// The UUID of each table in an outside catalog.
    uuids: BTreeMap<TableKind, String>,
}

impl Lineage {
    /// Of the table of the supervisor with this id, before the first event.
    pub fn new(owner: u64) -> Self {
        Self { owner, schemas: vec![Schema::default()], ..Self::default() }
    }

    fn follow(&mut self, record: &Record) {
        self.last = record.head();
        let Some(name) = &record.supervisor else { return };
        self.follow_names(name, &record.event);
        let id = record.event.deleted_supervisor().or_else(|| self.ids.get(name).copied());
        if let Some(id) = id.filter(|id| self.sources.contains_key(id)) {
            self.follow_readings(id, record);
            self.follow_source(id, &record.event);
            self.follow_files(id, &record.event);
        }
    }

    fn follow_names(&mut self, name: &str, event: &Event) {
        if let Event::SupervisorCreated { id, parent, .. } = event {
            let parent = parent.as_ref().and_then(|parent| self.ids.get(parent));
            if *id == self.owner || parent == Some(&self.owner) {
                self.sources.insert(*id, Source::default());
            }
        }
        if let Event::SupervisorCreated { id, .. } | Event::SupervisorUndeleted { id } = event {
            self.ids.remove(name);
            self.ids.extend(self.sources.contains_key(id).then(|| (name.into(), *id)));
        }
    }

    /// A fan-in's children have its spec, but for the topic.
    fn follow_readings(&mut self, id: u64, record: &Record) {
        let (spec, schema) = (self.specs.len().saturating_sub(1), self.schemas.len() - 1);
        match &record.event {
            Event::SupervisorCreated { spec, .. } | Event::SpecChanged { spec, .. } if id == self.owner => {
                self.specs.push((spec.clone(), schema));
                self.spec_time = record.time;
            }
            Event::SchemaChanged { schema: changed, .. } => {
                self.schemas.push(changed.clone());
                // What earlier specs' tasks hold is from before a change that comes with a spec. But they may have
                // proposed any later one.
                let first = if record.time == self.spec_time { spec } else { 0 };
                self.specs[first..].iter_mut().for_each(|(_, decoded_with)| *decoded_with = schema + 1);
            }
            Event::GroupOpened { group, .. } => drop(self.groups.insert(*group, spec)),
            Event::GroupClosed { group } => drop(self.groups.remove(group)),
            Event::Assigned { task, work: Work::Read { group, .. }, .. } => {
                self.tasks.extend(self.groups.get(group).map(|spec| (*task, *spec)));
            }
            Event::Assigned { task, .. } => drop(self.tasks.insert(*task, spec)),
            Event::Stopped { task, .. } => drop(self.tasks.remove(task)),
            _ => {}
        }
    }

    fn reading_of(&self, task: TaskId) -> Reading {
        let spec = self.tasks.get(&task).copied().unwrap_or(self.specs.len() - 1);
        Reading { spec, schema: self.specs[spec].1 }
    }

    fn follow_source(&mut self, id: u64, event: &Event) {
        match event {
            // A mistyped topic may be corrected until the first epoch opens.
            Event::SupervisorCreated { spec, .. } | Event::SpecChanged { spec, .. } => {
                self.sources.entry(id).or_default().topic.clone_from(&spec.source.topic);
            }
            Event::Halted { cause: HaltCause::Truncated, .. } => {
                self.sources.entry(id).or_default().is_truncated = true;
            }
            Event::EpochOpened { epoch, topic_id, start, .. } => self.open_epoch(id, *epoch, topic_id, start),
            _ => {}
        }
    }

    fn open_epoch(&mut self, id: u64, epoch: Epoch, topic_id: &str, start: &Offsets) {
        let source = self.sources.entry(id).or_default();
        // Without topic ids, any new epoch may be that of a new topic.
        let is_new_topic = topic_id.is_empty() || topic_id != source.topic_id;
        let overwritten = self.published.clipped(|lane| match () {
            () if lane.topic != source.topic => None,
            () if is_new_topic => Some(Span { start: 0, end: Offset::MAX }),
            () if source.is_truncated => Some(Span { start: *start.get(&lane.partition)?, end: Offset::MAX }),
            () => None,
        });
        self.overwritten.add_all(&overwritten);
        (source.epoch, source.topic_id, source.is_truncated) = (epoch, topic_id.into(), false);
    }

    fn follow_files(&mut self, id: u64, event: &Event) {
        match event {
            Event::Published { task, spans, segments, dead_letters, .. } => {
                let readings = vec![self.reading_of(*task)];
                self.published.add_all(&self.spans_of(id, spans, |_| true));
                self.add(segments, [(readings.clone(), self.spans_of(id, spans, |span| span.rows > 0))].into());
                self.add(dead_letters, [(readings, self.spans_of(id, spans, |span| span.dead_letters > 0))].into());
            }
            Event::Compacted { merges, .. } => {
                for merge in merges {
                    let origins = self.remove(&merge.inputs);
                    self.add([&merge.output], origins);
                }
            }
            Event::DeadLettersRetried { task, inputs, segments, dead_letters, .. } => {
                let (retry, mut origins) = (self.reading_of(*task), Origins::new());
                for (mut readings, spans) in self.remove(inputs) {
                    if readings != LEFT_OVER {
                        readings.push(retry);
                    }
                    readings.dedup();
                    origins.entry(readings).or_default().add_all(&spans);
                }
                self.add(segments.iter().chain(dead_letters), origins);
            }
            Event::RereadFinished { purpose: Purpose::Repair, replacement, .. } => self.repair(replacement),
            Event::RereadFinished { task, purpose, replacement } => self.recount(*task, *purpose, replacement),
            Event::FilesSearched { findings, .. } => {
                for removal in &findings.removals {
                    let origins = self.remove(std::slice::from_ref(&removal.input));
                    self.add(&removal.output, origins);
                }
            }
            Event::SegmentsExpired { paths } => drop(self.remove(paths)),
            // They were removed before their commit, so no other writer has their records.
            Event::FilesReleased { paths, unused, .. } if paths.is_empty() => drop(self.remove(unused)),
            Event::TableAttached { table, home, .. } => self.attach(*table, &home.uuid),
            _ => {}
        }
    }

    fn spans_of(
        &self,
        id: u64,
        spans: &BTreeMap<Partition, CountedSpan>,
        is_wanted: fn(&CountedSpan) -> bool,
    ) -> Spans {
        let (source, mut wanted) = (&self.sources[&id], Spans::default());
        for (partition, span) in spans.iter().filter(|(_, span)| is_wanted(span)) {
            wanted.add(&Lane { topic: source.topic.clone(), epoch: source.epoch, partition: *partition }, span.span());
        }
        wanted
    }

    fn add<'a>(&mut self, segments: impl IntoIterator<Item = &'a Segment>, origins: Origins) {
        let origins = Arc::new(origins);
        for segment in segments.into_iter().filter(|segment| FileKind::of(&segment.path) == FileKind::Records) {
            self.files.insert(segment.path.clone(), File { partition: segment.partition, origins: origins.clone() });
        }
    }

    /// Returns the origins of them all.
    fn remove(&mut self, paths: &[String]) -> Origins {
        let mut all = Origins::new();
        for file in paths.iter().filter_map(|path| self.files.remove(path)) {
            file.add_origins_to(&mut all);
        }
        all
    }

    /// A new file comes from the lost ones of its table partition.
    fn repair(&mut self, replacement: &Replacement) {
        let mut lost = BTreeMap::<_, Origins>::new();
        for path in &replacement.removed {
            if let Some(file) = self.files.remove(path) {
                let partition = replacement.joined.get(path).unwrap_or(&file.partition);
                file.add_origins_to(lost.entry((TableKind::of(path), *partition)).or_default());
            }
        }
        for ((kind, partition), origins) in lost {
            self.add(replacement.read_for(kind).iter().filter(|segment| segment.partition == partition), origins);
        }
    }

    /// From here on, earlier files hold only what is left over of the recounted offsets.
    fn recount(&mut self, task: TaskId, purpose: Purpose, replacement: &Replacement) {
        let (mut scope, mut cleared) = (Spans::default(), Spans::default());
        for Recount { lane, was, now } in &replacement.recounts {
            scope.add(lane, now.span());
            // Nothing is left over where every offset had a record that was removed or read again.
            if was.records().max(now.records()) == now.span().len() {
                cleared.add(lane, now.span());
            }
        }
        for path in &replacement.removed {
            let origins = self.remove(std::slice::from_ref(path));
            self.add(replacement.remnants.get(path), origins);
        }
        for file in self.files.values_mut().filter(|file| file.may_hold(&scope)) {
            file.leave_over(&scope, &cleared);
        }
        if purpose == Purpose::Deduplicate {
            self.published = self.published.without(&scope);
        }
        let origins = [(vec![self.reading_of(task)], scope)].into();
        self.add(replacement.segments.iter().chain(&replacement.dead_letters), origins);
    }

    /// Another table has none of the files of the one before.
    fn attach(&mut self, kind: TableKind, uuid: &str) {
        if self.uuids.insert(kind, uuid.into()).is_some_and(|former| former != uuid) {
            self.files.retain(|path, _| TableKind::of(path) != kind);
        }
    }
}

impl File {
    fn may_hold(&self, offsets: &Spans) -> bool {
        self.origins.values().any(|spans| spans.overlaps(offsets))
    }

    /// `cleared` is the part of `offsets` of which it has kept nothing.
    fn leave_over(&mut self, offsets: &Spans, cleared: &Spans) {
        let mut origins = Origins::new();
        for (readings, spans) in self.origins.iter() {
            let rest = spans.without(offsets);
            let left_over = spans.without(&rest).without(cleared);
            origins.entry(LEFT_OVER.into()).or_default().add_all(&left_over);
            origins.entry(readings.clone()).or_default().add_all(&rest);
        }
        origins.retain(|_, spans| !spans.is_empty());
        self.origins = Arc::new(origins);
    }

    fn add_origins_to(&self, all: &mut Origins) {
        for (readings, spans) in self.origins.iter() {
            all.entry(readings.clone()).or_default().add_all(spans);
        }
    }
}
