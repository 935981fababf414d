//! A spec inside an event. It is kept as JSON text, exactly as first written, since the event's hash covers it.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use serde_path_to_error::Segment;

use super::Spec;

#[derive(Clone, Debug)]
pub struct StoredSpec(Arc<Parsed>);

#[derive(Debug)]
struct Parsed {
    text: Box<RawValue>,
    spec: Spec,
    problem: Option<String>,
}

impl StoredSpec {
    /// Never fails. Release 0.1.0 stored some specs in a spelling that does not parse, and its logs must open.
    fn parse(text: Box<RawValue>) -> Self {
        let (spec, problem) = match serde_json::from_str(text.get()) {
            Ok(spec) => (spec, None),
            Err(_) => readable_part(serde_json::from_str(text.get()).unwrap_or_default()),
        };
        Self(Arc::new(Parsed { text, spec, problem }))
    }

    /// Why the text does not parse, if it does not. The spec then has defaults for the keys at fault, and must not run.
    pub fn problem(&self) -> Option<&str> {
        self.0.problem.as_deref()
    }
}

/// Leaves keys out until the rest parses, and says what was wrong with the first.
fn readable_part(mut document: Value) -> (Spec, Option<String>) {
    let mut problem = None;
    loop {
        let error = match serde_path_to_error::deserialize(&document) {
            Ok(spec) => return (spec, problem),
            Err(error) => error,
        };
        problem.get_or_insert_with(|| error.to_string());
        let removed = match error.path().iter().collect::<Vec<_>>()[..] {
            [Segment::Map { key: section }, Segment::Map { key }, ..] => {
                document.get_mut(section).and_then(Value::as_object_mut).and_then(|keys| keys.remove(key))
            }
            _ => None,
        };
        if removed.is_none() {
            document = json!({ "name": document["name"].as_str().unwrap_or_default(), "source": { "topic": "" } });
        }
    }
}

impl From<Spec> for StoredSpec {
    /// Gives what every member will read from the text, which [`Spec::validate`] requires to be `spec` again.
    fn from(spec: Spec) -> Self {
        Self::parse(serde_json::value::to_raw_value(&spec).expect("a spec is JSON"))
    }
}

impl Deref for StoredSpec {
    type Target = Spec;

    fn deref(&self) -> &Spec {
        &self.0.spec
    }
}

impl PartialEq for StoredSpec {
    fn eq(&self, other: &Self) -> bool {
        self.0.text.get() == other.0.text.get()
    }
}

impl Serialize for StoredSpec {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.0.text.serialize(to)
    }
}

impl<'de> Deserialize<'de> for StoredSpec {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Box::deserialize(from).map(Self::parse)
    }
}
