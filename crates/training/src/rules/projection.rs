//! The projection (pseudo-inverse) rule, with thresholds fitted to the stored levels.
//!
//! Reference: Personnaz, Guyon and Dreyfus (1986), "Collective computational properties of neural
//! networks: New learning mechanisms". The fitted thresholds are ceilnet's own extension.

use ceilnet_compute::{add_scaled, dot};
use ceilnet_dynamics::{Factored, Level, Network, ShortFactored, Thresholds, squared_column_norms};
use nalgebra::{DMatrix, DVector};

use crate::basis::{NeuronScales, extend_basis, reorthonormalize};
use crate::cholesky_qr::CholeskyQr;
use crate::{Edit, Error, Model, Patterns, Recall, RecallInput, StorageRule};
use ceilnet_linear::{try_product, view_columns, view_columns_transposed};

/// The maximum number of entries, N · min(P, N), in the projection rule's factor.
pub const MAX_FACTOR_ENTRIES: usize = 1 << 28;

/// The [`StorageRule`] that trains with [`projection`].
#[derive(Clone, Copy, Debug)]
pub struct Projection;

impl StorageRule for Projection {
    fn name(&self) -> &str {
        "projection"
    }

    fn about(&self) -> &str {
        "Projects onto the patterns' span; stores a few dozen photos"
    }

    fn train(&self, patterns: &Patterns<'_>) -> Result<Model, Error> {
        Ok(Model::new(ProjectionModel(projection(patterns)?)))
    }

    fn update(
        &self,
        previous: Model,
        edit: &Edit,
        patterns: &Patterns<'_>,
    ) -> Result<Model, Error> {
        check_size(patterns)?;
        let previous = previous.into_network::<Thresholds>()?;
        let [added, removed] = edit.split_patterns(patterns, previous.neurons())?;
        // With few patterns, retraining is faster.
        let is_incremental = removed.count() == 0 && patterns.count() > 64 + 8 * added.count();
        let factored = previous.coupling().downcast::<Factored>().filter(|_| is_incremental);
        let factor = factored.map(|factored| factored.factor().clone());
        drop(previous);
        let Some(factor) = factor else { return self.train(patterns) };
        let new_patterns: Vec<&[Level]> = added.levels.chunks(patterns.neurons).collect();
        let rows = extend_basis(factor, &new_patterns, patterns.resolution, NeuronScales::NONE)?;
        Ok(Model::new(ProjectionModel(build_network(rows, patterns, NeuronScales::NONE)?)))
    }

    fn max_neuron_count(&self, count: usize) -> usize {
        (MAX_FACTOR_ENTRIES / count.max(1)).max(MAX_FACTOR_ENTRIES.isqrt())
    }

    fn bytes_per_neuron(&self, count: usize, neurons: usize, _: Level) -> usize {
        18 * count.min(neurons)
    }
}

/// Trains a network with the projection rule. Every pattern is a fixed point.
///
/// W is the orthogonal projector onto the span of the centred patterns, with its diagonal removed,
/// stored in factored form. Each neuron's thresholds select the nearest level that it has in some
/// pattern.
///
/// # Errors
/// If the factor would have more than [`MAX_FACTOR_ENTRIES`] entries, or the work is cancelled.
pub fn projection(patterns: &Patterns<'_>) -> Result<Network, Error> {
    train_scaled_projection(patterns, NeuronScales::NONE)
}

/// Trains W = DQQᵀD, where D is the diagonal matrix of `scales` and Q is an orthonormal basis of
/// the scaled patterns.
pub(crate) fn train_scaled_projection(
    patterns: &Patterns<'_>,
    scales: NeuronScales,
) -> Result<Network, Error> {
    check_size(patterns)?;
    let basis = CholeskyQr::new(patterns, scales)?;
    if basis.skipped.is_empty() && is_quantizable(basis.rank(), scales) {
        // Single precision is twice as fast, and its errors are well below those of 16 bits.
        let coefficients = basis.pack_coefficients::<f32>();
        let quantized =
            ShortFactored::from_fn(basis.rank(), patterns.neurons, |first, loadings| {
                basis.compute_loadings(&coefficients, first, loadings);
            })?;
        if let Some(network) = try_build_quantized_network(quantized, patterns, scales)? {
            return Ok(network);
        }
    }
    let rows = extend_basis(basis.compute_rows()?, &basis.skipped, patterns.resolution, scales)?;
    drop(basis);
    build_network(rows, patterns, scales)
}

/// A projection network that imputes a cue's missing values by least squares.
pub(crate) struct ProjectionModel(pub(crate) Network);

impl Recall for ProjectionModel {
    type Neurons = Thresholds;

    fn network(&self) -> &Network {
        &self.0
    }

    fn encode_cue(
        &self,
        RecallInput { mut levels, unknown, .. }: RecallInput,
    ) -> Result<Vec<Level>, Error> {
        let Some(unknown) = unknown else { return Ok(levels) };
        let (coupling, k) = (self.0.coupling(), self.0.resolution());
        if let Some(factored) = coupling.downcast::<Factored>() {
            impute_least_squares(factored.factor(), k, &mut levels, &unknown)?;
        } else if let Some(quantized) = coupling.downcast::<ShortFactored>() {
            impute_least_squares(&quantized.factor(), k, &mut levels, &unknown)?;
        }
        Ok(levels)
    }

    fn decode_state(&self, state: Vec<Level>) -> Vec<Level> {
        state
    }
}

fn check_size(patterns: &Patterns<'_>) -> Result<(), Error> {
    let entries = patterns.neurons.saturating_mul(patterns.count().min(patterns.neurons));
    (entries <= MAX_FACTOR_ENTRIES).ok_or(Error::FactorTooLarge(entries))
}

/// Builds the network whose orthonormal basis is the rows of `factor`.
fn build_network(
    mut factor: DMatrix<f64>,
    patterns: &Patterns<'_>,
    scales: NeuronScales,
) -> Result<Network, Error> {
    let mut diagonals = squared_column_norms(&factor);
    // If a neuron's unit vector lies in the span, its field is pure rounding error, which must stay
    // within the tie tolerance.
    if diagonals.iter().any(|&diagonal| diagonal > 0.999) {
        reorthonormalize(&mut factor)?;
        diagonals = squared_column_norms(&factor);
    }
    if is_quantizable(factor.nrows(), scales)
        && let Some(network) =
            try_build_quantized_network(ShortFactored::new(&factor), patterns, scales)?
    {
        return Ok(network);
    }
    scales.scale_columns(&mut factor);
    let thresholds = fit_thresholds(&compute_gains(diagonals, scales), patterns)?;
    Ok(Network::centred(Factored::new(factor)?, thresholds)?)
}

/// Returns whether a basis is large enough to gain from 16 bits, and has guide neurons.
fn is_quantizable(rank: usize, scales: NeuronScales) -> bool {
    scales.guide_count > 0 && rank >= 128
}

/// Builds the network from a 16-bit `basis`, if the resulting field errors are far smaller than
/// the distance from each stored level to its thresholds.
fn try_build_quantized_network(
    mut basis: ShortFactored,
    patterns: &Patterns<'_>,
    scales: NeuronScales,
) -> Result<Option<Network>, Error> {
    const SAFETY_FACTOR: f64 = 8.0;
    let gains = compute_gains(basis.norms().iter().map(|norm| norm * norm).collect(), scales);
    basis.scale_neurons(|neuron| scales.get_factor(neuron));
    let signal_norm = (0..gains.len()).map(|i| scales.get_factor(i).powi(2)).sum::<f64>().sqrt();
    // That distance is K/2 for a guide neuron and at least ½ for a value neuron. Centred signals
    // are at most K/2.
    let k = f64::from(patterns.resolution);
    let threshold_margin = |i: usize| if i < scales.guide_count { gains[i] } else { gains[i] / k };
    let is_accurate = basis
        .estimate_field_errors(signal_norm)
        .enumerate()
        .all(|(i, error)| SAFETY_FACTOR * error < threshold_margin(i));
    is_accurate.then(|| Ok(Network::centred(basis, fit_thresholds(&gains, patterns)?)?)).transpose()
}

/// Converts the projector's `diagonals` to gains. Without self-coupling, a neuron's field at a
/// stored pattern is its centred level times its gain.
fn compute_gains(mut diagonals: Vec<f64>, scales: NeuronScales) -> Vec<f64> {
    for (i, diagonal) in diagonals.iter_mut().enumerate() {
        *diagonal = scales.get_factor(i).powi(2) * (1.0 - *diagonal).max(0.0);
    }
    diagonals
}

fn fit_thresholds(gains: &[f64], patterns: &Patterns<'_>) -> Result<Thresholds, Error> {
    let k = patterns.resolution;
    let axes = gains.iter().map(|&gain| (-gain * f64::from(k) / 2.0, gain));
    Ok(Thresholds::from_patterns(k.into(), axes, patterns.levels)
        .map_err(ceilnet_dynamics::Error::from)?)
}

/// Imputes the levels of `state` marked in `unknown`, by a least-squares fit of the known levels
/// within the row space of a [`projection`] network's `factor`. `resolution` is K.
///
/// # Errors
/// If the work is cancelled.
pub fn impute_least_squares(
    factor: &DMatrix<f64>,
    resolution: Level,
    state: &mut [Level],
    unknown: &[bool],
) -> Result<(), Error> {
    let (rank, centre) = (factor.nrows(), f64::from(resolution) / 2.0);
    let loadings = || factor.as_slice().chunks_exact(rank).zip(unknown);
    let known: Vec<f64> =
        loadings().filter(|(_, unknown)| !**unknown).flat_map(|(f, _)| f).copied().collect();
    // The ridge term selects the minimum-norm solution when the fit is underdetermined.
    let mut normal_matrix = DMatrix::identity(rank, rank) * 1e-9;
    if !known.is_empty() {
        normal_matrix +=
            try_product(view_columns(&known, rank), view_columns_transposed(&known, rank))?;
    }
    let mut target = DVector::zeros(rank);
    for ((f, _), &level) in loadings().zip(&*state).filter(|((_, unknown), _)| !**unknown) {
        add_scaled(target.as_mut_slice(), f64::from(level) - centre, f);
    }
    let Some(coefficients) =
        normal_matrix.cholesky().map(|normal_matrix| normal_matrix.solve(&target))
    else {
        return Ok(());
    };
    for ((f, _), level) in loadings().zip(state).filter(|((_, unknown), _)| **unknown) {
        // An undetermined neuron is at K/2. The offset breaks that tie independently of rounding
        // errors.
        *level =
            ((centre + 0.01 + dot(f, coefficients.as_slice())).round() as Level).min(resolution);
    }
    Ok(())
}
