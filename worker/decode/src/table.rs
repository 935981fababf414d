//! The table that a decoder fills: its schema, its buffered rows, and what its spec says about reading records.

use stoplog_model::Epoch;
use stoplog_model::message::Message;
use stoplog_model::schema::Schema;
use stoplog_model::spec::{Envelope, OnNewField, Spec, Split, Tombstones};

use crate::Pushed;
use crate::columnwise::Pace;
use crate::dead_letter::{cut_reason, is_too_large};
use crate::identity::Identity;
use crate::masks::Masks;
use crate::proposals::Proposals;
use crate::rows::Rows;
use crate::rules::{Policy, Rules};

pub struct Table {
    pub schema: Schema,
    pub rows: Rows,
    pub pace: Pace,
    pub proposals: Proposals,
    pub masks: Masks,
    pub policy: Policy,
    pub tombstones: Tombstones,
    pub split: Option<Split>,
    pub is_debezium: bool,
    /// A keyed table's rows are changes, under `Schema::of_changes`.
    pub is_keyed: bool,
    pub order_by: Option<String>,
    pub identity: Identity,
    /// Where the next records are from.
    pub epoch: Epoch,
    pub topic: String,
}

fn rows_under(schema: &Schema, is_keyed: bool, policy: Policy) -> Rows {
    if is_keyed { Rows::new(&schema.of_changes(), policy) } else { Rows::new(schema, policy) }
}

impl Table {
    pub fn new(spec: &Spec, schema: &Schema, epoch: Epoch, rules: Rules) -> Self {
        let (policy, order_by) = (Policy::new(spec, rules), spec.table.order_by.clone());
        Self {
            schema: schema.clone(),
            rows: rows_under(schema, spec.is_keyed(), policy),
            pace: Pace::default(),
            proposals: Proposals::new(schema),
            masks: Masks::default(),
            policy,
            // A tombstone gives a keyed table a change.
            tombstones: if spec.is_keyed() { Tombstones::Row } else { spec.table.tombstones },
            split: spec.source.splitting(),
            is_debezium: spec.source.envelope == Envelope::Debezium,
            is_keyed: spec.is_keyed(),
            identity: Identity::of(schema, order_by.as_deref()),
            order_by,
            epoch,
            topic: spec.source.topic.clone(),
        }
    }

    pub fn change_schema(&mut self, schema: &Schema) {
        assert_eq!(self.rows.len(), 0, "rows are taken before their schema changes");
        let former = std::mem::replace(&mut self.rows, rows_under(schema, self.is_keyed, self.policy));
        self.rows.tally = former.tally;
        self.schema = schema.clone();
        self.identity = Identity::of(schema, self.order_by.as_deref());
    }

    /// Whether this record may ask for new fields. Call it just once for each push, since it uses up the answer.
    #[inline]
    pub fn may_ask(&mut self, message: &Message) -> bool {
        !self.proposals.was_answered(message) && self.policy.on_new_field == OnNewField::Add
    }

    /// Fails with what becomes of a record that is not to be decoded at all.
    #[inline]
    pub fn admit(&self, message: &Message) -> Result<(), Pushed> {
        if message.value.is_none() && self.tombstones == Tombstones::Count {
            return Err(Pushed::Tombstone);
        }
        // The first release limited only the value.
        let is_limited = self.policy.rules == Rules::Current || message.omitted > 0;
        if is_limited && is_too_large(message, self.rows.stores_headers()) {
            return Err(Pushed::Bad(cut_reason(message)));
        }
        Ok(())
    }
}
