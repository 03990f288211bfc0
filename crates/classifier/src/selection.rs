//! Model selection for PCA features: chooses the feature pipeline, γ and the ridge penalty by a greedy search.
//!
//! Each candidate is scored by the leave-one-out squared error of an RBF network on a subsample.
//! The search order and its stopping rule are this project's own.

use ceilnet_array::Array;
use ceilnet_compute::Cancelled;

use crate::features::FeaturePipeline;
use crate::kmeans::compute_centres;
use crate::rbf::{Hyperparameters, Kernel, RbfNetwork};
use crate::readout::HeldOutScores;
use crate::scaler::RobustScaler;
use crate::training_set::{Targets, TrainingSet};
use crate::{ClassifierRule, Matrix, join_columns};

/// The number of prototypes is about this times the square root of the number of samples.
const PROTOTYPES_PER_SQRT_SAMPLE: f64 = 12.0;
const MAX_PROTOTYPES: f64 = 4096.0;
/// The maximum number of samples whose leave-one-out scores are computed.
const MAX_HELD_OUT_SAMPLES: usize = 1000;
const SUBSAMPLE_SIZE: usize = 512;
const DEFAULT_HYPERPARAMETERS: Hyperparameters =
    Hyperparameters { kernel: Kernel::Gaussian, gamma: 1.3, ridge: 0.2 };
/// The relative reduction of the error that a change must achieve, so as not to fit noise.
const MIN_RELATIVE_GAIN: f32 = 0.02;
/// The same in units of the mean error per sample, which is stricter for small training sets.
const MIN_GAIN_IN_SAMPLES: f32 = 2.0;
/// The maximum number of increases of each hyperparameter.
const MAX_STEPS: usize = 4;

/// Returns the fitted pipeline and the hyperparameters with the lowest validation error.
pub(crate) fn select_model(
    samples: &Array<'_>,
    set: &TrainingSet,
    scaler: RobustScaler,
    rule: ClassifierRule,
) -> Result<(FeaturePipeline, Hyperparameters), Cancelled> {
    let shuffled_indices = &set.indices[..];
    let subsample = &shuffled_indices[..shuffled_indices.len().min(SUBSAMPLE_SIZE)];
    let targets = set.targets.select(0..subsample.len());
    let evaluate = |features: FeaturePipeline| {
        let coordinates = features.transform(samples, subsample)?;
        let centres = join_columns(&compute_centres(
            &coordinates,
            &targets,
            count_prototypes(subsample.len()),
        )?);
        let candidate = Candidate { features, coordinates, centres, targets: &targets };
        Ok::<_, Cancelled>((candidate.compute_error(DEFAULT_HYPERPARAMETERS)?, candidate))
    };
    let max_error_ratio = 1.0 - MIN_RELATIVE_GAIN.max(MIN_GAIN_IN_SAMPLES / subsample.len() as f32);
    let select_better = |current: (f32, _), other: (f32, _)| {
        if other.0 < max_error_ratio * current.0 { other } else { current }
    };

    let mut best = evaluate(FeaturePipeline::fit(scaler, samples, shuffled_indices)?)?;
    if let Some(with_edges) = best.1.features.with_edge_features(samples, shuffled_indices)? {
        best = select_better(best, evaluate(with_edges)?);
    }
    if best.1.features.image.is_some() {
        best.1.features = best.1.features.with_finer_imputation(samples, shuffled_indices)?;
    } else {
        let weighted = evaluate(best.1.features.with_class_weighting(
            samples,
            shuffled_indices,
            &set.targets,
        )?)?;
        best = select_better(best, weighted);
    }

    let (mut error, candidate) = best;
    let mut hyperparameters = DEFAULT_HYPERPARAMETERS;
    if rule == ClassifierRule::Projection {
        return Ok((candidate.features, hyperparameters));
    }
    for (gamma_factor, ridge_factor) in [(3.0, 1.0), (1.0, 6.0)] {
        for _ in 0..MAX_STEPS {
            let Hyperparameters { kernel, gamma, ridge } = hyperparameters;
            let next = Hyperparameters {
                kernel,
                gamma: gamma_factor * gamma,
                ridge: ridge_factor * ridge,
            };
            let next_error = candidate.compute_error(next)?;
            if next_error >= max_error_ratio * error {
                break;
            }
            (hyperparameters, error) = (next, next_error);
        }
    }
    Ok((candidate.features, hyperparameters))
}

/// Fits the RBF network to all `coordinates`, with the `hyperparameters` that were selected.
pub(crate) fn fit_network(
    coordinates: &Matrix,
    targets: &Targets,
    hyperparameters: Hyperparameters,
) -> Result<(RbfNetwork, HeldOutScores), Cancelled> {
    let centres = compute_centres(coordinates, targets, count_prototypes(coordinates.ncols()))?;
    RbfNetwork::fit(
        coordinates,
        targets,
        join_columns(&centres),
        hyperparameters,
        MAX_HELD_OUT_SAMPLES,
    )
}

fn count_prototypes(sample_count: usize) -> f64 {
    (PROTOTYPES_PER_SQRT_SAMPLE * (sample_count as f64).sqrt()).min(MAX_PROTOTYPES)
}

/// A feature pipeline, with the subsample's coordinates and prototypes under it.
struct Candidate<'a> {
    features: FeaturePipeline,
    coordinates: Matrix,
    centres: Matrix,
    targets: &'a Targets,
}

impl Candidate<'_> {
    fn compute_error(&self, hyperparameters: Hyperparameters) -> Result<f32, Cancelled> {
        let Self { coordinates, centres, targets, .. } = self;
        let (_, held_out) = RbfNetwork::fit(
            coordinates,
            targets,
            centres.clone(),
            hyperparameters,
            SUBSAMPLE_SIZE,
        )?;
        Ok(held_out.compute_squared_error())
    }
}
