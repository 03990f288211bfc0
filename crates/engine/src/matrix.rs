//! Dense N x N weights.

use ceilnet_compute::{add_columns, dot, fold_rows, parallel_map, vectorized};
use nalgebra::DMatrix;

use crate::transpose::{is_symmetric, upper_triangle_blocks};
use crate::{Conditions, Coupling, Error, mirror_lower, rounding_bound};

/// Maximum number of neurons for which an N x N matrix is allocated.
pub const MAX_DENSE_NEURONS: usize = 16_384;

/// Exclusive limit on a weight's magnitude, which keeps every field and energy finite.
pub(crate) const MAX_WEIGHT: f64 = 1e290;

/// A dense weight matrix. A run caches all fields, so an update that changes nothing takes constant
/// time.
#[derive(Clone, Debug)]
pub struct Matrix {
    weights: DMatrix<f64>,
    row_l1_norms: Vec<f64>,
    is_symmetric: bool,
}

impl Matrix {
    /// Creates a coupling from `weights`, whose row i has the input weights of neuron i.
    ///
    /// # Errors
    /// If `weights` is empty, not square or too large, or a weight is NaN or at least 1e290 in
    /// magnitude.
    pub fn new(weights: DMatrix<f64>) -> Result<Self, Error> {
        check_square(&weights)?;
        let is_symmetric = is_symmetric(&weights);
        Self::from_square(weights, is_symmetric)
    }

    /// Creates a symmetric matrix from the lower triangle and diagonal of `weights`.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_lower(mut weights: DMatrix<f64>) -> Result<Self, Error> {
        check_square(&weights)?;
        mirror_lower(&mut weights);
        Self::from_square(weights, true)
    }

    /// Creates the symmetric matrix `half` + `half`ᵀ.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_sum_with_transpose(mut half: DMatrix<f64>) -> Result<Self, Error> {
        let (n, entries) = (check_square(&half)?, half.as_mut_slice());
        for (i, j) in
            upper_triangle_blocks(n).flat_map(|(j, row_indices)| row_indices.map(move |i| (i, j)))
        {
            let sum = entries[j * n + i] + entries[i * n + j];
            (entries[j * n + i], entries[i * n + j]) = (sum, sum);
        }
        entries.iter_mut().step_by(n + 1).for_each(|diagonal| *diagonal *= 2.0);
        Self::from_square(half, true)
    }

    /// Returns the weight matrix W.
    pub fn weights(&self) -> &DMatrix<f64> {
        &self.weights
    }

    /// Returns the L1 norm Σⱼ |wᵢⱼ| of each row i.
    pub fn row_l1_norms(&self) -> &[f64] {
        &self.row_l1_norms
    }

    /// Returns whether W equals its transpose exactly.
    pub fn is_symmetric(&self) -> bool {
        self.is_symmetric
    }

    fn from_square(weights: DMatrix<f64>, is_symmetric: bool) -> Result<Self, Error> {
        let n = weights.nrows();
        let [row_l1_norms] = fold_rows(
            weights.as_slice(),
            &vec![(); n],
            #[inline(always)]
            |[norm], weight, ()| [norm + weight.abs()],
        );
        if !row_l1_norms.iter().all(|&norm| norm < MAX_WEIGHT)
            && let Some(index) = weights.iter().position(|w| w.is_nan() || w.abs() >= MAX_WEIGHT)
        {
            return Err(Error::Weight { row: index % n, column: index / n, value: weights[index] });
        }
        Ok(Self { weights, row_l1_norms, is_symmetric })
    }
}

impl Coupling for Matrix {
    fn neurons(&self) -> usize {
        self.row_l1_norms.len()
    }

    #[inline(always)]
    fn field(&self, neuron: usize, _: &[f64], fields: &[f64]) -> f64 {
        fields[neuron]
    }

    fn self_coupling(&self, neuron: usize) -> f64 {
        self.weights[(neuron, neuron)]
    }

    fn cache(&self, signals: &[f64]) -> Vec<f64> {
        let mut active: Vec<_> = signals.iter().copied().enumerate().collect();
        active.retain(|&(_, signal)| signal != 0.0);
        let mut fields = vec![0.0; signals.len()];
        self.moved(&active, &mut fields);
        fields
    }

    fn moved(&self, changes: &[(usize, f64)], fields: &mut [f64]) {
        add_columns(self.weights.as_slice(), changes, fields);
    }

    fn rounding(&self, neuron: usize) -> f64 {
        rounding_bound(self.neurons(), self.row_l1_norms[neuron])
    }

    fn compute_fields(&self, signals: &[f64]) -> Vec<f64> {
        if !self.is_symmetric {
            return self.cache(signals);
        }
        parallel_map(self.weights.as_slice().chunks(signals.len()), signals.len() / 2, |row| {
            vectorized(
                #[inline(always)]
                || dot(row, signals),
            )
        })
    }

    fn to_matrix(&self) -> Result<DMatrix<f64>, Error> {
        Ok(self.weights.clone())
    }

    fn conditions(&self) -> Option<Conditions> {
        let conditions_hold =
            self.is_symmetric && (0..self.neurons()).all(|i| self.self_coupling(i) >= 0.0);
        Some(if conditions_hold {
            Conditions::default()
        } else {
            Conditions::from_matrix(&self.weights)
        })
    }
}

/// Checks that a dense matrix for `neurons` neurons may be allocated, and returns `neurons`.
///
/// # Errors
/// If `neurons` is zero or exceeds [`MAX_DENSE_NEURONS`].
pub fn check_dense_size(neurons: usize) -> Result<usize, Error> {
    match neurons {
        0 => Err(Error::NotSquare { rows: 0, columns: 0 }),
        1..=MAX_DENSE_NEURONS => Ok(neurons),
        _ => Err(Error::TooManyNeurons(neurons)),
    }
}

fn check_square(matrix: &DMatrix<f64>) -> Result<usize, Error> {
    let (rows, columns) = matrix.shape();
    if rows == columns { check_dense_size(rows) } else { Err(Error::NotSquare { rows, columns }) }
}
