//! Finds the rows of some keys, without reading the table.
//!
//! Each of the table's files has an index file of its own, and neither ever changes. So no index file can be stale: a
//! resolver makes those that it lacks, and uses only those of the files that the log gives it. Which of a file's rows are
//! deleted is kept in the same way, by the name of their file of position deletes.
//!
//! An index file is a series of runs, each sorted by key. A run has its length, then the first half of each key's hash,
//! and then the rest of each entry. A search reads the halves, and an entry only where one matches.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use roaring::RoaringBitmap;
use stoplog_model::segment::{FileKind, file_name};
use stoplog_warehouse::{FilePartition, read_position_deletes, read_segment};
use tempfile::NamedTempFile;

use crate::{KeyHash, Progress, Version, Versions};

/// A run is sorted in memory.
const RUN_ENTRIES_MAX: usize = 1 << 18;

/// The second half of the hash, the row, and the version's four numbers.
const ENTRY_NUMBERS: usize = 6;
const ENTRY_BYTES: usize = 8 * ENTRY_NUMBERS;

const PARTITION_ENDING: &str = ".partition";

/// The index files of one table.
#[derive(Clone)]
pub struct Index {
    directory: PathBuf,
}

struct Entry {
    key: KeyHash,
    row: u32,
    version: Version,
}

fn first_half(key: KeyHash) -> u64 {
    (key >> 64) as u64
}

impl Index {
    pub fn open(directory: PathBuf) -> Result<Self> {
        fs::create_dir_all(&directory).with_context(|| format!("cannot create {}", directory.display()))?;
        Ok(Self { directory })
    }

    /// `segment` is a path in the log, here and below.
    fn file(&self, segment: &str, ending: &str) -> PathBuf {
        self.directory.join(format!("{}{ending}", file_name(segment)))
    }

    pub fn has(&self, segment: &str) -> bool {
        self.file(segment, "").exists()
    }

    /// Removes what it has of any other segments.
    pub fn keep_only<'a>(&self, segments: impl Iterator<Item = &'a str>) -> Result<()> {
        let names: BTreeSet<_> = segments.map(file_name).collect();
        for entry in fs::read_dir(&self.directory)? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if !names.contains(name.trim_end_matches(PARTITION_ENDING)) {
                fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    /// Takes in a file of rows, of deleted keys or of position deletes, of which `copy` is a local one.
    pub fn add(&self, segment: &str, copy: &Path, versions: &Versions, progress: Progress) -> Result<()> {
        match FileKind::of(segment) {
            FileKind::PositionDeletes => self.add_positions(segment, &read_position_deletes(copy)?),
            kind => {
                let partition = FilePartition::of(copy)?;
                self.write(self.file(segment, PARTITION_ENDING), |to| Ok(serde_json::to_writer(to, &partition)?))?;
                self.write(self.file(segment, ""), |to| write_runs(to, copy, kind, versions, progress))
            }
        }
    }

    pub fn add_positions(&self, segment: &str, positions: &RoaringBitmap) -> Result<()> {
        self.write(self.file(segment, ""), |to| Ok(positions.serialize_into(to)?))
    }

    /// A file appears whole or not at all. It is not synced, since a worker that starts has no index.
    fn write(&self, file: PathBuf, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let unfinished = NamedTempFile::new_in(&self.directory)?;
        let mut output = BufWriter::new(unfinished.as_file());
        fill(&mut output)?;
        output.flush()?;
        drop(output);
        unfinished.persist(file)?;
        Ok(())
    }

    /// Those of a file of position deletes.
    pub fn positions(&self, segment: &str) -> Result<RoaringBitmap> {
        Ok(RoaringBitmap::deserialize_from(BufReader::new(File::open(self.file(segment, ""))?))?)
    }

    pub fn partition(&self, segment: &str) -> Result<FilePartition> {
        Ok(serde_json::from_slice(&fs::read(self.file(segment, PARTITION_ENDING))?)?)
    }

    /// Calls `found` for each row of `segment` that has one of the sorted `keys`, with that key's index.
    pub(crate) fn search(
        &self,
        segment: &str,
        keys: &[KeyHash],
        mut found: impl FnMut(usize, u32, Version),
    ) -> Result<()> {
        let mut input = BufReader::new(File::open(self.file(segment, ""))?);
        let (mut length, mut halves) = ([0; 4], Vec::new());
        loop {
            match input.read_exact(&mut length) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                read => read?,
            }
            halves.resize(8 * u32::from_le_bytes(length) as usize, 0);
            input.read_exact(&mut halves)?;
            search_run(&mut input, halves.as_chunks().0, keys, &mut found)?;
        }
    }
}

/// Walks the run's `halves` and the `keys` together. `input` is at the run's first entry, and is left after its last.
fn search_run(
    input: &mut BufReader<File>,
    halves: &[[u8; 8]],
    keys: &[KeyHash],
    found: &mut impl FnMut(usize, u32, Version),
) -> Result<()> {
    let (mut next_key, mut next_entry, mut bytes) = (0, 0, [0; ENTRY_BYTES]);
    for (at, half) in halves.iter().map(|half| u64::from_le_bytes(*half)).enumerate() {
        while keys.get(next_key).is_some_and(|key| first_half(*key) < half) {
            next_key += 1;
        }
        if keys.get(next_key).is_none_or(|key| first_half(*key) != half) {
            continue;
        }
        input.seek_relative(((at - next_entry) * ENTRY_BYTES) as i64)?;
        input.read_exact(&mut bytes)?;
        next_entry = at + 1;
        let Entry { key, row, version } = Entry::decode(half, &bytes);
        let mut alike = keys[next_key..].iter().take_while(|other| first_half(**other) == half);
        if let Some(further) = alike.position(|other| *other == key) {
            found(next_key + further, row, version);
        }
    }
    Ok(input.seek_relative(((halves.len() - next_entry) * ENTRY_BYTES) as i64)?)
}

fn write_runs(to: &mut dyn Write, copy: &Path, kind: FileKind, versions: &Versions, progress: Progress) -> Result<()> {
    let is_deleted_keys = kind == FileKind::DeletedKeys;
    let columns = if is_deleted_keys { versions.schema.of_deleted_keys() } else { versions.columns() };
    let (mut run, mut rows) = (Vec::new(), 0..);
    for batch in read_segment(copy, &columns, None)? {
        let read = if is_deleted_keys { versions.of_deleted_keys(&batch?)? } else { versions.of_rows(&batch?)? };
        run.extend(read.into_iter().zip(&mut rows).map(|((key, version), row)| Entry { key, row, version }));
        if run.len() >= RUN_ENTRIES_MAX {
            write_run(to, &mut run)?;
        }
        progress()?;
    }
    write_run(to, &mut run)
}

/// Leaves `run` empty.
fn write_run(to: &mut dyn Write, run: &mut Vec<Entry>) -> Result<()> {
    let mut order: Vec<_> = run.iter().map(|entry| first_half(entry.key)).zip(0_u32..).collect();
    order.sort_unstable();
    to.write_all(&(order.len() as u32).to_le_bytes())?;
    for (half, _) in &order {
        to.write_all(&half.to_le_bytes())?;
    }
    for (_, at) in &order {
        to.write_all(run[*at as usize].encode().as_flattened())?;
    }
    run.clear();
    Ok(())
}

impl Entry {
    fn encode(&self) -> [[u8; 8]; ENTRY_NUMBERS] {
        let Version { order, log, offset, timestamp } = self.version;
        let numbers = [self.key as u64, self.row.into(), order as u64, log, offset as u64, timestamp as u64];
        numbers.map(u64::to_le_bytes)
    }

    fn decode(first_half: u64, bytes: &[u8; ENTRY_BYTES]) -> Self {
        let numbers: &[[u8; 8]] = bytes.as_chunks().0;
        let [second_half, row, order, log, offset, timestamp] =
            std::array::from_fn(|at| u64::from_le_bytes(numbers[at]));
        Self {
            key: KeyHash::from(first_half) << 64 | KeyHash::from(second_half),
            row: row as u32,
            version: Version { order: order as i64, log, offset: offset as i64, timestamp: timestamp as i64 },
        }
    }
}
