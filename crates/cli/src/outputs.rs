//! Chooses and validates output paths.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use ceilnet_array::Array;
use ceilnet_formats::{
    is_array_path, is_image_path, is_lossless_path, split_archive_path, write_array, write_image,
};

/// Returns the output path for each of `files`, which are the `input_paths` with directories expanded.
///
/// If `out` names a file, there must be exactly one input file. Otherwise `out` is a directory and
/// each output takes its input's file name, with a lossless extension.
pub(crate) fn derive_output_paths(
    input_paths: &[PathBuf],
    files: &[PathBuf],
    out: &Path,
) -> Result<Vec<PathBuf>> {
    let is_directory = out.is_dir() || out.to_string_lossy().ends_with(std::path::is_separator);
    let is_file = !is_directory && (out.exists() || is_image_path(out) || is_array_path(out));
    if is_file {
        ensure!(
            files.len() == 1,
            "the output must be a directory for {} input files, got {}",
            files.len(),
            out.display()
        );
        return Ok(vec![out.into()]);
    }
    let has_single_input_file = input_paths.len() == 1 && input_paths == files;
    ensure!(
        !has_single_input_file || is_directory || out.extension().is_none(),
        "{}: the output must be a directory, an image (such as .png) or an array (.npy, .csv, .tsv, .txt)",
        out.display()
    );
    let derive_path = |file: &PathBuf| {
        let path = out.join(split_archive_path(file).0.file_name().unwrap_or_default());
        if is_lossless_path(file) || is_array_path(file) {
            path
        } else {
            path.with_extension(if is_image_path(file) { "png" } else { "npy" })
        }
    };
    let output_paths: Vec<PathBuf> = files.iter().map(derive_path).collect();
    let mut input_by_output = HashMap::new();
    for (output_path, file) in output_paths.iter().zip(files) {
        if let Some(previous_file) = input_by_output.insert(output_path, file) {
            bail!(
                "{} and {} would both be written to {}: rename one",
                previous_file.display(),
                file.display(),
                output_path.display()
            );
        }
    }
    Ok(output_paths)
}

/// Fails if one of `outputs` resolves to the same file as an input or another output.
pub(crate) fn check_no_overwrite<'p>(
    inputs: impl IntoIterator<Item = &'p PathBuf>,
    outputs: impl IntoIterator<Item = &'p PathBuf>,
) -> Result<()> {
    let resolved_inputs: HashSet<PathBuf> =
        inputs.into_iter().map(|path| resolve_path(split_archive_path(path).0)).collect();
    let mut resolved_outputs = HashSet::new();
    for output in outputs {
        let resolved = resolve_path(output);
        ensure!(
            !resolved_inputs.contains(&resolved),
            "{} is an input, and inputs are never overwritten: choose another output path",
            output.display()
        );
        ensure!(resolved_outputs.insert(resolved), "{} is used for two outputs", output.display());
    }
    Ok(())
}

/// Fails if `--plot` is set to a path without the extension `.svg`. Call it before computing.
pub(crate) fn check_plot_path(path: Option<&Path>) -> Result<()> {
    if let Some(path) = path {
        ensure!(has_extension(path, "svg"), "--plot must end in .svg, got {}", path.display());
    }
    Ok(())
}

/// Compares the extension of `path` with `expected`, ignoring case.
pub(crate) fn has_extension(path: &Path, expected: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(expected))
}

/// Writes `array` in the image or array format that the extension of `path` selects.
pub(crate) fn write_image_or_array(path: &Path, array: &Array<'_>) -> Result<()> {
    Ok(if is_image_path(path) { write_image(path, array) } else { write_array(path, array) }?)
}

/// Returns the canonical path that `path` will have once its missing directories are created.
fn resolve_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let Some(parent) = path.parent() else { return path.into() };
        let mut resolved = if parent == Path::new("") {
            std::env::current_dir().unwrap_or_default()
        } else {
            resolve_path(parent)
        };
        match path.file_name() {
            Some(name) => resolved.push(name),
            // The last component is `..`.
            None => drop(resolved.pop()),
        }
        resolved.canonicalize().unwrap_or(resolved)
    })
}
