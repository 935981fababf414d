//! Which key a row has, and which of two changes of a key is the later.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use arrow_schema::DataType;
use stoplog_model::schema::{Schema, TOPIC_COLUMN};
use stoplog_model::state::{Recreations, Supervisor};
use stoplog_model::{Epoch, Offset, Partition};

/// 128 bits of SipHash under a secret salt, so two keys share one neither by chance nor by design.
pub type KeyHash = u128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    /// The value of `order_by`, or [`Version::NO_ORDER`].
    pub order: i64,
    /// Stands for one partition of one topic, up to the topic's deletion.
    pub log: u64,
    pub offset: Offset,
    pub timestamp: i64,
}

impl Version {
    pub const NO_ORDER: i64 = i64::MIN;

    /// Whether it takes the place of `current`, which arrived before it. A record that is read again replaces itself.
    pub fn supersedes(&self, current: &Self) -> bool {
        if self.order != current.order {
            self.order > current.order
        } else if self.log == current.log {
            self.offset >= current.offset
        } else {
            self.timestamp >= current.timestamp
        }
    }

    /// A delete that has no value of `order_by` takes that of the row which it follows.
    pub fn as_delete_after(self, current: Option<&Self>) -> Self {
        match current {
            Some(current) if self.order == Self::NO_ORDER => Self { order: current.order, ..self },
            _ => self,
        }
    }
}

/// Reads keys and versions from the rows of one table.
#[derive(Clone)]
pub struct Versions {
    pub schema: Arc<Schema>,
    pub order_by: Option<String>,
    /// Empty in a table of several topics, whose rows name theirs.
    pub topic: String,
    pub recreations: Recreations,
    pub salt: u64,
}

impl Versions {
    /// For a check that keeps no hash, and so needs no secret. None unless the supervisor's table is keyed, and knows
    /// its key.
    pub fn of(supervisor: &Supervisor) -> Option<Self> {
        let table = &supervisor.table;
        Some(Self {
            recreations: table.keyed.as_ref().filter(|_| !table.schema.key.is_empty())?.recreations.clone(),
            schema: table.schema.clone(),
            order_by: supervisor.spec.table.order_by.clone(),
            topic: supervisor.spec.source.topic.clone(),
            salt: 0,
        })
    }

    /// The columns that [`Self::of_rows`] needs.
    pub fn columns(&self) -> Schema {
        self.schema.of_versions(self.order_by.as_deref())
    }

    /// For a batch of the table's rows, or of changes.
    pub fn of_rows(&self, batch: &RecordBatch) -> Result<Vec<(KeyHash, Version)>> {
        let order = self.order_by.as_ref().and_then(|name| batch.column_by_name(&self.schema.column(name)?.name));
        self.read(batch, order)
    }

    pub fn of_deleted_keys(&self, batch: &RecordBatch) -> Result<Vec<(KeyHash, Version)>> {
        self.read(batch, batch.columns().last())
    }

    fn read(&self, batch: &RecordBatch, order: Option<&ArrayRef>) -> Result<Vec<(KeyHash, Version)>> {
        let [epochs, partitions, offsets] = self.schema.coordinate_columns().map(|name| &batch[name]);
        let (epochs, partitions) = (epochs.as_primitive::<Int32Type>(), partitions.as_primitive::<Int32Type>());
        let topics = self.schema.has_topic_column().then(|| batch[TOPIC_COLUMN].as_string::<i32>());
        let (offsets, timestamps) = (offsets.as_primitive::<Int64Type>(), longs(&batch["_timestamp"])?);
        let orders = order.map(longs).transpose()?;
        let mut last = None;
        let version = |row: usize| {
            let topic = topics.map_or(self.topic.as_str(), |topics| topics.value(row));
            let place = (topic, epochs.value(row).cast_unsigned(), partitions.value(row));
            // Neighbouring rows mostly share their partition.
            let known = last.filter(|(known, _)| *known == place);
            let (_, log) = *last.insert(known.unwrap_or_else(|| (place, self.log_of(place))));
            let or_least = |values: &Int64Array| if values.is_valid(row) { values.value(row) } else { i64::MIN };
            let order = orders.as_ref().map_or(Version::NO_ORDER, or_least);
            Version { order, log, offset: offsets.value(row), timestamp: or_least(&timestamps) }
        };
        Ok(self.hash_keys(batch)?.into_iter().zip((0..batch.num_rows()).map(version)).collect())
    }

    fn log_of(&self, (topic, epoch, partition): (&str, Epoch, Partition)) -> u64 {
        let recreations =
            self.recreations.get(topic).map_or(0, |epochs| epochs.partition_point(|first| *first <= epoch));
        let mut hasher = DefaultHasher::new();
        (topic, recreations, partition).hash(&mut hasher);
        hasher.finish()
    }

    /// An integer is hashed as a long, so that a key stays the same when its column is widened.
    fn hash_keys(&self, batch: &RecordBatch) -> Result<Vec<KeyHash>> {
        let mut salted = DefaultHasher::new();
        salted.write_u64(self.salt);
        let mut hashers = vec![salted; batch.num_rows()];
        for key in self.schema.key_columns() {
            let column = &batch[key.name.as_str()];
            match column.data_type() {
                DataType::Utf8 => feed(&mut hashers, column.as_string::<i32>()),
                DataType::Binary => feed(&mut hashers, column.as_binary::<i32>()),
                DataType::FixedSizeBinary(_) => feed(&mut hashers, column.as_fixed_size_binary()),
                DataType::Decimal128(..) => feed(&mut hashers, column.as_primitive::<Decimal128Type>()),
                _ => feed(&mut hashers, &longs(column)?),
            }
        }
        let both_halves = |mut hasher: DefaultHasher| {
            let high = hasher.finish();
            hasher.write_u8(0);
            KeyHash::from(high) << 64 | KeyHash::from(hasher.finish())
        };
        Ok(hashers.into_iter().map(both_halves).collect())
    }
}

fn feed<T: Hash>(hashers: &mut [DefaultHasher], values: impl IntoIterator<Item = T>) {
    hashers.iter_mut().zip(values).for_each(|(hasher, value)| value.hash(hasher));
}

fn longs(column: &ArrayRef) -> Result<Int64Array> {
    Ok(arrow_cast::cast(column, &DataType::Int64)?.as_primitive().clone())
}

/// Which changes are deletes. `changes` ends with the last two columns of [`Schema::of_changes`].
pub fn deleted_flags(changes: &RecordBatch) -> &BooleanArray {
    changes.column(changes.num_columns() - 2).as_boolean()
}

pub(crate) fn unavailable_lists(changes: &RecordBatch) -> &StringArray {
    changes.column(changes.num_columns() - 1).as_string()
}

/// The ids of the columns whose values a change leaves out.
pub fn unavailable_columns(changes: &RecordBatch, row: usize) -> Result<Vec<i32>> {
    let lists = unavailable_lists(changes);
    let ids = if lists.is_valid(row) { lists.value(row) } else { "" };
    let ids = ids.split(',').filter(|id| !id.is_empty());
    match ids.map(str::parse).collect() {
        Ok(ids) => Ok(ids),
        Err(_) => bail!("a change names its unavailable columns in an unknown way"),
    }
}
