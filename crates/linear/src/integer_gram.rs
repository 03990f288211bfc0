//! Exact Gram matrices of vectors of small integers, by 16-bit SIMD dot products. They are twice as
//! fast as single-precision products.

use ceilnet_compute::{Buffer, Cancelled, instruction_set, try_parallel_map};
use fearless_simd::{dispatch, prelude::*};
use nalgebra::DMatrix;

/// The maximum number of entries per vector in an [`IntegerGramBlock`].
pub const BLOCK_LENGTH: usize = 2048;
/// The maximum absolute value of an entry, which keeps 32-bit sums from overflowing.
pub const MAX_ABS_ENTRY: u16 = 4095;
/// The number of SIMD vectors in one 32-bit sum. Each adds two products to every lane.
const STEPS_PER_SUM: usize = 64;
/// Vectors per parallel task. They stay in the L2 cache while the others are streamed.
const BAND_WIDTH: usize = 32;

type VectorBlock = [i16; BLOCK_LENGTH];

/// A block of up to [`BLOCK_LENGTH`] consecutive entries from each of several vectors. The Gram
/// matrix of longer vectors is accumulated block by block.
pub struct IntegerGramBlock {
    vectors: Buffer<VectorBlock>,
    length: usize,
}

impl IntegerGramBlock {
    /// Allocates `min(length, BLOCK_LENGTH)` zero entries for each of `vector_count` vectors.
    pub fn new(vector_count: usize, length: usize) -> Self {
        Self {
            vectors: Buffer::zeros(vector_count.next_multiple_of(4)),
            length: length.min(BLOCK_LENGTH),
        }
    }

    /// Returns the entries of each vector, which must stay within ±[`MAX_ABS_ENTRY`]. Up to three
    /// padding vectors follow the last one.
    pub fn vectors_mut(&mut self) -> impl Iterator<Item = &mut [i16]> {
        self.vectors.iter_mut().map(|vector| &mut vector[..self.length])
    }

    /// Adds the dot product of vectors `i` and `j` to `sums[(i, j)]`, for `i >= j`. `sums` has one
    /// column per vector. Up to three entries above the diagonal change too.
    ///
    /// # Errors
    /// [`Cancelled`], which leaves `sums` partly updated.
    pub fn add_gram_to(&self, sums: &mut DMatrix<f64>) -> Result<(), Cancelled> {
        let (height, vector_count) = sums.shape();
        let bands = sums.as_mut_slice().chunks_mut(BAND_WIDTH * height).enumerate();
        try_parallel_map(bands, BAND_WIDTH * vector_count * self.length / 200, |(band, sums)| {
            let vectors = &self.vectors[band * BAND_WIDTH..];
            dispatch!(instruction_set(), simd => {
                for (row_group, right) in vectors.as_chunks::<4>().0.iter().enumerate() {
                    let first_row = band * BAND_WIDTH + 4 * row_group;
                    let pairs = vectors[..4 * row_group + 4].as_chunks::<2>().0;
                    for (left, columns) in pairs.iter().zip(sums.chunks_mut(2 * height)) {
                        let totals = compute_dot_products(simd, left, right, self.length);
                        for (column, totals) in columns.chunks_mut(height).zip(totals) {
                            for (sum, total) in column[first_row..vector_count].iter_mut().zip(totals) {
                                *sum += total as f64;
                            }
                        }
                    }
                }
            });
            Ok(())
        })
        .map(drop)
    }
}

/// Returns the 2 x 4 dot products of the first `length` entries, after which all are zero.
#[inline(always)]
fn compute_dot_products<S: Simd>(
    simd: S,
    left: &[VectorBlock; 2],
    right: &[VectorBlock; 4],
    length: usize,
) -> [[i64; 4]; 2] {
    let (lanes, mut totals) = (S::i16s::LEN, [[S::i64s::splat(simd, 0); 4]; 2]);
    let step_count = length.min(BLOCK_LENGTH).div_ceil(lanes);
    for first in (0..step_count).step_by(STEPS_PER_SUM) {
        let mut sums = [[S::i32s::splat(simd, 0); 4]; 2];
        for step in first..step_count.min(first + STEPS_PER_SUM) {
            let start = (step * lanes).min(BLOCK_LENGTH - lanes);
            for (sums, left) in sums.iter_mut().zip(left) {
                for (sum, right) in sums.iter_mut().zip(right) {
                    *sum += S::i16s::from_slice(simd, &left[start..start + lanes])
                        .pairwise_dot_product(S::i16s::from_slice(
                            simd,
                            &right[start..start + lanes],
                        ));
                }
            }
        }
        for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
            let (low, high) = sum.widen();
            *total += low + high;
        }
    }
    let mut products = [[0; 4]; 2];
    for (product, total) in products.as_flattened_mut().iter_mut().zip(totals.as_flattened()) {
        *product = total.reduce_sum();
    }
    products
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gram_matrix_is_exact_for_maximum_entries() {
        for (vector_count, length) in [(1, 1), (7, 33), (70, BLOCK_LENGTH)] {
            let entry = |i: usize, p: usize| f64::from(MAX_ABS_ENTRY) - (i * p % 5 * 2047) as f64;
            let vectors = DMatrix::from_fn(length, vector_count, entry);
            let (mut block, mut sums) = (
                IntegerGramBlock::new(vector_count, length),
                DMatrix::zeros(vector_count, vector_count),
            );
            for (entries, vector) in block.vectors_mut().zip(vectors.column_iter()) {
                entries.iter_mut().zip(&vector).for_each(|(to, &value)| *to = value as i16);
            }
            block.add_gram_to(&mut sums).unwrap();
            assert_eq!(sums.lower_triangle(), (vectors.transpose() * vectors).lower_triangle());
        }
    }
}
