//! The warehouse as a set of files.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use async_trait::async_trait;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, PutMultipartOptions,
    PutOptions, PutPayload, PutResult, Result, UploadPart,
};
use stoplog_model::Hash;
use stoplog_warehouse::{FileIoProperties, Warehouse};
use tempfile::{TempDir, tempdir};

/// A warehouse in a directory, one in memory, which behaves like a bucket, and those that `make test-stores` serves.
pub fn each_kind(directory: &TempDir) -> Vec<Warehouse> {
    let local = Warehouse::open(directory.path().join("new ware#house").to_str().unwrap()).unwrap();
    let mut warehouses = vec![local, Warehouse::over(Arc::new(InMemory::new()), "s3://lake/w")];
    let served = std::env::var("STOPLOG_TEST_STORES").unwrap_or("{}".into());
    let unique = directory.path().file_name().unwrap().display();
    for (url, vended) in serde_json::from_str::<BTreeMap<String, FileIoProperties>>(&served).unwrap() {
        warehouses.push(Warehouse::open(&format!("{url}/own{unique}")).unwrap());
        warehouses.push(Warehouse::open_table(&format!("{url}/vended{unique}"), &vended).unwrap());
    }
    warehouses
}

#[test]
fn a_warehouse_has_one_spelling() {
    let here = std::env::current_dir().unwrap();
    assert_eq!(Warehouse::normalize("./a/../b/").unwrap(), here.join("b").to_str().unwrap());
    assert_eq!(Warehouse::normalize("file:///srv/my%20lake/").unwrap(), "/srv/my lake");
    assert_eq!(Warehouse::normalize("S3://lake/a/b/").unwrap(), "s3://lake/a/b");
    assert_eq!(Warehouse::normalize("s3://lake/").unwrap(), "s3://lake");
    assert_eq!(Warehouse::normalize("GS://lake/a/").unwrap(), "gs://lake/a");
    let azure = Warehouse::normalize("ABFSS://Lake@Me.blob.core.windows.net/A/").unwrap();
    assert_eq!(azure, "abfss://lake@me.dfs.core.windows.net/A");
}

#[test]
fn any_other_url_is_refused_without_its_secrets() {
    let wrong = [
        "",
        "hdfs://lake",
        "gs://",
        "gs://lake/a#b",
        "abfss://lake/a",
        "abfss://lake@me.dfs.example.invalid/a",
        "abfss://lake:sesame@me.dfs.core.windows.net",
        "abfss://lake@me.dfs.core.windows.net/a?sig=sesame",
        "s3://",
        "s3://me:sesame@lake",
        "s3://lake/a//b",
        "s3://lake/a?key=sesame",
        "file://host/a",
    ];
    for url in wrong {
        assert!(Warehouse::normalize(url).is_err_and(|error| !error.to_string().contains("sesame")), "{url}");
    }
}

#[tokio::test]
async fn files_are_created_once_listed_in_order_and_deleted() {
    let directory = tempdir().unwrap();
    for warehouse in each_kind(&directory) {
        for path in ["t/b/2", "t/c", "t/a", "t2/a"] {
            assert!(warehouse.create(path, "first".into()).await.unwrap());
        }
        assert!(!warehouse.create("t/a", "second".into()).await.unwrap());
        assert_eq!(warehouse.get("t/a").await.unwrap(), "first");
        assert_eq!(warehouse.list("t", None).await.unwrap(), ["t/a", "t/b/2", "t/c"]);
        assert_eq!(warehouse.list("t", Some("t/b/2")).await.unwrap(), ["t/c"]);
        assert!(warehouse.list("absent", None).await.unwrap().is_empty());

        warehouse.delete(&["t/absent", "t/a", "t/c"].map(String::from)).await.unwrap();
        assert_eq!(warehouse.list("t", None).await.unwrap(), ["t/b/2"]);
        let error = warehouse.get("t/a").await.unwrap_err();
        assert!(error.is_not_found());
        assert_eq!(error.to_string(), format!("cannot read {}/t/a: it does not exist", warehouse.url()));
        assert!(warehouse.get("../outside").await.is_err_and(|error| !error.is_not_found()));
    }
}

#[tokio::test]
async fn a_file_of_any_size_goes_up_twice_and_comes_down() {
    let directory = tempdir().unwrap();
    let (up, down) = (directory.path().join("up"), directory.path().join("down"));
    for repeats in [0, 1, 2_500_000] {
        let bytes = b"stoplog".repeat(repeats);
        fs::write(&up, &bytes).unwrap();
        for warehouse in each_kind(&directory) {
            warehouse.upload(&up, "t/data/a").await.unwrap();
            warehouse.upload(&up, "t/data/a").await.unwrap();
            assert_eq!(warehouse.download("t/data/a", &down).await.unwrap(), Hash::of(&[&bytes]));
            assert!(fs::read(&down).unwrap() == bytes);
        }
    }
}

#[tokio::test]
async fn an_upload_that_fails_or_is_dropped_is_aborted() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("large");
    fs::write(&file, vec![0; 9 << 20]).unwrap();
    for hangs in [false, true] {
        let (aborts, mut aborted) = unbounded();
        let warehouse = Warehouse::over(Arc::new(BrokenUploads { hangs, aborts }), "s3://lake");
        let outcome = warehouse.upload(&file, "a").now_or_never();
        assert_eq!(outcome.map(|outcome| outcome.is_err()), (!hangs).then_some(true));
        drop(warehouse);
        assert_eq!(aborted.by_ref().count().await, 1);
    }
}

/// A store that can only begin a multipart upload, whose parts then fail or hang.
#[derive(Clone, Debug)]
struct BrokenUploads {
    hangs: bool,
    aborts: UnboundedSender<()>,
}

fn broken<T>() -> Result<T> {
    Err(object_store::Error::Generic { store: "broken", source: "no room".into() })
}

impl std::fmt::Display for BrokenUploads {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("broken")
    }
}

#[async_trait]
impl MultipartUpload for BrokenUploads {
    fn put_part(&mut self, _: PutPayload) -> UploadPart {
        if self.hangs { std::future::pending().boxed() } else { std::future::ready(broken()).boxed() }
    }

    async fn complete(&mut self) -> Result<PutResult> {
        broken()
    }

    async fn abort(&mut self) -> Result<()> {
        self.aborts.unbounded_send(()).or(broken())
    }
}

#[async_trait]
impl ObjectStore for BrokenUploads {
    async fn put_multipart_opts(&self, _: &Path, _: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        Ok(Box::new(self.clone()))
    }

    async fn put_opts(&self, _: &Path, _: PutPayload, _: PutOptions) -> Result<PutResult> {
        broken()
    }

    async fn get_opts(&self, _: &Path, _: GetOptions) -> Result<GetResult> {
        broken()
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        paths.map(|_| broken()).boxed()
    }

    fn list(&self, _: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        futures::stream::iter([broken()]).boxed()
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> Result<ListResult> {
        broken()
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> Result<()> {
        broken()
    }
}
