//! Operations across a set of planes: the channels of an image, or the scores of its labels.

use ceilnet_compute::vectorized;
use ceilnet_image::Plane;

/// Returns the mean of all `planes`, but at least 1e-12, so that it can be a divisor.
pub(crate) fn compute_positive_mean(planes: &[Plane]) -> f32 {
    (planes.iter().map(Plane::mean).sum::<f32>() / planes.len() as f32).max(1e-12)
}

/// Scales the values of each pixel so that they sum to 1 over `planes`.
pub(crate) fn normalize_planes(planes: &mut [Plane]) {
    let mut totals = planes[0].map(|value| f32::MIN_POSITIVE + value);
    planes[1..].iter().for_each(|plane| totals.update_with(plane, |total, value| total + value));
    // The lower bound avoids subnormal numbers, whose arithmetic is slow.
    for plane in planes {
        plane.update_with(&totals, |value, total| select_max(value / total, 1e-12));
    }
}

/// Faster than `f32::max`. It returns `b` if either is NaN.
#[inline(always)]
pub(crate) fn select_max(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

/// Returns the index of the plane with the largest value at each pixel; the first in a tie.
pub(crate) fn argmax_planes(planes: &[Plane]) -> Plane<u8> {
    let (mut best, mut indices) = (planes[0].clone(), Plane::from_constant(planes[0].size(), 0));
    for (plane, index) in planes.iter().zip(0..=u8::MAX).skip(1) {
        let pixels = best.values.iter_mut().zip(&mut indices.values).zip(&plane.values);
        vectorized(
            #[inline(always)]
            move || {
                for ((best, best_index), &value) in pixels {
                    // The indices ascend, so the maximum selects without a branch.
                    *best_index = (index * u8::from(value > *best)).max(*best_index);
                    *best = select_max(value, *best);
                }
            },
        );
    }
    indices
}

/// Returns, for each plane, the indices of the pixels at which it has the largest value.
pub(crate) fn group_pixels_by_argmax(planes: &[Plane]) -> Vec<Vec<usize>> {
    let mut regions = vec![Vec::new(); planes.len()];
    argmax_planes(planes)
        .values
        .iter()
        .enumerate()
        .for_each(|(pixel, &plane)| regions[usize::from(plane)].push(pixel));
    regions
}

/// Returns the value that has `fraction` of the other `values` below it, or 0 if there are none.
pub(crate) fn compute_quantile(values: impl IntoIterator<Item = f64>, fraction: f64) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((fraction * last as f64).round() as usize, f64::total_cmp).1
}
