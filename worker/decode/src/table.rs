//! The table that a decoder fills: its schema, its buffered rows, and the fields that it lacks.

use stoplog_model::Epoch;
use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Schema};
use stoplog_model::spec::{Envelope, OnNewField, Spec, Split, Tombstones};

use crate::columnwise::Pace;
use crate::dead_letter::{cut_reason, is_too_large};
use crate::growth::{Growth, lacking};
use crate::identity::Identity;
use crate::infer::Survey;
use crate::inflate::inflate;
use crate::input::Input;
use crate::masks::{Masks, Shown, TOP};
use crate::reader::{Reader, Typing};
use crate::rows::Rows;
use crate::rules::{Policy, Rules};
use crate::unpack::{Item, TakeItems, Unpacker, item_fields};
use crate::{Pushed, RECORD_BYTES_MAX};

pub struct Table {
    pub schema: Schema,
    pub rows: Rows,
    pub pace: Pace,
    pub growth: Growth,
    pub masks: Masks,
    pub policy: Policy,
    pub tombstones: Tombstones,
    pub split: Option<Split>,
    pub is_debezium: bool,
    /// Then its rows are changes, under `Schema::of_changes`.
    pub is_keyed: bool,
    pub order_by: Option<String>,
    pub identity: Identity,
    /// Where the next records are from.
    pub epoch: Epoch,
    pub topic: String,
}

/// A record to look for new fields in.
pub struct Candidate<'a> {
    pub message: &'a Message<'a>,
    /// Which of its items `where` keeps. Any past the end is kept.
    pub kept: &'a [bool],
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
            growth: Growth::new(schema),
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
        (self.schema, self.rows.tally) = (schema.clone(), former.tally);
        self.identity = Identity::of(schema, self.order_by.as_deref());
    }

    /// Whether this record may ask for new fields. It is asked once each time that the record is pushed.
    #[inline]
    pub fn may_ask(&mut self, message: &Message) -> bool {
        !self.growth.was_answered(message) && self.policy.on_new_field == OnNewField::Add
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

    /// Whether a writer's schema has fields that are worth asking the leader for.
    #[inline]
    pub fn wants_fields_of(&mut self, typing: &mut Typing) -> bool {
        if let Some((answers, is_wanted)) = typing.judged
            && answers == self.growth.answers()
        {
            return is_wanted;
        }
        let lacking = self.lacking_of(typing);
        let is_wanted = self.growth.is_worth_asking(&lacking);
        typing.judged = Some((self.growth.answers(), is_wanted));
        is_wanted
    }

    /// Whether a record has fields that are worth asking the leader for.
    pub fn wants_fields_in(&mut self, unpacker: &mut Unpacker, candidate: Candidate) -> bool {
        let lacking = self.lacking_in(unpacker, [candidate]);
        self.growth.is_worth_asking(&lacking)
    }

    fn lacking_of(&mut self, typing: &Typing) -> Vec<Field> {
        let after = self.is_debezium.then(|| Split::Array(vec!["after".into()]));
        let fields = self.masks.shown_fields(item_fields(&typing.ty, after.as_ref().or(self.split.as_ref())), TOP);
        lacking(&self.schema.fields, &fields)
    }

    /// The fields that these records have and the schema lacks.
    pub fn lacking_in<'a>(
        &mut self,
        unpacker: &mut Unpacker,
        candidates: impl IntoIterator<Item = Candidate<'a>>,
    ) -> Vec<Field> {
        let mut survey = Survey::new(&self.schema.fields);
        let mut typed = Vec::new();
        for (index, Candidate { message, kept }) in candidates.into_iter().enumerate() {
            let Some(value) = message.value.filter(|value| value.len() <= RECORD_BYTES_MAX) else { continue };
            let Ok(value) = inflate(unpacker.compression, value) else { continue };
            let is_json = matches!(unpacker.reader, Reader::Json(_));
            let mended = is_json.then(|| unpacker.reader.second_try(&value, &message.headers)).flatten();
            let value: &[u8] = mended.as_ref().map_or(&value, |(mended, _)| mended);
            let mut search = Search { table: self, survey: &mut survey, kept: kept.iter(), typed: &mut typed };
            let mut outcome = unpacker.each_item(value, &message.headers, &mut search);
            if !is_json && matches!(outcome, Err(Pushed::Bad(_))) {
                search.kept = kept.iter();
                outcome = unpacker.each_item(value, &[], &mut search);
            }
            // A writer's schema types its fields by itself. Later records' schemas ask when their turn comes.
            if index == 0 && (!is_json || !typed.is_empty()) {
                return typed;
            }
            // A malformed record adds no column. Its own push will report it.
            if matches!(outcome, Err(Pushed::Unavailable(_))) {
                break;
            }
        }
        lacking(&self.schema.fields, &survey.fields())
    }
}

/// Looks for new fields in the items of one record.
struct Search<'a> {
    table: &'a mut Table,
    survey: &'a mut Survey,
    kept: std::slice::Iter<'a, bool>,
    /// What the table lacks of the open document's own schema.
    typed: &'a mut Vec<Field>,
}

impl TakeItems for Search<'_> {
    fn begin(&mut self, typing: Option<&mut Typing>) {
        if self.typed.is_empty() {
            *self.typed = typing.map(|typing| self.table.lacking_of(typing)).unwrap_or_default();
        }
    }

    fn item<I: Input>(&mut self, input: &mut I, item: Item<I::Node>) -> Result<(), Pushed> {
        let is_kept = self.kept.next() != Some(&false);
        let has_row = item.change.is_none_or(|change| change.row.is_some());
        if !I::OPEN || !is_kept || !has_row || !self.typed.is_empty() {
            return Ok(());
        }
        if item.is_whole {
            input.skip(item.node)?;
            input.finish()?;
        }
        Ok(self.survey.record(&mut Shown::new(input, &mut self.table.masks), (item.node, TOP))?)
    }

    fn raw(&mut self, _: &[u8]) -> Result<(), Pushed> {
        Ok(())
    }
}
