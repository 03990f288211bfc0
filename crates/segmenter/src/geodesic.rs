//! The geodesic distance transform by raster scans: the cost of the cheapest path from a set
//! of pixels to every pixel.
//!
//! See Toivanen, "New geodesic distance transforms for gray-scale images", Pattern Recognition
//! Letters 17(5), 1996.

use ceilnet_compute::vectorized;
use ceilnet_image::Plane;

use crate::lattice::Lattice;

/// An iteration is one forward and one backward scan, and finds paths with one more reversal.
const MAX_ITERATIONS: usize = 8;

/// Returns each pixel's distance from the nearest of `sources`. `costs` holds the cost of the step
/// along each of [`Lattice::list_neighbor_offsets`]. The scans stop once an iteration lowers the
/// total distance by less than 2%.
pub(crate) fn compute_distances(lattice: Lattice, costs: &[Plane], sources: &[usize]) -> Plane {
    let ([depth, height, width], mut distances) = (lattice.shape, lattice.create_plane(1e6));
    sources.iter().for_each(|&pixel| distances.values[pixel] = 0.0);
    let (values, offsets) = (&mut distances.values, lattice.list_neighbor_offsets());
    for _ in 0..MAX_ITERATIONS {
        let previous_total: f64 = values.iter().map(|&distance| f64::from(distance)).sum();
        let rows = (0..depth * height).map(|row| (row, true));
        for (row, is_forward) in rows.clone().chain(rows.rev().map(|(row, _)| (row, false))) {
            for (&((dz, dy, dx), _), costs) in offsets.iter().zip(costs).skip(1) {
                // The step leads from the row `earlier` to the row `stride` after it.
                let stride = dz * height + dy as usize;
                let Some(earlier) = row.checked_sub(if is_forward { stride } else { 0 }) else {
                    continue;
                };
                if earlier % height + dy as usize >= height || earlier / height + dz >= depth {
                    continue;
                }
                let (upper, lower) = values[earlier * width..].split_at_mut(stride * width);
                let (top, bottom) = (usize::from(dx < 0), usize::from(dx > 0));
                let (upper, lower) = (&mut upper[top..width], &mut lower[bottom..width]);
                let (target, source) = if is_forward { (lower, upper) } else { (upper, lower) };
                relax_from_row(target, source, &costs.row(earlier)[top..]);
            }
            relax_within_row(&mut values[row * width..][..width], costs[0].row(row));
        }
        if values.iter().map(|&distance| f64::from(distance)).sum::<f64>() > 0.98 * previous_total {
            break;
        }
    }
    distances
}

/// Shortens the distances in `target` by paths from the adjacent row `source`.
fn relax_from_row(target: &mut [f32], source: &[f32], costs: &[f32]) {
    let steps = target.iter_mut().zip(source).zip(costs);
    vectorized(
        #[inline(always)]
        || steps.for_each(|((target, source), cost)| *target = select_min(*target, source + cost)),
    );
}

/// Shortens the distances in `row` by paths within it, rightwards and then leftwards.
fn relax_within_row(row: &mut [f32], costs: &[f32]) {
    let mut path_cost = f32::MAX;
    for (distance, cost) in row.iter_mut().zip(costs) {
        *distance = select_min(*distance, path_cost);
        path_cost = *distance + cost;
    }
    for (distance, cost) in row.iter_mut().zip(costs).rev() {
        *distance = select_min(*distance, path_cost + cost);
        path_cost = *distance;
    }
}

/// Faster than `f32::min`, which handles NaN.
#[inline(always)]
fn select_min(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}
