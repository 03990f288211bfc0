//! nalgebra's matrix product (GEMM), parallelised over slabs of result columns.
//!
//! Results don't depend on the thread count. A lower triangle has fixed slabs. In a full product,
//! nalgebra sums each entry in the same order in any slab that is wider than [`SMALL_DIMENSION`].

use ceilnet_compute::{Cancelled, choose_group_size, parallel_map, try_parallel_map};
use nalgebra::{DMatrix, DMatrixView, DMatrixViewMut, Dyn, RealField, Scalar};

/// The maximum number of result columns per parallel task.
const MAX_SLAB_WIDTH: usize = 256;
/// The minimum, below which packing the left operand outweighs the arithmetic.
const MIN_SLAB_WIDTH: usize = 16;
/// The number for a lower triangle. Narrow slabs waste less work above the diagonal, and the first
/// one, which is the tallest, limits the parallel speed-up less.
const LOWER_SLAB_WIDTH: usize = 64;
/// With a dimension this small nalgebra uses its own loop, which reads past the end of a column
/// whose entries aren't contiguous. Such operands are copied first.
const SMALL_DIMENSION: usize = 8;

/// A borrowed matrix with arbitrary strides, so that transposing needs no copy.
pub type View<'a, T = f64> = DMatrixView<'a, T, Dyn, Dyn>;

/// Views column-major `entries` as a matrix with `row_count` rows.
pub fn view_columns<T: Scalar>(entries: &[T], row_count: usize) -> View<'_, T> {
    View::from_slice_with_strides(
        entries,
        row_count,
        entries.len() / row_count.max(1),
        1,
        row_count,
    )
}

/// Views `matrix` without copying it.
pub fn view<T: Scalar>(matrix: &DMatrix<T>) -> View<'_, T> {
    view_columns(matrix.as_slice(), matrix.nrows())
}

/// Views the transpose of [`view_columns`] without copying it.
pub fn view_columns_transposed<T: Scalar>(entries: &[T], row_count: usize) -> View<'_, T> {
    View::from_slice_with_strides(
        entries,
        entries.len() / row_count.max(1),
        row_count,
        row_count,
        1,
    )
}

/// Views the transpose of `matrix` without copying it.
pub fn transposed<T: Scalar>(matrix: &DMatrix<T>) -> View<'_, T> {
    view_columns_transposed(matrix.as_slice(), matrix.nrows())
}

/// Computes the matrix product `a * b`. It always completes: use [`try_product`] for products that
/// are large enough to cancel.
///
/// # Panics
/// If the number of columns of `a` differs from the number of rows of `b`.
pub fn product<T: RealField + Copy>(a: View<'_, T>, b: View<'_, T>) -> DMatrix<T> {
    let mut c = DMatrix::zeros(a.nrows(), b.ncols());
    let gemm = Gemm { a, b, beta: T::zero(), lower_only: false };
    parallel_map(gemm.split_into_slabs(&mut c), gemm.ns_per_slab(), |slab| gemm.update_slab(slab));
    c
}

/// Computes the same result as [`product`], and checks for cancellation between slabs.
///
/// # Errors
/// [`Cancelled`], if the work is cancelled.
pub fn try_product<T: RealField + Copy>(
    a: View<'_, T>,
    b: View<'_, T>,
) -> Result<DMatrix<T>, Cancelled> {
    let mut c = DMatrix::zeros(a.nrows(), b.ncols());
    Gemm { a, b, beta: T::zero(), lower_only: false }.try_update(&mut c)?;
    Ok(c)
}

/// Sets the lower triangle of `c` to that of `beta * c + a * b`, for a symmetric result. The
/// entries above the diagonal are unspecified.
///
/// # Errors
/// [`Cancelled`], which leaves `c` partly updated.
pub fn update_lower(
    c: &mut DMatrix<f64>,
    beta: f64,
    a: View<'_>,
    b: View<'_>,
) -> Result<(), Cancelled> {
    Gemm { a, b, beta, lower_only: true }.try_update(c)
}

/// The first index and the column-major entries of consecutive columns.
type Slab<'c, T> = (usize, &'c mut [T]);

/// The update `c = beta * c + a * b`.
struct Gemm<'a, 'b, T> {
    a: View<'a, T>,
    b: View<'b, T>,
    beta: T,
    /// Whether to skip the rows above each slab's diagonal block.
    lower_only: bool,
}

impl<T: RealField + Copy> Gemm<'_, '_, T> {
    fn slab_width(&self) -> usize {
        if self.lower_only {
            return LOWER_SLAB_WIDTH;
        }
        choose_group_size(self.b.ncols(), self.a.len() / 20, MAX_SLAB_WIDTH)
            .next_multiple_of(MIN_SLAB_WIDTH)
    }

    fn ns_per_slab(&self) -> usize {
        self.a.len() * self.slab_width() / 20
    }

    /// The last slab includes any remainder that would be too narrow.
    fn split_into_slabs<'c>(&self, c: &'c mut DMatrix<T>) -> Vec<Slab<'c, T>> {
        let (width, (row_count, column_count)) = (self.slab_width(), c.shape());
        let (mut slabs, mut entries, mut first_column) = (Vec::new(), c.as_mut_slice(), 0);
        while !entries.is_empty() {
            let is_last = first_column + width + SMALL_DIMENSION >= column_count;
            let slab;
            (slab, entries) =
                entries.split_at_mut(if is_last { entries.len() } else { width * row_count });
            slabs.push((first_column, slab));
            first_column += width;
        }
        slabs
    }

    fn try_update(&self, c: &mut DMatrix<T>) -> Result<(), Cancelled> {
        assert_eq!(c.nrows(), self.a.nrows(), "`c` and `a` must have the same number of rows");
        try_parallel_map(self.split_into_slabs(c), self.ns_per_slab(), |slab| {
            self.update_slab(slab);
            Ok(())
        })
        .map(drop)
    }

    fn update_slab(&self, (first_column, entries): Slab<'_, T>) {
        let row_count = self.a.nrows();
        let width = entries.len() / row_count;
        let first_row = if self.lower_only { first_column } else { 0 };
        let mut slab = DMatrixViewMut::from_slice(entries, row_count, width);
        let mut c = slab.rows_range_mut(first_row..);
        let (a, b) = (self.a.rows_range(first_row..), self.b.columns(first_column, width));
        if a.strides().0 != 1 && a.nrows().min(a.ncols()).min(width) <= SMALL_DIMENSION {
            c.gemm(T::one(), &a.clone_owned(), &b, self.beta);
        } else {
            c.gemm(T::one(), &a, &b, self.beta);
        }
    }
}

#[cfg(test)]
mod tests {
    use ceilnet_compute::set_threads;

    use super::*;

    #[test]
    fn product_is_independent_of_the_thread_count() {
        let a = DMatrix::from_fn(700, 203, |i, j| ((i * 7 + j * j) as f64).sin());
        for column_count in [3, 35, 100, 259, 521] {
            let b = DMatrix::from_fn(700, column_count, |i, j| ((i * i + j * 3) as f64).cos());
            let (single_a, single_b) = (a.clone().cast::<f32>(), b.clone().cast::<f32>());
            let products = [1, 3, 16].map(|thread_count| {
                set_threads(thread_count);
                (product(transposed(&a), view(&b)), product(transposed(&single_a), view(&single_b)))
            });
            assert!((&products[0].0 - a.transpose() * &b).amax() < 1e-10);
            assert!(products.iter().all(|other| *other == products[0]), "{column_count} columns");
        }
    }
}
