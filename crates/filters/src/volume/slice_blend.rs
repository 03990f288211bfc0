//! Blends the 3-D solution of an inpainting problem with that of each slice alone.
//!
//! The 2-D filter follows edges, so it is the more accurate one where the known voxels of the same
//! slice are nearer than those of other slices. The weights are those of inverse distance weighting.

use ceilnet_array::Array;
use ceilnet_compute::try_parallel_map;
use ceilnet_image::chunks::convert_values;

use super::biharmonic::choose_limits;
use super::pyramid::MaskedVolume;
use crate::{Error, inpaint};

/// The power of the inverse distances.
const DISTANCE_POWER: i32 = 4;

/// Updates the unknown values of `volume`, which must hold the 3-D solution.
pub(super) fn blend_with_slices(volume: &mut MaskedVolume) -> Result<(), Error> {
    let MaskedVolume { size: [_, height, width], spacing, ref mut values, ref is_unknown } =
        *volume;
    let (length, [slice_step, row_step]) =
        (height * width, [0, 1].map(|i| (spacing[i] / spacing[2]) as f32));
    let slice_counts = count_slices_to_known(is_unknown, length);
    let slices = values.chunks_mut(length).zip(is_unknown.chunks(length)).enumerate();
    try_parallel_map(slices, 100 * length, |(z, (values, mask))| {
        if !(mask.contains(&true) && mask.contains(&false)) {
            return Ok(());
        }
        let solution = inpaint_slice(values, mask, [height, width])?;
        let distances = compute_distances(mask, width, row_step);
        for pixel in (0..length).filter(|&pixel| mask[pixel]) {
            let ratio = match slice_counts[z * length + pixel] {
                u16::MAX => 0.0,
                count => distances[pixel] / (f32::from(count) * slice_step),
            };
            values[pixel] +=
                (solution[pixel] as f32 - values[pixel]) / (1.0 + ratio.powi(DISTANCE_POWER));
        }
        Ok(())
    })
    .map(drop)
}

/// Returns the number of slices from each voxel to the nearest known one along Z, or `u16::MAX` if
/// there is none nearer. A slice has `length` voxels.
fn count_slices_to_known(is_unknown: &[bool], length: usize) -> Vec<u16> {
    let mut counts = convert_values(
        is_unknown,
        #[inline(always)]
        |&flag| u16::MAX * u16::from(flag),
    );
    let depth = counts.len() / length;
    let steps = (1..depth).map(|z| [z - 1, z]).chain((1..depth).rev().map(|z| [z, z - 1]));
    for slices in steps {
        let [source, target] = counts
            .get_disjoint_mut(slices.map(|z| z * length..(z + 1) * length))
            .expect("adjacent slices are disjoint");
        for (count, previous) in target.iter_mut().zip(source) {
            *count = previous.saturating_add(1).min(*count);
        }
    }
    counts
}

fn inpaint_slice(values: &[f32], mask: &[bool], size: [usize; 2]) -> Result<Vec<f64>, Error> {
    let [low, high] = choose_limits(values, mask, [1, size[0], size[1]]);
    let values: Vec<f32> = values.iter().map(|value| value.clamp(low, high)).collect();
    let mask: Vec<u8> = mask.iter().map(|&flag| flag.into()).collect();
    let [values, mask] = [Array::new(&size, values), Array::new(&size, mask)]
        .map(|array| array.expect("a slice has one value per pixel"));
    Ok(inpaint(&values, &mask)?.to_f64())
}

/// Returns each pixel's taxicab distance from the nearest unmasked one, in columns. Adjacent rows
/// are `row_step` apart.
fn compute_distances(mask: &[bool], width: usize, row_step: f32) -> Vec<f32> {
    let mut distances: Vec<f32> =
        mask.iter().map(|&is_masked| if is_masked { f32::INFINITY } else { 0.0 }).collect();
    // The second pass runs on the reversed image.
    for _ in 0..2 {
        for index in 1..distances.len() {
            if distances[index] > 0.0 {
                let left = if index % width > 0 { distances[index - 1] } else { f32::INFINITY };
                let above =
                    index.checked_sub(width).map_or(f32::INFINITY, |above| distances[above]);
                distances[index] = distances[index].min(left + 1.0).min(above + row_step);
            }
        }
        distances.reverse();
    }
    distances
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slice_counts_reach_nearest_known_voxel_in_either_direction() {
        let is_unknown = [1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 0, 1].map(|flag| flag == 1);
        let counts = count_slices_to_known(&is_unknown, 2);
        assert_eq!(counts, [1, 0, 1, 2, 1, 0].map(|count| [count, u16::MAX]).as_flattened());
    }
}
