//! The event history in sealed chunks: `events/<millions>/<first sequence number>.zst`.
//!
//! A chunk is named by where it starts and is created only if absent, so two leaders can never write the same
//! event twice or leave a hole.

use std::sync::{Mutex, PoisonError};

use stoplog_model::format::{StoredEvent, decode_events, encode_events};
use stoplog_model::{Head, Record, Seq};

use crate::error::Cause;
use crate::{Error, Warehouse};

const DIRECTORY: &str = "events";

pub struct Archive {
    warehouse: Warehouse,
    /// The first sequence numbers of the chunks that have been listed, ascending.
    starts: Mutex<Vec<Seq>>,
}

fn path(start: Seq) -> String {
    format!("{DIRECTORY}/{:06}/{start:020}.zst", start / 1_000_000)
}

impl Archive {
    pub fn new(warehouse: Warehouse) -> Self {
        Self { warehouse, starts: Mutex::default() }
    }

    /// The last archived event, or the default if there is none.
    pub async fn head(&self) -> Result<Head, Error> {
        let Some(start) = self.list().await? else { return Ok(Head::default()) };
        let last = self.chunk(start).await?.pop().map(|event| self.open(event)).transpose()?;
        Ok(last.map(|record| record.head()).unwrap_or_default())
    }

    /// The archived events after `after`, up to the end of a chunk. Empty at the end of the archive.
    pub async fn read(&self, after: Seq) -> Result<Vec<Record>, Error> {
        self.read_stored(after).await?.into_iter().map(|event| self.open(event)).collect()
    }

    /// As [`Self::read`], for a caller that decodes the events on other threads.
    pub async fn read_stored(&self, after: Seq) -> Result<Vec<StoredEvent>, Error> {
        let next = after.saturating_add(1);
        if self.with_starts(|starts| starts.last().is_none_or(|last| *last < next)) {
            self.list().await?;
        }
        // The chunk that should hold it, and the one after, which shows a reader where a chunk is missing.
        let candidates = self.with_starts(|starts| {
            let holder = starts.partition_point(|start| *start <= next).saturating_sub(1);
            starts.iter().skip(holder).take(2).copied().collect::<Vec<_>>()
        });
        for start in candidates {
            let events = self.chunk(start).await?.into_iter();
            let wanted: Vec<_> = events.skip(next.saturating_sub(start) as usize).collect();
            if !wanted.is_empty() {
                return Ok(wanted);
            }
        }
        Ok(Vec::new())
    }

    /// Seals `records`, which follow the archive's head. False if a chunk starts there already.
    pub async fn append(&self, records: &[Record]) -> Result<bool, Error> {
        let Some(first) = records.first() else { return Ok(true) };
        let path = path(first.seq);
        let sealed = seal(records).map_err(|cause| Error::new("write", self.warehouse.location(&path), cause))?;
        self.warehouse.create(&path, sealed.into()).await
    }

    fn with_starts<T>(&self, look: impl FnOnce(&mut Vec<Seq>) -> T) -> T {
        look(&mut self.starts.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Learns of new chunks, and returns the start of the last.
    async fn list(&self) -> Result<Option<Seq>, Error> {
        let known = self.with_starts(|starts| starts.last().copied());
        let listed = self.warehouse.list(DIRECTORY, known.map(path).as_deref()).await?;
        let start_of = |listed: &String| listed.rsplit('/').next()?.strip_suffix(".zst")?.parse().ok();
        Ok(self.with_starts(|starts| {
            let last = starts.last().copied();
            starts.extend(listed.iter().filter_map(start_of).filter(|start| Some(*start) > last));
            starts.last().copied()
        }))
    }

    fn open(&self, event: StoredEvent) -> Result<Record, Error> {
        Record::open(event).map_err(|cause| Error::new("read", self.warehouse.location(DIRECTORY), cause))
    }

    async fn chunk(&self, start: Seq) -> Result<Vec<StoredEvent>, Error> {
        let path = path(start);
        let open = |sealed: &[u8]| Ok::<_, Cause>(decode_events(&zstd::decode_all(sealed)?)?);
        open(&self.warehouse.get(&path).await?)
            .map_err(|cause| Error::new("read", self.warehouse.location(&path), cause))
    }
}

fn seal(records: &[Record]) -> std::io::Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(zstd::DEFAULT_COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    let events: Vec<_> = records.iter().map(|record| record.stored().clone()).collect();
    compressor.compress(&encode_events(&events))
}
