//! Thresholds that quantise each neuron to the nearest of the levels that it has in a set of
//! patterns: a scalar nearest-neighbour quantiser per neuron. The construction is ceilnet's own.

use ceilnet_compute::{instruction_set, parallel_map};
use fearless_simd::{dispatch, f64x4, i32x16, prelude::*, u16x16};

use crate::{LANES, Level, Step, Steps};

/// Distance of a threshold from the midpoint between two levels. An equal mixture of two patterns
/// puts a field exactly on the midpoint, which would be a tie.
const MIDPOINT_OFFSET: f64 = 0.012_345_678_9;
/// Number of neurons whose levels are sorted in one pass.
const TILE_WIDTH: usize = 4 * LANES;
const NEURONS_PER_GROUP: usize = 4 * TILE_WIDTH;

/// Up to this number of patterns, skipping duplicate levels is faster than removing them.
const MAX_PATTERNS_WITH_DUPLICATES: usize = 64;

/// The sorted levels of each neuron. Positions are in units of levels, and `Thresholds` maps them
/// to fields.
#[derive(Clone, Debug)]
pub(crate) struct FittedThresholds {
    groups: Vec<NeuronGroup>,
    resolution: Level,
}

/// The levels of [`NEURONS_PER_GROUP`] consecutive neurons, which one thread sorts.
#[derive(Clone, Debug)]
struct NeuronGroup {
    /// A block of rows per vector of neurons. Each column holds one neuron's levels in ascending
    /// order, possibly with duplicates.
    rows: Vec<[Level; LANES]>,
    /// Index of each block's first row, followed by the total number of rows.
    row_offsets: [usize; NEURONS_PER_GROUP / LANES + 1],
}

impl FittedThresholds {
    pub(crate) fn new(patterns: &[Level], neurons: usize, resolution: Level) -> Self {
        let count = patterns.len() / neurons;
        let row_capacity = NEURONS_PER_GROUP / LANES
            * count.min(MAX_PATTERNS_WITH_DUPLICATES.max(usize::from(resolution) + 1));
        let firsts = (0..neurons).step_by(NEURONS_PER_GROUP);
        let groups = parallel_map(firsts, NEURONS_PER_GROUP * count * 2, |first| {
            let (mut rows, mut row_offsets) = (Vec::with_capacity(row_capacity), [0; _]);
            let mut tile = vec![[0; TILE_WIDTH]; count];
            dispatch!(instruction_set(), simd => {
                for first in (first..neurons.min(first + NEURONS_PER_GROUP)).step_by(TILE_WIDTH) {
                    for (row, pattern) in tile.iter_mut().zip(patterns.chunks_exact(neurons)) {
                        for (to, &level) in row.iter_mut().zip(&pattern[first..]) {
                            *to = level.min(resolution);
                        }
                    }
                    sort_columns(simd, &mut tile);
                    let mut tile_heights = [count; TILE_WIDTH / LANES];
                    if count > MAX_PATTERNS_WITH_DUPLICATES {
                        tile_heights = remove_duplicates(&mut tile);
                    }
                    let vectors = 0..(neurons - first).div_ceil(LANES);
                    for (vector, height) in vectors.zip(tile_heights) {
                        rows.extend(tile[..height].iter().map(|row| row.as_chunks::<LANES>().0[vector]));
                        row_offsets[first % NEURONS_PER_GROUP / LANES + vector + 1] = rows.len();
                    }
                }
            });
            NeuronGroup { rows, row_offsets }
        });
        Self { groups, resolution }
    }

    pub(crate) fn parameter_count(&self) -> usize {
        self.groups.iter().map(|group| group.rows.len() * LANES).sum()
    }

    /// Returns the position of the `k`th lowest threshold of `neuron`, counted from 0.
    pub(crate) fn threshold_position(&self, neuron: usize, k: Level) -> f64 {
        let (low, high) = self.find_neighbours(neuron, k);
        self.boundary_between(low, high)
    }

    pub(crate) fn find_step(&self, neuron: usize, position: f64) -> Step {
        let (rows, lane) = (self.get_rows(neuron), neuron % LANES);
        let (lower, higher) = rows.split_at(count_at_most(rows, lane, position as Level));
        let (mut lower, mut higher) =
            (lower.iter().rev().map(|row| row[lane]), higher.iter().map(|row| row[lane]));
        let (low, high) = (lower.next(), higher.next());
        let boundary = self.boundary_between(low, high);
        let (level, below, above) = match (low, high) {
            (_, Some(level)) if boundary < position => {
                (level, boundary, self.boundary_between(high, higher.find(|&next| next > level)))
            }
            (_, None) if boundary < position => (self.resolution, boundary, f64::INFINITY),
            (Some(level @ 1..), _) => {
                (level, self.boundary_between(lower.find(|&next| next < level), low), boundary)
            }
            _ => (0, f64::NEG_INFINITY, boundary),
        };
        Step { level, below, above }
    }

    /// For each neuron of `vector`, returns part of a step that usually contains its position.
    #[inline(always)]
    pub(crate) fn estimate_steps<S: Simd>(
        &self,
        simd: S,
        vector: usize,
        positions: &[f64; LANES],
    ) -> Steps {
        let (max_level, mut integers) = (f64::from(self.resolution), [0; LANES]);
        for (integers, positions) in
            integers.as_chunks_mut::<4>().0.iter_mut().zip(positions.as_chunks().0)
        {
            let floors = (f64x4::load_array_ref(simd, positions) - 0.5).max(0.0).min(max_level);
            // Adding 1.5 x 2⁵² leaves the nearest integer in the low bits.
            *integers =
                (floors + 6_755_399_441_055_744.0).to_array().map(|sum| sum.to_bits() as i32);
        }
        let integers = i32x16::load_array_ref(simd, &integers);
        let (first, second) = integers.cast_unsigned().split();
        // Subtraction wraps, so the minimum distance belongs to the nearest stored level at or
        // below, and the maximum to the nearest one above.
        let (levels, mut min_distances, mut max_distances) =
            (first.narrow(second), u16x16::splat(simd, !0), u16x16::splat(simd, 0));
        for row in self.get_rows(vector * LANES) {
            let distances = levels - u16x16::load_array_ref(simd, row);
            (min_distances, max_distances) =
                (min_distances.min(distances), max_distances.max(distances));
        }
        let ((a, b), (c, d)) = (min_distances.widen(), (!max_distances).widen());
        let (lows, highs) =
            (integers - a.combine(b).cast_signed(), integers + 1 + c.combine(d).cast_signed());
        let (mut steps, splat) = (Steps::default(), |value| f64x4::simd_from(simd, [value; 4]));
        for offset in (0..LANES).step_by(4) {
            let low = f64x4::from_fn(simd, |i| lows[offset + i].into());
            let high = f64x4::from_fn(simd, |i| highs[offset + i].into());
            let (has_no_low, has_no_high) = (low.simd_lt(0.0), high.simd_gt(max_level));
            let boundary = (low + high) * 0.5 + MIDPOINT_OFFSET;
            let boundary = has_no_high
                .select(splat(2.0 * max_level), has_no_low.select(splat(-max_level), boundary));
            let selects_high = has_no_low
                | !has_no_high
                    & f64x4::from_slice(simd, &positions[offset..][..4]).simd_gt(boundary);
            let level = selects_high.select(high, low);
            let (below, above) = (
                selects_high.select(boundary, low - 0.48),
                selects_high.select(high + 0.48, boundary),
            );
            level.store_slice(&mut steps.levels[offset..][..4]);
            level
                .simd_eq(0.0)
                .select(splat(f64::MIN), below)
                .store_slice(&mut steps.below[offset..][..4]);
            level
                .simd_eq(max_level)
                .select(splat(f64::MAX), above)
                .store_slice(&mut steps.above[offset..][..4]);
        }
        steps
    }

    /// Returns the sum of the positions of the `level` lowest thresholds of `neuron`.
    pub(crate) fn sum_positions(&self, neuron: usize, level: Level) -> f64 {
        let (mut sum, mut low) = (0.0, None);
        let levels = self.get_rows(neuron).iter().map(|row| Some(row[neuron % LANES]));
        for high in levels.chain([None]) {
            let (from, to) = (low.unwrap_or(0), high.unwrap_or(self.resolution).min(level));
            if from >= level {
                break;
            } else if to > from {
                sum += f64::from(to - from) * self.boundary_between(low, high);
            }
            low = high;
        }
        sum
    }

    #[inline(always)]
    fn get_rows(&self, neuron: usize) -> &[[Level; LANES]] {
        let NeuronGroup { rows, row_offsets } = &self.groups[neuron / NEURONS_PER_GROUP];
        let vector = neuron % NEURONS_PER_GROUP / LANES;
        &rows[row_offsets[vector]..row_offsets[vector + 1]]
    }

    /// Returns the highest stored level of `neuron` up to `level`, and the lowest above it.
    fn find_neighbours(&self, neuron: usize, level: Level) -> (Option<Level>, Option<Level>) {
        let rows = self.get_rows(neuron);
        let split = count_at_most(rows, neuron % LANES, level);
        let get = |index: usize| rows.get(index).map(|row| row[neuron % LANES]);
        (get(split.wrapping_sub(1)), get(split))
    }

    /// Returns the position shared by all thresholds between the adjacent stored levels `low` and
    /// `high`. Thresholds below the lowest or above the highest stored level lie K outside `0..=K`.
    fn boundary_between(&self, low: Option<Level>, high: Option<Level>) -> f64 {
        let max_level = f64::from(self.resolution);
        match (low, high) {
            (Some(low), Some(high)) => 0.5 * (f64::from(low) + f64::from(high)) + MIDPOINT_OFFSET,
            (None, _) => -max_level - MIDPOINT_OFFSET,
            (Some(low), None) if low == self.resolution => f64::INFINITY,
            (Some(_), None) => 2.0 * max_level + MIDPOINT_OFFSET,
        }
    }
}

/// Counts the entries of the sorted column `lane` that are at most `level`. A two-level linear scan
/// has two dependent loads, where binary search has one per step.
fn count_at_most(rows: &[[Level; LANES]], lane: usize, level: Level) -> usize {
    let is_counted = |row: &&[Level; LANES]| row[lane] <= level;
    let start = LANES * rows.iter().step_by(LANES).skip(1).filter(is_counted).count();
    start + rows[start..].iter().take(LANES).filter(is_counted).count()
}

/// Moves each sorted column's distinct levels to its first rows, and repeats the highest. Returns
/// the maximum number of them in each vector of columns.
#[inline(always)]
fn remove_duplicates(rows: &mut [[Level; TILE_WIDTH]]) -> [usize; TILE_WIDTH / LANES] {
    let (mut counts, mut previous) = ([1u32; TILE_WIDTH], rows[0]);
    for index in 1..rows.len() {
        let row = rows[index];
        // Writing every level avoids an unpredictable branch. The next one overwrites a duplicate.
        (0..TILE_WIDTH).for_each(|column| rows[counts[column] as usize][column] = row[column]);
        (0..TILE_WIDTH).for_each(|i| counts[i] += u32::from(row[i] != previous[i]));
        previous = row;
    }
    let counts = counts.map(|count| count as usize);
    let heights: [usize; TILE_WIDTH / LANES] = std::array::from_fn(|vector| {
        counts[vector * LANES..][..LANES].iter().fold(0, |a, &b| a.max(b))
    });
    for (column, count) in counts.into_iter().enumerate() {
        let highest = rows[count - 1][column];
        rows[count..heights[column / LANES]].iter_mut().for_each(|row| row[column] = highest);
    }
    heights
}

/// Sorts all columns at once with Batcher's merge-exchange sorting network. Variables are named as
/// in Knuth, *The Art of Computer Programming*, volume 3, algorithm 5.2.2M.
#[inline(always)]
fn sort_columns<S: Simd>(simd: S, rows: &mut [[Level; TILE_WIDTH]]) {
    let top = rows.len().next_power_of_two() / 2;
    for p in std::iter::successors(Some(top), |p| Some(p / 2)).take_while(|&p| p > 0) {
        let (mut q, mut r, mut distance) = (top, 0, p);
        while distance > 0 {
            // The indices with `i & p == r`. A filter over all of them takes longer than the sort.
            let indices = (0..).map(|index| index + (index & !(p - 1)) + r);
            let end = rows.len().saturating_sub(distance);
            for i in indices.take_while(|&i| i < end) {
                let (low, high) = rows.split_at_mut(i + distance);
                for (a, b) in low[i].as_chunks_mut().0.iter_mut().zip(high[0].as_chunks_mut().0) {
                    let (first, second) =
                        (u16x16::load_array_ref(simd, a), u16x16::load_array_ref(simd, b));
                    first.min(second).store_array(a);
                    first.max(second).store_array(b);
                }
            }
            (distance, q, r) = (q - p, q / 2, p);
        }
    }
}
