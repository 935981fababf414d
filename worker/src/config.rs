//! A worker's config file.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde::Deserialize;
use stoplog_config::Secret;
use stoplog_config::catalog::Catalogs;
use stoplog_config::connection::Connections;
use stoplog_config::trust::{Tls, Tokens};
use stoplog_model::spec::check_name;

use crate::shares::small_shares;

const SPARE_THREADS: usize = 4;
const SLOTS_MAX: u32 = 4_096;
const MEMORY_PER_SLOT_MIN: ByteSize = ByteSize::mib(4);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub name: String,
    /// Any one that lives will do.
    pub coordinators: Vec<String>,
    pub data_dir: PathBuf,
    #[serde(default = "default_slots")]
    pub slots: u32,
    /// Covers prefetch, open files and uploads. Each slot has an equal share; 64 MiB by default.
    pub memory: Option<ByteSize>,
    /// A task reads ahead of its ends if they were at least this many offsets past the ones before.
    #[serde(default = "default_read_ahead_min")]
    pub read_ahead_min: u64,
    /// Where to serve `/metrics` and `/health`.
    pub listen: Option<String>,
    /// What to present to the coordinators; by default the first `worker` token of `tokens`, or else the first `node` one.
    pub token: Option<Secret>,
    #[serde(default)]
    pub tokens: Tokens,
    pub tls: Option<Tls>,
    #[serde(default)]
    pub insecure: bool,
    /// Further names that it answers to while it has no tokens, such as a proxy's.
    #[serde(default)]
    pub host_names: Vec<String>,
    #[serde(default)]
    pub connections: Connections,
    #[serde(default)]
    pub catalogs: Catalogs,
    /// The key of `hmac()` in expressions. Every worker must have the same one.
    pub hash_key: Option<Secret>,
}

fn default_slots() -> u32 {
    8
}

fn default_read_ahead_min() -> u64 {
    10_000
}

impl Config {
    pub fn validate(&self) -> Result<(), String> {
        check_name(&self.name)?;
        if self.coordinators.is_empty() {
            return Err("coordinators: name at least one address".into());
        }
        if !(1..=SLOTS_MAX).contains(&self.slots) {
            return Err(format!("slots: must be from 1 to {SLOTS_MAX}"));
        }
        if self.memory_per_slot() < MEMORY_PER_SLOT_MIN.as_u64() as usize {
            return Err(format!(
                "memory: {} slots need {MEMORY_PER_SLOT_MIN} each at least; write it like \"512MiB\"",
                self.slots
            ));
        }
        if self.hash_key.as_ref().is_some_and(|key| key.reveal().is_empty()) {
            return Err("hash_key: it is empty; give a long random text, such as that of `openssl rand -hex 32`".into());
        }
        stoplog_kafka::check_connections(&self.connections)?;
        self.catalogs.validate()?;
        self.tokens.validate()
    }

    /// Only a task with a share of memory stays on a thread for long, so the others always find one soon.
    pub fn threads_max(&self) -> usize {
        self.slots as usize + small_shares(self).0 + SPARE_THREADS
    }

    pub(crate) fn memory_per_slot(&self) -> usize {
        self.memory.map_or(ByteSize::mib(64).as_u64(), |memory| memory.as_u64() / u64::from(self.slots)) as usize
    }
}
