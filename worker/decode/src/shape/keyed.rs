//! What a keyed table adds to shaping. Each record gives one change: an upsert, or a delete that has only its key.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, StringArray};
use arrow_select::nullif::nullif;
use stoplog_model::message::Message;
use stoplog_model::schema::{Field, Origin, Type};
use stoplog_model::spec::{KeyFormat, Spec};

use super::operands::Operands;
use super::verdicts::Verdicts;
use crate::Pushed;
use crate::identity::Within;
use crate::infer::Survey;
use crate::input::{Input, Scalar, Token};
use crate::masks::{CLEAR, Shown, TOP};
use crate::proposals::Candidate;
use crate::reader::{Reader, Typing, Visit};
use crate::table::Table;
use crate::unpack::Unpacker;

pub struct Keyed {
    /// None under `key = "auto"`.
    names: Option<Vec<String>>,
    /// A Kafka key that does not decode is taken for text, since the spec does not say otherwise.
    may_be_text: bool,
    /// For each buffered row, whether it is a delete, and the ids of the columns that it leaves as they are.
    deleted: Vec<bool>,
    unavailable: Vec<Option<String>>,
}

/// How a Kafka key's fields compare with the table's key.
pub enum KeyFields {
    Fit,
    /// Only under `key = "auto"`, which says that they are the same.
    Others,
}

impl Keyed {
    pub fn of(spec: &Spec) -> Option<Self> {
        spec.is_keyed().then(|| Self {
            names: spec.key_columns().map(Vec::from),
            may_be_text: matches!(spec.source.key_format, None | Some(KeyFormat::String)),
            deleted: Vec::new(),
            unavailable: Vec::new(),
        })
    }

    pub fn is_auto(&self) -> bool {
        self.names.is_none()
    }

    /// Why a record is bad if the table still has no key after the leader's answer to it.
    pub fn keyless_reason(&self) -> Pushed {
        Pushed::Bad(match self.is_auto() {
            true => "`key = \"auto\"` needs a Kafka key with fields, none of them dropped, nested or floating; \
                     name the key's columns, or set `key_format`"
                .into(),
            false => "the table does not have all the columns of its key yet, and neither has the record".into(),
        })
    }

    fn text<'a>(&self, key: &'a [u8]) -> Option<&'a str> {
        str::from_utf8(key).ok().filter(|text| self.may_be_text && !text.starts_with('\0'))
    }

    /// Takes the key columns that the open row lacks from the Kafka key. For a delete that has nothing else, `operands`
    /// and their row are given, and the key stands for the record.
    pub fn fill_from_key(
        &self,
        (table, reader): (&mut Table, Option<&mut Reader>),
        message: &Message,
        operands: Option<(&mut Operands, usize)>,
    ) -> Result<KeyFields, Pushed> {
        let Some(key) = message.key else { return Ok(KeyFields::Fit) };
        let fill = FillIdentity { table, operands, is_auto: self.is_auto() };
        let decoded = reader.map(|reader| reader.visit(key, &message.headers, fill));
        if let (None | Some(Err(Pushed::Bad(_))), Some(text)) = (&decoded, self.text(key)) {
            table.identity.fill_from_lone_key(&mut table.rows, Scalar::Text(text), false);
            return Ok(KeyFields::Fit);
        }
        match decoded {
            None | Some(Err(Pushed::Tombstone)) => Ok(KeyFields::Fit),
            Some(decoded) => decoded.map_err(Pushed::in_key),
        }
    }

    /// Adds to a proposal the fields that give the table its key, from the record that has asked.
    pub fn propose_key(
        &self,
        (table, unpacker, reader): (&mut Table, &mut Unpacker, Option<&mut Reader>),
        message: &Message,
        proposal: &mut Vec<Field>,
    ) {
        let of_value = table.lacking_in(unpacker, [Candidate { message, kept: &[] }]);
        let of_key = self.fields_of_key(table, reader, message);
        let shown = table.masks.shown_fields(&of_key, TOP);
        let names = match &self.names {
            Some(names) => names.iter().filter(|name| table.schema.column(name).is_none()).cloned().collect(),
            None if shown.len() == of_key.len() => shown.iter().map(|field| field.name.clone()).collect(),
            None => Vec::new(),
        };
        for (position, name) in names.iter().enumerate() {
            let is_it =
                |field: &Field| field.name == *name || (!self.is_auto() && field.name.eq_ignore_ascii_case(name));
            if !proposal.iter().any(is_it) {
                proposal.extend(of_value.iter().chain(&shown).find(|field| is_it(field)).cloned());
            }
            if let Some(field) = proposal.iter_mut().find(|field| self.is_auto() && is_it(field)) {
                field.propose_for_key(position);
            }
        }
    }

    fn fields_of_key(&self, table: &mut Table, reader: Option<&mut Reader>, message: &Message) -> Vec<Field> {
        let Some(key) = message.key else { return Vec::new() };
        let decoded = reader.and_then(|reader| reader.visit(key, &message.headers, TypeOfKey { table }).ok());
        match (decoded.or_else(|| self.text(key).map(|_| Type::String)), self.names.as_deref()) {
            (Some(Type::Struct(fields)), _) => fields,
            (Some(lone), Some([name])) => vec![Field::inferred(name, lone)],
            _ => Vec::new(),
        }
    }

    /// Notes what kind of change each of a run's first `rows` rows is, for [`Self::finish`].
    pub fn keep_changes(&mut self, verdicts: &Verdicts, rows: usize) {
        let spell = |ids: &Vec<i32>| ids.iter().map(i32::to_string).collect::<Vec<_>>().join(",");
        self.deleted.extend(verdicts.kept[..rows].iter().map(|is_kept| !is_kept));
        let unavailable = (0..rows).map(|row| verdicts.unavailable.get(&row).filter(|ids| !ids.is_empty()));
        self.unavailable.extend(unavailable.map(|ids| ids.map(spell)));
    }

    /// Completes the buffered rows' columns, which have the schema of changes.
    pub fn finish(&mut self, table: &Table, columns: &mut [ArrayRef]) {
        let deleted = BooleanArray::from(std::mem::take(&mut self.deleted));
        let has_deletes = deleted.true_count() > 0;
        for (position, field) in table.schema.fields.iter().enumerate() {
            let is_content =
                matches!(field.origin, Origin::Value { .. } | Origin::Rescued | Origin::Key | Origin::Headers);
            if has_deletes && is_content && !table.identity.is_of_key(position) && !table.identity.is_order(position) {
                columns[position] = without(&columns[position], &deleted);
            }
        }
        let [.., deleted_column, unavailable_column] = columns else { unreachable!("a change has these two") };
        *deleted_column = Arc::new(deleted);
        *unavailable_column = Arc::new(StringArray::from(std::mem::take(&mut self.unavailable)));
    }
}

/// The array with nulls in these rows.
pub fn without(array: &ArrayRef, rows: &BooleanArray) -> ArrayRef {
    nullif(array, rows).expect("both have a value for each row")
}

struct FillIdentity<'a> {
    table: &'a mut Table,
    operands: Option<(&'a mut Operands, usize)>,
    is_auto: bool,
}

impl Visit for FillIdentity<'_> {
    type Output = KeyFields;

    fn document<I: Input>(self, mut input: I, top: I::Node, _: Option<&mut Typing>) -> Result<KeyFields, Pushed> {
        input.skip(top)?;
        input.finish()?;
        let (Table { identity, rows, masks, policy, .. }, node) = (self.table, input.lone(top));
        if let Token::Scalar(lone) = input.read(node)? {
            identity.fill_from_lone_key(rows, lone, I::BASE64);
            return Ok(KeyFields::Fit);
        }
        if self.is_auto && identity.has_other_fields(&mut input, node)? {
            return Ok(KeyFields::Others);
        }
        if let Some((operands, row)) = self.operands {
            operands.fill_from_item(row, (&mut input, node), None, masks);
        }
        identity.fill_from_key(rows, Within { input: &mut input, node, masks, policy: *policy });
        Ok(KeyFields::Fit)
    }

    fn raw(self) -> Result<KeyFields, Pushed> {
        Ok(KeyFields::Fit)
    }
}

struct TypeOfKey<'a> {
    table: &'a mut Table,
}

impl Visit for TypeOfKey<'_> {
    type Output = Type;

    fn document<I: Input>(self, mut input: I, top: I::Node, typing: Option<&mut Typing>) -> Result<Type, Pushed> {
        input.skip(top)?;
        input.finish()?;
        let node = input.lone(top);
        match input.read(node)? {
            Token::Scalar(Scalar::Integer(_)) => return Ok(Type::Long),
            Token::Scalar(Scalar::Bytes(_)) => return Ok(Type::Binary),
            Token::Scalar(_) => return Ok(Type::String),
            _ => {}
        }
        if let Some(Typing { ty: typed @ Type::Struct(_), .. }) = typing {
            return Ok(typed.clone());
        }
        let (mut survey, mut members) = (Survey::new(&[]), 0);
        survey.record(&mut Shown::new(&mut input, &mut self.table.masks), (node, CLEAR))?;
        if let Token::Object(mut object) = input.read(node)? {
            while let Some((_, member)) = input.member(&mut object)? {
                members += 1;
                input.skip(member)?;
            }
        }
        let fields = survey.fields();
        // A field that is null has no type yet, and a key without it would join different rows.
        Ok(Type::Struct(if fields.len() == members { fields } else { Vec::new() }))
    }

    fn raw(self) -> Result<Type, Pushed> {
        Ok(Type::String)
    }
}
