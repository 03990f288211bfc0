//! Coarse-to-fine biharmonic inpainting of a volume, with ceiling networks on overlapping blocks.
//!
//! The energy is ½ Σ (Δx)² plus a small multiple of ½ Σ |∇x|², with derivatives that respect the
//! spacing. The coarser level supplies the long-range part of the solution, so each block can be
//! solved on its own, with its surroundings clamped. That bounds the memory of the couplings.

use std::ops::Range;

use ceilnet_compute::{is_any_set, parallel_map, try_parallel_map, vectorized};
use ceilnet_grid::{GridNetwork, Level, Stencil, VolumeOffset, compute_axis_weights};

use super::pyramid::MaskedVolume;
use crate::Error;
use crate::planar::Quantizer;

/// The weight of the gradient term, which limits overshoot.
const TENSION: f32 = 0.2;
/// The factor of the integer couplings, the largest of which is 12 + [`TENSION`].
const WEIGHT_SCALE: f32 = 2048.0;
/// The networks' K.
const MAX_LEVEL: Level = 4095;
/// The size of the part of a block whose result is kept.
const BLOCK_SIZE: [usize; 3] = [48, 112, 112];
/// The voxels on each side of that part that are free too, and then discarded.
const MARGIN: usize = 6;
/// The maximum distance between coupled voxels.
const RADIUS: usize = 2;

/// The offsets to the adjacent voxels, to those twice as far, and to the diagonal ones. The first
/// two groups are in the order Z, Y, X.
#[rustfmt::skip]
const OFFSETS: [VolumeOffset; 12] = [
    (1, 0, 0), (0, 1, 0), (0, 0, 1),
    (2, 0, 0), (0, 2, 0), (0, 0, 2),
    (1, 1, 0), (1, -1, 0), (1, 0, 1), (1, 0, -1), (0, 1, 1), (0, 1, -1),
];

/// A cuboid of voxels: its ranges along Z, Y and X.
#[derive(Clone)]
struct Block([Range<usize>; 3]);

impl Block {
    fn size(&self) -> [usize; 3] {
        self.0.each_ref().map(Range::len)
    }

    fn contains(&self, position: [usize; 3]) -> bool {
        (0..3).all(|axis| self.0[axis].contains(&position[axis]))
    }

    fn expand_within(&self, margin: usize, size: [usize; 3]) -> Self {
        Self([0, 1, 2].map(|axis| {
            self.0[axis].start.saturating_sub(margin)..size[axis].min(self.0[axis].end + margin)
        }))
    }

    /// Iterates over the positions in ZYX order.
    fn iter_positions(&self) -> impl Iterator<Item = [usize; 3]> {
        let [slices, rows, columns] = &self.0;
        let lines = slices.clone().flat_map(|z| rows.clone().map(move |y| (z, y)));
        lines.flat_map(|(z, y)| columns.clone().map(move |x| [z, y, x]))
    }

    /// Returns the bounding box of the unknown voxels in this block, or `None` if there is none.
    fn shrink_to_unknown(&self, volume: &MaskedVolume) -> Option<Self> {
        let (mut start, mut end) = ([usize::MAX; 3], [0; 3]);
        self.iter_positions()
            .filter(|&position| volume.is_unknown[volume.to_index(position)])
            .for_each(|position| {
                start = [0, 1, 2].map(|axis| start[axis].min(position[axis]));
                end = [0, 1, 2].map(|axis| end[axis].max(position[axis] + 1));
            });
        (end[0] > 0).then(|| Self([0, 1, 2].map(|axis| start[axis]..end[axis])))
    }
}

/// Replaces the unknown values of `volume`, which needs a known one.
pub(super) fn fill_unknown(volume: &mut MaskedVolume) -> Result<(), Error> {
    if !is_any_set(&volume.is_unknown) {
        return Ok(());
    }
    let mut coarse = volume.downsample()?;
    fill_unknown(&mut coarse)?;
    volume.upsample_unknown(&coarse)?;
    drop(coarse);

    let counts = Block([0, 1, 2].map(|axis| 0..volume.size[axis].div_ceil(BLOCK_SIZE[axis])));
    let to_block = |position: [usize; 3]| {
        let ranges =
            [0, 1, 2].map(|i| position[i] * BLOCK_SIZE[i]..(position[i] + 1) * BLOCK_SIZE[i]);
        Block(ranges).expand_within(0, volume.size)
    };
    let blocks: Vec<Block> = counts.iter_positions().map(to_block).collect();
    let solutions = try_parallel_map(blocks, 1 << 24, |block| {
        let Some(inner) = block.shrink_to_unknown(volume) else { return Ok(None) };
        solve_block(volume, &inner).map(|values| Some((inner, values)))
    })?;
    let [_, height, width] = volume.size;
    let mut parts_by_slice = vec![Vec::new(); volume.size[0]];
    for (inner, slices) in solutions.iter().flatten() {
        inner.0[0]
            .clone()
            .zip(slices)
            .for_each(|(z, values)| parts_by_slice[z].push((inner, values)));
    }
    let slices =
        volume.values.chunks_mut(height * width).zip(volume.is_unknown.chunks(height * width));
    parallel_map(slices.zip(parts_by_slice), height * width, |((values, is_unknown), parts)| {
        for (Block([_, rows, columns]), solution) in parts {
            let indices = rows.clone().flat_map(|y| columns.clone().map(move |x| y * width + x));
            for (index, &value) in indices.filter(|&index| is_unknown[index]).zip(solution) {
                values[index] = value;
            }
        }
    });
    Ok(())
}

/// Runs the network around `inner` to a fixed point, and returns the values of its unknown voxels
/// in each slice.
fn solve_block(volume: &MaskedVolume, inner: &Block) -> Result<Vec<Vec<f32>>, Error> {
    let free = inner.expand_within(MARGIN, volume.size);
    let outer = free.expand_within(RADIUS, volume.size);
    let (mut values, mut is_free) = (Vec::new(), Vec::new());
    outer.iter_positions().for_each(|position| {
        let index = volume.to_index(position);
        values.push(volume.values[index]);
        is_free.push(volume.is_unknown[index] && free.contains(position));
    });
    let quantizer = Quantizer::new(choose_limits(&values, &is_free, outer.size()), MAX_LEVEL);
    let levels = quantizer.quantize(&values);
    let axis_weights = compute_axis_weights(volume.compute_effective_spacing());
    let stencil = build_stencil(outer.size(), axis_weights, &is_free)?;
    let network = GridNetwork {
        stencil: &stencil,
        resolution: MAX_LEVEL,
        observed: &levels,
        fidelity: 0,
        free: Some(&is_free),
    };
    let solution = quantizer.dequantize(&network.run(&levels, usize::MAX)?.state);
    let mut results = vec![Vec::new(); inner.size()[0]];
    outer.iter_positions().enumerate().for_each(|(index, position)| {
        if is_free[index] && inner.contains(position) {
            results[position[0] - inner.0[0].start].push(solution[index]);
        }
    });
    Ok(results)
}

/// Returns the range of values that the levels cover: twice that of the free voxels and their
/// neighbours. An extreme value elsewhere then doesn't make the levels coarse.
pub(super) fn choose_limits(
    values: &[f32],
    is_free: &[bool],
    [_, height, width]: [usize; 3],
) -> [f32; 2] {
    let (mut low, mut high) = (f32::INFINITY, f32::NEG_INFINITY);
    for index in (0..values.len()).filter(|&index| is_free[index]) {
        for step in [0, 1, width, height * width] {
            for value in
                [index + step, index.wrapping_sub(step)].iter().filter_map(|&i| values.get(i))
            {
                (low, high) = (low.min(*value), high.max(*value));
            }
        }
    }
    [low - 0.5 * (high - low), high + 0.5 * (high - low)]
}

/// Builds the couplings, which are the off-diagonal entries of -(L² + [`TENSION`] L). L is the
/// Laplacian of the grid graph whose edges along each axis have that axis's weight.
fn build_stencil(
    size: [usize; 3],
    axis_weights: [f32; 3],
    is_free: &[bool],
) -> Result<Stencil, ceilnet_grid::Error> {
    // A voxel's degree is the sum of these terms over the three axes.
    let compute_degree_term = |axis: usize, index: usize| {
        axis_weights[axis] * (f32::from(index > 0) + f32::from(index + 1 < size[axis]))
    };
    let compute_weight = |position: [usize; 3], (dz, dy, dx): VolumeOffset| {
        let steps = [dz, dy.unsigned_abs(), dx.unsigned_abs()];
        let product: f32 = (0..3).map(|axis| axis_weights[axis].powi(steps[axis] as i32)).product();
        let sum_degree_terms = |i: usize| {
            compute_degree_term(i, position[i]) + compute_degree_term(i, position[i] + steps[i])
        };
        let factor = match steps {
            _ if steps.contains(&2) => -1.0,
            [1, 1, _] | [1, _, 1] | [_, 1, 1] => -2.0,
            _ => TENSION + (0..3).map(sum_degree_terms).sum::<f32>(),
        };
        WEIGHT_SCALE * product * factor
    };
    Stencil::new_3d(size, &OFFSETS, Some(is_free), |tile| {
        let mut weights = Vec::new();
        for (offset_index, offset) in OFFSETS.into_iter().enumerate() {
            for y in tile.rows.clone() {
                // Rows differ only at the border.
                if y == tile.rows.start || y == 1 || y + 2 >= size[1] {
                    let columns = tile.columns.clone();
                    weights = columns.map(|x| compute_weight([tile.slice, y, x], offset)).collect();
                }
                vectorized(
                    #[inline(always)]
                    || tile.set(offset_index, y, &weights),
                );
            }
        }
    })
}
