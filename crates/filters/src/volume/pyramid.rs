//! A volume with unknown voxels, and its coarser versions.

use ceilnet_compute::{Cancelled, try_parallel_map};

/// An axis is halved if its spacing is below this multiple of the smallest. Halving only the fine
/// axes makes the coarser volumes isotropic.
const MAX_SPACING_RATIO: f64 = 1.5;

/// One channel of a volume, in ZYX order.
pub(super) struct MaskedVolume {
    pub(super) size: [usize; 3],
    pub(super) spacing: [f64; 3],
    pub(super) values: Vec<f32>,
    pub(super) is_unknown: Vec<bool>,
}

impl MaskedVolume {
    /// Returns the index in `values` of the voxel at `[z, y, x]`.
    pub(super) fn to_index(&self, [z, y, x]: [usize; 3]) -> usize {
        (z * self.size[1] + y) * self.size[2] + x
    }

    /// Returns the spacing, which is infinite along an axis without neighbours.
    pub(super) fn compute_effective_spacing(&self) -> [f64; 3] {
        [0, 1, 2].map(|axis| if self.size[axis] > 1 { self.spacing[axis] } else { f64::INFINITY })
    }

    /// Returns the next level of the pyramid, in which a voxel is the mean of the known ones that it
    /// covers, or unknown if there is none.
    pub(super) fn downsample(&self) -> Result<Self, Cancelled> {
        let spacing = self.compute_effective_spacing();
        let min_spacing = spacing.into_iter().fold(f64::INFINITY, f64::min);
        let shifts = spacing.map(|step| usize::from(step / min_spacing < MAX_SPACING_RATIO));
        let size = [0, 1, 2].map(|axis| self.size[axis].div_ceil(1 << shifts[axis]));
        let slice_length = size[1] * size[2];
        let mut coarse = Self {
            size,
            spacing: [0, 1, 2].map(|axis| self.spacing[axis] * f64::from(1 << shifts[axis])),
            values: vec![0.0; size[0] * slice_length],
            is_unknown: vec![false; size[0] * slice_length],
        };
        let slices =
            coarse.values.chunks_mut(slice_length).zip(coarse.is_unknown.chunks_mut(slice_length));
        try_parallel_map(slices.enumerate(), 16 * slice_length, |(z, (sums, is_unknown))| {
            let mut counts = vec![0u8; slice_length];
            for fine_z in z << shifts[0]..self.size[0].min((z + 1) << shifts[0]) {
                for y in 0..self.size[1] {
                    let (source, target) =
                        (self.to_index([fine_z, y, 0]), (y >> shifts[1]) * size[2]);
                    for x in (0..self.size[2]).filter(|x| !self.is_unknown[source + x]) {
                        sums[target + (x >> shifts[2])] += self.values[source + x];
                        counts[target + (x >> shifts[2])] += 1;
                    }
                }
            }
            for ((sum, is_unknown), count) in sums.iter_mut().zip(is_unknown).zip(counts) {
                (*sum, *is_unknown) = (*sum / f32::from(count.max(1)), count == 0);
            }
            Ok::<_, Cancelled>(())
        })?;
        Ok(coarse)
    }

    /// Sets the unknown voxels by trilinear interpolation of `coarse`, which is the next level.
    pub(super) fn upsample_unknown(&mut self, coarse: &Self) -> Result<(), Cancelled> {
        // For each axis and index, the two nearest coarse indices with their weights.
        let [z_taps, y_taps, x_taps] = [0, 1, 2].map(|axis| {
            let (length, last) = (self.size[axis], coarse.size[axis] - 1);
            let find_taps = |index: usize| match index % 2 {
                _ if length == last + 1 => [(index, 1.0), (index, 0.0)],
                0 => [(index / 2, 0.75), ((index / 2).saturating_sub(1), 0.25)],
                _ => [(index / 2, 0.75), (last.min(index / 2 + 1), 0.25)],
            };
            (0..length).map(find_taps).collect::<Vec<[(usize, f32); 2]>>()
        });
        let (width, slice_length) = (self.size[2], self.size[1] * self.size[2]);
        let slices = self.values.chunks_mut(slice_length).zip(self.is_unknown.chunks(slice_length));
        try_parallel_map(slices.zip(z_taps), 4 * slice_length, |((values, is_unknown), z_taps)| {
            for index in (0..slice_length).filter(|&index| is_unknown[index]) {
                values[index] = 0.0;
                for (z, z_weight) in z_taps {
                    for (y, y_weight) in y_taps[index / width] {
                        for (x, x_weight) in x_taps[index % width] {
                            let weight = z_weight * y_weight * x_weight;
                            values[index] += weight * coarse.values[coarse.to_index([z, y, x])];
                        }
                    }
                }
            }
            Ok(())
        })
        .map(drop)
    }
}
