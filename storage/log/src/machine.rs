//! The state machine: applies committed entries, keeps their events, and makes and installs snapshots.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, OptionalSend, RaftSnapshotBuilder, StoredMembership};
use stoplog_model::format::StoredEvent;
use stoplog_model::state::State;
use stoplog_model::{Record, Seq, evolve};
use tokio::sync::watch;

use crate::keys::{self, EVENTS};
use crate::stored::{AppliedMark, Checkpoint, unreadable};
use crate::{Disk, Proposal, Types, Write};

const READ_BYTES_MAX: usize = 256 << 10;

/// A snapshot writes every segment, so it waits for an entry for each so many. Then an entry costs the same in a cluster
/// of any size.
const SEGMENTS_PER_ENTRY: u64 = 20;

/// A larger state is written on a thread of its own, so that it holds up no heartbeat.
const ITEMS_WRITTEN_IN_PLACE_MAX: u64 = 10_000;

/// The last applied entry, and the membership as of it.
type Applied = SnapshotMetaOf<Types>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SnapshotData {
    pub(crate) state: Arc<State>,
    /// The events up to the state's head that the sender has not trimmed. The archive has all earlier ones.
    pub(crate) events: Vec<StoredEvent>,
}

/// The applied state and the events on this disk, for readers.
#[derive(Clone)]
pub struct History {
    disk: Arc<dyn Disk>,
    state: watch::Sender<Arc<State>>,
    /// Held while the checkpoint is read or replaced, and while events are trimmed.
    checkpoint: Arc<Mutex<Option<(Applied, Seq)>>>,
}

#[derive(Clone)]
pub struct Machine {
    history: History,
    applied: Applied,
    state: Arc<State>,
    /// The index of the last entry in this process's last snapshot.
    snapshot_index: Option<u64>,
}

fn open(event: StoredEvent) -> io::Result<Record> {
    Record::open(event).map_err(unreadable)
}

impl History {
    pub fn state(&self) -> Arc<State> {
        self.state.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Arc<State>> {
        self.state.subscribe()
    }

    /// Some of the events after `after`. If they do not start right after it, the rest has been trimmed.
    pub fn events(&self, after: Seq) -> io::Result<Vec<Record>> {
        self.disk.read_all(EVENTS.from(after.saturating_add(1)), READ_BYTES_MAX)?.into_iter().map(open).collect()
    }

    /// The first event that this disk holds.
    pub fn first(&self) -> io::Result<Option<Seq>> {
        let first = self.disk.read_all(EVENTS.from(0), 1)?.pop().map(open).transpose()?;
        Ok(first.map(|record| record.seq))
    }

    /// Drops the events up to `archived`, except those that a restart would replay.
    pub fn trim(&self, archived: Seq) -> io::Result<()> {
        // A large checkpoint takes long to write, and the next trim makes up for this one.
        let Ok(checkpoint) = self.checkpoint.try_lock() else { return Ok(()) };
        let through = checkpoint.as_ref().map_or(0, |(_, seq)| archived.min(*seq));
        match self.first()? {
            Some(first) if first <= through => self.disk.write(vec![Write::Delete(EVENTS.range(first..through + 1))]),
            _ => Ok(()),
        }
    }

    fn checkpoint(&self) -> MutexGuard<'_, Option<(Applied, Seq)>> {
        self.checkpoint.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes a checkpoint together with `batch`, unless a later one has been written meanwhile.
    fn write_checkpoint(&self, applied: &Applied, state: &Arc<State>, mut batch: Vec<Write>) -> io::Result<()> {
        batch.push(Write::put(keys::CHECKPOINT, &Checkpoint { applied: applied.clone(), state: state.clone() }));
        let mut checkpoint = self.checkpoint();
        if checkpoint.as_ref().is_none_or(|(written, _)| written.last_log_id <= applied.last_log_id) {
            self.disk.write(batch)?;
            *checkpoint = Some((applied.clone(), state.head.seq));
        }
        Ok(())
    }
}

impl Machine {
    pub fn open(disk: Arc<dyn Disk>) -> io::Result<Self> {
        let checkpoint: Option<Checkpoint> = disk.read(keys::CHECKPOINT)?;
        let mark = checkpoint.as_ref().map(|checkpoint| (checkpoint.applied.clone(), checkpoint.state.head.seq));
        let mut state = checkpoint.map(|checkpoint| Arc::unwrap_or_clone(checkpoint.state)).unwrap_or_default();
        let history =
            History { disk: disk.clone(), state: watch::Sender::default(), checkpoint: Arc::new(Mutex::new(mark)) };
        while let Some(records) = Some(history.events(state.head.seq)?).filter(|records| !records.is_empty()) {
            for record in records {
                record.check_follows(state.head).map_err(unreadable)?;
                evolve(&mut state, &record);
            }
        }
        let AppliedMark { applied, seq } = disk.read(keys::APPLIED)?.unwrap_or_default();
        if seq != state.head.seq {
            return Err(unreadable(format!("event {seq} was applied, but the events end at {}", state.head.seq)));
        }
        let state = Arc::new(state);
        history.state.send_replace(state.clone());
        Ok(Self { history, applied, state, snapshot_index: None })
    }

    pub fn history(&self) -> History {
        self.history.clone()
    }

    fn applied_mark(&self) -> Write {
        Write::put(keys::APPLIED, &AppliedMark { applied: self.applied.clone(), seq: self.state.head.seq })
    }

    /// Whether the proposal took effect.
    fn apply_proposal(&mut self, proposal: Proposal, batch: &mut Vec<Write>) -> io::Result<bool> {
        match proposal {
            Proposal::Events { after, events } if after == self.state.head.hash => {
                let state = Arc::make_mut(&mut self.state);
                for event in events {
                    let record = open(event)?;
                    evolve(state, &record);
                    batch.push(Write::put(EVENTS.at(record.seq), record.stored()));
                }
            }
            Proposal::Restore(state) if self.state.head.seq == 0 => {
                // The next snapshot is not put off, since it lets Raft drop this large entry.
                (self.state, self.snapshot_index) = (state, None);
                self.history.write_checkpoint(&self.applied, &self.state, vec![self.applied_mark()])?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn publish(&self) {
        self.history.state.send_if_modified(|published| {
            let moved = published.head != self.state.head;
            *published = self.state.clone();
            moved
        });
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + OptionalSend,
    {
        let (mut batch, mut answers) = (Vec::new(), Vec::new());
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            let took_effect = match entry.payload {
                EntryPayload::Blank => true,
                EntryPayload::Normal(proposal) => self.apply_proposal(proposal, &mut batch)?,
                EntryPayload::Membership(membership) => {
                    self.applied.last_membership = StoredMembership::new(Some(entry.log_id), membership);
                    true
                }
            };
            answers.extend(responder.map(|responder| (responder, took_effect)));
        }
        // Unsynced: the entries are on the disk, and are applied again if this is lost.
        batch.push(self.applied_mark());
        self.history.disk.write(batch)?;
        self.publish();
        answers.into_iter().for_each(|(responder, took_effect)| responder.send(took_effect));
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Self> {
        let index = self.applied.last_log_id.map_or(0, |id| id.index);
        let due = self.snapshot_index.map_or(0, |last| last + self.state.segment_count() / SEGMENTS_PER_ENTRY);
        if index < due && !force {
            return None;
        }
        self.snapshot_index = Some(index);
        Some(self.clone())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, applied: &Applied, snapshot: SnapshotData) -> io::Result<()> {
        (self.applied, self.state) = (applied.clone(), snapshot.state);
        self.snapshot_index = applied.last_log_id.map(|id| id.index);
        let mut batch = vec![Write::Delete(EVENTS.from(0)), self.applied_mark()];
        let newest_first = snapshot.events.iter().rev().zip((1..=self.state.head.seq).rev());
        batch.extend(newest_first.map(|(event, seq)| Write::put(EVENTS.at(seq), event)));
        self.history.write_checkpoint(applied, &self.state, batch)?;
        self.history.disk.sync().await?;
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        let (_unchanging, disk) = (self.history.checkpoint(), &self.history.disk);
        let Some(Checkpoint { applied: meta, state }) = disk.read(keys::CHECKPOINT)? else { return Ok(None) };
        let events = disk.read_all(EVENTS.range(0..state.head.seq + 1), usize::MAX)?;
        Ok(Some(openraft::Snapshot { meta, snapshot: SnapshotData { state, events } }))
    }
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = SnapshotData;

    /// Raft keeps only the result's `meta`, and asks for the current snapshot when it has one to send.
    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        let machine = self.clone();
        let write = move || machine.history.write_checkpoint(&machine.applied, &machine.state, Vec::new());
        if self.state.item_count() <= ITEMS_WRITTEN_IN_PLACE_MAX {
            write()?;
        } else {
            tokio::task::spawn_blocking(write).await??;
        }
        self.history.disk.sync().await?;
        let snapshot = SnapshotData { state: self.state.clone(), events: Vec::new() };
        Ok(openraft::Snapshot { meta: self.applied.clone(), snapshot })
    }
}

impl SnapshotData {
    /// The oldest version of a frame that can hold it.
    pub fn version(&self) -> u8 {
        self.state.checkpoint_version()
    }

    /// Checks a received snapshot, since a failure to install one stops the node.
    pub fn validate(&self) -> Result<(), String> {
        let mut head = None;
        for event in &self.events {
            let record = Record::open(event.clone()).map_err(|error| error.to_string())?;
            head.map(|head| record.check_follows(head)).transpose()?;
            head = Some(record.head());
        }
        if head.is_some_and(|head| head != self.state.head) {
            return Err("the snapshot's events do not end at its state".into());
        }
        Ok(())
    }
}
