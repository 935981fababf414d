//! Schemas, and rows in which every value is made from the row's number.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{
    ArrayRef, BooleanArray, Decimal128Array, Int64Array, ListArray, MapArray, RecordBatch, StringArray, StructArray,
};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_cast::cast;
use arrow_schema::DataType;
use stoplog_model::schema::{Field, Layout, PartitionBy, Schema, Type};
use stoplog_warehouse::WriterLimits;

pub const LIMITS: WriterLimits = WriterLimits { memory: 16 << 20, target_file_size: 1 << 30 };

pub const EVERY_TYPE: &str = "n:long, flag:boolean, small:int, ratio:float, score:double, price:decimal(9,2), \
    wide:decimal(30,4), name:string, blob:binary, day:date, time:timestamp, extra:json, tags:list<struct<a:int>>, \
    counts:map<string,struct<b:float>>, user:struct<id:int,place:struct<city:string>>";

/// `before`, with `columns` added or widened.
pub fn evolved(before: &Schema, columns: &str) -> Schema {
    fn inferred(ty: Type) -> Type {
        match ty {
            Type::Struct(fields) => {
                Type::Struct(fields.into_iter().map(|field| Field::inferred(&field.name, inferred(field.ty))).collect())
            }
            Type::List { element, .. } => Type::list(inferred(*element)),
            Type::Map { value, .. } => Type::map(inferred(*value)),
            simple => simple,
        }
    }
    let Type::Struct(fields) = inferred(format!("struct<{columns}>").parse().unwrap()) else { panic!("not a struct") };
    before.extend(&fields)
}

pub fn schema(columns: &str) -> Schema {
    evolved(&Schema::default(), columns)
}

pub fn layout(schema: &Schema, by: &[&str], known: &[Layout]) -> Layout {
    let by: Vec<PartitionBy> = by.iter().map(|by| by.parse().unwrap()).collect();
    Layout::resolve(
        &by,
        schema,
        if known.is_empty() { const { &[Layout { id: 0, fields: Vec::new() }] } } else { known },
    )
}

/// The first column holds the numbers. The others are null where the number ends in 9.
pub fn batch(schema: &Schema, numbers: impl IntoIterator<Item = i64>) -> RecordBatch {
    let numbers: Vec<_> = numbers.into_iter().collect();
    let sparse: Vec<_> = numbers.iter().map(|number| (number % 10 != 9).then_some(*number)).collect();
    let arrow = schema.to_arrow();
    let first: ArrayRef = Arc::new(Int64Array::from(numbers));
    let others = arrow.fields().iter().skip(1).map(|field| column(field.data_type(), &sparse));
    RecordBatch::try_new(arrow.clone(), std::iter::once(first).chain(others).collect()).unwrap()
}

/// A timestamp is that many hours after 1970, and a date that many days.
fn column(ty: &DataType, numbers: &[Option<i64>]) -> ArrayRef {
    let nulls = || Some(NullBuffer::from_iter(numbers.iter().map(Option::is_some)));
    let offsets = || OffsetBuffer::from_lengths(numbers.iter().map(|number| usize::from(number.is_some())));
    let present = || numbers.iter().copied().filter(Option::is_some).collect::<Vec<_>>();
    let values = Int64Array::from(numbers.to_vec());
    match ty {
        DataType::Boolean => Arc::new(BooleanArray::from_unary(&values, |number| number % 2 == 0)),
        DataType::Utf8 | DataType::Binary => {
            let texts: StringArray = numbers.iter().map(|number| number.map(|number| format!("v{number}"))).collect();
            cast(&texts, ty).unwrap()
        }
        DataType::Timestamp(..) => cast(&values.unary::<_, Int64Type>(|hours| hours * 3_600_000_000), ty).unwrap(),
        DataType::Decimal128(..) => {
            let unscaled: Decimal128Array = values.unary(i128::from);
            Arc::new(unscaled.with_data_type(ty.clone()))
        }
        DataType::Struct(fields) => {
            let members = fields.iter().map(|field| column(field.data_type(), numbers)).collect();
            Arc::new(StructArray::new(fields.clone(), members, nulls()))
        }
        DataType::List(element) => {
            Arc::new(ListArray::new(element.clone(), offsets(), column(element.data_type(), &present()), nulls()))
        }
        DataType::Map(entry, _) => {
            let entries = column(entry.data_type(), &present()).as_struct().clone();
            Arc::new(MapArray::new(entry.clone(), offsets(), entries, nulls(), false))
        }
        _ => cast(&values, ty).unwrap(),
    }
}

pub fn numbers(batch: &RecordBatch) -> Vec<i64> {
    batch.column(0).as_primitive::<Int64Type>().values().to_vec()
}

/// The batch with one column's values replaced.
pub fn with_column(batch: &RecordBatch, name: &str, values: impl arrow_array::Array) -> RecordBatch {
    let (at, mut columns) = (batch.schema().index_of(name).unwrap(), batch.columns().to_vec());
    columns[at] = cast(&values, columns[at].data_type()).unwrap();
    RecordBatch::try_new(batch.schema(), columns).unwrap()
}
