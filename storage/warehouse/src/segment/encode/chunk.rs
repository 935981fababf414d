//! The pages of one leaf in one row group.

use std::io::Write;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type as Physical, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, SerializedRowGroupWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::bounds::Bounds;
use super::choice::Choice;
use super::compress::{Content, ZSTD_LEVEL, compress};
use super::dictionary::Dictionary;
use super::leaves::Leaf;
use super::values::Values;
use super::{COMPRESSION_GUESS, hybrid};

/// A page ends with the batch that brings it to one of these. The first is the window of zstd at that level.
const PAGE_BYTES: usize = 512 << 10;
const PAGE_ENTRIES: usize = 32 << 10;

/// Once a dictionary has this size, the rest of its chunk is plain.
const DICTIONARY_BYTES: usize = 1 << 20;

pub struct Chunk {
    leaf: ColumnDescPtr,
    /// None once values are plain.
    dictionary: Option<Dictionary>,
    open: OpenPage,
    pages: Vec<CompressedPage>,
    compressed_bytes: usize,
    bounds: Bounds,
    counts: Counts,
}

#[derive(Default)]
struct OpenPage {
    repetitions: Vec<u8>,
    definitions: Vec<u8>,
    indexes: Vec<u32>,
    plain: Vec<u8>,
    plain_values: usize,
}

#[derive(Default)]
struct Counts {
    rows: usize,
    entries: usize,
    values: usize,
    varying_bytes: usize,
}

impl Chunk {
    pub fn new(leaf: &ColumnDescPtr, choice: Choice) -> Self {
        Self {
            leaf: leaf.clone(),
            dictionary: match choice {
                Choice::Plain => None,
                Choice::Dictionary { values } => Some(Dictionary::with_capacity(values)),
            },
            open: OpenPage::default(),
            pages: Vec::new(),
            compressed_bytes: 0,
            bounds: Bounds::new(leaf),
            counts: Counts::default(),
        }
    }

    pub fn write(&mut self, leaf: &Leaf) -> Result<()> {
        let values = Values::of(&leaf.values, &self.leaf)?;
        self.counts.rows += leaf.rows;
        self.counts.entries += leaf.definitions.len();
        self.counts.values += leaf.values.len();
        self.counts.varying_bytes += values.varying_bytes();
        self.open.repetitions.extend_from_slice(&leaf.repetitions);
        self.open.definitions.extend_from_slice(&leaf.definitions);
        match &mut self.dictionary {
            Some(dictionary) => dictionary.add(&values, &mut self.open.indexes),
            None => {
                self.bounds.include(&values);
                values.put_plain(&mut self.open.plain, self.open.plain_values);
                self.open.plain_values += leaf.values.len();
            }
        }
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.page_bytes() >= DICTIONARY_BYTES) {
            self.end_page()?;
            self.end_dictionary()?;
        } else if self.open.plain.len() >= PAGE_BYTES || self.open.definitions.len() >= PAGE_ENTRIES {
            self.end_page()?;
        }
        Ok(())
    }

    pub fn memory(&self) -> usize {
        let OpenPage { repetitions, definitions, indexes, plain, .. } = &self.open;
        let open = repetitions.capacity() + definitions.capacity() + indexes.capacity() * size_of::<u32>();
        open + plain.capacity() + self.dictionary.as_ref().map_or(0, Dictionary::memory) + self.compressed_bytes
    }

    /// About what it will add to the file.
    pub fn bytes(&self) -> usize {
        let dictionary = self.dictionary.as_ref().map_or(0, Dictionary::page_bytes);
        self.compressed_bytes + (self.open.plain.len() + self.open.indexes.len() + dictionary) / COMPRESSION_GUESS
    }

    /// How many values its dictionary has, while it has one.
    pub fn distinct_values(&self) -> Option<usize> {
        self.dictionary.as_ref().map(Dictionary::len)
    }

    fn end_page(&mut self) -> Result<()> {
        let OpenPage { repetitions, definitions, indexes, plain, plain_values } = &mut self.open;
        if definitions.is_empty() {
            return Ok(());
        }
        let mut body = Vec::with_capacity(plain.len() + 2 * indexes.len() + definitions.len() / 4);
        put_levels(repetitions, self.leaf.max_rep_level(), &mut body);
        put_levels(definitions, self.leaf.max_def_level(), &mut body);
        if let Some(dictionary) = &self.dictionary {
            let width = hybrid::width_of(dictionary.len().saturating_sub(1));
            body.push(width as u8);
            hybrid::encode(indexes, width, &mut body);
        } else {
            body.extend_from_slice(plain);
        }
        let (num_values, content) =
            (definitions.len() as u32, content_of(&self.leaf, plain, std::mem::take(plain_values)));
        [repetitions, definitions, plain].into_iter().for_each(Vec::clear);
        indexes.clear();
        let page = Page::DataPage {
            buf: self.compress(&body, content)?,
            num_values,
            encoding: if self.dictionary.is_some() { Encoding::RLE_DICTIONARY } else { Encoding::PLAIN },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages.push(CompressedPage::new(page, body.len()));
        Ok(())
    }

    /// The bounds look at each of its values just this once.
    fn end_dictionary(&mut self) -> Result<()> {
        let Some(dictionary) = self.dictionary.take() else { return Ok(()) };
        let (num_values, values, mut body) = (dictionary.len() as u32, dictionary.into_values(), Vec::new());
        self.bounds.include(&values);
        values.put_plain(&mut body, 0);
        let buf = self.compress(&body, content_of(&self.leaf, &body, num_values as usize))?;
        let page = Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        self.pages.insert(0, CompressedPage::new(page, body.len()));
        self.open.indexes = Vec::new();
        Ok(())
    }

    fn compress(&mut self, body: &[u8], content: Content) -> Result<Bytes> {
        let compressed = compress(body, content)?;
        self.compressed_bytes += compressed.len();
        Ok(compressed)
    }

    pub fn append_to<W: Write + Send>(mut self, group: &mut SerializedRowGroupWriter<W>) -> Result<()> {
        self.end_page()?;
        self.end_dictionary()?;
        let Self { leaf, pages, bounds, counts, .. } = self;
        let kinds = count_kinds(&pages);
        let has_dictionary =
            matches!(pages.first().map(CompressedPage::compressed_page), Some(Page::DictionaryPage { .. }));
        let mut output = TrackedWrite::new(Vec::with_capacity(self.compressed_bytes + 32 * pages.len()));
        let mut writer = SerializedPageWriter::new(&mut output);
        let written = pages.into_iter().map(|page| writer.write_page(page)).collect::<Result<Vec<_>>>()?;
        let bytes = Bytes::from(output.into_inner()?);
        let is_varying = leaf.physical_type() == Physical::BYTE_ARRAY;
        let metadata = ColumnChunkMetaData::builder(leaf.clone())
            .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
            .set_encodings(kinds.iter().map(|kind| kind.encoding).chain([Encoding::RLE]).collect())
            .set_page_encoding_stats(kinds)
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(written.iter().map(|page| page.uncompressed_size as i64).sum())
            .set_num_values(counts.entries as i64)
            .set_dictionary_page_offset(has_dictionary.then_some(0))
            .set_data_page_offset(written.get(usize::from(has_dictionary)).map_or(0, |page| page.offset as i64))
            .set_unencoded_byte_array_data_bytes(is_varying.then_some(counts.varying_bytes as i64))
            .set_statistics(bounds.into_statistics(&leaf, (counts.entries - counts.values) as u64))
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: counts.rows as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        group.append_column(&bytes, closed)
    }
}

/// Of a page that ends with this many plain values.
fn content_of(leaf: &ColumnDescPtr, plain: &[u8], values: usize) -> Content {
    match (leaf.physical_type(), plain.first_chunk()) {
        (Physical::INT64, Some(_)) => Content::Longs,
        (Physical::BYTE_ARRAY, Some(length)) if leaf.logical_type_ref().is_some() => {
            let stride = length.len() + u32::from_le_bytes(*length) as usize;
            Content::Text { stride: (stride * values == plain.len()).then_some(stride) }
        }
        (Physical::BYTE_ARRAY, _) => Content::Binary,
        _ => Content::Other,
    }
}

/// After their length. A page leaves them out where all have to be zero.
fn put_levels(levels: &[u8], greatest: i16, body: &mut Vec<u8>) {
    if greatest > 0 {
        let mut encoded = Vec::new();
        hybrid::encode(levels, hybrid::width_of(greatest as usize), &mut encoded);
        body.extend_from_slice(&(encoded.len() as u32).to_le_bytes());
        body.append(&mut encoded);
    }
}

/// From these a reader learns whether the dictionary has every value of the chunk.
fn count_kinds(pages: &[CompressedPage]) -> Vec<PageEncodingStats> {
    let kind = |page: &CompressedPage| (page.page_type(), page.encoding());
    let count = |alike: &[CompressedPage]| {
        let (page_type, encoding) = kind(&alike[0]);
        PageEncodingStats { page_type, encoding, count: alike.len() as i32 }
    };
    pages.chunk_by(|one, other| kind(one) == kind(other)).map(count).collect()
}
