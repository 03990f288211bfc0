//! A cue, and the quantities derived from it that all corruption models use.

use std::cell::RefCell;

use crate::grid::Grid;
use crate::index::{Metric, PatternIndex};
use crate::occlusion::Occlusion;

/// A possibly corrupted pattern to identify.
#[derive(Clone, Copy, Debug)]
pub struct Cue<'a> {
    /// The cue's values, in row-major order with interleaved channels.
    pub levels: &'a [u16],
    /// One flag per value, true where it is unknown. A pixel with an unknown channel is ignored.
    pub unknown: Option<&'a [bool]>,
}

/// A cue prepared for comparison with the indexed patterns.
pub(crate) struct Query<'a> {
    pub(crate) index: &'a PatternIndex,
    pub(crate) grid: Grid,
    pattern_levels: &'a [u16],
    pub(crate) cue: &'a [u16],
    /// The cue's luma, followed by two chroma planes if it has colour.
    pub(crate) planes: Vec<Vec<f32>>,
    /// 1 for each known pixel, otherwise 0.
    pub(crate) weights: Vec<f32>,
    pub(crate) is_fully_known: bool,
    /// The multiple-comparison penalty: any of the patterns could match by chance.
    pub(crate) log_pattern_count: f64,
    /// The cost, in nats, of the pose by which the cue was warped, or 0.
    pub(crate) pose_cost: f64,
    /// The latest scan under each metric, since several hypotheses shortlist by the same one.
    scans: RefCell<Vec<Scan>>,
}

/// Each pattern's similarity to the cue under `metric`, at the pixels that `weights` selects.
struct Scan {
    metric: Metric,
    weights: Vec<f32>,
    scores: Vec<f32>,
}

impl<'a> Query<'a> {
    pub(crate) fn new(index: &'a PatternIndex, pattern_levels: &'a [u16], cue: Cue<'a>) -> Self {
        let (grid, scale, pattern_count) = (index.grid, index.level_scale(), index.hashes.len());
        assert_eq!(
            [pattern_levels.len(), cue.levels.len()],
            [pattern_count * grid.value_count(), grid.value_count()],
            "the lengths of `levels` and `cue.levels` must match the index"
        );
        let weights = match cue.unknown {
            Some(flags) => flags
                .chunks(grid.channel_count())
                .map(|pixel| f32::from(!pixel.contains(&true)))
                .collect(),
            None => vec![1.0; grid.pixel_count()],
        };
        let planes = grid.to_luma_chroma(cue.levels, move |level| scale * level);
        let log_pattern_count = libm::log(pattern_count as f64);
        Self {
            index,
            grid,
            pattern_levels,
            cue: cue.levels,
            planes,
            weights,
            is_fully_known: cue.unknown.is_none(),
            log_pattern_count,
            pose_cost: 0.0,
            scans: RefCell::default(),
        }
    }

    /// Returns the pixel weights, with zeros inside `occlusion`.
    pub(crate) fn weights_excluding(&self, occlusion: Option<&Occlusion>) -> Vec<f32> {
        let mut weights = self.weights.clone();
        occlusion.inspect(|occlusion| occlusion.mask_interior(&mut weights));
        weights
    }

    /// Returns each pattern's similarity to the cue, from every `stride`th sketch entry whose pixel
    /// has a non-zero entry in `weights`.
    pub(crate) fn score_sketches(
        &self,
        metric: Metric,
        stride: usize,
        weights: &[f32],
    ) -> Vec<f32> {
        self.index.score_sketches(metric, stride, self.cue, [&self.planes[0], weights])
    }

    /// Returns the `count` patterns whose sketches are most similar to the cue's, best first.
    pub(crate) fn build_shortlist(
        &self,
        metric: Metric,
        weights: &[f32],
        count: usize,
    ) -> Vec<usize> {
        let scans = &mut *self.scans.borrow_mut();
        let is_same = |scan: &Scan| scan.metric == metric && scan.weights == weights;
        let scan = match scans.iter().position(is_same) {
            Some(index) => &scans[index],
            None => {
                // Weights are as large as the cue, so only the latest are kept.
                scans.retain(|scan| scan.metric != metric);
                let scores = self.score_sketches(metric, 1, weights);
                scans.push_mut(Scan { metric, weights: weights.to_vec(), scores })
            }
        };
        self.index.select_top_k(&scan.scores, count)
    }

    pub(crate) fn get_pattern(&self, pattern_index: usize) -> &'a [u16] {
        &self.pattern_levels[pattern_index * self.cue.len()..][..self.cue.len()]
    }
}
