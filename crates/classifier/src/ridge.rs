//! Fits the output weights of an [`RbfNetwork`] by ridge regression.
//!
//! The weights W solve (AᵀA + λK) W = AᵀY, where A holds the training activations, K the kernel
//! matrix of the prototypes, and Y the centred one-hot labels. This is the Nyström approximation of
//! kernel ridge regression, as in Falkon (<https://pypi.org/project/falkon/>), but solved by
//! Cholesky factorisation. The factor also gives the leave-one-out residuals without refitting,
//! which scikit-learn's `RidgeCV` calls efficient leave-one-out cross-validation.

use ceilnet_compute::{
    Cancelled, add_scaled, checkpoint_at, parallel_map, round_to_u16, sum_terms, try_parallel_map,
    vectorized,
};
use ceilnet_linear::{
    BLOCK_LENGTH, IntegerGramBlock, MAX_ABS_ENTRY, factorise_cholesky, solve_transposed,
};
use nalgebra::DMatrix;

use crate::rbf::{Hyperparameters, Kernel, RbfNetwork};
use crate::readout::HeldOutScores;
use crate::training_set::Targets;
use crate::{BLOCK_SIZE, Matrix, gather_columns};

/// A system with more equations than this has enough parallel work in each block of samples. For a
/// smaller one, threads sum separate copies over shards of the samples.
const MAX_SHARDED_SIZE: usize = 768;
const SHARD_COUNT: usize = 16;
const MIN_SHARD_LENGTH: usize = 512;

/// The parts of the regression that don't depend on λ.
pub(crate) struct RidgeRegression {
    /// The network, with only its biases fitted.
    network: RbfNetwork,
    /// The lower triangle of AᵀA, with YᵀA below it.
    normal_equations: DMatrix<f64>,
    kernel_matrix: Matrix,
    /// The rows of A, without their weights, that get leave-one-out scores.
    held_out_activations: Matrix,
    held_out_targets: Targets,
}

impl RidgeRegression {
    /// Prepares to fit a network with the prototypes `centres`, and to compute the leave-one-out
    /// scores of the last `held_out_count` samples, or of all if there are fewer. The first samples
    /// don't suit, because they initialised the prototypes.
    pub(crate) fn new(
        samples: &Matrix,
        targets: &Targets,
        centres: Matrix,
        Hyperparameters { kernel, gamma, .. }: Hyperparameters,
        held_out_count: usize,
    ) -> Result<Self, Cancelled> {
        let m = centres.ncols();
        let weights = Matrix::zeros(m + 1, targets.class_count);
        let mut network = RbfNetwork { centres, kernel, gamma, weights };
        let totals = targets.sum_class_weights();
        let total_weight: f64 = totals.iter().sum();
        for (bias, total) in network.weights.row_mut(m).iter_mut().zip(totals) {
            *bias = (total / total_weight) as f32;
        }
        let design = DesignMatrix::new(&network, samples, targets);
        let normal_equations = design.build_normal_equations()?;
        let held_out_activations =
            design.compute_last_activations(held_out_count.min(samples.ncols()));
        let mut kernel_matrix = network.compute_activations(network.centres.as_slice());
        kernel_matrix.fill_diagonal(if kernel == Kernel::Gaussian { 1.01 } else { 1.001 });
        let held_out_targets = targets.select_last(held_out_count);
        Ok(Self {
            network,
            normal_equations,
            kernel_matrix,
            held_out_activations,
            held_out_targets,
        })
    }

    /// Returns the network for λ = `ridge`, with the leave-one-out scores.
    pub(crate) fn solve(&self, ridge: f64) -> Result<(RbfNetwork, HeldOutScores), Cancelled> {
        let (mut network, targets) = (self.network.clone(), self.held_out_targets.clone());
        let (m, class_count) = (network.centres.ncols(), targets.class_count);
        let mut system = self.stack_system(ridge);
        factorise_cholesky(&mut system)?;
        let columns = network.weights.as_mut_slice().chunks_mut(m + 1).enumerate();
        try_parallel_map(columns, m * m / 4, |(class, weights)| {
            let mut solution: Vec<f64> = system.row(m + class).iter().copied().collect();
            solve_transposed(&system, &mut solution);
            weights.iter_mut().zip(solution).for_each(|(weight, x)| *weight = x as f32);
            Ok::<_, Cancelled>(())
        })?;

        // The leave-one-out residual is the residual / (1 - h), with leverage h = w |L⁻¹a|².
        let mut scores = network.apply_output_layer(&self.held_out_activations);
        let mut leverages = vec![0.0; scores.ncols()];
        for column in system.as_slice().chunks(system.nrows()) {
            leverages.iter_mut().zip(&column[m + class_count..]).for_each(|(sum, x)| *sum += x * x);
        }
        for (sample, (mut scores, leverage)) in scores.column_iter_mut().zip(leverages).enumerate()
        {
            let (class, weight) = (targets.labels[sample], f64::from(targets.weights[sample]));
            scores[class] -= 1.0;
            scores /= (1.0 - weight * leverage).max(1e-3) as f32;
            scores[class] += 1.0;
        }
        Ok((network, HeldOutScores { scores, targets }))
    }

    /// Returns AᵀA + λK, with YᵀA and the held-out activations below it.
    fn stack_system(&self, ridge: f64) -> DMatrix<f64> {
        let (top_height, m) = self.normal_equations.shape();
        let height = top_height + self.held_out_activations.nrows();
        let mut entries = vec![0.0; height * m];
        parallel_map(entries.chunks_mut(height).enumerate(), height, |(j, column)| {
            let (top, bottom) = column.split_at_mut(top_height);
            top.copy_from_slice(self.normal_equations.column(j).as_slice());
            for (sum, &kernel) in top.iter_mut().zip(self.kernel_matrix.column(j).as_slice()) {
                *sum += ridge * f64::from(kernel);
            }
            for (entry, &x) in bottom.iter_mut().zip(self.held_out_activations.column(j).as_slice())
            {
                *entry = x.into();
            }
        });
        DMatrix::from_vec(height, m, entries)
    }
}

/// The matrix A, whose rows are computed on demand. Each is multiplied by the square root of its
/// sample's weight, and quantised to 12 bits so that AᵀA is exact: its smallest eigenvalues are
/// below the rounding error of single precision.
struct DesignMatrix<'a> {
    network: &'a RbfNetwork,
    samples: &'a Matrix,
    targets: &'a Targets,
    /// The integer that stands for an activation of 1 in a sample of weight 1.
    scale: f32,
}

impl<'a> DesignMatrix<'a> {
    fn new(network: &'a RbfNetwork, samples: &'a Matrix, targets: &'a Targets) -> Self {
        let max_weight = targets.weights.iter().copied().fold(0.0, f32::max);
        Self { network, samples, targets, scale: f32::from(MAX_ABS_ENTRY) / max_weight.sqrt() }
    }

    /// Returns the lower triangle of AᵀA, with YᵀA below it.
    fn build_normal_equations(&self) -> Result<DMatrix<f64>, Cancelled> {
        let (rank, m) = self.network.centres.shape();
        let (order, height) =
            (self.targets.group_by_class().concat(), m + self.targets.class_count);
        let shard_length = match height <= MAX_SHARDED_SIZE && order.len() >= 8 * m {
            true => order.len().div_ceil(SHARD_COUNT).max(MIN_SHARD_LENGTH),
            false => order.len(),
        };
        let ns_per_shard = shard_length * m * (m / 4 + rank + 50) / 30;
        let mut shards = try_parallel_map(order.chunks(shard_length), ns_per_shard, |shard| {
            self.sum_products(shard)
        })?;
        let (mut sums, unit) = (shards.remove(0), f64::from(self.scale).powi(-2));
        let columns = sums.as_mut_slice().chunks_mut(height).enumerate();
        parallel_map(columns, height * (shards.len() + 1) / 2, |(j, sums)| {
            for shard in &shards {
                add_scaled(&mut sums[j..], 1.0, &shard.column(j).as_slice()[j..]);
            }
            sums[j..].iter_mut().for_each(|sum| *sum *= unit);
        });
        Ok(sums)
    }

    /// Returns the unscaled terms of the normal equations for `sample_indices`, which are sorted by
    /// class so that YᵀA consists of dot products.
    fn sum_products(&self, sample_indices: &[usize]) -> Result<DMatrix<f64>, Cancelled> {
        let (Targets { labels, class_count, .. }, network) = (self.targets, self.network);
        let (rank, m) = network.centres.shape();
        let mut sums = DMatrix::from_vec(m + class_count, m, vec![0.0; (m + class_count) * m]);
        let mut gram_block = IntegerGramBlock::new(m, sample_indices.len());
        for (index, indices) in sample_indices.chunks(BLOCK_LENGTH).enumerate() {
            checkpoint_at(index * BLOCK_LENGTH, sample_indices.len())?;
            let factors = self.compute_factors(indices.iter().copied());
            let blocks = parallel_map(
                indices.chunks(BLOCK_SIZE).zip(factors.chunks(BLOCK_SIZE)),
                BLOCK_SIZE * m * (rank + 50) / 40,
                |(indices, factors)| {
                    let samples = gather_columns(self.samples, indices);
                    quantise(&network.compute_activations(samples.as_slice()), factors)
                },
            );
            let runs: Vec<_> = indices.chunk_by(|&a, &b| labels[a] == labels[b]).collect();
            let columns = sums.as_mut_slice().chunks_mut(m + class_count);
            let neurons: Vec<_> = gram_block.vectors_mut().zip(columns).enumerate().collect();
            parallel_map(neurons, indices.len() / 2, |(neuron, (levels, sums))| {
                for (levels, block) in levels.chunks_mut(BLOCK_SIZE).zip(&blocks) {
                    let length = block.len() / m;
                    levels[..length].copy_from_slice(&block[neuron * length..][..length]);
                }
                levels[indices.len()..].fill(0);
                let (mut start, mut level_sum) = (0, 0.0);
                for run in &runs {
                    let total = compute_weighted_sum(
                        &levels[start..][..run.len()],
                        &factors[start..][..run.len()],
                    );
                    sums[m + labels[run[0]]] += total;
                    (start, level_sum) = (start + run.len(), level_sum + total);
                }
                for (sum, &prior) in sums[m..].iter_mut().zip(&network.weights.row(m)) {
                    *sum -= level_sum * f64::from(prior);
                }
            });
            gram_block.add_gram_to(&mut sums)?;
        }
        Ok(sums)
    }

    /// Returns the activations of the last `count` samples, rounded to the values that the normal
    /// equations hold. The leave-one-out formula amplifies any difference.
    fn compute_last_activations(&self, count: usize) -> Matrix {
        let (rank, sample_count) = self.samples.shape();
        let samples = &self.samples.as_slice()[(sample_count - count) * rank..];
        let factors = self.compute_factors(sample_count - count..sample_count);
        let mut activations = self.network.compute_activations(samples);
        parallel_map(activations.as_mut_slice().chunks_mut(count), count / 2, |activations| {
            for (activation, &factor) in activations.iter_mut().zip(&factors) {
                *activation = f32::from(quantise_activation(*activation, factor)) / factor;
            }
        });
        activations
    }

    /// Returns the integer that stands for an activation of 1 in each selected sample.
    fn compute_factors(&self, sample_indices: impl Iterator<Item = usize>) -> Vec<f32> {
        sample_indices.map(|sample| self.scale * self.targets.weights[sample].sqrt()).collect()
    }
}

fn compute_weighted_sum(levels: &[i16], factors: &[f32]) -> f64 {
    vectorized(
        #[inline(always)]
        || sum_terms(levels, factors, |level, factor| f64::from(level) * f64::from(factor)),
    )
}

#[inline(always)]
fn quantise_activation(activation: f32, factor: f32) -> i16 {
    round_to_u16(activation.min(1.0) * factor) as i16
}

/// Returns the (samples, prototypes) `activations` times their sample's factor, rounded.
fn quantise(activations: &Matrix, factors: &[f32]) -> Vec<i16> {
    let (mut levels, sample_count) = (vec![0; activations.len()], activations.nrows());
    let columns = levels.chunks_mut(sample_count).zip(activations.as_slice().chunks(sample_count));
    vectorized(
        #[inline(always)]
        || {
            for (levels, activations) in columns {
                for ((level, &activation), &factor) in
                    levels.iter_mut().zip(activations).zip(factors)
                {
                    *level = quantise_activation(activation, factor);
                }
            }
        },
    );
    levels
}

#[cfg(test)]
mod tests {
    use ceilnet_compute::{fill_normal, stream};

    use super::*;

    #[test]
    fn normal_equations_equal_dense_products() {
        // One partial block, several shards, and several blocks of one shard.
        for (sample_count, m) in [(70, 9), (1700, 9), (BLOCK_LENGTH + 50, 300)] {
            let mut samples = Matrix::zeros(4, sample_count);
            fill_normal(&mut stream(1, 0, 0), 0.5, samples.as_mut_slice());
            let targets = Targets {
                labels: (0..sample_count).map(|i| i * i % 7 % 3).collect(),
                weights: (0..sample_count).map(|i| 0.5 + (i % 5) as f32).collect(),
                class_count: 3,
            };
            let (centres, kernel) = (samples.columns(0, m).into_owned(), Kernel::Matern);
            let hyperparameters = Hyperparameters { kernel, gamma: 1.0, ridge: 1.0 };
            let regression =
                RidgeRegression::new(&samples, &targets, centres, hyperparameters, sample_count)
                    .unwrap();
            let design = regression.held_out_activations.cast::<f64>();
            let weighted = DMatrix::from_fn(m + 3, sample_count, |row, i| {
                let centre_label = |class| {
                    f64::from(targets.labels[i] == class)
                        - f64::from(regression.network.weights[(m, class)])
                };
                f64::from(targets.weights[i])
                    * row.checked_sub(m).map_or_else(|| design[(i, row)], centre_label)
            });
            let error = (weighted * design - regression.normal_equations).lower_triangle().amax();
            assert!(error < 1e-6 * sample_count as f64, "{sample_count} samples: error {error}");
        }
    }
}
