//! Accepts the truncates that a keyed table halts at.

use serde_json::json;
use stoplog_client::{Call, Client};
use stoplog_model::Offsets;

use super::send;
use crate::profile::Changes;
use crate::world::{chance, is_stormy, rest, world};

pub async fn accept_each(client: &Client) {
    let profile = &world().profile;
    while profile.keyed == Some(Changes::Debezium) && is_stormy() {
        rest(0..3_000).await;
        if let Some(call) = accept(profile.supervisors[0]) {
            drop(send(client, call).await);
        }
    }
}

/// None unless it has halted at a truncate, and Kafka still has what follows that.
pub fn accept(name: &str) -> Option<Call> {
    let (truncate, topic) = (world().history.get().ledgers.get(name)?.truncate?, world().topic.get());
    if topic.log(truncate.partition).marks().low > truncate.offset + 1 {
        return None;
    }
    // Without these it is refused whenever Kafka's timestamps leave a doubt. After the storm, the operator names them all.
    let is_named = |partition| partition != truncate.partition && (chance(0.3) || !is_stormy());
    let mut after = Offsets::new();
    for (partition, log) in (0..).zip(&topic.logs).filter(|(other, _)| is_named(*other)) {
        after.insert(partition, log.first_after(truncate.timestamp?).clamp(log.marks().low, log.marks().stable));
    }
    // This confirms offsets that look misplaced, such as that of a transaction's marker.
    after.extend((!is_stormy()).then_some((truncate.partition, truncate.offset + 1)));
    Some(Call::post(&["supervisors", name, "accept-truncate"]).json(&json!({ "after": after })))
}
