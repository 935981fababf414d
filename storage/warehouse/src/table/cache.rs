//! Parsed metadata files, so that a commit need not read back what the one before wrote.
//!
//! These files never change, so an entry is never stale.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use iceberg::spec::ManifestFile;

use super::manifest::{self, Entry};
use super::metadata::Metadata;
use crate::error::Cause;
use crate::{Error, Warehouse};

/// Counted as the files are stored. Parsed, they take a few times as much.
const CACHED_BYTES_MAX: usize = 16 << 20;

pub type Parsed = Arc<dyn Any + Send + Sync>;

/// A kind of file in a table's metadata directory.
pub trait Parse: Sized + Send + Sync + 'static {
    fn parse(bytes: &[u8]) -> Result<Self, Cause>;
}

impl Parse for Metadata {
    fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        Ok(serde_json::from_slice(bytes)?)
    }
}

impl Parse for Vec<ManifestFile> {
    fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        manifest::decode_list(bytes)
    }
}

impl Parse for Vec<Entry> {
    fn parse(bytes: &[u8]) -> Result<Self, Cause> {
        manifest::decode(bytes)
    }
}

#[derive(Default)]
pub struct Cache(Mutex<Generations>);

/// When the young generation is full it becomes the old one. Use moves a file back.
#[derive(Default)]
struct Generations {
    young: BTreeMap<String, (Parsed, usize)>,
    young_bytes: usize,
    old: BTreeMap<String, (Parsed, usize)>,
}

impl Generations {
    fn remove(&mut self, path: &str) -> Option<(Parsed, usize)> {
        let young = self.young.remove(path).inspect(|(_, bytes)| self.young_bytes -= bytes);
        young.or_else(|| self.old.remove(path))
    }

    fn insert(&mut self, path: &str, parsed: Parsed, bytes: usize) {
        self.remove(path);
        if bytes > CACHED_BYTES_MAX / 2 {
            return;
        }
        if self.young_bytes + bytes > CACHED_BYTES_MAX / 2 {
            self.old = std::mem::take(&mut self.young);
            self.young_bytes = 0;
        }
        self.young.insert(path.into(), (parsed, bytes));
        self.young_bytes += bytes;
    }
}

impl Cache {
    fn lock(&self) -> MutexGuard<'_, Generations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn get<T: Parse>(&self, path: &str) -> Option<Arc<T>> {
        let mut generations = self.lock();
        let (parsed, bytes) = generations.remove(path)?;
        generations.insert(path, parsed.clone(), bytes);
        parsed.downcast().ok()
    }

    pub(super) fn insert(&self, path: &str, parsed: Parsed, bytes: usize) {
        self.lock().insert(path, parsed, bytes);
    }

    pub(crate) fn forget(&self, path: &str) {
        self.lock().remove(path);
    }
}

impl Warehouse {
    /// Frees the metadata that it has kept in memory. Another node's commits would leave it unused for ever.
    pub fn forget_metadata(&self) {
        *self.cache.lock() = Generations::default();
    }

    /// Reads a file that later commits are likely to need again.
    pub(super) async fn load<T: Parse>(&self, path: &str) -> Result<Arc<T>, Error> {
        if let Some(parsed) = self.cache.get(path) {
            return Ok(parsed);
        }
        let (parsed, bytes) = self.fetch::<T>(path).await?;
        self.cache.insert(path, parsed.clone(), bytes);
        Ok(parsed)
    }

    /// Reads a file without caching it, so that it displaces none that commits need.
    pub(super) async fn load_once<T: Parse>(&self, path: &str) -> Result<Arc<T>, Error> {
        match self.cache.get(path) {
            Some(parsed) => Ok(parsed),
            None => Ok(self.fetch(path).await?.0),
        }
    }

    async fn fetch<T: Parse>(&self, path: &str) -> Result<(Arc<T>, usize), Error> {
        let bytes = self.get(path).await?;
        let size = bytes.len();
        let parsed = self.compute(move || T::parse(&bytes)).await;
        Ok((Arc::new(parsed.map_err(|cause| self.error("read", path, cause))?), size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_keeps_what_is_used() {
        let cache = Cache::default();
        let holds = |path: &str| cache.get::<Vec<Entry>>(path).is_some();
        for file in 0..100 {
            cache.insert(&file.to_string(), Arc::new(Vec::<Entry>::new()), CACHED_BYTES_MAX / 10);
            assert!(holds("0"));
        }
        let generations = cache.lock();
        assert!(generations.young.len() + generations.old.len() <= 10);
    }

    #[tokio::test]
    async fn it_keeps_no_deleted_file_and_nothing_from_an_earlier_term() {
        let directory = tempfile::tempdir().unwrap();
        let warehouse = Warehouse::open(directory.path().to_str().unwrap()).unwrap();
        let held = || ["deleted", "kept"].map(|path| warehouse.cache.get::<Vec<Entry>>(path).is_some());
        for path in ["deleted", "kept"] {
            warehouse.cache.insert(path, Arc::new(Vec::<Entry>::new()), 1);
        }
        warehouse.delete(&["deleted".into()]).await.unwrap();
        assert_eq!(held(), [false, true]);
        warehouse.forget_metadata();
        assert_eq!(held(), [false, false]);
    }
}
