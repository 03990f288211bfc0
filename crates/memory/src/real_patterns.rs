//! Patterns and states anywhere in the box [-1, 1]ᴺ, under a rule such as Brain-State-in-a-Box.
//!
//! Such a rule trains on the patterns' exact values, and its final states are compared with those.
//! The levels then span the box, and serve only for ranking and drawing.

use std::ops::Range;

use ceilnet_array::Values;
use ceilnet_compute::checkpoint;
use ceilnet_dynamics::Level;
use ceilnet_dynamics::nalgebra::DMatrix;

use crate::error::Error;
use crate::interpolation::interpolate_level;
use crate::memory::Memory;

/// A state equals a pattern if no value differs by more than this fraction of the pattern's largest
/// magnitude. It exceeds the rounding error of `f32` patterns.
const RELATIVE_TOLERANCE: f64 = 1e-6;

impl Memory {
    /// Converts a network's `reals`, from -1 to 1, to the range of the memory's value encoding.
    pub fn decode_reals(&self, reals: &[f64]) -> Vec<f64> {
        let (low, high) = self.value_encoding().range();
        if (low, high) == (-1.0, 1.0) {
            return reals.to_vec();
        }
        reals.iter().map(|x| interpolate_level(low, high, x + 1.0, 2.0)).collect()
    }

    /// Returns the values of the patterns at `indices`, with one pattern per column.
    pub(crate) fn to_real_patterns(&self, indices: Range<usize>) -> Result<DMatrix<f64>, Error> {
        let mut patterns = DMatrix::zeros(self.shape().neuron_count(), indices.len());
        for (mut column, index) in patterns.column_iter_mut().zip(indices) {
            checkpoint()?;
            let values = self.restore_batch(index)?.fit_to_shape(self.shape()).values.to_f64();
            (values.len() == column.len())
                .ok_or(Error::Inconsistent("a pattern doesn't match the header"))?;
            column.copy_from_slice(&values);
        }
        Ok(patterns)
    }

    /// Returns the levels of a state, from the `levels` and the `reals` that its model decoded. A
    /// model of real patterns doesn't know the memory's level count.
    pub(crate) fn resolve_levels(&self, levels: Vec<Level>, reals: Option<&[f64]>) -> Vec<Level> {
        let Some(reals) = reals.filter(|_| self.header.has_real_patterns()) else { return levels };
        self.header.quantizer.quantize_values(&Values::from(reals), (-1.0, 1.0))
    }
}

/// Returns whether `state` equals `sign` times `pattern`, within the tolerance.
pub(crate) fn is_near_pattern(state: &[f64], sign: f64, pattern: &[f64]) -> bool {
    let is_within = |tolerance: f64| {
        state.iter().zip(pattern).all(|(x, value)| (x - sign * value).abs() <= tolerance)
    };
    // No magnitude exceeds 1, so the first test rejects most patterns after a few values.
    is_within(RELATIVE_TOLERANCE)
        && is_within(RELATIVE_TOLERANCE * pattern.iter().fold(0.0, |max, x| x.abs().max(max)))
}
