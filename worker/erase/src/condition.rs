//! An erase's request, and its condition on the table's columns.

use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatch};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};
use stoplog_expression::{Expression, Program, Scope, Values};
use stoplog_model::Hash;
use stoplog_model::schema::Schema;

/// The file that lies in the warehouse until its erase has ended.
#[derive(Serialize, Deserialize)]
pub struct Request {
    #[serde(rename = "where")]
    pub condition: String,
    pub salt: Hash,
}

impl Request {
    pub fn digest(&self) -> Hash {
        Hash::of(&[self.salt.to_string().as_bytes(), self.condition.as_bytes()])
    }

    /// None unless `bytes` are those of the request with this digest.
    pub fn read(bytes: &[u8], digest: Hash) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|request: &Self| request.digest() == digest)
    }
}

/// Why a condition cannot say whether a row matches. Its text may enter the log, so it never quotes the condition.
#[derive(Debug)]
pub struct Unjudged {
    /// For the requester alone.
    pub detail: String,
}

impl std::fmt::Display for Unjudged {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        to.write_str("its condition cannot be evaluated for every row")
    }
}

impl std::error::Error for Unjudged {}

fn unjudged(detail: impl ToString) -> Unjudged {
    Unjudged { detail: detail.to_string() }
}

#[derive(Clone)]
pub struct Condition {
    program: Arc<Program>,
}

impl Condition {
    pub fn new(text: &str, schema: &Schema, hash_key: Option<&[u8]>) -> Result<Self, Unjudged> {
        let known = schema.fields.iter().map(|field| (vec![field.name.clone()], field.ty.to_arrow())).collect();
        let scope = Scope { known, open: false, hash_key: hash_key.map(Vec::from) };
        let expression = Expression::parse(text).map_err(unjudged)?;
        Ok(Self { program: Arc::new(expression.check(&scope, &DataType::Boolean).map_err(unjudged)?) })
    }

    /// The names of the columns that it reads.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.program.inputs().iter().map(|input| input.path[0].as_str())
    }

    /// Whether it is true of each row. A row that cannot be evaluated is an error only if `counts` accepts it.
    pub(crate) fn matches(
        &self,
        batch: &RecordBatch,
        counts: impl Fn(usize) -> bool,
    ) -> Result<BooleanArray, Unjudged> {
        let values: Vec<_> = self.columns().map(|name| Values::from(batch[name].clone())).collect();
        let evaluated = self.program.evaluate(batch.num_rows(), &values).map_err(unjudged)?;
        match evaluated.failures.iter().find(|failure| counts(failure.row)) {
            Some(failure) => Err(unjudged(&failure.reason)),
            None => Ok(evaluated.is_true()),
        }
    }
}
