//! Proposes poses by matching a cue's features to those of the patterns.
//!
//! One pair of features determines a rotation, a scale and a shift. A pattern's score is the weight
//! of the largest set of pairs that agree on a pose.

use std::ops::Range;

use ceilnet_compute::{Cancelled, try_parallel_map, vectorized};
use nalgebra::{Matrix2, Matrix3};

use super::features::Feature;
use super::pose::Pose;
use crate::index::PatternIndex;

/// The Hamming distance between signatures above which two features aren't compared.
const MAX_HAMMING_DISTANCE: u32 = 16;
/// The same limit for their bucket keys, which are 8 of the 64 bits. A query probes 37 of the 256
/// buckets (multi-probe locality-sensitive hashing).
const MAX_KEY_DISTANCE: u32 = 2;
/// The correlation of two features at which their match has a weight of zero.
const MIN_CORRELATION: f32 = 0.6;
/// The number of nearest neighbours that each feature of a cue votes for.
const NEIGHBOUR_COUNT: usize = 3;
/// The number of a pattern's best matches whose poses are tested for consensus.
const SEED_COUNT: usize = 16;

/// The features of all patterns, sorted by bucket key.
#[derive(Clone, Debug)]
pub(super) struct FeatureIndex {
    /// The range of features for each key.
    buckets: Vec<Range<usize>>,
    signatures: Vec<u64>,
    /// Each feature, and the index of its pattern.
    features: Vec<(usize, Feature)>,
}

struct FeatureMatch {
    pattern: usize,
    feature_index: usize,
    weight: f32,
    pattern_frame: Matrix3<f32>,
    cue_frame: Matrix3<f32>,
}

impl FeatureIndex {
    /// Indexes `features`, which are paired with the indices of their patterns.
    pub(super) fn new(mut features: Vec<(usize, Feature)>) -> Self {
        features.sort_by_cached_key(|(_, feature)| to_bucket_key(feature.compute_signature()));
        let signatures: Vec<_> =
            features.iter().map(|(_, feature)| feature.compute_signature()).collect();
        let find_start = |key| signatures.partition_point(|&other| to_bucket_key(other) < key);
        let buckets = (0..256).map(|key| find_start(key)..find_start(key + 1)).collect();
        Self { buckets, signatures, features }
    }

    /// Returns the `count` patterns with the most consistent matches, each with its pose.
    pub(super) fn propose_poses(
        &self,
        index: &PatternIndex,
        cue_features: &[Feature],
        count: usize,
    ) -> Result<Vec<(usize, Pose)>, Cancelled> {
        let matches = try_parallel_map(cue_features, self.signatures.len() / 4, |feature| {
            Ok::<_, Cancelled>(self.find_neighbours(feature))
        })?;
        let mut matches: Vec<_> = matches.into_iter().flatten().collect();
        matches.sort_by(|a, b| a.pattern.cmp(&b.pattern).then(b.weight.total_cmp(&a.weight)));
        let mut consensus_sets: Vec<_> =
            matches.chunk_by(|a, b| a.pattern == b.pattern).map(find_consensus).collect();
        let get_hash = |inliers: &[&FeatureMatch]| index.hashes[inliers[0].pattern];
        consensus_sets
            .sort_by(|a, b| b.0.total_cmp(&a.0).then(get_hash(&a.1).cmp(&get_hash(&b.1))));
        let best_sets = consensus_sets.iter().take(count);
        Ok(best_sets
            .filter_map(|(_, inliers)| Some((inliers[0].pattern, fit_pose(inliers)?)))
            .collect())
    }

    fn find_neighbours(&self, query: &Feature) -> Vec<FeatureMatch> {
        let signature = query.compute_signature();
        let mut best = [(MIN_CORRELATION, None); NEIGHBOUR_COUNT];
        let key = to_bucket_key(signature);
        vectorized(
            #[inline(always)]
            || {
                for (other_key, bucket) in self.buckets.iter().enumerate() {
                    if (key ^ other_key).count_ones() > MAX_KEY_DISTANCE {
                        continue;
                    }
                    let blocks = self.signatures[bucket.clone()].chunks(u64::BITS as usize);
                    for (first, block) in bucket.clone().step_by(u64::BITS as usize).zip(blocks) {
                        // A mask avoids an unpredictable branch for each signature.
                        let mut mask = 0;
                        for (bit, other) in block.iter().enumerate() {
                            let is_near = (signature ^ other).count_ones() <= MAX_HAMMING_DISTANCE;
                            mask |= u64::from(is_near) << bit;
                        }
                        while mask != 0 {
                            let index = first + mask.trailing_zeros() as usize;
                            mask &= mask - 1;
                            let correlation = query.correlate_with(&self.features[index].1);
                            if correlation > best[0].0 {
                                best[0] = (correlation, Some(index));
                                best.sort_by(|a, b| a.0.total_cmp(&b.0));
                            }
                        }
                    }
                }
            },
        );
        let to_match = |(correlation, feature_index): (f32, Option<usize>)| {
            let (pattern, feature) = &self.features[feature_index?];
            Some(FeatureMatch {
                pattern: *pattern,
                feature_index: feature_index?,
                weight: (correlation - MIN_CORRELATION) * (correlation - MIN_CORRELATION),
                pattern_frame: feature.frame,
                cue_frame: query.frame,
            })
        };
        best.into_iter().filter_map(to_match).collect()
    }
}

/// Selects every eighth bit of `signature`. Those samples are far apart, and so nearly independent.
fn to_bucket_key(signature: u64) -> usize {
    (0..8).fold(0, |key, byte| key << 1 | (signature >> (8 * byte + 4) & 1) as usize)
}

/// Returns the heaviest set of `matches` that agree with one of the first, and its weight. Each of
/// the pattern's features counts once.
fn find_consensus(matches: &[FeatureMatch]) -> (f32, Vec<&FeatureMatch>) {
    let collect_inliers = |seed| {
        let seed: &FeatureMatch = seed;
        let [to_pattern_patch, to_cue_patch] = [seed.pattern_frame, seed.cue_frame]
            .map(|frame| frame.try_inverse().unwrap_or_default());
        let mut inliers = vec![seed];
        for other in matches.iter().filter(|other| other.feature_index != seed.feature_index) {
            // In the coordinates of the seed's patches, the frames of an inlier coincide.
            let expected = to_pattern_patch * other.pattern_frame;
            let error = to_cue_patch * other.cue_frame - expected;
            let [radius, axes_error] =
                [expected, error].map(|frame| frame.fixed_view::<2, 2>(0, 0).norm());
            if axes_error < 0.5 * radius
                && error.column(2).norm() < 0.25 * (radius + expected.column(2).xy().norm())
                && inliers.iter().all(|inlier| inlier.feature_index != other.feature_index)
            {
                inliers.push(other);
            }
        }
        (inliers.iter().map(|inlier| inlier.weight).sum::<f32>(), inliers)
    };
    let sets = matches.iter().take(SEED_COUNT).map(collect_inliers);
    sets.max_by(|a, b| a.0.total_cmp(&b.0)).expect("`matches` is not empty")
}

/// Fits an affine pose to the centres and axes of `inliers`, by weighted least squares.
fn fit_pose(inliers: &[&FeatureMatch]) -> Option<Pose> {
    // A patch's axes are less accurate than its centre.
    let column_weights = Matrix2::from_diagonal_element(0.25).to_homogeneous();
    let (mut cross_moments, mut moments) = (Matrix3::zeros(), Matrix3::zeros());
    for inlier in inliers {
        let weighted = inlier.weight / inliers[0].weight * column_weights;
        let weighted = weighted * inlier.pattern_frame.transpose();
        cross_moments += inlier.cue_frame * weighted;
        moments += inlier.pattern_frame * weighted;
    }
    let mut matrix = cross_moments * moments.try_inverse()?;
    matrix.set_row(2, &Matrix3::identity().row(2));
    Some(Pose(matrix))
}
