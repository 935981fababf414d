//! The warehouse's bucket as a node sees it, across the network. A request may fail before or after it takes
//! effect, and may take effect long after its caller has given up or crashed.

use std::fmt;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use stoplog_warehouse::Warehouse;

use super::Place;
use super::network::request;
use crate::world::{chance, draw, strikes, world};

pub const WAREHOUSE: &str = "s3://lake/house";

static OBJECTS: LazyLock<InMemory> = LazyLock::new(InMemory::new);

/// `url` is the warehouse, or the location of a table below it.
pub fn open_warehouse(place: Place, url: &str) -> Warehouse {
    let prefix = url.strip_prefix(WAREHOUSE).expect("a location in the bucket");
    Warehouse::over(Arc::new(PrefixStore::new(Bucket(place), prefix)), url)
}

/// For a writer that no fault reaches.
pub fn read_object(path: &str) -> Bytes {
    at_once(async { OBJECTS.get(&path.into()).await?.bytes().await }).expect("the object exists")
}

pub fn write_object(path: &str, bytes: Bytes) {
    at_once(OBJECTS.put(&path.into(), bytes.clone().into())).expect("memory does not fail");
    world().files.get().written(path, bytes);
}

pub fn lose_object(path: &str) {
    at_once(OBJECTS.delete(&path.into())).expect("memory does not fail");
    world().files.get().deleted(path);
}

/// Removes the object, or else changes its bytes. The checks go on with what it was.
pub fn harm_object(path: &str, removes: bool) {
    let harmed = match removes {
        true => at_once(OBJECTS.delete(&path.into())),
        false => at_once(OBJECTS.put(&path.into(), "other bytes".into())).map(drop),
    };
    harmed.expect("memory does not fail");
    world().files.get().note_harmed(path, removes);
}

#[derive(Clone, Copy, Debug)]
struct Bucket(Place);

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the simulated bucket")
    }
}

fn failure(cause: impl Into<String>) -> Error {
    Error::Generic { store: "simulated", source: cause.into().into() }
}

fn at_once<T>(work: impl Future<Output = T>) -> T {
    tokio::task::unconstrained(work).now_or_never().expect("memory does not wait")
}

impl Bucket {
    async fn ask<T: Send + 'static>(
        self,
        writes: bool,
        work: impl Fn() -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let rate = world().profile.warehouse_errors;
        let fails = strikes("warehouse error", rate);
        if fails && chance(0.5) {
            return Err(failure("503 Slow Down"));
        }
        let late = writes && strikes("warehouse write after its timeout", rate / 2.0);
        let answer = request((self.0, Place::Bucket), if late { draw(1_600..8_000) } else { 0 }, work).await;
        if fails { Err(failure("500 Internal Error")) } else { answer.map_err(failure)? }
    }
}

#[async_trait]
impl ObjectStore for Bucket {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        let path = path.clone();
        self.ask(true, move || {
            let put = at_once(OBJECTS.put_opts(&path, payload.clone(), options.clone()))?;
            world().files.get().written(path.as_ref(), Bytes::from(payload.clone()));
            Ok(put)
        })
        .await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let path = path.clone();
        self.ask(false, move || at_once(OBJECTS.get_opts(&path, options.clone()))).await
    }

    /// One request for all of them, as S3 has it.
    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let bucket = *self;
        let deleted = async move {
            let paths: Vec<Path> = paths.try_collect().await?;
            let delete = |path: &Path| {
                world().files.get().deleted(path.as_ref());
                at_once(OBJECTS.delete(path)).map(|()| path.clone())
            };
            bucket.ask(true, move || Ok(stream::iter(paths.iter().map(delete).collect::<Vec<_>>()))).await
        };
        stream::once(deleted).try_flatten().boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let prefix = prefix.cloned();
        stream::once(self.ask(false, move || Ok(OBJECTS.list(prefix.as_ref())))).try_flatten().boxed()
    }

    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        unreachable!("no simulated file is large enough for parts")
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        unreachable!("a warehouse lists at any depth")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        unreachable!("a warehouse copies nothing in a bucket")
    }
}
