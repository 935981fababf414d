//! What operators do to supervisors, tasks and workers during the storm.

use serde_json::{Value, json};
use stoplog_client::{Call, Client};
use stoplog_model::api::{SupervisorStatus, TaskStatus};
use stoplog_model::{Offset, Offsets};

use super::{erases, read, rereads, send};
use crate::fake::Place;
use crate::profile::Changes;
use crate::world::{chance, count, draw, is_stormy, now, pick, require, rest, world};

/// It leaves out what [`crate::fake::is_filtered`] says.
const FILTER: &str = "id % 7 <> 0";
/// A rate limit must let a backlog be read in this time, since a run has a minute to catch up.
const LIMITED_SECONDS_MAX: u64 = 40;
/// No spec has a lower `max_rows_per_second`.
pub const RATE_MIN: u64 = 20;

#[derive(Clone, Copy, Debug)]
pub enum Order {
    Pause,
    Stop,
    SetEnds,
    Reset,
    Skip,
    ChangeSpec,
    Suspend,
    Drain,
    RetryDeadLetters,
    Repair,
    Reprocess,
    Deduplicate,
    Erase,
    Discard,
    Verdict,
}

impl Order {
    pub const ALL: &[Self] = &[
        Self::Pause,
        Self::Stop,
        Self::SetEnds,
        Self::Reset,
        Self::Skip,
        Self::ChangeSpec,
        Self::Suspend,
        Self::Drain,
        Self::RetryDeadLetters,
        Self::Repair,
        Self::Reprocess,
        Self::Deduplicate,
        Self::Erase,
        Self::Discard,
        Self::Verdict,
    ];
}

/// Text that no other call has, by which the checker knows this call's events.
fn mark() -> String {
    format!("mark-{}", draw(0..u64::MAX))
}

pub fn apply(name: &str) -> Call {
    apply_marked(name, &mark())
}

fn apply_marked(name: &str, mark: &str) -> Call {
    // A second supervisor filters its records, and its retries read Kafka. That needs format 2 from the start.
    let is_shaped = world().profile.upgrade_after.is_none() && world().profile.supervisors.get(1) == Some(&name);
    let mut spec = json!({
        "source": {
            "brokers": "kafka:9092",
            "topic": "topic",
            "on_data_loss": pick(&["halt", "record-gap"]),
            "consumer_group": mark,
        },
        "table": {
            "partition_by": if chance(0.2) { vec!["side"] } else { Vec::new() },
            "where": is_shaped.then_some(FILTER),
            "drop": if is_shaped { vec!["secret"] } else { Vec::new() },
            "sort_by": if world().profile.upgrade_after.is_none() && chance(0.3) { vec!["id desc"] } else { Vec::new() },
            "target_file_size": pick(&[6 << 10, 12 << 10, 1 << 20]),
            "keep_snapshots": pick(&["0s", "2s", "1h"]),
            "delete_after": pick(&["0s", "1s", "3s"]),
        },
        "tasks": {
            "count": draw(1..3),
            "replicas": draw(1..3),
            "publish_every": pick(&["700ms", "1500ms", "3s"]),
            "duration": pick(&["3s", "8s", "1h", "1h"]),
            "max_rows_per_second": chance(0.2).then(|| draw(40..100)),
            "stall_after": pick(&["3s", "1h"]),
        },
        "backfill": {
            "lag_offsets": chance(0.3).then(|| draw(10..60)),
            "lag_time": chance(0.1).then_some("3s"),
            "count": draw(1..3),
            "max_rows_per_second": chance(0.4).then(|| draw(RATE_MIN..60)),
        },
    });
    if let Some(changes) = world().profile.keyed.filter(|_| world().profile.supervisors[0] == name) {
        add_key(&mut spec, changes);
    }
    if world().profile.catalog_from.is_some_and(|from| now() >= from) {
        spec["table"]["catalog"] = "lake".into();
        spec["table"]["identifier"] = format!("sim.{name}").into();
    }
    Call::put(&["supervisors", name]).json(&spec)
}

fn add_key(spec: &mut Value, changes: Changes) {
    spec["source"]["key_format"] = "json".into();
    spec["source"]["on_data_loss"] = "halt".into();
    spec["table"]["columns"] = json!([{ "name": "key", "type": "long" }]);
    spec["table"]["on_new_field"] = "add".into();
    spec["table"]["key"] = json!(["key"]);
    spec["table"]["on_bad_record"] = "dead-letter".into();
    spec["table"]["format_version"] = world().profile.keyed_version.into();
    spec["backfill"] = json!({});
    match changes {
        Changes::Plain => {}
        Changes::Ordered => {
            spec["table"]["columns"] = json!([{ "name": "key", "type": "long" }, { "name": "rank", "type": "long" }]);
            spec["table"]["order_by"] = "rank".into();
            spec["table"]["where"] = FILTER.into();
            // No jump of a clock is to let a late record bring a deleted key back.
            spec["table"]["keep_deletes"] = "3650d".into();
        }
        Changes::Debezium => spec["source"]["envelope"] = "debezium".into(),
    }
}

/// The same spec without its rate limits, if one of them is too low for the supervisor's backlog.
pub async fn lift_rate_limits(client: &Client, supervisor: &SupervisorStatus) -> Option<Call> {
    let owed: u64 = supervisor.backfills.iter().map(|backfill| backfill.remaining).sum();
    let needed_rate = owed.max(supervisor.lag.unwrap_or(0)) / LIMITED_SECONDS_MAX;
    // A template's children are listed too, each with its own backlog.
    if needed_rate <= RATE_MIN || supervisor.template {
        return None;
    }
    let name = supervisor.parent.as_ref().unwrap_or(&supervisor.name);
    let mut spec: Value = read(client, &["supervisors", name, "spec"]).await?;
    let limits = ["tasks", "backfill"].map(|section| spec[section]["max_rows_per_second"].take());
    if limits.iter().filter_map(Value::as_u64).all(|limit| limit >= needed_rate) {
        return None;
    }
    if spec["source"]["consumer_group"].is_string() {
        spec["source"]["consumer_group"] = mark().into();
    }
    Some(Call::put(&["supervisors", name]).json(&spec))
}

pub fn reset(name: &str, to: &str) -> Call {
    Call::post(&["supervisors", name, "reset"]).json(&json!({ "to": to, "reason": mark(), "yes": true }))
}

pub async fn give(client: &Client) {
    let profile = &world().profile;
    while is_stormy() && !profile.orders.is_empty() {
        rest(0..4 * profile.order_every).await;
        let status = read(client, &["supervisors", pick(profile.supervisors)]).await;
        if let Some(status) = status.filter(|_| is_stormy()) {
            carry_out(client, pick(&profile.orders), &status).await;
        }
    }
}

async fn carry_out(client: &Client, order: Order, status: &SupervisorStatus) {
    let (name, mark) = (status.name.as_str(), mark());
    let tasks: Vec<_> = status.tasks.iter().chain(&status.jobs).collect();
    let task = (!tasks.is_empty()).then(|| pick(&tasks));
    let id = task.map(|task| task.id.to_string()).unwrap_or_default();
    let of_supervisor = |path: &[&str]| Call::post(&[&["supervisors", name], path].concat());
    let of_task = |path: &[&str]| Call::post(&[&["tasks", id.as_str()], path].concat());
    let worker = Place::Worker(draw(0..world().profile.workers as u64) as usize).to_string();
    let calls = match (order, task) {
        (Order::Pause | Order::Stop | Order::SetEnds, None) => return,
        (Order::Pause, _) if chance(0.4) => vec![of_task(&["pause"]).query("timeout", Some(draw(0..3_000)))],
        (Order::Pause, _) => vec![of_task(&["pause"]), of_task(&["resume"])],
        (Order::Stop, _) => vec![of_task(&["stop"]).query("publish", Some(chance(0.6)))],
        (Order::SetEnds, Some(task)) => {
            let set = of_task(&["offsets", "end"]).query("finish", Some(chance(0.5))).json(&ends_near(task));
            [of_task(&["pause"]), set, of_task(&["resume"])].into_iter().skip(draw(0..2) as usize).collect()
        }
        (Order::Reset, _) => {
            let near = |(partition, cursor): (_, &Offset)| format!("{partition}={}", near(*cursor));
            let offsets = status.cursor.iter().map(near).collect::<Vec<_>>().join(",");
            vec![reset(name, pick(&["earliest", "latest", if offsets.is_empty() { "latest" } else { &offsets }]))]
        }
        (Order::Skip, _) => {
            let breaker = pick(&["resume", "resume", "pause"]);
            vec![of_supervisor(&["backfill", breaker]), of_supervisor(&["backfill", "skip"])]
        }
        (Order::ChangeSpec, _) => vec![apply_marked(name, &mark)],
        (Order::Suspend, _) => vec![of_supervisor(&["suspend"]), of_supervisor(&["resume"])],
        (Order::Drain, _) => ["drain", "undrain"].map(|verb| Call::post(&["workers", &worker, verb])).into(),
        (Order::RetryDeadLetters, _) => vec![of_supervisor(&["dead-letters", "retry"])],
        (Order::Repair, _) => rereads::harm_and_repair(status),
        (Order::Reprocess, _) => {
            let halfway = status.cursor.iter().next().map(|(partition, cursor)| format!("{partition}={}", cursor / 2));
            vec![rereads::reprocess(name, pick(&["earliest", halfway.as_deref().unwrap_or("earliest")]))]
        }
        (Order::Deduplicate, _) => rereads::deduplicate(name),
        (Order::Erase, _) => erases::erase(status),
        (Order::Discard, _) => vec![erases::discard(name)],
        (Order::Verdict, _) => {
            let head = world().history.get().head();
            vec![Call::post(&["verifications"]).json(&json!({ "head": head, "scope": mark }))]
        }
    };
    count(&format!("order {order:?}"));
    for call in calls {
        if send(client, call).await.is_ok() && matches!(order, Order::ChangeSpec | Order::Verdict) {
            require!(world().history.get().has_mark(&mark), "acknowledged", "{order:?} {mark} is not in the log");
        }
        rest(0..800).await;
    }
}

fn near(offset: Offset) -> Offset {
    (offset + draw(0..9) as Offset - 4).max(0)
}

fn ends_near(task: &TaskStatus) -> Offsets {
    let around = if chance(0.5) { &task.current } else { &task.end };
    around.iter().map(|(partition, offset)| (*partition, if chance(0.5) { near(*offset) } else { *offset })).collect()
}
