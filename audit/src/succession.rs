//! What became of a record in a keyed table: it is its key's live row, or a later record has replaced or deleted it.
//!
//! The table has no index outside its resolver, so this reads the keys of all of its files.

use std::cmp::Reverse;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use stoplog_model::Refusal;
use stoplog_model::api::{Explanation, Fate, RecordPlace};
use stoplog_model::schema::{Schema, TOPIC_COLUMN};
use stoplog_model::segment::Segment;
use stoplog_model::state::Supervisor;
use stoplog_resolve::{KeyHash, Version, Versions};
use stoplog_warehouse::rows_at;

use crate::TableFiles;
use crate::segments::{Columns, SegmentCopies};

/// What Kafka has at the offset that is to be explained.
pub enum InKafka {
    /// The record, decoded: a batch of one change.
    Change(RecordBatch),
    /// No record, or one that changes no key.
    NoChange,
    /// It has expired, or Kafka did not say.
    Unknown,
}

pub struct Succession<'a> {
    /// With its table.
    pub supervisor: &'a Supervisor,
    pub files: &'a TableFiles,
    pub copies: &'a SegmentCopies,
}

/// A row or a deleted key, of the record itself or of its key.
struct Holder {
    place: RecordPlace,
    version: Version,
}

#[derive(Clone)]
struct Sought {
    versions: Versions,
    place: RecordPlace,
    key: Option<KeyHash>,
}

impl Succession<'_> {
    /// `answer` is of a record that was published, and is no dead letter.
    pub async fn settle(&self, answer: &mut Explanation, in_kafka: InKafka) -> Result<(), Refusal> {
        if self.is_unresolved(answer) {
            (answer.fate, answer.summary) =
                (Fate::Unresolved, "it is published, and waits to be applied to the table".into());
            return Ok(());
        }
        if self.supervisor.table.keyed.as_ref().is_some_and(|keyed| answer.epoch < keyed.first_epoch) {
            let summary = "it was read before the table was emptied, for a truncate of its source table";
            (answer.fate, answer.summary) = (Fate::Deleted, summary.into());
            return Ok(());
        }
        let Some(versions) = Versions::of(self.supervisor) else { return Ok(()) };
        let key = match &in_kafka {
            InKafka::NoChange => return Ok(()),
            InKafka::Change(change) => versions.of_rows(change).ok().and_then(|read| Some(read.first()?.0)),
            InKafka::Unknown => None,
        };
        let place = RecordPlace { topic: versions.topic.clone(), partition: answer.partition, offset: answer.offset };
        let sought = Sought { versions, place, key };
        if let Some((holder, location)) = self.live_row(&sought).await? {
            tell_of_row(answer, holder.place, &sought.place, location);
        } else {
            tell_of_absence(answer, self.last_delete(&sought).await?.map(|holder| holder.place), &sought);
        }
        Ok(())
    }

    fn is_unresolved(&self, answer: &Explanation) -> bool {
        let mut of_epoch = self.supervisor.unresolved_changes().filter(|changes| changes.epoch == answer.epoch);
        of_epoch.any(|changes| changes.start.get(&answer.partition).is_some_and(|start| *start <= answer.offset))
    }

    /// With the location of its file.
    async fn live_row(&self, sought: &Sought) -> Result<Option<(Holder, String)>, Refusal> {
        let table = &self.supervisor.table;
        let mut newest_first: Vec<_> = table.rows.segments.values().collect();
        newest_first.sort_by_key(|stored| Reverse(stored.seq));
        for segment in newest_first.into_iter().map(|stored| &stored.segment) {
            let deleted = self.files.deleted_positions(self.copies, table.deletes_of(&segment.path)).await?;
            let sought = sought.clone();
            let columns = sought.versions.columns();
            let search = move |(holder, first): &mut (Option<Holder>, u32), batch: &RecordBatch| {
                let live = rows_at(batch, *first, |row| !deleted.contains(row)).map_err(|error| error.to_string())?;
                *first += batch.num_rows() as u32;
                sought.note_last(&live, sought.versions.of_rows(&live), holder)
            };
            if let (Some(holder), _) = self.fold(segment, columns, (None, 0), search).await? {
                return Ok(Some((holder, self.files.location(&segment.path))));
            }
        }
        Ok(None)
    }

    async fn last_delete(&self, sought: &Sought) -> Result<Option<Holder>, Refusal> {
        let mut holder = None;
        for stored in self.supervisor.table.keyed.iter().flat_map(|keyed| keyed.deleted_keys.values()) {
            let (columns, sought) = (sought.versions.schema.of_deleted_keys(), sought.clone());
            let search = move |holder: &mut Option<Holder>, batch: &RecordBatch| {
                sought.note_last(batch, sought.versions.of_deleted_keys(batch), holder)
            };
            holder = self.fold(&stored.segment, columns, holder, search).await?;
        }
        Ok(holder)
    }

    async fn fold<T: Send + 'static>(
        &self,
        segment: &Segment,
        columns: Schema,
        sum: T,
        add: impl Fn(&mut T, &RecordBatch) -> Result<(), String> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (store, path) = self.files.find(&segment.path);
        self.copies.fold(&store, &path, Arc::new(columns), Columns::All, sum, add).await
    }
}

impl Sought {
    /// Leaves in `holder` the latest of the rows that have the key, or that are the record's own if its key is unknown.
    fn note_last(
        &self,
        batch: &RecordBatch,
        read: anyhow::Result<Vec<(KeyHash, Version)>>,
        holder: &mut Option<Holder>,
    ) -> Result<(), String> {
        let schema = &self.versions.schema;
        let partitions = batch[schema.coordinate_columns()[1]].as_primitive::<Int32Type>();
        let topics = schema.has_topic_column().then(|| batch[TOPIC_COLUMN].as_string::<i32>());
        for (row, (key, version)) in read.map_err(|error| error.to_string())?.into_iter().enumerate() {
            if self.key.map_or(version.offset != self.place.offset, |sought| sought != key) {
                continue;
            }
            let topic = topics.map_or(self.place.topic.as_str(), |topics| topics.value(row)).to_owned();
            let place = RecordPlace { topic, partition: partitions.value(row), offset: version.offset };
            let is_later = holder.as_ref().is_none_or(|holder| version.supersedes(&holder.version));
            if is_later && (self.key.is_some() || place == self.place) {
                *holder = Some(Holder { place, version });
            }
        }
        Ok(())
    }
}

fn spell(place: &RecordPlace, own: &RecordPlace) -> String {
    let topic = if place.topic == own.topic { String::new() } else { format!(" of {}", place.topic) };
    format!("offset {} of partition {}{topic}", place.offset, place.partition)
}

fn tell_of_row(answer: &mut Explanation, holder: RecordPlace, own: &RecordPlace, location: String) {
    if holder == *own {
        (answer.fate, answer.summary, answer.file) =
            (Fate::Row, "it is the live row of its key".into(), Some(location));
    } else {
        answer.summary = format!("it was replaced: the live row of its key is {}", spell(&holder, own));
        (answer.fate, answer.by) = (Fate::Replaced, Some(holder));
    }
}

fn tell_of_absence(answer: &mut Explanation, delete: Option<RecordPlace>, sought: &Sought) {
    let own = &sought.place;
    (answer.fate, answer.summary) = match (&delete, sought.key) {
        (Some(delete), _) if delete == own => (Fate::Deleted, "it deleted its key".into()),
        (Some(delete), _) => (Fate::Deleted, format!("its key was deleted, last by {}", spell(delete, own))),
        (None, Some(_)) => (Fate::Deleted, "its key was deleted longer ago than `keep_deletes`".into()),
        (None, None) => {
            let summary =
                "it is no live row: it was replaced or deleted, and without Kafka's record its key is unknown";
            (Fate::NoRecord, summary.into())
        }
    };
    answer.by = delete.filter(|delete| delete != own);
}
