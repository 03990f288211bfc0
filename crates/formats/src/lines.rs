//! A streaming reader of text with a few numbers per line. It holds one line at a time, so memory
//! use doesn't depend on the size of the text.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::{Fault, Result};

/// Far longer than any valid line of these formats.
const MAX_LINE_BYTES: usize = 1 << 16;

pub(crate) struct LineReader {
    reader: BufReader<Box<dyn Read>>,
    /// The current line.
    pub(crate) text: String,
    /// Its line number, from 1.
    pub(crate) line_number: usize,
}

impl LineReader {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        Ok(Self::new(File::open(path)?))
    }

    pub(crate) fn new(reader: impl Read + 'static) -> Self {
        let mut decoder = DecodeReaderBytesBuilder::new();
        let decoded = decoder.encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(reader);
        Self { reader: BufReader::new(Box::new(decoded)), text: String::new(), line_number: 0 }
    }

    /// Advances to the next non-blank line. Returns false at the end of the file.
    pub(crate) fn advance(&mut self) -> Result<bool> {
        while self.read_line()? {
            if self.fields().next().is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Reads one line, which may end in LF, CR or CRLF.
    fn read_line(&mut self) -> Result<bool> {
        self.line_number += 1;
        let (mut line, mut end) = (std::mem::take(&mut self.text).into_bytes(), None);
        line.clear();
        while end.is_none() && line.len() < MAX_LINE_BYTES {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() {
                break;
            }
            let length = buffer.iter().take_while(|byte| !matches!(byte, b'\n' | b'\r')).count();
            line.extend_from_slice(&buffer[..length]);
            end = buffer.get(length).copied();
            self.reader.consume(length + usize::from(end.is_some()));
        }
        if end == Some(b'\r') && self.reader.fill_buf()?.starts_with(b"\n") {
            self.reader.consume(1);
        }
        let length = line.len();
        self.text = String::from_utf8(line).unwrap_or_default();
        if length >= MAX_LINE_BYTES {
            Err(self.line_error(format!("is too long: the limit is {MAX_LINE_BYTES} bytes")))
        } else {
            Ok(length > 0 || end.is_some())
        }
    }

    /// An [`advance`](Self::advance) that also skips comments.
    pub(crate) fn advance_to_data(&mut self) -> Result<bool> {
        while self.advance()? {
            if !self.fields().next().is_some_and(|first| first.starts_with(['%', '#'])) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        // Comparing bytes is faster than `str::split`, which decodes characters.
        let is_separator = |byte: u8| matches!(byte, b' ' | b'\t' | b',' | b';' | b'"');
        let mut remainder = self.text.as_str();
        std::iter::from_fn(move || {
            let text = &remainder[remainder.bytes().position(|byte| !is_separator(byte))?..];
            let field;
            (field, remainder) =
                text.split_at(text.bytes().position(is_separator).unwrap_or(text.len()));
            Some(field)
        })
    }

    /// Returns the fields of the line if there are exactly `N`. `expected` describes them in the
    /// error.
    pub(crate) fn split_exactly<const N: usize>(&self, expected: &str) -> Result<[&str; N]> {
        let mut fields = self.fields();
        let first: [&str; N] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        let is_complete = !first.contains(&"") && fields.next().is_none();
        is_complete.ok_or_else(|| self.line_error(format!("must hold {expected}")))?;
        Ok(first)
    }

    pub(crate) fn parse<T: FromStr>(&self, field: &str, expected: &str) -> Result<T> {
        field.parse().map_err(|_| self.line_error(format!("has {field:?}: expected {expected}")))
    }

    pub(crate) fn parse_finite(&self, field: &str) -> Result<f64> {
        let value: f64 = self.parse(field, "a number")?;
        if value.is_finite() {
            Ok(value)
        } else {
            Err(self.line_error("has a number that isn't finite"))
        }
    }

    /// Parses a one-based index in `1..=count`, and returns it zero-based.
    pub(crate) fn parse_index(&self, field: &str, index_name: &str, count: usize) -> Result<u32> {
        let index: f64 = self.parse(field, "an integer")?;
        if (1.0..=count as f64).contains(&index) && index.fract() == 0.0 {
            return Ok(index as u32 - 1);
        }
        Err(self.line_error(format!(
            "has {index_name} {field}: it must be an integer from 1 to {count}"
        )))
    }

    pub(crate) fn line_error(&self, reason: impl Into<String>) -> Fault {
        let text = crate::table::truncate_for_message(self.text.trim());
        Fault::InvalidLine { line: self.line_number, text, reason: reason.into() }
    }
}
