//! Moves files of any size between the local disk and the warehouse, a part at a time.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path as Key;
use object_store::{GetOptions, GetResultPayload, MultipartUpload, ObjectStoreExt};
use stoplog_model::{Hash, Hasher};

use crate::create_anew;
use crate::error::{Cause, Error};
use crate::patience::Transfer;
use crate::store::{Backing, Warehouse};

/// S3 takes 10,000 parts, so a file may have 78 GiB.
const PART_BYTES: u64 = 8 << 20;
const PARTS_IN_FLIGHT_MAX: usize = 2;

impl Warehouse {
    /// Copies a local file to `path`. It appears whole or not at all, and is durable on return.
    pub async fn upload(&self, file: &Path, path: &str) -> Result<(), Error> {
        self.upload_with(file, path, &Transfer::default()).await
    }

    /// Like [`Self::upload`], as one attempt at `transfer`. A part has moved once the store has acknowledged it.
    pub async fn upload_with(&self, file: &Path, path: &str, transfer: &Transfer<'_>) -> Result<(), Error> {
        self.attempt("write", path, async {
            let key = Key::parse(path)?;
            let size = self.on_disk("read", file, |file| Ok(file.metadata()?.len())).await?;
            if size <= PART_BYTES {
                let whole = self.read_part(file, 0..size).await?;
                return transfer.send(size, self.untimed.put(&key, whole.into())).await;
            }
            let mut unfinished = Unfinished(None);
            let upload = unfinished.0.insert(transfer.wait(self.untimed.put_multipart(&key)).await?);
            let outcome = self.send_parts(file, size, upload.as_mut(), transfer).await;
            if outcome.is_err() {
                // The first failure is the one to report.
                let _ = transfer.wait(upload.abort()).await;
            }
            unfinished.0 = None;
            outcome
        })
        .await
    }

    async fn send_parts(
        &self,
        file: &Path,
        size: u64,
        upload: &mut dyn MultipartUpload,
        transfer: &Transfer<'_>,
    ) -> Result<(), Cause> {
        let mut sending = FuturesUnordered::new();
        for range in parts(size) {
            if sending.len() == PARTS_IN_FLIGHT_MAX {
                sending.try_next().await?;
            }
            let part = self.read_part(file, range).await?;
            sending.push(transfer.send(part.len() as u64, upload.put_part(part.into())));
        }
        sending.try_collect::<()>().await?;
        // Joining the parts takes the store longer the more there are.
        transfer.wait_for_bytes(size, upload.complete()).await.map(drop)
    }

    async fn read_part(&self, file: &Path, range: Range<u64>) -> Result<Bytes, Error> {
        self.on_disk("read", file, move |file| {
            let mut part = vec![0; (range.end - range.start) as usize];
            File::open(file)?.read_exact_at(&mut part, range.start)?;
            Ok(part.into())
        })
        .await
    }

    /// Copies `path` to a local file, which is not synced, and returns its SHA-256.
    pub async fn download(&self, path: &str, file: &Path) -> Result<Hash, Error> {
        self.download_with(path, file, &Transfer::default()).await
    }

    /// Like [`Self::download`], as one attempt at `transfer`. It goes on for as long as bytes keep coming.
    pub async fn download_with(&self, path: &str, file: &Path, transfer: &Transfer<'_>) -> Result<Hash, Error> {
        let size = self.attempt("read", path, self.size(path)).await?;
        let mut output = self.on_disk("write", file, create_anew).await?;
        let mut hasher = Hasher::default();
        for range in parts(size) {
            let part = self.attempt("read", path, self.receive_part(path, range, transfer)).await?;
            let append = move |_: &Path| {
                hasher.update(&part);
                output.write_all(&part).map(|()| (output, hasher))
            };
            (output, hasher) = self.on_disk("write", file, append).await?;
        }
        Ok(hasher.finish())
    }

    /// The SHA-256 of the file at `path`. It keeps no copy.
    pub async fn checksum(&self, path: &str) -> Result<Hash, Error> {
        let (size, transfer) = (self.attempt("read", path, self.size(path)).await?, Transfer::default());
        let mut hasher = Hasher::default();
        for range in parts(size) {
            let part = self.attempt("read", path, self.receive_part(path, range, &transfer)).await?;
            let add = move |_: &Path| {
                hasher.update(&part);
                Ok(hasher)
            };
            hasher = self.on_disk("read", Path::new(path), add).await?;
        }
        Ok(hasher.finish())
    }

    async fn receive_part(&self, path: &str, range: Range<u64>, transfer: &Transfer<'_>) -> Result<Vec<u8>, Cause> {
        let mut part = Vec::with_capacity((range.end - range.start) as usize);
        let (key, options) = (Key::parse(path)?, GetOptions::new().with_range(Some(range)));
        let reply = transfer.wait(self.untimed.get_opts(&key, options)).await?;
        let mut chunks = match reply.payload {
            GetResultPayload::Stream(chunks) => chunks,
            // As a stream, a file would be read a few kilobytes at a time.
            GetResultPayload::File(..) => stream::once(reply.bytes()).boxed(),
        };
        while let Some(chunk) = transfer.wait(chunks.try_next()).await? {
            transfer.report(chunk.len() as u64);
            part.extend_from_slice(&chunk);
        }
        Ok(part)
    }

    async fn size(&self, path: &str) -> Result<u64, Cause> {
        let key = Key::parse(path)?;
        match self.store.head(&key).await {
            Ok(file) => Ok(file.size),
            // The reply to a HEAD has no body, so only a GET tells a missing file from a missing bucket.
            Err(object_store::Error::NotFound { .. }) => Ok(self.store.get(&key).await?.meta.size),
            Err(cause) => Err(cause.into()),
        }
    }

    /// Keeps work on a local file off the runtime's threads, except in a simulation.
    async fn on_disk<T: Send + 'static>(
        &self,
        action: &'static str,
        file: &Path,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let outcome = if self.backing == Backing::Given {
            work(file)
        } else {
            let file = file.to_owned();
            tokio::task::spawn_blocking(move || work(&file)).await.unwrap_or_else(|cause| Err(cause.into()))
        };
        outcome.map_err(|cause| Error::new(action, file.display(), cause))
    }
}

fn parts(size: u64) -> impl Iterator<Item = Range<u64>> {
    (0..size).step_by(PART_BYTES as usize).map(move |start| start..size.min(start + PART_BYTES))
}

/// Aborts an upload whose caller stopped waiting. S3 would keep its parts, unlisted and billed.
struct Unfinished(Option<Box<dyn MultipartUpload>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let (Some(mut upload), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { Transfer::default().wait(upload.abort()).await });
        }
    }
}
