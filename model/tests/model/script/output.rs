//! How a transcript shows events and a status.

use serde_json::Value;
use stoplog_model::api::SupervisorStatus;
use stoplog_model::command::Reply;
use stoplog_model::state::Supervisor;
use stoplog_model::status::Soft;
use stoplog_model::wording::list;
use stoplog_model::{Partition, Period, Record};

use super::{Script, parse};
use crate::world::{CLUSTER, Outcome};

impl Script {
    /// `still_for` is how long every cursor has stood still.
    pub(super) fn status(&self, still_for: Option<&&str>) -> String {
        let (state, supervisor) = (&self.world.state, &self.world.state.supervisors[&self.name]);
        let still = |partition: &Partition| Some((*partition, parse::<Period>(still_for?).0));
        let standstill = supervisor.source.cursor.keys().filter_map(still).collect();
        let soft = Soft { now: self.world.now, standstill, ..Soft::default() };
        let mut soft_of = |one: &Supervisor| Soft { seen: Some(self.world.look(one.name())), ..soft.clone() };
        let status = SupervisorStatus::with_children(state, supervisor, &mut soft_of);
        let (json, keys) = (
            serde_json::json!(status),
            ["state", "error", "waiting_on", "breakers", "cursor", "lag", "rows", "dead_letters"],
        );
        let facts: Vec<_> = keys.iter().filter_map(|key| show(key, &json[key])).collect();
        let help = status.problems.iter().map(|problem| format!("\n  help: {}", problem.help));
        let warnings = status.warnings.iter().map(|warning| format!("\n  warning: {warning}"));
        facts.join(" ") + &help.chain(warnings).collect::<String>()
    }
}

/// A key and its value in few words, or None if there is nothing to say.
fn show(key: &str, value: &Value) -> Option<String> {
    let span = |(partition, value): (&String, &Value)| match value.get("start") {
        Some(start) => format!("{partition}:{start}..{}", value["end"]),
        None => format!("{partition}={value}"),
    };
    let shown = match (key, value) {
        (
            "seq" | "time" | "actor" | "hash" | "request" | "supervisor" | "spec" | "layout" | "report" | "block"
            | "incarnation" | "version" | "tasks" | "covers" | "bookmark" | "differences",
            _,
        ) => return None,
        (_, Value::Null) => return None,
        (_, Value::Array(items)) if items.is_empty() => return None,
        ("type" | "task" | "group" | "worker" | "outcome" | "state", Value::String(word)) => return Some(word.clone()),
        ("segments" | "dead_letters" | "merges" | "inputs", Value::Array(files)) => files.len().to_string(),
        ("resolution", _) => crate::keyed::describe(value),
        ("plan" | "replacement", _) => crate::reread::describe(value),
        ("target" | "findings" | "receipt", _) => crate::erase::describe(key, value),
        ("watermark", _) => value["event"]["seq"].to_string(),
        ("home", _) => value["uuid"].to_string(),
        ("landmarks", _) => value.to_string(),
        ("schema", _) => value["fields"]
            .as_array()?
            .iter()
            .map(|field| format!("{}#{}", field["name"], field["id"]))
            .collect::<Vec<_>>()
            .join(","),
        ("work", Value::Object(work)) => work
            .iter()
            .map(|(kind, work)| format!("{kind} {}", work.get("group").or(work.get("table")).unwrap_or(&"".into())))
            .collect(),
        (_, Value::Object(offsets)) => offsets.iter().map(span).collect::<Vec<_>>().join(","),
        _ => value.to_string(),
    };
    Some(format!("{key}({})", shown.replace(&CLUSTER.to_string(), "*").replace(['"', '[', ']', '\\'], "").trim()))
}

/// `name` is the supervisor that the script is using. An event of its parent or its child says whose it is.
pub(super) fn describe(record: &Record, name: &str) -> String {
    let json = record.to_json();
    let about_group = json.get("group").is_some();
    let keys = json.as_object().into_iter().flatten().filter(|(key, _)| !(about_group && *key == "task"));
    let is_child = |child: &str, parent: &str| child.starts_with(&format!("{parent}."));
    let relative = record.supervisor.iter().filter(|other| is_child(other, name) || is_child(name, other));
    let words = relative.map(|other| format!("{other}:")).chain(keys.filter_map(|(key, value)| show(key, value)));
    words.collect::<Vec<_>>().join(" ")
}

/// What a command was answered, unless it was simply done.
pub(super) fn describe_outcome(outcome: Outcome, with_warnings: bool) -> Option<String> {
    match outcome {
        Err(refusal) => Some(format!("refused {}: {}", refusal.code, refusal.message)),
        Ok(Reply::Verdict(verdict)) => Some(verdict.to_string()),
        Ok(Reply::Matched(matched)) => {
            list(matched.refused.iter().map(|(topic, cause)| format!("refused {topic}: {cause}")))
        }
        Ok(Reply::Repeated) => Some("repeated".into()),
        Ok(Reply::Applied(applied)) if with_warnings && !applied.warnings.is_empty() => {
            Some(format!("warning: {}", applied.warnings.join("\n  warning: ")))
        }
        Ok(_) => None,
    }
}
