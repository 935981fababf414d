//! Finds the rows of some keys, without reading the table.
//!
//! Each of the table's files has an index file of its own, and neither ever changes. So no index file can be stale: a
//! resolver makes those that it lacks, and uses only those of the files that the log gives it. Which of a file's rows are
//! deleted is kept in the same way, by the name of their file of position deletes.
//!
//! An index file has a tag and an entry for each row, in the rows' order, in pages. A page has its length, then its tags,
//! and then its entries. A search reads every tag, and an entry only where a tag matches.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use roaring::RoaringBitmap;
use stoplog_model::segment::{FileKind, file_name};
use stoplog_warehouse::{FilePartition, read_position_deletes, read_segment};
use tempfile::NamedTempFile;

use crate::sought::{Sought, Tag, tag_of};
use crate::{KeyHash, Progress, Version, Versions};

/// A page ends with the batch that brings it to this many rows.
const PAGE_ROWS: usize = 1 << 16;

const LENGTH_BYTES: usize = size_of::<u32>();
const TAG_BYTES: usize = size_of::<Tag>();

/// The two halves of the hash, and the version's four numbers.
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
    version: Version,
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

    /// Removes the index files of all segments but these.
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

    /// Indexes a file of rows, of deleted keys or of position deletes. `copy` is a local copy of it.
    pub fn add(&self, segment: &str, copy: &Path, versions: &Versions, progress: Progress) -> Result<()> {
        match FileKind::of(segment) {
            FileKind::PositionDeletes => self.add_positions(segment, &read_position_deletes(copy)?),
            kind => {
                let partition = FilePartition::of(copy)?;
                self.write(self.file(segment, PARTITION_ENDING), |to| Ok(serde_json::to_writer(to, &partition)?))?;
                self.write(self.file(segment, ""), |to| write_pages(to, copy, kind, versions, progress))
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

    /// The positions in a file of position deletes.
    pub fn positions(&self, segment: &str) -> Result<RoaringBitmap> {
        Ok(RoaringBitmap::deserialize_from(BufReader::new(File::open(self.file(segment, ""))?))?)
    }

    pub fn partition(&self, segment: &str) -> Result<FilePartition> {
        Ok(serde_json::from_slice(&fs::read(self.file(segment, PARTITION_ENDING))?)?)
    }

    /// Calls `found` for each row of `segment` that is not `deleted` and has a sought key, with that key's place.
    pub(crate) fn search(
        &self,
        segment: &str,
        sought: &Sought,
        deleted: &RoaringBitmap,
        mut found: impl FnMut(usize, u32, Version),
    ) -> Result<()> {
        let file = File::open(self.file(segment, ""))?;
        let (end, mut tags) = (file.metadata()?.len(), Vec::new());
        let (mut page, mut first_row) = (0, 0);
        while page < end {
            let rows = u32::from_le_bytes(read_at(&file, page)?);
            tags.resize(rows as usize * TAG_BYTES, 0);
            file.read_exact_at(&mut tags, page + LENGTH_BYTES as u64)?;
            let entry_at = |in_page: u32| page + (LENGTH_BYTES + tags.len() + in_page as usize * ENTRY_BYTES) as u64;
            for (tag, in_page) in tags.as_chunks().0.iter().zip(0..rows) {
                let row = first_row + in_page;
                if !sought.has_tag(Tag::from_le_bytes(*tag)) || deleted.contains(row) {
                    continue;
                }
                let Entry { key, version } = Entry::decode(&read_at(&file, entry_at(in_page))?);
                if let Some(place) = sought.find(key) {
                    found(place, row, version);
                }
            }
            (page, first_row) = (entry_at(rows), first_row + rows);
        }
        Ok(())
    }
}

fn read_at<const BYTES: usize>(file: &File, offset: u64) -> Result<[u8; BYTES]> {
    let mut bytes = [0; BYTES];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

fn write_pages(to: &mut dyn Write, copy: &Path, kind: FileKind, versions: &Versions, progress: Progress) -> Result<()> {
    let is_deleted_keys = kind == FileKind::DeletedKeys;
    let columns = if is_deleted_keys { versions.schema.of_deleted_keys() } else { versions.columns() };
    let mut page = Page::default();
    for batch in read_segment(copy, &columns, None)? {
        let read = if is_deleted_keys { versions.of_deleted_keys(&batch?)? } else { versions.of_rows(&batch?)? };
        for (key, version) in read {
            page.tags.push(tag_of(key).to_le_bytes());
            page.entries.push(Entry { key, version }.encode());
        }
        if page.tags.len() >= PAGE_ROWS {
            page.move_to(to)?;
        }
        progress()?;
    }
    page.move_to(to)
}

#[derive(Default)]
struct Page {
    tags: Vec<[u8; TAG_BYTES]>,
    entries: Vec<[[u8; 8]; ENTRY_NUMBERS]>,
}

impl Page {
    fn move_to(&mut self, to: &mut dyn Write) -> Result<()> {
        to.write_all(&(self.tags.len() as u32).to_le_bytes())?;
        to.write_all(self.tags.as_flattened())?;
        to.write_all(self.entries.as_flattened().as_flattened())?;
        self.tags.clear();
        self.entries.clear();
        Ok(())
    }
}

impl Entry {
    fn encode(&self) -> [[u8; 8]; ENTRY_NUMBERS] {
        let Version { order, log, offset, timestamp } = self.version;
        let numbers = [(self.key >> 64) as u64, self.key as u64, order as u64, log, offset as u64, timestamp as u64];
        numbers.map(u64::to_le_bytes)
    }

    fn decode(bytes: &[u8; ENTRY_BYTES]) -> Self {
        let numbers: &[[u8; 8]] = bytes.as_chunks().0;
        let [high, low, order, log, offset, timestamp] = std::array::from_fn(|at| u64::from_le_bytes(numbers[at]));
        Self {
            key: KeyHash::from(high) << 64 | KeyHash::from(low),
            version: Version { order: order as i64, log, offset: offset as i64, timestamp: timestamp as i64 },
        }
    }
}
