//! Removes Gaussian noise from a stack in two steps.
//!
//! [`super::slice_pairs`] filters each slice once with either neighbour, and the two estimates are
//! averaged. [`super::axial_network`] then smooths the result along Z. The estimates of the whole
//! stack are held as `f32`, so that both steps divide into many independent items.

use std::sync::{Mutex, PoisonError};

use ceilnet_array::Values;
use ceilnet_compute::{parallel_map, thread_count, try_parallel_map};
use ceilnet_image::Image;

use super::{axial_network, slice_pairs};
use crate::noise_model::{NoiseModel, StabilizedTile};
use crate::tiles::choose_tiles;
use crate::{Error, check_memory};

/// The working memory of the 2-D filter, in bytes per value of a tile.
const BYTES_PER_TILE_VALUE: usize = 256;

/// Writes the channels of `model`, without their noise, to `output`. Each frame of `stack` must
/// have at least two slices. Returns the number of values that were replaced as impulses.
pub(crate) fn remove_noise(
    stack: &Image<'_>,
    model: &NoiseModel<'_>,
    output: &Mutex<Values<'_>>,
) -> Result<f64, Error> {
    let (depth, frame_depth) = (stack.depth(), stack.depth() / stack.frame_count());
    let tiles = choose_tiles(depth - stack.frame_count(), stack.size());
    let slice_length = model.group().channels.len()
        * tiles.iter().map(|tile| tile.outer.rows.len() * tile.outer.columns.len()).sum::<usize>();
    let tile_length = slice_length / tiles.len();
    check_memory(4 * depth * slice_length + thread_count() * BYTES_PER_TILE_VALUE * tile_length)?;
    let slices = try_parallel_map(0..depth, slice_length, |z| Ok::<_, Error>(model.open_slice(z)))?;

    // The estimate of slice z of tile t has the index t * depth + z.
    let estimates: Vec<Mutex<Option<StabilizedTile>>> =
        (0..tiles.len() * depth).map(|_| Mutex::default()).collect();
    let pairs: Vec<usize> =
        (0..estimates.len()).filter(|index| !(index + 1).is_multiple_of(frame_depth)).collect();
    try_parallel_map(pairs, 1000 * tile_length, |index| {
        let read_tile = |index: usize| slices[index % depth].read_tile(&tiles[index / depth].outer);
        let (mut first, mut second) = (read_tile(index)?, read_tile(index + 1)?);
        slice_pairs::denoise_pair(model, &mut first.image, &mut second.image)?;
        merge_estimate(&estimates[index], first);
        merge_estimate(&estimates[index + 1], second);
        Ok::<_, Error>(())
    })?;
    let mut estimates: Vec<StabilizedTile> = (estimates.into_iter())
        .map(|estimate| estimate.into_inner().ok().flatten().expect("each slice is in a pair"))
        .collect();

    let volumes = estimates.chunks_mut(frame_depth);
    axial_network::smooth_volumes(
        volumes.map(|volume| volume.iter_mut().map(|estimate| &mut estimate.image).collect()),
        stack.voxel_spacing(),
    )?;

    let impulse_counts =
        parallel_map(estimates.into_iter().enumerate(), 10 * tile_length, |(index, estimate)| {
            let tile = &tiles[index / depth];
            // Impulses in the margin belong to other tiles.
            let impulse_count = estimate.impulse_count as f64 * tile.compute_inner_fraction();
            slices[index % depth].write_tile(estimate, tile, output);
            impulse_count
        });
    Ok(impulse_counts.into_iter().sum())
}

/// Stores `new` in `target`, or averages the two. A slice has at most two estimates, so the order
/// in which threads deliver them doesn't matter.
fn merge_estimate(target: &Mutex<Option<StabilizedTile>>, new: StabilizedTile) {
    match &mut *target.lock().unwrap_or_else(PoisonError::into_inner) {
        Some(previous) => {
            for (values, new) in previous.image.channels.iter_mut().zip(&new.image.channels) {
                values.iter_mut().zip(new).for_each(|(value, new)| *value = 0.5 * (*value + new));
            }
        }
        empty => *empty = Some(new),
    }
}
