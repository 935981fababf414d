//! Gives a local file a second name in a warehouse on the same disk, which saves writing it twice.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use object_store::path::Path as Key;
use rustix::fs::{Mode, Timespec, Timestamps, UTIME_NOW, futimens, listxattr};

use crate::address::Address;
use crate::error::Cause;
use crate::store::Backing;
use crate::{Error, LocalSegment, Transfer, Warehouse};

/// Creates or empties a local file. If the warehouse shares the one that has its name, that one is left as it was.
pub fn create_anew(file: &Path) -> io::Result<File> {
    if file.metadata().is_ok_and(|existing| existing.nlink() > 1) {
        fs::remove_file(file)?;
    }
    File::create(file)
}

impl Warehouse {
    /// Like [`Self::upload_with`], for a file that came from [`create_anew`] and is never written again.
    ///
    /// A crash during the call may leave a part of the file at `path`, so that must be a name that nothing refers to yet.
    pub async fn upload_segment(&self, local: &LocalSegment, path: &str, transfer: &Transfer<'_>) -> Result<(), Error> {
        if !self.attempt("write", path, self.link(local, path, transfer)).await? {
            return self.upload_with(&local.file, path, transfer).await;
        }
        transfer.report(local.bytes);
        Ok(())
    }

    /// Returns false if the file has to be copied.
    async fn link(&self, local: &LocalSegment, path: &str, transfer: &Transfer<'_>) -> Result<bool, Cause> {
        let (Backing::Directory, Ok(Address::Directory(root))) = (self.backing, Address::parse_table(self.url()))
        else {
            return Ok(false);
        };
        let (file, target) = (local.file.clone(), Path::new(&root).join(Key::parse(path)?.as_ref()));
        let linking = async { Ok(self.compute(move || link_durably(&file, &target)).await) };
        Ok(transfer.wait_for_bytes(local.bytes, linking).await??)
    }
}

/// It never replaces `target`. So an attempt that was given up on cannot undo a later one, and a file whose sync has failed
/// is copied the next time.
fn link_durably(file: &Path, target: &Path) -> io::Result<bool> {
    let (Some(origin), Some(directory)) = (file.parent(), target.parent()) else { return Ok(false) };
    let missing = directory.ancestors().take_while(|ancestor| !ancestor.is_dir()).count();
    let inherited = directory.ancestors().nth(missing).and_then(Heritage::of);
    if inherited.is_none() || inherited != Heritage::of(origin) {
        return Ok(false);
    }
    fs::create_dir_all(directory)?;
    directory.ancestors().skip(1).take(missing).try_for_each(sync_directory)?;
    if fs::hard_link(file, target).is_err() {
        return Ok(false);
    }
    let linked = File::open(target)?;
    // Other engines take an old file that is in no snapshot for an orphan.
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    futimens(&linked, &Timestamps { last_access: now, last_modification: now })?;
    linked.sync_all()?;
    sync_directory(directory).map(|()| true)
}

fn sync_directory(directory: &Path) -> io::Result<()> {
    File::open(directory)?.sync_all()
}

/// What a file gets from the directory that it is created in. A link would keep it, and could shut readers out.
#[derive(PartialEq)]
struct Heritage {
    device: u64,
    group: Option<u32>,
}

impl Heritage {
    /// None if there may be more to it, such as an access control list or a security label.
    fn of(directory: &Path) -> Option<Self> {
        let metadata = directory.metadata().ok()?;
        let attribute_bytes = listxattr(directory, &mut [0_u8; 0]).ok()?;
        let passes_on_group = metadata.mode() & Mode::SGID.bits() != 0;
        (attribute_bytes == 0).then(|| Self { device: metadata.dev(), group: passes_on_group.then(|| metadata.gid()) })
    }
}
