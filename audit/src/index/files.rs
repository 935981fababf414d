//! The index's files, under `index/` in the warehouse. Each is compressed, with a checksum.
//!
//! All but the root and the lineages are named by their last event's hash, so any leader may write one again. A deposed
//! leader can put back an older root or lineage, which only makes the next leader read some events twice.

use std::io::{BufReader, BufWriter, Write};
use std::sync::Arc;

use anyhow::{Result, ensure};
use stoplog_model::format::{FramedEvent, StoredEvent};
use stoplog_model::state::State;
use stoplog_model::{Head, Record, Refusal, codec};
use stoplog_warehouse::Warehouse;
use zstd::stream::{Decoder, Encoder};

use super::{Entry, Root, unavailable};
use crate::Lineage;

const DIRECTORY: &str = "index";
const ROOT: &str = "index/root.zst";
const CHECKPOINTS: &str = "index/checkpoints";

/// A release that changes what an entry or a lineage says raises this. It then takes the former files for damaged, and
/// starts over.
const VERSION: u8 = 1;

pub(super) struct Files(pub Warehouse);

pub(super) enum Unread {
    /// It is missing, or it is not what was written.
    Damaged,
    Unavailable(Refusal),
}

fn name(last: Head) -> String {
    format!("{:06}/{:020}-{:016x}.zst", last.seq / 1_000_000, last.seq, last.hash.short())
}

fn path_of(entry: &Entry) -> String {
    format!("{DIRECTORY}/level-{}/{}", entry.level, name(entry.last))
}

fn checkpoint_path(head: Head) -> String {
    format!("{CHECKPOINTS}/{}", name(head))
}

fn lineage_path(owner: u64) -> String {
    format!("{DIRECTORY}/lineages/{owner}.zst")
}

impl Files {
    pub async fn read_root(&self) -> Result<Root, Unread> {
        self.read(ROOT, |bytes| Ok(codec::decode(VERSION, &zstd::decode_all(bytes)?)?)).await
    }

    pub async fn write_root(&self, root: Arc<Root>) -> Result<(), Refusal> {
        self.write(ROOT, move |file| Ok(file.write_all(&codec::encode(VERSION, &root))?)).await
    }

    pub async fn read_branch(&self, entry: &Entry) -> Result<Vec<Arc<Entry>>, Unread> {
        let ends = (Some(entry.before), Some(entry.last));
        let parse = move |bytes: &[u8]| {
            let children: Vec<Arc<Entry>> = codec::decode(VERSION, &zstd::decode_all(bytes)?)?;
            let found = (children.first().map(|child| child.before), children.last().map(|child| child.last));
            ensure!(found == ends, "it covers other events");
            Ok(children)
        };
        self.read(&path_of(entry), parse).await
    }

    pub async fn write_branch(&self, entry: &Entry, children: Vec<Arc<Entry>>) -> Result<(), Refusal> {
        self.write(&path_of(entry), move |file| Ok(file.write_all(&codec::encode(VERSION, &children))?)).await
    }

    pub async fn read_page(&self, entry: &Entry) -> Result<Vec<Record>, Unread> {
        let (mut head, last) = (entry.before, entry.last);
        let parse = move |bytes: &[u8]| {
            let mut records = Vec::new();
            for event in FramedEvent::<2>::unframe(codec::decode(VERSION, &zstd::decode_all(bytes)?)?) {
                let record = Record::open(event)?;
                record.check_follows(head).map_err(anyhow::Error::msg)?;
                head = record.head();
                records.push(record);
            }
            ensure!(head == last, "it has other events");
            Ok(records)
        };
        self.read(&path_of(entry), parse).await
    }

    pub async fn write_page(&self, entry: &Entry, events: Vec<StoredEvent>) -> Result<(), Refusal> {
        let framed = FramedEvent::<2>::frame(&events);
        self.write(&path_of(entry), move |file| Ok(file.write_all(&codec::encode(VERSION, &framed))?)).await
    }

    pub async fn read_checkpoint(&self, head: Head) -> Result<State, Unread> {
        let parse = move |bytes: &[u8]| {
            let state: State = serde_json::from_reader(BufReader::new(Decoder::new(bytes)?))?;
            ensure!(state.head == head, "it is the state as of another event");
            Ok(state)
        };
        self.read(&checkpoint_path(head), parse).await
    }

    pub async fn write_checkpoint(&self, state: Arc<State>) -> Result<(), Refusal> {
        self.write(&checkpoint_path(state.head), move |file| Ok(serde_json::to_writer(file, &state)?)).await
    }

    pub async fn read_lineage(&self, owner: u64) -> Result<Lineage, Unread> {
        let parse = |bytes: &[u8]| {
            let (version, lineage): (u8, _) = serde_json::from_reader(BufReader::new(Decoder::new(bytes)?))?;
            ensure!(version == VERSION, "another release wrote it");
            Ok(lineage)
        };
        self.read(&lineage_path(owner), parse).await
    }

    pub async fn write_lineage(&self, owner: u64, lineage: Lineage) -> Result<(), Refusal> {
        self.write(&lineage_path(owner), move |file| Ok(serde_json::to_writer(file, &(VERSION, lineage))?)).await
    }

    pub async fn delete_lineage(&self, owner: u64) -> Result<(), Refusal> {
        self.0.delete(&[lineage_path(owner)]).await.map_err(unavailable)
    }

    /// A new index has other checkpoints, but writes over the pages and the branches.
    pub async fn delete_checkpoints(&self) -> Result<(), Refusal> {
        let paths = self.0.list(CHECKPOINTS, None).await.map_err(unavailable)?;
        if paths.is_empty() { Ok(()) } else { self.0.delete(&paths).await.map_err(unavailable) }
    }

    /// A deposed leader that is still writing may so spoil a file, which is then found damaged.
    pub async fn remove_staging(&self) -> Result<(), Refusal> {
        self.0.remove_staging(DIRECTORY, |_| true).await.map_err(unavailable)
    }

    async fn read<T: Send + 'static>(
        &self,
        path: &str,
        parse: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
    ) -> Result<T, Unread> {
        match self.0.get(path).await {
            Ok(bytes) => self.0.compute(move || parse(&bytes)).await.map_err(|_| Unread::Damaged),
            Err(error) if error.is_not_found() => Err(Unread::Damaged),
            Err(error) => Err(Unread::Unavailable(unavailable(error))),
        }
    }

    async fn write(
        &self,
        path: &str,
        fill: impl FnOnce(&mut Compressing) -> Result<()> + Send + 'static,
    ) -> Result<(), Refusal> {
        let bytes = self.0.compute(move || compressed(fill)).await.map_err(unavailable)?;
        self.0.put(path, bytes.into()).await.map_err(unavailable)
    }
}

type Compressing = BufWriter<Encoder<'static, Vec<u8>>>;

fn compressed(fill: impl FnOnce(&mut Compressing) -> Result<()>) -> Result<Vec<u8>> {
    let mut encoder = Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
    encoder.include_checksum(true)?;
    let mut file = BufWriter::new(encoder);
    fill(&mut file)?;
    Ok(file.into_inner().map_err(|failure| failure.into_error())?.finish()?)
}
