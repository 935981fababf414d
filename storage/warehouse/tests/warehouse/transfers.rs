//! Stores that are slow or careless, and disks that are full.

use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;
use std::{fmt, fs};

use async_trait::async_trait;
use futures::stream::BoxStream;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::throttle::{ThrottleConfig, ThrottledStore};
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt,
    PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use stoplog_model::Hash;
use stoplog_model::schema::Layout;
use stoplog_warehouse::{SegmentWriter, Transfer, Warehouse};
use tempfile::tempdir;
use tokio::time::Instant;

use crate::rows::{LIMITS, batch, schema};
use crate::store::each_kind;

fn taking_for_each_put(wait: Duration) -> Warehouse {
    let config = ThrottleConfig { wait_put_per_call: wait, ..ThrottleConfig::default() };
    Warehouse::over(Arc::new(ThrottledStore::new(InMemory::new(), config)), "s3://lake")
}

#[tokio::test(start_paused = true)]
async fn a_slow_upload_shows_that_it_lives_and_gets_through_in_the_end() {
    let directory = tempdir().unwrap();
    let (up, down) = (directory.path().join("up"), directory.path().join("down"));
    for size in [1 << 20, 9 << 20] {
        let bytes = vec![7; size];
        fs::write(&up, &bytes).unwrap();
        let warehouse = taking_for_each_put(Duration::from_secs(100));
        let (moved, calls, started) = (AtomicU64::new(0), AtomicU64::new(0), Instant::now());
        let transfer = Transfer::new(|bytes| {
            moved.fetch_add(bytes, Ordering::Relaxed);
            calls.fetch_add(1, Ordering::Relaxed);
        });
        for seconds in [30, 60] {
            let error = warehouse.upload_with(&up, "a", &transfer).await.unwrap_err();
            assert!(error.to_string().contains(&format!("no answer within {seconds} s")), "{error}");
        }
        warehouse.upload_with(&up, "a", &transfer).await.unwrap();
        assert_eq!(moved.swap(0, Ordering::Relaxed), size as u64);
        assert!(calls.load(Ordering::Relaxed) >= started.elapsed().as_secs());

        assert_eq!(warehouse.download_with("a", &down, &transfer).await.unwrap(), Hash::of(&[&bytes]));
        assert_eq!(moved.load(Ordering::Relaxed), size as u64);
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_upload_never_waits_long_for_a_store_that_hangs() {
    let directory = tempdir().unwrap();
    let file = directory.path().join("small");
    fs::write(&file, [0; 10 << 10]).unwrap();
    let (warehouse, transfer) = (taking_for_each_put(Duration::from_secs(86_400)), Transfer::default());
    for seconds in [30, 35, 35, 35] {
        let error = warehouse.upload_with(&file, "a", &transfer).await.unwrap_err();
        assert!(error.to_string().contains(&format!("no answer within {seconds} s")), "{error}");
    }
}

#[tokio::test]
async fn a_full_disk_is_told_from_other_failures() {
    let directory = tempdir().unwrap();
    let full = directory.path().join("block-0.parquet");
    symlink("/dev/full", &full).unwrap();
    let warehouse = each_kind(&directory).remove(0);
    warehouse.create("a", "rows".into()).await.unwrap();
    assert!(warehouse.download("a", &full).await.unwrap_err().is_disk_full());
    assert!(!warehouse.download("a", directory.path()).await.unwrap_err().is_disk_full());

    let schema = schema("n:long, name:string");
    for rows in [1, 50_000] {
        let mut writer = SegmentWriter::new(directory.path(), "block", &schema, &Layout::default(), LIMITS).unwrap();
        let error = writer.write(&batch(&schema, 0..rows)).and_then(|()| writer.finish()).unwrap_err();
        assert!(error.is_disk_full(), "{error}");
    }
}

#[tokio::test]
async fn a_store_that_ignores_a_conditional_put_is_found_out() {
    let directory = tempdir().unwrap();
    for warehouse in each_kind(&directory) {
        warehouse.check_conditional_create().await.unwrap();
        assert!(warehouse.list("", None).await.unwrap().is_empty());
        warehouse.create("a.probe", "".into()).await.unwrap();
        warehouse.check_not_overwritten("a.probe").await.unwrap();
    }
    let careless = Warehouse::over(Arc::new(Careless(InMemory::new())), "s3://lake");
    let error = careless.check_conditional_create().await.unwrap_err();
    assert!(error.to_string().starts_with("cannot use the warehouse s3://lake: it ignores conditional puts"));
    assert!(careless.list("", None).await.unwrap().is_empty());
    careless.create("a.probe", "".into()).await.unwrap();
    assert_eq!(careless.check_not_overwritten("a.probe").await.unwrap_err().to_string(), error.to_string());
}

/// A store that drops the condition of a put.
#[derive(Debug)]
struct Careless(InMemory);

impl fmt::Display for Careless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("careless")
    }
}

#[async_trait]
impl ObjectStore for Careless {
    async fn put_opts(&self, path: &Path, payload: PutPayload, _: PutOptions) -> Result<PutResult> {
        self.0.put(path, payload).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.0.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.0.get_opts(path, options).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        self.0.delete_stream(paths)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.0.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.0.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.0.copy_opts(from, to, options).await
    }
}
