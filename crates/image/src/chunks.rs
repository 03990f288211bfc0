//! Elementwise passes over an image, multithreaded and vectorised.

use ceilnet_compute::{parallel_map, vectorized};

/// The number of values that a thread processes at a time.
pub const CHUNK_LENGTH: usize = 1 << 15;

/// Applies `work`, which must be `#[inline(always)]`, to each of `chunks` of about [`CHUNK_LENGTH`]
/// values.
pub fn map_chunks<T: Send, R: Send>(
    chunks: impl Iterator<Item = T> + Send,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    parallel_map(chunks, CHUNK_LENGTH, |chunk| {
        vectorized(
            #[inline(always)]
            || work(chunk),
        )
    })
}

/// Applies `convert`, which must be `#[inline(always)]`, to each of `values`.
pub fn convert_values<T: Sync, U: Default + Clone + Send>(
    values: &[T],
    convert: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let mut results = vec![U::default(); values.len()];
    map_chunks(
        results.chunks_mut(CHUNK_LENGTH).zip(values.chunks(CHUNK_LENGTH)),
        #[inline(always)]
        |(results, values)| {
            for (result, value) in results.iter_mut().zip(values) {
                *result = convert(value);
            }
        },
    );
    results
}

/// Replaces each of `values` by `operation(value, other)`, with the corresponding one of `others`.
/// `operation` must be `#[inline(always)]`.
pub fn update_values<T: Copy + Send, U: Copy + Sync>(
    values: &mut [T],
    others: &[U],
    operation: impl Fn(T, U) -> T + Sync,
) {
    map_chunks(
        values.chunks_mut(CHUNK_LENGTH).zip(others.chunks(CHUNK_LENGTH)),
        #[inline(always)]
        |(values, others)| {
            for (value, &other) in values.iter_mut().zip(others) {
                *value = operation(*value, other);
            }
        },
    );
}

/// Returns how many rows of `row_length` values make up a chunk.
pub fn count_rows_per_chunk(row_length: usize) -> usize {
    CHUNK_LENGTH.div_ceil(row_length)
}
