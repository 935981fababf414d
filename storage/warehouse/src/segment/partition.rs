//! Which table partition a row belongs to.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Date32Type, Decimal128Type, Int32Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrayRef, BooleanArray, Int32Array, RecordBatch};
use arrow_schema::DataType;
use arrow_select::nullif::nullif;
use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};
use stoplog_model::schema::{Field, Layout, Schema, Transform, Type};
use stoplog_model::segment::TablePartition;
use stoplog_model::{Hash, Time};

use crate::error::Cause;

const HOUR_MILLIS: i64 = 3_600_000;
const DAY_MILLIS: i64 = 24 * HOUR_MILLIS;
const EPOCH_YEAR: i32 = 1970;

/// A partition field's value. It is the same before and after its column is widened.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Value {
    Null,
    Boolean(bool),
    /// An integer, an unscaled decimal, the bits of a UUID, or a count of time units since 1970.
    Number(i128),
    Text(String),
}

/// A table partition with its values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionValues {
    pub layout: i32,
    pub values: Vec<Value>,
    /// In milliseconds, since [`Time`] cannot spell every instant that a row can hold.
    until: Option<i64>,
}

impl PartitionValues {
    /// What the event log may know of it: a digest in place of the values, and when its time ends.
    pub fn without_values(&self) -> Result<TablePartition, Cause> {
        let digest = match self.values.as_slice() {
            [] => 0,
            values => (Hash::of(&[&serde_json::to_vec(values)?]).short() >> 11).max(1),
        };
        // Rounding an end up keeps it true. One past the year 9999 cannot be spelled, and never comes.
        let latest = Time(0) + std::time::Duration::MAX;
        let until = self.until.map(|millis| Time(millis.max(0))).filter(|until| *until <= latest);
        Ok(TablePartition { layout: self.layout, digest, until })
    }
}

pub struct Partitioner {
    layout: i32,
    /// For each partition field, the positions that lead through structs to its source, and its transform.
    fields: Vec<(Vec<usize>, Transform)>,
}

impl Partitioner {
    pub fn new(schema: &Schema, layout: &Layout) -> Result<Self, Cause> {
        let fields = layout.fields.iter().map(|field| {
            let column = positions(&schema.fields, field.source_id);
            let column = column.ok_or_else(|| format!("the partition field `{}` has no column", field.name))?;
            Ok((column, field.transform))
        });
        Ok(Self { layout: layout.id, fields: fields.collect::<Result<_, Cause>>()? })
    }

    pub fn is_partitioned(&self) -> bool {
        !self.fields.is_empty()
    }

    /// Calls `visit` with each run of neighbouring rows that share a partition, and with its values.
    pub fn runs(&self, batch: &RecordBatch, mut visit: impl FnMut(Range<usize>, &[Value])) -> Result<(), Cause> {
        if self.fields.is_empty() {
            visit(0..batch.num_rows(), &[]);
            return Ok(());
        }
        let columns = self.fields.iter().map(|(positions, transform)| apply(*transform, &source(batch, positions)?));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        let mut values = Vec::new();
        for run in arrow_ord::partition::partition(&columns)?.ranges() {
            values.clear();
            for column in &columns {
                values.push(value(column, run.start)?);
            }
            visit(run, &values);
        }
        Ok(())
    }

    pub fn describe(&self, values: &[Value]) -> PartitionValues {
        let time = self.fields.iter().zip(values).find(|((_, transform), _)| transform.is_time());
        let until = time.and_then(|((_, transform), value)| match value {
            Value::Number(units) => start_millis(*transform, i32::try_from(units + 1).ok()?),
            _ => None,
        });
        PartitionValues { layout: self.layout, values: values.to_vec(), until }
    }
}

fn positions(fields: &[Field], id: i32) -> Option<Vec<usize>> {
    fields.iter().enumerate().find_map(|(position, field)| match &field.ty {
        _ if field.id == id => Some(vec![position]),
        Type::Struct(members) => Some([vec![position], positions(members, id)?].concat()),
        _ => None,
    })
}

/// A member is null wherever its struct is, whatever its own array holds there.
fn source(batch: &RecordBatch, positions: &[usize]) -> Result<ArrayRef, Cause> {
    let mut values = batch.column(positions[0]).clone();
    for position in &positions[1..] {
        let member = values.as_struct().column(*position);
        values = match values.nulls() {
            Some(present) => nullif(member, &BooleanArray::new(!present.inner(), None))?,
            None => member.clone(),
        };
    }
    Ok(values)
}

/// Time transforms are done here: `iceberg` puts the last second of a day before 1970 in the next day.
fn apply(transform: Transform, column: &ArrayRef) -> Result<ArrayRef, Cause> {
    let units = match transform {
        Transform::Identity => return Ok(column.clone()),
        Transform::Bucket(count) => return by_iceberg(iceberg::spec::Transform::Bucket(count), column),
        Transform::Truncate(width) => return by_iceberg(iceberg::spec::Transform::Truncate(width), column),
        Transform::Hour => since_epoch::<HOUR_MILLIS>(column)?,
        Transform::Day => days(column)?,
        Transform::Month => months(&days(column)?),
        Transform::Year => months(&days(column)?).unary(|months| months.div_euclid(12)),
    };
    Ok(Arc::new(units))
}

fn by_iceberg(transform: iceberg::spec::Transform, column: &ArrayRef) -> Result<ArrayRef, Cause> {
    Ok(iceberg::transform::create_transform_function(&transform)?.transform(column.clone())?)
}

fn since_epoch<const UNIT_MILLIS: i64>(column: &ArrayRef) -> Result<Int32Array, Cause> {
    let times = column.as_primitive_opt::<TimestampMicrosecondType>().ok_or("a time transform needs a time")?;
    Ok(times.unary(|micros| micros.div_euclid(UNIT_MILLIS * 1_000).clamp(i32::MIN.into(), i32::MAX.into()) as i32))
}

fn days(column: &ArrayRef) -> Result<Int32Array, Cause> {
    match column.as_primitive_opt::<Date32Type>() {
        Some(dates) => Ok(dates.reinterpret_cast()),
        None => since_epoch::<DAY_MILLIS>(column),
    }
}

fn months(days: &Int32Array) -> Int32Array {
    // Neighbouring rows mostly share their day.
    let last = Cell::new((0, 0));
    days.unary(|day| {
        if last.get().0 != day {
            let date = NaiveDate::from_epoch_days(day).unwrap_or(if day < 0 { NaiveDate::MIN } else { NaiveDate::MAX });
            last.set((day, (date.year() - EPOCH_YEAR) * 12 + date.month0().cast_signed()));
        }
        last.get().1
    })
}

/// When the time partition with this value begins.
fn start_millis(transform: Transform, units: i32) -> Option<i64> {
    let months = match transform {
        Transform::Hour => return Some(i64::from(units) * HOUR_MILLIS),
        Transform::Day => return Some(i64::from(units) * DAY_MILLIS),
        Transform::Month => units,
        Transform::Year => units.checked_mul(12)?,
        Transform::Identity | Transform::Bucket(_) | Transform::Truncate(_) => return None,
    };
    let first = NaiveDate::from_ymd_opt(EPOCH_YEAR + months.div_euclid(12), months.rem_euclid(12) as u32 + 1, 1)?;
    Some(i64::from(first.to_epoch_days()) * DAY_MILLIS)
}

fn value(column: &ArrayRef, row: usize) -> Result<Value, Cause> {
    Ok(match column.data_type() {
        _ if column.is_null(row) => Value::Null,
        DataType::Boolean => Value::Boolean(column.as_boolean().value(row)),
        DataType::Int32 => Value::Number(column.as_primitive::<Int32Type>().value(row).into()),
        DataType::Int64 => Value::Number(column.as_primitive::<Int64Type>().value(row).into()),
        DataType::Date32 => Value::Number(column.as_primitive::<Date32Type>().value(row).into()),
        DataType::Timestamp(..) => Value::Number(column.as_primitive::<TimestampMicrosecondType>().value(row).into()),
        DataType::Decimal128(..) => Value::Number(column.as_primitive::<Decimal128Type>().value(row)),
        DataType::Time64(_) => Value::Number(column.as_primitive::<Time64MicrosecondType>().value(row).into()),
        DataType::FixedSizeBinary(_) => {
            Value::Number(i128::from_be_bytes(column.as_fixed_size_binary().value(row).try_into()?))
        }
        DataType::Utf8 => Value::Text(column.as_string::<i32>().value(row).into()),
        other => return Err(format!("a table cannot be partitioned by a column of {other}").into()),
    })
}
