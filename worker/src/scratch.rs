//! The data directory: one directory for each running task, and the blocks that a suspended task left.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::Context;
use serde::{Deserialize, Serialize};
use stoplog_model::event::Flow;
use stoplog_model::protocol::{Assignment, Reading};
use stoplog_model::span::reaches;
use stoplog_model::{ClusterId, Epoch, TaskId, codec};
use tracing::warn;

use crate::block::Block;

/// Written last, so a directory without it holds nothing worth keeping.
const MANIFEST: &str = "suspended";

/// What a block was written under. A task may adopt it only under the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Terms {
    cluster: ClusterId,
    supervisor: u64,
    epoch: Epoch,
    spec_version: u32,
    flow: Flow,
}

impl Terms {
    fn of(cluster: ClusterId, assignment: &Assignment, reading: &Reading) -> Self {
        let Assignment { supervisor_id: supervisor, epoch, spec_version, .. } = *assignment;
        Self { cluster, supervisor, epoch, spec_version, flow: reading.flow }
    }
}

#[derive(Serialize, Deserialize)]
struct Suspended {
    terms: Terms,
    blocks: Vec<Block>,
}

pub(crate) struct Scratch {
    tasks: PathBuf,
    suspended: Mutex<Vec<(PathBuf, Suspended)>>,
    _lock: File,
}

impl Scratch {
    /// Keeps what suspended tasks left, and discards everything else.
    pub fn open(data_dir: &Path) -> anyhow::Result<Self> {
        let tasks = data_dir.join("tasks");
        let cannot = || format!("cannot use the data directory {}", data_dir.display());
        fs::create_dir_all(&tasks).with_context(cannot)?;
        let lock = File::create(data_dir.join("worker.lock")).with_context(cannot)?;
        lock.try_lock().context("another worker is running on it").with_context(cannot)?;
        let mut suspended = Vec::new();
        for entry in fs::read_dir(&tasks).with_context(cannot)? {
            let directory = entry.with_context(cannot)?.path();
            match fs::read(directory.join(MANIFEST)).ok().and_then(|bytes| codec::decode(1, &bytes).ok()) {
                Some(manifest) => suspended.push((directory, manifest)),
                None => remove(&directory),
            }
        }
        suspended.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(Self { tasks, suspended: Mutex::new(suspended), _lock: lock })
    }

    pub fn directory(&self, cluster: ClusterId, task: TaskId) -> PathBuf {
        self.tasks.join(format!("{cluster}-{task}"))
    }

    /// Moves into `directory` the suspended blocks that chain from the task's floor and are intact.
    pub fn adopt(
        &self,
        cluster: ClusterId,
        assignment: &Assignment,
        reading: &Reading,
        directory: &Path,
    ) -> Vec<Block> {
        let terms = Terms::of(cluster, assignment, reading);
        let ours = |(_, left): &mut (PathBuf, Suspended)| {
            left.terms == terms && left.blocks.iter().any(|block| block.spans.keys().eq(reading.floor.keys()))
        };
        let candidates: Vec<_> =
            self.suspended.lock().unwrap_or_else(PoisonError::into_inner).extract_if(.., ours).collect();
        let (mut adopted, mut next) = (Vec::new(), reading.floor.clone());
        for (former, left) in candidates {
            for block in left.blocks {
                let within = reading.boundaries.last().is_some_and(|ends| reaches(ends, &block.end()));
                if block.start() == next
                    && within
                    && let Ok(block) = block.moved(&former, directory)
                {
                    next = block.end();
                    adopted.push(block);
                }
            }
            remove(&former);
        }
        adopted
    }

    /// Discards the suspended blocks that no task has adopted.
    pub fn discard_suspended(&self) {
        let left = std::mem::take(&mut *self.suspended.lock().unwrap_or_else(PoisonError::into_inner));
        left.iter().for_each(|(directory, _)| remove(directory));
    }
}

/// Makes `blocks`, whose files are in `directory`, outlast the process.
pub(crate) fn suspend(
    cluster: ClusterId,
    assignment: &Assignment,
    reading: &Reading,
    directory: &Path,
    blocks: Vec<Block>,
) -> io::Result<()> {
    for segment in blocks.iter().flat_map(Block::files) {
        File::open(&segment.file)?.sync_all()?;
    }
    let manifest = directory.join(MANIFEST);
    fs::write(&manifest, codec::encode(1, &Suspended { terms: Terms::of(cluster, assignment, reading), blocks }))?;
    [manifest.as_path(), directory]
        .into_iter()
        .chain(directory.parent())
        .try_for_each(|path| File::open(path)?.sync_all())
}

pub(crate) fn remove(directory: &Path) {
    if let Err(error) = fs::remove_dir_all(directory)
        && error.kind() != io::ErrorKind::NotFound
    {
        warn!(directory = %directory.display(), %error, "cannot remove a task's files");
    }
}
