//! Removal of Gaussian noise by weighted least squares smoothing with learned weights.
//!
//! Luma and each chroma channel are a ceiling network on the 4-connected pixel grid, whose energy
//! is ½ Σ wᵢⱼ (xᵢ - xⱼ)² + ½ a Σ (xᵢ - yᵢ)². A CNN, which is not a ceiling network, predicts the
//! couplings w and the targets y from the noisy image.

mod cnn;
mod features;
#[cfg(test)]
mod reference_tests;
mod tensor;

use ceilnet_compute::vectorized;
use ceilnet_grid::{GridNetwork, Level, Stencil};

use self::tensor::{Tensor, UNIT};
use crate::Error;
use crate::color::{convert_opponent_to_rgb, convert_rgb_to_opponent};
use crate::noise_level::NoiseLevel;
use crate::planar::{PlanarImage, Quantizer, find_min_max};

/// The weight a of a pixel's target. Couplings between pixels are at most twice as large.
const FIDELITY: f32 = 2048.0;
/// The difference between two pixels, as a multiple of σ, that halves their coupling.
const EDGE_THRESHOLD: f32 = 12.0;
/// The default number of levels per σ. More levels add sweeps without improving quality.
const LEVELS_PER_SIGMA: f32 = 32.0;

/// Removes `noise` from `image` in place. `max_level` is the networks' K, by default chosen from σ.
pub(crate) fn remove_noise(
    image: &mut PlanarImage,
    noise: &NoiseLevel,
    max_level: Option<Level>,
) -> Result<(), Error> {
    let (size, sigma) = (image.size, noise.luma_sigma());
    let features = features::compute_features(image, noise);
    convert_rgb_to_opponent(&mut image.channels);
    // A grayscale image stored in three channels must stay gray.
    let is_color = image.channels[1..].iter().flatten().any(|&value| value != 0.0);
    let prediction = cnn::predict_couplings(&features, is_color);
    drop(features);
    let stencils = (0..1 + usize::from(is_color))
        .map(|stencil_index| build_stencil(&prediction, 3 + 2 * stencil_index, image, sigma))
        .collect::<Result<Vec<_>, _>>()?;
    for (plane, values) in image.channels.iter_mut().enumerate().take(if is_color { 3 } else { 1 })
    {
        let noisy = values.clone();
        for (y, row) in values.chunks_mut(size[1]).enumerate() {
            row.iter_mut()
                .zip(get_output_row(&prediction, plane, y))
                .for_each(|(value, &shift)| *value += sigma / UNIT * f32::from(shift));
        }
        let [low, high] = find_min_max([&*values]);
        let default_max_level = (((high - low) * LEVELS_PER_SIGMA / sigma) as Level).max(1);
        let quantizer = Quantizer::new([low, high], max_level.unwrap_or(default_max_level));
        let targets = quantizer.quantize(values);
        let network = GridNetwork {
            stencil: &stencils[plane.min(1)],
            resolution: quantizer.max_level,
            observed: &targets,
            fidelity: FIDELITY as u16,
            free: None,
        };
        *values = quantizer.dequantize(&network.run(&targets, usize::MAX)?.state);
        limit_correction(values, &noisy, size[1], noise.max_variance());
    }
    convert_opponent_to_rgb(&mut image.channels);
    noise.clamp_channels(&mut image.channels);
    Ok(())
}

/// Shrinks the correction in each block whose residual exceeds twice the noise `variance`. That
/// happens on images that differ from the CNN's training data.
fn limit_correction(values: &mut [f32], noisy: &[f32], width: usize, variance: f32) {
    const BLOCK_SIDE: usize = 16;
    for (band, noisy) in values.chunks_mut(BLOCK_SIDE * width).zip(noisy.chunks(BLOCK_SIDE * width))
    {
        let mut column_sums = vec![0.0; width];
        for (row, noisy) in band.chunks(width).zip(noisy.chunks(width)) {
            for ((sum, value), noisy) in column_sums.iter_mut().zip(row).zip(noisy) {
                *sum += (value - noisy) * (value - noisy);
            }
        }
        for (left, sums) in (0..).step_by(BLOCK_SIDE).zip(column_sums.chunks(BLOCK_SIDE)) {
            let count = (sums.len() * band.len() / width) as f32;
            let ratio = 2.0 * variance * count / sums.iter().sum::<f32>();
            if ratio < 1.0 {
                for row in (left..band.len()).step_by(width) {
                    for i in row..row + sums.len() {
                        band[i] = noisy[i] + ratio * ratio * (band[i] - noisy[i]);
                    }
                }
            }
        }
    }
}

/// Builds the couplings to the right and lower neighbours from the CNN's outputs `first_output` and
/// `first_output + 1`.
fn build_stencil(
    prediction: &Tensor,
    first_output: usize,
    image: &PlanarImage,
    sigma: f32,
) -> Result<Stencil, ceilnet_grid::Error> {
    let [height, width] = image.size;
    Stencil::new(image.size, &[(0, 1), (1, 0)], None, |tile| {
        let (mut weights, left) = (vec![0.0; tile.columns.len()], tile.columns.start);
        vectorized(
            #[inline(always)]
            || {
                for (y, offset, step) in tile.rows.clone().flat_map(|y| [(y, 0, 1), (y, 1, width)])
                {
                    weights.fill(0.0);
                    for plane in &image.channels {
                        let next = &plane[(y * width + left + step).min(height * width)..];
                        for ((squares, a), b) in
                            weights.iter_mut().zip(&plane[y * width + left..]).zip(next)
                        {
                            *squares += ((a - b) / (EDGE_THRESHOLD * sigma)).powi(2);
                        }
                    }
                    for (weight, &root) in weights
                        .iter_mut()
                        .zip(&get_output_row(prediction, first_output + offset, y)[left..])
                    {
                        let square = (f32::from(root) / UNIT + 0.6).powi(2);
                        *weight =
                            2.0 * FIDELITY * square / ((1.0 + square) * (1.0 + *weight * *weight));
                    }
                    tile.set(offset, y, &weights);
                }
            },
        );
    })
}

/// Returns row `y` of output `index` at full resolution. Each pair of the tensor's channels holds
/// two horizontally adjacent pixels.
fn get_output_row(prediction: &Tensor, index: usize, y: usize) -> &[i16] {
    prediction.line(y / 2, 2 * index + y % 2).as_flattened()
}
