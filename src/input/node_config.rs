//! Reads what a command needs of a node's config file.

use std::path::Path;

use anyhow::{Context, Error, Result};
use serde::Deserialize;
use stoplog_config::catalog::Catalogs;
use stoplog_config::connection::Connections;
use stoplog_config::{Secret, document};

use super::spec_file::{parse, place};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeConfig {
    pub connections: Connections,
    pub catalogs: Catalogs,
    /// The key of `hmac()`.
    pub hash_key: Option<Secret>,
}

impl NodeConfig {
    /// Without a file it is empty. The file may be a pipe, so a command reads it only once.
    pub fn read(file: Option<&Path>) -> Result<Self> {
        let Some(path) = file else { return Ok(Self::default()) };
        let read = || -> Result<Self> {
            let config: Self = document::read(parse(path)?).map_err(Error::msg)?;
            config.catalogs.validate().map_err(Error::msg)?;
            Ok(config)
        };
        read().with_context(|| place(path))
    }
}
