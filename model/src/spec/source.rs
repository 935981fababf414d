//! A spec's `[source]`: what to read, and how its records are encoded.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stoplog_config::connection::{Connection, Connections, Registry};

use super::{Position, choice};
use crate::format::is_default;

choice!(Format { Json, Avro, Protobuf, Raw });
choice!(OnDataLoss { Halt, RecordGap });
choice!(Envelope { None, Connect, Debezium });
choice!(KeyFormat { Json, Avro, Protobuf, String });
choice!(Compression { None, Gzip, Zstd, Snappy, Lz4 });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// `host:port`, separated by commas.
    pub brokers: Option<String>,
    /// A connection from the nodes' config files, in place of `brokers`.
    pub connection: Option<String>,
    /// Empty with `topics` or `pattern`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub topic: String,
    /// Several topics, in place of `topic`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub topics: Vec<String>,
    /// A regular expression for the whole names of several topics, in place of `topic`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pattern: Option<String>,
    #[serde(default)]
    pub format: Format,
    #[serde(default)]
    pub start: Position,
    pub stop: Option<Position>,
    #[serde(default)]
    pub on_data_loss: OnDataLoss,
    /// Where the cursor is shown to lag tools; `stoplog-<name>` by default.
    pub consumer_group: Option<String>,
    /// Tuning for librdkafka, from an allow-list.
    #[serde(default, deserialize_with = "stoplog_config::document::properties")]
    pub properties: BTreeMap<String, String>,
    /// The URL of a schema registry that needs no credentials. One that does belongs in a connection.
    pub schema_registry: Option<String>,
    /// An Avro schema, or the text of a `.proto` file, in place of a registry.
    pub schema: Option<String>,
    /// The Protobuf message in `schema`; its first by default.
    pub message: Option<String>,
    /// Whether records start with the Confluent header. By default they do unless `schema` is given.
    pub framed: Option<bool>,
    /// What its producer wrapped each value in.
    #[serde(default, skip_serializing_if = "is_default")]
    pub envelope: Envelope,
    /// How keys are encoded; as values are by default.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key_format: Option<KeyFormat>,
    /// How its producer compressed each value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compression: Compression,
    /// Where a record has several rows: `lines`, `array`, or the path of an array.
    #[serde(default, skip_serializing_if = "is_default")]
    pub split: Option<String>,
}

impl Source {
    /// How to reach it. A spec can redirect no credential: it names brokers or a connection, and a registry of its
    /// own gets none.
    pub fn resolve(&self, connections: &Connections) -> Result<Connection, String> {
        let mut connection = match &self.connection {
            Some(name) => connections.0.get(name).cloned().ok_or_else(|| {
                format!("there is no connection `{name}`; add [connections.{name}] to every node's config file")
            })?,
            None => Connection { brokers: self.brokers.clone().unwrap_or_default(), ..Connection::default() },
        };
        connection.properties.extend(self.properties.clone());
        if let Some(url) = &self.schema_registry {
            connection.schema_registry = Some(Registry { url: url.clone(), ..Registry::default() });
        }
        Ok(connection)
    }
}
