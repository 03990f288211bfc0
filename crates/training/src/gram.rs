//! The Gram matrix of a set of patterns, from exact integer dot products.

use ceilnet_compute::{Cancelled, parallel_map, try_parallel_map, vectorized};
use ceilnet_dynamics::{Level, mirror_lower};
use ceilnet_linear::{
    BLOCK_LENGTH, IntegerGramBlock, MAX_ABS_ENTRY, transposed, update_lower, view,
};
use nalgebra::DMatrix;

use crate::basis::NeuronScales;
use crate::patterns::to_signed_columns;

/// Up to this number of patterns, threads take blocks of neurons. With more patterns they share
/// each block, and take columns of the Gram matrix.
const MAX_PATTERNS_PER_TASK: usize = 512;

/// Computes the Gram matrix of the signed levels 2x - K, each times its factor in `scales`.
pub(crate) fn compute_gram(
    patterns: &[&[Level]],
    k: Level,
    scales: NeuronScales,
) -> Result<DMatrix<f64>, Cancelled> {
    let guide_count = scales.guide_count;
    let (guides, values): (Vec<_>, Vec<_>) =
        patterns.iter().map(|levels| levels.split_at(guide_count)).unzip();
    let mut gram = compute_level_gram(&values, k)?;
    if guide_count > 0 {
        let guide_bits = parallel_map(guides, guide_count / 8, pack_bits);
        let columns = gram.as_mut_slice().chunks_mut(patterns.len()).enumerate();
        try_parallel_map(columns, patterns.len() * guide_count / 400, |(j, column)| {
            vectorized(
                #[inline(always)]
                || {
                    for (entry, bits) in column.iter_mut().zip(&guide_bits).skip(j) {
                        let words = bits.iter().zip(&guide_bits[j]);
                        let distance: u64 =
                            words.map(|(a, b)| u64::from((a ^ b).count_ones())).sum();
                        *entry = f64::from(k).powi(2)
                            * (guide_count as f64 - 2.0 * distance as f64)
                            + scales.value_factor.powi(2) * *entry;
                    }
                },
            );
            Ok::<_, Cancelled>(())
        })?;
    }
    mirror_lower(&mut gram);
    Ok(gram)
}

/// Computes the lower triangle of the Gram matrix of the signed levels, exactly.
fn compute_level_gram(patterns: &[&[Level]], k: Level) -> Result<DMatrix<f64>, Cancelled> {
    let (n, count) = (patterns[0].len(), patterns.len());
    // The split is fixed, because sums above 2⁵³ are rounded.
    let task_count = if count <= MAX_PATTERNS_PER_TASK { 32 } else { 1 };
    let neurons_per_task = n.div_ceil(task_count).next_multiple_of(BLOCK_LENGTH);
    let ns_per_task = neurons_per_task.min(n) * count * (8 + count) / 60;
    let partial_sums = try_parallel_map((0..n).step_by(neurons_per_task), ns_per_task, |first| {
        let (mut sums, mut integer_block) =
            (DMatrix::zeros(count, count), IntegerGramBlock::new(count, n));
        for start in (first..n.min(first + neurons_per_task)).step_by(BLOCK_LENGTH) {
            let length = BLOCK_LENGTH.min(n - start);
            let segments = patterns.iter().map(|pattern| &pattern[start..][..length]);
            if k <= MAX_ABS_ENTRY {
                let vectors = integer_block.vectors_mut().zip(segments);
                parallel_map(vectors, length / 4, |(values, segment)| {
                    set_signed(values, segment, k)
                });
                integer_block.add_gram_to(&mut sums)?;
            } else {
                let values = to_signed_columns(&segments.collect::<Vec<_>>().concat(), length, k);
                update_lower(&mut sums, 1.0, transposed(&values), view(&values))?;
            }
        }
        Ok::<_, Cancelled>(sums)
    })?;
    Ok(partial_sums
        .into_iter()
        .reduce(|a, b| a + b)
        .unwrap_or_else(|| DMatrix::zeros(count, count)))
}

/// Returns one bit per level, set if the level is not 0.
fn pack_bits(levels: &[Level]) -> Vec<u64> {
    let mut words = vec![0; levels.len().div_ceil(64)];
    vectorized(
        #[inline(always)]
        || {
            for (word, levels) in words.iter_mut().zip(levels.chunks(64)) {
                for (index, &level) in levels.iter().enumerate() {
                    *word |= u64::from(level != 0) << index;
                }
            }
        },
    );
    words
}

fn set_signed(values: &mut [i16], levels: &[Level], k: Level) {
    values[levels.len()..].fill(0);
    vectorized(
        #[inline(always)]
        || values.iter_mut().zip(levels).for_each(|(value, &x)| *value = 2 * x as i16 - k as i16),
    );
}
