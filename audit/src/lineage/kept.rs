//! Brings a lineage up to date through the archive's index, and keeps copies of it there on the way.
//!
//! So a request reads only the events since the last copy, whichever leader made that, and one that is cut short does
//! not leave the next to start over.

use stoplog_model::api::Order;
use stoplog_model::state::Supervisor;
use stoplog_model::{Record, Refusal, Seq};

use super::Lineage;
use crate::index::{Filter, Reader};

const PAGES_PER_COPY: u64 = 8;

impl Lineage {
    /// Ends as if it had followed every event up to `head`, as of which `owner` is.
    pub async fn follow_index(
        &mut self,
        reader: &Reader<'_>,
        owner: &Supervisor,
        head: Seq,
        page_events: u64,
    ) -> Result<(), Refusal> {
        if self.last.seq == 0 {
            self.resume(reader, head).await?;
        }
        let children = owner.children.by_topic.values().map(|child| child.name.clone());
        let family = Filter { supervisors: children.chain([owner.name().into()]).collect(), ..Filter::default() };
        let (mut walk, may_have) = (reader.walk(self.last.seq + 1..=head, Order::Oldest), family.for_entries());
        let mut copied = self.last.seq;
        while let Some(run) = walk.next(&may_have).await? {
            run.records().filter(|record| family.matches(record)).for_each(|record| self.follow(record));
            // A large lineage is written less often, so that its copies cost no more than the events do.
            let interval = (PAGES_PER_COPY * page_events).max(self.files.len() as u64);
            if self.last.seq >= copied + interval {
                reader.keep_lineage(self.owner, self.clone()).await;
                copied = self.last.seq;
            }
        }
        Ok(())
    }

    /// Becomes the last copy, unless that is of another history, as after the end of an archive was cut off.
    async fn resume(&mut self, reader: &Reader<'_>, head: Seq) -> Result<(), Refusal> {
        let Some(copy) = reader.kept_lineage(self.owner).await? else { return Ok(()) };
        let its_last = copy.last.seq..=copy.last.seq.min(head);
        let is_the_same = |record: &Record| record.head() == copy.last;
        let found = reader.find(&Filter::default(), its_last, Order::Oldest, is_the_same).await?;
        if found.is_some() && copy.owner == self.owner {
            *self = copy;
        }
        Ok(())
    }
}

/// Stores the origins that some files share only once.
pub(super) mod by_origins {
    use std::collections::BTreeMap;
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};
    use stoplog_model::reread::Reading;
    use stoplog_model::segment::TablePartition;

    use crate::lineage::spans::Spans;
    use crate::lineage::{File, Origins};

    #[derive(Serialize, Deserialize)]
    struct Siblings {
        origins: Vec<(Vec<Reading>, Spans)>,
        files: Vec<(String, TablePartition)>,
    }

    pub fn serialize<S: Serializer>(files: &BTreeMap<String, File>, to: S) -> Result<S::Ok, S::Error> {
        let (mut all, mut positions) = (Vec::new(), BTreeMap::new());
        for (path, file) in files {
            let position = *positions.entry(Arc::as_ptr(&file.origins)).or_insert(all.len());
            if position == all.len() {
                all.push(Siblings { origins: Vec::from_iter(Origins::clone(&file.origins)), files: Vec::new() });
            }
            all[position].files.push((path.clone(), file.partition));
        }
        all.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, File>, D::Error> {
        let mut files = BTreeMap::new();
        for siblings in Vec::<Siblings>::deserialize(from)? {
            let origins = Arc::new(Origins::from_iter(siblings.origins));
            for (path, partition) in siblings.files {
                files.insert(path, File { partition, origins: origins.clone() });
            }
        }
        Ok(files)
    }
}
