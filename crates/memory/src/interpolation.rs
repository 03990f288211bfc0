//! Linear interpolation and its inverse, without overflow.

/// Returns `(value - low) / (high - low)`. Halving first avoids overflow on the widest ranges.
#[inline(always)]
pub(crate) fn to_fraction(value: f64, low: f64, high: f64) -> f64 {
    (0.5 * value - 0.5 * low) / (0.5 * high - 0.5 * low)
}

/// As [`to_fraction`], limited to 0..=1. NaN, from a masked value or a subnormal range, gives 0.
pub(crate) fn to_clamped_fraction(value: f64, low: f64, high: f64) -> f64 {
    let fraction = to_fraction(value, low, high);
    if fraction > 0.0 { fraction.min(1.0) } else { 0.0 }
}

/// Returns the value at `x / resolution` of the way from `low` to `high`.
#[inline(always)]
pub(crate) fn interpolate_level(low: f64, high: f64, x: f64, resolution: f64) -> f64 {
    let value = low + (high - low) * x / resolution;
    if value.is_finite() { value } else { low * (1.0 - x / resolution) + high * (x / resolution) }
}
