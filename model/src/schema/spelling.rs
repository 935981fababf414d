//! Types as a spec spells them: `decimal(10,2)`, `list<struct<a:long>>`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use super::names::folded;
use super::{Field, NESTING_MAX, Type, excerpt};

const SIMPLE: [(&str, Type); 13] = [
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Double),
    ("string", Type::String),
    ("binary", Type::Binary),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
    ("timestamp_ntz", Type::LocalTimestamp),
    ("time", Type::Time),
    ("uuid", Type::Uuid),
    ("json", Type::Json),
];

const DECIMAL_PRECISION_MAX: u8 = 38;

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::List { element, .. } => write!(f, "list<{element}>"),
            Self::Map { value, .. } => write!(f, "map<string,{value}>"),
            Self::Struct(fields) => {
                let members: Vec<_> = fields.iter().map(|field| format!("{}:{}", field.name, field.ty)).collect();
                write!(f, "struct<{}>", members.join(","))
            }
            simple => f.write_str(SIMPLE.iter().find(|(_, ty)| ty == simple).map_or("", |(name, _)| name)),
        }
    }
}

impl FromStr for Type {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse(text, 0)
    }
}

fn parse(text: &str, depth: usize) -> Result<Type, String> {
    if depth > NESTING_MAX {
        return Err(format!("the type is nested more than {NESTING_MAX} deep"));
    }
    let text = text.trim();
    let (word, rest) = text.split_at(text.find(['<', '(']).unwrap_or(text.len()));
    let inside = rest.strip_prefix(['<', '(']).and_then(|rest| rest.strip_suffix(['>', ')']));
    let arguments = inside.map(split_arguments).unwrap_or_default();
    match (word.trim().to_lowercase().as_str(), arguments.as_slice()) {
        ("decimal", [precision, scale]) => match (precision.parse(), scale.parse()) {
            (Ok(precision @ 1..=DECIMAL_PRECISION_MAX), Ok(scale)) if scale <= precision => {
                Ok(Type::Decimal { precision, scale })
            }
            _ => Err(format!(
                "`{}` needs a precision of 1 to {DECIMAL_PRECISION_MAX} and a scale no larger",
                excerpt(text)
            )),
        },
        ("list", [element]) => Ok(Type::list(parse(element, depth + 1)?)),
        ("map", [key, value]) if key.eq_ignore_ascii_case("string") => Ok(Type::map(parse(value, depth + 1)?)),
        ("struct", [_, ..]) => parse_members(&arguments, depth).map(Type::Struct),
        (word, _) => match SIMPLE.into_iter().find(|(name, _)| *name == word && rest.is_empty()) {
            Some((_, ty)) => Ok(ty),
            None => Err(format!(
                "`{}` is not a type; use {}, decimal(P,S), list<T>, map<string,T> or struct<a:T,...>",
                excerpt(text),
                SIMPLE.map(|(name, _)| name).join(", ")
            )),
        },
    }
}

fn parse_members(members: &[&str], depth: usize) -> Result<Vec<Field>, String> {
    let (mut fields, mut names) = (Vec::new(), BTreeSet::new());
    for member in members {
        let named = member.split_once(':').filter(|(name, _)| !name.trim().is_empty());
        let misspelled = || format!("the struct member `{}` is not written as name:type", excerpt(member));
        let (name, ty) = named.ok_or_else(misspelled)?;
        if !names.insert(folded(name.trim())) {
            return Err(format!("the struct has two members named `{}`", excerpt(name.trim())));
        }
        fields.push(Field::declared(name.trim(), parse(ty, depth + 1)?));
    }
    Ok(fields)
}

/// Splits at the commas that no bracket encloses.
fn split_arguments(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let outer_comma = |c: char| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    text.split(outer_comma).map(str::trim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_in_any_case_and_spacing() {
        let ty: Type = " Struct< Tags: LIST<string>, m : map<String, decimal(10, 2)> >".parse().expect("a type");
        assert_eq!(ty.to_string(), "struct<Tags:list<string>,m:map<string,decimal(10,2)>>");
    }

    #[test]
    fn a_wrong_type_is_refused() {
        let deep = format!("{}int{}", "list<".repeat(17), ">".repeat(17));
        for wrong in ["lng", "decimal(39,0)", "list<int", "map<int,int>", "struct<>", "struct<a:int,A:int>", &deep] {
            assert!(wrong.parse::<Type>().is_err(), "{wrong}");
        }
    }
}
