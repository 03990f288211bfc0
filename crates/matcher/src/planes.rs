//! Elementwise maps and reductions over planes of equal length, written to auto-vectorise.

use ceilnet_compute::vectorized;

/// The number of partial sums. With this many, the compiler vectorises any loop body.
const LANES: usize = 64;

/// Applies `f` elementwise. The loop vectorises only if `f` captures by value, not by reference.
#[inline(always)]
pub(crate) fn map_planes<A: Copy, T, const N: usize>(
    planes: [&[A]; N],
    f: impl Fn([A; N]) -> T + Copy,
) -> Vec<T> {
    vectorized(
        #[inline(always)]
        move || {
            let (f, length) = (f, planes[0].len());
            let planes = planes.map(|plane| &plane[..length]);
            let mut results = Vec::with_capacity(length);
            results.extend((0..length).map(
                #[inline(always)]
                move |i| f(std::array::from_fn(|plane| planes[plane][i])),
            ));
            results
        },
    )
}

/// Sums each of the `K` `terms` over all elements: in `f32` within blocks and in `f64` across
/// blocks, in the same order on every instruction set.
#[inline(always)]
pub(crate) fn sum_terms<const N: usize, const K: usize>(
    planes: [&[f32]; N],
    terms: impl Fn([f32; N]) -> [f32; K] + Copy,
) -> [f64; K] {
    vectorized(
        #[inline(always)]
        move || {
            let (terms, length, mut totals) = (terms, planes[0].len(), [0.0; K]);
            for first in (0..length).step_by(LANES * LANES) {
                let mut sums = [[0.0; LANES]; K];
                let end = length.min(first + LANES * LANES);
                for block in first / LANES..end / LANES {
                    accumulate_lanes(
                        &mut sums,
                        planes.map(|plane| &plane[block * LANES..][..LANES]),
                        terms,
                    );
                }
                accumulate_lanes(
                    &mut sums,
                    planes.map(|plane| &plane[end - end % LANES..end]),
                    terms,
                );
                for (total, sums) in totals.iter_mut().zip(&sums) {
                    *total += f64::from(reduce_lanes(sums));
                }
            }
            totals
        },
    )
}

pub(crate) fn sum_plane(plane: &[f32]) -> f64 {
    sum_terms([plane], |[value]| [value])[0]
}

pub(crate) fn dot_planes(a: &[f32], b: &[f32]) -> f64 {
    sum_terms([a, b], |[a, b]| [a * b])[0]
}

pub(crate) fn multiply_planes(a: &[f32], b: &[f32]) -> Vec<f32> {
    map_planes([a, b], |[a, b]| a * b)
}

/// Returns the 25th percentile of `values`, or 0 if there are none.
pub(crate) fn lower_quartile(mut values: Vec<f32>) -> f32 {
    let rank = values.len() / 4;
    if values.is_empty() { 0.0 } else { *values.select_nth_unstable_by(rank, f32::total_cmp).1 }
}

#[inline(always)]
fn accumulate_lanes<const N: usize, const K: usize>(
    sums: &mut [[f32; LANES]; K],
    rows: [&[f32]; N],
    terms: impl Fn([f32; N]) -> [f32; K],
) {
    for lane in 0..rows[0].len().min(LANES) {
        let terms = terms(std::array::from_fn(|row| rows[row][lane]));
        (0..K).for_each(|k| sums[k][lane] += terms[k]);
    }
}

#[inline(never)]
fn reduce_lanes(lanes: &[f32; LANES]) -> f32 {
    let mut partial_sums = [0.0; 8];
    for chunk in lanes.as_chunks::<8>().0 {
        partial_sums = std::array::from_fn(|i| partial_sums[i] + chunk[i]);
    }
    ((partial_sums[0] + partial_sums[4]) + (partial_sums[2] + partial_sums[6]))
        + ((partial_sums[1] + partial_sums[5]) + (partial_sums[3] + partial_sums[7]))
}
