//! Follows an offset through the events: who read it, and which files may hold it now.

use std::collections::BTreeSet;

use stoplog_model::api::Fate;
use stoplog_model::event::{Event, Work};
use stoplog_model::reread::{Lane, Purpose, Replacement};
use stoplog_model::segment::{FileKind, Segment};
use stoplog_model::{Offsets, Record, Span, TaskId};

use super::Trail;

impl Trail {
    /// Takes the log's next event.
    pub fn follow(&mut self, record: Record) {
        let moves_rows = matches!(
            record.event,
            Event::Compacted { .. }
                | Event::FilesSearched { .. }
                | Event::RereadFinished { .. }
                | Event::DeadLettersRetried { .. }
                | Event::SegmentsExpired { .. }
        );
        if record.supervisor.as_ref() != Some(if moves_rows { &self.table_owner } else { &self.answer.supervisor }) {
            return;
        }
        let (partition, offset) = (self.answer.partition, self.answer.offset);
        match &record.event {
            Event::SupervisorCreated { id, .. } | Event::SupervisorUndeleted { id } => {
                self.is_ours = *id == self.supervisor
            }
            _ if !self.is_ours => {}
            Event::SpecChanged { .. } => self.spec_version += 1,
            Event::EpochOpened { epoch, topic_id, start, .. } => {
                self.epoch = *epoch;
                self.topic_ids.insert(*epoch, topic_id.clone());
                self.follow_start(start, &record);
            }
            Event::PartitionsAdded { start } => self.follow_start(start, &record),
            Event::GroupOpened { group, .. } => drop(self.groups.insert(*group, (self.spec_version, None))),
            Event::GroupClosed { group } => drop(self.groups.remove(group)),
            Event::EndOffsetsSet { group, offsets, .. } => {
                let is_below_end = offsets.get(&partition).is_some_and(|end| offset < *end);
                if let Some((_, given)) = self.groups.get_mut(group) {
                    // Of several ends in a row that lie past the offset, the first counts.
                    *given = if is_below_end { given.take().or_else(|| Some(record.clone())) } else { None };
                }
            }
            Event::Assigned { task, work: Work::Read { group, .. }, .. } => {
                drop(self.tasks.insert(*task, (*group, record.clone())))
            }
            Event::Stopped { task, .. } => drop(self.tasks.remove(task)),
            Event::Skipped { spans } => {
                if let Some(span) = spans.get(&partition).filter(|span| self.covers(**span)) {
                    self.set_fate(Fate::Owed, "it was skipped, and is owed to a backfill".into(), *span, &record);
                }
            }
            Event::GapRecorded { partition: theirs, start, end, cause, reason, .. } => {
                let span = Span { start: *start, end: *end };
                if *theirs == partition && self.covers(span) {
                    self.set_fate(Fate::Gap, format!("it lies in a gap ({cause}): {reason}"), span, &record);
                }
            }
            Event::Published { task, spans, segments, dead_letters, .. } => {
                if let Some(span) = spans.get(&partition).filter(|span| self.covers(span.span())) {
                    self.note_publisher(*task);
                    self.set_fate(Fate::NoRecord, String::new(), span.span(), &record);
                    // A keyed table's changes are not its rows.
                    let records = segments
                        .iter()
                        .chain(dead_letters)
                        .filter(|file| FileKind::of(&file.path) == FileKind::Records);
                    self.files = records.map(|segment| (segment.path.clone(), Vec::new())).collect();
                    self.counted = *span;
                }
            }
            Event::RereadFinished { purpose: Purpose::Repair, replacement, .. } => {
                self.follow_repair(replacement, &record)
            }
            Event::RereadFinished { purpose, replacement, .. } => self.follow_recount(*purpose, replacement, &record),
            Event::Compacted { merges, .. } => {
                merges.iter().for_each(|merge| self.replace(&merge.inputs, [&merge.output], &record))
            }
            Event::FilesSearched { findings, .. } => {
                for removal in &findings.removals {
                    self.replace(std::slice::from_ref(&removal.input), &removal.output, &record);
                }
            }
            Event::DeadLettersRetried { inputs, segments, dead_letters, filtered, .. } => {
                self.is_retry_filtered |= *filtered > 0 && inputs.iter().any(|path| self.files.contains_key(path));
                self.replace(inputs, segments.iter().chain(dead_letters), &record)
            }
            Event::SegmentsExpired { paths } if paths.iter().any(|path| self.files.contains_key(path)) => {
                self.replace(paths, [], &record);
                self.has_expired_files = true;
            }
            _ => {}
        }
    }

    fn covers(&self, span: Span) -> bool {
        self.epoch == self.answer.epoch && span.contains(self.answer.offset)
    }

    fn set_fate(&mut self, fate: Fate, summary: String, span: Span, record: &Record) {
        (self.answer.fate, self.answer.summary, self.answer.span) = (fate, summary, Some(span));
        self.answer.events.push(record.to_json());
    }

    fn follow_start(&mut self, start: &Offsets, record: &Record) {
        let before = Span { start: 0, end: start.get(&self.answer.partition).copied().unwrap_or(0) };
        if self.covers(before) {
            let summary = format!("it lies before the start of the epoch, offset {}", before.end);
            self.set_fate(Fate::BeforeStart, summary, before, record);
        }
    }

    fn lies_in(&self, lane: &Lane, span: Span) -> bool {
        (lane.epoch, lane.partition) == (self.answer.epoch, self.answer.partition)
            && self.topic.as_ref().is_none_or(|topic| *topic == lane.topic)
            && span.contains(self.answer.offset)
    }

    fn follow_repair(&mut self, replacement: &Replacement, record: &Record) {
        let may_have_held_it = replacement.removed.iter().any(|path| self.files.contains_key(path));
        if may_have_held_it && replacement.gaps.iter().any(|gap| self.lies_in(&gap.lane, gap.span)) {
            let summary = "it lies in a gap (lost): a damaged file held records there, which were not read again";
            self.taken_away = Some((Fate::Gap, summary.into()));
        }
        self.replace(&replacement.removed, replacement.segments.iter().chain(&replacement.dead_letters), record);
    }

    fn follow_recount(&mut self, purpose: Purpose, replacement: &Replacement, record: &Record) {
        for path in &replacement.removed {
            self.replace(std::slice::from_ref(path), replacement.remnants.get(path), record);
        }
        let mut recounts = replacement.recounts.iter();
        let Some(recount) = recounts.find(|recount| self.lies_in(&recount.lane, recount.now.span())) else { return };
        self.moves.insert(record.seq, record.clone());
        if purpose == Purpose::Deduplicate {
            let summary = "a later epoch read it again, and what this one had of it was removed as a double";
            self.taken_away = Some((Fate::Replaced, summary.into()));
            return;
        }
        let read = replacement.segments.iter().chain(&replacement.dead_letters);
        self.files.extend(read.map(|segment| (segment.path.clone(), vec![record.seq])));
        (self.counted, self.has_expired_files, self.taken_away) = (recount.now, false, None);
        self.answer.spec_version = Some(self.spec_version);
    }

    /// Adds the task that published it, with the events that gave that task the offset to read.
    fn note_publisher(&mut self, task: TaskId) {
        let Some((group, assigned)) = self.tasks.get(&task) else { return };
        let group = self.groups.get(group);
        let mut records: Vec<_> = group.and_then(|(_, given)| given.as_ref()).into_iter().chain([assigned]).collect();
        records.sort_by_key(|record| record.seq);
        self.answer.events.extend(records.into_iter().map(Record::to_json));
        (self.answer.task, self.answer.spec_version) = (Some(task), group.map(|(version, _)| *version));
        if let Event::Assigned { worker, .. } = &assigned.event {
            self.answer.worker = Some(worker.clone());
        }
    }

    fn replace<'a>(&mut self, inputs: &[String], outputs: impl IntoIterator<Item = &'a Segment>, record: &Record) {
        let gone: Vec<_> = inputs.iter().filter_map(|path| self.files.remove(path)).collect();
        if !gone.is_empty() {
            let history: BTreeSet<_> = gone.into_iter().flatten().chain([record.seq]).collect();
            self.files
                .extend(outputs.into_iter().map(|output| (output.path.clone(), history.iter().copied().collect())));
            self.moves.insert(record.seq, record.clone());
        }
    }
}
