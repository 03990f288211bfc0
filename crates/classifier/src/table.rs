//! Training of the `prototypes` rule on tables: pairwise RBF networks with a learned
//! metric, and an additive model, combined by stacking.

use std::iter;

use ceilnet_compute::{Cancelled, try_parallel_map};

use crate::additive::{AdditiveFit, AdditiveModel, convert_to_log_probabilities, fit_class};
use crate::encoder::{Levels, TableEncoder};
use crate::kmeans::compute_centres;
use crate::metric::{Metric, learn_metric};
use crate::model::Memory;
use crate::pairwise::PairwiseNetwork;
use crate::rbf::RbfNetwork;
use crate::readout::HeldOutScores;
use crate::stacking::{Stacking, StackingInputs};
use crate::training_set::{Targets, TrainingSet};
use crate::{Matrix, join_columns};

/// With more classes, there is one RBF network and no additive model, because the time of the
/// pairwise networks and of the additive model grows with the class count.
const MAX_ADDITIVE_CLASSES: usize = 32;
/// The number of samples that the metric is learned on, and whose held-out scores are computed.
const SUBSAMPLE_SIZE: usize = 1000;
/// The Wald statistic at which a neuron's coordinates keep half of their initial scale.
const HALF_SIGNIFICANCE: f32 = 6.0;
/// With two classes, the first network has at least this many prototypes. With few samples it has
/// more: as many as make samples x prototypes² equal to [`INITIAL_COST`].
const MIN_PROTOTYPES: f64 = 128.0;
const INITIAL_COST: f64 = 5e7;
const MAX_PROTOTYPES: f64 = 2048.0;
/// The prototype count doubles while the held-out loss per sample falls by this fraction and by
/// this amount.
const MIN_RELATIVE_GAIN: f64 = 0.05;
const MIN_ABSOLUTE_GAIN: f64 = 0.002;

/// The additive model, and how its scores combine with the RBF network's.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ensemble {
    pub(crate) additive: AdditiveModel,
    pub(crate) stacking: Stacking,
}

impl Ensemble {
    /// Returns the (classes, samples) logits of samples with `levels` and `rbf_scores`.
    pub(crate) fn compute_logits(
        &self,
        encoder: &TableEncoder,
        levels: &Levels,
        rbf_scores: Matrix,
    ) -> Matrix {
        let log_odds = self.additive.compute_log_odds(&encoder.neurons, levels);
        self.stacking.compute_logits(&StackingInputs::new(
            rbf_scores,
            convert_to_log_probabilities(&log_odds),
        ))
    }
}

/// Reorders `set` so that in every suffix, each class's sample count is proportional to the square
/// root of its size, until it has no more samples. Subsamples are suffixes, so they include enough
/// samples of rare classes.
pub(crate) fn stratify(set: &mut TrainingSet) {
    let mut keys = vec![0.0; set.indices.len()];
    for members in set.targets.group_by_class() {
        for (rank, &position) in members.iter().enumerate() {
            keys[position] = rank as f64 / (members.len() as f64).sqrt();
        }
    }
    let mut order: Vec<usize> = (0..keys.len()).collect();
    order.sort_by(|&a, &b| keys[b].total_cmp(&keys[a]));
    set.indices = order.iter().map(|&position| set.indices[position]).collect();
    set.targets = set.targets.select(order);
}

/// Fits the network and the ensemble to stratified samples with `levels`, and scales the encoder's
/// coordinates by the learned metric. The held-out scores are logits if there is an ensemble.
pub(crate) fn fit_table_model(
    encoder: &mut TableEncoder,
    levels: &Levels,
    targets: &Targets,
) -> Result<(Memory, Option<Ensemble>, HeldOutScores), Cancelled> {
    let (sample_count, class_count) = (targets.labels.len(), targets.class_count);
    let subsample_size = SUBSAMPLE_SIZE.min(sample_count);
    let (metric, additive) = fit_metric_and_additive(encoder, levels, targets, subsample_size)?;
    let hyperparameters = metric.hyperparameters;
    let scales = metric.compute_scales(&compute_min_scales(encoder, additive.as_ref()));
    encoder.scale_coordinates(&scales);
    let coordinates = encoder.compute_coordinates(levels);

    let held_out_targets = select_held_out_targets(targets, subsample_size);
    let to_held_out = |scores| HeldOutScores { scores, targets: held_out_targets.clone() };
    let initial_count = MIN_PROTOTYPES.max((INITIAL_COST / sample_count as f64).sqrt());
    let Some(AdditiveFit { model: additive, held_out_log_odds, .. }) = additive else {
        let initial_count = initial_count.max(class_count as f64);
        return grow_network(initial_count, sample_count, f64::INFINITY, |prototype_count| {
            let centres = join_columns(&compute_centres(&coordinates, targets, prototype_count)?);
            let (network, held_out) =
                RbfNetwork::fit(&coordinates, targets, centres, hyperparameters, subsample_size)?;
            let loss = f64::from(held_out.compute_squared_error()) / subsample_size as f64;
            Ok((loss, (Memory::Prototypes(network), None, to_held_out(held_out.scores))))
        });
    };
    let additive_scores = convert_to_log_probabilities(&held_out_log_odds);
    let additive_only = StackingInputs::new(additive_scores.map(|_| 0.5), additive_scores.clone());
    let (_, additive_loss) = Stacking::fit(&additive_only, &held_out_targets);
    // A pair's network has only its own classes' prototypes, so more classes can afford more.
    let initial_count = initial_count * (class_count as f64 / 2.0).sqrt();
    grow_network(initial_count, sample_count, additive_loss, |prototype_count| {
        let centres = compute_centres(&coordinates, targets, prototype_count)?;
        let (network, scores) =
            PairwiseNetwork::fit(&coordinates, targets, &centres, hyperparameters, subsample_size)?;
        let inputs = StackingInputs::new(scores, additive_scores.clone());
        let (stacking, loss) = Stacking::fit(&inputs, &held_out_targets);
        let held_out = to_held_out(stacking.compute_logits(&inputs));
        let ensemble = Ensemble { additive: additive.clone(), stacking };
        Ok((loss, (Memory::Pairwise(network), Some(ensemble), held_out)))
    })
}

/// Learns the metric on the last `subsample_size` samples, and fits the additive model if the class
/// count allows one. The metric and each class are sequential tasks, which run concurrently.
fn fit_metric_and_additive(
    encoder: &TableEncoder,
    levels: &Levels,
    targets: &Targets,
    subsample_size: usize,
) -> Result<(Metric, Option<AdditiveFit>), Cancelled> {
    let class_count = targets.class_count;
    let output_count = match class_count <= MAX_ADDITIVE_CLASSES {
        true => AdditiveModel::count_outputs(class_count),
        false => 0,
    };
    let tasks = iter::once(None).chain((class_count - output_count..class_count).map(Some));
    let results = try_parallel_map(tasks, 200 * levels.len(), |class| match class {
        Some(class) => fit_class(&encoder.neurons, levels, targets, class, subsample_size)
            .map(|fit| (None, Some(fit))),
        None => {
            let subsample = levels.rows_range(levels.nrows() - subsample_size..).into_owned();
            learn_metric(
                &encoder.compute_coordinates(&subsample),
                &targets.select_last(subsample_size),
            )
            .map(|metric| (Some(metric), None))
        }
    })?;
    let (mut metrics, fits): (Vec<_>, Vec<_>) = results.into_iter().unzip();
    let metric = metrics.swap_remove(0).expect("the first task learns the metric");
    Ok((metric, AdditiveFit::join_classes(&Vec::from_iter(fits.into_iter().flatten()))))
}

/// Calls `fit`, which returns a loss and a model, with a doubling number of prototypes until the
/// loss stops falling, and returns the last model. `previous_loss` is the loss without prototypes.
fn grow_network<T>(
    initial_count: f64,
    sample_count: usize,
    mut previous_loss: f64,
    fit: impl Fn(f64) -> Result<(f64, T), Cancelled>,
) -> Result<T, Cancelled> {
    // A network that lacks only a few samples as prototypes costs nearly as much as the next one.
    let factor = if 1.5 * initial_count > sample_count as f64 { 2.0 } else { 1.0 };
    let mut prototype_count = MAX_PROTOTYPES.min(factor * initial_count);
    loop {
        let (loss, model) = fit(prototype_count)?;
        let is_improving = previous_loss - loss > MIN_ABSOLUTE_GAIN.max(MIN_RELATIVE_GAIN * loss);
        if !is_improving
            || prototype_count >= sample_count as f64
            || 2.0 * prototype_count > MAX_PROTOTYPES
        {
            return Ok(model);
        }
        (previous_loss, prototype_count) = (loss, 2.0 * prototype_count);
    }
}

/// Returns the fraction of its initial scale that each coordinate must keep: nearly 1 if its neuron
/// has a significant additive effect, and nearly 0 otherwise.
fn compute_min_scales(encoder: &TableEncoder, additive: Option<&AdditiveFit>) -> Vec<f32> {
    let mut min_scales = vec![0.0; encoder.coordinate_count];
    for (neuron, statistics) in
        encoder.neurons.iter().zip(additive.iter().flat_map(|fit| fit.significances.row_iter()))
    {
        let square = statistics.max() * statistics.max();
        for level in &encoder.levels[neuron.levels.clone()] {
            min_scales[level.coordinate] =
                square / (square + HALF_SIGNIFICANCE * HALF_SIGNIFICANCE);
        }
    }
    min_scales
}

/// Returns the last `count` of the stratified `targets`, reweighted to the class proportions of all.
fn select_held_out_targets(targets: &Targets, count: usize) -> Targets {
    let mut held_out = targets.select_last(count);
    let (totals, held_out_totals) = (targets.sum_class_weights(), held_out.sum_class_weights());
    let fraction = held_out.labels.len() as f64 / totals.iter().sum::<f64>();
    for (weight, &class) in held_out.weights.iter_mut().zip(&held_out.labels) {
        *weight *= (fraction * totals[class] / held_out_totals[class]) as f32;
    }
    held_out
}
