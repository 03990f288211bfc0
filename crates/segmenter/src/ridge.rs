//! Weighted ridge regression on a few columns, by the normal equations.

use ceilnet_compute::{dot, vectorized};
use nalgebra::DMatrix;

/// Solves weighted ridge regression of each of `targets` on `columns`, and returns one column of
/// coefficients per target. Columns beyond the `penalties` have none.
pub(crate) fn solve_ridge(
    columns: &[&[f64]],
    weights: &[f64],
    mut penalties: impl Iterator<Item = f64>,
    targets: &[Vec<f64>],
) -> Option<DMatrix<f64>> {
    let mut gram = DMatrix::zeros(columns.len(), columns.len());
    let mut moments = DMatrix::zeros(columns.len(), targets.len());
    vectorized(
        #[inline(always)]
        || {
            for (row, column) in columns.iter().enumerate() {
                let weighted: Vec<f64> =
                    column.iter().zip(weights).map(|(x, weight)| x * weight).collect();
                for (other, values) in columns[..=row].iter().enumerate() {
                    gram[(row, other)] = dot(&weighted, values);
                }
                for (target, values) in targets.iter().enumerate() {
                    moments[(row, target)] = dot(&weighted, values);
                }
                // The constant keeps a column of zeros from making the matrix singular.
                gram[(row, row)] += penalties.next().unwrap_or(0.0) + 1e-6;
            }
        },
    );
    // The factorisation reads only the lower triangle.
    Some(gram.cholesky()?.solve(&moments))
}
