//! A coordinator's disk, which loses unsynced writes in a crash.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use stoplog_log::{Disk, Write};

use crate::world::{Alone, chance, count, draw, rest, strikes, world};

type Values = BTreeMap<Vec<u8>, Vec<u8>>;

#[derive(Default)]
pub struct Drive(Alone<Contents>);

#[derive(Default)]
struct Contents {
    visible: Values,
    durable: Values,
    unsynced: VecDeque<Vec<Write>>,
    /// The batches that have left `unsynced`.
    synced: usize,
}

fn apply(values: &mut Values, batch: Vec<Write>) {
    for write in batch {
        match write {
            Write::Put(key, value) => drop(values.insert(key, value)),
            Write::Delete(keys) => values.extract_if(keys, |_, _| true).for_each(drop),
        }
    }
}

impl Contents {
    fn persist(&mut self, batches: usize) {
        self.unsynced.drain(..batches).for_each(|batch| apply(&mut self.durable, batch));
        self.synced += batches;
    }
}

impl Drive {
    /// Makes durable what the last process left unsynced, as RocksDB does when it opens.
    pub fn open(self: &Arc<Self>) -> Arc<dyn Disk> {
        let mut contents = self.0.get();
        let batches = contents.unsynced.len();
        contents.persist(batches);
        self.clone()
    }

    /// Keeps some of the unsynced writes, oldest first, and loses the rest.
    pub fn lose_power(&self) {
        let mut contents = self.0.get();
        let kept = if chance(0.5) { 0 } else { draw(0..contents.unsynced.len() as u64 + 1) };
        contents.persist(kept as usize);
        contents.unsynced.drain(..).for_each(|_| count("unsynced write lost"));
        contents.visible = contents.durable.clone();
    }

    pub fn wipe(&self) {
        *self.0.get() = Contents::default();
    }
}

#[async_trait]
impl Disk for Drive {
    fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.get().visible.get(key).cloned())
    }

    fn scan(&self, keys: Range<Vec<u8>>, bytes_max: usize) -> io::Result<Vec<Vec<u8>>> {
        let mut bytes = 0;
        let fits = |value: &&Vec<u8>| {
            bytes += value.len();
            bytes - value.len() < bytes_max
        };
        Ok(self.0.get().visible.range(keys).map(|(_, value)| value).take_while(fits).cloned().collect())
    }

    fn last(&self, keys: Range<Vec<u8>>) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.get().visible.range(keys).next_back().map(|(_, value)| value.clone()))
    }

    /// The checker sees each event at the moment when a node applies it.
    fn write(&self, batch: Vec<Write>) -> io::Result<()> {
        for write in &batch {
            if let Write::Put(key, value) = write
                && key.starts_with(b"e")
            {
                world().history.get().applied(value);
            }
        }
        let mut contents = self.0.get();
        contents.unsynced.push_back(batch.clone());
        apply(&mut contents.visible, batch);
        Ok(())
    }

    async fn sync(&self) -> io::Result<()> {
        let written = {
            let contents = self.0.get();
            contents.synced + contents.unsynced.len()
        };
        rest(if strikes("slow sync", world().profile.slow_syncs) { 20..300 } else { 0..3 }).await;
        let mut contents = self.0.get();
        let batches = written.saturating_sub(contents.synced);
        contents.persist(batches);
        Ok(())
    }
}
