//! An event in the hash chain, and its JSON form, which is complete enough to check and replay.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::event::Event;
use crate::{Hash, Seq, Time, codec};

/// The last event of a log, or the default for an empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Head {
    pub seq: Seq,
    pub hash: Hash,
}

/// Recognises an operator's call when it comes again. Both are hashes, so a key's text is never stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestKey {
    /// Of who asked and the `Idempotency-Key`.
    pub key: Hash,
    /// Of what was asked.
    pub content: Hash,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub seq: Seq,
    /// The leader's clock.
    pub time: Time,
    /// Who asked.
    pub actor: String,
    /// On the first event of a call that carried an `Idempotency-Key`.
    pub request: Option<RequestKey>,
    pub supervisor: Option<String>,
    pub event: Event,
    pub hash: Hash,
}

impl Record {
    pub fn head(&self) -> Head {
        Head { seq: self.seq, hash: self.hash }
    }

    /// The hash that this record has if it follows a record with the hash `before`.
    pub fn hash_after(&self, before: Hash) -> Hash {
        let stored = codec::encode(&(self.seq, self.time, &self.actor, self.request, &self.supervisor, &self.event));
        Hash::of(&[&before.0, &stored])
    }

    /// Checks that this record is the one that follows `head`.
    pub fn check_follows(&self, head: Head) -> Result<(), String> {
        let expected = head.seq + 1;
        if self.seq != expected {
            return Err(format!("event {expected} is missing or out of order: event {} stands in its place", self.seq));
        }
        if self.hash != self.hash_after(head.hash) {
            return Err(format!("event {expected} does not match its hash: it was altered"));
        }
        Ok(())
    }

    /// One flat object: `seq`, `time`, `type`, `supervisor`, `task`, the event's own keys, `actor` and `hash`.
    pub fn to_json(&self) -> Value {
        let Value::Object(tagged) = json!(self.event) else { unreachable!("every event is a struct variant") };
        let mut object = Map::from_iter([("seq".into(), json!(self.seq)), ("time".into(), json!(self.time))]);
        for (kind, fields) in tagged {
            object.insert("type".into(), kind.into());
            object.extend(self.supervisor.iter().map(|name| ("supervisor".into(), json!(name))));
            object.extend(self.event.tasks().first().map(|task| ("task".into(), json!(task))));
            if let Value::Object(fields) = fields {
                object.extend(fields);
            }
        }
        object.insert("actor".into(), json!(self.actor));
        object.extend(self.request.map(|request| ("request".into(), json!(request))));
        object.insert("hash".into(), json!(self.hash));
        object.into()
    }

    /// The inverse of [`Self::to_json`].
    pub fn from_json(value: &Value) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Envelope {
            seq: Seq,
            time: Time,
            #[serde(rename = "type")]
            kind: String,
            actor: String,
            request: Option<RequestKey>,
            supervisor: Option<String>,
            hash: Hash,
        }
        let Envelope { seq, time, kind, actor, request, supervisor, hash } =
            Envelope::deserialize(value).map_err(|cause| format!("not an event: {cause}"))?;
        let tagged = serde::de::value::MapDeserializer::new(std::iter::once((kind.as_str(), value)));
        let event = Event::deserialize(serde::de::value::MapAccessDeserializer::new(tagged))
            .map_err(|cause: serde_json::Error| format!("event {seq} is not a valid `{kind}`: {cause}"))?;
        Ok(Self { seq, time, actor, request, supervisor, event, hash })
    }

    /// The event's `type`.
    pub fn kind(&self) -> &'static str {
        serde_variant::to_variant_name(&self.event).expect("an event is an enum")
    }
}
