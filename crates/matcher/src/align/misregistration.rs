//! Estimates the small displacements that ordinary copies have: a shift by a whole pixel, or the
//! stretch that rounding a thumbnail's size causes.
//!
//! The poses are enumerated, not fitted. A free pose would also explain the difference between two
//! similar shapes, such as two faces.

use ceilnet_image::Plane;

use super::detail::{blur_plane, correlate_detail, extract_detail};
use super::pose::Pose;
use crate::grid::Grid;
use crate::index::Metric;
use crate::planes::sum_terms;
use crate::query::Query;

/// The shorter side, in pixels, below which a pixel is too large a displacement.
const MIN_SIDE: usize = 16;
/// The maximum number of patterns to which poses are fitted.
const PATTERN_COUNT: usize = 4;
/// About this many sketch entries are compared for each shift.
const SCAN_ENTRY_COUNT: usize = 85;
/// The side, in pixels, at which stretches are compared.
const ESTIMATION_SIDE: usize = 96;
/// The shortest side of a thumbnail, in pixels, and the largest factor by which it was reduced.
const MIN_THUMBNAIL_SIDE: usize = 9;
const MAX_REDUCTION_FACTOR: usize = 16;
/// The fraction of a pattern's finest detail that a thumbnail may retain.
const MAX_THUMBNAIL_DETAIL: f64 = 0.7;
/// The fraction of the residual that may remain after a shift, or a stretch, is corrected. Blur
/// accounts for most of a thumbnail's.
const MAX_SHIFT_RESIDUAL: f64 = 0.8;
const MAX_STRETCH_RESIDUAL: f64 = 0.95;

/// Returns the poses near the identity under which `candidate`, or the nearest pattern after a
/// shift, fits the cue much better.
pub(super) fn estimate_misregistrations(query: &Query<'_>, candidate: usize) -> Vec<Pose> {
    let grid = query.grid;
    if grid.height.min(grid.width) < MIN_SIDE {
        return Vec::new();
    }
    let cue = grid.to_plane(query.planes[0].clone());
    let load = |pattern_index| {
        grid.to_plane(grid.to_luma(query.get_pattern(pattern_index), query.index.level_scale()))
    };
    // An odd stride doesn't sample the same columns in every row.
    let stride = (query.index.thumbnail_length() / SCAN_ENTRY_COUNT) | 1;
    let mut nearest_patterns = Vec::new();
    for [y, x] in list_shifts() {
        let planes = [&cue.shift_by(y, x).values[..], &query.weights];
        let scores = query.index.score_sketches(Metric::TruncatedL1, stride, query.cue, planes);
        let pattern = query.index.select_top_k(&scores, 1)[0];
        nearest_patterns.push((scores[pattern], pattern));
    }
    nearest_patterns.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut indices = vec![candidate];
    for (_, pattern) in nearest_patterns {
        indices.extend(
            (indices.len() < PATTERN_COUNT && !indices.contains(&pattern)).then_some(pattern),
        );
    }
    let patterns: Vec<_> = indices.into_iter().map(load).collect();
    estimate_stretch(&cue, &patterns)
        .into_iter()
        .chain(estimate_shift(&cue, &grid.to_plane(query.weights.clone()), &patterns))
        .collect()
}

/// Returns the shifts of at most one pixel along each axis, starting with zero.
fn list_shifts() -> impl Iterator<Item = [isize; 2]> {
    [0, -1, 1].into_iter().flat_map(|y| [0, -1, 1].map(|x| [y, x]))
}

/// Returns the whole-pixel shift that minimises the residual variance against any of `patterns`.
fn estimate_shift(cue: &Plane, weights: &Plane, patterns: &[Plane]) -> Option<Pose> {
    let grid = Grid::from_plane(cue);
    let compute_residual = |[y, x]: [isize; 2]| {
        let [cue, weights] = [cue, weights].map(|plane| plane.shift_by(y, x).values);
        let compute_variance = |pattern: &Plane| {
            let [count, sum, squares] =
                sum_terms([&cue, &pattern.values, &weights], |[a, b, weight]| {
                    [weight, weight * (a - b), weight * (a - b) * (a - b)]
                })
                .map(|total| total / cue.len() as f64);
            squares / count - (sum / count) * (sum / count)
        };
        (
            patterns.iter().map(compute_variance).fold(f64::MAX, f64::min),
            Pose::from_shift([y, x], grid),
        )
    };
    select_best_pose(list_shifts().map(compute_residual), MAX_SHIFT_RESIDUAL)
}

/// Returns the stretch that best registers a thumbnail with any of `patterns`.
///
/// Reduction by an integer factor rounds the size up or down, so the thumbnail covers slightly more
/// or less than the pattern. It also removes the finest detail, so a sharp cue is not stretched.
fn estimate_stretch(cue: &Plane, patterns: &[Plane]) -> Option<Pose> {
    let grid = Grid::from_plane(cue);
    let compute_detail =
        |image: &Plane| sum_terms([&extract_detail(image).values], |[detail]| [detail * detail])[0];
    let smooth =
        |image: &Plane| blur_plane(&image.shrink_to_fit(ESTIMATION_SIDE, ESTIMATION_SIDE), &[1, 1]);
    let min_pattern_detail = compute_detail(cue) / MAX_THUMBNAIL_DETAIL;
    let sharper_patterns =
        patterns.iter().filter(|pattern| compute_detail(pattern) > min_pattern_detail);
    // Give the patterns about the blur of a thumbnail, unless downsampling has removed it.
    let thumbnail_blur: &[_] = if grid.width <= ESTIMATION_SIDE { &[2] } else { &[] };
    let patterns: Vec<_> = sharper_patterns
        .map(|pattern| extract_detail(&blur_plane(&smooth(pattern), thumbnail_blur)))
        .collect();
    let (pattern_grid, cue) = (Grid::from_plane(patterns.first()?), smooth(cue));

    let sides = [grid.height, grid.width].map(|side| side as f32);
    let mut stretches = vec![[1.0; 2]];
    for factor in 2..=(grid.height.min(grid.width) / MIN_THUMBNAIL_SIDE).min(MAX_REDUCTION_FACTOR) {
        for round in [f32::ceil, f32::round, f32::floor] {
            let stretch = sides.map(|side| side / (factor as f32 * round(side / factor as f32)));
            stretches.extend((!stretches.contains(&stretch)).then_some(stretch));
        }
    }
    select_best_pose(
        stretches.into_iter().map(|stretch| {
            let pose = Pose::from_stretch(stretch);
            let warped =
                extract_detail(&pattern_grid.to_plane(pose.warp_image(&cue, pattern_grid)));
            let residuals = patterns.iter().map(|pattern| 1.0 - correlate_detail(pattern, &warped));
            (residuals.fold(f64::MAX, f64::min), pose)
        }),
        MAX_STRETCH_RESIDUAL,
    )
}

/// Returns the pose with the lowest residual, if that is below `max_ratio` times the residual of
/// the first pose, which is the identity.
fn select_best_pose(mut poses: impl Iterator<Item = (f64, Pose)>, max_ratio: f64) -> Option<Pose> {
    let (identity_residual, _) = poses.next()?;
    let (residual, pose) = poses.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (residual < max_ratio * identity_residual).then_some(pose)
}
