//! Finds a table's damaged files, by reading each and comparing it with its checksum.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use stoplog_model::Refusal;
use stoplog_model::reread::Damage;
use stoplog_model::segment::Segment;
use stoplog_warehouse::Warehouse;

use crate::TableFiles;
use crate::segments::unavailable;

const READS_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Survey {
    pub checked: u64,
    /// By path.
    pub damaged: BTreeMap<String, Damage>,
}

impl Survey {
    /// Checks `segments` from the front for as long as `has_time`, and at least one. Returns how many that was.
    pub async fn check(
        &mut self,
        files: &TableFiles,
        segments: &[&Segment],
        has_time: impl Fn() -> bool,
    ) -> Result<usize, Refusal> {
        let mut done = 0;
        for some in segments.chunks(READS_AT_ONCE) {
            let checks: Vec<_> = some.iter().map(|segment| damage_of(files, segment)).collect();
            for (segment, damage) in some.iter().zip(try_join_all(checks).await?) {
                self.damaged.extend(damage.map(|damage| (segment.path.clone(), damage)));
            }
            done += some.len();
            if !has_time() {
                break;
            }
        }
        self.checked += done as u64;
        Ok(done)
    }
}

async fn damage_of(files: &TableFiles, segment: &Segment) -> Result<Option<Damage>, Refusal> {
    let (store, path) = files.find(&segment.path);
    match (damage_in(&store, &path, segment).await?, files.former_store(&segment.path)) {
        (Some(Damage::Missing), Some(former)) => damage_in(former, &segment.path, segment).await,
        (damage, _) => Ok(damage),
    }
}

async fn damage_in(store: &Warehouse, path: &str, segment: &Segment) -> Result<Option<Damage>, Refusal> {
    match store.checksum(path).await {
        Ok(checksum) => Ok((checksum != segment.checksum).then_some(Damage::Altered)),
        Err(error) if error.is_not_found() => Ok(Some(Damage::Missing)),
        Err(error) => Err(unavailable(error)),
    }
}
