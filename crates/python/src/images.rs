//! The axes and the spacing of an array that is an image or a stack.

use ceilnet_array::Array;
use ceilnet_image::Image;
use pyo3::prelude::*;

use crate::arguments::parse_variant;
use crate::errors::to_value_error;

/// Wraps `array` with its `axes` and its `spacing` along Z, Y and X. Missing axes are inferred from
/// its shape and from `mask_shape`, which is that of its mask or seeds.
pub(crate) fn to_image<'a>(
    array: Array<'a>,
    axes: Option<&str>,
    spacing: Option<[f64; 3]>,
    mask_shape: Option<&[usize]>,
) -> PyResult<Image<'a>> {
    let axes = axes.map(|axes| parse_variant("axes", axes)).transpose()?;
    let image = Image::from_array(array, axes, mask_shape).map_err(to_value_error)?;
    match spacing {
        Some(spacing) => image.with_voxel_spacing(spacing).map_err(to_value_error),
        None => Ok(image),
    }
}
