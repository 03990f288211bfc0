//! The integer matrix-vector product of the dense and Hebbian kernels: weighted sums of 16-bit
//! columns.

use ceilnet_compute::{Buffer, LANES, parallel_map, vectorized};
use fearless_simd::{dispatch, i16x16, i32x16, prelude::*, u32x8};

/// The 32-bit sums of [`LANES`] consecutive rows.
pub(crate) type SumVector = [i32; LANES];

/// A column index, and the factor by which that column is multiplied.
pub(crate) type ColumnTerm = (usize, i16);

/// The 16-bit entries of [`LANES`] rows. Rows r and r + 8 are adjacent, so that one pairwise
/// multiply-add selects either half of the rows.
type EntryVector = [i16; LANES];

/// Number of columns added in one pass: enough to amortise the stores, without spilling registers.
pub(crate) const COLUMNS_PER_PASS: usize = 6;
/// Maximum height, in vectors, of a column that stays in cache under any access order.
const MAX_SHORT_COLUMN_VECTORS: usize = 24;

/// A matrix of 16-bit integers, in a layout optimised for adding multiples of its columns.
#[derive(Clone, Debug)]
pub(crate) struct PackedColumns {
    height: usize,
    entries: Buffer<EntryVector>,
}

impl PackedColumns {
    /// Builds a `rows` x `columns` matrix in parallel. `fill` receives a column's index and sets
    /// its entries, in about `ns_per_column` nanoseconds. Mark it `#[inline(always)]` to compile it
    /// with SIMD instructions.
    pub(crate) fn from_fn(
        rows: usize,
        columns: usize,
        ns_per_column: usize,
        fill: impl Fn(usize, &mut [i16]) + Sync,
    ) -> Self {
        Self::from_groups(rows, columns, ns_per_column, |first, group| {
            vectorized(
                #[inline(always)]
                || {
                    for (index, column) in (first..)
                        .zip(group.chunks_exact_mut(rows.next_multiple_of(LANES).max(LANES)))
                    {
                        fill(index, &mut column[..rows]);
                    }
                },
            );
        })
    }

    /// Like [`from_fn`](Self::from_fn), but `fill` sets a group of 16 to 128 columns. It receives
    /// the first column's index and the concatenated columns, each padded to full vectors.
    pub(crate) fn from_groups(
        rows: usize,
        columns: usize,
        ns_per_column: usize,
        fill: impl Fn(usize, &mut [i16]) + Sync,
    ) -> Self {
        let height = rows.div_ceil(LANES).max(1);
        // A group stays in the L2 cache while it is filled.
        let group_size = (4096 / height).clamp(16, 128);
        let mut entries = Buffer::zeros(height * columns);
        parallel_map(
            entries.chunks_mut(group_size * height).enumerate(),
            group_size * ns_per_column,
            |(group, entries)| {
                fill(group * group_size, entries.as_flattened_mut());
                interleave_halves(entries);
            },
        );
        Self { height, entries }
    }

    /// Converts `entries` in place. They are in row order, with `height` vectors per column.
    pub(crate) fn from_vectors(height: usize, mut entries: Buffer<[i16; LANES]>) -> Self {
        interleave_halves(&mut entries);
        Self { height, entries }
    }

    /// Returns the number of vectors per column.
    pub(crate) fn height(&self) -> usize {
        self.height
    }

    /// Returns the strictly lower triangles of the [`LANES`] x [`LANES`] diagonal blocks, as one
    /// vector per column.
    pub(crate) fn extract_diagonal_blocks(&self) -> Self {
        let all = self.view().entries;
        let mut entries = Buffer::<EntryVector>::zeros(all.len() / self.height);
        let rows: EntryVector = std::array::from_fn(|index| (index / 2 + index % 2 * 8) as i16);
        dispatch!(ceilnet_compute::instruction_set(), simd => {
            for (j, entries) in entries.iter_mut().enumerate() {
                let below = i16x16::load_array_ref(simd, &rows).simd_gt((j % LANES) as i16);
                let vector = i16x16::load_array_ref(simd, &all[j * self.height + j / LANES]);
                (vector & below.to_vector()).store_array(entries);
            }
        });
        Self { height: 1, entries }
    }

    /// Borrows the entries, for use within the caller's SIMD dispatch.
    #[inline(always)]
    pub(crate) fn view(&self) -> PackedColumnsView<'_> {
        PackedColumnsView { height: self.height, entries: &self.entries }
    }
}

/// Converts vectors in row order to the layout of an [`EntryVector`].
fn interleave_halves(vectors: &mut [[i16; LANES]]) {
    dispatch!(ceilnet_compute::instruction_set(), simd => {
        for vector in vectors {
            let (low, high) = i16x16::load_array_ref(simd, vector).split();
            low.zip_low(high).combine(low.zip_high(high)).store_array(vector);
        }
    });
}

/// Borrowed [`PackedColumns`]. All its sums wrap on overflow.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PackedColumnsView<'a> {
    height: usize,
    entries: &'a [EntryVector],
}

impl<'a> PackedColumnsView<'a> {
    /// Returns the entry at `row` and `column`.
    #[inline(always)]
    pub(crate) fn get(self, row: usize, column: usize) -> i16 {
        self.entries[column * self.height + row / LANES][row % 8 * 2 + row % LANES / 8]
    }

    /// Adds each term's column, multiplied by its factor, to `sums`.
    #[inline(never)]
    pub(crate) fn add<S: Simd>(self, simd: S, terms: &[ColumnTerm], sums: &mut [SumVector]) {
        simd.vectorize(
            #[inline(always)]
            || {
                if self.height <= MAX_SHORT_COLUMN_VECTORS {
                    return self.add_by_strips(simd, terms, sums);
                }
                for terms in terms.chunks(COLUMNS_PER_PASS) {
                    match terms.len() {
                        1 => self.add_streaming::<S, 1>(simd, terms, sums),
                        2 | 3 => self.add_streaming::<S, 3>(simd, terms, sums),
                        _ => self.add_streaming::<S, COLUMNS_PER_PASS>(simd, terms, sums),
                    }
                }
            },
        );
    }

    /// Adds short columns in strips of a few vectors, whose sums stay in registers.
    #[inline(always)]
    fn add_by_strips<S: Simd>(self, simd: S, terms: &[ColumnTerm], sums: &mut [SumVector]) {
        let mut done = 0;
        while done < sums.len() {
            let (first, sums) = (done, &mut sums[done..]);
            done += match sums.len() {
                1 => self.add_strip::<S, 1>(simd, terms, first, sums),
                2 => self.add_strip::<S, 2>(simd, terms, first, sums),
                3 => self.add_strip::<S, 3>(simd, terms, first, sums),
                5 => self.add_strip::<S, 5>(simd, terms, first, sums),
                _ => self.add_strip::<S, 4>(simd, terms, first, sums),
            };
        }
    }

    /// Adds one term to `sums`.
    #[inline(always)]
    pub(crate) fn add_one<S: Simd>(self, simd: S, term: ColumnTerm, sums: &mut [SumVector]) {
        self.add_streaming::<S, 1>(simd, &[term], sums);
    }

    /// Like [`add_one`](Self::add_one), for the `N` vectors from index `first`, held in registers.
    #[inline(always)]
    pub(crate) fn add_to_registers<S: Simd, const N: usize>(
        self,
        simd: S,
        (column, factor): ColumnTerm,
        first: usize,
        sums: &mut [i32x16<S>; N],
    ) {
        let (strip, factors) = (self.get_strip(column, first, N), splat_factor(simd, factor));
        for i in 0..N {
            sums[i] += multiply_entries(simd, &strip[i], factors);
        }
    }

    #[inline(always)]
    fn get_strip(self, column: usize, first: usize, vectors: usize) -> &'a [EntryVector] {
        let start = column * self.height + first;
        &self.entries[start..start + vectors]
    }

    /// Adds up to `N` columns in one sequential pass.
    #[inline(always)]
    fn add_streaming<S: Simd, const N: usize>(
        self,
        simd: S,
        terms: &[ColumnTerm],
        sums: &mut [SumVector],
    ) {
        let (mut strips, mut all_factors) = ([&[][..]; N], [splat_factor(simd, 0); N]);
        for i in 0..N {
            let (column, factor) = terms.get(i).copied().unwrap_or((terms[0].0, 0));
            (strips[i], all_factors[i]) =
                (self.get_strip(column, 0, sums.len()), splat_factor(simd, factor));
        }
        for (vector, sums) in sums.iter_mut().enumerate() {
            let mut total = i32x16::load_array_ref(simd, sums);
            for i in 0..N {
                total += multiply_entries(simd, &strips[i][vector], all_factors[i]);
            }
            total.store_array(sums);
        }
    }

    /// Adds all terms to the first `N` of `sums`, and returns `N`.
    #[inline(always)]
    fn add_strip<S: Simd, const N: usize>(
        self,
        simd: S,
        terms: &[ColumnTerm],
        first: usize,
        sums: &mut [SumVector],
    ) -> usize {
        let mut totals = [i32x16::splat(simd, 0); N];
        for &term in terms {
            self.add_to_registers(simd, term, first, &mut totals);
        }
        for (sums, total) in sums[..N].iter_mut().zip(totals) {
            (i32x16::load_array_ref(simd, sums) + total).store_array(sums);
        }
        N
    }
}

#[inline(always)]
fn multiply_entries<S: Simd>(
    simd: S,
    entries: &EntryVector,
    [low, high]: [i16x16<S>; 2],
) -> i32x16<S> {
    let entries = i16x16::load_array_ref(simd, entries);
    entries.pairwise_dot_product(low).combine(entries.pairwise_dot_product(high))
}

/// Returns the multipliers that select the first and the second half of an [`EntryVector`], and
/// scale it by `factor`.
#[inline(always)]
fn splat_factor<S: Simd>(simd: S, factor: i16) -> [i16x16<S>; 2] {
    let both: u32x8<S> = i16x16::splat(simd, factor).bitcast();
    [(both >> 16).bitcast(), (both << 16).bitcast()]
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn column_sums_equal_scalar_loop_on_every_instruction_set() {
        let mut rng = ceilnet_compute::stream(1, 0, 0);
        for (rows, columns) in [
            (1, 1),
            (17, 5),
            (40, 2),
            (70, 3),
            (100, 23),
            (500, 7),
            (500, 8),
            (500, 11),
            (200, 131),
        ] {
            let matrix: Vec<i16> = (0..rows * columns).map(|_| rng.random()).collect();
            let terms: Vec<ColumnTerm> = (0..columns).map(|j| (j, rng.random())).collect();
            let packed = PackedColumns::from_fn(rows, columns, 0, |j, column| {
                column[..rows].copy_from_slice(&matrix[j * rows..][..rows]);
            });
            for level in ceilnet_compute::instruction_sets() {
                let mut sums = vec![[0; LANES]; packed.height()];
                dispatch!(level, simd => {
                    packed.view().add(simd, &terms, &mut sums)
                });
                for i in 0..rows {
                    let product = |&(j, factor): &ColumnTerm| {
                        assert_eq!(packed.view().get(i, j), matrix[j * rows + i]);
                        i32::from(matrix[j * rows + i]) * i32::from(factor)
                    };
                    let expected = terms.iter().map(product).fold(0, i32::wrapping_add);
                    assert_eq!(sums.as_flattened()[i], expected);
                }
            }
        }
    }
}
