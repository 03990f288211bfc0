//! Quantises real weights to 16-bit integers, with a scale per row.

use ceilnet_compute::{fold_rows, parallel_map, round_to_i32, vectorized};
use nalgebra::DMatrix;

use super::exact::get_row;
use crate::columns::PackedColumns;
use crate::scale::power_of_two_above;
use ceilnet_engine::Matrix;
use ceilnet_neuron::Level;

/// The scale of one neuron's integer field.
#[derive(Clone, Copy, Debug)]
pub(super) struct RowScale {
    /// The real value of one integer unit.
    pub(super) unit: f64,
    /// The tie tolerance: a field within this distance of a threshold equals it.
    pub(super) rounding: f64,
}

impl RowScale {
    /// Chooses the scale of a row whose weights are at most `max_magnitude` in magnitude. The
    /// weights of either sign total at most `max_signed_sum` in magnitude, and `rounding` is the
    /// coupling's rounding error bound.
    pub(super) fn new(
        neurons: usize,
        resolution: Level,
        max_magnitude: f64,
        max_signed_sum: f64,
        rounding: f64,
    ) -> Self {
        // Each weight must fit 16 bits, and each field plus its error must fit 32 bits. A power of
        // two keeps integer weights exact.
        let k = f64::from(resolution);
        let field_capacity = f64::from(i32::MAX - 8) / k - 1.5 * neurons as f64;
        Self {
            unit: power_of_two_above(
                (max_magnitude / 32_767.0).max(max_signed_sum / field_capacity),
            ),
            rounding: k * rounding,
        }
    }
}

/// The quantisation residuals of the 16-bit weights, in 256ths of a unit and in row-major order.
#[derive(Clone, Debug)]
pub(super) struct Residuals(Vec<i8>);

impl Residuals {
    /// Returns `None` if N times K is so small that fields are rarely ambiguous, or so large that
    /// sums of residuals could overflow 32 bits.
    pub(super) fn new(matrix: &Matrix, rows: &[RowScale], resolution: Level) -> Option<Self> {
        let n = rows.len();
        if !(1 << 13..1 << 24).contains(&(n * usize::from(resolution))) || resolution >= 1 << 15 {
            return None;
        }
        let mut residuals = vec![0; n * n];
        parallel_map(residuals.chunks_exact_mut(n).enumerate(), n, |(i, residuals)| {
            let (per_unit, weights) = (rows[i].unit.recip(), get_row(matrix, i));
            vectorized(
                #[inline(always)]
                || {
                    for (residual, weight) in residuals.iter_mut().zip(&*weights) {
                        let units = weight * per_unit;
                        *residual =
                            round_to_i32((units - units.round_ties_even()) * 256.0).min(127) as i8;
                    }
                },
            );
        });
        Some(Self(residuals))
    }

    /// Returns the residuals' correction to the integer field of `neuron`, in units.
    pub(super) fn compute_field(&self, neuron: usize, state: &[Level]) -> i32 {
        let product =
            |(&residual, &level): (&i8, &Level)| i32::from(residual) * i32::from(level as i16);
        let row = &self.0[neuron * state.len()..];
        vectorized(
            #[inline(always)]
            || row.iter().zip(state).map(product).sum::<i32>(),
        ) / 256
    }
}

/// Returns each row's maximum absolute weight, and each row's sum.
pub(super) fn compute_row_statistics(matrix: &DMatrix<f64>) -> [Vec<f64>; 2] {
    fold_rows(
        matrix.as_slice(),
        &vec![(); matrix.nrows()],
        #[inline(always)]
        |[max_magnitude, sum], weight, ()| [weight.abs().max(max_magnitude), sum + weight],
    )
}

/// Returns the weights in their rows' units, and the maximum error of a field divided by K.
pub(super) fn quantize_matrix(matrix: &DMatrix<f64>, rows: &[RowScale]) -> (PackedColumns, f64) {
    let (n, weights) = (rows.len(), matrix.as_slice());
    let per_unit: Vec<f64> = rows.iter().map(|row| row.unit.recip()).collect();
    let [abs_sums, sums] = fold_rows(
        weights,
        &per_unit,
        #[inline(always)]
        |[abs_sum, sum], weight, per_unit| {
            let error = (weight * per_unit).round_ties_even() - weight * per_unit;
            [abs_sum + error.abs(), sum + error]
        },
    );
    // In the worst case, the neurons whose errors have one sign are at level K, and the rest at 0.
    let error = abs_sums
        .iter()
        .zip(sums)
        .map(|(abs_sum, sum)| 0.5 * (abs_sum + sum.abs()))
        .fold(0.0, f64::max);
    let quantized = PackedColumns::from_fn(
        n,
        n,
        n / 2,
        #[inline(always)]
        |j, column| {
            for ((entry, weight), per_unit) in
                column.iter_mut().zip(&weights[j * n..]).zip(&per_unit)
            {
                *entry = round_to_i32(weight * per_unit) as i16;
            }
        },
    );
    (quantized, error)
}
