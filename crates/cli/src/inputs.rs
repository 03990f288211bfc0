//! Reads patterns, cues, images and masks from the paths on the command line.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ceilnet_array::{Array, ValueStatistics};
use ceilnet_compute::parallel_map;
use ceilnet_formats::{
    DirectoryListing, Expected, Fault, is_image_path, list_images, read_header_shape, read_image,
    split_archive_path, with_path,
};
use ceilnet_memory::{Batch, Image, Options, Shape, check_size};

use crate::flags::{LayoutFlags, TableFlags};
use crate::terminal::{format_count, print_diagnostic, run_with_progress_bar};

/// Estimated time to process one file, in nanoseconds, from which the thread count is chosen.
const NS_PER_FILE: usize = 200_000;

/// Returns `paths` with each directory replaced by the images directly inside it.
pub(crate) fn expand_directories(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    Ok(paths.iter().map(|path| list_files(path, false)).collect::<Result<Vec<_>>>()?.concat())
}

/// The files to store in a memory, and the pattern name of each.
pub(crate) struct PatternFiles {
    pub(crate) files: Vec<PathBuf>,
    names: Vec<String>,
}

impl PatternFiles {
    /// Lists files without entering subdirectories, and names each by its file stem, or by its
    /// file name if stems collide.
    pub(crate) fn list_flat(paths: &[PathBuf]) -> Result<Self> {
        let files = expand_directories(paths)?;
        let names = files.iter().map(|file| {
            [derive_pattern_name(file), file.file_name().unwrap_or_default().display().to_string()]
        });
        Ok(Self { names: choose_distinct_names(names.collect()), files })
    }

    /// Lists files recursively, and names each by its path relative to its directory in `paths`.
    /// With `include_root_name`, each name starts with the name of that directory.
    pub(crate) fn list_recursive(paths: &[PathBuf], include_root_name: bool) -> Result<Self> {
        let (mut files, mut relative_paths) = (Vec::new(), Vec::new());
        for path in paths {
            let prefix = path.file_name().filter(|_| include_root_name || !path.is_dir());
            for file in list_files(path, true)? {
                let components = prefix.into_iter().chain(file.strip_prefix(path)?);
                relative_paths
                    .push(components.map(OsStr::to_string_lossy).collect::<Vec<_>>().join("/"));
                files.push(file);
            }
        }
        let names = relative_paths
            .into_iter()
            .map(|path| [path.rsplit_once('.').map_or(&*path, |(stem, _)| stem).to_owned(), path]);
        Ok(Self { files, names: choose_distinct_names(names.collect()) })
    }

    /// Reads and preprocesses one batch per file. `memory_shape` is the pattern shape of the
    /// existing memory, if the patterns will be added to one.
    pub(crate) fn read_batches(
        &self,
        options: &Options,
        memory_shape: Option<Shape>,
        layout: &LayoutFlags,
    ) -> Result<Vec<Batch<'static>>> {
        let batches = map_files("reading", &self.files, |index, file| {
            if let Some(shape) = read_header_shape(file).filter(|_| layout.shape.is_none()) {
                check_size(&shape, options).with_context(|| file.display().to_string())?;
            }
            let content = PatternContent::read(file, memory_shape, layout)?;
            Ok(content.into_batch(&self.names[index], file, memory_shape)?.apply_options(options))
        })?;
        if memory_shape.is_none() && layout.shape.is_none() {
            self.reject_ambiguous_grids(&batches)?;
        }
        Ok(batches)
    }

    /// Fails if the files are several nearly square text tables of one size with values in
    /// {-1, 0, 1}. Each could be one bitmap or one pattern per row, so `--shape` must decide.
    fn reject_ambiguous_grids(&self, batches: &[Batch<'_>]) -> Result<()> {
        let [first, _, ..] = batches else { return Ok(()) };
        let (height, width) = (first.pattern_count(), first.shape().neuron_count());
        let is_grid = |(file, batch): (&PathBuf, &Batch<'_>)| {
            let ValueStatistics { min, max, all_integers, .. } =
                batch.values().compute_statistics();
            (batch.pattern_count(), batch.shape()) == (height, Shape::Flat(width))
                && (all_integers && min >= -1.0 && max <= 1.0)
                && read_header_shape(file).is_none()
        };
        let is_nearly_square = height > 2 && width <= 2 * height && height <= 2 * width;
        if is_nearly_square && self.files.iter().zip(batches).all(is_grid) {
            let kind = Fault::AmbiguousGrids(height, width);
            return Err(ceilnet_formats::Error { path: self.files[0].clone(), kind }.into());
        }
        Ok(())
    }
}

/// Returns the first name of each pair, or the second if the first is repeated, as the stem of
/// a.jpg is beside a.png.
fn choose_distinct_names(pairs: Vec<[String; 2]>) -> Vec<String> {
    let mut counts = HashMap::<String, usize>::new();
    for [short_name, _] in &pairs {
        *counts.entry(short_name.clone()).or_default() += 1;
    }
    pairs.into_iter().map(|[short, long]| if counts[&short] > 1 { long } else { short }).collect()
}

/// Returns the images in `path` if it is a directory, and otherwise `path` itself. Skipped files
/// and subdirectories are reported on standard error.
pub(crate) fn list_files(path: &Path, recursive: bool) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let DirectoryListing { images, other_file_counts, skipped_directory_count } =
        list_images(path, recursive)?;
    if !other_file_counts.is_empty() {
        let counts = other_file_counts.iter().map(|(extension, count)| match extension.as_str() {
            "" => format!("{count} with no extension"),
            _ => format!("{count} .{extension}"),
        });
        print_diagnostic(format!(
            "{}: skipped {} of unsupported types: {}",
            path.display(),
            format_count(other_file_counts.values().sum(), "file"),
            counts.collect::<Vec<_>>().join(", ")
        ));
    }
    if skipped_directory_count > 0 {
        let noun = if skipped_directory_count == 1 { "subdirectory" } else { "subdirectories" };
        let reason = if recursive {
            "symbolic links are not followed"
        } else {
            "store and add include subdirectories with --recursive"
        };
        print_diagnostic(format!(
            "{}: skipped {skipped_directory_count} {noun} ({reason})",
            path.display()
        ));
    }
    ensure!(
        !images.is_empty(),
        "{}: the directory contains no images (PNG, JPEG, PNM, BMP, TIFF, GIF or WebP)",
        path.display()
    );
    Ok(images)
}

/// Calls `process_file(index, file)` for all `files` in parallel, with a progress bar titled `label`.
///
/// Every file is processed even if one fails, so the files that get written do not depend on
/// thread timing. The error with the lowest index is returned.
pub(crate) fn map_files<T: Send>(
    label: &'static str,
    files: &[PathBuf],
    process_file: impl Fn(usize, &Path) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    run_with_progress_bar(label, || match files {
        // Without an enclosing map, the bar shows the progress within the file.
        [file] => Ok(vec![process_file(0, file)?]),
        _ => parallel_map(files.iter().enumerate(), NS_PER_FILE, |(index, file)| {
            process_file(index, file)
        })
        .into_iter()
        .collect(),
    })
}

/// The content of a file of patterns or cues.
pub(crate) enum PatternContent<'a> {
    Image(Image<'a>),
    /// An array with one pattern per row.
    Array(Array<'a>),
}

impl<'a> PatternContent<'a> {
    /// Reads the file at `path`. `memory_shape` resolves an ambiguous table header.
    pub(crate) fn read(
        path: &Path,
        memory_shape: Option<Shape>,
        layout: &LayoutFlags,
    ) -> Result<Self> {
        if is_image_path(path) {
            let image = ceilnet_formats::load_image(path)?;
            with_path(path, || (!image.is_stack()).ok_or(Fault::Stack(image.depth())))?;
            return Ok(Self::Image(image));
        }
        let expected =
            memory_shape.map_or(Expected::Rows, |shape| Expected::Width(shape.neuron_count()));
        Ok(Self::Array(layout.read_patterns(path, expected)?))
    }

    /// Splits the content that was read from `path` into patterns, of `memory_shape` if it is known.
    pub(crate) fn to_batch(&self, path: &Path, memory_shape: Option<Shape>) -> Result<Batch<'_>> {
        let view = match self {
            Self::Image(image) => PatternContent::Image(
                Image::from_axes(image.array().view(), image.axes())?
                    .with_metadata(image.metadata().clone()),
            ),
            Self::Array(array) => PatternContent::Array(array.view()),
        };
        view.into_batch(&derive_pattern_name(path), path, memory_shape)
    }

    fn into_batch(self, name: &str, path: &Path, memory_shape: Option<Shape>) -> Result<Batch<'a>> {
        let batch = match (self, memory_shape) {
            (Self::Image(image), _) => Batch::from_decoded_image(name, image),
            (Self::Array(array), Some(shape)) => Batch::from_rows_for_shape(name, array, shape),
            (Self::Array(array), None) => Batch::rows(name, array),
        };
        let label = path.display().to_string();
        Ok(batch.with_context(|| label.clone())?.with_label(label))
    }
}

/// Returns the array name of a path such as `data.npz:name`, and otherwise the file stem.
fn derive_pattern_name(path: &Path) -> String {
    let (file, array_name) = split_archive_path(path);
    array_name
        .map_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy().into(), String::from)
}

/// Reads a mask from an image, or from an array or table of `value_count` values.
pub(crate) fn read_mask(
    path: &Path,
    value_count: usize,
    table: TableFlags,
) -> Result<Array<'static>> {
    if !is_image_path(path) {
        return table.read_array(path, Expected::Count(value_count));
    }
    let mask = read_image(path)?.to_mask();
    ensure!(
        mask.nonzero_mask().contains(&true),
        "the mask {} is empty: paint the unknown pixels white",
        path.display()
    );
    Ok(mask)
}
