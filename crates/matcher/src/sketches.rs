//! Sketches: summaries of a few hundred bytes per pattern, small enough for a linear scan.

use std::iter::once;

use ceilnet_compute::parallel_map;
use fearless_simd::{dispatch, prelude::*, u8x32, u8x64, u16x32, u32x16};

/// The number of patterns compared at once, one per SIMD byte lane.
const LANES: usize = 64;

#[derive(Clone, Copy, Debug)]
#[repr(align(64))]
struct Row([u8; LANES]);

#[derive(Clone, Debug, Default)]
pub(crate) struct Sketches {
    count: usize,
    entry_count: usize,
    /// Block-transposed: one row per entry for each block of `LANES` patterns.
    rows: Vec<Row>,
}

/// One entry of a cue's sketch. Entries of unknown pixels are omitted.
#[derive(Clone, Copy)]
pub(crate) struct SketchEntry {
    pub(crate) index: usize,
    pub(crate) value: u8,
    pub(crate) weight: u8,
}

impl Sketches {
    /// Appends `sketches`, which have the same length as the stored ones.
    pub(crate) fn extend(&mut self, sketches: &[Vec<u8>]) {
        let Some(sketch) = sketches.first() else { return };
        self.entry_count = sketch.len();
        let (first_row, first_lane) = self.locate_pattern(self.count);
        self.count += sketches.len();
        self.rows.resize(self.count.div_ceil(LANES) * self.entry_count, Row([0; LANES]));
        let (first_group, others) = sketches.split_at(sketches.len().min(LANES - first_lane));
        let groups =
            once((first_lane, first_group)).chain(others.chunks(LANES).map(|group| (0, group)));
        let blocks = self.rows[first_row..].chunks_mut(self.entry_count).zip(groups);
        parallel_map(blocks, LANES * self.entry_count, |(rows, (first_lane, group))| {
            for (lane, sketch) in (first_lane..).zip(group) {
                rows.iter_mut().zip(sketch).for_each(|(row, &value)| row.0[lane] = value);
            }
        });
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        self.rows.iter().flat_map(|row| row.0).collect()
    }

    /// Reads `count` sketches, as [`to_bytes`](Self::to_bytes) wrote them, from the start of
    /// `bytes`, and advances the slice.
    pub(crate) fn read(bytes: &mut &[u8], count: usize, entry_count: usize) -> Option<Self> {
        let prefix = bytes.split_off(..count.next_multiple_of(LANES) * entry_count)?;
        Some(Self {
            count,
            entry_count,
            rows: prefix.as_chunks().0.iter().copied().map(Row).collect(),
        })
    }

    pub(crate) fn retain(&mut self, keep_mask: &[bool]) {
        self.count = 0;
        for pattern in (0..keep_mask.len()).filter(|&pattern| keep_mask[pattern]) {
            let ((from, from_lane), (to, lane)) =
                (self.locate_pattern(pattern), self.locate_pattern(self.count));
            for entry in 0..if pattern == self.count { 0 } else { self.entry_count } {
                self.rows[to + entry].0[lane] = self.rows[from + entry].0[from_lane];
            }
            self.count += 1;
        }
        self.rows.truncate(self.count.div_ceil(LANES) * self.entry_count);
        let (last, used) = self.locate_pattern(self.count);
        self.rows[last..].iter_mut().for_each(|row| row.0[used..].fill(0));
    }

    /// Returns, for each sketch, the total weight of the entries that equal the cue's.
    pub(crate) fn score_exact_matches(&self, cue: &[SketchEntry]) -> Vec<f32> {
        self.accumulate_scores::<true>(cue)
    }

    /// Returns, for each sketch, the sum over entries of `max(0, weight - |stored - value|)`.
    pub(crate) fn score_truncated_l1(&self, cue: &[SketchEntry]) -> Vec<f32> {
        self.accumulate_scores::<false>(cue)
    }

    /// Returns each sketch's Pearson correlation with the cue's, up to a common factor.
    pub(crate) fn score_correlations(&self, cue: &[SketchEntry]) -> Vec<f32> {
        let count = cue.len().max(1) as f64;
        let mean = cue.iter().map(|entry| f64::from(entry.value)).sum::<f64>() / count;
        let mut scores = Vec::with_capacity(self.count + LANES);
        dispatch!(ceilnet_compute::instruction_set(), simd => {
            for rows in self.rows.chunks_exact(self.entry_count) {
                for half in 0..2 {
                    let [sums, squares, products] = sum_moments(simd, rows, half, cue);
                    let mut correlations = [0.0; LANES / 2];
                    for (lane, correlation) in correlations.iter_mut().enumerate() {
                        let sum = f64::from(sums[lane]);
                        let centred_squares = f64::from(squares[lane]) - sum * sum / count;
                        let covariance = f64::from(products[lane]) - sum * mean;
                        *correlation = covariance as f32 / (centred_squares as f32).max(1.0).sqrt();
                    }
                    scores.extend(correlations);
                }
            }
        });
        scores.truncate(self.count);
        scores
    }

    fn accumulate_scores<const EXACT: bool>(&self, cue: &[SketchEntry]) -> Vec<f32> {
        // A `u32` can be broadcast from memory in one instruction.
        let repeat_byte = |byte: u8| u32::from_ne_bytes([byte; 4]);
        let cue: Vec<_> = cue
            .iter()
            .map(|entry| (entry.index, repeat_byte(entry.value), repeat_byte(entry.weight)))
            .collect();
        let mut scores = Vec::with_capacity(self.count + LANES);
        dispatch!(ceilnet_compute::instruction_set(), simd => {
            for rows in self.rows.chunks_exact(self.entry_count) {
                let mut totals = [0.0; LANES];
                // Weights under 64 keep the scores of 4 entries within 8 bits, and of 1,024 within 16.
                for cue in cue.chunks(1024) {
                    let mut sums = [u16x32::splat(simd, 0); 2];
                    for cue in cue.chunks(4) {
                        let mut sum = u8x64::splat(simd, 0);
                        for &(index, value, weight) in cue {
                            let stored = u8x64::load_array_ref(simd, &rows[index].0);
                            let value: u8x64<_> = u32x16::splat(simd, value).bitcast();
                            let weight: u8x64<_> = u32x16::splat(simd, weight).bitcast();
                            sum = match EXACT {
                                true => stored.simd_eq(value).select(sum + weight, sum),
                                false => sum + weight.saturating_sub(stored.max(value) - stored.min(value)),
                            };
                        }
                        let (low, high) = sum.widen();
                        sums = [sums[0] + low, sums[1] + high];
                    }
                    let sums = [sums[0].to_array(), sums[1].to_array()];
                    totals.iter_mut().zip(sums.as_flattened()).for_each(|(total, &sum)| *total += f32::from(sum));
                }
                scores.extend(totals);
            }
        });
        scores.truncate(self.count);
        scores
    }

    /// Returns the first row of the block that holds `pattern`, and its lane.
    fn locate_pattern(&self, pattern: usize) -> (usize, usize) {
        (pattern / LANES * self.entry_count, pattern % LANES)
    }
}

/// Returns Σx, Σx² and Σxv over the cue's entries v, for each sketch x in one `half` of the lanes of
/// `rows`. A sketch has at most 4,096 entries, so the sums are exact.
#[inline(always)]
fn sum_moments<S: Simd>(
    simd: S,
    rows: &[Row],
    half: usize,
    cue: &[SketchEntry],
) -> [[i32; LANES / 2]; 3] {
    // A product of two bytes fits in 16 bits. Adjacent lanes are summed as one 32-bit number, and the
    // upper one also alone, which is cheaper than widening them.
    let mut totals = [[u32x16::splat(simd, 0); 2]; 3];
    for entry in cue {
        let bytes = u8x32::load_array_ref(simd, &rows[entry.index].0.as_chunks().0[half]);
        let (low, high) = bytes.widen();
        let stored = low.combine(high);
        let terms = [stored, stored * stored, stored * u16x32::splat(simd, entry.value.into())];
        for ([pairs, uppers], term) in totals.iter_mut().zip(terms) {
            let term: u32x16<S> = term.bitcast();
            (*pairs, *uppers) = (*pairs + term, *uppers + (term >> 16));
        }
    }
    let mut moments = [[0; LANES / 2]; 3];
    for (moment, [pairs, uppers]) in moments.iter_mut().zip(totals) {
        let [lowers, uppers] = [(pairs - (uppers << 16)).to_array(), uppers.to_array()];
        for (lane, pair) in moment.as_chunks_mut().0.iter_mut().enumerate() {
            *pair = [lowers[lane] as i32, uppers[lane] as i32];
        }
    }
    moments
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    #[test]
    fn correlations_of_the_longest_sketches_match_the_definition() {
        let mut rng = ceilnet_compute::stream(0, 0, 0);
        let mut draw_sketch = || (0..4096).map(|_| rng.random_range(200..=255)).collect();
        let stored: Vec<Vec<u8>> = (0..70).map(|_| draw_sketch()).collect();
        let mut sketches = Sketches::default();
        sketches.extend(&stored[..5]);
        sketches.extend(&stored[5..]);
        let entries = stored[33].iter().enumerate();
        let cue: Vec<_> =
            entries.map(|(index, &value)| SketchEntry { index, value, weight: 0 }).collect();
        let centre_sketch = |sketch: &[u8]| {
            let values = nalgebra::DVector::from_column_slice(sketch).cast::<f64>();
            values.add_scalar(-values.mean())
        };
        for (sketch, score) in stored.iter().zip(sketches.score_correlations(&cue)) {
            let expected = centre_sketch(sketch).normalize().dot(&centre_sketch(&stored[33]));
            assert!((f64::from(score) - expected).abs() < 1e-3, "{score} is not {expected}");
        }
    }
}
