//! Parses an expression's text into a small tree, in which operators are calls too.

mod dialect;
mod lower;
mod places;

use arrow_schema::DataType;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, Tokenizer};

use self::dialect::Dialect;
use self::places::Places;
use crate::error::{Error, Place, shortened};
use crate::{DEPTH_MAX, PATTERNS_MAX, TEXT_BYTES_MAX};

/// The parser's frames are large, and it builds a run of operators as a tree as deep as the run is long.
const STACK_BYTES: usize = 64 << 20;

/// The parser counts a call as two levels. The dialect's own limit is checked on its tree.
const PARSER_DEPTH_MAX: usize = 2 * (DEPTH_MAX + 1);

#[derive(Clone, Debug)]
pub struct Syntax {
    pub place: Place,
    pub kind: Kind,
    pub arguments: Vec<Syntax>,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Null,
    Boolean(bool),
    Number(String),
    String(String),
    Field(Vec<String>),
    Cast {
        to: DataType,
        lenient: bool,
    },
    /// A function or an operator, by its name in lower case.
    Call(String),
}

pub fn parse(text: &str) -> Result<Syntax, Error> {
    if text.len() > TEXT_BYTES_MAX {
        let message = format!("an expression may have {TEXT_BYTES_MAX} bytes, and this has {}", text.len());
        return Err(Error::new(&(0..0), message));
    }
    let parsed = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || parse_here(text));
        thread.map_err(|error| error.to_string())?.join().map_err(|_| "the parser failed".to_string())
    });
    let syntax = parsed.map_err(|why| Error::new(&(0..0), format!("cannot parse the expression: {why}")))??;
    count_patterns(&syntax, &mut 0)?;
    Ok(syntax)
}

fn parse_here(text: &str) -> Result<Syntax, Error> {
    let dialect = Dialect::default();
    let mut places = Places::new(text);
    let tokens = Tokenizer::new(&dialect, text).tokenize_with_location();
    let tokens = tokens.map_err(|error| Error::new(&places.token_at(error.location), in_lower_case(&error.message)))?;
    places.set_tokens(&tokens);

    let mut parser = Parser::new(&dialect).with_recursion_limit(PARSER_DEPTH_MAX).with_tokens_with_locations(tokens);
    let parsed = parser.parse_expr().map_err(|error| explain(error, &places))?;
    let next = parser.peek_token();
    if next.token != Token::EOF {
        let message = format!("expected an operator or the end, found `{}`", shortened(&next.token.to_string()));
        return Err(Error::new(&places.of(next.span), message));
    }
    lower::lower(&parsed, &places)
}

fn explain(error: ParserError, places: &Places) -> Error {
    let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error else {
        return too_deep(&places.all());
    };
    // The parser gives the place only as part of its message, and not at all at the end of the text.
    let located = message.rsplit_once(" at Line: ").and_then(|(message, location)| {
        let (line, column) = location.split_once(", Column: ")?;
        Some((message, places.token_at(Location::new(line.parse().ok()?, column.parse().ok()?))))
    });
    let (message, place) = located.unwrap_or((&message, places.end()));
    let message = match message.strip_prefix("Expected: ").and_then(|rest| rest.split_once(", found: ")) {
        Some((expected, "EOF")) => format!("expected {expected}, but the expression ends"),
        Some((expected, found)) => format!("expected {expected}, found `{}`", shortened(found)),
        None if message.starts_with("No infix parser") => "there is no such operator".into(),
        None => in_lower_case(message),
    };
    Error::new(&place, message)
}

fn in_lower_case(message: &str) -> String {
    let mut message = shortened(message);
    if let Some(first) = message.get_mut(..1) {
        first.make_ascii_lowercase();
    }
    message
}

fn too_deep(place: &Place) -> Error {
    Error::new(place, format!("an expression may nest {DEPTH_MAX} levels deep, and this nests deeper"))
}

fn count_patterns(syntax: &Syntax, count: &mut usize) -> Result<(), Error> {
    *count += usize::from(matches!(&syntax.kind, Kind::Call(name) if name.starts_with("regexp_")));
    if *count > PATTERNS_MAX {
        let message = format!("an expression may have {PATTERNS_MAX} regular expressions; join some with `|`");
        return Err(Error::new(&syntax.place, message));
    }
    syntax.arguments.iter().try_for_each(|argument| count_patterns(argument, count))
}
