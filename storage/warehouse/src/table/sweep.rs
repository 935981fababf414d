//! Finds the files that a table no longer needs. Whether one may be deleted is for the log to decide.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::ManifestFile;

use super::cache::Parse;
use super::manifest::Entry;
use super::metadata::Metadata;
use super::pointer::{copied_version, hint_path, staging_directory};
use crate::error::Cause;
use crate::store::REQUESTS_IN_FLIGHT_MAX;
use crate::{Error, Warehouse};

impl Warehouse {
    /// Every file under the table's directory that `metadata`, committed as `version`, does not need. That
    /// includes files that are newer than it, and segments that wait to be projected.
    ///
    /// It never names the hint, or a copy that the hint names or may yet name.
    pub async fn unreferenced(&self, directory: &str, version: u64, metadata: &str) -> Result<Vec<String>, Error> {
        self.attempt("sweep", directory, async {
            let mut paths = self.list(directory, None).await?;
            let needed = self.needed(metadata).await?;
            let hinted = self.hint(directory).await?.map(|(version, _)| version);
            let (hint, staging) = (hint_path(directory), staging_directory(directory));
            paths.retain(|path| match copied_version(directory, path) {
                Some(copied) => copied < hinted.unwrap_or(0).min(version),
                None => !needed.contains(path) && *path != hint && !path.starts_with(&staging),
            });
            Ok(paths)
        })
        .await
    }

    async fn needed(&self, path: &str) -> Result<BTreeSet<String>, Cause> {
        let metadata = self.load_once::<Metadata>(path).await?;
        let lists = self.paths_of(metadata.snapshots.iter().map(|snapshot| snapshot.manifest_list.as_str()))?;
        let manifests = self.listed_in(&lists, |manifest: &ManifestFile| &manifest.manifest_path).await?;
        let segments = self.listed_in(&manifests, |entry: &Entry| entry.file.file_path()).await?;
        let earlier = self.paths_of(metadata.metadata_log.iter().map(|entry| entry.metadata_file.as_str()))?;
        Ok([lists, manifests, segments, earlier].into_iter().flatten().chain([path.into()]).collect())
    }

    /// The paths that the items of these files lead to.
    async fn listed_in<T>(&self, files: &BTreeSet<String>, location: fn(&T) -> &str) -> Result<BTreeSet<String>, Cause>
    where
        Vec<T>: Parse,
    {
        let reads: Vec<_> = files.iter().map(|path| self.load_once::<Vec<T>>(path)).collect();
        let mut reads = stream::iter(reads).buffer_unordered(REQUESTS_IN_FLIGHT_MAX);
        let mut paths = BTreeSet::new();
        while let Some(items) = reads.try_next().await? {
            paths.extend(self.paths_of(items.iter().map(location))?);
            tokio::task::yield_now().await;
        }
        Ok(paths)
    }

    fn paths_of<'a>(&self, locations: impl Iterator<Item = &'a str>) -> Result<BTreeSet<String>, Cause> {
        locations.map(|location| Ok(self.path_of(location)?.into())).collect()
    }
}
