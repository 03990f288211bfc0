//! Cholesky QR: an orthonormal basis of well-conditioned patterns, from their exact Gram matrix.
//!
//! The Gram matrix has the square of the patterns' condition number, so a pattern that is nearly
//! in the span of the earlier ones is skipped.

use ceilnet_compute::{Cancelled, add_scaled, dot, try_parallel_map, vectorized};
use ceilnet_dynamics::Level;
use ceilnet_linear::{
    COLUMNS_PER_GROUP, Float, LowerTriangular, product, transposed, view, view_columns,
};
use nalgebra::{DMatrix, DMatrixViewMut};

use crate::Patterns;
use crate::basis::NeuronScales;
use crate::gram::compute_gram;
use crate::patterns::to_signed;

/// Maximum number of patterns in the Gram matrix, which bounds its memory.
const MAX_PATTERNS: usize = 4096;
/// Maximum factor by which a basis vector may amplify rounding errors in the Gram matrix.
const MAX_ERROR_GROWTH: f64 = 1e3;
/// Number of patterns that are orthogonalised on one thread, before the later ones are updated.
const PANEL_WIDTH: usize = 48;
/// Number of neurons whose loadings are computed at once. Their levels stay in the L2 cache.
const NEURONS_PER_TILE: usize = 16 * COLUMNS_PER_GROUP;

/// An orthonormal basis, as linear combinations of the selected patterns.
pub(crate) struct CholeskyQr<'a> {
    selected: Vec<&'a [Level]>,
    /// The patterns that the basis may not span, in their original order.
    pub(crate) skipped: Vec<&'a [Level]>,
    /// The upper triangle has one column of coefficients per basis vector.
    coefficients: DMatrix<f64>,
    patterns: Patterns<'a>,
    scales: NeuronScales,
}

impl<'a> CholeskyQr<'a> {
    /// Orthonormalises the signed `patterns`, with each neuron multiplied by its factor in `scales`.
    pub(crate) fn new(patterns: &Patterns<'a>, scales: NeuronScales) -> Result<Self, Cancelled> {
        let levels: Vec<&[Level]> = patterns.levels.chunks(patterns.neurons).collect();
        let candidates = &levels[..levels.len().min(patterns.neurons).min(MAX_PATTERNS)];
        let mut coefficients = compute_gram(candidates, patterns.resolution, scales)?;
        invert_cholesky_factor(&mut coefficients)?;
        let (selected, skipped): (Vec<usize>, Vec<usize>) =
            (0..levels.len()).partition(|&i| i < candidates.len() && coefficients[(i, i)] > 0.0);
        if selected.len() < candidates.len() {
            let entry = |i: usize, j: usize| coefficients[(selected[i], selected[j])];
            coefficients = DMatrix::from_fn(selected.len(), selected.len(), entry);
        }
        let [selected, skipped] =
            [selected, skipped].map(|indices| indices.iter().map(|&i| levels[i]).collect());
        Ok(Self { selected, skipped, coefficients, patterns: *patterns, scales })
    }

    /// Returns the number of basis vectors.
    pub(crate) fn rank(&self) -> usize {
        self.selected.len()
    }

    /// Returns the basis vectors as matrix rows.
    pub(crate) fn compute_rows(&self) -> Result<DMatrix<f64>, Cancelled> {
        let (rank, n) = (self.rank(), self.patterns.neurons);
        let (coefficients, mut entries) = (self.pack_coefficients(), vec![0.0; rank * n]);
        let tiles = entries.chunks_mut(rank.max(1) * NEURONS_PER_TILE).enumerate();
        try_parallel_map(tiles, NEURONS_PER_TILE * rank * (1 + rank / 30), |(tile, entries)| {
            self.compute_loadings(&coefficients, tile * NEURONS_PER_TILE, entries);
            Ok::<_, Cancelled>(())
        })?;
        Ok(DMatrix::from_vec(rank, n, entries))
    }

    /// Returns the inverse Cholesky factor in the precision `T`, for [`Self::compute_loadings`].
    pub(crate) fn pack_coefficients<T: Float>(&self) -> LowerTriangular<T> {
        LowerTriangular::from_rows(self.rank(), |i| {
            &self.coefficients.as_slice()[i * self.rank()..]
        })
    }

    /// Fills `loadings` with each basis vector's entry for `first_neuron`, then for the next
    /// neuron, and so on.
    pub(crate) fn compute_loadings<T: Float>(
        &self,
        coefficients: &LowerTriangular<T>,
        first_neuron: usize,
        loadings: &mut [T],
    ) {
        let (rank, k) = (self.rank(), self.patterns.resolution);
        let mut groups =
            vec![[T::zeroed(); COLUMNS_PER_GROUP]; rank * NEURONS_PER_TILE / COLUMNS_PER_GROUP];
        let tiles = loadings.chunks_mut(rank * NEURONS_PER_TILE);
        for (first, loadings) in (first_neuron..).step_by(NEURONS_PER_TILE).zip(tiles) {
            let factors: [f64; NEURONS_PER_TILE] =
                std::array::from_fn(|i| self.scales.get_factor(first + i));
            let mut values = [T::zeroed(); NEURONS_PER_TILE];
            vectorized(
                #[inline(always)]
                || {
                    for (row, pattern) in self.selected.iter().enumerate() {
                        let levels = pattern[first..].iter().zip(&factors);
                        for (value, (&level, factor)) in values.iter_mut().zip(levels) {
                            *value = T::from_f64(to_signed(level, k) * factor);
                        }
                        for (group, values) in values.as_chunks().0.iter().enumerate() {
                            groups[group * rank + row] = *values;
                        }
                    }
                },
            );
            coefficients.multiply(&groups, loadings);
        }
    }
}

/// Replaces the upper triangle of a Gram `matrix` with the coefficients of orthonormal vectors. A
/// skipped pattern gets a zero column, and a zero coefficient in the other columns.
///
/// This is right-looking Gram-Schmidt. Once the first t patterns are finished, each later column
/// describes its pattern's residual: rows before t hold the coefficients of the finished patterns,
/// and the other rows hold dot products with the later residuals (the Schur complement).
fn invert_cholesky_factor(matrix: &mut DMatrix<f64>) -> Result<(), Cancelled> {
    let (size, squared_norms) = (matrix.nrows(), matrix.diagonal());
    for start in (0..size).step_by(PANEL_WIDTH) {
        let (end, width) = (size.min(start + PANEL_WIDTH), PANEL_WIDTH.min(size - start));
        let (panel, later) = matrix.as_mut_slice()[start * size..].split_at_mut(width * size);
        vectorized(
            #[inline(always)]
            || orthonormalize_panel(panel, start, squared_norms.as_slice()),
        );
        if end == size {
            break;
        }
        // The dot product of each of the panel's vectors with each later residual.
        let diagonal_block = view_columns(panel, size).rows(start, width).transpose();
        let overlaps = product(view(&diagonal_block), view_columns(later, size).rows(start, width));
        let slabs = later.chunks_mut(PANEL_WIDTH * size).enumerate();
        try_parallel_map(slabs, size * PANEL_WIDTH * PANEL_WIDTH / 20, |(index, entries)| {
            let (first, count) = (index * PANEL_WIDTH, entries.len() / size);
            let (mut slab, factors) =
                (DMatrixViewMut::from_slice(entries, size, count), overlaps.columns(first, count));
            slab.rows_mut(start, width).fill(0.0);
            slab.rows_mut(0, end).gemm(
                -1.0,
                &view_columns(panel, size).rows(0, end),
                &factors,
                1.0,
            );
            let mut products = slab.rows_mut(end, first + count);
            products -= product(
                transposed(&overlaps).rows(0, first + count),
                view(&overlaps).columns(first, count),
            );
            Ok::<_, Cancelled>(())
        })?;
    }
    Ok(())
}

/// The unblocked [`invert_cholesky_factor`], for the columns from `start` that `panel` holds.
#[inline(always)]
fn orthonormalize_panel(panel: &mut [f64], start: usize, squared_norms: &[f64]) {
    let size = squared_norms.len();
    for (index, pattern) in (0..panel.len() / size).zip(start..) {
        let (finished, column) = panel[..(index + 1) * size].split_at_mut(index * size);
        let products = column[start..pattern].to_vec();
        let mut squared_residual = column[pattern];
        column[start..].fill(0.0);
        column[pattern] = 1.0;
        for vector in finished.chunks_exact(size) {
            let overlap = dot(&vector[start..pattern], &products);
            add_scaled(&mut column[..pattern], -overlap, vector);
            squared_residual -= overlap * overlap;
        }
        let terms = column[..=pattern].iter().zip(squared_norms);
        let growth: f64 = terms.map(|(coefficient, norm)| coefficient * coefficient * norm).sum();
        let is_accurate = growth < MAX_ERROR_GROWTH * squared_residual;
        let scale = if is_accurate { squared_residual.sqrt().recip() } else { 0.0 };
        column[..=pattern].iter_mut().for_each(|coefficient| *coefficient *= scale);
    }
}
