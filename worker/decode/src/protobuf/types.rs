//! The columns that a Protobuf message asks for.

use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use stoplog_model::schema::{FIELDS_MAX, Field, NESTING_MAX, Type};

/// A message that stands for something simpler than its fields.
#[derive(Clone, Copy)]
pub enum WellKnown {
    Timestamp,
    Duration,
    Decimal,
    /// It is its first field.
    Wrapper,
    /// `Struct` and `ListValue`: their first field, as JSON.
    JsonContainer,
    JsonValue,
}

impl WellKnown {
    pub fn of(message: &MessageDescriptor) -> Option<Self> {
        Some(match (message.package_name(), message.name()) {
            ("confluent.type", "Decimal") => Self::Decimal,
            ("google.protobuf", "Timestamp") => Self::Timestamp,
            ("google.protobuf", "Duration") => Self::Duration,
            ("google.protobuf", "Struct" | "ListValue") => Self::JsonContainer,
            ("google.protobuf", "Value") => Self::JsonValue,
            (
                "google.protobuf",
                "BoolValue" | "BytesValue" | "DoubleValue" | "FloatValue" | "Int32Value" | "Int64Value" | "StringValue"
                | "UInt32Value" | "UInt64Value",
            ) => Self::Wrapper,
            _ => return None,
        })
    }
}

pub fn fields(message: &MessageDescriptor) -> Vec<Field> {
    Mapping { open: Vec::new(), count: 0 }.fields(message)
}

struct Mapping {
    /// The enclosing messages.
    open: Vec<MessageDescriptor>,
    /// The fields so far.
    count: usize,
}

impl Mapping {
    fn fields(&mut self, message: &MessageDescriptor) -> Vec<Field> {
        self.open.push(message.clone());
        self.count += message.fields().len();
        let fields = message.fields().map(|field| Field::inferred(field.name(), self.field(&field))).collect();
        self.open.pop();
        fields
    }

    fn field(&mut self, field: &FieldDescriptor) -> Type {
        match field.kind() {
            Kind::Message(entry) if field.is_map() => Type::map(self.single(entry.map_entry_value_field().kind())),
            kind if field.is_list() => Type::list(self.single(kind)),
            kind => self.single(kind),
        }
    }

    fn single(&mut self, kind: Kind) -> Type {
        match kind {
            Kind::Bool => Type::Boolean,
            Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => Type::Int,
            Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint32 | Kind::Fixed32 => Type::Long,
            Kind::Uint64 | Kind::Fixed64 => Type::Decimal { precision: 20, scale: 0 },
            Kind::Float => Type::Float,
            Kind::Double => Type::Double,
            Kind::String | Kind::Enum(_) => Type::String,
            Kind::Bytes => Type::Binary,
            Kind::Message(message) => self.message(&message),
        }
    }

    fn message(&mut self, message: &MessageDescriptor) -> Type {
        match (WellKnown::of(message), message.fields().next()) {
            (Some(WellKnown::Timestamp), _) => Type::Timestamp,
            // Seconds, for the 10,000 years that a duration may span.
            (Some(WellKnown::Duration), _) => Type::Decimal { precision: 21, scale: 9 },
            // Each value has a scale of its own.
            (Some(WellKnown::Decimal), _) => Type::String,
            (Some(WellKnown::Wrapper), Some(field)) if field.kind().as_message().is_none() => self.field(&field),
            (Some(_), _) | (None, None) => Type::Json,
            _ if self.open.contains(message) || self.open.len() > NESTING_MAX || self.count >= FIELDS_MAX => Type::Json,
            _ => Type::Struct(self.fields(message)),
        }
    }
}
