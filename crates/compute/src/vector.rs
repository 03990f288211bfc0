//! Loops that vectorise. Their sums have one fixed order on every processor.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fearless_simd::{Level, dispatch};

use crate::{choose_group_size, parallel_map};

/// The number of SIMD lanes: neurons or pixels that a kernel processes at once.
pub const LANES: usize = 16;

/// The maximum height of a matrix that [`add_columns`] assumes to be in cache.
pub const MAX_SHORT_COLUMN: usize = 256;

const PARTIAL_SUMS: usize = 16;

static INSTRUCTION_SET_INDEX: AtomicUsize = AtomicUsize::new(0);

/// Returns the SIMD instruction sets that this processor supports, widest first.
pub fn instruction_sets() -> Vec<Level> {
    let mut sets = vec![Level::new()];
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    sets.extend(
        [
            Level::new().as_avx2().map(Level::Avx2),
            Level::new().as_sse4_2().map(Level::Sse4_2),
            Level::new().as_sse2().map(Level::Sse2),
        ]
        .into_iter()
        .flatten(),
    );
    sets.dedup_by_key(|set| std::mem::discriminant(set));
    sets
}

/// Makes every kernel use the entry of [`instruction_sets`] at `index`. Tests use it to show that
/// results don't depend on the instruction set.
pub fn set_instruction_set(index: usize) {
    INSTRUCTION_SET_INDEX.store(index.min(instruction_sets().len() - 1), Relaxed);
}

/// Returns the instruction set that kernels use, which is the widest by default.
#[inline(always)]
pub fn instruction_set() -> Level {
    match INSTRUCTION_SET_INDEX.load(Relaxed) {
        0 => Level::new(),
        index => instruction_sets()[index],
    }
}

/// Runs `work` compiled for the current [`instruction_set`].
///
/// Only code that is inlined into `work` is affected: mark the closure and its callees `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    dispatch!(instruction_set(), _ => work())
}

/// Returns the sum of `term(a[i], b[i])`, in an order that vectorises.
#[inline(always)]
pub fn sum_terms<A: Copy, B: Copy>(a: &[A], b: &[B], term: impl Fn(A, B) -> f64) -> f64 {
    let (a_chunks, a_remainder) = a.as_chunks::<PARTIAL_SUMS>();
    let (b_chunks, b_remainder) = b.as_chunks::<PARTIAL_SUMS>();
    let mut sums = [0.0; PARTIAL_SUMS];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..PARTIAL_SUMS {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let mut four: [f64; 4] =
        std::array::from_fn(|i| (sums[i] + sums[i + 4]) + (sums[i + 8] + sums[i + 12]));
    let ((a_fours, a_remainder), (b_fours, b_remainder)) =
        (a_remainder.as_chunks::<4>(), b_remainder.as_chunks::<4>());
    for (a, b) in a_fours.iter().zip(b_fours) {
        (0..4).for_each(|lane| four[lane] += term(a[lane], b[lane]));
    }
    let remainder = a_remainder.iter().zip(b_remainder).fold(0.0, |sum, (&a, &b)| sum + term(a, b));
    (four[0] + four[2]) + (four[1] + four[3]) + remainder
}

/// Returns the dot product of `a` and `b`, which have equal lengths.
#[inline(always)]
pub fn dot<B: Copy + Into<f64>>(a: &[f64], b: &[B]) -> f64 {
    sum_terms(a, b, |a, b| a * b.into())
}

/// Adds `factor` times `values` to `sums`.
#[inline(always)]
pub fn add_scaled(sums: &mut [f64], factor: f64, values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// For each `(column, factor)` of `terms` in order, adds `factor` times that column of `matrix` to
/// `sums`. The matrix is column-major, with `sums.len()` rows.
///
/// Columns longer than [`MAX_SHORT_COLUMN`] are added by fused multiply-adds. Every processor
/// rounds those alike, but one without the instruction is much slower.
pub fn add_columns(matrix: &[f64], terms: &[(usize, f64)], sums: &mut [f64]) {
    #[inline(always)]
    fn add_strip<const N: usize>(
        matrix: &[f64],
        height: usize,
        terms: &[(usize, f64)],
        sums: &mut [f64],
    ) -> usize {
        let mut totals = [0.0; N];
        totals.copy_from_slice(&sums[..N]);
        for &(column, factor) in terms {
            let entries = &matrix[column * height..column * height + N];
            if height > MAX_SHORT_COLUMN {
                for (total, entry) in totals.iter_mut().zip(entries) {
                    *total = entry.mul_add(factor, *total);
                }
            } else {
                add_scaled(&mut totals, factor, entries);
            }
        }
        sums[..N].copy_from_slice(&totals);
        N
    }
    let height = sums.len();
    vectorized(
        #[inline(always)]
        || {
            // Tall columns are streamed a few at a time; short ones are in cache.
            for terms in terms.chunks(if height > MAX_SHORT_COLUMN { 4 } else { usize::MAX }) {
                let mut row = 0;
                while row < height {
                    let (matrix, sums) = (&matrix[row..], &mut sums[row..]);
                    row += match sums.len() {
                        1 => add_strip::<1>(matrix, height, terms, sums),
                        2 => add_strip::<2>(matrix, height, terms, sums),
                        3 => add_strip::<3>(matrix, height, terms, sums),
                        4..12 => add_strip::<4>(matrix, height, terms, sums),
                        12..32 => add_strip::<12>(matrix, height, terms, sums),
                        36..44 => add_strip::<36>(matrix, height, terms, sums),
                        _ => add_strip::<32>(matrix, height, terms, sums),
                    };
                }
            }
        },
    );
}

/// Folds each row of a column-major `matrix` into `N` numbers, which start at zero. The matrix has
/// one row per element of `row_data`, and threads take bands of rows.
///
/// `step` receives the numbers, an entry and its row's data. Mark it `#[inline(always)]`, so that
/// it vectorises.
pub fn fold_rows<T: Copy + Sync, const N: usize>(
    matrix: &[f64],
    row_data: &[T],
    step: impl Fn([f64; N], f64, T) -> [f64; N] + Sync,
) -> [Vec<f64>; N] {
    let (height, width) = (row_data.len(), matrix.len() / row_data.len().max(1));
    let band_height = choose_group_size(height, width / 2, height.max(1)).max(128);
    let bands = row_data.chunks(band_height).enumerate();
    let results = parallel_map(bands, band_height * width / 2, |(band, row_data)| {
        let mut totals = [(); N].map(|()| vec![0.0; row_data.len()]);
        vectorized(
            #[inline(always)]
            || {
                let mut totals = totals.each_mut().map(|totals| &mut totals[..row_data.len()]);
                for column in matrix.chunks_exact(height) {
                    let entries = &column[band * band_height..][..row_data.len()];
                    for (row, (&entry, &data)) in entries.iter().zip(row_data).enumerate() {
                        let next = step(std::array::from_fn(|i| totals[i][row]), entry, data);
                        (0..N).for_each(|i| totals[i][row] = next[i]);
                    }
                }
            },
        );
        totals
    });
    std::array::from_fn(|i| results.iter().flat_map(|totals| &totals[i]).copied().collect())
}

/// Rounds `value`, which must fit 32 bits, to the nearest integer, with ties to even.
///
/// Adding 1.5 x 2⁵² leaves the result in the low bits. That vectorises, which a checked cast doesn't.
#[inline(always)]
pub fn round_to_i32(value: f64) -> i32 {
    (value + 1.5 * (1u64 << 52) as f64).to_bits() as i32
}

/// [`round_to_i32`] for a `value` that fits 16 bits, signed or unsigned.
#[inline(always)]
pub fn round_to_u16(value: f32) -> u16 {
    (value + 1.5 * (1 << 23) as f32).to_bits() as u16
}

/// Returns the maximum of `levels`, or 0 if the slice is empty.
pub fn max_level(levels: &[u16]) -> u16 {
    vectorized(
        #[inline(always)]
        || levels.iter().copied().fold(0, u16::max),
    )
}

/// Returns whether any of `flags` is set. It has no early exit, so that it vectorises.
#[inline(always)]
pub fn is_any_set(flags: &[bool]) -> bool {
    flags.iter().fold(false, |any, flag| any | flag)
}
