//! Named connections from a node's config file. They hold the credentials that a spec may not.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;

use crate::spec::Source;

/// Text that no log line or reply may show.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("<secret>")
    }
}

impl<'de> Deserialize<'de> for Secret {
    /// Serde's own message for a wrong type would quote the value.
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(Self).map_err(|_| serde::de::Error::custom("expected a string in quotes"))
    }
}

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

impl Connections {
    /// How to reach a spec's source. A spec can redirect no credential: it names brokers or a connection,
    /// and a registry of its own gets none.
    pub fn resolve(&self, source: &Source) -> Result<Connection, String> {
        let mut connection = match &source.connection {
            Some(name) => self.0.get(name).cloned().ok_or_else(|| {
                format!("there is no connection `{name}`; add [connections.{name}] to every node's config file")
            })?,
            None => Connection { brokers: source.brokers.clone().unwrap_or_default(), ..Connection::default() },
        };
        connection.properties.extend(source.properties.clone());
        if let Some(url) = &source.schema_registry {
            connection.schema_registry = Some(Registry { url: url.clone(), ..Registry::default() });
        }
        Ok(connection)
    }
}
