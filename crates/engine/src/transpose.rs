//! Transposition and symmetry operations, blocked for cache locality.

use std::ops::Range;

use ceilnet_compute::parallel_map;
use nalgebra::DMatrix;

const BLOCK_SIZE: usize = 16;
/// Number of columns that a thread mirrors at a time.
const BAND_WIDTH: usize = 64;

/// Creates a matrix from `values` in row-major order. A square matrix is transposed in place.
///
/// # Panics
/// If the length of `values` is not `rows * columns`.
pub fn matrix_from_rows(rows: usize, columns: usize, values: Vec<f64>) -> DMatrix<f64> {
    let mut matrix = DMatrix::from_vec(columns, rows, values);
    if rows != columns {
        let (source, mut target) = (matrix.as_slice(), vec![0.0; rows * columns]);
        for (block, target) in target.chunks_mut((BLOCK_SIZE * rows).max(1)).enumerate() {
            for (row, source) in source.chunks_exact(columns).enumerate() {
                target[row..]
                    .iter_mut()
                    .step_by(rows)
                    .zip(&source[block * BLOCK_SIZE..])
                    .for_each(|(target, &source)| *target = source);
            }
        }
        return DMatrix::from_vec(rows, columns, target);
    }
    if is_symmetric(&matrix) {
        return matrix;
    }
    let entries = matrix.as_mut_slice();
    upper_triangle_blocks(rows).for_each(|(j, row_indices)| {
        row_indices.for_each(|i| entries.swap(j * rows + i, i * rows + j))
    });
    matrix
}

/// Copies a square matrix's lower triangle onto its upper one.
pub fn mirror_lower(matrix: &mut DMatrix<f64>) {
    let n = matrix.nrows();
    let columns = matrix.as_mut_slice().chunks_mut(n.max(1)).enumerate();
    let (mut uppers, lowers): (Vec<_>, Vec<_>) =
        columns.map(|(j, column)| column.split_at_mut(j)).unzip();
    // The longest columns come first, so that the threads finish together.
    let bands = uppers.chunks_mut(BAND_WIDTH).enumerate().rev();
    parallel_map(bands, BAND_WIDTH * n, |(band, uppers)| {
        let first = band * BAND_WIDTH;
        // Above the band's diagonal block, eight rows at a time fill a cache line of each column.
        for (block, lowers) in lowers[..first].as_chunks::<8>().0.iter().enumerate() {
            let rows: [&[f64]; 8] =
                std::array::from_fn(|i| &lowers[i][first - 8 * block - i..][..uppers.len()]);
            for (j, upper) in uppers.iter_mut().enumerate() {
                upper.as_chunks_mut::<8>().0[block] = std::array::from_fn(|i| rows[i][j]);
            }
        }
        for (j, upper) in (first..).zip(uppers) {
            (first..j).for_each(|i| upper[i] = lowers[i][j - i]);
        }
    });
}

/// Returns whether a square `matrix` equals its transpose exactly.
pub(crate) fn is_symmetric(matrix: &DMatrix<f64>) -> bool {
    let (n, entries) = (matrix.nrows(), matrix.as_slice());
    let is_band_symmetric = |top: usize| {
        upper_band_blocks(n, top).all(|(j, row_indices)| {
            row_indices.fold(true, |equal, i| equal & (entries[j * n + i] == entries[i * n + j]))
        })
    };
    !parallel_map((0..n).step_by(BLOCK_SIZE), BLOCK_SIZE * n / 2, is_band_symmetric)
        .contains(&false)
}

/// Covers the strict upper triangle of an `n` x `n` matrix. Each item is a column j and a range of
/// at most [`BLOCK_SIZE`] rows i < j.
pub(crate) fn upper_triangle_blocks(n: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (0..n).step_by(BLOCK_SIZE).flat_map(move |top| upper_band_blocks(n, top))
}

/// The items of [`upper_triangle_blocks`] whose rows start at `top`.
fn upper_band_blocks(n: usize, top: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (top..n).map(move |j| (j, top..j.min(top + BLOCK_SIZE)))
}
