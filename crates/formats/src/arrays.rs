//! Reads and writes array files: `.npy`, `.npz`, `.mat`, Matrix Market and text tables.

use std::fmt::{Display, Write};
use std::io::Read;
use std::path::Path;

use ceilnet_array::{Array, format_shape, with_values};
use ceilnet_compute::parallel_map;

use crate::error::with_path;
use crate::files::lowercase_extension;
use crate::lines::LineReader;
use crate::source::{Format, Source};
use crate::table::{CELLS_PER_BLOCK, NS_PER_CELL, parse_labelled_table, parse_patterns};
use crate::unsupported::explain_parse_error;
use crate::{
    CooMatrix, Error, Expected, Fault, LabelledArray, Result, archives, mat, matrix_market, npy,
    split_archive_path, write_file,
};

/// The maximum size of an array's values, in bytes.
pub const MAX_ARRAY_BYTES: u64 = 1 << 33;
/// The maximum size of a table or an LP file, in bytes.
pub const MAX_TABLE_BYTES: u64 = 1 << 31;

/// An array in the form in which its file stores it.
#[derive(Clone, Debug)]
pub enum StoredArray {
    /// Every value, with any labels.
    Dense(LabelledArray),
    /// A sparse `.mat` variable, or a Matrix Market file with the coordinate layout.
    Sparse(CooMatrix),
}

impl From<Array<'static>> for StoredArray {
    fn from(array: Array<'static>) -> Self {
        Self::Dense(array.into())
    }
}

impl StoredArray {
    /// Returns the dense form.
    ///
    /// # Errors
    /// As for [`CooMatrix::to_array`].
    pub fn into_dense(self) -> Result<LabelledArray> {
        match self {
            Self::Dense(array) => Ok(array),
            Self::Sparse(matrix) => Ok(matrix.to_array()?.into()),
        }
    }
}

/// What a file declares about its array before the values.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayHeader {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// Whether the array is read as [`StoredArray::Sparse`].
    pub is_sparse: bool,
}

/// Reads an `.npy`, `.npz`, `.mat` or Matrix Market file, detected by its content. Other text is
/// parsed by [`parse_table`](crate::parse_table), with `expected` and `header`. The path
/// `file.npz:name` or `file.mat:name` selects one array.
///
/// # Errors
/// If the file is unreadable, malformed, too large, ambiguous or in an unsupported format.
pub fn read_array(
    path: &Path,
    expected: Expected,
    header: Option<bool>,
) -> Result<Array<'static>, Error> {
    let stored = read_stored_array(path, expected, header)?;
    with_path(path, || Ok(stored.into_dense()?.array))
}

/// A [`read_array`] that keeps a sparse matrix sparse, and returns a table's labels.
///
/// # Errors
/// As for [`read_array`].
pub fn read_stored_array(
    path: &Path,
    expected: Expected,
    header: Option<bool>,
) -> Result<StoredArray, Error> {
    with_path(path, || {
        decode_file(path, |reader, size| Ok(npy::read(reader, size)?.into()), Ok)?
            .or_parse(path, |text| {
                parse_labelled_table(text, expected, header).map(StoredArray::Dense)
            })
    })
}

/// A [`read_array`] whose result has one pattern per index of the first axis.
///
/// In text, a single column is one pattern, and so is each grid of digits or of two characters. If
/// `shape` is given, the values are reshaped into patterns of that shape, whatever their layout.
///
/// # Errors
/// As for [`read_array`], or if the number of values is not a multiple of the size of `shape`.
pub fn read_patterns(
    path: &Path,
    expected: Expected,
    header: Option<bool>,
    shape: Option<&[usize]>,
) -> Result<Array<'static>, Error> {
    with_path(path, || {
        let array = read_content(path, npy::read, Ok)?
            .or_parse(path, |text| parse_patterns(text, expected, header, shape.is_some()))?;
        let Some(shape) = shape else { return Ok(array) };
        let values = array.values().len();
        let count = shape.iter().fold(values, |count, &length| count / length.max(1));
        Array::new(&[&[count], shape].concat(), array.into_values())
            .map_err(|_| Fault::Indivisible { values, shape: format_shape(shape) })
    })
}

/// Reads the header of an `.npy`, `.npz`, `.mat` or Matrix Market file, but not its values, so that
/// callers can apply their own size limits. Returns `None` for a table, a pipe or an invalid file.
pub fn read_array_header(path: &Path) -> Option<ArrayHeader> {
    let source = split_archive_path(path).0.is_file().then(|| Source::open(path).ok())??;
    let name = source.array_name;
    match source.format {
        Format::Npy => npy::read_array_header(&mut source.into_reader()),
        Format::Npz => archives::read_npz_member(source.into_file().ok()?, name, |reader, _| {
            npy::read_array_header(reader)
        }),
        Format::Mat(version) => mat::read_header(source.into_file().ok()?, version, name),
        Format::MatrixMarket => {
            matrix_market::parse_array_header(&mut LineReader::new(source.into_reader()))
        }
        Format::Text => return None,
    }
    .ok()
}

/// Returns the shape of [`read_array_header`].
pub fn read_header_shape(path: &Path) -> Option<Vec<usize>> {
    read_array_header(path).map(|header| header.shape)
}

/// A file's content: a decoded binary array, or text that is yet to be parsed.
pub(crate) enum Content<T> {
    Array(T),
    Text(Vec<u8>),
}

impl<T> Content<T> {
    fn or_parse(self, path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        match self {
            Self::Array(array) => Ok(array),
            Self::Text(text) => parse(&text).map_err(|cause| explain_parse_error(path, cause)),
        }
    }
}

/// Decodes a NumPy array with `from_npy`, and converts any other array with `from_array`.
pub(crate) fn read_content<T>(
    path: &Path,
    from_npy: fn(&mut dyn Read, u64) -> Result<T>,
    from_array: fn(Array<'static>) -> Result<T>,
) -> Result<Content<T>> {
    decode_file(path, from_npy, |stored| from_array(stored.into_dense()?.array))
}

/// `from_npy` receives the bytes of an `.npy` array, and an upper bound on their number.
fn decode_file<T>(
    path: &Path,
    from_npy: fn(&mut dyn Read, u64) -> Result<T>,
    from_stored: impl FnOnce(StoredArray) -> Result<T>,
) -> Result<Content<T>> {
    let source = Source::open(path)?;
    let (name, size) = (source.array_name, source.query_size()?);
    match source.format {
        Format::Npy => from_npy(&mut source.into_reader(), size),
        Format::Npz => archives::read_npz_member(source.into_file()?, name, from_npy)
            .map_err(|cause| explain_parse_error(path, cause)),
        Format::Mat(version) => from_stored(mat::read(source.into_file()?, version, name)?),
        Format::MatrixMarket => {
            let matrix = matrix_market::parse_matrix(&mut LineReader::new(source.into_reader()))?;
            from_stored(match matrix.is_dense {
                true => matrix.to_array()?.into(),
                false => StoredArray::Sparse(matrix),
            })
        }
        Format::Text => return source.into_text().map(Content::Text),
    }
    .map(Content::Array)
}

/// Returns whether [`write_array`] supports the extension of `path`.
pub fn is_array_path(path: &Path) -> bool {
    lowercase_extension(path) == "npy" || table_separator(path).is_some()
}

/// Atomically writes `array` as `.npy`, or as a table (`.csv`, `.tsv`, `.txt`, `.dat`) with one row
/// per index of the first axis. A one-dimensional array is one row.
///
/// # Errors
/// If `path` has another extension, or the file can't be written.
pub fn write_array(path: &Path, array: &Array<'_>) -> Result<(), Error> {
    let bytes = with_path(path, || match table_separator(path) {
        Some(separator) => {
            let width = array.shape().iter().skip(usize::from(array.shape().len() > 1)).product();
            Ok(with_values!(array.values(), values => format_table(values, width, separator))
                .into_bytes())
        }
        None if is_array_path(path) => Ok(npy::encode(array)?),
        None => Err(Fault::Extension(".npy, .csv, .tsv, .txt and .dat")),
    })?;
    write_file(path, &bytes)
}

fn table_separator(path: &Path) -> Option<char> {
    match lowercase_extension(path).as_str() {
        "csv" => Some(','),
        "tsv" => Some('\t'),
        "txt" | "dat" => Some(' '),
        _ => None,
    }
}

fn format_table<T: Display + Sync>(values: &[T], width: usize, separator: char) -> String {
    let format_block = |(index, block): (usize, &[T])| {
        let mut text = String::new();
        for (count, value) in (index * CELLS_PER_BLOCK + 1..).zip(block) {
            let _ = write!(text, "{value}");
            text.push(if count.is_multiple_of(width) { '\n' } else { separator });
        }
        text
    };
    let blocks = values.chunks(CELLS_PER_BLOCK).enumerate();
    parallel_map(blocks, values.len().min(CELLS_PER_BLOCK) * NS_PER_CELL, format_block).concat()
}
