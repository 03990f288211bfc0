//! Low-pass filtering of planes, and the correlation of their high-pass components.

use ceilnet_image::Plane;

use crate::grid::Grid;
use crate::planes::sum_terms;

/// The fraction of a pattern that must be visible in a cue.
const MIN_VISIBLE_FRACTION: f64 = 0.08;
/// The number of pixels that must also be visible, unless that is over a quarter of the pattern.
const MIN_VISIBLE_COUNT: f64 = 160.0;

/// Convolves `plane` with the binomial kernel once for each of `radii`, dilated by that radius.
pub(super) fn blur_plane(plane: &Plane, radii: &[usize]) -> Plane {
    let grid = Grid::from_plane(plane);
    let blur = |values: Vec<f32>, &radius| grid.blur_plane(&values, radius);
    grid.to_plane(radii.iter().fold(plane.values.clone(), blur))
}

/// Returns the high-pass component of `plane`.
pub(super) fn extract_detail(plane: &Plane) -> Plane {
    let grid = Grid::from_plane(plane);
    grid.to_plane(grid.map_detail(&plane.values, |detail| detail))
}

/// Returns the correlation of two results of [`extract_detail`]. The invisible pixels of `warped`
/// are NaN. Returns 0 if too few pixels are visible.
pub(super) fn correlate_detail(pattern: &Plane, warped: &Plane) -> f64 {
    let [visible_count, product, a_squares, b_squares] =
        sum_terms([&pattern.values, &warped.values], |[a, b]| {
            if b.is_nan() { [0.0; 4] } else { [1.0, a * b, a * a, b * b] }
        });
    let area = warped.values.len() as f64;
    if visible_count < MIN_VISIBLE_COUNT.clamp(MIN_VISIBLE_FRACTION * area, 0.25 * area) {
        return 0.0;
    }
    product / (a_squares * b_squares).sqrt().max(1e-12)
}
