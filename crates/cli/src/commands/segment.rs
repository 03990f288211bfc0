//! `ceilnet segment`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ceilnet_array::{Array, Sample};
use ceilnet_compute::try_parallel_map;
use ceilnet_figures::overlay_regions;
use ceilnet_formats::{
    Expected, convert_to_gray_or_rgb, extract_geometry, is_image_path, is_lossless_path,
    load_image, read_header_shape, read_palette_indices, with_path,
};
use ceilnet_image::{Axes, ColorModel, ExtraChannel, Image, Metadata, Precision};
use ceilnet_segmenter::{LabelMap, NO_LABEL, Seeds, Segmenter, segment_image, split_image_levels};

use crate::flags::TableFlags;
use crate::image_files::{
    AxesFlags, check_output_format, load_slices, read_mask_shape, save_image_or_array,
};
use crate::overwrite::OverwriteFlags;
use crate::terminal::{print_diagnostic, run_with_progress_bar};
use crate::{inputs, outputs};

/// Estimated time to draw one pixel of an overlay, in nanoseconds.
const OVERLAY_NS_PER_PIXEL: usize = 10;

/// Segment images or stacks into labelled regions, from seed strokes or by intensity
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("method").required(true))]
#[command(
    after_help = "Example:\n  ceilnet segment photo.jpg --seeds strokes.png -o labels.png --overlay overlay.png\n  \
    ceilnet segment stack.tif --seeds seeds.tif -o labels.tif\n  \
    ceilnet segment scan.tif --classes 3 -o labels.png"
)]
pub(crate) struct Args {
    /// Images, stacks, directories of them, or arrays that contain one. The seeds apply to the first
    /// image, and the model fitted to it segments the others
    #[arg(required = true, value_name = "IMAGE")]
    images: Vec<PathBuf>,
    /// An image or array of labels with 0 for unlabelled pixels and -1 for excluded ones, or
    /// coloured strokes on a transparent layer, a plain background or a copy of the image
    #[arg(long, value_name = "FILE", group = "method")]
    seeds: Option<PathBuf>,
    /// Segment into this many intensity classes instead, numbered from 0, dark to light
    #[arg(long, value_name = "N", group = "method")]
    classes: Option<usize>,
    /// Output label image or array, or a directory for several inputs
    #[arg(short, long, value_name = "LABELS")]
    out: PathBuf,
    /// Also write the regions drawn over the input: an image, or a directory for several inputs
    #[arg(long, value_name = "FILE")]
    overlay: Option<PathBuf>,
    #[command(flatten)]
    axes: AxesFlags,
    #[command(flatten)]
    table: TableFlags,
    #[command(flatten)]
    overwrite: OverwriteFlags,
}

pub(crate) fn segment_images(args: &Args) -> Result<()> {
    let files = inputs::expand_directories(&args.images)?;
    let output_paths = outputs::derive_output_paths(&args.images, &files, &args.out)?;
    let mut overlay_paths: Vec<PathBuf> = match &args.overlay {
        Some(path) => outputs::derive_output_paths(&args.images, &files, path)?
            .into_iter()
            .map(|path| if is_image_path(&path) { path } else { path.with_extension("png") })
            .collect(),
        None => Vec::new(),
    };
    if args.overlay.as_ref().is_some_and(|path| !is_image_path(path)) {
        // A PNG cannot store the overlay of a stack.
        for (path, file) in overlay_paths.iter_mut().zip(&files) {
            let shape = (!is_image_path(file)).then(|| read_header_shape(file)).flatten();
            if shape.is_some_and(|shape| !matches!(shape[..], [_, _] | [_, _, ..=4])) {
                path.set_extension("tif");
            }
        }
    }
    outputs::check_no_overwrite(
        files.iter().chain(&args.seeds),
        output_paths.iter().chain(&overlay_paths),
    )?;
    for path in output_paths.iter().filter(|path| is_image_path(path)) {
        ensure!(
            is_lossless_path(path),
            "{}: a lossy format would alter the labels, so use .png",
            path.display()
        );
    }
    let class_count = args.classes.unwrap_or_default();
    let (mut seeds, mut fitted_segmenter) = (None, None::<Segmenter>);
    let mut first_axes = None;
    for (index, (file, output_path)) in files.iter().zip(&output_paths).enumerate() {
        let seeds_path = args.seeds.as_ref().filter(|_| index == 0);
        let image = args.axes.load_image(file, args.table, || {
            let seeds_shape = seeds_path.and_then(|path| read_mask_shape(path));
            seeds_shape.or_else(|| derive_spatial_shape(file, first_axes?))
        })?;
        first_axes.get_or_insert(image.axes());
        let overlay_path = overlay_paths.get(index);
        [output_path]
            .into_iter()
            .chain(overlay_path)
            .try_for_each(|path| check_output_format(path, &image))?;
        warn_of_ignored_bands(file, &image);
        if let Some(path) = seeds_path {
            seeds = Some(read_seeds(path, &image, args.table)?.with_context(|| {
                format!("{} with the seeds {}", file.display(), path.display())
            })?);
        }
        let label_map = run_with_progress_bar("segmenting", || match (&seeds, &fitted_segmenter) {
            (None, _) => split_image_levels(&image, class_count),
            (_, Some(segmenter)) => segmenter.segment_image(&image),
            (Some(seeds), None) if files.len() == 1 => segment_image(&image, seeds),
            (Some(seeds), None) => {
                Segmenter::fit_image(&image, seeds).map(|(segmenter, label_map)| {
                    fitted_segmenter = Some(segmenter);
                    label_map
                })
            }
        })
        .with_context(|| file.display().to_string())?;
        if let Some((path, user_path)) = overlay_path.zip(args.overlay.as_ref()) {
            let overlay = draw_overlay(&image, &label_map, seeds.as_ref().and_then(Seeds::colors))?;
            args.overwrite
                .write_output(path, user_path, |path| save_image_or_array(path, &overlay))?;
        }
        let unlabelled_count = label_map.labels.iter().filter(|&&label| label == NO_LABEL).count();
        let is_signed = ["npy", "csv", "tsv", "txt", "tif", "tiff"]
            .iter()
            .any(|name| outputs::has_extension(output_path, name));
        let labels = match &seeds {
            Some(seeds) if index == 0 && is_signed => seeds.signed_labels_of(&label_map),
            Some(seeds) => seeds.labels_of(&label_map),
            None => label_map.into_array(),
        };
        let labels = wrap_like(labels, &image)?.with_metadata(extract_geometry(image.metadata()));
        args.overwrite
            .write_output(output_path, &args.out, |path| save_image_or_array(path, &labels))?;
        let label_count = seeds.as_ref().map_or(class_count, Seeds::label_count);
        print_diagnostic(match unlabelled_count {
            0 => format!("{}: {label_count} labels", file.display()),
            count => format!(
                "{}: {label_count} labels; pixels that are excluded or have no data: {count}",
                file.display()
            ),
        });
    }
    Ok(())
}

/// Returns the shape that seeds would have for the array at `path`, if it has these `axes`.
fn derive_spatial_shape(path: &Path, axes: Axes) -> Option<Vec<usize>> {
    let axis_count = if matches!(axes, Axes::Zyx | Axes::Zyxc) { 3 } else { 2 };
    let shape = (!is_image_path(path)).then(|| read_header_shape(path))??;
    shape.get(..axis_count).map(Vec::from)
}

/// Reads the seeds for `image`. The outer error is that of the file, and the inner one that of its
/// values.
fn read_seeds(
    path: &Path,
    image: &Image<'_>,
    table: TableFlags,
) -> Result<Result<Seeds, ceilnet_segmenter::Error>> {
    if !is_image_path(path) {
        let expected = Expected::Count(image.volume_size().iter().product());
        return Ok(Seeds::for_image(&table.read_array(path, expected)?, image));
    }
    if image.is_stack() {
        return Ok(Seeds::for_image(load_slices(path, image.depth())?.array(), image));
    }
    let file = load_image(path)?;
    let precision = file.metadata().precision;
    let values = with_path(path, || convert_to_gray_or_rgb(file))?;
    Ok(match read_palette_indices(path) {
        Some(indices) => Seeds::from_palette(&indices, &values, image),
        None => Seeds::for_image(&restore_stored_integers(values, precision), image),
    })
}

/// Undoes the scaling to 8 or 16 bits of a label image with a smaller maximum, such as a PGM file's
/// maxval. Strokes on white or gray are left as they are.
fn restore_stored_integers(values: Array<'static>, precision: Option<Precision>) -> Array<'static> {
    let (Some(Precision::MaxValue(max)), [_, _]) = (precision, values.shape()) else {
        return values;
    };
    let (scale, grays) = (f64::from(max) / values.white_level(), values.to_f64());
    if 2 * grays.iter().filter(|&&gray| gray == 0.0).count() < grays.len() {
        return values;
    }
    let integers = values.values().cast_to_same_dtype(grays.iter().map(|gray| gray * scale));
    Array::new(values.shape(), integers).expect("the number of values is unchanged")
}

fn warn_of_ignored_bands(path: &Path, image: &Image<'_>) {
    let layout = image.channel_layout();
    if !image.is_stack()
        && layout.color != ColorModel::Gray
        && layout.extra.contains(&ExtraChannel::Data)
    {
        print_diagnostic(format!(
            "warning: {}: only the colour channels are segmented, not the extra bands",
            path.display()
        ));
    }
}

/// Wraps `array`, which has the pixels of `image` and may have channels, with its axes.
fn wrap_like(array: Array<'static>, image: &Image<'_>) -> Result<Image<'static>> {
    Ok(match (image.is_stack(), array.shape().len()) {
        (false, _) => Image::new(array)?,
        (true, 3) => Image::from_axes(array, Axes::Zyx)?,
        (true, _) => Image::from_axes(array, Axes::Zyxc)?,
    })
}

/// Draws the regions over each slice of `image`.
fn draw_overlay(
    image: &Image<'_>,
    label_map: &LabelMap,
    colors: Option<&[[u8; 3]]>,
) -> Result<Image<'static>> {
    let pixel_count: usize = label_map.size.iter().product();
    let slices = label_map.labels.chunks(pixel_count).enumerate();
    let overlays =
        try_parallel_map(slices, pixel_count * OVERLAY_NS_PER_PIXEL, |(index, labels)| {
            let background = convert_for_display(image.view_slice(index), labels)?;
            anyhow::Ok(overlay_regions(&background, labels, colors))
        })?;
    let mut bytes = Vec::with_capacity(3 * label_map.labels.len());
    for overlay in overlays {
        bytes.extend_from_slice(
            u8::try_as_slice(overlay.values()).context("the overlay is not 8-bit")?,
        );
    }
    let mut metadata = Metadata::default();
    if image.is_stack() {
        metadata = extract_geometry(image.metadata());
    } else if image.channel_layout().is_displayable() {
        metadata.icc_profile = image.metadata().icc_profile.clone();
    }
    let shape = [label_map.shape(), vec![3]].concat();
    Ok(wrap_like(Array::new(&shape, bytes)?, image)?.with_metadata(metadata))
}

/// Converts `slice` to gray or RGB. Data bands are averaged, and pixels without a label take the
/// lowest value of the others, so that a no-data value doesn't set the contrast.
fn convert_for_display<'a>(slice: Image<'a>, labels: &[u8]) -> Result<Array<'a>> {
    let (size, channel_count) = (slice.size(), slice.channel_count());
    let colors = match slice.clone().into_gray_or_rgb() {
        Some(colors) => colors,
        None => {
            let values = slice.array().to_f64();
            let means = values
                .chunks(channel_count)
                .map(|bands| bands.iter().sum::<f64>() / channel_count as f64);
            Array::new(&size, slice.array().values().cast_to_same_dtype(means))?
        }
    };
    if !labels.contains(&NO_LABEL) {
        return Ok(colors);
    }
    let values = colors.to_f64();
    let is_labelled = |index: usize| labels[index / (values.len() / labels.len())] != NO_LABEL;
    let lowest = (0..values.len()).filter(|&i| is_labelled(i)).map(|i| values[i]).reduce(f64::min);
    let values =
        (0..values.len()).map(|i| if is_labelled(i) { values[i] } else { lowest.unwrap_or(0.0) });
    Ok(Array::new(colors.shape(), colors.values().cast_to_same_dtype(values))?)
}
