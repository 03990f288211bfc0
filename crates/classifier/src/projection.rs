//! A probabilistic PCA model per class, which is a pairwise projection network. The class with the
//! lowest energy is predicted. scikit-learn's user guide describes the model under "Exact PCA and
//! probabilistic interpretation"
//! (<https://scikit-learn.org/0.22/_sources/modules/decomposition.rst.txt>).
//!
//! Let x be a sample minus the class mean. The weights are W = FᵀF and each neuron's potential is
//! ½x², so E = ½ (|x|² - |Fx|²). Row j of F is principal component j times √(vⱼ / (vⱼ + σ²)), where
//! vⱼ is its variance and σ² the noise variance that all classes share. E is then σ² times the
//! negative log-likelihood of a normal distribution, up to a constant.

use ceilnet_compute::{Cancelled, try_parallel_map};
use ceilnet_linear::{product, transposed, view};

use crate::pca::Pca;
use crate::readout::HeldOutScores;
use crate::training_set::Targets;
use crate::{Matrix, gather_columns};

/// The maximum number of principal components per class.
const MAX_COMPONENTS: usize = 30;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Projection {
    /// The class means, one per column.
    pub(crate) means: Matrix,
    /// Fᵀ of each class, side by side.
    pub(crate) loadings: Matrix,
    /// The constant term of each class's energy (log-determinant and log-prior), as one row.
    pub(crate) constants: Matrix,
}

impl Projection {
    /// Fits the model to all `samples`, which must be shuffled. The held-out scores come from a
    /// second fit that excludes up to a fifth of each class.
    pub(crate) fn fit(
        samples: &Matrix,
        targets: &Targets,
    ) -> Result<(Self, HeldOutScores), Cancelled> {
        let members = targets.group_by_class();
        let count_held_out =
            |members: &Vec<usize>| (members.len() / 5).min(1000usize.div_ceil(targets.class_count));
        let held_out: Vec<usize> = members
            .iter()
            .flat_map(|members| &members[..count_held_out(members)])
            .copied()
            .collect();
        let training: Vec<_> =
            members.iter().map(|members| members[count_held_out(members)..].to_vec()).collect();
        let validation = if held_out.is_empty() { members.concat() } else { held_out };
        let scores = Self::fit_classes(samples, targets, &training)?
            .compute_scores(&gather_columns(samples, &validation));
        Ok((
            Self::fit_classes(samples, targets, &members)?,
            HeldOutScores { scores, targets: targets.select(validation) },
        ))
    }

    fn fit_classes(
        samples: &Matrix,
        targets: &Targets,
        members: &[Vec<usize>],
    ) -> Result<Self, Cancelled> {
        let (rank, class_count) = (samples.nrows(), members.len());
        let component_count = MAX_COMPONENTS.min(rank);
        let pcas = try_parallel_map(members, 10 * samples.len() / class_count, |members| {
            let weights = targets.select(members.iter().copied()).weights;
            Pca::fit_weighted(gather_columns(samples, members), &weights, 2 * MAX_COMPONENTS)
        })?;
        let residual_variance = |pca: &Pca| {
            pca.variances
                .get(component_count)
                .copied()
                .unwrap_or_default()
                .max(pca.noise_variance())
        };
        let noise_variance = (pcas.iter().map(residual_variance).sum::<f32>() / class_count as f32)
            .max(1e-4 / rank as f32);
        let (mut means, mut loadings) =
            (Matrix::zeros(rank, class_count), Matrix::zeros(rank, component_count * class_count));
        let mut constants = Matrix::zeros(1, class_count);
        for (class, (pca, members)) in pcas.iter().zip(members).enumerate() {
            means.set_column(class, &pca.mean);
            constants[class] = -noise_variance * libm::logf(members.len() as f32);
            for (j, &variance) in
                pca.variances[..component_count.min(pca.rank())].iter().enumerate()
            {
                let shrinkage = (variance / (variance + noise_variance)).sqrt();
                loadings.set_column(
                    class * component_count + j,
                    &(pca.components.column(j) * shrinkage),
                );
                constants[class] += 0.5 * noise_variance * libm::log1pf(variance / noise_variance);
            }
        }
        Ok(Self { means, loadings, constants })
    }

    /// Returns the negative energies, as a (classes, samples) matrix.
    pub(crate) fn compute_scores(&self, samples: &Matrix) -> Matrix {
        let component_count = self.loadings.ncols() / self.means.ncols();
        let overlaps = product(transposed(&self.loadings), view(samples));
        let mut scores = Matrix::zeros(self.means.ncols(), samples.ncols());
        for (class, mean) in self.means.column_iter().enumerate() {
            let projected_mean =
                self.loadings.columns(class * component_count, component_count).tr_mul(&mean);
            for (i, sample) in samples.column_iter().enumerate() {
                let explained_norm = overlaps
                    .view((class * component_count, i), (component_count, 1))
                    .metric_distance(&projected_mean);
                let energy =
                    0.5 * (sample.metric_distance(&mean).powi(2) - explained_norm * explained_norm);
                scores[(class, i)] = -energy - self.constants[class];
            }
        }
        scores
    }
}

#[cfg(test)]
mod tests {
    use ceilnet_dynamics::{Network, Thresholds};

    use super::*;

    #[test]
    fn scores_equal_negative_energies_of_ceiling_networks() {
        let samples =
            Matrix::from_fn(5, 40, |i, j| ((i * i * 3 + j * (i + 2) + j * j / 7) % 10) as f32);
        let labels = (0..40).map(|sample| sample % 2).collect();
        let targets = Targets { labels, weights: vec![1.0; 40], class_count: 2 };
        let (projection, _) = Projection::fit(&samples, &targets).unwrap();
        let scores = projection.compute_scores(&samples);
        for class in 0..2 {
            let loadings = projection.loadings.columns(5 * class, 5).map(f64::from);
            let (weights, mean) =
                (&loadings * loadings.transpose(), projection.means.column(class).map(f64::from));
            let axes: Vec<_> =
                (&weights * &mean - &mean).iter().map(|shift| (shift + 0.5, 1.0)).collect();
            let network =
                Network::new(weights, Thresholds::from_uniform_spacing(9, axes).unwrap()).unwrap();
            let offset = |i: usize| {
                let state: Vec<u16> = samples.column(i).iter().map(|&x| x as u16).collect();
                network.energy(&state).unwrap() + f64::from(scores[(class, i)])
            };
            assert!((1..40).all(|i| (offset(i) - offset(0)).abs() < 1e-3));
        }
    }
}
