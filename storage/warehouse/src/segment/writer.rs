//! Sorts rows into one file for each table partition, within a memory budget.
//!
//! A batch that lies in one partition goes straight to that partition's file. Any other is held until enough
//! rows have come to be worth sorting. Only a few busy partitions have an open file. The rows of the rest
//! are spilled, and become files one after another at the end.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_select::interleave::interleave_record_batch;
use stoplog_model::schema::{Layout, Schema};

use super::LocalSegment;
use super::file::{SegmentFile, Shape};
use super::partition::{PartitionValues, Partitioner, Value};
use super::spill::{Chunk, Spill};
use crate::error::{Cause, Error};

const OPEN_FILES_MAX: usize = 16;

/// With less than this each, open files would end their row groups too early to compress well.
const OPEN_FILE_MEMORY_MIN: usize = 8 << 20;

/// Held rows are sorted once the average partition has this many, and are copied this many at a time.
const SORTED_ROWS: usize = 4_096;

#[derive(Clone, Copy, Debug)]
pub struct WriterLimits {
    /// For everything that the writer holds, beyond the batch that it is being given.
    pub memory: usize,
    /// A file that has reached about this size is finished, and its partition starts another.
    pub target_file_size: u64,
}

/// How [`WriterLimits::memory`] is shared out. What is left covers the page that is being compressed.
struct Budget {
    row_groups: usize,
    footers: usize,
    held: usize,
    /// One copy of a partition's rows, on its way to a file or the spill.
    copy: usize,
    open_files: usize,
}

impl Budget {
    fn new(memory: usize, partitioned: bool) -> Self {
        Self {
            row_groups: memory / 8 * if partitioned { 4 } else { 5 },
            footers: memory / if partitioned { 8 } else { 4 },
            held: memory / 4,
            copy: memory / 32,
            open_files: (memory / 2 / OPEN_FILE_MEMORY_MIN).clamp(1, OPEN_FILES_MAX),
        }
    }
}

/// One table partition's rows. Those in its file come before the spilled ones, and those before the held.
struct Part {
    values: PartitionValues,
    file: Option<Box<SegmentFile>>,
    spilled: Option<Chunk>,
    /// Each is a held batch and a row in it.
    held: Vec<(u32, u32)>,
}

#[derive(Default)]
struct Held {
    batches: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

/// Writes a block's rows. After an error it is of no more use, and its files are the caller's to remove.
pub struct SegmentWriter {
    directory: PathBuf,
    stem: String,
    shape: Arc<Shape>,
    partitioner: Partitioner,
    budget: Budget,
    target_file_size: u64,
    parts: Vec<Part>,
    part_of: HashMap<Vec<Value>, usize, BuildHasherDefault<DefaultHasher>>,
    /// The parts that have a file.
    open: Vec<usize>,
    held: Held,
    spill: Option<Spill>,
    finished: Vec<LocalSegment>,
}

impl SegmentWriter {
    /// Writes files named `<stem>-<n>.parquet` into the existing `directory`, and does not sync them.
    /// Creates nothing until the first write.
    pub fn new(
        directory: &Path,
        stem: &str,
        schema: &Schema,
        layout: &Layout,
        limits: WriterLimits,
    ) -> Result<Self, Error> {
        let failed = |cause| Error::new("write segments in", directory.display(), cause);
        let partitioner = Partitioner::new(schema, layout).map_err(failed)?;
        Ok(Self {
            directory: directory.into(),
            stem: stem.into(),
            shape: Shape::new(schema).map_err(failed)?,
            budget: Budget::new(limits.memory, partitioner.is_partitioned()),
            partitioner,
            target_file_size: limits.target_file_size,
            parts: Vec::new(),
            part_of: HashMap::default(),
            open: Vec::new(),
            held: Held::default(),
            spill: None,
            finished: Vec::new(),
        })
    }

    /// Takes a batch of the writer's schema. Within a table partition, rows keep their order.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<(), Error> {
        self.route(batch).map_err(|cause| Error::new("write segments in", self.directory.display(), cause))
    }

    /// The files that it would give if it were finished now. A partition's spilled rows count as one.
    pub fn files(&self) -> usize {
        let unfinished = |part: &&Part| part.file.is_some() || part.spilled.is_some() || !part.held.is_empty();
        self.finished.len() + self.parts.iter().filter(unfinished).count()
    }

    /// Bytes on disk and buffered. Held and spilled rows count in full, since they are not compressed.
    pub fn bytes(&self) -> u64 {
        let finished: u64 = self.finished.iter().map(|segment| segment.bytes).sum();
        let open: u64 = self.open_files().map(|(_, file)| file.bytes()).sum();
        finished + open + self.held.bytes as u64 + self.spill.as_ref().map_or(0, Spill::bytes)
    }

    pub fn finish(mut self) -> Result<Vec<LocalSegment>, Error> {
        self.finish_parts().map_err(|cause| Error::new("write segments in", self.directory.display(), cause))?;
        Ok(self.finished)
    }

    fn route(&mut self, batch: &RecordBatch) -> Result<(), Cause> {
        if batch.schema_ref().fields() != self.shape.arrow.fields() {
            return Err("the rows do not have the table's schema".into());
        }
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let mut runs = Vec::new();
        self.partitioner.runs(batch, |rows, values| {
            let part = self.part_of.get(values).copied().unwrap_or_else(|| {
                let described = self.partitioner.describe(values);
                self.parts.push(Part { values: described, file: None, spilled: None, held: Vec::new() });
                self.part_of.insert(values.to_vec(), self.parts.len() - 1);
                self.parts.len() - 1
            });
            runs.push((part, rows));
        })?;
        if let [(part, _)] = runs[..]
            && self.may_have_file(part)
        {
            self.release(part, true)?;
            return self.append(part, batch);
        }
        let index = self.held.batches.len() as u32;
        for (part, rows) in runs {
            self.parts[part].held.extend(rows.map(|row| (index, row as u32)));
        }
        self.held.batches.push(batch.clone());
        self.held.rows += batch.num_rows();
        // A list of rows may have twice the room that it uses.
        self.held.bytes += batch.get_array_memory_size() + batch.num_rows() * 2 * size_of::<(u32, u32)>();
        if self.held.bytes >= self.budget.held || self.held.rows >= SORTED_ROWS * self.parts.len() {
            self.release_all()?;
        }
        Ok(())
    }

    fn may_have_file(&self, part: usize) -> bool {
        self.parts[part].file.is_some() || self.open.len() < self.budget.open_files
    }

    fn open_files(&self) -> impl Iterator<Item = (usize, &SegmentFile)> {
        self.open.iter().filter_map(|part| Some((*part, self.parts[*part].file.as_deref()?)))
    }

    fn release_all(&mut self) -> Result<(), Cause> {
        for part in 0..self.parts.len() {
            let Part { file, held, .. } = &self.parts[part];
            // A few stragglers should not take the file that a busy partition needs.
            let busy = held.len() * 2 * OPEN_FILES_MAX >= self.held.rows;
            self.release(part, file.is_some() || (busy && self.may_have_file(part)))?;
        }
        self.held = Held::default();
        Ok(())
    }

    /// Moves a part's held rows to the spill, or with `to_file`, its spilled and held rows to its file.
    fn release(&mut self, part: usize, to_file: bool) -> Result<(), Cause> {
        if to_file {
            self.unspill(part)?;
        }
        let row_bytes = self.held.bytes / self.held.rows.max(1);
        let rows_at_once = (self.budget.copy / row_bytes.max(1)).clamp(1, SORTED_ROWS);
        for rows in std::mem::take(&mut self.parts[part].held).chunks(rows_at_once) {
            let batch = gather(&self.held.batches, rows)?;
            if to_file {
                self.append(part, &batch)?;
                continue;
            }
            let spill = match &mut self.spill {
                Some(spill) => spill,
                none => none.insert(Spill::create(&self.directory, &self.shape.arrow)?),
            };
            self.parts[part].spilled = Some(spill.append(&batch, self.parts[part].spilled)?);
        }
        Ok(())
    }

    fn unspill(&mut self, part: usize) -> Result<(), Cause> {
        let Some(last) = self.parts[part].spilled.take() else { return Ok(()) };
        let mut spill = self.spill.take().ok_or("the spilled rows are gone")?;
        for run in spill.runs(last, self.budget.copy as u64)? {
            let chunks = run.into_iter().map(|chunk| spill.read(chunk)).collect::<Result<Vec<_>, _>>()?;
            let rows_of =
                |(index, chunk): (u32, &RecordBatch)| (0..chunk.num_rows() as u32).map(move |row| (index, row));
            // Even a lone chunk is copied, or its smallest column would keep all of it in memory.
            self.append(part, &gather(&chunks, &(0..).zip(&chunks).flat_map(rows_of).collect::<Vec<_>>())?)?;
        }
        self.spill = Some(spill);
        Ok(())
    }

    fn append(&mut self, part: usize, batch: &RecordBatch) -> Result<(), Cause> {
        let Part { file, values, .. } = &mut self.parts[part];
        let file = match file {
            Some(file) => file,
            none => {
                let name = format!("{}-{}.parquet", self.stem, self.finished.len() + self.open.len());
                self.open.push(part);
                none.insert(Box::new(SegmentFile::create(self.directory.join(name), &self.shape, values.clone())?))
            }
        };
        file.write(batch, self.budget.row_groups)?;
        if file.bytes() >= self.target_file_size || file.footer_memory() * self.open.len() > self.budget.footers {
            self.close(part)?;
        }
        while self.open_files().map(|(_, file)| file.memory()).sum::<usize>() > self.budget.row_groups {
            let largest = self.open_files().max_by_key(|(_, file)| file.memory()).map(|(part, _)| part);
            if let Some(file) = largest.and_then(|part| self.parts[part].file.as_mut()) {
                file.end_row_group()?;
            }
        }
        Ok(())
    }

    fn close(&mut self, part: usize) -> Result<(), Error> {
        if let Some(file) = self.parts[part].file.take() {
            self.open.retain(|open| *open != part);
            self.finished.push(file.finish()?);
        }
        Ok(())
    }

    fn finish_parts(&mut self) -> Result<(), Cause> {
        // Open files go first, which leaves the whole budget to each of the others.
        for part in self.open.clone().into_iter().chain(0..self.parts.len()) {
            self.release(part, true)?;
            self.close(part)?;
        }
        Ok(())
    }
}

/// Copies `rows`, which are in the order of their batches, into one batch.
fn gather(batches: &[RecordBatch], rows: &[(u32, u32)]) -> Result<RecordBatch, Cause> {
    // Arrow does work for every batch that it is given, so it gets only those with a row to give.
    let mut sources = Vec::new();
    let mut places = Vec::with_capacity(rows.len());
    for run in rows.chunk_by(|one, other| one.0 == other.0) {
        places.extend(run.iter().map(|(_, row)| (sources.len(), *row as usize)));
        sources.push(&batches[run[0].0 as usize]);
    }
    Ok(interleave_record_batch(&sources, &places)?)
}
