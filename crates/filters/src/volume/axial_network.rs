//! Smooths denoised slices along Z with a ceiling network.
//!
//! The errors that remain in different slices are nearly independent. Each voxel is therefore
//! coupled to those above and below it, strongly where the slices differ by no more than such
//! errors. The 2-D filter has already applied the couplings within a slice.

use ceilnet_compute::{try_parallel_map, vectorized};
use ceilnet_grid::{GridNetwork, Level, Stencil, compute_axis_weights};
use ceilnet_image::Plane;

use crate::Error;
use crate::planar::{PlanarImage, Quantizer, find_min_max};

/// The weight a of a voxel's estimate.
const FIDELITY: f32 = 2048.0;
/// The coupling between equal slices at the pixels' spacing, relative to [`FIDELITY`].
const MAX_COUPLING: f32 = 6.0;
/// The local RMS difference between such slices, as a multiple of σ, that quarters their coupling.
const EDGE_THRESHOLD: f32 = 0.26;
/// The number of levels per σ. With fewer, rounding stops the descent early.
const LEVELS_PER_SIGMA: f32 = 256.0;
/// The limit of a voxel's change, as a multiple of σ. It matters only if the levels are coarse.
const MAX_CHANGE: f32 = 1.0;
/// The approximate number of voxels in one network, and the range of its number of rows.
const STRIP_VOXEL_COUNT: usize = 1 << 18;
const STRIP_HEIGHTS: [usize; 2] = [4, 32];

/// Some rows of each slice of a volume. No coupling crosses its boundary.
struct Strip<'a> {
    width: usize,
    /// The values, indexed by channel and then by slice.
    channels: Vec<Vec<&'a mut [f32]>>,
}

/// Smooths `volumes`, which are lists of slices in units of σ, in place.
pub(super) fn smooth_volumes<'a>(
    volumes: impl Iterator<Item = Vec<&'a mut PlanarImage>>,
    spacing: [f64; 3],
) -> Result<(), Error> {
    // As in a random walk, the variance of the difference is proportional to the distance.
    let proximity = compute_axis_weights(spacing)[0].sqrt();
    let strips: Vec<Strip<'_>> = volumes.flat_map(split_into_strips).collect();
    try_parallel_map(strips, 20 * STRIP_VOXEL_COUNT, |strip| strip.smooth(proximity)).map(drop)
}

fn split_into_strips(slices: Vec<&mut PlanarImage>) -> Vec<Strip<'_>> {
    let ([height, width], channel_count) = (slices[0].size, slices[0].channels.len());
    let [min_height, max_height] = STRIP_HEIGHTS;
    let strip_height = (STRIP_VOXEL_COUNT / (slices.len() * width)).clamp(min_height, max_height);
    let create_strip = |_| Strip { width, channels: (0..channel_count).map(|_| vec![]).collect() };
    let mut strips: Vec<Strip<'_>> = (0..height.div_ceil(strip_height)).map(create_strip).collect();
    for (channel, values) in
        slices.into_iter().flat_map(|slice| slice.channels.iter_mut().enumerate())
    {
        for (strip, rows) in strips.iter_mut().zip(values.chunks_mut(strip_height * width)) {
            strip.channels[channel].push(rows);
        }
    }
    strips
}

impl Strip<'_> {
    /// `proximity` is the pixels' spacing divided by that of the slices, and at most 1.
    fn smooth(self, proximity: f32) -> Result<(), Error> {
        let stencil = self.build_stencil(proximity)?;
        for slices in self.channels {
            let values = slices.iter().map(|rows| &**rows).collect::<Vec<_>>().concat();
            let limits @ [low, high] = find_min_max([&values]);
            let max_level = (((high - low) * LEVELS_PER_SIGMA) as Level).max(1);
            let quantizer = Quantizer::new(limits, max_level);
            let observed = quantizer.quantize(&values);
            let network = GridNetwork {
                stencil: &stencil,
                resolution: max_level,
                observed: &observed,
                fidelity: FIDELITY as u16,
                free: None,
            };
            let state = network.run(&observed, usize::MAX)?.state;
            let length = slices[0].len();
            for (rows, (new, old)) in
                slices.into_iter().zip(state.chunks(length).zip(observed.chunks(length)))
            {
                // Adding the change keeps the quantisation error out of the result.
                for ((value, &new), &old) in rows.iter_mut().zip(new).zip(old) {
                    let change = quantizer.step * (f32::from(new) - f32::from(old));
                    *value += change.clamp(-MAX_CHANGE, MAX_CHANGE);
                }
            }
        }
        Ok(())
    }

    fn build_stencil(&self, proximity: f32) -> Result<Stencil, ceilnet_grid::Error> {
        let (depth, length) = (self.channels[0].len(), self.channels[0][0].len());
        let scale = proximity.sqrt() / (EDGE_THRESHOLD.powi(2) * self.channels.len() as f32);
        let compute_couplings = |z: usize| {
            let mut squares = Plane { width: self.width, values: vec![0.0; length] };
            for slices in &self.channels {
                for ((sum, a), b) in squares.values.iter_mut().zip(&*slices[z]).zip(&*slices[z + 1])
                {
                    *sum += (a - b) * (a - b);
                }
            }
            let max_coupling = FIDELITY * MAX_COUPLING * proximity;
            squares.box_blur(1).map(|square| max_coupling / (1.0 + scale * square).powi(2))
        };
        let couplings: Vec<Plane> = (0..depth - 1).map(compute_couplings).collect();
        Stencil::new_3d([depth, length / self.width, self.width], &[(1, 0, 0)], None, |tile| {
            let Some(couplings) = couplings.get(tile.slice) else { return };
            vectorized(
                #[inline(always)]
                || {
                    for y in tile.rows.clone() {
                        tile.set(0, y, &couplings.row(y)[tile.columns.clone()]);
                    }
                },
            );
        })
    }
}
