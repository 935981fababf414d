//! Turns the parser's tree of all SQL into the dialect's, and refuses what the dialect lacks.

use arrow_schema::DataType;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, Expr, FunctionArg, FunctionArgExpr,
    FunctionArguments, InTarget, Spanned, Subscript, TrimWhereField, UnaryOperator, Value,
};

use super::places::Places;
use super::{Kind, Syntax, too_deep};
use crate::DEPTH_MAX;
use crate::error::{Error, Place, shortened};
use crate::types::{DIGITS_MAX, Type};

pub fn lower(expr: &Expr, places: &Places) -> Result<Syntax, Error> {
    Level { places, depth: 0 }.lower(expr)
}

/// One level of nesting.
#[derive(Clone, Copy)]
struct Level<'a> {
    places: &'a Places,
    depth: usize,
}

fn leaf(place: Place, kind: Kind) -> Syntax {
    Syntax { place, kind, arguments: Vec::new() }
}

/// A call whose place runs over all its arguments.
fn call(name: &str, arguments: Vec<Syntax>) -> Syntax {
    let start = arguments.iter().map(|argument| argument.place.start).min().unwrap_or_default();
    let end = arguments.iter().map(|argument| argument.place.end).max().unwrap_or_default();
    Syntax { place: start..end, kind: Kind::Call(name.into()), arguments }
}

fn negated_if(negated: bool, syntax: Syntax) -> Syntax {
    if negated { call("not", vec![syntax]) } else { syntax }
}

impl Level<'_> {
    fn deeper(self, levels: usize) -> Result<Self, Error> {
        let depth = self.depth + levels;
        if depth > DEPTH_MAX { Err(too_deep(&self.places.all())) } else { Ok(Self { depth, ..self }) }
    }

    fn all<'e>(self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Syntax>, Error> {
        let inner = self.deeper(1)?;
        exprs.into_iter().map(|expr| inner.lower(expr)).collect()
    }

    fn one(self, expr: &Expr) -> Result<Syntax, Error> {
        self.deeper(1)?.lower(expr)
    }

    fn unsupported(self, expr: &Expr) -> Error {
        Error::new(&self.places.of_part(expr), "expressions do not have this part of SQL")
    }

    fn lower(self, expr: &Expr) -> Result<Syntax, Error> {
        let places = self.places;
        Ok(match expr {
            Expr::Value(value) => self.value(value)?,
            Expr::Identifier(name) => leaf(places.of(name.span), Kind::Field(vec![name.value.clone()])),
            Expr::CompoundIdentifier(names) => {
                self.deeper(names.len())?;
                leaf(places.of(expr.span()), Kind::Field(names.iter().map(|name| name.value.clone()).collect()))
            }
            Expr::CompoundFieldAccess { root, access_chain } => {
                let inner = self.deeper(access_chain.len())?;
                access_chain.iter().try_fold(inner.lower(root)?, |base, step| inner.access(base, step))?
            }
            Expr::Nested(inner) => {
                let inner = self.one(inner)?;
                Syntax { place: places.and_brackets(&inner.place), ..inner }
            }
            Expr::UnaryOp { op, expr: operand } => self.unary(op, operand)?,
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right)?,
            Expr::Cast { kind, expr: value, data_type, format: None } => self.cast(kind, value, data_type)?,
            Expr::TypedString(typed) => {
                let text = self.value(&typed.value)?;
                let place = places.and_previous(&text.place);
                let to = type_named(&typed.data_type, &place)?;
                Syntax { place, kind: Kind::Cast { to, lenient: false }, arguments: vec![text] }
            }
            Expr::Case { case_token, end_token, operand, conditions, else_result } => {
                let place = places.of(case_token.0.span.union(&end_token.0.span));
                let branches = conditions.iter().flat_map(|when| [&when.condition, &when.result]);
                let mut arguments = self.all(operand.as_deref().into_iter().chain(branches))?;
                arguments.push(match else_result {
                    Some(otherwise) => self.one(otherwise)?,
                    None => leaf(place.clone(), Kind::Null),
                });
                Syntax { place, ..call(if operand.is_some() { "case of" } else { "case" }, arguments) }
            }
            Expr::Interval(ast::Interval {
                value, leading_field, last_field: None, leading_precision: None, ..
            }) => {
                let mut arguments = vec![self.one(value)?];
                let place = places.and_next(&places.and_previous(&arguments[0].place), leading_field.iter().len());
                arguments.extend(leading_field.iter().map(|unit| unit_named(unit, &place)));
                Syntax { place, ..call("interval", arguments) }
            }
            Expr::AtTimeZone { timestamp, time_zone } => call("timezone", self.all([&**time_zone, timestamp])?),
            Expr::Function(function) => self.function(function).unwrap_or_else(|| Err(self.unsupported(expr)))?,
            _ => self.predicate(expr)?,
        })
    }

    fn value(self, value: &ast::ValueWithSpan) -> Result<Syntax, Error> {
        let place = self.places.of(value.span);
        let kind = match &value.value {
            Value::Null => Kind::Null,
            Value::Boolean(boolean) => Kind::Boolean(*boolean),
            Value::Number(digits, false) => Kind::Number(digits.replace('_', "")),
            Value::SingleQuotedString(text) => Kind::String(text.clone()),
            _ => return Err(Error::new(&place, "expected a number, or a string in single quotes")),
        };
        Ok(leaf(place, kind))
    }

    /// A key after a field lengthens its path.
    fn access(self, mut base: Syntax, step: &AccessExpr) -> Result<Syntax, Error> {
        let (key, end) = match step {
            AccessExpr::Dot(Expr::Identifier(name)) => {
                let place = self.places.of(name.span);
                (leaf(place.clone(), Kind::String(name.value.clone())), place.end)
            }
            AccessExpr::Subscript(Subscript::Index { index }) => {
                let index = self.one(index)?;
                let end = self.places.and_brackets(&index.place).end;
                (index, end)
            }
            _ => return Err(Error::new(&self.places.of_part(step), "expected a member's name, or one index")),
        };
        let place = base.place.start..end;
        if let (Kind::Field(path), Kind::String(key)) = (&mut base.kind, &key.kind) {
            path.push(key.clone());
            return Ok(Syntax { place, ..base });
        }
        Ok(Syntax { place, ..call("[]", vec![base, key]) })
    }

    fn unary(self, op: &UnaryOperator, operand: &Expr) -> Result<Syntax, Error> {
        let operand = self.one(operand)?;
        let place = self.places.and_previous(&operand.place);
        let name = match (op, &operand.kind) {
            (UnaryOperator::Minus, Kind::Number(digits)) if !digits.starts_with('-') => {
                return Ok(leaf(place, Kind::Number(format!("-{digits}"))));
            }
            (UnaryOperator::Minus, _) => "negative",
            (UnaryOperator::Plus, _) => "positive",
            (UnaryOperator::Not, _) => "not",
            _ => return Err(Error::new(&place, format!("there is no operator `{op}`"))),
        };
        Ok(Syntax { place, ..call(name, vec![operand]) })
    }

    fn binary(self, mut left: &Expr, op: &BinaryOperator, right: &Expr) -> Result<Syntax, Error> {
        use BinaryOperator as Is;
        let mut operands = vec![right];
        while let Expr::BinaryOp { left: first, op: same, right: second } = left
            && same == op
            && matches!(op, Is::And | Is::Or | Is::StringConcat)
        {
            operands.push(second);
            left = first;
        }
        operands.push(left);
        let operands = self.all(operands.into_iter().rev())?;
        let name = op.to_string().to_lowercase();
        Ok(match op {
            Is::And | Is::Or | Is::StringConcat => call(&name, operands),
            Is::Eq | Is::NotEq | Is::Lt | Is::LtEq | Is::Gt | Is::GtEq => call(&name, operands),
            Is::Plus | Is::Minus | Is::Multiply | Is::Divide | Is::DuckIntegerDivide | Is::Modulo => {
                call(&name, operands)
            }
            Is::PGRegexMatch => call("regexp_full_match", operands),
            Is::PGRegexNotMatch => negated_if(true, call("regexp_full_match", operands)),
            _ => {
                let place = self.places.previous(&operands[1].place);
                return Err(Error::new(&place, format!("there is no operator `{}`", shortened(&name))));
            }
        })
    }

    fn cast(self, kind: &CastKind, value: &Expr, ty: &ast::DataType) -> Result<Syntax, Error> {
        let value = self.one(value)?;
        let place = match kind {
            CastKind::DoubleColon => self.places.and_next_brackets(&self.places.and_next(&value.place, 2)),
            _ => self.places.and_previous(&self.places.and_brackets(&value.place)),
        };
        let to = type_named(ty, &place)?;
        let lenient = matches!(kind, CastKind::TryCast | CastKind::SafeCast);
        Ok(Syntax { place, kind: Kind::Cast { to, lenient }, arguments: vec![value] })
    }

    /// Nothing if it is more than a name with plain arguments.
    fn function(self, function: &ast::Function) -> Option<Result<Syntax, Error>> {
        let has_clause = function.filter.is_some() || function.over.is_some() || function.null_treatment.is_some();
        if has_clause || !function.within_group.is_empty() || function.parameters != FunctionArguments::None {
            return None;
        }
        let given = match &function.args {
            FunctionArguments::None => &[][..],
            FunctionArguments::List(list) if list.clauses.is_empty() && list.duplicate_treatment.is_none() => {
                &list.args
            }
            _ => return None,
        };
        let plain = given.iter().map(|argument| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
            _ => None,
        });
        let plain: Vec<_> = plain.collect::<Option<_>>()?;
        let place = self.places.and_next_brackets(&self.places.of(function.name.span()));
        let name = function.name.to_string().to_lowercase();
        Some(self.all(plain).map(|arguments| Syntax { place, ..call(&name, arguments) }))
    }

    fn predicate(self, expr: &Expr) -> Result<Syntax, Error> {
        let is = |name: &str, operand: &Expr, negated: bool| -> Result<Syntax, Error> {
            let test = call(name, vec![self.one(operand)?]);
            let place = self.places.and_next(&test.place, 2 + usize::from(negated));
            Ok(negated_if(negated, Syntax { place, ..test }))
        };
        let infix = |name: &str, operands: &[&Expr], escape: Option<&Expr>, negated: bool| {
            Ok(negated_if(negated, call(name, self.all(operands.iter().copied().chain(escape))?)))
        };
        match expr {
            Expr::IsNull(operand) | Expr::IsUnknown(operand) => is("is null", operand, false),
            Expr::IsNotNull(operand) | Expr::IsNotUnknown(operand) => is("is null", operand, true),
            Expr::IsTrue(operand) => is("is true", operand, false),
            Expr::IsNotTrue(operand) => is("is true", operand, true),
            Expr::IsFalse(operand) => is("is false", operand, false),
            Expr::IsNotFalse(operand) => is("is false", operand, true),
            Expr::IsDistinctFrom(left, right) => infix("is distinct from", &[left, right], None, false),
            Expr::IsNotDistinctFrom(left, right) => infix("is distinct from", &[left, right], None, true),
            Expr::Between { expr, negated, low, high } => infix("between", &[expr, low, high], None, *negated),
            Expr::Like { negated, any: false, expr, pattern, escape_char } => {
                infix("like", &[expr, pattern], escape_char.as_deref(), *negated)
            }
            Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                infix("ilike", &[expr, pattern], escape_char.as_deref(), *negated)
            }
            Expr::SimilarTo { negated, expr, pattern, escape_char: None } => {
                infix("regexp_full_match", &[expr, pattern], None, *negated)
            }
            Expr::In { expr, target: InTarget::List(values), negated, .. } => {
                let test = call("in", self.all([&**expr].into_iter().chain(values))?);
                Ok(negated_if(*negated, Syntax { place: self.places.and_next(&test.place, 1), ..test }))
            }
            _ => self.function_with_keywords(expr),
        }
    }

    /// Functions that SQL gives a grammar of their own.
    fn function_with_keywords(self, expr: &Expr) -> Result<Syntax, Error> {
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        let syntax = match expr {
            Expr::Ceil { expr, field } if *field == PLAIN => call("ceil", vec![self.one(expr)?]),
            Expr::Floor { expr, field } if *field == PLAIN => call("floor", vec![self.one(expr)?]),
            Expr::Position { expr, r#in } => call("strpos", self.all([&**r#in, expr])?),
            Expr::Extract { field, expr, .. } => {
                let time = self.one(expr)?;
                call("date_part", vec![unit_named(field, &time.place), time])
            }
            Expr::Substring { expr, substring_from: Some(start), substring_for: length, .. } => {
                call("substr", self.all([&**expr, start].into_iter().chain(length.as_deref()))?)
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let characters = trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
                call(name, self.all([&**expr].into_iter().chain(characters))?)
            }
            _ => return Err(self.unsupported(expr)),
        };
        Ok(Syntax { place: self.places.and_previous(&self.places.and_brackets(&syntax.place)), ..syntax })
    }
}

fn unit_named(unit: &DateTimeField, place: &Place) -> Syntax {
    leaf(place.clone(), Kind::String(unit.to_string().replace('\'', "")))
}

/// Takes both DuckDB's names and those of a spec's columns.
fn type_named(ty: &ast::DataType, place: &Place) -> Result<DataType, Error> {
    let name = ty.to_string().to_lowercase();
    let (base, sizes) = name.strip_suffix(')').and_then(|name| name.split_once('(')).unwrap_or((&name, ""));
    let sizes: Option<Vec<u8>> = sizes.split_terminator(',').map(|size| size.trim().parse().ok()).collect();
    Ok(match (base, sizes.as_deref()) {
        ("boolean" | "bool", Some([])) => DataType::Boolean,
        ("tinyint", Some([])) => DataType::Int8,
        ("smallint", Some([])) => DataType::Int16,
        ("int" | "integer" | "int4", Some([])) => DataType::Int32,
        ("long" | "bigint" | "int8", Some([])) => DataType::Int64,
        ("float" | "real" | "float4", Some([])) => DataType::Float32,
        ("double" | "double precision" | "float8", Some([])) => DataType::Float64,
        ("decimal" | "numeric", Some([])) => DataType::Decimal128(18, 3),
        ("decimal" | "numeric", Some(&[precision @ 1..=DIGITS_MAX])) => DataType::Decimal128(precision, 0),
        ("decimal" | "numeric", Some(&[precision @ 1..=DIGITS_MAX, scale])) if scale <= precision => {
            DataType::Decimal128(precision, scale.cast_signed())
        }
        ("string" | "varchar" | "text", _) => DataType::Utf8,
        ("binary" | "blob" | "bytea", Some([])) => DataType::Binary,
        ("uuid", Some([])) => Type::Uuid.arrow(),
        ("date", Some([])) => DataType::Date32,
        ("time", Some([])) => Type::Time.arrow(),
        ("timestamp" | "datetime" | "timestamp without time zone", Some([])) => Type::LocalTimestamp.arrow(),
        ("timestamptz" | "timestamp with time zone", Some([])) => Type::Timestamp.arrow(),
        _ => {
            let known = "boolean, int, long, float, double, decimal(p, s) of up to 38 digits, string, binary, uuid, \
                         date, time, timestamp and timestamptz";
            return Err(Error::new(place, format!("there is no type `{}`; the types are {known}", shortened(&name))));
        }
    })
}
