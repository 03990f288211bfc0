//! Quantile quantisation, for values that uniform levels can't resolve.
//!
//! If one pattern, or one column, is far larger than the rest, uniform levels put most values into
//! a few levels. The quantiser then interpolates between *knots* at quantiles of the values, with
//! the same number of levels in each interval.

use ceilnet_array::{Sample, Values, with_values};

use crate::interpolation::{interpolate_level, to_clamped_fraction};

/// The knots are estimated from at most this many patterns, so their cost is bounded.
const MAX_SAMPLED_PATTERNS: usize = 32;
/// The maximum number of values that are sampled from each of those patterns.
const MAX_SAMPLED_VALUES: usize = 1024;
/// The number of intervals between quantiles.
const INTERVAL_COUNT: usize = 64;
/// Uniform levels are rejected if an eighth of the values lie in less than this fraction of the
/// range. For normal data, that takes an outlier pattern about 100 times larger than the others.
const MIN_FRACTION_OF_RANGE: f64 = 1.0 / 2048.0;

/// Returns the indices of the patterns from which [`fit_knots`] estimates quantiles.
pub(crate) fn select_sampled_patterns(pattern_count: usize) -> impl Iterator<Item = usize> {
    let count = pattern_count.min(MAX_SAMPLED_PATTERNS);
    (0..count).map(move |index| index * pattern_count / count)
}

/// Returns quantiles of the distinct values of `pattern`, so that neither its length nor the zeros
/// of a sparse pattern give it more weight.
pub(crate) fn summarize_pattern(pattern: &Values<'_>) -> Vec<f64> {
    // Multiples of a large prime visit distinct positions, and don't alias with rows or channels.
    const PRIME: u64 = 2_654_435_761;
    let length = pattern.len();
    let positions =
        (0..length.min(MAX_SAMPLED_VALUES) as u64).map(|index| index * PRIME % length as u64);
    let mut sample: Vec<f64> = with_values!(pattern, values => {
        positions.map(|position| values[position as usize].to_f64()).collect()
    });
    sample.sort_unstable_by(f64::total_cmp);
    sample.dedup();
    compute_quantiles(&sample).collect()
}

/// Returns increasing knots from `low` to `high`, or none if uniform levels suffice. `summaries`
/// holds the results of [`summarize_pattern`].
pub(crate) fn fit_knots(mut summaries: Vec<f64>, (low, high): (f64, f64)) -> Vec<f64> {
    summaries.sort_unstable_by(f64::total_cmp);
    // A window of equal values needs only one level, so it doesn't count.
    let is_unresolved = |window: &[f64]| {
        let (first, last) = (window[0], window[window.len() - 1]);
        first < last && 0.5 * last - 0.5 * first < MIN_FRACTION_OF_RANGE * (0.5 * high - 0.5 * low)
    };
    if !summaries.windows(summaries.len() / 8).any(is_unresolved) {
        return Vec::new();
    }
    let quantiles = compute_quantiles(&summaries).map(|value| value.clamp(low, high));
    let mut knots: Vec<f64> = [low].into_iter().chain(quantiles).chain([high]).collect();
    // Rounding may have reordered adjacent quantiles.
    knots.sort_unstable_by(f64::total_cmp);
    knots.dedup();
    knots
}

/// Returns the position of `value` among `knots`, from 0 at the first to 1 at the last.
pub(crate) fn locate_value(knots: &[f64], value: f64) -> f64 {
    let interval = knots.partition_point(|&knot| knot <= value).clamp(1, knots.len() - 1) - 1;
    let offset = to_clamped_fraction(value, knots[interval], knots[interval + 1]);
    (interval as f64 + offset) / (knots.len() - 1) as f64
}

/// The inverse of [`locate_value`].
pub(crate) fn interpolate_knots(knots: &[f64], fraction: f64) -> f64 {
    let position = fraction * (knots.len() - 1) as f64;
    let interval = (position as usize).min(knots.len() - 2);
    interpolate_level(knots[interval], knots[interval + 1], position - interval as f64, 1.0)
}

/// Returns the quantiles of `sorted` from 0 to 1. They are interpolated, so that data with few
/// distinct values, such as bits, spans as many levels as continuous data would.
fn compute_quantiles(sorted: &[f64]) -> impl Iterator<Item = f64> {
    let last = sorted.len() - 1;
    (0..=INTERVAL_COUNT).map(move |step| {
        let (index, remainder) = (step * last / INTERVAL_COUNT, step * last % INTERVAL_COUNT);
        let (low, high) = (sorted[index], sorted[last.min(index + 1)]);
        interpolate_level(low, high, remainder as f64, INTERVAL_COUNT as f64).clamp(low, high)
    })
}
