//! The warehouse as a set of files. Every path is relative to it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt, PutMode};
use stoplog_model::Hash;
use tokio::sync::OnceCell;
use tokio::task::JoinError;

use crate::address::{Address, path_below};
use crate::cloud::{self, FileIoProperties, Overrides, Service, Stores};
use crate::error::{Cause, Error};
use crate::table::Cache;

/// How many small files one call reads or writes at a time.
pub(crate) const REQUESTS_IN_FLIGHT_MAX: usize = 16;

#[derive(Clone)]
pub struct Warehouse {
    pub(crate) store: Arc<dyn ObjectStore>,
    /// The same store for segments, whose requests have no time limit but that of their [`crate::Transfer`].
    pub(crate) untimed: Arc<dyn ObjectStore>,
    pub(crate) backing: Backing,
    pub(crate) cache: Arc<Cache>,
    pub(crate) salt: Arc<OnceCell<Hash>>,
    url: Arc<str>,
    service: Arc<Service>,
    overrides: Arc<Overrides>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Backing {
    Directory,
    Bucket,
    /// A store that was handed in. Nothing may leave the calling thread or draw a random number.
    Given,
}

impl Warehouse {
    /// The one spelling of a warehouse: an absolute path, or a bucket's URL without a slash at its end.
    pub fn normalize(url: &str) -> Result<String, Error> {
        Ok(Address::parse(url)?.url())
    }

    /// Creates the directory, or sets up a client from the `AWS_*`, `GOOGLE_*` or `AZURE_*` variables. Sends no request.
    pub fn open(url: &str) -> Result<Warehouse, Error> {
        let address = Address::parse(url)?;
        let url = address.url();
        let open = || {
            if let Address::Directory(path) = &address {
                std::fs::create_dir_all(path)?;
            }
            Self::connect(&address, &url, Overrides::default())
        };
        open().map_err(|cause| Error::new("open the warehouse", &url, cause))
    }

    /// The files at a table's location in another catalog, whose `properties` override the node's variables.
    ///
    /// Locations keep the catalog's spelling. It sends no request and creates no directory.
    pub fn open_table(location: &str, properties: &FileIoProperties) -> Result<Warehouse, Error> {
        let address = Address::parse_table(location)?;
        let url = location.trim_end_matches('/');
        let open = || Self::connect(&address, url, Overrides::read(&address, properties)?);
        open().map_err(|cause| Error::new("open the location", url, cause))
    }

    /// Gives the credentials in `properties` to a table's warehouse, its clones and their transfers under way.
    ///
    /// If more than the credentials differs from what it was opened with, it changes nothing and returns false.
    pub fn renew(&self, properties: &FileIoProperties) -> Result<bool, Error> {
        let newer = Overrides::read(&Address::parse_table(&self.location(""))?, properties);
        let newer = newer.map_err(|cause| Error::new("renew the credentials for", &self.url, cause))?;
        Ok(self.overrides.renew(&newer))
    }

    fn connect(address: &Address, url: &str, overrides: Overrides) -> Result<Warehouse, Cause> {
        let (backing, Stores { timed, untimed, service }) = match address {
            Address::Bucket { bucket, prefix } => (Backing::Bucket, cloud::connect(bucket, prefix, &overrides)?),
            Address::Directory(path) => {
                let store = directory_store(path)?;
                (Backing::Directory, Stores { timed: store.clone(), untimed: store, service: Service::default() })
            }
        };
        Ok(Self { backing, untimed, service: service.into(), overrides: overrides.into(), ..Self::over(timed, url) })
    }

    /// A warehouse in `store`, which must support conditional puts. It suits a deterministic simulation.
    pub fn over(store: Arc<dyn ObjectStore>, url: &str) -> Warehouse {
        Self {
            untimed: store.clone(),
            store,
            backing: Backing::Given,
            cache: Arc::default(),
            salt: Arc::default(),
            url: url.into(),
            service: Arc::default(),
            overrides: Arc::default(),
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Empty unless the warehouse is on S3.
    pub fn service(&self) -> &Service {
        &self.service
    }

    /// What a reader can open: an absolute path or a URL.
    pub fn location(&self, path: &str) -> String {
        format!("{}/{path}", self.url.strip_suffix('/').unwrap_or(&self.url))
    }

    /// The location with a scheme, which some engines need in order to choose a file system. As in Iceberg's own
    /// writers, the path is not escaped.
    pub fn uri(&self, path: &str) -> String {
        let scheme = if self.backing == Backing::Directory && self.url.starts_with('/') { "file://" } else { "" };
        format!("{scheme}{}", self.location(path))
    }

    /// The reverse of [`Self::location`], for any spelling of the store: `s3a://` for `s3://`, or `file:` for none.
    pub(crate) fn path_of<'a>(&self, location: &'a str) -> Result<&'a str, Cause> {
        let moved = || format!("it refers to {location}, outside the warehouse; Iceberg tables cannot be moved").into();
        let own = self.location("");
        location.strip_prefix(&own).or_else(|| path_below(&own, location)).ok_or_else(moved)
    }

    pub async fn get(&self, path: &str) -> Result<Bytes, Error> {
        self.attempt("read", path, async { Ok(self.store.get(&Path::parse(path)?).await?.bytes().await?) }).await
    }

    pub(crate) async fn get_range(&self, path: &str, range: Range<u64>) -> Result<Bytes, Error> {
        self.attempt("read", path, async { Ok(self.store.get_range(&Path::parse(path)?, range).await?) }).await
    }

    /// Writes the file unless it exists, and says whether it did.
    ///
    /// A request whose reply is lost is sent again, so the file that exists may be this call's own.
    pub async fn create(&self, path: &str, bytes: Bytes) -> Result<bool, Error> {
        self.attempt("write", path, async {
            let key = Path::parse(path)?;
            match self.store.put_opts(&key, bytes.into(), PutMode::Create.into()).await {
                Ok(_) => Ok(true),
                // S3 gives the same answer while another write is under way, and that one may yet fail.
                Err(object_store::Error::AlreadyExists { .. }) => Ok(self.store.head(&key).await.map(|_| false)?),
                Err(cause) => Err(cause.into()),
            }
        })
        .await
    }

    /// Writes the file, in place of any that is there.
    pub async fn put(&self, path: &str, bytes: Bytes) -> Result<(), Error> {
        self.attempt("write", path, async { Ok(self.store.put(&Path::parse(path)?, bytes.into()).await.map(drop)?) })
            .await
    }

    /// Keeps long work off the runtime's threads, except in a simulation.
    pub async fn compute<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> T {
        if self.backing == Backing::Given {
            return work();
        }
        match tokio::task::spawn_blocking(work).await.map_err(JoinError::try_into_panic) {
            Ok(outcome) => outcome,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// The files under `directory` at any depth, sorted; with `after`, only those that sort after that path.
    pub async fn list(&self, directory: &str, after: Option<&str>) -> Result<Vec<String>, Error> {
        self.list_where(directory, after, &|_| true).await
    }

    /// As [`Self::list`], but it holds only the paths that are wanted.
    pub(crate) async fn list_where(
        &self,
        directory: &str,
        after: Option<&str>,
        is_wanted: &(dyn Fn(&str) -> bool + Sync),
    ) -> Result<Vec<String>, Error> {
        self.attempt("list", directory, async {
            let prefix = Path::parse(directory)?;
            let mut listing = match after {
                Some(after) => self.store.list_with_offset(Some(&prefix), &Path::parse(after)?),
                None => self.store.list(Some(&prefix)),
            };
            let mut paths = Vec::<String>::new();
            while let Some(file) = listing.try_next().await? {
                paths.extend(is_wanted(file.location.as_ref()).then(|| file.location.into()));
            }
            // Some services, such as Azure's emulator, ignore where a listing is to start.
            paths.retain(|path| after.is_none_or(|after| path.as_str() > after));
            paths.sort_unstable();
            Ok(paths)
        })
        .await
    }

    /// Deletes as many of the files as it can, and reports the first failure. A missing file is no failure.
    pub async fn delete(&self, paths: &[String]) -> Result<(), Error> {
        paths.iter().for_each(|path| self.cache.forget(path));
        let keys = paths.iter().map(|path| Path::parse(path).map_err(|cause| self.error("delete", path, cause)));
        let keys = keys.collect::<Result<Vec<_>, _>>()?;
        let outcomes: Vec<_> = self.store.delete_stream(stream::iter(keys).map(Ok).boxed()).collect().await;
        let failures = outcomes.into_iter().filter_map(Result::err);
        let mut errors = failures.map(|cause| Error::new("delete files in", &self.url, cause));
        errors.find(|error| !error.is_not_found()).map_or(Ok(()), Err)
    }

    pub(crate) fn error(&self, action: &'static str, path: &str, cause: impl Into<Cause>) -> Error {
        Error::new(action, self.location(path), cause)
    }

    /// Runs `work`, and names the action and the path in its failure.
    pub(crate) async fn attempt<T>(
        &self,
        action: &'static str,
        path: &str,
        work: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, Error> {
        work.await.map_err(|cause| self.error(action, path, cause))
    }
}

/// A directory that is missing is created by the first write.
fn directory_store(path: &str) -> Result<Arc<dyn ObjectStore>, Cause> {
    if std::path::Path::new(path).exists() {
        return Ok(Arc::new(LocalFileSystem::new_with_prefix(path)?.with_fsync(true)));
    }
    Ok(Arc::new(PrefixStore::new(LocalFileSystem::new().with_fsync(true), Path::parse(path)?)))
}

impl fmt::Debug for Warehouse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Warehouse").field(&self.url).finish()
    }
}
