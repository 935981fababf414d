//! Decodes sampled records as a worker would, playing the leader's part where the schema grows.

use std::collections::BTreeMap;

use anyhow::{Error, Result, bail};
use arrow_array::Array;
use serde::Serialize;
use serde_json::{Map, Value};
use stoplog_decode::{Decoder, Pushed, Setup};
use stoplog_model::api::SampledColumn;
use stoplog_model::message::Message;
use stoplog_model::schema::{Origin, Schema};
use stoplog_model::spec::Spec;
use stoplog_model::wording::counted;
use stoplog_model::{Offset, Partition};

use crate::cell;
use crate::unseen_drops::UnseenDrops;

const VALUE_BYTES_KEPT: usize = 1_024;
const BATCH_BYTES_MAX: usize = 16 << 20;

#[derive(Default, Serialize)]
pub struct Findings {
    pub records: u64,
    pub row_count: u64,
    pub rejected_count: u64,
    pub tombstones: u64,
    pub filtered: u64,
    pub columns: Vec<SampledColumn>,
    /// The key's columns. Each row is then a change, and says whether it is a delete.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// The first rows, without their nulls.
    pub rows: Vec<Value>,
    pub rejected: Vec<Rejected>,
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Rejected {
    pub partition: Partition,
    pub offset: Offset,
    pub reason: String,
    pub value: String,
}

pub struct Sample {
    decoder: Decoder,
    schema: Schema,
    spec: Spec,
    shown_max: usize,
    /// By field id.
    filled: BTreeMap<i32, u64>,
    unseen_drops: Option<UnseenDrops>,
    found: Findings,
}

impl Sample {
    pub fn new(spec: &Spec, setup: Setup, shown_max: usize) -> Result<Self> {
        let schema = Schema::default().declare(spec).map_err(Error::msg)?;
        let decoder = Decoder::with(spec, &schema, 1, setup).map_err(Error::msg)?;
        let unseen_drops = UnseenDrops::of(spec, setup).map_err(Error::msg)?;
        let (filled, found) = (BTreeMap::new(), Findings::default());
        Ok(Self { decoder, schema, spec: spec.clone(), shown_max, filled, unseen_drops, found })
    }

    pub fn add(&mut self, mut messages: &[Message]) -> Result<()> {
        if let Some(unseen_drops) = &mut self.unseen_drops {
            messages.iter().for_each(|message| unseen_drops.add(message));
        }
        while let Some(message) = messages.first() {
            match self.decoder.push(message) {
                Pushed::Row => self.found.row_count += 1,
                Pushed::Split(rows) => self.found.row_count += rows as u64,
                Pushed::Filtered => self.found.filtered += 1,
                Pushed::Tombstone => self.found.tombstones += 1,
                Pushed::Unavailable(cause) => bail!(cause),
                Pushed::NewFields => {
                    self.take_rows()?;
                    let extended = self.schema.extend_for(&self.spec.table.partition_by, &self.decoder.infer(messages));
                    self.schema = extended.with_key(&self.spec).map_err(Error::msg)?;
                    self.decoder.set_schema(&self.schema);
                    continue;
                }
                rejected => self.reject(message, why_no_row(rejected)),
            }
            self.found.records += 1;
            messages = &messages[1..];
            if self.decoder.buffered_bytes() >= BATCH_BYTES_MAX {
                self.take_rows()?;
            }
        }
        self.take_rows()
    }

    /// The rows of a record that was added before, under the schema as it is now, or why it gives none.
    pub fn rows_of(&mut self, message: &Message) -> Result<Result<Vec<Map<String, Value>>, String>> {
        let pushed = self.decoder.push(message);
        let Some(batch) = self.decoder.take_rows() else { return Ok(Err(why_no_row(pushed))) };
        let rows = (0..batch.num_rows()).take(self.shown_max).map(|row| cell::whole_row(&batch, row));
        rows.collect::<Result<_>>().map(Ok)
    }

    fn reject(&mut self, message: &Message, reason: String) {
        self.found.rejected_count += 1;
        if self.found.rejected.len() < self.shown_max {
            let value = message.value.filter(|_| !self.decoder.has_secrets()).unwrap_or_default();
            let value = String::from_utf8_lossy(&value[..value.len().min(VALUE_BYTES_KEPT)]).into();
            self.found.rejected.push(Rejected { partition: message.partition, offset: message.offset, reason, value });
        }
    }

    fn take_rows(&mut self) -> Result<()> {
        let Some(batch) = self.decoder.take_rows() else { return Ok(()) };
        for (field, column) in self.schema.fields.iter().zip(batch.columns()) {
            *self.filled.entry(field.id).or_default() += (column.len() - column.null_count()) as u64;
        }
        for row in (0..batch.num_rows()).take(self.shown_max - self.found.rows.len()) {
            self.found.rows.push(cell::object(batch.schema().fields(), batch.columns(), row)?);
        }
        Ok(())
    }

    pub fn finish(self) -> Findings {
        let Self { schema, filled, unseen_drops, mut found, .. } = self;
        if found.records == 0 {
            found.warnings.push("the topic has no records to sample".into());
        } else if found.filtered > 0 && found.row_count == 0 {
            found.warnings.push("no sampled record gives a row; a field that a record lacks is null in `where`".into());
        } else {
            found.warnings.extend(self.spec.table.partition_by.iter().filter_map(|by| by.check(&schema, false).err()));
        }
        if let Some(unseen_drops) = unseen_drops.filter(|_| found.row_count > 0) {
            found.warnings.extend(unseen_drops.warnings());
        }
        found.key = schema.key_columns().map(|column| column.name.clone()).collect();
        for field in &schema.fields {
            let (name, filled) = (field.name.clone(), filled.get(&field.id).copied().unwrap_or(0));
            match field.origin {
                Origin::Value { .. } | Origin::Computed if filled == 0 && found.row_count > 0 => {
                    found.warnings.push(format!("column `{name}` is null in every sampled row"));
                }
                Origin::Rescued if filled > 0 => {
                    found
                        .warnings
                        .push(format!("`{name}` holds values that fit no column, in {}", counted(filled, "row")));
                }
                _ => {}
            }
            found.columns.push(SampledColumn { name, ty: field.ty.to_string(), filled });
        }
        found
    }
}

fn why_no_row(pushed: Pushed) -> String {
    match pushed {
        Pushed::Bad(reason) | Pushed::Unavailable(reason) => reason,
        Pushed::UnknownField(path) => format!("`{path}` is not a column, and `on_new_field` is `halt`"),
        Pushed::Truncate => "the source table was truncated, which halts a keyed one".into(),
        Pushed::Filtered => crate::FILTERED.into(),
        Pushed::Tombstone => "it is a tombstone, which is only counted".into(),
        Pushed::NewFields | Pushed::Row | Pushed::Split(_) => "it has fields that the table cannot take".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_grows_and_every_record_is_accounted_for() {
        let spec = Spec::parse("name = 't'\nsource = { brokers = 'b:1', topic = 't' }").unwrap();
        let values =
            [Some(r#"{"n":1,"tags":["a"],"geo":{"ok":true}}"#), Some("garbage"), None, Some(r#"{"late":"x"}"#)];
        let mut sample = Sample::new(&spec, Setup::default(), 1).unwrap();
        for (value, offset) in values.into_iter().zip(0..) {
            sample.add(&[Message { offset, value: value.map(str::as_bytes), ..Message::default() }]).unwrap();
        }
        let found = sample.finish();
        assert_eq!((found.records, found.row_count, found.rejected_count, found.tombstones), (4, 2, 1, 1));
        let row = serde_json::json!({ "_partition": 0, "_offset": 0, "_epoch": 1, "n": 1, "tags": ["a"], "geo": { "ok": true } });
        assert_eq!(found.rows, [row]);
        assert_eq!(found.rejected[0].value, "garbage");
        assert!(found.columns.iter().any(|column| column.name == "late" && column.filled == 1));
    }

    #[test]
    fn a_dropped_path_that_no_record_has_is_named() {
        let table = "table = { drop = ['card.number', 'card.Cvc', 'items[].note', '$.card.cvc', 'ssn', 'id.x'] }";
        let spec = Spec::parse(&format!("name = 't'\nsource = {{ brokers = 'b:1', topic = 't' }}\n{table}")).unwrap();
        let mut sample = Sample::new(&spec, Setup::default(), 1).unwrap();
        for value in
            [r#"{"id":1,"card":{"number":"4","cvc":"1"}}"#, "garbage", r#"{"id":2,"items":[{"note":"x","n":1}]}"#]
        {
            sample.add(&[Message { value: Some(value.as_bytes()), ..Message::default() }]).unwrap();
        }
        let warnings = sample.finish().warnings;
        let named: Vec<_> =
            warnings.iter().filter_map(|text| text.strip_prefix("`drop` has `")?.split('`').next()).collect();
        assert_eq!(named, ["card.Cvc", "ssn", "id.x"]);
    }
}
