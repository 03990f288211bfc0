//! Scale factors for quantisation.

/// Returns the least power of two above `value` and 1e-300. Dividing by it rounds nothing.
pub(crate) fn power_of_two_above(value: f64) -> f64 {
    f64::from_bits(((value.max(1e-300).to_bits() >> 52) + 1) << 52)
}
