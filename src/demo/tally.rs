//! Counts the offsets in the Parquet files against those that the broker acknowledged. It takes nothing from
//! Stoplog but the names of the files.

use std::fs::File;

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde::Serialize;
use stoplog_model::{Offset, Partition};

use super::stream::Sent;

#[derive(Default, Serialize)]
pub struct Tally {
    pub produced: u64,
    pub rows: u64,
    pub dead_letters: u64,
    pub files: u64,
    pub lost: u64,
    /// Rows and dead letters beyond one for each record that was produced.
    pub duplicated: u64,
}

impl Tally {
    pub fn take(rows: &[String], dead_letters: &[String], sent: &Sent) -> Result<Self> {
        let size = |offsets: &Sent| offsets.values().map(|offsets| offsets.len()).sum();
        let (mut unseen, mut duplicated) = (sent.clone(), 0);
        let mut read = |paths: &[String]| -> Result<u64> {
            let mut records = 0;
            for path in paths {
                for (partition, offset) in coordinates(path).with_context(|| format!("cannot read {path}"))? {
                    records += 1;
                    duplicated += u64::from(!unseen.entry(partition).or_default().remove(offset.cast_unsigned()));
                }
            }
            Ok(records)
        };
        let (files, rows, dead_letters) = (rows.len() as u64, read(rows)?, read(dead_letters)?);
        Ok(Self { produced: size(sent), rows, dead_letters, files, lost: size(&unseen), duplicated })
    }

    pub fn is_exact(&self) -> bool {
        self.lost == 0 && self.duplicated == 0
    }
}

fn coordinates(path: &str) -> Result<Vec<(Partition, Offset)>> {
    let builder = ParquetRecordBatchReaderBuilder::try_new(File::open(path)?)?;
    let wanted = ProjectionMask::columns(builder.parquet_schema(), ["_partition", "_offset"]);
    let mut found = Vec::new();
    for batch in builder.with_projection(wanted).build()? {
        let batch = batch?;
        let partitions = batch["_partition"].as_primitive::<Int32Type>().values().iter().copied();
        found.extend(partitions.zip(batch["_offset"].as_primitive::<Int64Type>().values().iter().copied()));
    }
    Ok(found)
}
