//! What has been erased from a table, and what an erase or a discard would remove.

use std::sync::Arc;

use arrow_array::RecordBatch;
use stoplog_erase::{Cause, Erased, Found, Search};
use stoplog_model::api::{EraseStatus, Explanation, Fate};
use stoplog_model::erase::Place;
use stoplog_model::segment::{Segment, TableKind};
use stoplog_model::state::{Supervisor, Table};
use stoplog_model::{Code, Hash, Refusal};

use crate::segments::{Columns, unavailable};
use crate::{InKafka, SegmentCopies, TableFiles};

pub(crate) async fn erased_places(files: &TableFiles, table: &Table) -> Result<Erased, Refusal> {
    let rereads = table.erasing.rereads.clone();
    let Some(places) = &table.erasing.places else { return Ok(Erased::new(Hash::default(), rereads)) };
    let (store, path) = files.find(&places.path);
    let bytes = store.get(&path).await.map_err(unavailable)?;
    let altered =
        || Code::Internal.because(format!("{}, which has the erased places, was altered", store.location(&path)));
    if Hash::of(&[&bytes]) != places.checksum {
        return Err(altered());
    }
    Erased::decode(&bytes, rereads).map_err(|_| altered())
}

/// Says so if a record that was published, and is in no file, was erased or discarded. `in_kafka` is for a keyed table.
pub async fn settle_if_erased(
    answer: &mut Explanation,
    files: &TableFiles,
    supervisor: &Supervisor,
    in_kafka: Option<&InKafka>,
) -> Result<(), Refusal> {
    if !matches!(answer.fate, Fate::NoRecord | Fate::Filtered | Fate::Expired | Fate::Deleted) {
        return Ok(());
    }
    let erased = erased_places(files, &supervisor.table).await?;
    let (topic, schema) = (&supervisor.spec.source.topic, &supervisor.table.schema);
    let place = Place { topic, epoch: answer.epoch, partition: answer.partition, offset: answer.offset };
    let by_key = || match in_kafka? {
        InKafka::Change(change) => *erased.causes(change, schema, topic).ok()?.first()?,
        InKafka::NoChange | InKafka::Unknown => None,
    };
    let Some(cause) = erased.removal_at(place).or_else(by_key) else { return Ok(()) };
    (answer.fate, answer.summary) = match cause {
        Cause::Erase(id) => (Fate::Erased, format!("it was erased, as event {id} requested")),
        Cause::Discard(id) | Cause::DiscardDuringErase(id) => {
            (Fate::Discarded, format!("it was a dead letter, and was discarded as event {id} requested"))
        }
        Cause::Expiry => (Fate::Expired, "it was a dead letter, and was dropped after `keep_dead_letters`".into()),
    };
    Ok(())
}

/// Searches the table's current files as an erase's jobs would, and changes nothing.
pub async fn count_matches(
    mut search: Search,
    table: &Table,
    copies: &SegmentCopies,
    files: &TableFiles,
) -> Result<EraseStatus, Refusal> {
    let of_rows = table.rows.segments.values().take_while(|_| search.is_for_rows());
    let segments: Vec<&Segment> =
        of_rows.chain(table.dead_letters.segments.values()).map(|stored| &stored.segment).collect();
    let mut counts = EraseStatus { dry_run: true, ..EraseStatus::default() };
    for segment in segments {
        let found;
        (search, found) = search_file(search, segment, table, copies, files).await?;
        match TableKind::of(&segment.path) {
            TableKind::Rows => counts.rows += found.visible(),
            TableKind::DeadLetters => counts.dead_letters += found.visible(),
        }
        counts.files += u64::from(!found.positions.is_empty());
        counts.undecoded += found.undecoded;
    }
    Ok(counts)
}

async fn search_file(
    search: Search,
    segment: &Segment,
    table: &Table,
    copies: &SegmentCopies,
    files: &TableFiles,
) -> Result<(Search, Found), Refusal> {
    let hidden = files.deleted_positions(copies, table.deletes_of(&segment.path)).await?;
    let (path, columns) = (segment.path.clone(), Arc::new(search.columns(&segment.path)));
    let add = move |(search, found, failure): &mut (Search, Found, Option<anyhow::Error>), batch: &RecordBatch| {
        if failure.is_none() {
            *failure = search.add(&path, batch, found).err();
        }
        Ok(())
    };
    let (store, there) = files.find(&segment.path);
    match copies.fold(&store, &there, columns, Columns::All, (search, Found::among(hidden), None), add).await? {
        (search, found, None) => Ok((search, found)),
        (_, _, Some(failure)) => Err(match failure.downcast::<stoplog_erase::Unjudged>() {
            Ok(unjudged) => Code::BadRequest.because(format!("where: {}", unjudged.detail)),
            Err(failure) => Code::Internal.because(format!("{failure:#}")),
        }),
    }
}
