//! Denoises two adjacent slices together.
//!
//! The mean and the half difference of two slices have independent noise of half the variance. If
//! the slices are similar, the mean has nearly all their structure, so the 2-D filter sees it at a
//! higher signal-to-noise ratio. If they are not, both planes have the edges of both slices, and it
//! is better to filter the slices as they are. The sparser representation is chosen, as in the
//! best-basis method of wavelet packets.

use std::f32::consts::FRAC_1_SQRT_2;

use ceilnet_compute::{approximate_ln, sum_terms, vectorized};

use crate::Error;
use crate::noise_model::NoiseModel;
use crate::planar::PlanarImage;

/// The number of scales of the wavelet transform that measures sparsity.
const SCALE_COUNT: usize = 3;
/// The squared wavelet coefficient, in units of the noise variance, above which its cost grows
/// logarithmically.
const COST_SCALE: f32 = 3.0;
/// The fraction of the expected noise variance that the difference must have. With less, the slices
/// share their noise, as duplicated or interpolated slices do, and their mean doesn't reduce it.
const MIN_INDEPENDENT_VARIANCE: f32 = 0.75;

/// Removes the noise, which has σ = 1, from both slices.
pub(super) fn denoise_pair(
    model: &NoiseModel<'_>,
    first: &mut PlanarImage,
    second: &mut PlanarImage,
) -> Result<(), Error> {
    let (mut mean, mut difference) = (first.clone(), second.clone());
    apply_butterfly(&mut mean, &mut difference, 0.5);
    let separate = [&*first, &*second].map(|slice| Details::measure(slice, 1.0));
    let joint = [&mean, &difference].map(|plane| Details::measure(plane, FRAC_1_SQRT_2));
    let expected_variance = separate[0].fine_variance.min(separate[1].fine_variance).min(1.0);
    if joint[0].cost + joint[1].cost > separate[0].cost + separate[1].cost
        || joint[1].fine_variance < MIN_INDEPENDENT_VARIANCE * expected_variance
    {
        model.denoise(first, 1.0)?;
        return model.denoise(second, 1.0);
    }
    model.denoise(&mut mean, FRAC_1_SQRT_2)?;
    model.denoise_unclipped(&mut difference, FRAC_1_SQRT_2)?;
    apply_butterfly(&mut mean, &mut difference, 1.0);
    (*first, *second) = (mean, difference);
    Ok(())
}

/// Replaces two images by their sum and their difference, multiplied by `factor`.
fn apply_butterfly(first: &mut PlanarImage, second: &mut PlanarImage, factor: f32) {
    for (first, second) in first.channels.iter_mut().zip(&mut second.channels) {
        for (a, b) in first.iter_mut().zip(second) {
            (*a, *b) = (factor * (*a + *b), factor * (*a - *b));
        }
    }
}

/// Statistics of the details of an orthonormal Haar wavelet transform, relative to the noise.
#[derive(Default)]
struct Details {
    /// A concave function of their energy, which is small if few details are large.
    cost: f64,
    /// Their mean square at the finest scale.
    fine_variance: f32,
}

impl Details {
    fn measure(image: &PlanarImage, sigma: f32) -> Self {
        let mut details = Self::default();
        for channel in &image.channels {
            let mut values: Vec<f32> = channel.iter().map(|value| value / sigma).collect();
            for scale in (0..SCALE_COUNT).filter(|scale| image.size[1] >> scale > 1) {
                let energies;
                (values, energies) = transform_cells(&values, image.size[1] >> scale);
                details.cost += vectorized(
                    #[inline(always)]
                    || {
                        sum_terms(
                            &energies,
                            &energies,
                            #[inline(always)]
                            |energy, _| approximate_ln(1.0 + energy / COST_SCALE).into(),
                        )
                    },
                );
                if scale == 0 {
                    let count = energies.len().max(1) * image.channels.len();
                    details.fine_variance += energies.iter().sum::<f32>() / count as f32;
                }
            }
        }
        details
    }
}

/// Returns the Haar approximation of each complete 2 x 2 cell, and its mean squared detail.
fn transform_cells(values: &[f32], width: usize) -> (Vec<f32>, Vec<f32>) {
    let cells = values.chunks_exact(2 * width).flat_map(|rows| {
        let (upper, lower) = rows.split_at(width);
        upper.as_chunks().0.iter().zip(lower.as_chunks().0)
    });
    let transform = |(&[a, b], &[c, d]): (&[f32; 2], &[f32; 2])| {
        let details = [(a - b) + (c - d), (a - c) + (b - d), (a - b) - (c - d)];
        (0.5 * (a + b + c + d), details.iter().map(|detail| detail * detail).sum::<f32>() / 12.0)
    };
    cells.map(transform).unzip()
}
