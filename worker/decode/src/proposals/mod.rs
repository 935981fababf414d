//! When to propose new fields to the leader, and which.

mod lacking;
mod search;

use stoplog_model::message::Message;
use stoplog_model::schema::{FIELDS_MAX, Field, NESTING_MAX, Schema};
use stoplog_model::{Offset, Partition};

pub use self::search::Candidate;

/// The most field ids that it can take to reach one new value.
const IDS_PER_VALUE_MAX: usize = 2 * NESTING_MAX + 1;

/// What the leader has been asked for, and has answered.
pub struct Proposals {
    /// The table's schema, plus whatever the leader was asked for and left out. Nothing in it is asked for again.
    asked: Schema,
    /// The table has no field ids left for another value.
    full: bool,
    /// The record that prompted the open proposal, and the proposal.
    proposal: Option<((Partition, Offset), Vec<Field>)>,
    /// A record that has had its answer, and gets no second one.
    answered: Option<(Partition, Offset)>,
    answers: u64,
}

impl Proposals {
    pub fn new(schema: &Schema) -> Self {
        Self { asked: schema.clone(), full: false, proposal: None, answered: None, answers: 0 }
    }

    /// Whether this record is the one that was just answered. It is true only for the first call after the answer.
    #[inline]
    pub fn was_answered(&mut self, message: &Message) -> bool {
        self.answered.take_if(|answered| *answered == (message.partition, message.offset)).is_some()
    }

    /// How often the leader has answered. What is worth asking changes only then.
    pub fn answers(&self) -> u64 {
        self.answers
    }

    pub fn is_full(&self) -> bool {
        self.full
    }

    /// Whether the leader would take any of these. It runs the same `extend`, so a futile round trip is foreseen.
    pub fn is_worth_asking(&mut self, lacking: &[Field]) -> bool {
        let worth = !lacking.is_empty() && self.asked.extend(lacking).id != self.asked.id;
        self.full |= !worth && self.asked.last_field_id as usize + IDS_PER_VALUE_MAX > FIELDS_MAX;
        worth
    }

    pub fn propose(&mut self, prompt: &Message, fields: &[Field]) {
        self.proposal = Some(((prompt.partition, prompt.offset), fields.to_vec()));
    }

    /// With `changed`, `schema` differs from the one that the proposal was made against.
    pub fn answer(&mut self, schema: &Schema, changed: bool) {
        let (prompt, fields) = self.proposal.take().unzip();
        if changed {
            (self.asked, self.full) = (schema.clone(), false);
        } else {
            self.asked = self.asked.extend(&fields.unwrap_or_default());
        }
        self.answered = prompt.or(self.answered);
        self.answers += 1;
    }
}
