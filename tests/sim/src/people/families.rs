//! A template and a fan-in. Each of their topics is the one simulated topic under another name.

use serde_json::json;
use stoplog_client::{Call, Client};
use stoplog_model::api::{SupervisorState, SupervisorStatus};

use super::{orders, send};
use crate::world::{Millis, chance, count, draw, is_stormy, now, pick, rest, world};

const TEMPLATE: &str = "each";
const FAN_IN: &str = "all";

/// With the fan-in's, they make a crowd, whose quiet topics the leader leaves to its lookout.
const TEMPLATE_TOPICS: u64 = 12;
const FAN_IN_TOPICS: [&str; 2] = ["t0", "t1"];

/// The last topics appear one by one, within the shortest storm.
const LATE_TOPICS: u64 = 3;
const NEW_TOPIC_EVERY: Millis = 3_000;

/// Those that exist now.
pub fn topics() -> Vec<String> {
    let existing = TEMPLATE_TOPICS.min(TEMPLATE_TOPICS - LATE_TOPICS + now() / NEW_TOPIC_EVERY);
    (0..existing).map(|number| format!("t{number}")).collect()
}

/// The children that must exist in the end.
pub fn children() -> Vec<String> {
    let of_template = (0..TEMPLATE_TOPICS).map(|number| format!("{TEMPLATE}.t{number}"));
    let of_fan_in = FAN_IN_TOPICS.map(|topic| format!("{FAN_IN}.{topic}"));
    of_template.chain(of_fan_in).filter(|_| world().profile.families).collect()
}

fn apply(name: &str) -> Call {
    let mut spec = json!({
        "source": { "brokers": "kafka:9092", "on_data_loss": pick(&["halt", "record-gap"]) },
        "table": { "target_file_size": pick(&[6 << 10, 1 << 20]), "keep_snapshots": "2s", "delete_after": "1s" },
        "tasks": {
            "count": "auto",
            "publish_every": pick(&["1500ms", "3s"]),
            "duration": pick(&["8s", "1h"]),
            "max_rows_per_second": chance(0.3).then(|| draw(orders::RATE_MIN..60)),
        },
    });
    if name == TEMPLATE {
        spec["source"]["pattern"] = "t[0-9]+".into();
        spec["table"]["identifier"] = "each.{topic}".into();
    } else {
        spec["source"]["topics"] = FAN_IN_TOPICS.to_vec().into();
    }
    Call::put(&["supervisors", name]).json(&spec)
}

/// Creates both, and gives them orders for as long as the storm lasts.
pub async fn work(client: &Client) {
    if !world().profile.families {
        return;
    }
    for name in [TEMPLATE, FAN_IN] {
        while send(client, apply(name)).await.is_err() {}
    }
    while is_stormy() {
        let (name, topic) = (pick(&[TEMPLATE, FAN_IN, FAN_IN]), pick(&FAN_IN_TOPICS));
        let post = |path: &[&str]| Call::post(&[&["supervisors", name], path].concat());
        let calls = match draw(0..5) {
            0 => vec![apply(name)],
            1 => vec![post(&["suspend"]), post(&["resume"])],
            2 => vec![orders::reset(name, pick(&["earliest", "latest"])).query("topic", Some(topic))],
            3 => vec![post(&["backfill", "skip"]).query("topic", Some(topic))],
            _ => vec![post(&["dead-letters", "retry"])],
        };
        count("order for a parent");
        for call in calls {
            drop(send(client, call).await);
        }
        rest(500..4_000).await;
    }
}

/// Resets each halted topic of a fan-in. A template's children are listed, and repaired, as any other supervisor is.
pub fn repairs(parent: &SupervisorStatus) -> impl Iterator<Item = Call> {
    let halted = parent.topics.iter().filter(|topic| !parent.template && topic.state == SupervisorState::Halted);
    halted.map(|topic| orders::reset(&topic.supervisor, "earliest"))
}
