//! Fills a column that has been given another type, from the values that it had and from those in `_rescued`.
//!
//! Each value goes by way of its JSON. One that the new type cannot hold is in `_rescued` afterwards.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray};
use arrow_cast::cast;
use arrow_schema::DataType;
use serde_json::value::RawValue;
use stoplog_model::schema::{Conversion, Field, Origin, Schema, TimeUnit, Type};

use super::field_id;
use crate::error::Cause;

type Members = BTreeMap<String, Box<RawValue>>;

/// Applies, in order, the conversions whose former column the batch has.
pub fn convert(mut batch: RecordBatch, conversions: &[Conversion]) -> Result<RecordBatch, Cause> {
    for conversion in conversions {
        if let Some(former) = column_of(&batch, &conversion.from) {
            let rescued = column_of(&batch, &conversion.rescued).map(|rescued| rescued.as_string::<i32>());
            let (values, rescued) = convert_column(conversion, former, rescued)?;
            batch = replaced(&batch, conversion, values, rescued)?;
        }
    }
    Ok(batch)
}

fn column_of<'a>(batch: &'a RecordBatch, field: &Field) -> Option<&'a ArrayRef> {
    let position = batch.schema_ref().fields().iter().position(|stored| field_id(stored) == Some(field.id))?;
    Some(batch.column(position))
}

fn replaced(
    batch: &RecordBatch,
    conversion: &Conversion,
    values: ArrayRef,
    rescued: ArrayRef,
) -> Result<RecordBatch, Cause> {
    let new_fields = vec![conversion.to.clone(), conversion.rescued.clone()];
    let new = Schema { fields: new_fields, ..Schema::default() }.to_arrow();
    let replaced_ids = [Some(conversion.from.id), Some(conversion.rescued.id)];
    let old = batch.schema_ref().fields().iter().cloned().zip(batch.columns().iter().cloned());
    let others = old.filter(|(field, _)| !replaced_ids.contains(&field_id(field)));
    let (fields, columns): (Vec<_>, Vec<_>) = others.chain(new.fields().iter().cloned().zip([values, rescued])).unzip();
    Ok(RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(fields)), columns)?)
}

/// Returns the new column, and the new `_rescued`.
fn convert_column(
    Conversion { from, to, .. }: &Conversion,
    former: &ArrayRef,
    rescued: Option<&StringArray>,
) -> Result<(ArrayRef, ArrayRef), Cause> {
    let key = rescued_key(from);
    let rescued_in = |row| rescued.filter(|rescued| rescued.is_valid(row)).map(|rescued| rescued.value(row));
    let members_in = |row| rescued_in(row).map_or(Ok(Members::new()), serde_json::from_str::<Members>);
    let mut jsons = as_json(former, &from.ty)?;
    for (row, json) in jsons.iter_mut().enumerate().filter(|(row, json)| json.is_none() && rescued_in(*row).is_some()) {
        *json = members_in(row)?.remove(&key).map(|value| value.get().to_owned());
    }
    let values = parse(&jsons, to)?;
    let mut texts = Vec::with_capacity(jsons.len());
    for (row, json) in jsons.into_iter().enumerate() {
        let has_moved = former.is_valid(row) != values.is_valid(row);
        let Some(json) = json.filter(|_| has_moved) else {
            texts.push(rescued_in(row).map(String::from));
            continue;
        };
        let mut members = members_in(row)?;
        match values.is_valid(row) {
            true => members.remove(&key),
            false => members.insert(key.clone(), RawValue::from_string(json)?),
        };
        texts.push((!members.is_empty()).then(|| serde_json::to_string(&members)).transpose()?);
    }
    Ok((values, Arc::new(StringArray::from(texts))))
}

/// As the decoder spells the field's path.
fn rescued_key(field: &Field) -> String {
    let key = field.path().unwrap_or_default().concat();
    if key.is_empty() || key.contains(['.', '[']) { format!("[{}]", serde_json::Value::from(key)) } else { key }
}

fn as_json(column: &ArrayRef, ty: &Type) -> Result<Vec<Option<String>>, Cause> {
    let texts = cast(column, &DataType::Utf8)?;
    let spell = |text: &str| match ty {
        Type::String | Type::Date | Type::Timestamp => serde_json::Value::from(text).to_string(),
        // Not a number, and the infinities, have no JSON of their own.
        _ if serde_json::from_str::<&RawValue>(text).is_err() => serde_json::Value::from(text).to_string(),
        _ => text.to_owned(),
    };
    Ok(texts.as_string::<i32>().iter().map(|text| text.map(spell)).collect())
}

/// Null wherever the column cannot hold the value.
fn parse(jsons: &[Option<String>], to: &Field) -> Result<ArrayRef, Cause> {
    let texts: StringArray = jsons.iter().map(|json| text_for(json.as_deref()?, &to.ty)).collect();
    let parsed = cast(&texts, &to.ty.to_arrow())?;
    let (Origin::Value { unit: Some(unit), .. }, Type::Timestamp) = (&to.origin, &to.ty) else { return Ok(parsed) };
    let spelled: &TimestampMicrosecondArray = parsed.as_primitive();
    let time = |(json, spelled): (&Option<String>, Option<i64>)| micros(json.as_deref()?, *unit).or(spelled);
    let times: TimestampMicrosecondArray = jsons.iter().zip(spelled).map(time).collect();
    Ok(Arc::new(times.with_data_type(to.ty.to_arrow())))
}

fn micros(number: &str, unit: TimeUnit) -> Option<i64> {
    let nanos_each: i64 = match unit {
        TimeUnit::Seconds => 1_000_000_000,
        TimeUnit::Millis => 1_000_000,
        TimeUnit::Micros => 1_000,
        TimeUnit::Nanos => 1,
    };
    let micros = match number.parse::<i64>() {
        Ok(whole) => (i128::from(whole) * i128::from(nanos_each)).div_euclid(1_000),
        Err(_) => (number.parse::<f64>().ok()? * nanos_each as f64 / 1_000.0).round() as i128,
    };
    micros.try_into().ok()
}

/// The text for Arrow to parse. None for what Arrow would round, or read more freely than the decoder does.
fn text_for(json: &str, ty: &Type) -> Option<String> {
    let string = serde_json::from_str::<String>(json).ok();
    let text = string.as_deref().unwrap_or(json);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let decimals = fraction.trim_end_matches('0').len();
    let text = match ty {
        Type::Json => json,
        Type::Boolean if !matches!(text, "true" | "false") => return None,
        Type::Int | Type::Long if decimals == 0 => whole,
        Type::Decimal { scale, .. }
            if decimals > usize::from(*scale) || !text.contains(|c: char| c.is_ascii_digit()) =>
        {
            return None;
        }
        Type::Date if text.len() != "2000-01-01".len() || string.is_none() => return None,
        Type::Timestamp if string.is_none() => return None,
        _ => text,
    };
    Some(text.into())
}
