//! The operators on numbers. An exact result that does not fit fails its row.

use std::ops::{Add, Div, Mul, Rem, Sub};

use arrow_buffer::ArrowNativeType;

use super::{Arguments, Function, time};
use crate::call::{Call, Computed, OVERFLOW, Problem};
use crate::convert::common_type;
use crate::error::Error;
use crate::node::Node;
use crate::number::{Number, within_digits};
use crate::types::{DIGITS_MAX, Type};

pub const FUNCTIONS: &[Function] = &[
    (&["+"], 2..=2, |arguments| operate(arguments, Operator::Add)),
    (&["-"], 2..=2, |arguments| operate(arguments, Operator::Subtract)),
    (&["*"], 2..=2, |arguments| operate(arguments, Operator::Multiply)),
    (&["/"], 2..=2, |arguments| operate(arguments, Operator::Divide)),
    (&["//"], 2..=2, |arguments| operate(arguments, Operator::Quotient)),
    (&["%", "mod"], 2..=2, |arguments| operate(arguments, Operator::Remainder)),
];

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Quotient,
    Remainder,
}

/// The kind of number that all of `nodes` take.
pub fn numeric_type(nodes: &[Node]) -> Result<Type, Error> {
    if let Some(node) =
        nodes.iter().find(|node| !node.ty.is_numeric() && !matches!(node.ty, Type::Null | Type::Untyped))
    {
        let hint = if node.ty == Type::String { "; cast it, or join strings with `||`" } else { "" };
        return Err(node.error(format!("expected a number, but this is {}{hint}", node.ty)));
    }
    Ok(match common_type(nodes.iter())? {
        Type::Null => Type::Long,
        Type::Untyped => Type::Number,
        numeric => numeric,
    })
}

fn operate(arguments: Arguments, operator: Operator) -> Result<Node, Error> {
    let has_time = arguments.nodes.iter().any(|node| node.ty.has_date() || node.ty == Type::Interval);
    if has_time && matches!(operator, Operator::Add | Operator::Subtract) {
        return time::add(arguments, operator == Operator::Subtract);
    }
    let ty = match (operator, numeric_type(&arguments.nodes)?) {
        (Operator::Divide, Type::Long | Type::Decimal(_) | Type::Number) => Type::Double,
        (Operator::Quotient, Type::Decimal(_)) => Type::Double,
        (Operator::Multiply, Type::Decimal(_)) => return multiply_decimals(arguments),
        (_, ty) => ty,
    };
    let arguments = arguments.of(std::slice::from_ref(&ty))?;
    match ty {
        Type::Long => arguments.give(ty, move |call| on_pairs(call, |left, right| operator.on_longs(left, right))),
        Type::Decimal(_) => {
            arguments.give(ty, move |call| on_pairs(call, |left, right| operator.on_digits(left, right)))
        }
        Type::Number => arguments.give(ty, move |call| on_pairs(call, |left, right| operator.on_numbers(left, right))),
        Type::Float => {
            arguments.give(ty, move |call| on_pairs(call, |left: f32, right| Ok(operator.on_floating(left, right))))
        }
        _ => arguments.give(ty, move |call| on_pairs(call, |left: f64, right| Ok(operator.on_floating(left, right)))),
    }
}

/// The product's scale is the sum of its factors'.
fn multiply_decimals(arguments: Arguments) -> Result<Node, Error> {
    let scale = |index: usize| if let Type::Decimal(scale) = arguments.nodes[index].ty { scale } else { 0 };
    let (left, right) = (scale(0), scale(1));
    if left + right > DIGITS_MAX {
        let message = format!("this product has over {DIGITS_MAX} digits after the point; round or cast a factor");
        return Err(arguments.error(message));
    }
    arguments.of(&[Type::Decimal(left), Type::Decimal(right)])?.give(Type::Decimal(left + right), |call| {
        on_pairs(call, |left, right| Operator::Multiply.on_digits(left, right))
    })
}

fn on_pairs<T: ArrowNativeType>(call: &Call, operate: impl Fn(T, T) -> Result<Option<T>, Problem>) -> Computed {
    let (left, right) = (call[0].values(), call[1].values());
    call.map_or_null(|row| operate(left(row), right(row)))
}

/// Applies an operator to two integers of one type, and gives None on overflow. No trait has these methods.
macro_rules! checked {
    ($operator:expr, $left:expr, $right:expr) => {
        match $operator {
            Operator::Add => $left.checked_add($right),
            Operator::Subtract => $left.checked_sub($right),
            Operator::Multiply => $left.checked_mul($right),
            Operator::Divide | Operator::Quotient => $left.checked_div($right),
            Operator::Remainder => $left.checked_rem($right),
        }
    };
}

/// An exact division by zero is null.
impl Operator {
    #[inline]
    fn divides(self) -> bool {
        matches!(self, Self::Divide | Self::Quotient | Self::Remainder)
    }

    #[inline]
    fn on_longs(self, left: i64, right: i64) -> Result<Option<i64>, Problem> {
        if self.divides() && right == 0 {
            return Ok(None);
        }
        checked!(self, left, right).ok_or(OVERFLOW).map(Some)
    }

    fn on_digits(self, left: i128, right: i128) -> Result<Option<i128>, Problem> {
        if self.divides() && right == 0 {
            return Ok(None);
        }
        checked!(self, left, right).and_then(within_digits).ok_or(OVERFLOW).map(Some)
    }

    #[inline]
    fn on_floating<T>(self, left: T, right: T) -> Option<T>
    where
        T: ArrowNativeType + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Div<Output = T> + Rem<Output = T>,
    {
        Some(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Quotient if right == T::default() => return None,
            Self::Divide | Self::Quotient => left / right,
            Self::Remainder => left % right,
        })
    }

    fn on_numbers(self, left: i128, right: i128) -> Result<Option<i128>, Problem> {
        let result = match (Number::unpack(left), Number::unpack(right)) {
            (Number::Whole(left), Number::Whole(right)) => self.on_digits(left, right)?.map(Number::Whole),
            (left, right) => self.on_floating(left.double(), right.double()).map(Number::Double),
        };
        Ok(result.map(Number::pack))
    }
}
