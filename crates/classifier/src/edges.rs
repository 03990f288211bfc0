//! Edge features for images: histograms of gradients in eight orientations, and colour sums, pooled
//! bilinearly over a 7 x 7 grid. Unlike pixels, they change little when a shape is translated.
//!
//! This is a variant of the histogram of oriented gradients (HOG) of N. Dalal and B. Triggs,
//! "Histograms of Oriented Gradients for Human Detection", CVPR 2005. It takes the square root of
//! each cell in place of block normalisation.

use std::f32::consts::SQRT_2;

use ceilnet_compute::{LANES, instruction_set, parallel_map};
use fearless_simd::{dispatch, f32x16, prelude::*};
use serde::{Deserialize, Serialize};

use crate::Matrix;

const ORIENTATION_COUNT: usize = 8;
/// Cells along each side of the grid.
const GRID_SIZE: usize = 7;
/// The minimum height and width, at which a cell spans two pixels.
const MIN_IMAGE_SIDE: usize = 2 * GRID_SIZE;

/// The parameters that interpret a sample as an image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EdgeDescriptor {
    /// Height, width and channels.
    #[serde(rename = "size")]
    pub(crate) image_shape: [usize; 3],
    /// The values of black and white.
    pub(crate) range: [f64; 2],
}

impl EdgeDescriptor {
    /// Returns the image shape that samples of `shape` may have, if it is large enough. A flat
    /// sample may be a square gray or RGB image.
    pub(crate) fn infer_image_shape(shape: &[usize]) -> Option<[usize; 3]> {
        let as_square = |length: usize, channels: usize| {
            let side = (length / channels).isqrt();
            (side * side * channels == length).then_some([side, side, channels])
        };
        let image_shape = match *shape {
            [length] => as_square(length, 1).or(as_square(length, 3))?,
            [height, width] | [1, height, width @ (5..)] => [height, width, 1],
            [height, width, channels @ 1..=4] => [height, width, channels],
            _ => return None,
        };
        (image_shape[0].min(image_shape[1]) >= MIN_IMAGE_SIDE).then_some(image_shape)
    }

    pub(crate) fn feature_count(&self) -> usize {
        GRID_SIZE * GRID_SIZE * (ORIENTATION_COUNT + self.image_shape[2])
    }

    /// Maps black to 0 and white to 1, and clamps to 0..=2. NaN is preserved.
    #[inline(always)]
    pub(crate) fn normalise_intensity(&self, value: f64) -> f64 {
        let intensity = (value - self.range[0]) * (self.range[1] - self.range[0]).recip();
        intensity.clamp(0.0, 2.0)
    }

    /// Computes the features of `images`, which hold one image of normalised intensities per
    /// column.
    pub(crate) fn compute_features(&self, images: &Matrix) -> Matrix {
        let (length, mut features) =
            (images.nrows(), Matrix::zeros(self.feature_count(), images.ncols()));
        let groups = features.as_mut_slice().chunks_mut(LANES * self.feature_count());
        let groups = groups.zip(images.as_slice().chunks(LANES * length));
        parallel_map(groups, 5 * LANES * length, |(features, images)| {
            let mut pixels = vec![[0.0; LANES]; length];
            // Each SIMD lane processes one image.
            for (lane, image) in images.chunks(length).enumerate().take(LANES) {
                pixels.iter_mut().zip(image).for_each(|(pixel, &value)| pixel[lane] = value);
            }
            let pooled = dispatch!(instruction_set(), simd => self.pool_cells(simd, &pixels));
            for (lane, features) in
                features.chunks_mut(self.feature_count()).enumerate().take(LANES)
            {
                features.iter_mut().zip(&pooled).for_each(|(feature, cell)| *feature = cell[lane]);
            }
        });
        features
    }

    #[inline(always)]
    fn pool_cells<S: Simd>(&self, simd: S, pixels: &[[f32; LANES]]) -> Vec<[f32; LANES]> {
        let ([height, width, channels], zero) = (self.image_shape, f32x16::splat(simd, 0.0));
        let (planes, mut gray) = (ORIENTATION_COUNT + channels, vec![zero; height * width]);
        for (gray, pixel) in gray.iter_mut().zip(pixels.chunks_exact(channels)) {
            for value in pixel {
                *gray += f32x16::load_array_ref(simd, value) * (channels as f32).recip();
            }
        }
        // A padding cell on each side receives the weight that falls outside the grid.
        let (mut cells, mut row) = (
            vec![zero; (GRID_SIZE + 2) * GRID_SIZE * planes],
            vec![zero; (GRID_SIZE + 2) * planes],
        );
        for y in 0..height {
            row.fill(zero);
            for x in 0..width {
                let dx = gray[y * width + (x + 1).min(width - 1)]
                    - gray[y * width + x.saturating_sub(1)];
                let dy = gray[(y + 1).min(height - 1) * width + x]
                    - gray[y.saturating_sub(1) * width + x];
                // Decompose the gradient along its two nearest orientations: one axis and one diagonal.
                let mut values = [zero; ORIENTATION_COUNT + 4];
                for (values, (a, b)) in values.as_chunks_mut::<2>().0.iter_mut().zip([
                    (dx, dy),
                    (dy, -dx),
                    (-dx, -dy),
                    (-dy, dx),
                ]) {
                    (values[0], values[1]) = ((a - b.abs()).max(0.0), a.min(b).max(0.0) * SQRT_2);
                }
                for (value, colour) in values[ORIENTATION_COUNT..]
                    .iter_mut()
                    .zip(&pixels[(y * width + x) * channels..][..channels])
                {
                    *value = f32x16::load_array_ref(simd, colour) * 0.25;
                }
                add_to_nearest_cells(&values[..planes], x, width, &mut row);
            }
            add_to_nearest_cells(&row[planes..][..GRID_SIZE * planes], y, height, &mut cells);
        }
        let mut roots = vec![[0.0; LANES]; self.feature_count()];
        for (root, cell) in roots.iter_mut().zip(&cells[GRID_SIZE * planes..]) {
            cell.sqrt().store_array(root);
        }
        roots
    }
}

/// Adds the `values` of one pixel, along an axis of `side` pixels, to the two nearest `cells` with
/// linear interpolation weights.
#[inline(always)]
fn add_to_nearest_cells<S: Simd>(
    values: &[f32x16<S>],
    pixel_index: usize,
    side: usize,
    cells: &mut [f32x16<S>],
) {
    let cells_per_pixel = GRID_SIZE as f32 / side as f32;
    let position = (pixel_index as f32 + 0.5) * cells_per_pixel + 0.5;
    let (near, far) = cells[position as usize * values.len()..].split_at_mut(values.len());
    let fraction = position - (position as usize) as f32;
    for ((near, far), &value) in near.iter_mut().zip(far).zip(values) {
        (*near, *far) = (
            *near + value * (cells_per_pixel * (1.0 - fraction)),
            *far + value * (cells_per_pixel * fraction),
        );
    }
}
