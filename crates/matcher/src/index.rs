//! Per-pattern statistics and sketches, from which candidates are shortlisted by a linear scan.

use ceilnet_compute::{
    Cancelled, choose_group_size, compute_fingerprint, max_level, round_to_u16, try_parallel_map,
    vectorized,
};

use crate::grid::{Cells, Grid};
use crate::planes::{map_planes, multiply_planes};
use crate::sketches::{SketchEntry, Sketches};

/// The target size of each kind of sketch over all patterns, chosen to fit a CPU cache. Fewer
/// patterns get longer sketches.
const CACHE_BYTES: usize = 1 << 20;
/// The minimum and maximum number of entries in a sketch. The minimum leaves 50 intact after 80%
/// salt-and-pepper noise.
const ENTRY_COUNT_BOUNDS: [usize; 2] = [256, 4096];
/// A pixel whose variance over the patterns is below this fraction of the mean variance is common
/// to them, as in a caption or a layout, and is excluded from the sketches.
const MIN_RELATIVE_VARIANCE: f64 = 1.0 / 64.0;
/// The difference, out of 255, from which a cell counts as occluded: twice the standard deviation
/// of the mean of a 2 x 2 cell under noise of σ = 40.
const MAX_CELL_DIFFERENCE: u8 = 40;
/// The weight of a value that seldom matches by chance, relative to black, white or a flat area.
const RARE_VALUE_WEIGHT: u8 = 8;

/// The hashes, moments and sketches of the stored patterns.
#[derive(Clone, Debug)]
pub(crate) struct PatternIndex {
    pub(crate) grid: Grid,
    pub(crate) max_level: u16,
    /// Each pattern's hash. Equal hashes mark duplicates. Ties are broken by hash, so that results
    /// don't depend on the storage order.
    pub(crate) hashes: Vec<u64>,
    pattern_maxima: Vec<u16>,
    /// Each value's sum and sum of squares over the patterns.
    moments: [Vec<u64>; 2],
    layout: SketchLayout,
    /// Each pattern's hashed values at the sample positions, and its mean luma in each cell.
    sample_sketches: Sketches,
    thumbnail_sketches: Sketches,
}

/// The positions that the sketches sample, all at pixels where the patterns differ.
#[derive(Clone, Debug, Default, PartialEq)]
struct SketchLayout {
    /// The smallest 2ⁿ − 1 that no stored level exceeds.
    white_level: u16,
    /// Each sample's pixel index and value index.
    samples: Vec<[usize; 2]>,
    cells: Cells,
    informative_cells: Vec<usize>,
}

/// The serialized form of a [`Matcher`](crate::Matcher), which is faster to load than to recompute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Index {
    /// Unsigned integers cast to `i64`: each pattern's hash, each pattern's maximum level, and then
    /// each value's sum and sum of squares over the patterns.
    pub totals: Vec<i64>,
    /// The sample sketches, followed by the thumbnail sketches.
    pub sketches: Vec<u8>,
}

/// A similarity measure between sketches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Metric {
    /// The weighted count of equal values at the sample positions.
    ExactMatch,
    /// A similarity based on the truncated absolute differences of the cell means.
    TruncatedL1,
    /// The correlation of the cell means.
    Correlation,
}

impl PatternIndex {
    /// Creates an index of no patterns.
    pub(crate) fn new(grid: Grid, max_level: u16) -> Self {
        let (hashes, pattern_maxima, layout, sample_sketches, thumbnail_sketches) =
            Default::default();
        let moments = [vec![0; grid.value_count()], vec![0; grid.value_count()]];
        Self {
            grid,
            max_level,
            hashes,
            pattern_maxima,
            moments,
            layout,
            sample_sketches,
            thumbnail_sketches,
        }
    }

    pub(crate) fn serialize(&self) -> Index {
        let pattern_maxima = self.pattern_maxima.iter().map(|&level| u64::from(level));
        let [sums, squares] = self.moments.each_ref().map(|moments| moments.iter().copied());
        let totals = self.hashes.iter().copied().chain(pattern_maxima).chain(sums).chain(squares);
        Index {
            totals: totals.map(u64::cast_signed).collect(),
            sketches: [self.sample_sketches.to_bytes(), self.thumbnail_sketches.to_bytes()]
                .concat(),
        }
    }

    /// Returns `None` if the lengths in `data` don't match `pattern_count` and `grid`.
    pub(crate) fn deserialize(
        data: &Index,
        pattern_count: usize,
        grid: Grid,
        max_level: u16,
    ) -> Option<Self> {
        if data.totals.len() != 2 * (pattern_count + grid.value_count()) {
            return None;
        }
        let mut totals = data.totals.iter().map(|total| total.cast_unsigned());
        let [hashes, pattern_maxima, sums, squares] =
            [pattern_count, pattern_count, grid.value_count(), grid.value_count()]
                .map(|length| totals.by_ref().take(length).collect::<Vec<_>>());
        let pattern_maxima = pattern_maxima.iter().map(|&level| level as u16).collect();
        let moments = [sums, squares];
        let mut index = Self { hashes, pattern_maxima, moments, ..Self::new(grid, max_level) };
        let mut bytes = &data.sketches[..];
        index.layout = index.choose_layout();
        index.sample_sketches =
            Sketches::read(&mut bytes, pattern_count, index.layout.samples.len())?;
        index.thumbnail_sketches =
            Sketches::read(&mut bytes, pattern_count, index.layout.informative_cells.len())?;
        bytes.is_empty().then_some(index)
    }

    /// Indexes the new patterns at the end of `levels`. After an error, the index must be discarded.
    pub(crate) fn extend(&mut self, levels: &[u16]) -> Result<(), Cancelled> {
        let (value_count, indexed_count) = (self.grid.value_count(), self.hashes.len());
        assert!(
            !levels.is_empty() && levels.len().is_multiple_of(value_count),
            "the length of `levels` must be a positive multiple of {value_count}, got {}",
            levels.len()
        );
        let new_levels = &levels[indexed_count * value_count..];
        // A group's moments are as large as eight patterns, so it must have many more.
        let group_size =
            choose_group_size(new_levels.len() / value_count, value_count / 2, usize::MAX);
        let groups = new_levels.chunks(group_size.max(64) * value_count);
        let summarize_group = |group: &[u16]| {
            let mut moments = [vec![0; value_count], vec![0; value_count]];
            let summarize_pattern = |pattern| {
                update_moments(&mut moments, pattern, u64::wrapping_add);
                (compute_fingerprint(pattern) as u64, max_level(pattern))
            };
            let (hashes, maxima): (Vec<_>, Vec<_>) =
                group.chunks(value_count).map(summarize_pattern).unzip();
            Ok::<_, Cancelled>((hashes, maxima, moments))
        };
        for (hashes, maxima, moments) in
            try_parallel_map(groups, group_size * value_count / 2, summarize_group)?
        {
            if self.hashes.is_empty() {
                // Adding to the zeros would touch a second copy of the moments.
                self.moments = moments;
            } else {
                let totals = self.moments.iter_mut().flatten();
                totals
                    .zip(moments.iter().flatten())
                    .for_each(|(total, part)| *total = total.wrapping_add(*part));
            }
            self.hashes.extend(hashes);
            self.pattern_maxima.extend(maxima);
        }
        self.update_sketches(levels.chunks(value_count).collect(), indexed_count)
    }

    /// Removes the patterns that `keep_mask` excludes. After an error, the index must be discarded.
    pub(crate) fn retain(&mut self, levels: &[u16], keep_mask: &[bool]) -> Result<(), Cancelled> {
        let patterns = levels.chunks(self.grid.value_count());
        for (pattern, _) in patterns.clone().zip(keep_mask).filter(|(_, keep)| !**keep) {
            update_moments(&mut self.moments, pattern, u64::wrapping_sub);
        }
        self.hashes = filter_by_mask(self.hashes.iter().copied(), keep_mask);
        self.pattern_maxima = filter_by_mask(self.pattern_maxima.iter().copied(), keep_mask);
        self.sample_sketches.retain(keep_mask);
        self.thumbnail_sketches.retain(keep_mask);
        self.update_sketches(filter_by_mask(patterns, keep_mask), self.hashes.len())
    }

    /// Returns the number of entries in a thumbnail sketch.
    pub(crate) fn thumbnail_length(&self) -> usize {
        self.layout.informative_cells.len()
    }

    /// Returns the factor that scales levels into 0..=1.
    pub(crate) fn level_scale(&self) -> f32 {
        1.0 / f32::from(self.layout.white_level)
    }

    /// Returns, for each pixel, the mean squared difference between the patterns and a cue's
    /// `luma`. The green channel approximates the patterns' luma.
    pub(crate) fn compute_expected_squared_errors(&self, luma: &[f32]) -> Vec<f32> {
        let (channels, scale) =
            (self.grid.channel_count(), self.level_scale() / self.hashes.len() as f32);
        let [sums, squares] = self
            .moments
            .each_ref()
            .map(|moments| moments.iter().skip(channels / 2).step_by(channels));
        let expected_error = |((&sum, &squares), y): ((&u64, &u64), &f32)| {
            (y * y - 2.0 * y * sum as f32 * scale + squares as f32 * scale * self.level_scale())
                .max(0.0)
        };
        sums.zip(squares).zip(luma).map(expected_error).collect()
    }

    /// Returns each pattern's similarity to a cue, from every `stride`th sketch entry. `weights`
    /// are 1 for the pixels to use, otherwise 0.
    pub(crate) fn score_sketches(
        &self,
        metric: Metric,
        stride: usize,
        levels: &[u16],
        [luma, weights]: [&[f32]; 2],
    ) -> Vec<f32> {
        let SketchLayout { samples, cells, informative_cells, .. } = &self.layout;
        if metric == Metric::ExactMatch {
            let entry = |(index, &[pixel, value_index]): (usize, &[usize; 2])| {
                let (level, left) = (
                    levels[value_index],
                    levels[value_index.saturating_sub(self.grid.channel_count())],
                );
                let is_rare = (level != 0) & (level != self.max_level) & (level != left);
                let weight = if is_rare { RARE_VALUE_WEIGHT } else { 1 };
                (weights[pixel] > 0.0).then_some(SketchEntry {
                    index,
                    value: hash_level(level),
                    weight,
                })
            };
            let entries = samples.iter().enumerate().step_by(stride).filter_map(entry);
            return self.sample_sketches.score_exact_matches(&entries.collect::<Vec<_>>());
        }
        let areas = cells.sum_cells(weights);
        let sums = cells.sum_cells(&multiply_planes(luma, weights));
        let mut entries = Vec::with_capacity(informative_cells.len().div_ceil(stride));
        for (index, &cell) in informative_cells.iter().enumerate().step_by(stride) {
            if areas[cell] > 0.0 {
                let value = quantize_mean(sums[cell], areas[cell]);
                entries.push(SketchEntry { index, value, weight: MAX_CELL_DIFFERENCE });
            }
        }
        if metric == Metric::TruncatedL1 {
            self.thumbnail_sketches.score_truncated_l1(&entries)
        } else {
            self.thumbnail_sketches.score_correlations(&entries)
        }
    }

    /// Returns the `count` distinct patterns with the highest `scores`, best first.
    pub(crate) fn select_top_k(&self, scores: &[f32], count: usize) -> Vec<usize> {
        let (mut best, mut min_score) = (Vec::<usize>::new(), bound_kth_score(scores, count));
        let rank = |pattern: usize| (scores[pattern], self.hashes[pattern]);
        for (first, block) in (0..).step_by(32).zip(scores.chunks(32)) {
            for pattern in
                first..if is_any_at_least(block, min_score) { first + block.len() } else { first }
            {
                if scores[pattern] >= min_score
                    && best.iter().all(|&other| rank(other) != rank(pattern))
                {
                    best.insert(
                        best.partition_point(|&other| rank(other) > rank(pattern)),
                        pattern,
                    );
                    best.truncate(count);
                    min_score = best.get(count - 1).map_or(min_score, |&last| scores[last]);
                }
            }
        }
        best
    }

    /// Sketches the patterns from index `first` on, or all of them if the layout has changed.
    fn update_sketches(
        &mut self,
        patterns: Vec<&[u16]>,
        mut first: usize,
    ) -> Result<(), Cancelled> {
        let layout = self.choose_layout();
        if layout != self.layout {
            (self.layout, (first, self.sample_sketches, self.thumbnail_sketches)) =
                (layout, Default::default());
        }
        let areas = self.layout.cells.sum_cells(&vec![1.0; self.grid.pixel_count()]);
        let sketch = |pattern: &&[u16]| {
            Ok::<_, Cancelled>((
                map_planes([&self.layout.samples], |[[_, value_index]]| {
                    hash_level(pattern[value_index])
                }),
                self.compute_thumbnail(&self.grid.to_luma(pattern, self.level_scale()), &areas),
            ))
        };
        let (samples, thumbnails): (Vec<_>, Vec<_>) =
            try_parallel_map(&patterns[first..], self.grid.value_count(), sketch)?
                .into_iter()
                .unzip();
        self.sample_sketches.extend(&samples);
        self.thumbnail_sketches.extend(&thumbnails);
        Ok(())
    }

    fn choose_layout(&self) -> SketchLayout {
        let (count, channels, [sums, squares]) =
            (self.hashes.len(), self.grid.channel_count(), &self.moments);
        let variances = map_planes([sums, squares], |[sum, squares]| {
            (count as f64 * squares as f64 - sum as f64 * sum as f64).max(0.0)
        });
        let min_variance =
            MIN_RELATIVE_VARIANCE * variances.iter().sum::<f64>() / variances.len() as f64;
        let is_informative =
            |pixel: &[f64]| f32::from(pixel.iter().any(|&variance| variance >= min_variance));
        let informative: Vec<f32> = variances.chunks(channels).map(is_informative).collect();
        let nonzero_indices =
            |plane: &[f32]| (0..plane.len()).filter(|&i| plane[i] > 0.0).collect();

        let entry_count = (CACHE_BYTES / count.next_power_of_two())
            .clamp(ENTRY_COUNT_BOUNDS[0], ENTRY_COUNT_BOUNDS[1]);
        let pixels: Vec<usize> = nonzero_indices(&informative);
        let sample_count = entry_count.min(pixels.len());
        // Stratified sampling, with a hashed offset in each stratum to avoid aliasing with stripes.
        let sample = |i: usize| {
            let (from, to) =
                (i * pixels.len() / sample_count, (i + 1) * pixels.len() / sample_count);
            let pixel =
                pixels[from + (compute_fingerprint(&[i as u16]) % (to - from) as u128) as usize];
            [pixel, pixel * channels + i % channels]
        };
        let (cells, informative_cells) = ((pixels.len() / entry_count).isqrt().max(1)..)
            .map(|side| Cells::new(self.grid, side))
            .map(|cells| (cells, nonzero_indices(&cells.sum_cells(&informative))))
            .find(|(_, indices): &(_, Vec<usize>)| indices.len() <= entry_count)
            .expect("a large enough cell covers the entire grid");
        let white_level = u16::MAX >> max_level(&self.pattern_maxima).max(1).leading_zeros();
        SketchLayout {
            white_level,
            samples: (0..sample_count).map(sample).collect(),
            cells,
            informative_cells,
        }
    }

    fn compute_thumbnail(&self, luma: &[f32], areas: &[f32]) -> Vec<u8> {
        let means = map_planes([&self.layout.cells.sum_cells(luma), areas], |[sum, area]| {
            quantize_mean(sum, area)
        });
        map_planes([&self.layout.informative_cells], |[cell]| means[cell])
    }
}

/// Combines each value's sum and sum of squares with those of `pattern`.
fn update_moments(
    [sums, squares]: &mut [Vec<u64>; 2],
    pattern: &[u16],
    combine: impl Fn(u64, u64) -> u64,
) {
    vectorized(
        #[inline(always)]
        || {
            for ((sum, square), &level) in sums.iter_mut().zip(squares).zip(pattern) {
                *sum = combine(*sum, level.into());
                *square = combine(*square, u64::from(level).pow(2));
            }
        },
    );
}

/// Returns the mean luma of a cell, out of 255.
#[inline(always)]
fn quantize_mean(sum: f32, area: f32) -> u8 {
    round_to_u16((255.0 * sum / area.max(1.0)).min(255.0)) as u8
}

/// Hashes a level to one byte.
fn hash_level(level: u16) -> u8 {
    (level % 257) as u8
}

/// Returns a lower bound on the `count`th highest distinct score, from the maximum of each SIMD
/// lane.
fn bound_kth_score(scores: &[f32], count: usize) -> f32 {
    let mut lane_maxima = [f32::MIN; 32];
    vectorized(
        #[inline(always)]
        || {
            for block in scores.as_chunks::<32>().0 {
                lane_maxima = std::array::from_fn(|i| {
                    if block[i] > lane_maxima[i] { block[i] } else { lane_maxima[i] }
                });
            }
        },
    );
    (0..count).fold(f32::MAX, |upper_bound, _| {
        lane_maxima.iter().fold(f32::MIN, |next, &score| {
            if score < upper_bound && score > next { score } else { next }
        })
    })
}

/// Counts instead of exiting early, so that the loop vectorises.
fn is_any_at_least(scores: &[f32], min_score: f32) -> bool {
    scores.iter().fold(0, |count, &score| count + u32::from(score >= min_score)) > 0
}

fn filter_by_mask<T>(items: impl Iterator<Item = T>, keep_mask: &[bool]) -> Vec<T> {
    items.zip(keep_mask).filter_map(|(item, &keep)| keep.then_some(item)).collect()
}
