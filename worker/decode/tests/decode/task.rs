//! A task in miniature: a decoder, and a leader that extends the schema when asked.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, RecordBatch, StructArray};
use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use serde_json::{Value, json};
use stoplog_config::connection::Registry;
use stoplog_decode::{Decoder, Pushed};
use stoplog_model::message::Message;
use stoplog_model::schema::Schema;
use stoplog_model::spec::Spec;

const COORDINATES: [&str; 4] = ["_partition", "_offset", "_timestamp", "_epoch"];

pub struct Task {
    pub decoder: Decoder,
    pub schema: Schema,
    pub round_trips: usize,
    /// It has expressions, so a record that fails may leave a row in the buffer that is never taken.
    is_shaped: bool,
    spec: Spec,
    next_offset: i64,
    taken: Vec<Value>,
}

pub fn spec(mut source: Value, table: Value) -> Spec {
    (source["connection"], source["topic"]) = (json!("main"), json!("topic"));
    Spec::from_document(json!({ "name": "table", "source": source, "table": table })).unwrap()
}

/// Each column is written as `name type` or `name type from`.
pub fn columns(columns: &[&str]) -> Value {
    let column = |column: &&str| {
        let words: Vec<_> = column.split(' ').collect();
        json!({ "name": words[0], "type": words[1], "from": words.get(2) })
    };
    columns.iter().map(column).collect()
}

pub fn message(offset: i64, value: &[u8]) -> Message<'_> {
    Message { offset, value: Some(value), ..Message::default() }
}

impl Task {
    pub fn with_registry(source: Value, table: Value, registry: Option<&Registry>) -> Self {
        let spec = spec(source, table);
        let schema = Schema::default().declare(&spec).unwrap();
        let decoder = Decoder::new(&spec, &schema, 1, registry).unwrap();
        let is_shaped = spec.is_keyed()
            || spec.table.filter.is_some()
            || spec.table.columns.iter().any(|column| column.expr.is_some());
        Self { decoder, schema, round_trips: 0, is_shaped, spec, next_offset: 0, taken: Vec::new() }
    }

    pub fn new(source: Value, table: Value) -> Self {
        Self::with_registry(source, table, None)
    }

    pub fn declaring(declared: &[&str]) -> Self {
        Self::new(json!({}), json!({ "columns": columns(declared) }))
    }

    pub fn inferring() -> Self {
        Self::new(json!({}), json!({}))
    }

    pub fn push(&mut self, value: impl AsRef<[u8]>) -> Pushed {
        self.push_together(&[value]).remove(0)
    }

    /// Pushes records that are all in hand at once.
    pub fn push_together(&mut self, values: &[impl AsRef<[u8]>]) -> Vec<Pushed> {
        let numbered = (self.next_offset..).zip(values);
        let messages: Vec<_> = numbered.map(|(offset, value)| message(offset, value.as_ref())).collect();
        self.next_offset += messages.len() as i64;
        (0..messages.len()).map(|index| self.push_first(&messages[index..])).collect()
    }

    pub fn push_first(&mut self, messages: &[Message]) -> Pushed {
        let buffered = self.decoder.buffered_records();
        let pushed = self.decoder.push(&messages[0]);
        assert!(self.is_shaped || self.decoder.buffered_records() == buffered + pushed.rows());
        if pushed != Pushed::NewFields {
            return pushed;
        }
        self.extend_schema(messages);
        let again = self.decoder.push(&messages[0]);
        assert_ne!(again, Pushed::NewFields);
        again
    }

    /// Pushes records in as few runs as the decoder allows.
    pub fn push_run(&mut self, values: &[impl AsRef<[u8]>]) -> Vec<Pushed> {
        let messages: Vec<_> = (0..).zip(values).map(|(offset, value)| message(offset, value.as_ref())).collect();
        self.push_messages(&messages)
    }

    pub fn push_messages(&mut self, messages: &[Message]) -> Vec<Pushed> {
        let mut outcomes = Vec::new();
        while outcomes.len() < messages.len() {
            self.decoder.push_many(&messages[outcomes.len()..], usize::MAX, &mut outcomes);
            if outcomes.pop_if(|pushed| *pushed == Pushed::NewFields).is_some() {
                self.extend_schema(&messages[outcomes.len()..]);
            }
        }
        outcomes
    }

    fn extend_schema(&mut self, messages: &[Message]) {
        let found = self.decoder.infer(messages);
        self.take();
        self.round_trips += 1;
        self.schema = self.schema.extend(&found).with_key(&self.spec).unwrap();
        self.decoder.set_schema(&self.schema);
    }

    pub fn accept(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        assert_eq!(self.push(&value), Pushed::Row, "{}", String::from_utf8_lossy(value.as_ref()));
        self
    }

    /// The reason why a record is bad.
    pub fn refuse(&mut self, value: impl AsRef<[u8]>) -> String {
        match self.push(&value) {
            Pushed::Bad(reason) => reason,
            other => panic!("{other:?} for {}", String::from_utf8_lossy(value.as_ref())),
        }
    }

    fn take(&mut self) {
        let Some(batch) = self.decoder.take_rows() else { return };
        let schema = if self.spec.is_keyed() { self.schema.of_changes() } else { self.schema.clone() };
        assert_eq!(batch.schema(), schema.to_arrow());
        for mut row in rows(&batch) {
            row.as_object_mut().unwrap().retain(|name, _| !COORDINATES.contains(&name.as_str()));
            self.taken.push(row);
        }
    }

    /// The rows since the last call, without their coordinates.
    pub fn rows(&mut self) -> Vec<Value> {
        self.take();
        std::mem::take(&mut self.taken)
    }

    /// The columns that come from the records, as `name type`.
    pub fn columns(&self) -> Vec<String> {
        let from_records = self.schema.fields.iter().filter(|field| field.path().is_some());
        from_records.map(|field| format!("{} {}", field.name, field.ty)).collect()
    }
}

/// Null members of structs are left out. Types that JSON lacks become strings, and bytes hexadecimal.
pub fn rows(batch: &RecordBatch) -> Vec<Value> {
    let table = StructArray::from(batch.clone());
    table.to_data().validate_full().unwrap();
    (0..table.len()).map(|row| cell(&table, row)).collect()
}

fn cell(array: &dyn Array, row: usize) -> Value {
    let float = |float: f64| if float.is_finite() { json!(float) } else { json!(float.to_string()) };
    match array.data_type() {
        _ if array.is_null(row) => Value::Null,
        DataType::Struct(fields) => (fields.iter().zip(array.as_struct().columns()))
            .filter(|(_, column)| column.is_valid(row))
            .map(|(field, column)| (field.name().clone(), cell(column, row)))
            .collect(),
        DataType::List(_) => {
            let elements = array.as_list::<i32>().value(row);
            (0..elements.len()).map(|index| cell(&elements, index)).collect()
        }
        DataType::Map(..) => {
            let entries = array.as_map().value(row);
            let key = |index| entries.column(0).as_string::<i32>().value(index);
            let map: Value = (0..entries.len()).map(|index| (key(index), cell(entries.column(1), index))).collect();
            assert_eq!(map.as_object().unwrap().len(), entries.len(), "a key repeats");
            map
        }
        DataType::Float32 => float(array.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(row)),
        DataType::Boolean | DataType::Int32 | DataType::Int64 => {
            array_value_to_string(array, row).unwrap().parse().unwrap()
        }
        _ => array_value_to_string(array, row).unwrap().into(),
    }
}
