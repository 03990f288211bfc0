//! A generalised additive model (GAM): direct connections from the input neurons to the label
//! neurons.
//!
//! Each level of each input neuron adds one weight to the log-odds of a class against the rest. The
//! weights are fitted by backfitting, which takes one Newton step per neuron in turn, under the
//! priors of [`Term`].

use ceilnet_compute::{Cancelled, approximate_exp, approximate_ln, checkpoint, vectorized};

use crate::encoder::{InputNeuron, Levels};
use crate::readout::logistic;
use crate::term::{Derivatives, Term};
use crate::training_set::Targets;
use crate::{Matrix, join_columns};

/// Passes over all neurons.
const SWEEP_COUNT: usize = 14;
/// The last passes keep the priors fixed, so that the weights converge.
const FIXED_PRIOR_SWEEP_COUNT: usize = 2;
/// The derivatives are those of odds no more extreme than this, which is e¹⁵.
const MAX_EFFECTIVE_ODDS: f32 = 3_269_017.4;
/// Keeps the running product of a sample's odds finite and normal.
const MAX_ODDS: f32 = 1e30;
/// Consecutive samples add to different copies of a level's sums, so that none waits for another.
const SUM_COPIES: usize = 4;

/// The fitted weights: one row per level of every neuron and a last row of biases, with one column
/// per class. Two classes share the column of the second.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AdditiveModel {
    pub(crate) weights: Matrix,
}

/// A fitted model, with by-products of the fit.
pub(crate) struct AdditiveFit {
    pub(crate) model: AdditiveModel,
    /// The approximate leave-one-out log-odds, as a (samples, outputs) matrix.
    pub(crate) held_out_log_odds: Matrix,
    /// The Wald statistic of each neuron, as a (neurons, outputs) matrix.
    pub(crate) significances: Matrix,
}

impl AdditiveFit {
    /// Joins the results of [`fit_class`], unless there are none.
    pub(crate) fn join_classes(fits: &[Self]) -> Option<Self> {
        let join = |get_part: fn(&Self) -> &Matrix| {
            join_columns(&fits.iter().map(|fit| get_part(fit).clone()).collect::<Vec<_>>())
        };
        (!fits.is_empty()).then(|| Self {
            model: AdditiveModel { weights: join(|fit| &fit.model.weights) },
            held_out_log_odds: join(|fit| &fit.held_out_log_odds),
            significances: join(|fit| &fit.significances),
        })
    }
}

impl AdditiveModel {
    /// Returns the number of weight columns for `class_count` classes.
    pub(crate) fn count_outputs(class_count: usize) -> usize {
        if class_count == 2 { 1 } else { class_count }
    }

    /// Returns the log-odds of samples with `levels`, as a (samples, outputs) matrix.
    pub(crate) fn compute_log_odds(&self, neurons: &[InputNeuron], levels: &Levels) -> Matrix {
        let mut log_odds = Matrix::zeros(levels.nrows(), self.weights.ncols());
        let outputs = log_odds.as_mut_slice().chunks_mut(levels.nrows());
        for (sums, weights) in outputs.zip(self.weights.as_slice().chunks(self.weights.nrows())) {
            sums.fill(weights[weights.len() - 1]);
            for (neuron, levels) in neurons.iter().zip(levels.as_slice().chunks(sums.len())) {
                combine_level_values(sums, levels, &weights[neuron.levels.clone()], |a, b| a + b);
            }
        }
        log_odds
    }
}

/// Converts (samples, outputs) log-odds to (classes, samples) log-probabilities.
pub(crate) fn convert_to_log_probabilities(log_odds: &Matrix) -> Matrix {
    let class_count = log_odds.ncols().max(2);
    Matrix::from_fn(class_count, log_odds.nrows(), |class, sample| {
        let sign = if class_count == 2 && class == 0 { -1.0 } else { 1.0 };
        approximate_ln(logistic(sign * log_odds[(sample, class.min(log_odds.ncols() - 1))]))
    })
}

/// Sets each of `totals` to `combine` of it and the entry of `values` for its sample's level.
fn combine_level_values(
    totals: &mut [f32],
    levels: &[u32],
    values: &[f32],
    combine: impl Fn(f32, f32) -> f32,
) {
    // Gathering a group before any store lets the rest vectorise.
    let (groups, remainder) = totals.as_chunks_mut::<8>();
    let (level_groups, last_levels) = levels.as_chunks::<8>();
    for (totals, levels) in groups.iter_mut().zip(level_groups) {
        let mut group = [0.0; 8];
        for i in 0..8 {
            group[i] = combine(totals[i], values[levels[i] as usize]);
        }
        *totals = group;
    }
    for (total, &level) in remainder.iter_mut().zip(last_levels) {
        *total = combine(*total, values[level as usize]);
    }
}

/// Fits `class` against the rest, which gives one column of each matrix. The last `held_out_count`
/// samples get leave-one-out log-odds.
pub(crate) fn fit_class(
    neurons: &[InputNeuron],
    levels: &Levels,
    targets: &Targets,
    class: usize,
    held_out_count: usize,
) -> Result<AdditiveFit, Cancelled> {
    let outcomes: Vec<f32> =
        targets.labels.iter().map(|&label| f32::from(label == class)).collect();
    let totals = targets.sum_class_weights();
    let bias = libm::log(totals[class] / (totals.iter().sum::<f64>() - totals[class]));
    // Updating the odds against the class, and not their logarithm, saves an exponential per step.
    let mut odds = vec![libm::exp(-bias) as f32; outcomes.len()];
    let columns = || levels.as_slice().chunks(outcomes.len());
    let mut terms: Vec<Term> = neurons.iter().map(Term::new).collect();
    let mut derivatives = vec![[0.0; 2]; outcomes.len()];
    for sweep in 0..SWEEP_COUNT {
        for (term, levels) in terms.iter_mut().zip(columns()) {
            checkpoint()?;
            compute_derivatives(&mut odds, &outcomes, &targets.weights, &mut derivatives);
            let sums = sum_by_level(&derivatives, levels, term.weights.len());
            let mut factors = term.update(&sums, sweep + FIXED_PRIOR_SWEEP_COUNT < SWEEP_COUNT);
            factors.iter_mut().for_each(|step| *step = approximate_exp(-*step));
            combine_level_values(&mut odds, levels, &factors, |odds, factor| odds * factor);
        }
    }
    let weights = terms.iter().flat_map(|term| &term.weights).chain([&bias]);
    let to_column = |entries: Vec<f32>| Matrix::from_vec(entries.len(), 1, entries);
    let model = AdditiveModel { weights: to_column(weights.map(|&x| x as f32).collect()) };

    // Removing a sample moves each of its weights by its gradient times that weight's variance
    // without the sample. Correlations between neurons are ignored, as in the cavity method.
    compute_derivatives(&mut odds, &outcomes, &targets.weights, &mut derivatives);
    let held_out = outcomes.len() - held_out_count..;
    let mut log_odds = vec![bias as f32; held_out_count];
    for (term, levels) in terms.iter().zip(columns()) {
        let samples = derivatives[held_out.clone()].iter().zip(&levels[held_out.clone()]);
        for (log_odds, ([gradient, curvature], &level)) in log_odds.iter_mut().zip(samples) {
            let variance = term.variances[level as usize] as f32;
            *log_odds += term.weights[level as usize] as f32
                - gradient * variance / (1.0 - curvature * variance).max(0.05);
        }
    }
    let significances = to_column(terms.iter().map(|term| term.significance as f32).collect());
    Ok(AdditiveFit { model, held_out_log_odds: to_column(log_odds), significances })
}

/// Computes each sample's gradient and curvature of the weighted log-likelihood, from its `odds`
/// against the class, which it clamps.
fn compute_derivatives(
    odds: &mut [f32],
    outcomes: &[f32],
    weights: &[f32],
    derivatives: &mut [[f32; 2]],
) {
    vectorized(
        #[inline(always)]
        || {
            let samples = odds.iter_mut().zip(outcomes).zip(weights);
            for (derivatives, ((odds, outcome), weight)) in derivatives.iter_mut().zip(samples) {
                *odds = odds.clamp(MAX_ODDS.recip(), MAX_ODDS);
                let probability =
                    1.0 / (1.0 + odds.clamp(MAX_EFFECTIVE_ODDS.recip(), MAX_EFFECTIVE_ODDS));
                *derivatives =
                    [weight * (outcome - probability), weight * probability * (1.0 - probability)];
            }
        },
    );
}

/// Sums the `derivatives` of the samples at each level.
fn sum_by_level(derivatives: &[[f32; 2]], levels: &[u32], level_count: usize) -> Vec<Derivatives> {
    let mut sums = vec![[Derivatives::default(); SUM_COPIES]; level_count];
    let (level_groups, last_levels) = levels.as_chunks::<SUM_COPIES>();
    let (groups, last_derivatives) = derivatives.as_chunks::<SUM_COPIES>();
    let mut add_group = |levels: &[u32], derivatives: &[[f32; 2]]| {
        for (copy, (&level, &[gradient, curvature])) in levels.iter().zip(derivatives).enumerate() {
            let sum = &mut sums[level as usize][copy];
            sum.gradient += f64::from(gradient);
            sum.curvature += f64::from(curvature);
        }
    };
    level_groups.iter().zip(groups).for_each(|(levels, group)| add_group(levels, group));
    add_group(last_levels, last_derivatives);
    let add_copies = |copies: &[Derivatives; SUM_COPIES]| Derivatives {
        gradient: copies.iter().map(|sum| sum.gradient).sum(),
        curvature: copies.iter().map(|sum| sum.curvature).sum(),
    };
    sums.iter().map(add_copies).collect()
}
