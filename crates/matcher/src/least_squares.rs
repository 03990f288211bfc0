//! Ridge regression of one plane of a cue on regressors derived from a pattern.

use ceilnet_compute::vectorized;
use nalgebra::{DMatrix, DVector};

use crate::grid::Cells;
use crate::planes::{dot_planes, map_planes, multiply_planes, sum_plane};

/// Predicts a plane as `base` plus a linear combination of `regressors`.
pub(crate) struct LinearModel {
    pub(crate) base: Vec<f32>,
    pub(crate) regressors: Vec<Vec<f32>>,
}

pub(crate) struct LeastSquaresFit {
    pub(crate) base: Vec<f32>,
    pub(crate) predicted: Vec<f32>,
    pub(crate) residual: Vec<f32>,
    pub(crate) variance: f64,
    /// The covariance between residuals in the same cell, and its standard error.
    pub(crate) cell_covariance: f64,
    pub(crate) cell_covariance_error: f64,
    pub(crate) coefficients: DVector<f64>,
    /// The number of non-zero regressors. The chroma regressors of a gray image are zero.
    pub(crate) degrees_of_freedom: f64,
    /// The regressors times the pixel weights, and the inverse of their Gram matrix.
    weighted_regressors: Vec<Vec<f32>>,
    inverse_gram: DMatrix<f64>,
}

impl LeastSquaresFit {
    /// Fits `model` to `cue` by the normal equations. `pair_count` is the number of ordered pixel
    /// pairs within `cells`, and `min_variance` is a lower bound on the residual variance.
    pub(crate) fn new(
        cue: &[f32],
        weights: &[f32],
        model: LinearModel,
        (cells, pair_count): (Cells, f64),
        min_variance: f64,
    ) -> Self {
        let weighted_regressors: Vec<_> =
            model.regressors.iter().map(|regressor| multiply_planes(regressor, weights)).collect();
        // The ridge keeps the matrix positive definite when regressors are zero or collinear.
        let gram_entry = |i: usize, j: usize| match i.cmp(&j) {
            std::cmp::Ordering::Less => 0.0,
            std::cmp::Ordering::Equal => {
                dot_planes(&weighted_regressors[i], &weighted_regressors[i]) * (1.0 + 1e-6) + 1e-9
            }
            std::cmp::Ordering::Greater => {
                dot_planes(&weighted_regressors[i], &weighted_regressors[j])
            }
        };
        let size = weighted_regressors.len();
        let degrees_of_freedom = weighted_regressors
            .iter()
            .filter(|regressor| regressor.iter().any(|&value| value != 0.0))
            .count() as f64;
        let inverse_gram = DMatrix::from_fn(size, size, gram_entry)
            .cholesky()
            .map_or_else(|| DMatrix::zeros(size, size), |factor| factor.inverse());
        let coefficients = &inverse_gram
            * compute_dot_products(
                &weighted_regressors,
                &map_planes([cue, &model.base], move |[cue, base]| cue - base),
            );
        let base = model.base.clone();
        let predicted = model.predict(&coefficients);
        let residual = map_planes([cue, &predicted, weights], move |[cue, predicted, weight]| {
            weight * (cue - predicted)
        });
        let (squared_error, cell_sums) =
            (dot_planes(&residual, &residual), cells.sum_cells(&residual));
        let variance =
            (squared_error / (sum_plane(weights) - degrees_of_freedom).max(1.0)).max(min_variance);
        let cell_covariance =
            ((dot_planes(&cell_sums, &cell_sums) - squared_error) / pair_count).max(0.0);
        let cell_covariance_error = variance * (2.0 / pair_count).sqrt();
        Self {
            base,
            predicted,
            residual,
            variance,
            cell_covariance,
            cell_covariance_error,
            coefficients,
            degrees_of_freedom,
            weighted_regressors,
            inverse_gram,
        }
    }

    /// Returns the squared norm of the projection of `direction` onto the regressors' span.
    pub(crate) fn compute_projected_squared_norm(
        &self,
        direction: impl FnOnce() -> Vec<f32>,
    ) -> f64 {
        if self.weighted_regressors.is_empty() {
            return 0.0;
        }
        let projections = compute_dot_products(&self.weighted_regressors, &direction());
        projections.dot(&(&self.inverse_gram * &projections))
    }
}

impl LinearModel {
    pub(crate) fn predict(self, coefficients: &DVector<f64>) -> Vec<f32> {
        let mut sum = self.base;
        vectorized(
            #[inline(always)]
            || {
                for (regressor, &factor) in self.regressors.iter().zip(coefficients) {
                    let pairs = sum.iter_mut().zip(regressor);
                    pairs.for_each(|(sum, value)| *sum += factor as f32 * value);
                }
            },
        );
        sum
    }
}

fn compute_dot_products(weighted_regressors: &[Vec<f32>], plane: &[f32]) -> DVector<f64> {
    DVector::from_iterator(
        weighted_regressors.len(),
        weighted_regressors.iter().map(|regressor| dot_planes(regressor, plane)),
    )
}
