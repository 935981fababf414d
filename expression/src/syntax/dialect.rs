//! Sets the parser to DuckDB's order of operators, and bounds its work.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{CastKind, Expr};
use sqlparser::dialect::{DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use crate::TEXT_BYTES_MAX;

/// Operands that the parser may try. It backtracks, and a few nested forms double its work at each level.
const OPERANDS_MAX: usize = 2 * TEXT_BYTES_MAX;

/// Words that name a field only in double quotes.
const RESERVED: [Keyword; 9] = [
    Keyword::AND,
    Keyword::OR,
    Keyword::WHEN,
    Keyword::THEN,
    Keyword::ELSE,
    Keyword::END,
    Keyword::AS,
    Keyword::SELECT,
    Keyword::WHERE,
];

#[derive(Debug, Default)]
pub struct Dialect {
    operands: Cell<usize>,
}

impl sqlparser::dialect::Dialect for Dialect {
    /// The parser knows `//` only in DuckDB's dialect.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, char: char) -> bool {
        DuckDbDialect.is_identifier_start(char)
    }

    fn is_identifier_part(&self, char: char) -> bool {
        DuckDbDialect.is_identifier_part(char)
    }

    fn allow_extract_single_quotes(&self) -> bool {
        true
    }

    fn supports_comma_separated_trim(&self) -> bool {
        true
    }

    fn supports_numeric_literal_underscores(&self) -> bool {
        true
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Between | Precedence::Like => DuckDbDialect.prec_value(Precedence::Eq) + 1,
            other => DuckDbDialect.prec_value(other),
        }
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        let next = &parser.peek_token_ref().token;
        let is_on_strings = matches!(next, Token::StringConcat | Token::Tilde | Token::ExclamationMarkTilde);
        is_on_strings.then(|| Ok(self.prec_value(Precedence::PlusMinus) - 1))
    }

    /// Left alone, the parser takes the keyword of a faulty `case` or `cast` for a field, and hides the fault.
    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.operands.set(self.operands.get() + 1);
        if self.operands.get() > OPERANDS_MAX {
            return Some(Err(ParserError::RecursionLimitExceeded));
        }
        if RESERVED.iter().any(|keyword| parser.peek_keyword(*keyword)) {
            return Some(parser.expected_ref("an expression", parser.peek_token_ref()));
        }
        Some(match parser.parse_one_of_keywords(&[Keyword::CASE, Keyword::CAST, Keyword::TRY_CAST, Keyword::NOT])? {
            Keyword::CASE => parser.parse_case_expr(),
            Keyword::CAST => parser.parse_cast_expr(CastKind::Cast),
            Keyword::TRY_CAST => parser.parse_cast_expr(CastKind::TryCast),
            _ => parser.parse_not(),
        })
    }
}
