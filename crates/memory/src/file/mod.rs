//! The memory file: a [`ceilnet_formats::container`] with a [`MemoryHeader`] and the patterns.

mod entries;

use std::path::{Path, PathBuf};

use ceilnet_array::{Array, Values};
use ceilnet_dynamics::Network;
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_formats::container::{Format, Tensors, write_durably};
use ceilnet_formats::{Error as FileError, Fault, FileLock, with_path};
use ceilnet_matcher::Index;

use crate::error::Error;
use crate::header::MemoryHeader;
use crate::limits::MAX_VALUES;
use crate::memory::Memory;
use crate::rule::Rule;

/// The version of the memory file that is written, and the newest that is read.
pub const FORMAT_VERSION: u64 = 3;

const FORMAT: Format = Format {
    name: "memory",
    version: FORMAT_VERSION,
    // A value takes 2 bytes as a level, and its original up to 16 with alpha.
    max_bytes: 18 * MAX_VALUES as u64 + (1 << 33),
    widened_tensor: Some("patterns"),
};
/// The number of values from which loading the matcher's index is faster than computing it.
const MIN_INDEXED_VALUES: usize = 1 << 22;
/// The index takes 16 bytes per neuron, which would outweigh fewer patterns.
const MIN_INDEXED_PATTERNS: usize = 64;
/// The tensors of that index. Their names must change if the matcher's sketches do.
const INDEX_TENSORS: [&str; 2] = ["index1.totals", "index1.sketches"];

impl Memory {
    /// Reads the memory file at `path`.
    ///
    /// # Errors
    /// If the file is unreadable, truncated, corrupt, or of a version above [`FORMAT_VERSION`].
    pub fn load(path: &Path) -> Result<Self, FileError> {
        with_path(path, || build_memory(FORMAT.load(path)?))
    }

    /// Writes a memory file atomically. An existing file is replaced only if `overwrite` is true.
    ///
    /// # Errors
    /// As for [`to_bytes`](Self::to_bytes), or if writing fails. An existing file is then unchanged.
    pub fn save(&self, path: &Path, overwrite: bool) -> Result<(), FileError> {
        let bytes = with_path(path, || self.to_bytes())?;
        // Wait for any update in progress, which would otherwise overwrite this file afterwards.
        let _lock = (overwrite && path.is_file()).then(|| FileLock::acquire(path)).transpose()?;
        write_durably(path, &bytes, overwrite)
    }

    /// Encodes the memory as the contents of a file. Equal patterns and options give equal bytes.
    ///
    /// # Errors
    /// If the rule is not [built in](Rule::is_builtin), or training fails or is cancelled.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Fault> {
        if !self.rule().is_builtin() {
            return Err(to_encoding_fault(Error::CustomRuleNotSaved(self.rule().to_string())));
        }
        FORMAT.encode(self.header(), build_tensors(self).map_err(to_encoding_fault)?)
    }

    /// Decodes the contents of a memory file.
    ///
    /// # Errors
    /// If `bytes` are truncated, corrupt, or of a version above [`FORMAT_VERSION`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Fault> {
        build_memory(FORMAT.decode(bytes)?)
    }
}

/// An exclusive lock for a read-modify-write of a memory file. Other updates wait until it is dropped.
#[derive(Debug)]
pub struct MemoryLock {
    path: PathBuf,
    _lock: FileLock,
}

impl MemoryLock {
    /// Waits for the lock on `path`, and then loads the memory.
    ///
    /// # Errors
    /// As for [`Memory::load`], or if the wait is cancelled.
    pub fn open(path: &Path) -> Result<(Self, Memory), FileError> {
        with_path(path, || Ok(path.metadata()?))?;
        let lock = Self { path: path.into(), _lock: FileLock::acquire(path)? };
        Ok((lock, Memory::load(path)?))
    }

    /// Replaces the file with `memory`, and releases the lock.
    ///
    /// # Errors
    /// As for [`Memory::save`].
    pub fn save(self, memory: &Memory) -> Result<(), FileError> {
        write_durably(&self.path, &with_path(&self.path, || memory.to_bytes())?, true)
    }
}

fn to_encoding_fault(error: Error) -> Fault {
    match error {
        Error::Cancelled(cancelled) => cancelled.into(),
        other => Fault::Encode(other.into()),
    }
}

/// Returns the patterns, and any derived data that is faster to load than to recompute.
fn build_tensors(memory: &Memory) -> Result<Tensors<'_>, Error> {
    let levels: Values<'_> = match memory.resolution() {
        ..=255 => memory.levels().iter().map(|&level| level as u8).collect::<Vec<_>>().into(),
        _ => memory.levels().into(),
    };
    let mut tensors = Tensors::from([("patterns".into(), memory.reshape_to_patterns(levels))]);
    entries::write_originals(memory.header(), &mut tensors);
    entries::write_metadata(memory.header(), &mut tensors);
    match memory.rule() {
        Rule::Matcher
            if memory.levels().len() >= MIN_INDEXED_VALUES
                && memory.pattern_count() >= MIN_INDEXED_PATTERNS =>
        {
            let Index { totals, sketches } = memory.matcher_index()?;
            let arrays = [Array::from_flat(totals), Array::from_flat(sketches)];
            tensors.extend(INDEX_TENSORS.map(String::from).into_iter().zip(arrays));
        }
        Rule::Storage(rule) if rule.persists_network() => {
            let Some(network) = memory.network()? else { return Ok(tensors) };
            for (name, matrix) in
                [("weights", network.weights()?), ("thresholds", network.thresholds()?)]
            {
                let array = Array::new(&[matrix.nrows(), matrix.ncols()], Vec::from(matrix.data));
                tensors.insert(name.into(), array.expect("a matrix has rows × columns entries"));
            }
        }
        _ => {}
    }
    Ok(tensors)
}

fn build_memory(
    (mut header, mut tensors): (MemoryHeader, Tensors<'static>),
) -> Result<Memory, Fault> {
    let to_fault = |error| match error {
        Error::Cancelled(cancelled) => cancelled.into(),
        other => FORMAT.corruption_error(other),
    };
    let Some(Values::U16(levels)) = tensors.remove("patterns").map(Array::into_values) else {
        return Err(FORMAT.corruption_error("it has no `patterns` tensor"));
    };
    entries::read_originals(&mut header, &tensors).map_err(to_fault)?;
    entries::read_metadata(&mut header, &tensors).map_err(to_fault)?;
    let read_matrix = |name: &str| {
        let &[rows, columns] = tensors.get(name)?.shape() else { return None };
        Some(DMatrix::from_vec(rows, columns, tensors[name].to_f64()))
    };
    let matrices = read_matrix("weights").zip(read_matrix("thresholds"));
    let network = matrices.map(|(weights, thresholds)| Network::ceiling(weights, &thresholds));
    let network = network.transpose().map_err(Error::from).map_err(to_fault)?;
    let memory = Memory::from_parts(header, levels.into_owned(), network).map_err(to_fault)?;
    match INDEX_TENSORS.map(|name| tensors.remove(name).map(Array::into_values)) {
        [Some(Values::I64(totals)), Some(Values::U8(sketches))] => {
            let index = Index { totals: totals.into_owned(), sketches: sketches.into_owned() };
            memory.with_matcher_index(&index).map_err(to_fault)
        }
        _ => Ok(memory),
    }
}
