//! The samples that a model is trained on: their order, classes and weights.
//!
//! A sample weight is split into two factors. The mean weight of its class only changes that class's
//! prior probability, so Bayes' rule applies it exactly, after calibration. Only the remaining
//! factor, whose mean is 1 in each class, enters the fit.

use std::cmp::Ordering;

use ceilnet_array::{Array, Sample, with_values};
use ceilnet_compute::{parallel_map, stream};
use rand::seq::SliceRandom;

use crate::{Error, Labels};

/// The limit of a weight, relative to its class's mean (truncated importance weighting). It bounds
/// the precision that the RBF network's quantised activations lose.
const MAX_RELATIVE_WEIGHT: f64 = 64.0;
/// The minimum weight of a class that has samples, relative to the largest.
const MIN_CLASS_WEIGHT: f64 = 1e-30;
/// Identical samples are independent observations if they are at least this many, and at least
/// one in [`FREQUENT_DIVISOR`] of all samples.
const MIN_FREQUENT_COUNT: usize = 8;
const FREQUENT_DIVISOR: usize = 100;
/// The number of value ranges that are sorted in parallel (sample sort).
const BUCKET_COUNT: usize = 64;

/// The classes and weights of a sequence of training samples.
#[derive(Clone, Debug)]
pub(crate) struct Targets {
    pub(crate) labels: Vec<usize>,
    pub(crate) weights: Vec<f32>,
    pub(crate) class_count: usize,
}

/// The samples with a positive weight, in random order.
pub(crate) struct TrainingSet {
    /// The index of each sample in the input.
    pub(crate) indices: Vec<usize>,
    /// The labels number only the classes that have a positive weight.
    pub(crate) targets: Targets,
    /// The mean sample weight of each class of the input, relative to the largest.
    pub(crate) class_weights: Vec<f32>,
}

impl Targets {
    /// Returns the targets at `positions`.
    pub(crate) fn select(&self, positions: impl IntoIterator<Item = usize>) -> Self {
        let (labels, weights) =
            positions.into_iter().map(|i| (self.labels[i], self.weights[i])).unzip();
        Self { labels, weights, class_count: self.class_count }
    }

    /// Returns the last `count` targets, or all of them if there are fewer.
    pub(crate) fn select_last(&self, count: usize) -> Self {
        self.select(self.labels.len().saturating_sub(count)..self.labels.len())
    }

    /// Returns the positions of each class's samples.
    pub(crate) fn group_by_class(&self) -> Vec<Vec<usize>> {
        let mut members = vec![Vec::new(); self.class_count];
        self.labels.iter().enumerate().for_each(|(i, &class)| members[class].push(i));
        members
    }

    /// Returns the total weight of each class.
    pub(crate) fn sum_class_weights(&self) -> Vec<f64> {
        let mut totals = vec![0.0; self.class_count];
        for (&class, &weight) in self.labels.iter().zip(&self.weights) {
            totals[class] += f64::from(weight);
        }
        totals
    }
}

impl TrainingSet {
    /// Shuffles `weighted_samples`, which are pairs of a sample index and a positive weight.
    pub(crate) fn new(
        mut weighted_samples: Vec<(usize, f64)>,
        labels: &Labels,
        seed: u64,
    ) -> Result<Self, Error> {
        weighted_samples.shuffle(&mut stream(seed, 0, 0));
        let mut totals = vec![(0.0, 0.0); labels.classes.len()];
        for &(sample, weight) in &weighted_samples {
            let (sum, count) = &mut totals[labels.indices[sample]];
            (*sum, *count) = (*sum + weight, *count + 1.0);
        }
        let means: Vec<f64> =
            totals.iter().map(|(sum, count)| sum / f64::max(*count, 1.0)).collect();
        let present: Vec<usize> = (0..means.len()).filter(|&class| totals[class].1 > 0.0).collect();
        if let [only] = present[..] {
            return Err(Error::OneClass(labels.classes[only].clone()));
        }
        let to_target = |&(sample, weight): &(usize, f64)| {
            let class = labels.indices[sample];
            let weight = (weight / means[class]).clamp(1e-6, MAX_RELATIVE_WEIGHT);
            (present.partition_point(|&other| other < class), weight as f32)
        };
        let (labels, weights) = weighted_samples.iter().map(to_target).unzip();
        let max_mean = means.iter().copied().fold(0.0, f64::max);
        let mut class_weights = vec![0.0; means.len()];
        for &class in &present {
            class_weights[class] = (means[class] / max_mean).max(MIN_CLASS_WEIGHT) as f32;
        }
        Ok(Self {
            indices: weighted_samples.into_iter().map(|(sample, _)| sample).collect(),
            targets: Targets { labels, weights, class_count: present.len() },
            class_weights,
        })
    }
}

/// Validates `sample_weights`, and returns the index and weight of each sample that has a positive
/// weight.
pub(crate) fn list_weighted_samples(
    sample_weights: Option<&[f64]>,
    sample_count: usize,
) -> Result<Vec<(usize, f64)>, Error> {
    let Some(weights) = sample_weights else {
        return Ok((0..sample_count).map(|sample| (sample, 1.0)).collect());
    };
    if weights.len() != sample_count {
        return Err(Error::WeightCount { weights: weights.len(), samples: sample_count });
    }
    if let Some(sample) = weights.iter().position(|weight| !(0.0..=1e100).contains(weight)) {
        return Err(Error::InvalidWeight { sample, weight: weights[sample] });
    }
    let positive: Vec<_> =
        weights.iter().copied().enumerate().filter(|&(_, weight)| weight > 0.0).collect();
    if positive.is_empty() { Err(Error::ZeroWeights) } else { Ok(positive) }
}

/// Sorts `weighted_samples` by their values, so that the input order has no effect, and replaces
/// copies of a sample by one sample with their total weight. Otherwise a copy would predict its
/// held-out original, and cross-validation would favour overfitting.
///
/// Identical values that are frequent, or that occur with several labels, are independent
/// observations of a discrete distribution, and stay separate.
pub(crate) fn merge_duplicates(
    weighted_samples: Vec<(usize, f64)>,
    samples: &Array<'_>,
    labels: &Labels,
) -> Vec<(usize, f64)> {
    let feature_count = samples.values().len() / labels.indices.len();
    // Adding 0 turns -0 into 0, and every NaN gets the same key.
    let to_key = |value: f64| if value.is_nan() { f64::INFINITY } else { value + 0.0 };
    let compare_values = |a: usize, b: usize| {
        with_values!(samples.values(), values => {
            let get_row = |sample: usize| &values[sample * feature_count..][..feature_count];
            let pairs = get_row(a).iter().zip(get_row(b));
            pairs
                .map(|(a, b)| to_key(a.to_f64()).total_cmp(&to_key(b.to_f64())))
                .find(|ordering| ordering.is_ne())
                .unwrap_or(Ordering::Equal)
        })
    };
    let get_class = |&(sample, _): &(usize, f64)| labels.indices[sample];
    let stride = weighted_samples.len().div_ceil(BUCKET_COUNT);
    let mut splitters: Vec<usize> =
        weighted_samples.iter().step_by(stride).map(|&(sample, _)| sample).collect();
    splitters.sort_unstable_by(|&a, &b| compare_values(a, b));
    let bucket_indices = parallel_map(weighted_samples.chunks(stride), 100 * stride, |chunk| {
        let find_bucket = |&(sample, _): &(usize, f64)| {
            splitters.partition_point(|&splitter| compare_values(splitter, sample).is_lt())
        };
        chunk.iter().map(find_bucket).collect::<Vec<_>>()
    });
    let mut buckets = vec![Vec::new(); splitters.len() + 1];
    for (&sample, &index) in weighted_samples.iter().zip(bucket_indices.iter().flatten()) {
        buckets[index].push(sample);
    }
    let frequent_count = MIN_FREQUENT_COUNT.max(weighted_samples.len() / FREQUENT_DIVISOR);
    let merge_bucket = |mut bucket: Vec<(usize, f64)>| {
        bucket.sort_unstable_by(|a, b| {
            compare_values(a.0, b.0).then(get_class(a).cmp(&get_class(b))).then(a.1.total_cmp(&b.1))
        });
        let mut merged = Vec::with_capacity(bucket.len());
        for group in bucket.chunk_by(|a, b| compare_values(a.0, b.0).is_eq()) {
            if group.len() >= frequent_count
                || get_class(&group[0]) != get_class(&group[group.len() - 1])
            {
                merged.extend(group);
            } else {
                merged.push((group[0].0, group.iter().map(|(_, weight)| weight).sum()));
            }
        }
        merged
    };
    parallel_map(buckets, 150 * stride, merge_bucket).concat()
}
