//! Finds the fields that a table lacks, in a writer's schema or in the records themselves.

use stoplog_model::message::Message;
use stoplog_model::schema::Field;
use stoplog_model::spec::Split;

use super::lacking::lacking;
use crate::infer::Survey;
use crate::inflate::inflate;
use crate::input::Input;
use crate::masks::{Shown, TOP};
use crate::reader::{Reader, Typing};
use crate::table::Table;
use crate::unpack::{Item, TakeItems, Unpacker, item_fields};
use crate::{Pushed, RECORD_BYTES_MAX};

/// A record to look for new fields in.
pub struct Candidate<'a> {
    pub message: &'a Message<'a>,
    /// Which of its items `where` keeps. Any past the end is kept.
    pub kept: &'a [bool],
}

impl Table {
    /// Whether a writer's schema has fields that are worth asking the leader for.
    #[inline]
    pub fn wants_fields_of(&mut self, typing: &mut Typing) -> bool {
        if let Some((answers, is_wanted)) = typing.judged
            && answers == self.proposals.answers()
        {
            return is_wanted;
        }
        let lacking = self.lacking_of(typing);
        let is_wanted = self.proposals.is_worth_asking(&lacking);
        typing.judged = Some((self.proposals.answers(), is_wanted));
        is_wanted
    }

    /// Whether a record has fields that are worth asking the leader for.
    pub fn wants_fields_in(&mut self, unpacker: &mut Unpacker, candidate: Candidate) -> bool {
        let lacking = self.lacking_in(unpacker, [candidate]);
        self.proposals.is_worth_asking(&lacking)
    }

    fn lacking_of(&mut self, typing: &Typing) -> Vec<Field> {
        let after = self.is_debezium.then(|| Split::Array(vec!["after".into()]));
        let split = after.as_ref().or(self.split.as_ref());
        let shown = self.masks.shown_fields(item_fields(&typing.ty, split), TOP);
        lacking(&self.schema.fields, &shown)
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
            let mended = if is_json { unpacker.reader.second_try(&value, &message.headers) } else { None };
            let value: &[u8] = match &mended {
                Some(mended) => &mended.value,
                None => &value,
            };
            let mut search = Search { table: self, survey: &mut survey, kept: kept.iter(), typed: &mut typed };
            let mut outcome = unpacker.each_item(value, &message.headers, &mut search);
            if !is_json && matches!(outcome, Err(Pushed::Bad(_))) {
                search.kept = kept.iter();
                outcome = unpacker.each_item(value, &[], &mut search);
            }
            // If the first record has a schema, that alone gives the fields. A later record asks when it is pushed.
            if index == 0 && (!is_json || !typed.is_empty()) {
                return typed;
            }
            // Any other failure is passed over. A malformed record adds no column, and its own push reports it.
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
