//! Empties columns into Arrow arrays.

use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray, PrimitiveArray, StructArray,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer};
use arrow_schema::{DataType, Fields};

use super::{Column, Group, Values};

impl Group {
    pub fn take(&mut self, fields: &Fields, rows: usize) -> Vec<ArrayRef> {
        self.columns.iter_mut().zip(fields).map(|(column, field)| column.take(field.data_type(), rows)).collect()
    }
}

impl Column {
    fn take_nulls(&mut self, rows: usize) -> Option<NullBuffer> {
        if self.null_rows.is_empty() {
            return None;
        }
        let mut valid = BooleanBufferBuilder::new(rows);
        for nulls in self.null_rows.drain(..) {
            valid.append_n(nulls.start - valid.len(), true);
            valid.append_n(nulls.len(), false);
        }
        valid.append_n(rows - valid.len(), true);
        Some(valid.finish().into())
    }

    /// Empties the column into an array of `rows` rows. `ty` is the column's own type, in Arrow's terms.
    pub fn take(&mut self, ty: &DataType, rows: usize) -> ArrayRef {
        self.reach(rows);
        self.len = 0;
        let nulls = self.take_nulls(rows);
        match (&mut self.values, ty) {
            (Values::Boolean(values), _) => {
                let bits = BooleanBuffer::collect_bool(rows, |row| values[row]);
                values.clear();
                Arc::new(BooleanArray::new(bits, nulls))
            }
            (Values::Int(values), _) => primitive::<Int32Type>(values, ty, nulls),
            (Values::Long(values), _) => primitive::<Int64Type>(values, ty, nulls),
            (Values::Float(values), _) => primitive::<Float32Type>(values, ty, nulls),
            (Values::Double(values), _) => primitive::<Float64Type>(values, ty, nulls),
            (Values::Decimal { values, .. }, _) => primitive::<Decimal128Type>(values, ty, nulls),
            (Values::Date(values), _) => primitive::<Date32Type>(values, ty, nulls),
            (Values::Timestamp(values, _), _) => primitive::<TimestampMicrosecondType>(values, ty, nulls),
            (Values::Time(values, _), _) => primitive::<Time64MicrosecondType>(values, ty, nulls),
            (Values::Uuid(values), DataType::FixedSizeBinary(size)) => {
                Arc::new(FixedSizeBinaryArray::new(*size, take_leaving_room(values).into_flattened().into(), nulls))
            }
            (Values::String(strings) | Values::Json(strings), _) => strings.take_text(nulls),
            (Values::Binary(strings), _) => strings.take_binary(nulls),
            (Values::List { ends, element }, DataType::List(field)) => {
                let elements = element.take(field.data_type(), ends.last());
                Arc::new(ListArray::new(field.clone(), ends.take(), elements, nulls))
            }
            (Values::Map { ends, keys, value }, DataType::Map(entry, _))
                if let DataType::Struct(fields) = entry.data_type() =>
            {
                let pair = vec![keys.take_text(None), value.take(fields[1].data_type(), ends.last())];
                let entries = StructArray::new(fields.clone(), pair, None);
                Arc::new(MapArray::new(entry.clone(), ends.take(), entries, nulls, false))
            }
            (Values::Struct(group), DataType::Struct(fields)) => {
                Arc::new(StructArray::new(fields.clone(), group.take(fields, rows), nulls))
            }
            _ => unreachable!("a column and its Arrow type come from one schema"),
        }
    }
}

fn primitive<T: ArrowPrimitiveType>(values: &mut Vec<T::Native>, ty: &DataType, nulls: Option<NullBuffer>) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(take_leaving_room(values).into(), nulls).with_data_type(ty.clone()))
}

/// Leaves room for a batch a little larger than this one, so that a steady flow never reallocates.
pub(super) fn take_leaving_room<T>(values: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(values, Vec::with_capacity(values.len() + values.len() / 8))
}
