//! The yardstick: consume flat JSON, decode it into Arrow and write zstd Parquet, with no coordination.
//!
//! It shares only the feed from Kafka with Stoplog. It keeps no offsets, syncs and checksums no file,
//! writes no table metadata, and gives up at a bad record.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use arrow_array::builder::{
    BooleanBuilder, Float64Builder, Int32Builder, Int64Builder, StringBuilder, TimestampMicrosecondBuilder,
};
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use chrono::DateTime;
use jiter::{Jiter, JiterResult, NumberInt, Peek};
use parquet::arrow::ArrowWriter;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::file::properties::WriterProperties;
use serde_json::{Value, json};
use stoplog_config::connection::Connection;
use stoplog_kafka::{Brokers, Cursor, Cursors, Fetched, Kafka, Topic};

const BATCH_ROWS: u64 = 8_192;
const ROW_GROUP_ROWS: usize = 262_144;
const PREFETCH_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long)]
    brokers: String,
    #[arg(long)]
    topic: String,
    #[arg(long)]
    partitions: i32,
    /// All that the topic holds
    #[arg(long)]
    rows: u64,
    #[arg(long)]
    output: PathBuf,
    /// Each as NAME:TYPE, in the order of the records' keys
    columns: Vec<String>,
}

enum Builder {
    Boolean(BooleanBuilder),
    Long(Int64Builder),
    Double(Float64Builder),
    Timestamp(TimestampMicrosecondBuilder),
    String(StringBuilder),
}

impl Args {
    pub fn run(self) -> Result<Value> {
        let mut columns = self.columns.iter().map(|column| Builder::named(column)).collect::<Result<Vec<_>>>()?;
        let (mut partitions, mut offsets, mut times) =
            (Int32Builder::new(), Int64Builder::new(), TimestampMicrosecondBuilder::new().with_timezone("+00:00"));
        let connection = Connection { brokers: self.brokers.clone(), ..Connection::default() };
        let topic = Topic { connection, name: self.topic.clone() };
        let mut feed = Brokers::default().feed(&topic, self.partitions as usize, PREFETCH_BYTES);
        let mut cursors: Cursors = (0..self.partitions).map(|partition| (partition, Cursor::default())).collect();
        let ends = cursors.keys().map(|partition| (*partition, i64::MAX)).collect();
        let (mut rows, mut writer) = (0, None);
        while rows < self.rows {
            let run = match feed.poll(&cursors, &ends).map_err(anyhow::Error::msg)? {
                Fetched::Run(run) => run,
                Fetched::Nothing => continue,
                Fetched::Fault(partition, fault) => bail!("cannot read partition {partition}: {fault:?}"),
            };
            cursors.insert(run.partition, Cursor { offset: run.end, ..Cursor::default() });
            for message in run.messages {
                decode(message.value.unwrap_or_default(), &mut columns)?;
                partitions.append_value(message.partition);
                offsets.append_value(message.offset);
                times.append_option(message.timestamp.map(|millis| millis * 1_000));
                rows += 1;
                if rows % BATCH_ROWS == 0 || rows == self.rows {
                    let kafka: [(_, ArrayRef); 3] = [
                        ("_partition", Arc::new(partitions.finish())),
                        ("_offset", Arc::new(offsets.finish())),
                        ("_timestamp", Arc::new(times.finish())),
                    ];
                    let arrays = columns.iter_mut().map(|(name, builder)| (*name, builder.finish())).chain(kafka);
                    let batch =
                        RecordBatch::try_from_iter_with_nullable(arrays.map(|(name, array)| (name, array, true)))?;
                    match &mut writer {
                        Some(writer) => writer,
                        none => none.insert(self.writer(&batch)?),
                    }
                    .write(&batch)?;
                }
            }
        }
        writer.context("there are no rows")?.close()?;
        Ok(json!({ "rows": rows }))
    }

    /// Dictionaries only where the first batch's strings repeat, and deltas for integers.
    fn writer(&self, first: &RecordBatch) -> Result<ArrowWriter<File>> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(1)?))
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_dictionary_enabled(false);
        for (field, array) in first.schema().fields().iter().zip(first.columns()) {
            let path = field.name().as_str().into();
            if let Some(strings) = array.as_string_opt::<i32>() {
                let distinct = strings.iter().collect::<std::collections::HashSet<_>>().len();
                properties = properties.set_column_dictionary_enabled(path, distinct * 4 < array.len());
            } else if field.data_type().is_integer() || field.data_type().is_temporal() {
                properties = properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
            }
        }
        Ok(ArrowWriter::try_new(File::create(&self.output)?, first.schema(), Some(properties.build()))?)
    }
}

fn decode(record: &[u8], columns: &mut [(&str, Builder)]) -> Result<()> {
    let invalid = |error| anyhow!("a record is not as expected: {error}");
    let mut json = Jiter::new(record);
    for (index, (name, builder)) in columns.iter_mut().enumerate() {
        let key = if index == 0 { json.next_object_bytes() } else { json.next_key_bytes() }.map_err(invalid)?;
        if key != Some(name.as_bytes()) {
            bail!("a record lacks `{name}`");
        }
        builder.append(&mut json).map_err(invalid)?;
    }
    Ok(())
}

impl Builder {
    fn named(column: &str) -> Result<(&str, Self)> {
        let (name, kind) = column.rsplit_once(':').context("a column is NAME:TYPE")?;
        let builder = match kind {
            "boolean" => Self::Boolean(BooleanBuilder::new()),
            "long" => Self::Long(Int64Builder::new()),
            "double" => Self::Double(Float64Builder::new()),
            "timestamp" => Self::Timestamp(TimestampMicrosecondBuilder::new().with_timezone("+00:00")),
            "string" => Self::String(StringBuilder::new()),
            _ => bail!("the bare loop does not read the type of `{name}`"),
        };
        Ok((name, builder))
    }

    fn append(&mut self, json: &mut Jiter<'_>) -> JiterResult<()> {
        let peek = Some(json.peek()?).filter(|peek| *peek != Peek::Null);
        if peek.is_none() {
            json.known_null()?;
        }
        match self {
            Self::Boolean(builder) => builder.append_option(peek.map(|peek| json.known_bool(peek)).transpose()?),
            Self::Double(builder) => builder.append_option(peek.map(|peek| json.known_float(peek)).transpose()?),
            Self::Long(builder) => {
                let number = peek.map(|peek| json.known_int(peek)).transpose()?;
                builder.append_option(number.map(|NumberInt::Int(number)| number));
            }
            Self::String(builder) => builder.append_option(peek.map(|_| json.next_str()).transpose()?),
            Self::Timestamp(builder) => {
                let time = peek.map(|_| json.next_str()).transpose()?.map(DateTime::parse_from_rfc3339);
                builder.append_option(time.and_then(Result::ok).map(|time| time.timestamp_micros()));
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> ArrayRef {
        match self {
            Self::Boolean(builder) => Arc::new(builder.finish()),
            Self::Long(builder) => Arc::new(builder.finish()),
            Self::Double(builder) => Arc::new(builder.finish()),
            Self::Timestamp(builder) => Arc::new(builder.finish()),
            Self::String(builder) => Arc::new(builder.finish()),
        }
    }
}
