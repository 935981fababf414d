//! The supervisor spec: one topic into one table.

mod column;
mod position;
mod stored;
mod validate;

use std::collections::BTreeMap;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use stoplog_config::connection::{Connection, Connections, Registry};

pub use column::Column;
pub use position::Position;
pub use stored::StoredSpec;
pub use validate::check_name;

use crate::Period;
use crate::event::Flow;
use crate::schema::{PARTITION_COLUMN, PartitionBy};
use crate::wording::abridge;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// Also the table's name.
    pub name: String,
    pub source: Source,
    #[serde(default)]
    pub table: Table,
    #[serde(default)]
    pub tasks: Tasks,
    #[serde(default)]
    pub backfill: Backfill,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    /// `host:port`, separated by commas.
    pub brokers: Option<String>,
    /// A connection from the nodes' config files, in place of `brokers`.
    pub connection: Option<String>,
    pub topic: String,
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

macro_rules! choice {
    ($name:ident { $first:ident $(, $other:ident)* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            #[default]
            $first,
            $($other,)*
        }
    };
}

choice!(Format { Json, Avro, Protobuf, Raw });
choice!(OnDataLoss { Halt, RecordGap });
choice!(OnBadRecord { DeadLetter, Halt });
choice!(OnNewField { Add, Ignore, Halt });
choice!(Include { Key, Headers });
choice!(Tombstones { Count, Row });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Table {
    pub partition_by: Vec<PartitionBy>,
    /// Empty, to infer them.
    pub columns: Vec<Column>,
    pub on_bad_record: OnBadRecord,
    /// Halts when more than this share of a task's recent records are dead letters.
    pub max_bad_ratio: Option<f64>,
    pub on_new_field: Option<OnNewField>,
    pub include: Vec<Include>,
    pub tombstones: Tombstones,
    pub compact: bool,
    #[serde(serialize_with = "exact_size")]
    #[schemars(with = "serde_json::Value")]
    pub target_file_size: ByteSize,
    /// How far back time travel reaches.
    pub keep_snapshots: Period,
    /// How long a file that nothing uses any more is left for running queries.
    pub delete_after: Period,
    /// Drops table partitions that are wholly older than this.
    pub retain: Option<Period>,
    /// The name of the column that holds the Kafka partition; `_partition` by default, which Spark reserves.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition_column: Option<String>,
}

/// `ByteSize` would round to one decimal.
fn exact_size<S: serde::Serializer>(size: &ByteSize, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_u64(size.as_u64())
}

impl Default for Table {
    fn default() -> Self {
        Self {
            partition_by: Vec::new(),
            columns: Vec::new(),
            on_bad_record: OnBadRecord::default(),
            max_bad_ratio: None,
            on_new_field: None,
            include: Vec::new(),
            tombstones: Tombstones::default(),
            compact: true,
            target_file_size: ByteSize::mib(256),
            keep_snapshots: Period::seconds(60 * 60),
            delete_after: Period::seconds(60 * 60),
            retain: None,
            partition_column: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Tasks {
    pub count: u32,
    pub replicas: u32,
    pub publish_every: Period,
    pub duration: Period,
    /// Per task.
    pub max_rows_per_second: Option<u64>,
    /// A task that has work and makes no progress for this long is replaced.
    pub stall_after: Period,
}

impl Default for Tasks {
    fn default() -> Self {
        Self {
            count: 1,
            replicas: 1,
            publish_every: Period::seconds(30),
            duration: Period::seconds(60 * 60),
            max_rows_per_second: None,
            stall_after: Period::seconds(60),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Backfill {
    /// Skips when any one partition is further behind than this.
    pub lag_offsets: Option<u64>,
    /// Skips when a record older than this is still unread.
    pub lag_time: Option<Period>,
    pub max_segments: u64,
    pub count: u32,
    /// Per backfill task.
    pub max_rows_per_second: Option<u64>,
    /// Withholds a skip over records that would expire sooner than this.
    pub retention_headroom: Period,
}

impl Default for Backfill {
    fn default() -> Self {
        Self {
            lag_offsets: None,
            lag_time: None,
            max_segments: 10_000,
            count: 1,
            max_rows_per_second: None,
            retention_headroom: Period::seconds(60 * 60),
        }
    }
}

impl Spec {
    /// Reads and checks a spec from a parsed TOML or JSON document.
    pub fn from_document(document: serde_json::Value) -> Result<Self, String> {
        let read = || {
            validate::check_periods_are_plain(&document)?;
            let spec: Self = stoplog_config::document::read(document)?;
            spec.validate().map(|()| spec)
        };
        read().map_err(|problem| abridge(&problem))
    }

    /// Reads and checks a spec from TOML or JSON text.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::from_document(stoplog_config::document::parse(text)?)
    }

    pub fn on_new_field(&self) -> OnNewField {
        let inferring = self.table.columns.is_empty() && self.source.format != Format::Raw;
        self.table.on_new_field.unwrap_or(if inferring { OnNewField::Add } else { OnNewField::Ignore })
    }

    pub fn partition_column(&self) -> &str {
        self.table.partition_column.as_deref().unwrap_or(PARTITION_COLUMN)
    }

    /// Records a second, per task.
    pub fn rate_limit(&self, flow: Flow) -> Option<u64> {
        match flow {
            Flow::Live => self.tasks.max_rows_per_second,
            Flow::Backfill => self.backfill.max_rows_per_second,
        }
    }

    pub fn consumer_group(&self) -> String {
        self.source.consumer_group.clone().unwrap_or_else(|| format!("stoplog-{}", self.name))
    }
}
