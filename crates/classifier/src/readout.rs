//! Converts class scores to calibrated probabilities.
//!
//! Nominal classes use temperature scaling: a softmax whose one parameter is fitted to held-out
//! scores. Ordinal classes use a cumulative logit (proportional odds) model: P. McCullagh,
//! "Regression models for ordinal data", 1980. See also
//! <https://rdrr.io/cran/VGAM/man/propodds.html>.

use ceilnet_compute::{Cancelled, approximate_exp, checkpoint, parallel_map};
use serde::{Deserialize, Serialize};

use crate::pca::Pca;
use crate::training_set::Targets;
use crate::{Matrix, gather_columns};

/// The (classes, samples) scores of samples that were excluded from the fit, and their true
/// classes and weights.
pub(crate) struct HeldOutScores {
    pub(crate) scores: Matrix,
    pub(crate) targets: Targets,
}

/// A cumulative logit model: `P(rank > k) = logistic(slope * (field - thresholds[k]))`, where the
/// field is the score-weighted mean rank. Its median is the level of one ceiling neuron with that
/// field and these thresholds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OrdinalModel {
    /// The class indices, lowest rank first.
    pub(crate) order: Vec<usize>,
    pub(crate) thresholds: Vec<f32>,
    /// The slope of the logistic function, shared by all thresholds.
    pub(crate) slope: f32,
}

impl HeldOutScores {
    /// Returns the total squared distance of the scores from the one-hot labels. It skips the only
    /// sample of a class: held out, that is always misclassified, and would favour a model that
    /// predicts nothing.
    pub(crate) fn compute_squared_error(&self) -> f32 {
        let members = self.targets.group_by_class();
        self.iter()
            .filter(|&(_, class, _)| members[class].len() > 1)
            .map(|(scores, class, weight)| {
                weight * (scores.iter().map(|x| x * x).sum::<f32>() - 2.0 * scores[class] + 1.0)
            })
            .sum()
    }

    /// Returns the maximum-likelihood inverse temperature β of [`softmax`], as the root of the
    /// gradient of the cross-entropy.
    pub(crate) fn fit_beta(&self) -> f32 {
        let (smoothing, class_count) = (self.label_smoothing(), self.scores.nrows());
        let samples: Vec<_> = self.iter().collect();
        let compute_gradient = |beta: f32| {
            let sample_gradient = |&(scores, class, weight): &(&[f32], usize, f32)| {
                let mut probabilities = vec![0.0; class_count];
                softmax(scores, beta, &mut probabilities);
                let mean = scores.iter().sum::<f32>() / scores.len() as f32;
                let expected: f32 = scores
                    .iter()
                    .zip(&probabilities)
                    .map(|(score, probability)| score * probability)
                    .sum();
                weight * (expected - (1.0 - smoothing) * scores[class] - smoothing * mean)
            };
            parallel_map(&samples, 6 * class_count, sample_gradient).iter().sum()
        };
        approximate_exp(find_root(-2.0, 14.0, |log_value| {
            compute_gradient(approximate_exp(log_value))
        }))
    }

    /// The assumed probability that a label is noise. It keeps a few correct predictions from
    /// giving a confidence of 1.
    fn label_smoothing(&self) -> f32 {
        1.0 / (self.scores.ncols() + 2) as f32
    }

    /// Iterates over the scores, class and weight of each sample.
    fn iter(&self) -> impl Iterator<Item = (&[f32], usize, f32)> {
        let Targets { labels, weights, .. } = &self.targets;
        let samples = self.scores.as_slice().chunks(self.scores.nrows()).zip(labels).zip(weights);
        samples.map(|((scores, &class), &weight)| (scores, class, weight))
    }
}

impl OrdinalModel {
    /// Fits each threshold by logistic regression, alternating with the shared slope. The resulting
    /// thresholds are sorted.
    pub(crate) fn fit(held_out: &HeldOutScores, order: Vec<usize>) -> Result<Self, Cancelled> {
        let (class_count, smoothing) = (order.len(), held_out.label_smoothing());
        let mut model = Self { order, thresholds: vec![0.0; class_count - 1], slope: 1.0 };
        let rank = |class| model.order.iter().position(|&other| other == class).unwrap_or(0);
        let observations: Vec<_> = held_out
            .iter()
            .map(|(scores, class, weight)| (model.compute_field(scores), (rank(class), weight)))
            .collect();
        let residual = |k: usize, margin: f32, slope: f32, (rank, weight): (usize, f32)| {
            weight * (logistic(slope * margin) - if rank > k { 1.0 - smoothing } else { smoothing })
        };
        for iteration in 0..5 {
            let Self { thresholds, slope, .. } = &mut model;
            if iteration > 0 {
                *slope = approximate_exp(find_root(-4.0, 4.0, |log_value| {
                    let margins = |&(field, target): &(f32, _)| {
                        thresholds
                            .iter()
                            .enumerate()
                            .map(move |(k, threshold)| (k, field - threshold, target))
                    };
                    observations
                        .iter()
                        .flat_map(margins)
                        .map(|(k, margin, target)| {
                            margin * residual(k, margin, approximate_exp(log_value), target)
                        })
                        .sum()
                }));
            }
            for (k, threshold) in thresholds.iter_mut().enumerate() {
                checkpoint()?;
                *threshold =
                    find_root(-(class_count as f32), 2.0 * class_count as f32, |threshold| {
                        -observations
                            .iter()
                            .map(|&(field, target)| residual(k, field - threshold, *slope, target))
                            .sum::<f32>()
                    });
            }
        }
        Ok(model)
    }

    /// Computes the probability of each class: that of the neuron's level under logistic noise in
    /// its field.
    pub(crate) fn compute_probabilities(&self, scores: &[f32], probabilities: &mut [f32]) {
        let (field, mut at_least) = (self.compute_field(scores), 1.0);
        for (k, &class) in self.order.iter().enumerate() {
            let above = self
                .thresholds
                .get(k)
                .map_or(0.0, |threshold| logistic(self.slope * (field - threshold)))
                .min(at_least);
            (probabilities[class], at_least) = (at_least - above, above);
        }
    }

    /// Returns the median class. For a single field, its rank is the number of thresholds below the
    /// field.
    pub(crate) fn find_median_class(&self, probabilities: &[f32]) -> usize {
        let mut cumulative = 0.0;
        let reaches_median = |&&class: &&usize| {
            cumulative += probabilities[class];
            cumulative >= 0.5
        };
        *self.order.iter().find(reaches_median).unwrap_or(&self.order[0])
    }

    fn compute_field(&self, scores: &[f32]) -> f32 {
        self.order.iter().enumerate().map(|(rank, &class)| rank as f32 * scores[class]).sum()
    }
}

/// Sorts the classes along the first principal component of their means. The direction is
/// arbitrary.
pub(crate) fn infer_class_order(
    samples: &Matrix,
    targets: &Targets,
) -> Result<Vec<usize>, Cancelled> {
    let means: Vec<_> = targets
        .group_by_class()
        .iter()
        .map(|members| gather_columns(samples, members).column_mean())
        .collect();
    let means = Matrix::from_columns(&means);
    let projections = Pca::fit(means.clone(), samples.nrows())?.transform(means);
    let mut order: Vec<usize> = (0..targets.class_count).collect();
    order.sort_by(|&a, &b| projections[(0, a)].total_cmp(&projections[(0, b)]));
    Ok(order)
}

/// Returns the index of the first maximum.
pub(crate) fn argmax(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, i| if values[i] > values[best] { i } else { best })
}

/// Sets `probabilities` proportional to `exp(beta * score)`.
pub(crate) fn softmax(scores: &[f32], beta: f32, probabilities: &mut [f32]) {
    let best = scores[argmax(scores)];
    probabilities
        .iter_mut()
        .zip(scores)
        .for_each(|(probability, score)| *probability = approximate_exp(beta * (score - best)));
    let total: f32 = probabilities.iter().sum();
    probabilities.iter_mut().for_each(|probability| *probability /= total);
}

#[inline(always)]
pub(crate) fn logistic(x: f32) -> f32 {
    1.0 / (1.0 + approximate_exp(-x))
}

/// Finds the root of an `increasing` function between `low` and `high` by bisection.
fn find_root(mut low: f32, mut high: f32, mut increasing: impl FnMut(f32) -> f32) -> f32 {
    while high - low > 0.005 {
        let middle = low.midpoint(high);
        *if increasing(middle) < 0.0 { &mut low } else { &mut high } = middle;
    }
    low.midpoint(high)
}
