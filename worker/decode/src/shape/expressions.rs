//! A spec's `where` and computed columns, checked and ready to run on batches.

use arrow_schema::DataType;
use stoplog_config::Secret;
use stoplog_expression::{Evaluated, Expression, Program, Scope, Values};
use stoplog_model::schema::{Origin, Schema, Type};
use stoplog_model::spec::{Column, Spec};

use super::names::{Meaning, Names};
use super::operands::{Operands, values};
use crate::masks::Masks;
use crate::rules::Policy;

const FILTER_KEY: &str = "table.where";

/// The expressions of a spec, before their types are checked.
pub struct Parsed<'a> {
    pub names: Names<'a>,
    filter: Option<Expression>,
    /// Each with its key in the spec, in the order of `Names::computed`.
    pub computed: Vec<(String, Expression)>,
}

pub struct Expressions {
    pub operands: Operands,
    filter: Option<Checked>,
    /// Each with its column's name.
    computed: Vec<(String, Checked)>,
}

struct Checked {
    program: Program,
    arguments: Vec<Argument>,
    reads: Reads,
}

/// What an expression reads, itself or through computed columns.
#[derive(Clone, Default)]
pub struct Reads {
    /// Keys at the top of the item.
    pub keys: Vec<String>,
    /// Something beside the item, such as its offset.
    has_others: bool,
}

impl Reads {
    /// Whether it reads some of these members, and nothing else.
    pub fn only(&self, keys: &[String]) -> bool {
        !self.has_others && !self.keys.is_empty() && self.keys.iter().all(|key| keys.contains(key))
    }
}

#[derive(Clone, Copy)]
enum Argument {
    Operand(usize),
    Computed(usize),
}

pub struct Results {
    pub filter: Option<Evaluated>,
    pub computed: Vec<Evaluated>,
}

impl<'a> Parsed<'a> {
    pub fn of(spec: &'a Spec) -> Result<Self, String> {
        let parse = |key: &str, text: &str| Expression::parse(text).map_err(|error| format!("{key}: {error}"));
        let filter = spec.table.filter.as_deref().map(|text| parse(FILTER_KEY, text)).transpose()?;
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        for (index, column) in spec.table.columns.iter().enumerate() {
            let Some(text) = &column.expr else { continue };
            let key = format!("table.columns[{index}].expr");
            if column.ty == Type::Json {
                return Err(format!("{key}: a computed column cannot be `json`; make `{}` a `string`", column.name));
            }
            let expression = parse(&key, text)?;
            let is_own = |key: &String| key.to_lowercase() == column.name.to_lowercase();
            columns.push((column, expression.fields().iter().any(|named| named.path.first().is_some_and(is_own))));
            computed.push((key, expression));
        }
        Ok(Self { names: Names { spec, computed: columns }, filter, computed })
    }

    pub fn needs_hash_key(&self) -> bool {
        let computed = self.computed.iter().map(|(_, expression)| expression);
        self.filter.iter().chain(computed).any(Expression::needs_hash_key)
    }

    pub fn check(
        &self,
        schema: &Schema,
        hash_key: Option<&Secret>,
        policy: Policy,
        masks: &mut Masks,
    ) -> Result<Expressions, String> {
        let operands = Operands::new(policy);
        let mut checker =
            Checker { names: &self.names, hash_key, masks, operands, types: Vec::new(), reads: Vec::new() };
        let mut computed = Vec::new();
        for ((column, _), (key, expression)) in self.names.computed.iter().zip(&self.computed) {
            let ty = stored_type(column, schema);
            let checked = checker.check(expression, &ty).map_err(|problem| format!("{key}: {problem}"))?;
            checker.types.push(ty);
            checker.reads.push(checked.reads.clone());
            computed.push((column.name.clone(), checked));
        }
        let filter = self.filter.as_ref().map(|filter| checker.check(filter, &DataType::Boolean));
        let filter = filter.transpose().map_err(|problem| format!("{FILTER_KEY}: {problem}"))?;
        Ok(Expressions { operands: checker.operands, filter, computed })
    }
}

/// The table's own type has the ids of nested fields.
fn stored_type(column: &Column, schema: &Schema) -> DataType {
    let field = schema.column(&column.name).filter(|field| field.origin == Origin::Computed);
    field.map_or(&column.ty, |field| &field.ty).to_arrow()
}

struct Checker<'a> {
    names: &'a Names<'a>,
    hash_key: Option<&'a Secret>,
    masks: &'a mut Masks,
    operands: Operands,
    /// Of the computed columns so far, which are all that the next expression may use.
    types: Vec<DataType>,
    reads: Vec<Reads>,
}

impl Checker<'_> {
    fn check(&mut self, expression: &Expression, wanted: &DataType) -> Result<Checked, String> {
        let mut known = Vec::new();
        for named in expression.fields() {
            match self.names.meaning(&named.path)? {
                Meaning::Read(reading) => known.extend(reading.ty.map(|ty| (named.path.clone(), ty.to_arrow()))),
                Meaning::Computed(position) => {
                    let later = || format!("`{}` is computed after this column; declare it before", named.path[0]);
                    known.push((named.path[..1].into(), self.types.get(position).ok_or_else(later)?.clone()));
                }
            }
        }
        let hash_key = self.hash_key.map(|key| key.reveal().into());
        let program =
            expression.check(&Scope { known, open: true, hash_key }, wanted).map_err(|error| error.to_string())?;
        let mut arguments = Vec::new();
        for input in program.inputs() {
            arguments.push(match self.names.meaning(&input.path)? {
                Meaning::Read(reading) => Argument::Operand(self.operands.add(reading, &input.ty, self.masks)?),
                Meaning::Computed(position) => Argument::Computed(position),
            });
        }
        Ok(Checked { program, reads: self.reads_of(&arguments), arguments })
    }

    fn reads_of(&self, arguments: &[Argument]) -> Reads {
        let mut reads = Reads::default();
        for argument in arguments {
            match *argument {
                Argument::Operand(position) => match self.operands.item_key(position) {
                    Some(key) => reads.keys.push(key.clone()),
                    None => reads.has_others = true,
                },
                Argument::Computed(position) => {
                    reads.keys.extend_from_slice(&self.reads[position].keys);
                    reads.has_others |= self.reads[position].has_others;
                }
            }
        }
        reads.keys.sort();
        reads.keys.dedup();
        reads
    }
}

impl Expressions {
    pub fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    pub fn filter_reads(&self) -> Option<&Reads> {
        self.filter.as_ref().map(|filter| &filter.reads)
    }

    /// Each computed column's name, and what it reads.
    pub fn computed(&self) -> impl Iterator<Item = (&str, &Reads)> {
        self.computed.iter().map(|(name, checked)| (name.as_str(), &checked.reads))
    }

    /// Runs them all on the `rows` that the operands hold, and empties those.
    pub fn evaluate(&mut self, rows: usize) -> Result<Results, String> {
        let operands = self.operands.take(rows);
        let mut computed = Vec::new();
        for (_, checked) in &self.computed {
            computed.push(checked.evaluate(rows, &operands, &computed)?);
        }
        let filter = self.filter.as_ref().map(|filter| filter.evaluate(rows, &operands, &computed)).transpose()?;
        Ok(Results { filter, computed })
    }
}

impl Checked {
    fn evaluate(&self, rows: usize, operands: &[Values], computed: &[Evaluated]) -> Result<Evaluated, String> {
        let argument = |argument: &Argument| match *argument {
            Argument::Operand(position) => {
                Values { array: operands[position].array.clone(), unfit: operands[position].unfit.clone() }
            }
            Argument::Computed(position) => {
                let Evaluated { array, failures, .. } = &computed[position];
                values(array.clone(), failures.iter().map(|failure| failure.row).collect())
            }
        };
        let arguments: Vec<_> = self.arguments.iter().map(argument).collect();
        self.program.evaluate(rows, &arguments).map_err(|error| error.to_string())
    }
}
