//! A spec inside an event. It is kept as JSON text, so that it can gain keys without changing stored bytes.

use std::ops::Deref;
use std::sync::Arc;

use serde::de::Error as _;
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::Spec;

#[derive(Clone, Debug, PartialEq)]
pub struct StoredSpec {
    /// Exactly as first written, since the event's hash covers it.
    text: Arc<str>,
    spec: Arc<Spec>,
}

impl From<Spec> for StoredSpec {
    fn from(spec: Spec) -> Self {
        let text = serde_json::to_string(&spec).expect("a spec is JSON");
        Self { text: text.into(), spec: Arc::new(spec) }
    }
}

impl Deref for StoredSpec {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.spec
    }
}

impl Serialize for StoredSpec {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            serde_json::from_str::<Value>(&self.text).map_err(S::Error::custom)?.serialize(to)
        } else {
            to.serialize_str(&self.text)
        }
    }
}

impl<'de> Deserialize<'de> for StoredSpec {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text =
            if from.is_human_readable() { Value::deserialize(from)?.to_string() } else { String::deserialize(from)? };
        let spec = serde_json::from_str(&text).map_err(D::Error::custom)?;
        Ok(Self { text: text.into(), spec })
    }
}
