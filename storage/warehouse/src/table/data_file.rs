//! From a segment's Parquet footer to its description in a manifest.

use std::collections::HashMap;

use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, Literal, PrimitiveType, Struct, StructType,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::statistics::Statistics;
use stoplog_model::schema::DELETED_FILE_ID;
use stoplog_model::segment::{Segment, is_deletion_vector};
use uuid::Uuid;

use super::types::TableTypes;
use crate::error::Cause;
use crate::segment::deletion_vector::{self, Described};
use crate::segment::footer::{BOUND_BYTES_MAX, Footer};
use crate::segment::partition::Value;
use crate::{Error, Warehouse};

/// Enough of a file's end to hold most footers, which then take one request.
const TAIL_BYTES: u64 = 32 << 10;

impl Warehouse {
    pub(super) async fn data_file(&self, segment: &Segment, types: &TableTypes) -> Result<DataFile, Error> {
        self.attempt("read the footer of", &segment.path, async {
            if is_deletion_vector(&segment.path) {
                // Its footer has a location and a partition's values, which may be long.
                let vector = deletion_vector::describe(&self.get_range(&segment.path, 0..segment.bytes).await?)?;
                return describe_vector(self.location(&segment.path), segment, vector, types);
            }
            let parquet = self.parquet_metadata(segment).await?;
            describe(self.location(&segment.path), segment, &parquet, types)
        })
        .await
    }

    async fn parquet_metadata(&self, segment: &Segment) -> Result<ParquetMetaData, Cause> {
        let tail = |bytes| self.get_range(&segment.path, segment.bytes.saturating_sub(bytes)..segment.bytes);
        let mut reader = ParquetMetaDataReader::new();
        match reader.try_parse_sized(&tail(TAIL_BYTES).await?, segment.bytes) {
            Err(ParquetError::NeedMoreData(bytes)) => {
                reader.try_parse_sized(&tail(bytes as u64).await?, segment.bytes)?
            }
            parsed => parsed?,
        }
        Ok(reader.finish()?)
    }
}

/// What a manifest says of a file of any kind. `footer` and `rows` come from the file, and must agree with `segment`.
fn identify(
    location: String,
    segment: &Segment,
    footer: &Footer,
    rows: u64,
    types: &TableTypes,
) -> Result<DataFileBuilder, Cause> {
    let layout = footer.partition.layout;
    if rows != segment.rows || layout != segment.partition.layout {
        return Err("it is not the file that was published: its row count or its layout differs".into());
    }
    let mut builder = DataFileBuilder::default();
    builder
        .file_path(location)
        .partition_spec_id(layout)
        .partition(partition(&footer.partition.values, &types.partition_type(layout)?)?)
        .record_count(rows)
        .file_size_in_bytes(segment.bytes);
    Ok(builder)
}

fn describe_vector(
    location: String,
    segment: &Segment,
    Described { footer, deleted_rows, blob }: Described,
    types: &TableTypes,
) -> Result<DataFile, Cause> {
    let mut builder = identify(location, segment, &footer, deleted_rows, types)?;
    describe_deletes(&mut builder, footer.deletes_from.ok_or("it names no data file")?);
    builder.file_format(DataFileFormat::Puffin);
    builder.content_offset(Some(blob.start)).content_size_in_bytes(Some(blob.end - blob.start));
    Ok(builder.build()?)
}

fn describe(
    location: String,
    segment: &Segment,
    parquet: &ParquetMetaData,
    types: &TableTypes,
) -> Result<DataFile, Cause> {
    let footer = Footer::of(parquet.file_metadata())?;
    let rows = parquet.file_metadata().num_rows().cast_unsigned();
    let mut builder = identify(location, segment, &footer, rows, types)?;
    let [mut sizes, mut values, mut nulls, mut nans] = std::array::from_fn(|_| HashMap::new());
    let [mut lower, mut upper] = std::array::from_fn(|_| HashMap::new());
    for (index, leaf) in parquet.file_metadata().schema_descr().columns().iter().enumerate() {
        let info = leaf.self_type().get_basic_info();
        let Some((&id, ty)) = info.has_id().then(|| types.measured.get_key_value(&info.id())).flatten() else {
            continue;
        };
        let chunks: Vec<_> = parquet.row_groups().iter().map(|group| group.column(index)).collect();
        let null_count = chunks.iter().map(|chunk| chunk.statistics()?.null_count_opt()).sum::<Option<u64>>();
        sizes.insert(id, chunks.iter().map(|chunk| chunk.compressed_size().cast_unsigned()).sum());
        values.insert(id, rows);
        nulls.extend(null_count.map(|count| (id, count)));
        nans.extend(footer.nans.get(&id).map(|count| (id, *count)));
        if let Some([least, most]) = bounds(&chunks, ty) {
            lower.insert(id, least);
            upper.insert(id, most);
        }
    }
    let starts = parquet.row_groups().iter().filter_map(|group| group.columns().first());
    builder
        .content(DataContentType::Data)
        .file_format(DataFileFormat::Parquet)
        .column_sizes(sizes)
        .value_counts(values)
        .null_value_counts(nulls)
        .nan_value_counts(nans)
        .lower_bounds(lower)
        .upper_bounds(upper)
        .split_offsets(Some(starts.map(|chunk| chunk.byte_range().0.cast_signed()).collect()));
    if let Some(data_file) = footer.deletes_from {
        describe_deletes(&mut builder, data_file);
    }
    Ok(builder.build()?)
}

/// Older engines find the one data file that position deletes are of by their bounds, so those are not cut short.
fn describe_deletes(builder: &mut DataFileBuilder, data_file: String) {
    let bounds = HashMap::from([(DELETED_FILE_ID, Datum::string(&data_file))]);
    builder.content(DataContentType::PositionDeletes).referenced_data_file(Some(data_file));
    builder.lower_bounds(bounds.clone()).upper_bounds(bounds);
}

/// The bounds of a column over all row groups, unless one that has values lacks them.
fn bounds(chunks: &[&ColumnChunkMetaData], ty: &PrimitiveType) -> Option<[Datum; 2]> {
    let mut bounds: Option<[Datum; 2]> = None;
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        let all_null = statistics.null_count_opt() == Some(chunk.num_values().cast_unsigned());
        // Parquet leaves NaN out of its bounds, and gives none where there is nothing else.
        let all_nan =
            matches!(ty, PrimitiveType::Float | PrimitiveType::Double) && statistics.min_bytes_opt().is_none();
        if all_null || all_nan {
            continue;
        }
        let least = bound(statistics.min_bytes_opt()?, statistics, ty)?;
        let most = bound(statistics.max_bytes_opt()?, statistics, ty)?;
        bounds = Some(match bounds {
            Some([lower, upper]) => {
                [if least < lower { least } else { lower }, if most > upper { most } else { upper }]
            }
            None => [least, most],
        });
    }
    bounds
}

fn bound(bytes: &[u8], statistics: &Statistics, ty: &PrimitiveType) -> Option<Datum> {
    // A bound is left this long only if it could not be cut short and rounded up.
    if bytes.len() > BOUND_BYTES_MAX {
        return None;
    }
    let mut bytes = bytes.to_vec();
    // The two formats agree, except that Iceberg's decimals are always big-endian.
    if matches!((ty, statistics), (PrimitiveType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_))) {
        bytes.reverse();
    }
    Datum::try_from_bytes(&bytes, ty.clone()).ok().filter(|bound| !bound.is_nan())
}

fn partition(values: &[Value], ty: &StructType) -> Result<Struct, Cause> {
    if values.len() != ty.fields().len() {
        return Err("its partition values do not match its layout".into());
    }
    let literal = |(value, field): (&Value, &iceberg::spec::NestedFieldRef)| {
        Ok(Some(match (value, field.field_type.as_primitive_type()) {
            (Value::Null, _) => return Ok(None),
            (Value::Boolean(value), _) => Literal::bool(*value),
            (Value::Text(text), _) => Literal::string(text),
            (Value::Number(number), Some(PrimitiveType::Decimal { .. })) => Literal::decimal(*number),
            (Value::Number(bits), Some(PrimitiveType::Uuid)) => Literal::uuid(Uuid::from_u128(bits.cast_unsigned())),
            (Value::Number(number), Some(PrimitiveType::Int | PrimitiveType::Date)) => {
                Literal::int(i32::try_from(*number)?)
            }
            (Value::Number(number), _) => Literal::long(i64::try_from(*number)?),
        }))
    };
    values.iter().zip(ty.fields()).map(literal).collect()
}

/// The same file for a manifest of today's schema, in which an `int` partition field may be a `long`.
pub fn widened(file: &DataFile, first_row_id: Option<i64>, layout: i32, ty: &StructType) -> Result<DataFile, Cause> {
    let values = file.partition().iter().zip(ty.fields()).map(|(value, field)| {
        match (value?.as_primitive_literal()?, field.field_type.as_primitive_type()) {
            (iceberg::spec::PrimitiveLiteral::Int(number), Some(PrimitiveType::Long)) => Some(Literal::long(number)),
            (literal, _) => Some(Literal::Primitive(literal)),
        }
    });
    let mut builder = DataFileBuilder::default();
    if let Some(order) = file.sort_order_id() {
        builder.sort_order_id(order);
    }
    builder
        .first_row_id(first_row_id)
        .content_offset(file.content_offset())
        .content_size_in_bytes(file.content_size_in_bytes())
        .key_metadata(file.key_metadata().map(<[u8]>::to_vec))
        .content(file.content_type())
        .equality_ids(file.equality_ids())
        .file_format(file.file_format())
        .file_path(file.file_path().into())
        .partition_spec_id(layout)
        .partition(values.collect())
        .record_count(file.record_count())
        .file_size_in_bytes(file.file_size_in_bytes())
        .column_sizes(file.column_sizes().clone())
        .value_counts(file.value_counts().clone())
        .null_value_counts(file.null_value_counts().clone())
        .nan_value_counts(file.nan_value_counts().clone())
        .lower_bounds(file.lower_bounds().clone())
        .upper_bounds(file.upper_bounds().clone())
        .split_offsets(file.split_offsets().map(<[i64]>::to_vec));
    if let Some(data_file) = file.referenced_data_file() {
        describe_deletes(&mut builder, data_file);
    }
    Ok(builder.build()?)
}
