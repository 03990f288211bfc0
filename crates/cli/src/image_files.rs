//! Reads and writes one image or stack with its metadata, in an image format or an array format.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use ceilnet_array::Array;
use ceilnet_formats::{
    Expected, Image, is_image_path, load_image, read_header_shape, save_image, write_array,
};
use ceilnet_image::Axes;

use crate::flags::TableFlags;
use crate::inputs::read_mask;
use crate::outputs::has_extension;
use crate::terminal::print_diagnostic;

/// How to interpret the axes of an image or a stack.
#[derive(clap::Args, Clone, Copy)]
pub(crate) struct AxesFlags {
    /// The input's axes: ZYX for a stack, YXC for channels, or ZYXC for both [default: from a TIFF's
    /// description, or else from the shapes]
    #[arg(long, value_name = "ZYX|YXC|ZYXC", value_parser = parse_axes)]
    axes: Option<Axes>,
    /// Distances between the voxels of a stack [default: from a TIFF's description, or else equal;
    /// inpaint estimates Z]
    #[arg(long, value_name = "Z,Y,X", value_parser = parse_spacing)]
    spacing: Option<[f64; 3]>,
}

impl AxesFlags {
    /// Reads an image or a stack from an image file or an array file. `get_mask_shape` returns the
    /// shape of its mask or seeds, and is called only to infer the axes of an array.
    pub(crate) fn load_image(
        self,
        path: &Path,
        table: TableFlags,
        get_mask_shape: impl FnOnce() -> Option<Vec<usize>>,
    ) -> Result<Image<'static>> {
        let image = if is_image_path(path) {
            let image = load_image(path)?;
            let axes = self.axes.unwrap_or(image.axes());
            image.reinterpret_axes(axes)
        } else {
            let array = table.read_array(path, Expected::Rows)?;
            Image::from_array(array, self.axes, get_mask_shape().as_deref())
        };
        let image = image.with_context(|| path.display().to_string())?;
        Ok(match self.spacing {
            Some(spacing) => image.with_voxel_spacing(spacing)?,
            None => image,
        })
    }
}

fn parse_axes(text: &str) -> Result<Axes> {
    text.parse().ok().context("expected YX, YXC, ZYX or ZYXC")
}

fn parse_spacing(text: &str) -> Result<[f64; 3]> {
    let distances: Option<Vec<f64>> =
        text.split(',').map(|part| part.trim().parse().ok()).collect();
    let distances = distances.and_then(|distances| distances.try_into().ok());
    distances.context("expected three numbers, such as 2,0.5,0.5")
}

/// Returns the shape of the mask or the seeds at `path`, or `None` if it is a text table or a pipe.
/// A file that can't be read is reported later, when its values are needed.
pub(crate) fn read_mask_shape(path: &Path) -> Option<Vec<usize>> {
    if !is_image_path(path) {
        return read_header_shape(path);
    }
    let mask = path.is_file().then(|| load_image(path))?.ok()?;
    Some(mask.volume_size()[usize::from(!mask.is_stack())..].to_vec())
}

/// Reads an image file as the mask or the seeds of a stack of `depth` slices. tifffile saves a few
/// slices as colour planes or as ImageJ's channels, so `depth` of those are slices too.
pub(crate) fn load_slices(path: &Path, depth: usize) -> Result<Image<'static>> {
    let image = load_image(path)?;
    let has_planes = image.metadata().is_planar || !image.metadata().page_axes.is_empty();
    let are_slices = has_planes && !image.is_stack() && image.channel_count() == depth;
    Ok(if are_slices { image.reinterpret_axes(Axes::Zyx)? } else { image })
}

/// Reads the mask of `image`.
pub(crate) fn read_image_mask(
    path: &Path,
    image: &Image<'_>,
    table: TableFlags,
) -> Result<Array<'static>> {
    if image.is_stack() && is_image_path(path) {
        let mask = load_slices(path, image.depth())?;
        if mask.is_stack() {
            return Ok(mask.into_parts().0);
        }
    }
    // A text table holds one slice.
    let value_count = match read_header_shape(path) {
        Some(_) => image.array().values().len(),
        None => image.size().iter().product(),
    };
    read_mask(path, value_count, table)
}

/// Fails if `image` is a stack and the format of `path` has no slices. Call it before computing.
pub(crate) fn check_output_format(path: &Path, image: &Image<'_>) -> Result<()> {
    ensure!(
        !image.is_stack() || ["tif", "tiff", "npy"].iter().any(|name| has_extension(path, name)),
        "{}: the format cannot store a stack of {} slices: use .tif or .npy",
        path.display(),
        image.depth()
    );
    Ok(())
}

/// Writes `image` in the format that the extension of `path` selects, and warns of metadata that an
/// image format cannot store. An array file holds only the values.
pub(crate) fn save_image_or_array(path: &Path, image: &Image<'_>) -> Result<()> {
    if !is_image_path(path) {
        return Ok(write_array(path, image.array())?);
    }
    let dropped_metadata = save_image(path, image)?;
    if !dropped_metadata.is_empty() {
        print_diagnostic(format!(
            "warning: {} cannot store the input's {}",
            path.display(),
            dropped_metadata.join(", ")
        ));
    }
    Ok(())
}
