//! Harms a table's file and has it repaired, reprocesses offsets, and removes doubles.

use serde_json::json;
use stoplog_client::Call;
use stoplog_model::api::SupervisorStatus;

use crate::fake::harm_object;
use crate::nemesis::Fault;
use crate::world::{chance, count, pick, say, world};

fn repair(name: &str) -> Call {
    Call::post(&["supervisors", name, "repair"])
}

/// Only where a repair can make it good: in Stoplog's own catalog, with no key, and while Kafka keeps every record.
pub fn harm_and_repair(status: &SupervisorStatus) -> Vec<Call> {
    let profile = &world().profile;
    let is_repairable = profile.upgrade_after.is_none()
        && profile.catalog_from.is_none()
        && profile.keyed.is_none()
        && !profile.faults.iter().any(|fault| matches!(fault, Fault::Retention));
    let files = world().files.get().shown_segments(&format!("{}-{}", status.name, status.id));
    if !is_repairable || files.is_empty() {
        return Vec::new();
    }
    let path = pick(&files.iter().collect::<Vec<_>>());
    say(format_args!("FAULT HarmFile {path}"));
    count("fault HarmFile");
    harm_object(path, chance(0.5));
    // Otherwise a compaction finds it, or the repair after the storm.
    chance(0.6).then(|| repair(&status.name)).into_iter().collect()
}

pub fn reprocess(name: &str, from: &str) -> Call {
    Call::post(&["supervisors", name, "reprocess"]).json(&json!({ "from": from }))
}

/// Another writer may undo it unseen, so it is not asked of an outside table.
pub fn deduplicate(name: &str) -> Vec<Call> {
    world()
        .profile
        .catalog_from
        .is_none()
        .then(|| Call::post(&["supervisors", name, "deduplicate"]))
        .into_iter()
        .collect()
}

pub fn is_under_way(status: &SupervisorStatus) -> bool {
    status.table.reread.as_ref().is_some_and(|reread| reread.ended.is_none())
}

/// After the storm, for as long as a harmed file is in a table, or its status says so.
pub fn repair_if_harmed(status: &SupervisorStatus) -> Option<Call> {
    let is_harmed = world().files.get().has_harmed(&format!("{}-{}", status.name, status.id));
    ((is_harmed || status.table.damaged > 0) && !is_under_way(status)).then(|| repair(&status.name))
}
