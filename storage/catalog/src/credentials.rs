//! The settings and credentials that a catalog gives for a table's store, and when to ask for them again.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use stoplog_model::Time;
use stoplog_warehouse::FileIoProperties;

use crate::LoadedTable;

const RENEW_EVERY_MIN: Duration = Duration::from_millis(500);

/// Also for credentials that do not say when they expire. None lasts less than a quarter of an hour.
const RENEW_EVERY_MAX: Duration = Duration::from_secs(5 * 60);

/// Some catalogs send numbers and booleans where the protocol has strings.
pub(crate) fn as_text(properties: &BTreeMap<String, Value>) -> FileIoProperties {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let given = properties.iter().filter(|(_, value)| !value.is_null());
    given.map(|(key, value)| (key.clone(), text(value))).collect()
}

impl LoadedTable {
    /// Its own settings, with the credentials whose prefix matches most of `location` on top.
    pub(crate) fn store_properties(&self, location: &str) -> FileIoProperties {
        let directory = format!("{}/", location.trim_end_matches('/'));
        let matching = self.storage_credentials.iter().filter(|credential| directory.starts_with(&credential.prefix));
        let best = matching.max_by_key(|credential| credential.prefix.len());
        let mut properties = as_text(&self.config);
        properties.extend(best.map(|credential| as_text(&credential.config)).unwrap_or_default());
        properties
    }
}

/// Half of what is left of the credentials' life, which leaves the other half to ride out a fault of the catalog.
pub(crate) fn renew_after(properties: &FileIoProperties, now: Time) -> Duration {
    let is_expiry = |key: &str| key.contains("expires-at") || key == "expiration-time";
    let expiries = properties.iter().filter(|(key, _)| is_expiry(key)).filter_map(|(_, millis)| millis.parse().ok());
    let half_life = expiries.min().map_or(RENEW_EVERY_MAX, |expiry| Time(expiry).since(now) / 2);
    half_life.clamp(RENEW_EVERY_MIN, RENEW_EVERY_MAX)
}
