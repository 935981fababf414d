//! The functions and operators. Each checks its arguments' types, and builds a node with the kernel for those.

mod arithmetic;
pub mod calendar;
pub mod compare;
pub mod hash;
mod like;
mod logic;
mod mathematics;
pub mod nested;
mod regexp;
mod strings;
mod time;
mod time_format;

use std::ops::RangeInclusive;

use crate::call::{Call, Computed};
use crate::convert::implicitly;
use crate::error::{Error, Place, shortened};
use crate::node::Node;
use crate::types::Type;

/// Its names, how many arguments it takes, and what builds its node.
type Function = (&'static [&'static str], RangeInclusive<usize>, fn(Arguments) -> Result<Node, Error>);

const ANY: usize = usize::MAX;

const FUNCTIONS: [&[Function]; 11] = [
    arithmetic::FUNCTIONS,
    compare::FUNCTIONS,
    hash::FUNCTIONS,
    like::FUNCTIONS,
    logic::FUNCTIONS,
    mathematics::FUNCTIONS,
    nested::FUNCTIONS,
    regexp::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
    time_format::FUNCTIONS,
];

const NOT_DETERMINISTIC: [&str; 10] = [
    "now",
    "today",
    "current_timestamp",
    "current_date",
    "current_time",
    "localtime",
    "localtimestamp",
    "random",
    "uuid",
    "gen_random_uuid",
];

/// A call as it was written, with its arguments checked.
pub struct Arguments<'a> {
    pub name: &'a str,
    pub place: &'a Place,
    pub nodes: Vec<Node>,
    pub hash_key: Option<&'a [u8]>,
}

pub fn call(arguments: Arguments) -> Result<Node, Error> {
    let name = arguments.name;
    if NOT_DETERMINISTIC.contains(&name) {
        let message = format!(
            "`{name}` is not allowed, since a record must give the same row whenever it is read; \
             `_timestamp` is the record's own time"
        );
        return Err(arguments.error(message));
    }
    let functions = || FUNCTIONS.into_iter().flatten();
    let Some((_, counts, build)) = functions().find(|(names, ..)| names.contains(&name)) else {
        let name = shortened(name);
        let hint = suggestion(&name, functions().flat_map(|(names, ..)| names.iter().copied())).unwrap_or_default();
        return Err(arguments.error(format!("there is no function `{name}`{hint}")));
    };
    let given = arguments.nodes.len();
    if !counts.contains(&given) {
        let takes = match (*counts.start(), *counts.end()) {
            (1, 1) => "1 argument".into(),
            (least, ANY) => format!("{least} or more arguments"),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        return Err(arguments.error(format!("`{name}` takes {takes}, not {given}")));
    }
    build(arguments)
}

/// Words to end a message with, if one of `known` is near `name`.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let (distance, nearest) = known.map(|known| (strsim::damerau_levenshtein(name, known), known)).min()?;
    (distance <= name.len() / 3).then(|| format!("; did you mean `{nearest}`?"))
}

impl Arguments<'_> {
    fn error(&self, message: impl Into<String>) -> Error {
        Error::new(self.place, message)
    }

    /// Gives the arguments these types, in order. The last type serves any further arguments.
    fn of(self, types: &[Type]) -> Result<Self, Error> {
        let typed = self.nodes.into_iter().enumerate();
        let typed = typed.map(|(index, node)| implicitly(node, &types[index.min(types.len() - 1)]));
        Ok(Self { nodes: typed.collect::<Result<_, _>>()?, ..self })
    }

    /// Takes out an argument that must be a quoted string, so that it is compiled once.
    fn take_quoted(&mut self, index: usize, what: &str) -> Result<Quoted, Error> {
        let node = self.nodes.remove(index);
        let text =
            node.literal_string().ok_or_else(|| node.error(format!("{what} must be a string in single quotes")))?;
        Ok(Quoted { text: text.into(), place: node.place.clone() })
    }

    fn take_quoted_if_given(&mut self, index: usize, what: &str) -> Result<Option<Quoted>, Error> {
        (index < self.nodes.len()).then(|| self.take_quoted(index, what)).transpose()
    }

    /// Builds the node that runs `kernel` on these arguments, and whose values have the type `ty`.
    fn give(self, ty: Type, kernel: impl Fn(&Call) -> Computed + Send + Sync + 'static) -> Result<Node, Error> {
        Ok(Node::call(self.place, ty, self.nodes, kernel))
    }
}

struct Quoted {
    text: String,
    place: Place,
}

impl Quoted {
    fn error(&self, message: impl Into<String>) -> Error {
        Error::new(&self.place, message)
    }
}
