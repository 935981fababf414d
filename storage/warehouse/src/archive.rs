//! The event history in sealed chunks: `events/<millions>/<first sequence number>.zst`.
//!
//! A chunk is named by where it starts and is created only if absent, so two leaders can never write the same
//! event twice or leave a hole.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use futures::{StreamExt, stream};
use stoplog_model::format::{StoredEvent, decode_events, encode_events};
use stoplog_model::{Head, Record, Seq};

use crate::error::Cause;
use crate::store::REQUESTS_IN_FLIGHT_MAX;
use crate::{Error, Warehouse};

const DIRECTORY: &str = "events";
const EVENTS_PER_DIRECTORY: Seq = 1_000_000;

/// Tables in outside catalogs have a few events archived at a time, so one read takes many chunks: those that start
/// within this many events.
const READ_AHEAD: Seq = 2_048;

pub struct Archive {
    warehouse: Warehouse,
    /// For each directory that has been listed, the first sequence numbers of its chunks, ascending.
    starts: Mutex<BTreeMap<u64, Vec<Seq>>>,
}

fn directory(number: u64) -> String {
    format!("{DIRECTORY}/{number:06}")
}

fn path(start: Seq) -> String {
    format!("{}/{start:020}.zst", directory(start / EVENTS_PER_DIRECTORY))
}

fn start_of(path: &str) -> Option<Seq> {
    path.rsplit('/').next()?.strip_suffix(".zst")?.parse().ok()
}

impl Archive {
    pub fn new(warehouse: Warehouse) -> Self {
        Self { warehouse, starts: Mutex::default() }
    }

    pub async fn is_empty(&self) -> Result<bool, Error> {
        Ok(self.starts_from(1, 1).await?.is_empty() && self.first_start_after(0).await?.is_none())
    }

    /// The last archived event, or the default if there is none. It looks from the event `near` on.
    pub async fn head(&self, near: Seq) -> Result<Head, Error> {
        let (mut number, mut last) = ((near / EVENTS_PER_DIRECTORY).saturating_sub(1), None);
        loop {
            let found = self.list(number).await?;
            if found.is_none() && number >= near / EVENTS_PER_DIRECTORY {
                break;
            }
            (number, last) = (number + 1, found.or(last));
        }
        let Some(start) = last else { return Ok(Head::default()) };
        let event = self.chunk(start).await?.pop();
        let record = self.open(Vec::from_iter(event)).await?.pop();
        Ok(record.map(|record| record.head()).unwrap_or_default())
    }

    /// Some of the archived events after `after`, and none past `through`. Empty at the end of the archive.
    pub async fn read(&self, after: Seq, through: Seq) -> Result<Vec<Record>, Error> {
        self.open(self.read_stored(after, through).await?).await
    }

    /// As [`Self::read`], for a caller that decodes the events on other threads.
    ///
    /// Where a chunk is missing it gives the one after, which shows a reader the hole.
    pub async fn read_stored(&self, after: Seq, through: Seq) -> Result<Vec<StoredEvent>, Error> {
        let next = after.saturating_add(1);
        let starts = self.starts_from(next, through.min(after.saturating_add(READ_AHEAD))).await?;
        let mut events = self.read_chunks(&starts, next).await?;
        if events.is_empty() {
            // A directory's listing may miss a chunk that is written meanwhile, and yet show the one after.
            events = match self.chunk(next).await {
                Err(error) if error.is_not_found() => Vec::new(),
                read => read?,
            };
        }
        if events.is_empty()
            && let Some(start) = self.first_start_after(after).await?
        {
            events = self.chunk(start).await?;
        }
        events.truncate(usize::try_from(through.saturating_sub(after)).unwrap_or(usize::MAX));
        Ok(events)
    }

    /// Seals `records`, which follow the archive's head. False if a chunk starts there already.
    pub async fn append(&self, records: &[Record]) -> Result<bool, Error> {
        let Some(first) = records.first() else { return Ok(true) };
        let path = path(first.seq);
        let sealed = seal(records).map_err(|cause| self.warehouse.error("write", &path, cause))?;
        self.warehouse.create(&path, sealed.into()).await
    }

    /// Removes what killed writers have left of the chunks up to `archived`, in the directory that has that event.
    pub async fn remove_staging(&self, archived: Seq) -> Result<(), Error> {
        let is_written = |path: &str| start_of(path).is_some_and(|start| start <= archived);
        self.warehouse.remove_staging(&directory(archived / EVENTS_PER_DIRECTORY), is_written).await
    }

    /// The events from `next` on, for as long as these chunks can be read and each goes on from the one before.
    async fn read_chunks(&self, starts: &[Seq], next: Seq) -> Result<Vec<StoredEvent>, Error> {
        let reads: Vec<_> = starts.iter().map(|start| self.chunk(*start)).collect();
        let mut chunks = stream::iter(reads).buffered(REQUESTS_IN_FLIGHT_MAX);
        let mut events = Vec::new();
        for start in starts {
            let wanted = next + events.len() as Seq;
            match chunks.next().await {
                Some(Ok(chunk)) if *start <= wanted => events.extend(chunk.into_iter().skip((wanted - start) as usize)),
                Some(Err(error)) if events.is_empty() => return Err(error),
                _ => break,
            }
        }
        Ok(events)
    }

    /// The start of the chunk that should hold `next`, and those of the later ones up to `through` in its directory.
    async fn starts_from(&self, next: Seq, through: Seq) -> Result<Vec<Seq>, Error> {
        let number = next / EVENTS_PER_DIRECTORY;
        if self.with_starts(number, |starts| starts.last().is_none_or(|last| *last < next)) {
            self.list(number).await?;
        }
        let mut starts: Vec<_> = self.with_starts(number, |starts| {
            let holder = starts.partition_point(|start| *start <= next).saturating_sub(1);
            starts[holder..].iter().copied().take_while(|start| *start <= through).collect()
        });
        if number > 0
            && starts.first().is_none_or(|first| *first > next)
            && let Some(holder) = self.list(number - 1).await?
        {
            starts.insert(0, holder);
        }
        Ok(starts)
    }

    async fn first_start_after(&self, after: Seq) -> Result<Option<Seq>, Error> {
        let later = self.warehouse.list(DIRECTORY, Some(&path(after))).await?;
        Ok(later.iter().find_map(|path| start_of(path)))
    }

    fn with_starts<T>(&self, number: u64, look: impl FnOnce(&mut Vec<Seq>) -> T) -> T {
        look(self.starts.lock().unwrap_or_else(PoisonError::into_inner).entry(number).or_default())
    }

    /// Learns of a directory's new chunks, and returns the start of its last.
    async fn list(&self, number: u64) -> Result<Option<Seq>, Error> {
        let known = self.with_starts(number, |starts| starts.last().copied());
        let listed = self.warehouse.list(&directory(number), known.map(path).as_deref()).await?;
        Ok(self.with_starts(number, |starts| {
            let last = starts.last().copied();
            starts.extend(listed.iter().filter_map(|path| start_of(path)).filter(|start| Some(*start) > last));
            starts.last().copied()
        }))
    }

    async fn open(&self, events: Vec<StoredEvent>) -> Result<Vec<Record>, Error> {
        let open = move || events.into_iter().map(Record::open).collect::<Result<Vec<_>, _>>();
        self.warehouse.compute(open).await.map_err(|cause| self.warehouse.error("read", DIRECTORY, cause))
    }

    async fn chunk(&self, start: Seq) -> Result<Vec<StoredEvent>, Error> {
        let path = path(start);
        let sealed = self.warehouse.get(&path).await?;
        unseal(&sealed).map_err(|cause| self.warehouse.error("read", &path, cause))
    }
}

fn seal(records: &[Record]) -> std::io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    let events: Vec<_> = records.iter().map(|record| record.stored().clone()).collect();
    compressor.compress(&encode_events(&events))
}

fn unseal(sealed: &[u8]) -> Result<Vec<StoredEvent>, Cause> {
    Ok(decode_events(&zstd::decode_all(sealed)?)?)
}
