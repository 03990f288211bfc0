//! The random weight matrices of the convergence study.

use std::f32::consts::{FRAC_1_SQRT_2, SQRT_2};
use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ceilnet_compute::{SeededRng, fill_normal};
use ceilnet_dynamics::nalgebra::DMatrix;
use ceilnet_dynamics::{Coupling, Triangle, Weights};
use rand::RngExt;

use super::Convergence;
use crate::Group;

pub(super) const DISTRIBUTION_NAMES: &[&str] = &["normal", "uniform", "sign"];

type SampleMatrix = dyn Fn(&mut SeededRng, usize) -> Result<DMatrix<f64>> + Send + Sync;

/// A user's weight distribution, for [`Convergence::weight_function`].
#[derive(Clone)]
pub struct WeightFunction(Arc<SampleMatrix>);

impl WeightFunction {
    /// Wraps `sample_matrix`, which draws an N x N matrix from a trial's generator and N.
    ///
    /// The study adds [`diagonal`](Convergence::diagonal) to the matrix's diagonal and applies
    /// [`density`](Convergence::density). It does not symmetrize or rescale the matrix.
    pub fn new(
        sample_matrix: impl Fn(&mut SeededRng, usize) -> Result<DMatrix<f64>> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(sample_matrix))
    }
}

impl fmt::Debug for WeightFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("WeightFunction")
    }
}

impl PartialEq for WeightFunction {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The validated weight parameters of a study.
#[derive(Clone, Copy)]
pub(super) struct WeightEnsemble<'a> {
    study: &'a Convergence,
    distribution: Distribution<'a>,
}

#[derive(Clone, Copy)]
enum Distribution<'a> {
    Normal,
    /// An odd, monotonic function of each normal weight (a Gaussian copula). It preserves symmetry,
    /// independence and antisymmetry, so `asymmetry` keeps its meaning at 0, 1 and 2.
    Transformed(fn(f32) -> f32),
    Custom(&'a WeightFunction),
}

impl<'a> WeightEnsemble<'a> {
    pub(super) fn new(study: &'a Convergence) -> Result<Self> {
        let Convergence { diagonal, asymmetry, density, ref weights, .. } = *study;
        ensure!(
            diagonal.abs() < 1e30,
            "`diagonal` must be below 1e30 in magnitude, got {diagonal}"
        );
        ensure!(
            (0.0..=2.0).contains(&asymmetry),
            "`asymmetry` must be from 0 to 2, got {asymmetry}"
        );
        ensure!((0.0..=1.0).contains(&density), "`density` must be from 0 to 1, got {density}");
        let distribution = match (&study.weight_function, weights.as_str()) {
            (Some(_), _) if asymmetry != 0.0 => bail!(
                "`asymmetry` must be 0 with the function `{weights}`, which draws the whole \
                 matrix, got {asymmetry}"
            ),
            (Some(function), _) => Distribution::Custom(function),
            (None, "normal") => Distribution::Normal,
            // erf maps a normal variable of variance ½ to a uniform one on [-1, 1], of variance ⅓.
            (None, "uniform") => {
                Distribution::Transformed(|weight| 3f32.sqrt() / SQRT_2 * libm::erff(weight))
            }
            (None, "sign") => Distribution::Transformed(|weight| FRAC_1_SQRT_2.copysign(weight)),
            (None, _) => {
                bail!("`weights` must be one of {}, got {weights:?}", DISTRIBUTION_NAMES.join(", "))
            }
        };
        Ok(Self { study, distribution })
    }

    pub(super) fn is_normal(&self) -> bool {
        matches!(self.distribution, Distribution::Normal)
    }

    /// Returns whether [`sample_symmetric`](Self::sample_symmetric) draws the weights.
    pub(super) fn is_triangle(&self) -> bool {
        self.study.asymmetry == 0.0 && !matches!(self.distribution, Distribution::Custom(_))
    }

    /// Estimates the peak memory of a trial, per entry of its weight matrix.
    pub(super) fn estimate_bytes_per_weight(&self) -> usize {
        match self.distribution {
            Distribution::Custom(_) => 24,
            _ if self.study.asymmetry == 0.0 => 6,
            _ => 15,
        }
    }

    /// Draws the W of the single trial of `group`, whose network generator is `rng`.
    ///
    /// Normal weights are the sum of a symmetric and an antisymmetric Gaussian matrix, whose entries
    /// have variances that sum to ½. At zero asymmetry this is the paper's (R + Rᵀ)/2, which has
    /// independent entries of variance ½ below its diagonal.
    pub(super) fn sample_weights(
        &self,
        group: &Group,
        rng: &mut SeededRng,
    ) -> Result<Arc<dyn Coupling>> {
        let Convergence { neurons: n, diagonal, asymmetry, ref weights, .. } = *self.study;
        let mut matrix = match self.distribution {
            Distribution::Custom(WeightFunction(sample_matrix)) => {
                let matrix = sample_matrix(rng, n)?;
                let (row_count, column_count) = matrix.shape();
                ensure!(
                    (row_count, column_count) == (n, n),
                    "`{weights}` must return a {n} x {n} matrix, got {row_count} x {column_count}"
                );
                matrix
            }
            _ if asymmetry == 0.0 => return Ok(Arc::new(self.sample_symmetric(group, rng)?)),
            _ => self.sample_asymmetric(rng)?,
        };
        (0..n).for_each(|neuron| matrix[(neuron, neuron)] += diagonal);
        for (i, j) in self.sample_disconnected_pairs(group) {
            (matrix[(i, j)], matrix[(j, i)]) = (0.0, 0.0);
        }
        matrix.into_coupling().with_context(|| format!("the weights that `{weights}` drew"))
    }

    pub(super) fn sample_symmetric(&self, group: &Group, rng: &mut SeededRng) -> Result<Triangle> {
        let mut entries = self.sample_normal_triangle(0.5, rng);
        if let Distribution::Transformed(transform) = self.distribution {
            entries.iter_mut().for_each(|entry| *entry = transform(*entry));
        }
        let get_index = |row: usize, column: usize| row * (row + 1) / 2 + column;
        for neuron in 0..self.study.neurons {
            entries[get_index(neuron, neuron)] = self.study.diagonal as f32;
        }
        for (row, column) in self.sample_disconnected_pairs(group) {
            entries[get_index(row, column)] = 0.0;
        }
        Ok(Triangle::new(entries)?)
    }

    /// Draws a matrix with a zero diagonal.
    fn sample_asymmetric(&self, rng: &mut SeededRng) -> Result<DMatrix<f64>> {
        let Convergence { neurons: n, asymmetry, .. } = *self.study;
        let symmetric = Triangle::new(self.sample_normal_triangle(0.5 - asymmetry / 4.0, rng))?;
        let skew = Triangle::new(self.sample_normal_triangle(asymmetry / 4.0, rng))?;
        Ok(DMatrix::from_fn(n, n, |i, j| {
            let weight = symmetric.get(i, j) + f64::from(i.cmp(&j) as i8) * skew.get(i, j);
            match self.distribution {
                _ if i == j => 0.0,
                Distribution::Transformed(transform) => transform(weight as f32).into(),
                _ => weight,
            }
        }))
    }

    /// Draws the lower triangle of a matrix, row by row.
    fn sample_normal_triangle(&self, variance: f64, rng: &mut SeededRng) -> Vec<f32> {
        let mut entries = vec![0.0; self.study.neurons * (self.study.neurons + 1) / 2];
        fill_normal(rng, variance.sqrt() as f32, &mut entries);
        entries
    }

    /// Draws the pairs `(row, column)`, below the diagonal, that `density` disconnects. They have
    /// their own generator, so that the rest of the network is the same at every density.
    fn sample_disconnected_pairs(&self, group: &Group) -> impl Iterator<Item = (usize, usize)> {
        let Convergence { neurons, density, .. } = *self.study;
        let pairs = (density < 1.0).then(|| {
            let mut rng = group.create_trial_rng(group.trials.start);
            (0..neurons)
                .flat_map(|row| (0..row).map(move |column| (row, column)))
                .filter(move |_| !rng.random_bool(density))
        });
        pairs.into_iter().flatten()
    }
}
