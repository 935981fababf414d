//! An event as one flat JSON object: `seq`, `time`, `type`, `supervisor`, `task`, its own keys, `actor` and `request`.
//!
//! In format 2 this is its stored form. Keys are named, so a new optional field is one line in [`Event`].

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, IntoDeserializer, MapAccess};
use serde::{Deserialize, Serialize};

use crate::event::Event;
use crate::{Content, RequestKey, Seq, Time};

pub fn encode(content: &Content) -> String {
    let mut object = Object(Vec::with_capacity(512));
    object.add("seq", &content.seq);
    object.add("time", &content.time);
    object.add("type", &content.event.kind());
    if let Some(supervisor) = &content.supervisor {
        object.add("supervisor", supervisor);
    }
    // Every other event about a task has `task` as its own first key.
    if let Event::EndOffsetsSet { tasks, .. } = &content.event
        && let Some(task) = tasks.first()
    {
        object.add("task", task);
    }
    object.add_keys_of(&content.event);
    object.add("actor", &content.actor);
    if let Some(request) = &content.request {
        object.add("request", request);
    }
    object.close()
}

/// Keys that it does not know are passed over.
pub fn decode(json: &str) -> Result<Content, String> {
    #[derive(Deserialize)]
    struct Envelope {
        seq: Seq,
        time: Time,
        #[serde(rename = "type")]
        kind: String,
        supervisor: Option<String>,
        actor: String,
        request: Option<RequestKey>,
    }
    let Envelope { seq, time, kind, supervisor, actor, request } =
        serde_json::from_str(json).map_err(|cause| format!("not an event: {cause}"))?;
    let event = Event::deserialize(MapAccessDeserializer::new(Tagged { kind: Some(&kind), json }))
        .map_err(|cause| format!("event {seq} is not a valid `{kind}`: {cause}"))?;
    Ok(Content { seq, time, actor, request, supervisor, event })
}

/// A JSON object that is being written.
struct Object(Vec<u8>);

impl Object {
    fn add(&mut self, key: &str, value: &impl Serialize) {
        self.0.extend(if self.0.is_empty() { b"{\"" } else { b",\"" });
        self.0.extend(key.as_bytes());
        self.0.extend(b"\":");
        serde_json::to_writer(&mut self.0, value).expect("an event is JSON");
    }

    /// Serde writes an event as `{"kind":{keys}}`.
    fn add_keys_of(&mut self, event: &Event) {
        let tagged = serde_json::to_vec(event).expect("an event is JSON");
        let keys = &tagged[r#"{"":{"#.len() + event.kind().len()..tagged.len() - "}}".len()];
        if !keys.is_empty() {
            self.0.push(b',');
            self.0.extend(keys);
        }
    }

    fn close(mut self) -> String {
        self.0.push(b'}');
        String::from_utf8(self.0).expect("JSON is UTF-8")
    }
}

/// Shows serde a flat object as `{"kind":{keys}}`. Serde's own `tag` attribute would copy each value first, and cannot
/// read maps whose keys are numbers.
struct Tagged<'de> {
    kind: Option<&'de str>,
    json: &'de str,
}

impl<'de> MapAccess<'de> for Tagged<'de> {
    type Error = serde_json::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> serde_json::Result<Option<K::Value>> {
        self.kind.take().map(|kind| seed.deserialize(kind.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> serde_json::Result<V::Value> {
        seed.deserialize(&mut serde_json::Deserializer::from_str(self.json))
    }
}
