use std::path::{Path, PathBuf};

use ceilnet_array::ShapeError;
use ceilnet_compute::Cancelled;

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

const SUPPORTED_FORMATS: &str = "Arrays are read from .npy, .npz, .mat and Matrix Market files, and \
    from text tables such as CSV. Where images are accepted, they are read from PNG, JPEG, PNM, BMP, \
    TIFF, GIF and WebP files that have the extension of their format";

/// A failure to read or write a file.
#[derive(Debug, thiserror::Error)]
#[error("{}: {kind}", path.display())]
pub struct Error {
    /// The path of the file.
    pub path: PathBuf,
    /// What failed.
    pub kind: Fault,
}

/// The kind of an [`Error`]. Functions that work on bytes, and so have no path, return it directly.
/// Lines and columns are numbered from 1.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages document the variants")]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    /// The value that was to be written has no representation in its file format.
    #[error(transparent)]
    Encode(Box<dyn std::error::Error + Send + Sync>),
    #[error("it has {found} {unit}: the limit is {limit}")]
    TooLarge { found: u128, limit: u64, unit: &'static str },
    #[error(transparent)]
    Shape(#[from] ShapeError),
    #[error("it has no rows of numbers. {SUPPORTED_FORMATS}")]
    NoNumbers,
    #[error("it isn't UTF-8 text, and its format is not supported. {SUPPORTED_FORMATS}")]
    NotText,
    #[error("the {0} format is not supported here. {SUPPORTED_FORMATS}")]
    UnsupportedFormat(String),
    #[error(
        "{cause}. It was read as a table, because the {format} format is not supported. {SUPPORTED_FORMATS}"
    )]
    NotATable { format: String, cause: Box<Self> },
    #[error("Octave's text format is read only if it has a single real matrix: use save -v7")]
    OctaveText,
    #[error(
        "its labels are in another order than the neurons' labels, and can't be aligned because {0:?} is missing or repeated"
    )]
    UnmatchedLabel(String),
    #[error(
        "the integer {value} in row {row}, column {column} is too large to be read exactly: save the array as .npy"
    )]
    InexactInteger { row: usize, column: usize, value: f64 },
    #[error("line {line}, column {column}: {cell:?} is not a number")]
    NotANumber { line: usize, column: usize, cell: String },
    #[error("line {line} has {found} values, but line {other} has {expected}")]
    Ragged { line: usize, found: usize, other: usize, expected: usize },
    #[error("line {line}, column {column} is empty: fill it in, or remove the row")]
    EmptyCell { line: usize, column: usize },
    #[error("line {line} ({text}) {reason}")]
    InvalidLine { line: usize, text: String, reason: String },
    #[error("line {line} declares {declared} {unit}, but the file holds {found}")]
    CountMismatch { line: usize, declared: usize, found: usize, unit: &'static str },
    #[error("it may hold a pattern in each row, or grids of {0} x {1}")]
    AmbiguousGrids(usize, usize),
    #[error("its {values} values don't divide into patterns of shape {shape}")]
    Indivisible { values: usize, shape: String },
    #[error("neither {0:?} nor {1:?} is a known background character: write that as . or 0")]
    AmbiguousSymbols(char, char),
    #[error("line {line} ({text}) may be a header or data")]
    AmbiguousHeader { line: usize, text: String },
    #[error("its first column counts up from 0 or 1, so it may be row numbers or data")]
    AmbiguousIndex,
    #[error(
        "the comma in {0:?} may mark decimals or thousands: save the table with decimal points and no thousands separators"
    )]
    AmbiguousComma(String),
    #[error(
        "{0:?} could be one number with a decimal comma, or two numbers: write decimal points, or remove the quoted title"
    )]
    AmbiguousColumns(String),
    #[error("it isn't a readable .npy array: {0}")]
    Npy(String),
    #[error("its dtype is {0}: only booleans, and integers and floats of up to 64 bits, are read")]
    Dtype(String),
    #[error("the image is corrupt or has an unknown format: {0}")]
    Image(String),
    #[error("it isn't a readable {0}: {1}")]
    Archive(&'static str, String),
    #[error("it contains the arrays [{0}]: select one by appending :NAME to the path")]
    AmbiguousArray(String),
    #[error("it has no array named {name:?}: its arrays are [{names}]")]
    NoArray { name: String, names: String },
    #[error("the array {0:?} can't be selected: the content is not an .npz or a binary .mat file")]
    NotAnArchive(String),
    #[error(
        "the variable {name:?} is {class}: only real numeric and logical arrays, dense or sparse, are read"
    )]
    VariableClass { name: String, class: &'static str },
    #[error("it has {0} frames: save each as an image, or all as a TIFF stack or an .npy array")]
    Frames(usize),
    #[error(
        "it is a stack of {0} slices, and a single image is needed here: only denoise, inpaint and segment take stacks"
    )]
    Stack(usize),
    #[error("this kind of TIFF can't be read: {0}")]
    Tiff(String),
    #[error("its {0} bands are neither gray nor RGB: save the bands to use as an .npy array")]
    Multiband(usize),
    #[error("{format} cannot store {content}: use .{extension}")]
    Unrepresentable { format: String, content: String, extension: &'static str },
    #[error("its name must end in one of {0}")]
    Extension(&'static str),
    #[error("it isn't a ceilnet {kind}, or is damaged: {cause}")]
    Corrupt { kind: &'static str, cause: String },
    #[error("it is a ceilnet {found}, and a {expected} is needed here")]
    OtherKind { found: String, expected: &'static str },
    #[error("the labels can't be used: {0}")]
    NotLabels(String),
    #[error(
        "it has format version {found}, and this ceilnet reads up to version {newest}: upgrade ceilnet"
    )]
    NewerFormat { found: u64, newest: u64 },
}

impl Fault {
    pub(crate) fn check_limit(found: u128, limit: u64, unit: &'static str) -> Result<()> {
        (found <= limit.into()).ok_or(Self::TooLarge { found, limit, unit })
    }
}

/// Runs `work`, and attaches `path` to its error.
///
/// # Errors
/// The error of `work`.
pub fn with_path<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T, Error> {
    work().map_err(|kind| Error { path: path.into(), kind })
}
