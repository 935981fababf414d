//! One stream of events, from a cluster, an export or a warehouse's archive. It is read and parsed on other threads.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use stoplog_client::Call;
use stoplog_model::api::{EventQuery, StateSummary};
use stoplog_model::{Hash, Head, Record, Seq};
use stoplog_warehouse::{Archive, Warehouse};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::spawn_blocking;

use super::Fault;
use super::export::{self, Rigour};
use super::pages::Pages;
use crate::api::Api;
use crate::lines::{Line, Lines};
use crate::progress::Progress;
use crate::spec_file::place;

const BATCHES_AHEAD: usize = 2;
const LINES_PER_BATCH: usize = 1_024;
const PARSERS_MAX: usize = 8;

type Batch = Result<Vec<Record>>;

pub enum Source {
    Cluster(Api),
    Export(PathBuf, Rigour),
    Archive(Warehouse),
}

/// Opens a warehouse for reading. [`Warehouse::open`] would create a directory that is missing.
pub fn existing_warehouse(url: &str) -> Result<Warehouse> {
    let url = Warehouse::normalize(url)?;
    ensure!(url.contains("://") || Path::new(&url).is_dir(), "there is no warehouse at {url}");
    Ok(Warehouse::open(&url)?)
}

impl Source {
    pub fn new(from: Option<&str>, api: &Api, rigour: Rigour) -> Result<Self> {
        Ok(match from {
            None => Self::Cluster(api.clone()),
            Some(url) if url.contains("://") || Path::new(url).is_dir() => Self::Archive(existing_warehouse(url)?),
            Some(path) => Self::Export(path.into(), rigour),
        })
    }

    pub fn name(&self) -> String {
        match self {
            Self::Cluster(_) => "the cluster's log".into(),
            Self::Export(path, _) => place(path),
            Self::Archive(warehouse) => format!("the archive in {}", warehouse.url()),
        }
    }

    /// The events that follow `head`, up to the last that exists by now. An export can only be read from its start.
    pub async fn after(&self, head: Head) -> Result<Chain> {
        let (sender, batches) = channel(BATCHES_AHEAD);
        let mut live = None;
        match self {
            Self::Cluster(api) => {
                let state: StateSummary = api.ask(Call::get(&["state"])).await?;
                let query = EventQuery { after: Some(head.seq), ..EventQuery::default() };
                tokio::spawn(read_cluster(Pages::new(api, query, Some(state.seq)), sender));
                live = Some((state.seq, state.digest));
            }
            Self::Export(path, rigour) => {
                tokio::spawn(read_export(Lines::open(path)?, place(path), *rigour, sender));
            }
            Self::Archive(warehouse) => drop(tokio::spawn(read_archive(warehouse.clone(), head.seq, sender))),
        }
        let progress = Progress::new("reading events", live.map(|(last, _)| last.saturating_sub(head.seq)));
        Ok(Chain { name: self.name(), batches, batch: Vec::new().into_iter(), head, live, progress })
    }
}

/// Events that have each been checked to follow the one before.
pub struct Chain {
    name: String,
    batches: Receiver<Batch>,
    batch: std::vec::IntoIter<Record>,
    head: Head,
    /// The last event and the digest of the state, as a cluster gave them.
    live: Option<(Seq, Hash)>,
    progress: Progress,
}

impl Chain {
    pub async fn next(&mut self) -> Result<Option<Record>> {
        loop {
            if let Some(record) = self.batch.next() {
                record.check_follows(self.head).map_err(Fault)?;
                self.head = record.head();
                return Ok(Some(record));
            }
            let Some(batch) = self.batches.recv().await else {
                ensure!(self.head.seq > 0, "{} holds no events", self.name);
                return Ok(None);
            };
            self.batch = batch?.into_iter();
            self.progress.add(self.batch.len() as u64);
        }
    }

    /// Compares the result of replaying the whole chain with the cluster's live state. False without a cluster.
    pub fn agrees_with_live(&self, digest: impl FnOnce() -> Hash) -> Result<bool, Fault> {
        let Some((seq, live)) = self.live else { return Ok(false) };
        match digest() {
            _ if self.head.seq != seq => Err(Fault(format!("event {} is missing from the log", self.head.seq + 1))),
            replayed if replayed == live => Ok(true),
            replayed => {
                Err(Fault(format!("replaying {seq} events gives digest {replayed}, but the live state has {live}")))
            }
        }
    }
}

/// Hands a batch over, and says whether to go on.
async fn offer(batch: Batch, sender: &Sender<Batch>) -> bool {
    let good = batch.is_ok();
    sender.send(batch).await.is_ok() && good
}

async fn read_cluster(mut pages: Pages, sender: Sender<Batch>) {
    while let Some(batch) = pages.next_records().await.transpose()
        && offer(batch, &sender).await
    {}
}

async fn read_archive(warehouse: Warehouse, mut after: Seq, sender: Sender<Batch>) {
    let archive = Archive::new(warehouse);
    loop {
        let batch = archive.read(after).await.map_err(Into::into);
        match batch.as_ref().map(|records: &Vec<Record>| records.last()) {
            Ok(None) => return,
            Ok(Some(last)) => after = last.seq,
            Err(_) => {}
        }
        if !offer(batch, &sender).await {
            return;
        }
    }
}

async fn read_export(mut lines: Lines, place: String, rigour: Rigour, sender: Sender<Batch>) {
    let (chunk_sender, mut chunks) = channel(BATCHES_AHEAD);
    spawn_blocking(move || {
        while let chunk = lines.by_ref().take(LINES_PER_BATCH).collect::<Vec<_>>()
            && !chunk.is_empty()
            && chunk_sender.blocking_send(chunk).is_ok()
        {}
    });
    let place: Arc<str> = place.into();
    let parsers = std::thread::available_parallelism().map_or(1, usize::from).min(PARSERS_MAX);
    let start = |chunk| {
        let place = place.clone();
        spawn_blocking(move || parse(chunk, &place, rigour))
    };
    let mut parsed = stream::poll_fn(|context| chunks.poll_recv(context)).map(start).buffered(parsers);
    while let Some(outcome) = parsed.next().await {
        let (records, error) = outcome.unwrap_or_else(|panic| (Vec::new(), Some(panic.into())));
        // The records before a bad line go first, since one of them may hold an earlier fault.
        for batch in [Ok(records)].into_iter().chain(error.map(Err)) {
            if !offer(batch, &sender).await {
                return;
            }
        }
    }
}

/// The records up to the first bad line, and what is wrong with that.
fn parse(lines: Vec<Result<Line>>, place: &str, rigour: Rigour) -> (Vec<Record>, Option<anyhow::Error>) {
    let mut records = Vec::with_capacity(lines.len());
    let outcome = lines.into_iter().try_for_each(|line| {
        let line = line?;
        let fault = |problem| Fault(format!("{place}, line {}: {problem}", line.number));
        records.push(export::parse(&line, rigour).map_err(fault)?);
        Ok(())
    });
    (records, outcome.err())
}
