//! Erases rows, and discards dead letters.

use serde_json::json;
use stoplog_client::Call;
use stoplog_model::api::SupervisorStatus;
use stoplog_model::erase::EraseState;

use crate::fake::key_of;
use crate::profile::Changes;
use crate::world::{draw, world};

/// Only where the checker can tell what must go: no reset was made in format 1, no other writer has the rows, and a
/// key keeps to one partition.
pub fn erase(status: &SupervisorStatus) -> Vec<Call> {
    let profile = &world().profile;
    let has_id = status.columns.iter().any(|column| column.name == "id");
    if profile.upgrade_after.is_some()
        || profile.has_other_writer()
        || !has_id
        || profile.keyed == Some(Changes::Ordered)
    {
        return Vec::new();
    }
    let condition = match status.table.key.is_empty() {
        true => format!("id % 13 = {}", draw(0..13)),
        false => format!("key = {}", key_of(draw(0..profile.partitions as u64) as i32, draw(0..100) as i64)),
    };
    vec![Call::post(&["supervisors", &status.name, "erase"]).json(&json!({ "where": condition, "yes": true }))]
}

pub fn discard(name: &str) -> Call {
    Call::post(&["supervisors", name, "dead-letters", "discard"]).json(&json!({ "yes": true }))
}

/// After the storm. No dead letter decodes, so any holds an erase up.
pub fn discard_if_held(status: &SupervisorStatus) -> Option<Call> {
    let are_held = status.erases.iter().all(|erase| erase.state == Some(EraseState::Held));
    (are_held && !status.erases.is_empty()).then(|| discard(&status.name))
}
