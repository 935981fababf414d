//! Evaluates expressions on rows, so that `tests/cluster/test_expressions.py` can compare them with DuckDB.
//!
//! Standard input has two Arrow streams. The first has one batch of rows, in which a column whose name starts with
//! `any_` counts as undeclared. The second has only a schema: each field is named by an expression, and has the wanted
//! type. Standard output gets a stream with two columns for each expression: its values, and why rows failed.

use std::error::Error;
use std::io::{stdin, stdout};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::Field;
use stoplog_expression::{Expression, Input, Scope, Values};

fn main() -> Result<(), Box<dyn Error>> {
    let batches: Vec<_> = StreamReader::try_new(stdin(), None)?.collect::<Result<_, _>>()?;
    let rows = batches.first().ok_or("there are no rows")?;
    let cases = StreamReader::try_new(stdin(), None)?.schema();

    let declared = rows.schema_ref().fields().iter().filter(|field| !field.name().starts_with("any_"));
    let known = declared.map(|field| (vec![field.name().clone()], field.data_type().clone())).collect();
    let scope = Scope { known, open: true, hash_key: None };
    let mut columns = Vec::new();
    for case in cases.fields() {
        let (values, reasons) = evaluate(case, &scope, rows).map_err(|error| format!("{}: {error}", case.name()))?;
        columns.extend([("value", values), ("reason", reasons)]);
    }

    let results = RecordBatch::try_from_iter(columns)?;
    let mut writer = StreamWriter::try_new_buffered(stdout(), results.schema_ref())?;
    writer.write(&results)?;
    Ok(writer.finish()?)
}

fn evaluate(case: &Field, scope: &Scope, rows: &RecordBatch) -> Result<(ArrayRef, ArrayRef), Box<dyn Error>> {
    let program = Expression::parse(case.name())?.check(scope, case.data_type())?;
    let values: Vec<_> = program.inputs().iter().map(|input| read(input, rows)).collect::<Result<_, _>>()?;
    let evaluated = program.evaluate(rows.num_rows(), &values)?;
    let mut reasons = vec![None; rows.num_rows()];
    for failure in &evaluated.failures {
        reasons[failure.row] = Some(&*failure.reason);
    }
    Ok((evaluated.array, Arc::new(StringArray::from(reasons))))
}

fn read(input: &Input, rows: &RecordBatch) -> Result<Values, Box<dyn Error>> {
    let column = rows.column_by_name(&input.path.join(".")).ok_or("a field is not among the rows")?;
    Ok(arrow_cast::cast(column, &input.ty)?.into())
}
