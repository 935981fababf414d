//! Column buffers. Unlike Arrow's builders they can be truncated, and a null is written only when a later value
//! is. So a column that a record does not mention costs that record nothing.

mod arrays;
mod strings;

use std::ops::Range;
use std::sync::Arc;

use stoplog_model::schema::{Field, Origin, TimeUnit, Type};

pub use self::strings::{Ends, Strings};
use crate::routes::{Routes, paths_below};

pub struct Column {
    /// The rows that `values` covers. Later rows are null.
    pub len: usize,
    /// The rows below `len` that are null, in order.
    null_rows: Vec<Range<usize>>,
    pub values: Values,
    /// A value that does not fit goes to `_rescued`.
    pub inferred: bool,
    /// Bytes that each row takes, even a null.
    pub width: usize,
    /// The column's name and type, with which a dead letter's reason starts.
    pub label: Box<str>,
    /// The dotted name that its rescued values are counted under.
    pub name: Arc<str>,
}

/// `repr(u8)` gives it a tag of its own, which is quicker to test than one folded into a vector's capacity.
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
        Self { len: 0, null_rows: Vec::new(), values, inferred, width, label, name: name.replace("[]", "").into() }
    }

    /// The bytes in a `string` or `binary` column. Any other has none, whatever is nested in it.
    #[inline(always)]
    pub fn text_bytes(&self) -> usize {
        match &self.values {
            Values::String(strings) | Values::Binary(strings) => strings.bytes.len(),
            _ => 0,
        }
    }

    /// Whether [`Self::copy`] handles its type.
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
        let nulls = self.null_rows.get(self.null_rows.partition_point(|nulls| nulls.end <= row));
        row >= self.len || nulls.is_some_and(|nulls| nulls.contains(&row))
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
        self.null_rows.push(self.len..rows);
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
        while self.null_rows.pop_if(|nulls| nulls.start >= rows).is_some() {}
        if let Some(nulls) = self.null_rows.last_mut() {
            nulls.end = nulls.end.min(rows);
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
}
