//! Streams a file of JSON lines, however it was saved: gzipped or not, with a byte order mark, CRLF or blank lines.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Split, stdin};
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
pub use stoplog_audit::Line;

use crate::input::spec_file::{STDIN, place};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const BUFFER_BYTES: usize = 256 << 10;

type Bytes = Box<dyn Read + Send>;

pub struct Lines {
    place: String,
    number: u64,
    lines: Split<BufReader<Bytes>>,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> Result<Bytes> {
            let mut raw =
                BufReader::<Bytes>::new(if path == STDIN { Box::new(stdin()) } else { Box::new(File::open(path)?) });
            let gzipped = raw.fill_buf()?.starts_with(GZIP_MAGIC);
            let plain: Bytes = if gzipped { Box::new(MultiGzDecoder::new(raw)) } else { Box::new(raw) };
            Ok(Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(plain)))
        };
        let text = open().with_context(|| format!("cannot read {}", place(path)))?;
        Ok(Self { place: place(path), number: 0, lines: BufReader::with_capacity(BUFFER_BYTES, text).split(b'\n') })
    }
}

impl Iterator for Lines {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        loop {
            self.number += 1;
            let read =
                self.lines.next()?.with_context(|| format!("cannot read line {} of {}", self.number, self.place));
            match read {
                Ok(text) if text.trim_ascii().is_empty() => {}
                Ok(mut text) => {
                    text.truncate(text.trim_ascii_end().len());
                    return Some(Ok(Line { number: self.number, text }));
                }
                Err(error) => return Some(Err(error)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_lines() {
        let windows = "\u{feff}{\"é\":1}\r\n \r\n{}\r\n";
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(windows.as_bytes()).unwrap();
        let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for saved in ["{\"é\":1}\n\n{}".into(), windows.into(), gzip.finish().unwrap(), utf16] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, saved).unwrap();
            let lines = Lines::open(file.path()).unwrap().map(Result::unwrap).map(|line| (line.number, line.text));
            assert_eq!(lines.collect::<Vec<_>>(), [(1, "{\"é\":1}".into()), (3, "{}".into())]);
        }
    }
}
