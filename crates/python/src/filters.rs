//! Bindings of the image filters. Each returns a flat array.

use ceilnet_filters::{Denoise, Noise};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arguments::{parse_variant, to_unsigned};
use crate::arrays::{ArrayArgument, values_to_numpy};
use crate::errors::to_value_error;
use crate::images::to_image;
use crate::runtime::run_without_gil;

/// Returns the values, and the fields of Python's `NoiseEstimate`.
#[pyfunction]
#[expect(clippy::too_many_arguments, reason = "they are those of the Python function")]
pub(crate) fn denoise<'py>(
    py: Python<'py>,
    image: ArrayArgument<'_>,
    noise: Option<&str>,
    sigma: Option<f64>,
    levels: Option<i128>,
    bands: bool,
    axes: Option<&str>,
    spacing: Option<[f64; 3]>,
) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyDict>)> {
    let image = to_image(image.to_array()?, axes, spacing, None)?;
    let noise = noise.map(|noise| parse_variant("noise", noise)).transpose()?;
    let settings = Denoise {
        noise,
        sigma,
        bands,
        levels: levels.map(|levels| to_unsigned("levels", levels)).transpose()?,
    };
    let result = run_without_gil(py, || {
        ceilnet_filters::denoise_image(&image, &settings).map_err(to_value_error)
    })?;
    let (fields, shot_noise) = (PyDict::new(py), result.shot_noise);
    fields.set_item(
        "sigma",
        if result.noise == Noise::Gaussian { result.noise_level } else { 0.0 },
    )?;
    fields.set_item("gain", shot_noise.map(|noise| noise.gain))?;
    fields.set_item("offset", shot_noise.map(|noise| noise.offset))?;
    fields.set_item("read_noise", shot_noise.map(|noise| noise.read_noise))?;
    fields.set_item("impulse_fraction", result.impulse_fraction)?;
    fields.set_item("stripe_sigmas", <(f64, f64)>::from(result.stripe_sigmas))?;
    fields.set_item("is_ambiguous", result.is_ambiguous)?;
    fields.set_item("no_data_fraction", result.no_data_fraction)?;
    fields.set_item("description", result.describe_noise())?;
    Ok((values_to_numpy(py, result.picture.into_values()), fields))
}

#[pyfunction]
pub(crate) fn inpaint<'py>(
    py: Python<'py>,
    image: ArrayArgument<'_>,
    mask: ArrayArgument<'_>,
    grow: i128,
    axes: Option<&str>,
    spacing: Option<[f64; 3]>,
) -> PyResult<Bound<'py, PyAny>> {
    let mask = mask.to_array()?;
    let image = to_image(image.to_array()?, axes, spacing, Some(mask.shape()))?;
    let grow = to_unsigned("grow", grow)?;
    let result = run_without_gil(py, || {
        let mask = if grow > 0 {
            ceilnet_filters::dilate_image_mask(&image, &mask, grow).map_err(to_value_error)?
        } else {
            mask
        };
        ceilnet_filters::inpaint_image(&image, &mask).map_err(to_value_error)
    })?;
    Ok(values_to_numpy(py, result.into_values()))
}
