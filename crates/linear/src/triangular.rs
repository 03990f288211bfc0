//! Products with a lower-triangular matrix (TRMM). Unlike a general product, they skip the zeros
//! and pack the matrix only once.

use bytemuck::Pod;
use ceilnet_compute::{Buffer, instruction_set, parallel_map};
use fearless_simd::{SimdFloatElement, dispatch, f32x16, f64x8, prelude::*};

/// The number of columns whose sums stay in registers.
pub const COLUMNS_PER_GROUP: usize = 6;

/// A floating-point type, with its 64-byte SIMD vector.
pub trait Float: Pod + Into<f64> + SimdFloatElement + Send + Sync {
    /// The SIMD vector.
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;

    /// Rounds `value` to this type.
    fn from_f64(value: f64) -> Self;
}

impl Float for f32 {
    type Vector<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    type Vector<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// A square lower-triangular matrix, packed for repeated products.
pub struct LowerTriangular<T> {
    size: usize,
    /// For each strip of one SIMD vector of rows, its columns up to the diagonal.
    strips: Vec<Buffer<T>>,
}

impl<T: Float> LowerTriangular<T> {
    const STRIP_HEIGHT: usize = 64 / size_of::<T>();

    /// Creates a `size` x `size` matrix. `get_row(i)` returns at least the entries `0..=i` of row i.
    pub fn from_rows<'a>(size: usize, get_row: impl Fn(usize) -> &'a [f64] + Sync) -> Self {
        let height = Self::STRIP_HEIGHT;
        let strips = parallel_map((0..size).step_by(height), height * size / 2, |top| {
            let end = size.min(top + height);
            let mut strip = Buffer::zeros(end * height);
            for row in top..end {
                let entries = strip[row - top..].iter_mut().step_by(height);
                entries.zip(&get_row(row)[..=row]).for_each(|(to, &from)| *to = T::from_f64(from));
            }
            strip
        });
        Self { size, strips }
    }

    /// Sets the column-major `result` to this matrix times `groups`, on the calling thread.
    ///
    /// `groups` holds the rows of the first [`COLUMNS_PER_GROUP`] columns, then those of the next
    /// ones, and so on. `result` may omit the last columns.
    pub fn multiply(&self, groups: &[[T; COLUMNS_PER_GROUP]], result: &mut [T]) {
        dispatch!(instruction_set(), simd => {
            for (top, strip) in (0..).step_by(Self::STRIP_HEIGHT).zip(&self.strips) {
                let (strip, results) = (&strip[..], result.chunks_mut(COLUMNS_PER_GROUP * self.size));
                for (group, result) in groups.chunks(self.size).zip(results) {
                    let sums = Self::multiply_strip(simd, strip, group);
                    for (sums, column) in sums.iter().zip(result.chunks_mut(self.size)) {
                        match column[top..].get_mut(..Self::STRIP_HEIGHT) {
                            Some(rows) => sums.store_slice(rows),
                            None => column[top..].copy_from_slice(&sums.as_slice()[..self.size - top]),
                        }
                    }
                }
            }
        });
    }

    #[inline(always)]
    fn multiply_strip<S: Simd>(
        simd: S,
        strip: &[T],
        group: &[[T; COLUMNS_PER_GROUP]],
    ) -> [T::Vector<S>; COLUMNS_PER_GROUP] {
        let mut sums = [T::Vector::splat(simd, T::zeroed()); COLUMNS_PER_GROUP];
        for (entries, factors) in strip.chunks_exact(T::Vector::<S>::LEN).zip(group) {
            let entries = T::Vector::from_slice(simd, entries);
            for (sum, &factor) in sums.iter_mut().zip(factors) {
                *sum = entries.mul_add(T::Vector::splat(simd, factor), *sum);
            }
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use nalgebra::DMatrix;

    use super::*;

    fn assert_equals_dense_product<T: Float>(size: usize, column_count: usize) {
        let rows = DMatrix::from_fn(size, size, |i, j| ((i * 7 + j * j) % 11) as f64 - 5.0);
        let entry = |row: usize, column: usize| (row * column % 13) as f64;
        let groups: Vec<_> = (0..column_count.div_ceil(COLUMNS_PER_GROUP) * size)
            .map(|index| (index % size, index / size * COLUMNS_PER_GROUP))
            .map(|(row, first)| std::array::from_fn(|i| T::from_f64(entry(row, first + i))))
            .collect();
        let mut result = vec![T::zeroed(); size * column_count];
        LowerTriangular::from_rows(size, |i| &rows.as_slice()[i * size..])
            .multiply(&groups, &mut result);
        let expected =
            rows.transpose().lower_triangle() * DMatrix::from_fn(size, column_count, entry);
        assert_eq!(result.into_iter().map(T::into).collect::<Vec<f64>>(), expected.as_slice());
    }

    #[test]
    fn triangular_product_equals_dense_product() {
        for (size, column_count) in [(1, 1), (8, 6), (16, 7), (37, 17)] {
            assert_equals_dense_product::<f32>(size, column_count);
            assert_equals_dense_product::<f64>(size, column_count);
        }
    }
}
