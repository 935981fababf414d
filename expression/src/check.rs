//! Gives each part of an expression its type: looks up fields and functions, and builds the nodes.

use std::sync::Arc;

use arrow_array::{BooleanArray, Decimal128Array, Float64Array, Int64Array};
use arrow_schema::DataType;

use crate::convert;
use crate::error::{Error, Place, shortened};
use crate::functions::{self, Arguments, nested};
use crate::node::{Node, Op};
use crate::number::parse_decimal;
use crate::program::{Input, Scope};
use crate::syntax::{Kind, Syntax};
use crate::types::{DIGITS_MAX, Type};

pub struct Checker<'a> {
    scope: &'a Scope,
}

impl<'a> Checker<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self { scope }
    }

    /// The whole expression, as a value that fits `wanted`.
    pub fn result(&self, syntax: &Syntax, wanted: &DataType) -> Result<Node, Error> {
        let node = self.node(syntax)?;
        match &node.op {
            Op::Untyped(read_as) => read_as(wanted),
            _ if *wanted == DataType::Boolean => convert::implicitly(node, &Type::Boolean),
            _ => convert::cast(node, wanted, &syntax.place, false),
        }
    }

    fn node(&self, syntax: &Syntax) -> Result<Node, Error> {
        let place = &syntax.place;
        let mut nodes = syntax.arguments.iter().map(|argument| self.node(argument)).collect::<Result<Vec<_>, _>>()?;
        match &syntax.kind {
            Kind::Null => Ok(Node::null(place, Type::Null)),
            Kind::Boolean(value) => {
                Ok(Node::constant(place, Type::Boolean, Arc::new(BooleanArray::from(vec![*value]))))
            }
            Kind::Number(digits) => number(place, digits),
            Kind::String(text) => Ok(Node::string(place, text)),
            Kind::Field(path) => self.field(place, path),
            Kind::Cast { to, lenient } => convert::cast(nodes.remove(0), to, place, *lenient),
            Kind::Call(name) => {
                functions::call(Arguments { name, place, nodes, hash_key: self.scope.hash_key.as_deref() })
            }
        }
    }

    fn field(&self, place: &Place, path: &[String]) -> Result<Node, Error> {
        let known = self.known_field(place, path);
        if known.is_ok() || !self.scope.open {
            return known;
        }
        let (at, path) = (place.clone(), path.to_vec());
        Ok(Node::untyped(place, move |ty| Ok(input(&at, Input { path: path.clone(), ty: ty.clone(), known: false }))))
    }

    /// Where any name can be a field, a name in another letter case is another field. Elsewhere it is the same.
    fn known_field(&self, place: &Place, path: &[String]) -> Result<Node, Error> {
        let any_case = !self.scope.open;
        let longest = |same: fn(&str, &str) -> bool| {
            let starts = |known: &[String]| {
                known.len() <= path.len() && known.iter().zip(path).all(|(left, right)| same(left, right))
            };
            self.scope.known.iter().filter(|(known, _)| starts(known)).max_by_key(|(known, _)| known.len())
        };
        let found = longest(|left, right| left == right);
        let Some((known, ty)) = found.or_else(|| longest(str::eq_ignore_ascii_case).filter(|_| any_case)) else {
            let name = shortened(&path.join("."));
            let names: Vec<_> = self.scope.known.iter().map(|(known, _)| known.join(".")).collect();
            let hint = functions::suggestion(&name, names.iter().map(String::as_str));
            let hint = hint.unwrap_or_else(|| "; a string goes in single quotes".into());
            return Err(Error::new(place, format!("there is no column `{name}`{hint}")));
        };
        let root = input(place, Input { path: known.clone(), ty: ty.clone(), known: true });
        path[known.len()..].iter().try_fold(root, |node, key| nested::member(place, node, key, any_case))
    }
}

fn input(place: &Place, input: Input) -> Node {
    Node::new(place, Type::of(&input.ty), Op::Input(input), Vec::new())
}

/// A number with an exponent, or too many digits, is a double. Any other is exact.
fn number(place: &Place, digits: &str) -> Result<Node, Error> {
    if let Ok(long) = digits.parse::<i64>() {
        return Ok(Node::constant(place, Type::Long, Arc::new(Int64Array::from(vec![long]))));
    }
    let decimals = digits.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    if !digits.contains(['e', 'E'])
        && let Ok(scale @ ..=DIGITS_MAX) = u8::try_from(decimals)
        && let Some(value) = parse_decimal(digits, scale)
    {
        let ty = Type::Decimal(scale);
        let value = Decimal128Array::from(vec![value]).with_data_type(ty.arrow());
        return Ok(Node::constant(place, ty, Arc::new(value)));
    }
    let double: f64 = digits.parse().map_err(|_| Error::new(place, "this is not a number"))?;
    Ok(Node::constant(place, Type::Double, Arc::new(Float64Array::from(vec![double]))))
}
