//! The CNN's input: 24 features for each 2 x 2 cell of an image.
//!
//! Features 0 to 14 are three Haar wavelet details and two gradients, each in luma and both chroma
//! channels. Feature 15 is the cell's σ relative to the image's, minus 1, which is 0 because the
//! variance is stabilised. Features 16 to 18 are each channel's proximity to clipping, and 19 to 23
//! describe the noise spectrum. All are relative to σ and none
//! is an absolute brightness, so one set of weights serves every bit depth and noise level.

use ceilnet_compute::{round_to_u16, vectorized};

use super::cnn::FEATURE_COUNT;
use super::tensor::{Tensor, UNIT};
use crate::color::convert_rgb_to_opponent;
use crate::noise_level::NoiseLevel;
use crate::planar::PlanarImage;

/// Details are clamped to this multiple of σ. Larger ones cannot be noise, and would overflow.
const MAX_DETAIL: f32 = 48.0;

/// Computes the features of `image`, after reflecting it to a multiple of 8 rows and columns.
pub(super) fn compute_features(image: &PlanarImage, noise: &NoiseLevel) -> Tensor {
    let ([rows, width], sigma) =
        (image.size.map(|side| side.next_multiple_of(8) / 2), noise.luma_sigma());
    let (mut tensor, channel_count) =
        (Tensor::zeros(rows, width, FEATURE_COUNT), image.channels.len());
    let transform_row = |row: usize| -> Vec<[Vec<f32>; 4]> {
        image
            .channels
            .iter()
            .map(|channel| compute_haar_row(channel, image.size, row.min(rows - 1), width))
            .collect()
    };
    let [[fine, _, coarse], [a, b, c]] = noise
        .spectrum
        .map(|octaves| octaves.map(|octave_sigma| (octave_sigma / sigma).min(4.0) - 1.0));
    let mut current = transform_row(0);
    for row in 0..rows {
        let below = transform_row(row + 1);
        let mut set_feature = |feature: usize, values: &[f32], factor: f32| {
            let line = tensor.line_mut(row, feature / 2);
            vectorized(
                #[inline(always)]
                move || {
                    for (pair, value) in line.iter_mut().zip(values) {
                        pair[feature % 2] = round_to_u16(
                            UNIT * (factor * value).clamp(-MAX_DETAIL / 2.0, MAX_DETAIL / 2.0),
                        ) as i16;
                    }
                },
            );
        };
        for detail_index in 0..5 {
            let detail = |(cells, below): (&[Vec<f32>; 4], &[Vec<f32>; 4])| match detail_index {
                3 => cells[3].array_windows().map(|[a, b]| b - a).chain([0.0]).collect(),
                4 => below[3].iter().zip(&cells[3]).map(|(b, a)| b - a).collect(),
                _ => cells[detail_index].clone(),
            };
            let mut details: Vec<Vec<f32>> = current.iter().zip(&below).map(detail).collect();
            convert_rgb_to_opponent(&mut details);
            details.iter().enumerate().for_each(|(plane, values)| {
                set_feature(3 * detail_index + plane, values, 0.5 / sigma)
            });
        }
        for channel in 0..3 {
            let proximity = current[channel % channel_count][3]
                .iter()
                .map(|&mean| noise.compute_clipping_proximity(mean, sigma));
            set_feature(16 + channel, &proximity.collect::<Vec<_>>(), 2.0);
        }
        (19..)
            .zip([fine, coarse, a, b, c])
            .for_each(|(feature, ratio)| set_feature(feature, &vec![ratio; width], 1.0));
        current = below;
    }
    tensor
}

/// Returns the orthonormal horizontal, vertical and diagonal Haar details, and the means, of the
/// `cell_count` cells in one `row` of cells.
fn compute_haar_row(
    channel: &[f32],
    [height, width]: [usize; 2],
    row: usize,
    cell_count: usize,
) -> [Vec<f32>; 4] {
    let reflect = |index: usize, length: usize| index.min((2 * length - 1).saturating_sub(index));
    let [upper, lower] = [0, 1].map(|y| {
        let mut line = channel[reflect(2 * row + y, height) * width..][..width].to_vec();
        (width..2 * cell_count).for_each(|x| line.push(line[reflect(x, width)]));
        line
    });
    [[-1.0, 1.0, -1.0, 0.5], [1.0, -1.0, -1.0, 0.5], [-1.0, -1.0, 1.0, 0.5], [1.0, 1.0, 1.0, 0.25]]
        .map(|[sign_b, sign_c, sign_d, factor]| {
            let transform_row = upper.as_chunks().0.iter().zip(lower.as_chunks().0);
            transform_row
                .map(|([a, b], [c, d])| factor * ((a + sign_b * b) + (sign_c * c + sign_d * d)))
                .collect()
        })
}
