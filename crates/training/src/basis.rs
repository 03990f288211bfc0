//! An orthonormal basis of the span of the centred patterns, by Cholesky QR and block Gram-Schmidt.
//!
//! Cholesky QR spans a well-conditioned subset of the patterns. The others are added by block
//! Gram-Schmidt with reorthogonalisation.

use ceilnet_compute::{Cancelled, add_scaled, checkpoint, dot, parallel_map, vectorized};
use ceilnet_dynamics::{Level, matrix_from_rows, squared_column_norms};
use ceilnet_linear::{View, transposed, try_product, view, view_columns_transposed};
use nalgebra::DMatrix;

use crate::patterns::to_signed_columns;

/// Number of patterns that one matrix product orthogonalises against the basis.
const BLOCK_PATTERNS: usize = 32;

/// A diagonal scaling: 1 for the guide neurons, and `value_factor` for the value neurons.
#[derive(Clone, Copy)]
pub(crate) struct NeuronScales {
    /// The number of guide neurons. They come first, and each is at level 0 or K in every pattern.
    pub(crate) guide_count: usize,
    pub(crate) value_factor: f64,
}

impl NeuronScales {
    pub(crate) const NONE: Self = Self { guide_count: 0, value_factor: 1.0 };

    pub(crate) fn get_factor(self, neuron: usize) -> f64 {
        if neuron < self.guide_count { 1.0 } else { self.value_factor }
    }

    /// Scales a matrix that has one column per neuron.
    pub(crate) fn scale_columns(self, rows: &mut DMatrix<f64>) {
        if self.value_factor != 1.0 {
            let first = self.guide_count * rows.nrows();
            parallel_map(rows.as_mut_slice()[first..].chunks_mut(1 << 16), 1 << 15, |entries| {
                entries.iter_mut().for_each(|entry| *entry *= self.value_factor);
            });
        }
    }
}

/// Appends orthonormal rows to `rows` until they also span `patterns`. If their span is trivial,
/// the result is one row of zeros.
pub(crate) fn extend_basis(
    rows: DMatrix<f64>,
    patterns: &[&[Level]],
    k: Level,
    scales: NeuronScales,
) -> Result<DMatrix<f64>, Cancelled> {
    let n = rows.ncols();
    let columns = |block: &[&[Level]]| {
        let mut block = to_signed_columns(&block.concat(), n, k);
        block.rows_range_mut(scales.guide_count..).scale_mut(scales.value_factor);
        block
    };
    extend_basis_with_blocks(rows, patterns.chunks(BLOCK_PATTERNS).map(columns))
}

/// Appends orthonormal rows to `rows` until they also span the columns of `blocks`.
pub(crate) fn extend_basis_with_blocks(
    mut rows: DMatrix<f64>,
    blocks: impl Iterator<Item = DMatrix<f64>>,
) -> Result<DMatrix<f64>, Cancelled> {
    let n = rows.ncols();
    if rows.iter().all(|&entry| entry == 0.0) {
        rows = DMatrix::zeros(0, n);
    }
    let mut new_rows: Vec<f64> = Vec::new();
    for mut block in blocks {
        checkpoint()?;
        let block_start = new_rows.len();
        if rows.len() + block_start == n * n {
            break;
        }
        let squared_norms = squared_column_norms(&block);
        subtract_projections(&mut block, view(&rows))?;
        subtract_projections(&mut block, view_columns_transposed(&new_rows, n))?;
        for (vector, squared_norm) in block.column_iter().zip(squared_norms) {
            let mut vector = DMatrix::from_column_slice(n, 1, vector.as_slice());
            let mut squared_residual =
                orthogonalize_vector(vector.as_mut_slice(), &new_rows[block_start..]);
            // After heavy cancellation the residual is not orthogonal to the basis, so
            // reorthogonalise.
            if squared_residual < 1e-3 * squared_norm && squared_residual > 1e-18 * squared_norm {
                subtract_projections(&mut vector, view(&rows))?;
                squared_residual = orthogonalize_vector(vector.as_mut_slice(), &new_rows);
            }
            if squared_residual > 1e-18 * squared_norm {
                let scale = squared_residual.sqrt().recip();
                new_rows.extend(vector.iter().map(|x| x * scale));
            }
        }
    }
    Ok(stack_rows(rows, matrix_from_rows(new_rows.len() / n, n, new_rows)))
}

/// Subtracts from each column of `vectors` its projection onto the orthonormal `rows`.
fn subtract_projections(vectors: &mut DMatrix<f64>, rows: View<'_>) -> Result<(), Cancelled> {
    if rows.nrows() > 0 {
        let overlaps = try_product(rows, view(vectors))?;
        *vectors -= try_product(transposed(&overlaps), rows)?.transpose();
    }
    Ok(())
}

/// Concatenates the matrices vertically. Returns one row of zeros if both are empty.
fn stack_rows(top: DMatrix<f64>, bottom: DMatrix<f64>) -> DMatrix<f64> {
    let (n, rank) = (top.ncols(), top.nrows() + bottom.nrows());
    if bottom.is_empty() {
        return if rank == 0 { DMatrix::zeros(1, n) } else { top };
    }
    let mut entries = Vec::with_capacity(rank * n);
    for neuron in 0..n {
        for part in [&top, &bottom] {
            entries.extend_from_slice(&part.as_slice()[neuron * part.nrows()..][..part.nrows()]);
        }
    }
    DMatrix::from_vec(rank, n, entries)
}

/// Restores the orthonormality of nearly orthonormal `rows` by one Newton-Schulz iteration.
pub(crate) fn reorthonormalize(rows: &mut DMatrix<f64>) -> Result<(), Cancelled> {
    let gram_error =
        try_product(view(rows), transposed(rows))? - DMatrix::identity(rows.nrows(), rows.nrows());
    *rows -= try_product(view(&(gram_error * 0.5)), view(rows))?;
    Ok(())
}

/// Applies modified Gram-Schmidt to `vector`, and returns the squared norm of the residual.
fn orthogonalize_vector(vector: &mut [f64], basis: &[f64]) -> f64 {
    vectorized(
        #[inline(always)]
        || {
            for direction in basis.chunks_exact(vector.len()) {
                add_scaled(vector, -dot(direction, vector), direction);
            }
            dot(vector, vector)
        },
    )
}
