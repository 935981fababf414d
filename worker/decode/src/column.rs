//! Column buffers. Unlike Arrow's builders they can be truncated, and they learn of their nulls late: a column
//! that a record does not mention costs that record nothing.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int32Type, Int64Type, Time64MicrosecondType,
    TimestampMicrosecondType,
};
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BinaryArray, BooleanArray, FixedSizeBinaryArray, ListArray, MapArray, PrimitiveArray,
    StringArray, StructArray,
};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Fields};
use stoplog_model::schema::{Field, Origin, TimeUnit, Type};

use crate::routes::{Routes, paths_below};
use crate::text::Text;

pub struct Column {
    /// The rows that `values` covers. Later rows are null.
    pub len: usize,
    /// The runs of nulls below `len`.
    gaps: Vec<Range<usize>>,
    pub values: Values,
    /// A value that does not fit goes to `_rescued`.
    pub inferred: bool,
    /// Bytes that each row takes, even a null.
    pub width: usize,
    /// The column's name and type, for a reason.
    pub label: Box<str>,
    /// The dotted name that its rescued values are counted under.
    pub name: Arc<str>,
}

/// A plain tag is quicker to test than one folded into a vector's capacity.
#[repr(u8)]
pub enum Values {
    Boolean(Vec<bool>),
    Int(Vec<i32>),
    Long(Vec<i64>),
    Float(Vec<f32>),
    Double(Vec<f64>),
    Decimal { values: Vec<i128>, scale: u8, limit: u128 },
    Date(Vec<i32>),
    Timestamp(Vec<i64>, Option<TimeUnit>),
    Time(Vec<i64>, Option<TimeUnit>),
    Uuid(Vec<uuid::Bytes>),
    String(Strings),
    Binary(Strings),
    Json(Strings),
    List { ends: Ends, element: Box<Column> },
    Map { ends: Ends, keys: Box<Strings>, value: Box<Column> },
    Struct(Box<Group>),
}

/// The columns of a table or a struct, and the keys that lead to them.
pub struct Group {
    pub columns: Vec<Column>,
    pub routes: Routes,
}

/// Arrow's offsets: a zero, then where each row ends.
pub struct Ends(Vec<i32>);

pub struct Strings {
    pub ends: Ends,
    pub bytes: Vec<u8>,
    /// The first rows, which are known to be UTF-8. Their bytes never change.
    checked: usize,
}

impl Ends {
    fn new() -> Self {
        Self(vec![0])
    }

    pub fn last(&self) -> usize {
        self.0.last().map_or(0, |end| *end as usize)
    }

    /// The items that belong to a row.
    pub fn of_row(&self, row: usize) -> Range<usize> {
        self.0[row] as usize..self.0[row + 1] as usize
    }

    #[inline(always)]
    pub fn push(&mut self, end: usize) {
        self.0.push(end.try_into().expect("rows are taken before a column holds 2 GiB"));
    }

    fn resize(&mut self, rows: usize) {
        self.0.resize(rows + 1, self.last() as i32);
    }

    fn take(&mut self) -> OffsetBuffer<i32> {
        let ends = take(&mut self.0);
        self.0.push(0);
        OffsetBuffer::new(ends.into())
    }
}

impl Strings {
    fn new() -> Self {
        Self { ends: Ends::new(), bytes: Vec::new(), checked: 0 }
    }

    #[inline(always)]
    pub fn push(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.ends.push(self.bytes.len());
    }

    #[inline(always)]
    pub fn push_text(&mut self, text: Text) {
        text.append_to(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    pub fn get(&self, row: usize) -> &[u8] {
        &self.bytes[self.ends.of_row(row)]
    }

    pub fn resize(&mut self, rows: usize) {
        self.ends.resize(rows);
        self.bytes.truncate(self.ends.last());
        self.checked = self.checked.min(rows);
    }

    fn take_binary(&mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        Arc::new(BinaryArray::new(self.ends.take(), take(&mut self.bytes).into(), nulls))
    }

    /// Whether each value is UTF-8. It looks at none twice.
    pub fn check_text(&mut self) -> bool {
        let ends = &self.ends.0[self.checked..];
        let bytes = &self.bytes[ends[0] as usize..self.ends.last()];
        let has_whole_values = |text: &str| ends.iter().all(|end| text.is_char_boundary((end - ends[0]) as usize));
        let is_text = bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok_and(has_whole_values);
        self.checked += if is_text { ends.len() - 1 } else { 0 };
        is_text
    }

    /// It makes Arrow's own checks, with a check of UTF-8 that is several times quicker beyond ASCII.
    #[allow(unsafe_code, reason = "Arrow has no safe way to take text that has been checked")]
    fn take_text(&mut self, nulls: Option<NullBuffer>) -> ArrayRef {
        assert!(self.check_text(), "only text is stored as text");
        self.checked = 0;
        let (ends, bytes) = (self.ends.take(), take(&mut self.bytes));
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() + 1 == ends.len()), "each row has a value");
        // SAFETY: those are the conditions under which `StringArray::try_new` succeeds.
        Arc::new(unsafe { StringArray::new_unchecked(ends, bytes.into(), nulls) })
    }
}

/// Leaves room for a batch a little larger than this one, so that a steady flow never reallocates.
fn take<T>(values: &mut Vec<T>) -> Vec<T> {
    std::mem::replace(values, Vec::with_capacity(values.len() + values.len() / 8))
}

impl Group {
    /// `claimed` are the paths in this struct that columns outside it take.
    pub fn new(fields: &[Field], parent: &str, claimed: &[&[String]]) -> Self {
        let paths: Vec<_> = fields.iter().filter_map(Field::path).chain(claimed.iter().copied()).collect();
        let column = |field: &Field| {
            let inside = match (field.path(), &field.ty) {
                (Some(path), Type::Struct(_)) => paths_below(&paths, path),
                _ => Vec::new(),
            };
            Column::new(&field.ty, &field.origin, &format!("{parent}{}", field.name), &inside)
        };
        Self { columns: fields.iter().map(column).collect(), routes: Routes::new(fields, claimed) }
    }

    pub fn width(&self) -> usize {
        self.columns.iter().map(|column| column.width).sum()
    }

    pub fn truncate(&mut self, rows: usize) {
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
    }

    pub fn take(&mut self, fields: &Fields, rows: usize) -> Vec<ArrayRef> {
        self.columns.iter_mut().zip(fields).map(|(column, field)| column.take(field.data_type(), rows)).collect()
    }
}

impl Column {
    pub fn new(ty: &Type, origin: &Origin, name: &str, claimed: &[&[String]]) -> Self {
        let (unit, inferred) = match origin {
            Origin::Value { unit, inferred, .. } => (*unit, *inferred),
            _ => (None, false),
        };
        let inner = |ty| Box::new(Self::new(ty, origin, &format!("{name}[]"), &[]));
        let values = match ty {
            Type::Boolean => Values::Boolean(Vec::new()),
            Type::Int => Values::Int(Vec::new()),
            Type::Long => Values::Long(Vec::new()),
            Type::Float => Values::Float(Vec::new()),
            Type::Double => Values::Double(Vec::new()),
            Type::Decimal { precision, scale } => {
                Values::Decimal { values: Vec::new(), scale: *scale, limit: 10_u128.pow((*precision).into()) }
            }
            Type::Date => Values::Date(Vec::new()),
            Type::Timestamp | Type::LocalTimestamp => Values::Timestamp(Vec::new(), unit),
            Type::Time => Values::Time(Vec::new(), unit),
            Type::Uuid => Values::Uuid(Vec::new()),
            Type::String => Values::String(Strings::new()),
            Type::Binary => Values::Binary(Strings::new()),
            Type::Json => Values::Json(Strings::new()),
            Type::List { element, .. } => Values::List { ends: Ends::new(), element: inner(element) },
            Type::Map { value, .. } => {
                Values::Map { ends: Ends::new(), keys: Box::new(Strings::new()), value: inner(value) }
            }
            Type::Struct(fields) => Values::Struct(Box::new(Group::new(fields, &format!("{name}."), claimed))),
        };
        let width = match &values {
            Values::Boolean(_) => 1,
            Values::Long(_) | Values::Double(_) | Values::Timestamp(..) | Values::Time(..) => 8,
            Values::Decimal { .. } | Values::Uuid(_) => 16,
            Values::Struct(group) => 1 + group.width(),
            _ => 4,
        };
        let expected = match ty {
            Type::List { .. } => "list".into(),
            Type::Map { .. } => "map".into(),
            Type::Struct(_) => "struct".into(),
            simple => simple.to_string(),
        };
        let label = format!("column `{name}`: expected {expected}").into();
        Self { len: 0, gaps: Vec::new(), values, inferred, width, label, name: name.replace("[]", "").into() }
    }

    /// The bytes of text that it holds itself.
    #[inline(always)]
    pub fn text_bytes(&self) -> usize {
        match &self.values {
            Values::String(strings) | Values::Binary(strings) => strings.bytes.len(),
            _ => 0,
        }
    }

    pub fn can_copy(&self) -> bool {
        use Values::{Boolean, Date, Double, Int, Long, String, Timestamp};
        matches!(self.values, Boolean(_) | Int(_) | Date(_) | Long(_) | Timestamp(..) | Double(_) | String(_))
    }

    /// Stores as `row` the value that a column of the same type has at `from`, and returns its bytes of text.
    #[inline]
    pub fn copy(&mut self, row: usize, other: &Self, from: usize) -> usize {
        use Values::{Boolean, Date, Double, Int, Long, String, Timestamp};
        self.reach(row);
        self.len = row + 1;
        match (&mut self.values, &other.values) {
            (Boolean(own), Boolean(others)) => own.push(others[from]),
            (Int(own), Int(others)) | (Date(own), Date(others)) => own.push(others[from]),
            (Long(own), Long(others)) | (Timestamp(own, _), Timestamp(others, _)) => own.push(others[from]),
            (Double(own), Double(others)) => own.push(others[from]),
            (String(own), String(others)) => {
                own.push(others.get(from));
                return others.get(from).len();
            }
            _ => unreachable!("both have one type that can be copied"),
        }
        0
    }

    pub fn is_null(&self, row: usize) -> bool {
        let gap = self.gaps.get(self.gaps.partition_point(|gap| gap.end <= row));
        row >= self.len || gap.is_some_and(|gap| gap.contains(&row))
    }

    /// Makes `row` the next one to be written.
    #[inline(always)]
    pub fn reach(&mut self, row: usize) {
        if self.len != row {
            self.pad(row);
        }
    }

    #[inline(never)]
    fn pad(&mut self, rows: usize) {
        assert!(self.len < rows, "a row is written once");
        self.gaps.push(self.len..rows);
        self.resize(rows);
    }

    #[inline(always)]
    fn resize(&mut self, rows: usize) {
        self.len = rows;
        match &mut self.values {
            Values::Boolean(values) => values.resize(rows, false),
            Values::Int(values) | Values::Date(values) => values.resize(rows, 0),
            Values::Long(values) | Values::Timestamp(values, _) | Values::Time(values, _) => values.resize(rows, 0),
            Values::Uuid(values) => values.resize(rows, uuid::Bytes::default()),
            Values::Float(values) => values.resize(rows, 0.0),
            Values::Double(values) => values.resize(rows, 0.0),
            Values::Decimal { values, .. } => values.resize(rows, 0),
            Values::String(strings) | Values::Binary(strings) | Values::Json(strings) => strings.resize(rows),
            Values::List { ends, .. } | Values::Map { ends, .. } => ends.resize(rows),
            Values::Struct(_) => {}
        }
    }

    /// Forgets everything from row `rows` on, a half-written value included.
    pub fn truncate(&mut self, rows: usize) {
        while self.gaps.pop_if(|gap| gap.start >= rows).is_some() {}
        if let Some(gap) = self.gaps.last_mut() {
            gap.end = gap.end.min(rows);
        }
        self.resize(self.len.min(rows));
        match &mut self.values {
            Values::List { ends, element } => element.truncate(ends.last()),
            Values::Map { ends, keys, value } => {
                keys.resize(ends.last());
                value.truncate(ends.last());
            }
            Values::Struct(group) => group.truncate(rows),
            _ => {}
        }
    }

    fn take_nulls(&mut self, rows: usize) -> Option<NullBuffer> {
        if self.gaps.is_empty() {
            return None;
        }
        let mut valid = BooleanBufferBuilder::new(rows);
        for gap in self.gaps.drain(..) {
            valid.append_n(gap.start - valid.len(), true);
            valid.append_n(gap.len(), false);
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
                Arc::new(FixedSizeBinaryArray::new(*size, take(values).into_flattened().into(), nulls))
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
    Arc::new(PrimitiveArray::<T>::new(take(values).into(), nulls).with_data_type(ty.clone()))
}
