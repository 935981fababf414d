//! Gives a node another type: by a cast, or because its use asks for one.

mod numbers;
mod text;

use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use arrow_schema::DataType;

use crate::call::{Call, Column, Computed};
use crate::error::{Error, Place};
use crate::functions::calendar::{DAY_MICROS, OUT_OF_RANGE};
use crate::node::{Kernel, Node, Op};
use crate::types::Type;

/// Converts as a cast does, and then holds the value to the range of `to`. With `lenient`, a failure is a null.
pub fn cast(node: Node, to: &DataType, place: &Place, lenient: bool) -> Result<Node, Error> {
    let conversion = Conversion { place, lenient };
    let node = conversion.apply(node, &Type::of(to))?;
    match numbers::range_check(to) {
        Some(kernel) => conversion.call(node, &Type::of(to), kernel),
        None => Ok(node),
    }
}

/// Converts only where SQL needs no cast.
pub fn implicitly(node: Node, to: &Type) -> Result<Node, Error> {
    let is_allowed = match (&node.ty, to) {
        (Type::Null | Type::Untyped, _) => true,
        (Type::Number, Type::Long) | (Type::Timestamp, Type::LocalTimestamp) => true,
        (Type::String, _) if node.literal_string().is_some() => true,
        (from, to) => from.common(to).as_ref() == Some(to),
    };
    if !is_allowed {
        return Err(node.error(format!("expected {to}, but this is {}", node.ty)));
    }
    let place = node.place.clone();
    Conversion { place: &place, lenient: false }.apply(node, to)
}

/// The type that all of `nodes` take without a cast. Nulls, quoted strings and untyped fields follow the others.
pub fn common_type<'a>(nodes: impl Iterator<Item = &'a Node> + Clone) -> Result<Type, Error> {
    let has_untyped = nodes.clone().any(|node| node.ty == Type::Untyped);
    let has_quoted = nodes.clone().any(|node| node.literal_string().is_some());
    let mut common: Option<Type> = None;
    for node in nodes.filter(|node| !matches!(node.ty, Type::Null | Type::Untyped) && node.literal_string().is_none()) {
        let so_far = common.as_ref().unwrap_or(&node.ty);
        let mismatch = || node.error(format!("this is {}, which does not go with {so_far}; cast one of them", node.ty));
        common = Some(so_far.common(&node.ty).ok_or_else(mismatch)?);
    }
    Ok(match common {
        Some(Type::Long | Type::Decimal(_)) if has_untyped => Type::Number,
        Some(Type::Date) if has_untyped => Type::Timestamp,
        Some(common) => common,
        None if has_quoted => Type::String,
        None if has_untyped => Type::Untyped,
        None => Type::Null,
    })
}

#[derive(Clone, Copy)]
struct Conversion<'a> {
    place: &'a Place,
    lenient: bool,
}

impl Conversion<'_> {
    fn apply(self, node: Node, to: &Type) -> Result<Node, Error> {
        if node.ty == *to {
            return Ok(node);
        }
        if node.ty == Type::Null {
            return Ok(Node::null(self.place, to.clone()));
        }
        if let Op::Untyped(read_as) = &node.op {
            let read = read_as(&read_type(to).arrow())?;
            let read = if self.lenient { Node::new(self.place, read.ty.clone(), Op::Try, vec![read]) } else { read };
            return self.apply(read, to);
        }
        let impossible = || Error::new(self.place, format!("{} cannot be made {to}", node.ty));
        let kernel = kernel(&node.ty, to).ok_or_else(impossible)?;
        self.call(node, to, kernel)
    }

    /// A constant is converted at once, so that a faulty one is refused before any record is read.
    fn call(self, node: Node, to: &Type, kernel: Kernel) -> Result<Node, Error> {
        let Op::Constant(value) = &node.op else {
            return Ok(Node::new(self.place, to.clone(), Op::Call { kernel, lenient: self.lenient }, vec![node]));
        };
        let (arguments, one_row) = ([Column { array: value.clone(), is_scalar: true }], BooleanBuffer::new_set(1));
        let call = Call::new(to, &arguments, &one_row);
        let value: ArrayRef = kernel(&call).map_err(|error| Error::new(self.place, error.to_string()))?;
        match call.into_failed().first() {
            Some((_, problem)) if !self.lenient => Err(Error::new(self.place, format!("this {problem}"))),
            _ => Ok(Node::constant(self.place, to.clone(), value)),
        }
    }
}

/// What an untyped field is read as, on its way to `to`. The reader knows more spellings of a time than a cast does.
fn read_type(to: &Type) -> Type {
    match to {
        Type::Date | Type::Timestamp | Type::LocalTimestamp => Type::Timestamp,
        Type::Binary | Type::Nested(_) => to.clone(),
        _ => Type::String,
    }
}

fn kernel(from: &Type, to: &Type) -> Option<Kernel> {
    let is_number = |ty: &Type| ty.is_numeric() || *ty == Type::Boolean;
    let plain: fn(&Call) -> Computed = match (from, to) {
        (_, Type::String) => return text::printer(from),
        (Type::String, _) => return text::parser(to),
        _ if is_number(from) && is_number(to) => return Some(numbers::converter(from, to)),
        (Type::Timestamp, Type::LocalTimestamp) | (Type::LocalTimestamp, Type::Timestamp) => {
            |call| call.map(checked(call, Some::<i64>))
        }
        (Type::Date, Type::Timestamp | Type::LocalTimestamp) => {
            |call| call.map(checked(call, |days: i32| i64::from(days).checked_mul(DAY_MICROS)))
        }
        (Type::Timestamp | Type::LocalTimestamp, Type::Date) => {
            |call| call.map(checked(call, |micros: i64| i32::try_from(micros.div_euclid(DAY_MICROS)).ok()))
        }
        (Type::Timestamp | Type::LocalTimestamp, Type::Time) => {
            |call| call.map(checked(call, |micros: i64| Some(micros.rem_euclid(DAY_MICROS))))
        }
        (Type::Uuid, Type::Binary) => |call| arrow_cast::cast(&call[0].array, &DataType::Binary),
        (Type::Nested(from), Type::Nested(to)) if is_alike(from, to) => {
            let to = to.clone();
            return Some(Arc::new(move |call| arrow_cast::cast(&call[0].array, &to)));
        }
        _ => return None,
    };
    Some(Arc::new(plain))
}

fn checked<'a, From: arrow_buffer::ArrowNativeType, To: 'a>(
    call: &'a Call,
    convert: fn(From) -> Option<To>,
) -> impl Fn(usize) -> Result<To, crate::call::Problem> + 'a {
    let values = call[0].values();
    move |row| convert(values(row)).ok_or(OUT_OF_RANGE)
}

/// Whether two types differ only in their metadata, such as field ids.
fn is_alike(left: &DataType, right: &DataType) -> bool {
    match (left, right) {
        (DataType::List(left), DataType::List(right)) | (DataType::Map(left, _), DataType::Map(right, _)) => {
            is_alike(left.data_type(), right.data_type())
        }
        (DataType::Struct(left), DataType::Struct(right)) => {
            let mut pairs = left.iter().zip(right);
            left.len() == right.len()
                && pairs
                    .all(|(left, right)| left.name() == right.name() && is_alike(left.data_type(), right.data_type()))
        }
        _ => left == right,
    }
}
