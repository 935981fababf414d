//! Finds the last change of each key, and the row that it replaces.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use arrow_array::Array;
use roaring::RoaringBitmap;
use stoplog_model::Offset;
use stoplog_model::protocol::Resolving;
use stoplog_warehouse::read_segment;

use crate::sought::Sought;
use crate::version::{deleted_flags, unavailable_columns, unavailable_lists};
use crate::{Index, KeyHash, Progress, Version, Versions};

/// A row of one of the files of changes, or of one of the table's. Each list of files is that of the duty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RowAt {
    pub file: u32,
    pub row: u32,
}

/// The row that holds a value which a change leaves out as unchanged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Donor {
    Change(RowAt),
    Table(RowAt),
}

/// The donors of one change, by column id. None where its key had no row.
pub(crate) type Donors = BTreeMap<i32, Option<Donor>>;

/// What some changes come to.
#[derive(Default)]
pub struct Choice {
    /// For each file of changes, those that become rows.
    pub(crate) kept: Vec<RoaringBitmap>,
    /// The changes that delete their keys, with the value of `order_by` that each counts with.
    pub(crate) deletes: BTreeMap<RowAt, i64>,
    pub(crate) donors: BTreeMap<RowAt, Donors>,
    /// For each of the table's files that loses rows, by its place in the duty, all of its deleted positions.
    pub deleted_positions: BTreeMap<usize, RoaringBitmap>,
    /// The first value that a change leaves out and that nothing has.
    pub unavailable: Option<Unavailable>,
}

#[derive(Clone, Copy)]
pub struct Unavailable {
    pub column_id: i32,
    pub offset: Offset,
}

struct Change {
    key: KeyHash,
    version: Version,
    at: RowAt,
    is_delete: bool,
}

/// What a key has in the table: a live row, or else a delete that is remembered.
#[derive(Clone, Copy)]
struct Current {
    version: Version,
    row: Option<RowAt>,
}

/// The changes that become rows, and the table's rows that they replace or delete, in no order.
#[derive(Default)]
struct Effects {
    kept: Vec<RowAt>,
    replaced: Vec<RowAt>,
}

/// The columns that changes leave out, for those that leave out any.
type LeftOut = BTreeMap<RowAt, Vec<i32>>;

impl Choice {
    /// `copies` are those of the duty's changes. `index` has every other file of the duty.
    pub fn make(
        duty: &Resolving,
        copies: &[PathBuf],
        index: &Index,
        versions: &Versions,
        progress: Progress,
    ) -> Result<Self> {
        let (mut changes, left_out) = read_changes(copies, versions, progress)?;
        changes.sort_unstable_by_key(|change| (change.key, change.at));
        let by_key = || changes.chunk_by(|one, other| one.key == other.key);
        let sought = Sought::new(by_key().map(|changes| changes[0].key).collect());
        let currents = find_currents(duty, &sought, index, progress)?;

        let mut choice = Self { kept: vec![RoaringBitmap::new(); copies.len()], ..Self::default() };
        let mut effects = Effects::default();
        for (changes, current) in by_key().zip(currents) {
            choice.fold(changes, current, &left_out, &mut effects);
        }
        by_file(effects.kept).for_each(|(file, rows)| choice.kept[file] = rows);
        choice.deleted_positions = by_file(effects.replaced).collect();
        for (file, positions) in &mut choice.deleted_positions {
            *positions |= deleted_so_far(duty, *file, index)?;
        }
        Ok(choice)
    }

    /// `changes` are of one key, in the order of the log.
    fn fold(&mut self, changes: &[Change], current: Option<Current>, left_out: &LeftOut, effects: &mut Effects) {
        let table_row = current.and_then(|current| current.row);
        let (mut version, mut row) = (current.map(|current| current.version), table_row.map(Donor::Table));
        let (mut last, mut donors) = (None, Donors::new());
        for change in changes {
            let own = if change.is_delete { change.version.as_delete_after(version.as_ref()) } else { change.version };
            if version.is_some_and(|version| !own.supersedes(&version)) {
                continue;
            }
            let donor_of = |column: &i32| (*column, donors.get(column).copied().unwrap_or(row));
            donors = left_out.get(&change.at).map(|columns| columns.iter().map(donor_of).collect()).unwrap_or_default();
            row = (!change.is_delete).then_some(Donor::Change(change.at));
            (version, last) = (Some(own), Some((change, own)));
        }
        let Some((last, version)) = last else { return };
        effects.replaced.extend(table_row);
        if last.is_delete {
            self.deletes.insert(last.at, version.order);
        } else {
            effects.kept.push(last.at);
            self.note_donors(last, donors);
        }
    }

    fn note_donors(&mut self, change: &Change, donors: Donors) {
        if let Some((column_id, _)) = donors.iter().find(|(_, donor)| donor.is_none()) {
            self.unavailable.get_or_insert(Unavailable { column_id: *column_id, offset: change.version.offset });
        }
        if !donors.is_empty() {
            self.donors.insert(change.at, donors);
        }
    }

    /// The table's files that hold values which changes leave out, by their places in the duty.
    pub fn donor_files(&self) -> BTreeSet<usize> {
        let donors = self.donors.values().flat_map(Donors::values).flatten();
        donors.filter_map(|donor| if let Donor::Table(at) = donor { Some(at.file as usize) } else { None }).collect()
    }
}

/// Groups rows by their file's place. It sorts them first, since a bitmap is much quicker to fill in order.
fn by_file(mut rows: Vec<RowAt>) -> impl Iterator<Item = (usize, RoaringBitmap)> {
    rows.sort_unstable_by_key(|at| u64::from(at.file) << 32 | u64::from(at.row));
    let of_file = |same: &[RowAt]| (same[0].file as usize, same.iter().map(|at| at.row).collect());
    rows.chunk_by(|one, other| one.file == other.file).map(of_file).collect::<Vec<_>>().into_iter()
}

fn read_changes(copies: &[PathBuf], versions: &Versions, progress: Progress) -> Result<(Vec<Change>, LeftOut)> {
    let columns = versions.columns().of_changes();
    let (mut changes, mut left_out) = (Vec::new(), LeftOut::new());
    for (copy, file) in copies.iter().zip(0..) {
        let mut rows = 0..;
        for batch in read_segment(copy, &columns, None)? {
            let batch = batch?;
            let (flags, lists) = (deleted_flags(&batch), unavailable_lists(&batch));
            for ((in_batch, (key, version)), row) in versions.of_rows(&batch)?.into_iter().enumerate().zip(&mut rows) {
                let (at, is_delete) = (RowAt { file, row }, flags.is_valid(in_batch) && flags.value(in_batch));
                if lists.is_valid(in_batch) && !is_delete {
                    left_out.insert(at, unavailable_columns(&batch, in_batch)?);
                }
                changes.push(Change { key, version, at, is_delete });
            }
            progress()?;
        }
    }
    Ok((changes, left_out))
}

fn deleted_so_far(duty: &Resolving, file: usize, index: &Index) -> Result<RoaringBitmap> {
    let (_, deletes) = &duty.rows[file];
    deletes.as_ref().map_or(Ok(RoaringBitmap::new()), |deletes| index.positions(&deletes.path))
}

/// A key has at most one live row, and that is later than any delete of it.
fn find_currents(duty: &Resolving, sought: &Sought, index: &Index, progress: Progress) -> Result<Vec<Option<Current>>> {
    let mut currents: Vec<Option<Current>> = vec![None; sought.count()];
    for segment in &duty.deleted_keys {
        index.search(&segment.path, sought, &RoaringBitmap::new(), |key, _, version| {
            if currents[key].is_none_or(|current| version.supersedes(&current.version)) {
                currents[key] = Some(Current { version, row: None });
            }
        })?;
        progress()?;
    }
    for (file, (segment, _)) in duty.rows.iter().enumerate() {
        let deleted = deleted_so_far(duty, file, index)?;
        index.search(&segment.path, sought, &deleted, |key, row, version| {
            currents[key] = Some(Current { version, row: Some(RowAt { file: file as u32, row }) });
        })?;
        progress()?;
    }
    Ok(currents)
}
