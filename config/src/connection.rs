//! Named connections from a node's config file. They hold the credentials that a spec may not.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::Secret;

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Connection {
    pub brokers: String,
    /// Any librdkafka properties.
    #[serde(default, deserialize_with = "crate::document::properties")]
    pub properties: BTreeMap<String, String>,
    pub schema_registry: Option<Registry>,
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection").field("brokers", &self.brokers).finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Registry {
    pub url: String,
    pub username: Option<String>,
    pub password: Option<Secret>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub ca: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Connections(pub BTreeMap<String, Connection>);
