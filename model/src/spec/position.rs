//! A place in a topic: where to start, stop or reset to.

use std::borrow::Cow;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Offsets, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub enum Position {
    #[default]
    Earliest,
    Latest,
    /// The first record at or after this time.
    Time(Time),
    Offsets(Offsets),
    /// Where this consumer group has got to. A partition that it has no offset for starts at its beginning.
    Group(String),
}

const FORMS: &str = "earliest, latest, a time like 2026-03-31T03:00:00Z, or offsets";

impl FromStr for Position {
    type Err = String;

    /// Also reads offsets as `0=120,1=87`, `0:120,1:87` or `{"0": 120}`.
    fn from_str(text: &str) -> Result<Self, String> {
        let pair = |pair: &str| {
            let (partition, offset) = pair.split_once(['=', ':'])?;
            Some((partition.trim().trim_matches('"').parse().ok()?, offset.trim().parse().ok()?))
        };
        match text.trim().to_lowercase().as_str() {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            other => match other.trim_matches(['{', '}']).split(',').map(pair).collect::<Option<Offsets>>() {
                Some(offsets) => Self::offsets(offsets),
                None => {
                    text.parse().map(Self::Time).map_err(|_| format!("`{text}` is not {FORMS}; a time is year first"))
                }
            },
        }
    }
}

impl Position {
    fn offsets(offsets: Offsets) -> Result<Self, String> {
        match offsets.iter().find(|(partition, offset)| **partition < 0 || **offset < 0) {
            Some((partition, offset)) => {
                Err(format!("partition {partition}, offset {offset}: neither may be negative"))
            }
            None => Ok(Self::Offsets(offsets)),
        }
    }
}

impl TryFrom<Value> for Position {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Explicit {
            offsets: Offsets,
        }
        match value {
            Value::String(text) => text.parse(),
            Value::Object(keys) if keys.contains_key("group") => match &keys["group"] {
                Value::String(group) if keys.len() == 1 => Ok(Self::Group(group.clone())),
                _ => Err("write a consumer group as { group = \"name\" }, with no other key".into()),
            },
            other => match serde_json::from_value::<Explicit>(other) {
                Ok(explicit) => Self::offsets(explicit.offsets),
                Err(cause) => Err(format!("expected {FORMS} as {{ offsets = {{ \"0\" = 120 }} }}: {cause}")),
            },
        }
    }
}

impl From<Position> for Value {
    fn from(position: Position) -> Value {
        match position {
            Position::Earliest => json!("earliest"),
            Position::Latest => json!("latest"),
            Position::Time(time) => json!(time),
            Position::Offsets(offsets) => json!({ "offsets": offsets }),
            Position::Group(group) => json!({ "group": group }),
        }
    }
}

impl JsonSchema for Position {
    fn schema_name() -> Cow<'static, str> {
        "Position".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({
            "description": FORMS,
            "oneOf": [
                { "type": "string" },
                { "type": "object", "required": ["offsets"], "properties": { "offsets": generator.subschema_for::<Offsets>() } },
                { "type": "object", "required": ["group"], "properties": { "group": { "type": "string" } } },
            ],
        })
    }
}
