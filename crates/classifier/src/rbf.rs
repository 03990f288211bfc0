//! A radial basis function (RBF) network, which is a dense associative memory with label neurons.
//!
//! Hidden neuron j stores a prototype cⱼ, and has the activation aⱼ = k(|x - cⱼ|), for a
//! [`Kernel`] k. The label neurons sum the activations, with the weights that [`RidgeRegression`] fits.

use ceilnet_compute::{Cancelled, approximate_exp, fill_normal, parallel_map, stream, vectorized};
use ceilnet_linear::{product, transposed, view, view_columns, view_columns_transposed};
use serde::{Deserialize, Serialize};

use crate::Matrix;
use crate::readout::HeldOutScores;
use crate::ridge::RidgeRegression;
use crate::training_set::Targets;

/// The number of random combinations of the classes whose gradients stand for those of more classes.
const MAX_GRADIENT_OUTPUTS: usize = 4;

/// How an activation falls with the distance from its prototype.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kernel {
    /// exp(-γ d²) at the distance d.
    #[default]
    Gaussian,
    /// (1 + γ d) exp(-γ d), the Matérn kernel with ν = 3/2. It fits less smooth functions.
    Matern,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hyperparameters {
    pub(crate) kernel: Kernel,
    /// γ of the RBF kernel.
    pub(crate) gamma: f32,
    /// λ, the weight of the penalty.
    pub(crate) ridge: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RbfNetwork {
    /// The prototypes, one per column.
    pub(crate) centres: Matrix,
    pub(crate) kernel: Kernel,
    pub(crate) gamma: f32,
    /// The output weights: one column per class, with one row per prototype and a last row of
    /// biases, which are the class priors.
    pub(crate) weights: Matrix,
}

impl RbfNetwork {
    /// Fits the output weights, and returns the network with the leave-one-out scores of the last
    /// `held_out_count` samples, or of all if there are fewer.
    pub(crate) fn fit(
        samples: &Matrix,
        targets: &Targets,
        centres: Matrix,
        hyperparameters: Hyperparameters,
        held_out_count: usize,
    ) -> Result<(Self, HeldOutScores), Cancelled> {
        RidgeRegression::new(samples, targets, centres, hyperparameters, held_out_count)?
            .solve(hyperparameters.ridge)
    }

    /// Returns the sum of the squared derivatives of the scores by each coordinate, over `samples`
    /// and up to a constant factor. The kernel must be Matérn's.
    pub(crate) fn compute_gradient_energies(&self, samples: &Matrix) -> Vec<f32> {
        // The activation of prototype c has the gradient γ² exp(-γ |c - x|) (c - x).
        let gamma = self.gamma;
        let slopes = map_squared_distances(
            samples.as_slice(),
            &self.centres,
            #[inline(always)]
            move |x| decay(gamma * x.max(0.0).sqrt()),
        );
        let mut weights = self.weights.rows(0, self.centres.ncols()).into_owned();
        if weights.ncols() > MAX_GRADIENT_OUTPUTS {
            let mut combinations = Matrix::zeros(weights.ncols(), MAX_GRADIENT_OUTPUTS);
            fill_normal(&mut stream(0, 4, 0), 1.0, combinations.as_mut_slice());
            weights = product(view(&weights), view(&combinations));
        }
        let (samples, mut energies) = (samples.transpose(), vec![0.0; samples.nrows()]);
        // The scores of two classes have opposite gradients.
        for weights in weights.column_iter().skip(usize::from(weights.ncols() == 2)) {
            // The added column of ones sums the weighted slopes.
            let mut centres = self.centres.transpose().insert_column(energies.len(), 1.0);
            centres.column_iter_mut().for_each(|mut column| column.component_mul_assign(&weights));
            let sums = product(view(&slopes), view(&centres));
            let totals = sums.column(energies.len());
            for (i, energy) in energies.iter_mut().enumerate() {
                *energy +=
                    (sums.column(i) - samples.column(i).component_mul(&totals)).norm_squared();
            }
        }
        energies
    }

    /// Returns the fields of the label neurons, as a (classes, samples) matrix.
    pub(crate) fn compute_scores(&self, samples: &Matrix) -> Matrix {
        self.apply_output_layer(&self.compute_activations(samples.as_slice()))
    }

    /// Converts (samples, prototypes) `activations` to (classes, samples) scores.
    pub(crate) fn apply_output_layer(&self, activations: &Matrix) -> Matrix {
        let (m, weights) = (self.centres.ncols(), transposed(&self.weights));
        let mut scores = product(view(activations), view(&self.weights).rows(0, m)).transpose();
        scores.column_iter_mut().for_each(|mut scores| scores += weights.column(m));
        scores
    }

    /// Returns the hidden activations of column-major `samples`, as a (samples, prototypes) matrix.
    pub(crate) fn compute_activations(&self, samples: &[f32]) -> Matrix {
        compute_activations(samples, &self.centres, self.kernel, self.gamma)
    }
}

/// Returns the activations of prototypes `centres` by column-major `samples`, as a (samples,
/// prototypes) matrix.
pub(crate) fn compute_activations(
    samples: &[f32],
    centres: &Matrix,
    kernel: Kernel,
    gamma: f32,
) -> Matrix {
    match kernel {
        Kernel::Gaussian => map_squared_distances(
            samples,
            centres,
            #[inline(always)]
            move |x| decay(gamma * x),
        ),
        Kernel::Matern => map_squared_distances(
            samples,
            centres,
            #[inline(always)]
            move |x| {
                let distance = gamma * x.max(0.0).sqrt();
                (1.0 + distance) * decay(distance)
            },
        ),
    }
}

/// Returns exp(-`exponent`). The bound keeps later products from being subnormal, which is slow.
#[inline(always)]
fn decay(exponent: f32) -> f32 {
    approximate_exp((-exponent).max(-40.0))
}

/// Returns `convert` of each squared distance, as a (samples, prototypes) matrix. Rounding may make
/// a squared distance negative.
#[inline(always)]
fn map_squared_distances(
    samples: &[f32],
    centres: &Matrix,
    convert: impl Fn(f32) -> f32 + Copy + Sync,
) -> Matrix {
    let rank = centres.nrows();
    let mut values = product(view_columns_transposed(samples, rank), view(centres));
    let squared_norms: Vec<f32> =
        view_columns(samples, rank).column_iter().map(|sample| sample.norm_squared()).collect();
    let hidden_neurons =
        values.as_mut_slice().chunks_exact_mut(squared_norms.len()).zip(centres.column_iter());
    parallel_map(hidden_neurons, squared_norms.len(), |(values, centre)| {
        vectorized(
            #[inline(always)]
            || {
                // Without a local copy, `values` might alias γ, and the loop wouldn't vectorise.
                let (convert, centre_norm) = (convert, centre.norm_squared());
                for (value, sample_norm) in values.iter_mut().zip(&squared_norms) {
                    *value = convert(-(2.0 * *value - sample_norm - centre_norm));
                }
            },
        );
    });
    values
}
