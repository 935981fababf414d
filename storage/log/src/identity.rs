//! Who a data directory is. A wiped node draws a new id, and so cannot vote twice as the old one.

use std::io;

use serde::{Deserialize, Serialize};
use stoplog_model::ClusterId;

use crate::{Disk, Write, keys};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The Raft id.
    pub id: u64,
    pub name: String,
    /// None until `cluster init`, `restore` or `add` claims the node.
    pub founding: Option<Founding>,
}

/// What any member needs to write the cluster's first event, should it be the first to lead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founding {
    pub cluster: ClusterId,
    pub warehouse: String,
    /// The cluster carries on from the warehouse's archive.
    pub restore: bool,
}

impl Identity {
    pub fn load(disk: &(dyn Disk + 'static)) -> io::Result<Option<Self>> {
        disk.read(keys::IDENTITY)
    }

    pub async fn save(&self, disk: &(dyn Disk + 'static)) -> io::Result<()> {
        disk.write_synced(vec![Write::put(keys::IDENTITY, self)]).await
    }
}
