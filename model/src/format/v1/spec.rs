//! Frozen: a spec in format 1. It is JSON text, and release 0.1.0 refuses one unknown key, even at its default.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::Value;
use serde_json::value::RawValue;

/// The keys that each object of a spec may have.
const KEYS: [(&str, &str); 8] = [
    ("", "name source table tasks backfill"),
    (
        "/source",
        "brokers connection topic format start stop on_data_loss consumer_group properties schema_registry schema \
         message framed",
    ),
    ("/source/start", "offsets"),
    ("/source/stop", "offsets"),
    (
        "/table",
        "partition_by columns on_bad_record max_bad_ratio on_new_field include tombstones compact target_file_size \
         keep_snapshots delete_after retain",
    ),
    ("/table/columns", "name type from unit"),
    ("/tasks", "count replicas publish_every duration max_rows_per_second stall_after"),
    ("/backfill", "lag_offsets lag_time max_segments count max_rows_per_second retention_headroom"),
];

/// A string in bincode, and an object in JSON.
pub struct Spec(String);

fn unknown_key(spec: &Value) -> Option<&String> {
    KEYS.iter().find_map(|(place, known)| {
        let found = spec.pointer(place)?;
        let objects = found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice);
        let mut keys = objects.iter().filter_map(Value::as_object).flat_map(|object| object.keys());
        keys.find(|key| !known.split(' ').any(|known| known == *key))
    })
}

impl Serialize for Spec {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if !to.is_human_readable() {
            return self.0.serialize(to);
        }
        serde_json::from_str::<&RawValue>(&self.0).map_err(ser::Error::custom)?.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Spec {
    /// JSON comes from today's types, and is checked. Bincode was stored in format 1, and is taken as it is.
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return String::deserialize(from).map(Self);
        }
        let text = Box::<RawValue>::deserialize(from)?;
        let spec = serde_json::from_str(text.get()).map_err(de::Error::custom)?;
        match unknown_key(&spec) {
            Some(key) => Err(de::Error::custom(format!("format 1 has no spec key `{key}`"))),
            None => Ok(Self(text.get().into())),
        }
    }
}
