//! Bindings of the segmenter.

use ceilnet_array::Array;
use ceilnet_segmenter::{Error, Seeds, Segmenter, segment_image, split_image_levels};
use pyo3::prelude::*;

use crate::arguments::to_unsigned;
use crate::arrays::{ArrayArgument, array_to_numpy};
use crate::errors::to_value_error;
use crate::images::to_image;
use crate::runtime::run_without_gil;

/// Returns the labels of each image, and whether they are colours. `seeds` belong to `first_image`.
#[pyfunction]
pub(crate) fn segment<'py>(
    py: Python<'py>,
    first_image: ArrayArgument<'_>,
    other_images: Vec<ArrayArgument<'_>>,
    seeds: ArrayArgument<'_>,
    axes: Option<&str>,
    spacing: Option<[f64; 3]>,
) -> PyResult<(Vec<Bound<'py, PyAny>>, bool)> {
    let seeds = seeds.to_array()?;
    let first_image = to_image(first_image.to_array()?, axes, spacing, Some(seeds.shape()))?;
    // The other images are stacks if the first is one.
    let spatial_axis_count = 2 + usize::from(first_image.is_stack());
    let other_images = (other_images.iter())
        .map(|image| {
            let array = image.to_array()?;
            let spatial_shape = array.shape().get(..spatial_axis_count).map(Vec::from);
            to_image(array, axes, spacing, spatial_shape.as_deref())
        })
        .collect::<PyResult<Vec<_>>>()?;
    let segment_all = || -> Result<(Vec<Array<'static>>, bool), Error> {
        let seeds = Seeds::for_image(&seeds, &first_image)?;
        let (segmenter, label_map) = match other_images[..] {
            [] => (None, segment_image(&first_image, &seeds)?),
            _ => Segmenter::fit_image(&first_image, &seeds)
                .map(|(fitted, labels)| (Some(fitted), labels))?,
        };
        let mut results = vec![seeds.signed_labels_of(&label_map)];
        for (segmenter, image) in segmenter.iter().cycle().zip(&other_images) {
            results.push(seeds.labels_of(&segmenter.segment_image(image)?));
        }
        Ok((results, seeds.colors().is_some()))
    };
    let (results, is_color) = run_without_gil(py, || segment_all().map_err(to_value_error))?;
    let results = results.into_iter().map(|labels| array_to_numpy(py, labels));
    Ok((results.collect::<PyResult<_>>()?, is_color))
}

#[pyfunction]
pub(crate) fn split_levels<'py>(
    py: Python<'py>,
    image: ArrayArgument<'_>,
    classes: i128,
    axes: Option<&str>,
    spacing: Option<[f64; 3]>,
) -> PyResult<Bound<'py, PyAny>> {
    let image = to_image(image.to_array()?, axes, spacing, None)?;
    let classes = to_unsigned("classes", classes)?;
    let label_map =
        run_without_gil(py, || split_image_levels(&image, classes).map_err(to_value_error))?;
    array_to_numpy(py, label_map.into_array())
}
