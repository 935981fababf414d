//! The records that a load repeats, generated or read from a file, and their columns.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use chrono::DateTime;
use flate2::read::MultiGzDecoder;
use serde::Serialize;
use serde_json::Value;

use crate::shapes::{self, Shape};

const GENERATED_ROWS: usize = 40_000;
const INPUT_ROWS_MAX: usize = 200_000;

/// A column with a distinct value for every this many rows is open-ended, like names and unlike countries.
const ROWS_PER_OPEN_VALUE: usize = 10;

#[derive(clap::Args)]
#[group(id = "records")]
pub struct Args {
    #[arg(long, default_value = "flat")]
    shape: Shape,
    /// JSON lines, gzipped or not, in place of generated records
    #[arg(long)]
    input: Option<PathBuf>,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

pub struct Sample {
    pub columns: Vec<Column>,
    /// Each is a [`Cell::Struct`].
    pub rows: Vec<Cell>,
}

#[derive(Serialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    /// Whether more rows would bring new values.
    #[serde(skip)]
    pub open: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Boolean,
    Long,
    Double,
    Timestamp,
    String,
    List(Box<Column>),
    Struct(Vec<Column>),
}

pub enum Cell {
    Null,
    Boolean(bool),
    Long(i64),
    Double(f64),
    Millis(i64),
    Text(Box<str>),
    List(Vec<Cell>),
    Struct(Vec<Cell>),
}

impl Args {
    pub fn read(&self) -> Result<Sample> {
        let records = match &self.input {
            Some(path) => read_lines(path).with_context(|| format!("cannot read {}", path.display()))?,
            None => shapes::generate(self.shape, self.seed, GENERATED_ROWS),
        };
        ensure!(!records.is_empty() && records.iter().all(Value::is_object), "the input must hold JSON objects");
        let whole = Column::infer("", records.iter().collect(), records.len())?;
        let rows = records.iter().map(|record| whole.cell(record)).collect();
        let Kind::Struct(columns) = whole.kind else { unreachable!("every record is an object") };
        Ok(Sample { columns, rows })
    }
}

fn read_lines(path: &Path) -> Result<Vec<Value>> {
    let file = File::open(path)?;
    let gzipped = path.extension().is_some_and(|extension| extension == "gz");
    let bytes: Box<dyn Read> = if gzipped { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
    let mut records = Vec::new();
    for (index, line) in BufReader::new(bytes).lines().take(INPUT_ROWS_MAX).enumerate() {
        let line = line?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() {
            records.push(serde_json::from_str(line).with_context(|| format!("line {} is not JSON", index + 1))?);
        }
    }
    Ok(records)
}

fn millis(value: &Value) -> Option<i64> {
    Some(DateTime::parse_from_rfc3339(value.as_str()?).ok()?.timestamp_millis())
}

impl Column {
    fn infer(name: &str, mut values: Vec<&Value>, rows: usize) -> Result<Self> {
        values.retain(|value| !value.is_null());
        let all = |test: fn(&Value) -> bool| !values.is_empty() && values.iter().copied().all(test);
        let kind = if all(Value::is_boolean) {
            Kind::Boolean
        } else if all(Value::is_i64) {
            Kind::Long
        } else if all(Value::is_number) {
            Kind::Double
        } else if all(|value| millis(value).is_some()) {
            Kind::Timestamp
        } else if all(Value::is_string) || values.is_empty() {
            Kind::String
        } else if all(Value::is_array) {
            let elements = values.iter().filter_map(|value| value.as_array()).flatten().collect();
            Kind::List(Box::new(Self::infer(name, elements, rows)?))
        } else if all(Value::is_object) {
            let mut seen = HashSet::new();
            let keys = values.iter().filter_map(|value| value.as_object()).flat_map(|object| object.keys());
            let field = |key: &String| Self::infer(key, values.iter().map(|value| &value[key]).collect(), rows);
            Kind::Struct(keys.filter(|key| seen.insert(*key)).map(field).collect::<Result<_>>()?)
        } else {
            bail!("the field `{name}` has values of different types");
        };
        let open = matches!(kind, Kind::Long | Kind::String)
            && values.iter().collect::<HashSet<_>>().len() * ROWS_PER_OPEN_VALUE > rows;
        Ok(Self { name: name.into(), kind, open })
    }

    fn cell(&self, value: &Value) -> Cell {
        let cell = match &self.kind {
            Kind::Boolean => value.as_bool().map(Cell::Boolean),
            Kind::Long => value.as_i64().map(Cell::Long),
            Kind::Double => value.as_f64().map(Cell::Double),
            Kind::Timestamp => millis(value).map(Cell::Millis),
            Kind::String => value.as_str().map(|text| Cell::Text(text.into())),
            Kind::List(element) => {
                value.as_array().map(|items| Cell::List(items.iter().map(|item| element.cell(item)).collect()))
            }
            Kind::Struct(fields) => value
                .is_object()
                .then(|| Cell::Struct(fields.iter().map(|field| field.cell(&value[&field.name])).collect())),
        };
        cell.unwrap_or(Cell::Null)
    }
}
