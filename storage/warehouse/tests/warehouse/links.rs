//! A segment that is uploaded to a directory on the same disk.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use stoplog_model::Hash;
use stoplog_warehouse::{LocalSegment, Transfer, Warehouse, create_anew};
use tempfile::{TempDir, tempdir};

const PATH: &str = "table/data/a";

fn write(file: &Path, bytes: &[u8]) -> LocalSegment {
    create_anew(file).unwrap().write_all(bytes).unwrap();
    let (checksum, bytes) = (Hash::of(&[bytes]), bytes.len() as u64);
    LocalSegment { file: file.into(), rows: 1, bytes, checksum, partition: <_>::default() }
}

fn warehouse_in(directory: &TempDir) -> Warehouse {
    Warehouse::open(directory.path().join("lake").to_str().unwrap()).unwrap()
}

fn names_of(local: &LocalSegment) -> u64 {
    local.file.metadata().unwrap().nlink()
}

#[tokio::test]
async fn it_outlives_every_later_use_of_its_local_name() {
    let directory = tempdir().unwrap();
    let (warehouse, file) = (warehouse_in(&directory), directory.path().join("local"));
    let local = write(&file, b"first");
    warehouse.upload_segment(&local, PATH, &Transfer::default()).await.unwrap();
    warehouse.put("other", "other".into()).await.unwrap();
    warehouse.download("other", &file).await.unwrap();
    assert_eq!(warehouse.get(PATH).await.unwrap(), "first");

    let local = write(&file, b"second");
    warehouse.upload_segment(&local, "table/data/b", &Transfer::default()).await.unwrap();
    write(&file, b"third");
    assert_eq!(warehouse.get("table/data/b").await.unwrap(), "second");
}

#[tokio::test]
async fn it_can_be_uploaded_twice() {
    let directory = tempdir().unwrap();
    let (warehouse, local) = (warehouse_in(&directory), write(&directory.path().join("local"), b"rows"));
    for _ in 0..2 {
        warehouse.upload_segment(&local, PATH, &Transfer::default()).await.unwrap();
    }
    assert_eq!(warehouse.get(PATH).await.unwrap(), "rows");
    assert_eq!(fs::read_dir(warehouse.location("table/data")).unwrap().count(), 1);
}

#[tokio::test]
async fn it_is_linked_unless_the_warehouse_gives_its_files_a_group() {
    for (mode, names) in [(0o755, 2), (0o2755, 1)] {
        let directory = tempdir().unwrap();
        let (warehouse, local) = (warehouse_in(&directory), write(&directory.path().join("local"), b"rows"));
        fs::set_permissions(warehouse.url(), Permissions::from_mode(mode)).unwrap();
        warehouse.upload_segment(&local, PATH, &Transfer::default()).await.unwrap();
        // Where every directory has a security label, nothing is linked.
        let has_labels = rustix::fs::listxattr(directory.path(), &mut [0_u8; 0]) != Ok(0);
        assert_eq!(names_of(&local), if has_labels { 1 } else { names });
        assert_eq!(warehouse.get(PATH).await.unwrap(), "rows");
    }
}

#[tokio::test]
async fn it_reaches_a_location_however_a_catalog_spells_that() {
    for scheme in ["", "file:", "file://"] {
        let directory = tempdir().unwrap();
        let location = format!("{scheme}{}/lake", directory.path().display());
        let warehouse = Warehouse::open_table(&location, &<_>::default()).unwrap();
        let local = write(&directory.path().join("local"), b"rows");
        warehouse.upload_segment(&local, PATH, &Transfer::default()).await.unwrap();
        assert_eq!(fs::read(directory.path().join("lake").join(PATH)).unwrap(), b"rows");
    }
}
