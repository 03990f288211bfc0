//! Metric learning: a scale for each coordinate, and the ridge penalty, chosen on a subsample.
//!
//! Each round fits an RBF network, and rescales each coordinate by the root mean square of the
//! network's gradient along it. This is the diagonal form of a recursive feature machine.

use ceilnet_compute::Cancelled;

use crate::kmeans::compute_centres;
use crate::rbf::{Hyperparameters, Kernel, RbfNetwork};
use crate::ridge::RidgeRegression;
use crate::training_set::Targets;
use crate::{Matrix, join_columns};

const INITIAL_HYPERPARAMETERS: Hyperparameters =
    Hyperparameters { kernel: Kernel::Matern, gamma: 1.2, ridge: 0.05 };
const PROTOTYPE_COUNT: f64 = 128.0;
const MAX_ROUNDS: usize = 4;
/// A round must lower the error by this times the number of scales per sample, since fitting a
/// scale to noise lowers it too. The fraction is clamped to the range.
const MIN_GAIN_PER_SCALE: f32 = 0.5;
const MIN_GAIN_RANGE: (f32, f32) = (0.02, 0.15);
/// The ridge penalty is multiplied or divided by this, at most [`MAX_RIDGE_STEPS`] times.
const RIDGE_FACTOR: f64 = 5.0;
const MAX_RIDGE_STEPS: usize = 2;
const MIN_RIDGE_GAIN: f32 = 0.002;

/// A scale for each coordinate, and the hyperparameters that suit it.
pub(crate) struct Metric {
    scales: Vec<f32>,
    /// The scale that every coordinate had before the first round.
    initial_scale: f32,
    /// The variance of each unscaled coordinate.
    variances: Vec<f32>,
    pub(crate) hyperparameters: Hyperparameters,
}

impl Metric {
    /// Returns scales that give the coordinates a total variance of 1.
    ///
    /// A small network can't resolve weak effects, so the rounds suppress coordinates that a larger
    /// one needs. Each coordinate therefore keeps its initial scale times its entry of `min_scales`.
    pub(crate) fn compute_scales(&self, min_scales: &[f32]) -> Vec<f32> {
        let pairs = self.scales.iter().zip(min_scales);
        let scales = pairs.map(|(scale, min_scale)| scale.max(min_scale * self.initial_scale));
        normalise_scales(scales.collect(), &self.variances)
    }
}

/// Scales, with the network that they give and that network's leave-one-out squared error.
struct Candidate {
    scales: Vec<f32>,
    coordinates: Matrix,
    regression: RidgeRegression,
    network: RbfNetwork,
    error: f32,
}

fn normalise_scales(mut scales: Vec<f32>, variances: &[f32]) -> Vec<f32> {
    let total: f32 =
        scales.iter().zip(variances).map(|(scale, variance)| scale * scale * variance).sum();
    let norm = if total > 1e-20 { total.sqrt() } else { 1.0 };
    scales.iter_mut().for_each(|scale| *scale /= norm);
    scales
}

/// Learns the metric that lowers the leave-one-out error on `samples`.
pub(crate) fn learn_metric(samples: &Matrix, targets: &Targets) -> Result<Metric, Cancelled> {
    let (scale_count, sample_count) = samples.shape();
    let variances: Vec<f32> = samples.column_variance().data.into();
    let evaluate = |scales: Vec<f32>| {
        let (scales, mut coordinates) = (normalise_scales(scales, &variances), samples.clone());
        for sample in coordinates.as_mut_slice().chunks_mut(scale_count) {
            sample.iter_mut().zip(&scales).for_each(|(x, scale)| *x *= scale);
        }
        let centres = join_columns(&compute_centres(&coordinates, targets, PROTOTYPE_COUNT)?);
        let regression = RidgeRegression::new(
            &coordinates,
            targets,
            centres,
            INITIAL_HYPERPARAMETERS,
            sample_count,
        )?;
        let (network, held_out) = regression.solve(INITIAL_HYPERPARAMETERS.ridge)?;
        let error = held_out.compute_squared_error();
        Ok::<_, Cancelled>(Candidate { scales, coordinates, regression, network, error })
    };

    let min_gain = (MIN_GAIN_PER_SCALE * scale_count as f32 / sample_count as f32)
        .clamp(MIN_GAIN_RANGE.0, MIN_GAIN_RANGE.1);
    let mut best = evaluate(vec![1.0; scale_count])?;
    let initial_scale = best.scales[0];
    for _ in 0..MAX_ROUNDS {
        let energies = best.network.compute_gradient_energies(&best.coordinates);
        let next = evaluate(
            energies
                .iter()
                .zip(&best.scales)
                .map(|(energy, scale)| energy.sqrt() * scale)
                .collect(),
        )?;
        if next.error < (1.0 - min_gain) * best.error {
            best = next;
        } else {
            break;
        }
    }

    let (mut hyperparameters, mut error) = (INITIAL_HYPERPARAMETERS, best.error);
    for factor in [RIDGE_FACTOR, RIDGE_FACTOR.recip()] {
        for _ in 0..MAX_RIDGE_STEPS {
            let next = Hyperparameters { ridge: factor * hyperparameters.ridge, ..hyperparameters };
            let next_error = best.regression.solve(next.ridge)?.1.compute_squared_error();
            if next_error >= (1.0 - MIN_RIDGE_GAIN) * error {
                break;
            }
            (hyperparameters, error) = (next, next_error);
        }
        if hyperparameters != INITIAL_HYPERPARAMETERS {
            break;
        }
    }
    Ok(Metric { scales: best.scales, initial_scale, variances, hyperparameters })
}
