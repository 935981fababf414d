//! Dead letters read back from their table, to be listed or retried.

use arrow_array::{
    Array, ArrayRef, BinaryArray, Int32Array, Int64Array, ListArray, RecordBatch, StringArray, StructArray,
    TimestampMicrosecondArray,
};
use stoplog_model::Epoch;
use stoplog_model::message::{Header, Message};

#[derive(Clone, Debug)]
pub struct DeadLetter<'a> {
    pub message: Message<'a>,
    pub epoch: Epoch,
    pub reason: &'a str,
}

/// Reads a batch that has the schema of `Schema::dead_letters`.
pub fn dead_letters(batch: &RecordBatch) -> Result<Vec<DeadLetter<'_>>, String> {
    let partitions: &Int32Array = column(batch, "_partition")?;
    let offsets: &Int64Array = column(batch, "_offset")?;
    let timestamps: &TimestampMicrosecondArray = column(batch, "_timestamp")?;
    let epochs: &Int32Array = column(batch, "_epoch")?;
    let reasons: &StringArray = column(batch, "reason")?;
    let (keys, values): (&BinaryArray, &BinaryArray) = (column(batch, "_key")?, column(batch, "value")?);
    let headers: &ListArray = column(batch, "_headers")?;
    let pairs: &StructArray = typed(Some(headers.values()), "_headers")?;
    let header_keys: &StringArray = typed(pairs.column_by_name("key"), "_headers.key")?;
    let header_values: &BinaryArray = typed(pairs.column_by_name("value"), "_headers.value")?;
    if partitions.null_count() + offsets.null_count() + epochs.null_count() > 0 {
        return Err("a dead letter lacks its partition, offset or epoch".into());
    }
    let header = |index| Header { key: header_keys.value(index).as_bytes(), value: bytes(header_values, index) };
    let letter = |row| {
        let ends = headers.value_offsets();
        let message = Message {
            partition: partitions.value(row),
            offset: offsets.value(row),
            timestamp: timestamps.is_valid(row).then(|| timestamps.value(row) / 1_000),
            key: bytes(keys, row),
            value: bytes(values, row),
            headers: (ends[row] as usize..ends[row + 1] as usize).map(header).collect(),
            omitted: 0,
        };
        DeadLetter { message, epoch: epochs.value(row).cast_unsigned(), reason: reasons.value(row) }
    };
    Ok((0..batch.num_rows()).map(letter).collect())
}

fn bytes(array: &BinaryArray, row: usize) -> Option<&[u8]> {
    array.is_valid(row).then(|| array.value(row))
}

fn column<'a, T: 'static>(batch: &'a RecordBatch, name: &str) -> Result<&'a T, String> {
    typed(batch.column_by_name(name), name)
}

fn typed<'a, T: 'static>(array: Option<&'a ArrayRef>, name: &str) -> Result<&'a T, String> {
    array
        .and_then(|array| array.as_any().downcast_ref())
        .ok_or_else(|| format!("these are not dead letters: column `{name}` is missing or of another type"))
}
