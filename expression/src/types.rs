//! The types that expressions compute in. Integers and decimals are widened when read, and narrowed in the result.

use std::fmt;

use arrow_array::{Array, ArrayRef};
use arrow_schema::{ArrowError, DataType, IntervalUnit, TimeUnit};

/// Digits in a decimal.
pub const DIGITS_MAX: u8 = 38;

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    /// The literal `null`.
    Null,
    /// A field that nothing declares. Its use decides what it is read as.
    Untyped,
    Boolean,
    Long,
    Float,
    Double,
    /// With its scale.
    Decimal(u8),
    /// An untyped field that is used as a [`Number`](crate::number::Number).
    Number,
    String,
    Binary,
    Uuid,
    Date,
    Time,
    /// An instant.
    Timestamp,
    /// A date and a time of day, in no zone.
    LocalTimestamp,
    Interval,
    /// A list, a map or a struct.
    Nested(DataType),
}

impl Type {
    pub fn of(arrow: &DataType) -> Self {
        match arrow {
            DataType::Null => Self::Null,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 | DataType::Int16 | DataType::Int32 | DataType::Int64 => Self::Long,
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal128(_, scale @ 0..) => Self::Decimal(scale.unsigned_abs()),
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::String,
            DataType::FixedSizeBinary(16) => Self::Uuid,
            DataType::Binary | DataType::LargeBinary | DataType::BinaryView | DataType::FixedSizeBinary(_) => {
                Self::Binary
            }
            DataType::Date32 => Self::Date,
            DataType::Time64(_) => Self::Time,
            DataType::Timestamp(_, Some(_)) => Self::Timestamp,
            DataType::Timestamp(_, None) => Self::LocalTimestamp,
            other => Self::Nested(other.clone()),
        }
    }

    /// How values of this type are held.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Null => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Long => DataType::Int64,
            Self::Float => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal(scale) => DataType::Decimal128(DIGITS_MAX, scale.cast_signed()),
            Self::Number => DataType::Decimal128(DIGITS_MAX, 0),
            Self::String | Self::Untyped => DataType::Utf8,
            Self::Binary => DataType::Binary,
            Self::Uuid => DataType::FixedSizeBinary(16),
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::LocalTimestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Nested(arrow) => arrow.clone(),
        }
    }

    pub fn is_numeric(&self) -> bool {
        matches!(self, Self::Long | Self::Float | Self::Double | Self::Decimal(_) | Self::Number)
    }

    /// Whether it is a date or a timestamp.
    pub fn has_date(&self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::LocalTimestamp)
    }

    /// The type that both take without a cast.
    pub fn common(&self, other: &Self) -> Option<Self> {
        let either = |ty: Self| *self == ty || *other == ty;
        Some(match (self, other) {
            _ if self == other => self.clone(),
            (Self::Decimal(left), Self::Decimal(right)) => Self::Decimal(*left.max(right)),
            (Self::Decimal(scale), Self::Long) | (Self::Long, Self::Decimal(scale)) => Self::Decimal(*scale),
            _ if self.is_numeric() && other.is_numeric() => {
                [Self::Double, Self::Float, Self::Number].into_iter().find(|ty| either(ty.clone()))?
            }
            _ if self.has_date() && other.has_date() => {
                [Self::Timestamp, Self::LocalTimestamp].into_iter().find(|ty| either(ty.clone()))?
            }
            _ => return None,
        })
    }
}

/// An array as its [`Type`] holds it.
pub fn widened(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    arrow_cast::cast(array, &Type::of(array.data_type()).arrow())
}

/// The type's name with its article, as messages use it.
impl fmt::Display for Type {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.write_str(match self {
            Self::Null => "null",
            Self::Untyped => "an undeclared field",
            Self::Boolean => "a boolean",
            Self::Long => "an integer",
            Self::Float => "a float",
            Self::Double => "a double",
            Self::Decimal(_) => "a decimal",
            Self::Number => "a number",
            Self::String => "a string",
            Self::Binary => "a binary value",
            Self::Uuid => "a UUID",
            Self::Date => "a date",
            Self::Time => "a time of day",
            Self::Timestamp => "a timestamp",
            Self::LocalTimestamp => "a timestamp without a zone",
            Self::Interval => "an interval",
            Self::Nested(DataType::List(_)) => "a list",
            Self::Nested(DataType::Map(..)) => "a map",
            Self::Nested(DataType::Struct(_)) => "a struct",
            Self::Nested(_) => "a value of an unsupported type",
        })
    }
}
