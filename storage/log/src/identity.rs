//! Who a data directory is. A wiped node draws a new id, and so cannot vote twice as the old one.

use std::io;

use serde::{Deserialize, Serialize};
use stoplog_model::format::{Format, FormatError};
use stoplog_model::{ClusterId, codec};

use crate::stored::Stored;
use crate::{Disk, Write, keys};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The Raft id.
    pub id: u64,
    pub name: String,
    /// None until `cluster init`, `restore` or `add` claims the node.
    pub founding: Option<Founding>,
}

/// What any member needs to write the cluster's first event, should it be the first to lead.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Founding {
    pub cluster: ClusterId,
    pub warehouse: String,
    /// The cluster carries on from the warehouse's archive.
    pub restore: bool,
    /// The format that it starts in: the lowest of its founders'.
    pub format: Format,
}

/// A founding in a frame. The frame's version is its format, so release 0.1.0 takes part in no later one.
#[derive(Serialize, Deserialize)]
pub struct FramedFounding {
    cluster: ClusterId,
    warehouse: String,
    restore: bool,
}

impl Founding {
    pub fn version(&self) -> u8 {
        if self.format < 2 { 1 } else { 2 }
    }

    pub fn frame(&self) -> FramedFounding {
        FramedFounding { cluster: self.cluster, warehouse: self.warehouse.clone(), restore: self.restore }
    }
}

impl FramedFounding {
    pub fn unframe(self, version: u8) -> Founding {
        Founding { cluster: self.cluster, warehouse: self.warehouse, restore: self.restore, format: version.into() }
    }
}

impl Stored for Identity {
    fn to_bytes(&self) -> Vec<u8> {
        let founding = self.founding.as_ref();
        codec::encode(founding.map_or(1, Founding::version), &(self.id, &self.name, founding.map(Founding::frame)))
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        let version = codec::version_of(bytes)?.clamp(1, 2);
        let (id, name, founding): (_, _, Option<FramedFounding>) = codec::decode(version, bytes)?;
        Ok(Self { id, name, founding: founding.map(|founding| founding.unframe(version)) })
    }
}

impl Identity {
    pub fn load(disk: &(dyn Disk + 'static)) -> io::Result<Option<Self>> {
        disk.read(keys::IDENTITY)
    }

    pub async fn save(&self, disk: &(dyn Disk + 'static)) -> io::Result<()> {
        disk.write_synced(vec![Write::put(keys::IDENTITY, self)]).await
    }
}
