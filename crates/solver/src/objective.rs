//! Objective functions in the form that the user stated them: their values and their coefficients.

use std::sync::Arc;

use ceilnet_compute::{checkpoint, dot, sum_terms, vectorized};
use ceilnet_engine::nalgebra::DMatrix;
use ceilnet_engine::{Coupling, MAX_DENSE_NEURONS, Matrix};

use crate::exact::ExactSum;
use crate::model::{ModelBuilder, QuadraticModel};
use crate::{Edge, Error, Sparse};

/// A value whose terms cancel by more than this factor is recomputed exactly.
const MAX_CANCELLATION: f64 = 1e3;

/// The row, the column and the value of a matrix entry.
type Entry = (u32, u32, f64);

pub(crate) enum Objective {
    /// xᵀQx + cᵀx + `constant`.
    Quadratic { q: Products, linear: Vec<f64>, constant: f64 },
    /// The total weight of the edges whose ends differ.
    Cut(Vec<Edge>),
    /// ‖Ax - b‖², with the entries of A sorted by row.
    SquaredResidual { a: Vec<Entry>, b: Vec<f64> },
}

impl Objective {
    /// Returns the value at `x`. Cancellation costs it at most three digits.
    pub(crate) fn evaluate_at(&self, x: &[f64]) -> f64 {
        let (value, magnitude) = self.estimate_value(x);
        // Adding zero turns -0 into 0.
        if magnitude <= MAX_CANCELLATION * value.abs() {
            value + 0.0
        } else {
            self.evaluate_compensated(x, magnitude)
                .unwrap_or_else(|| self.evaluate_exactly(x).to_f64())
        }
    }

    /// Returns the value of a dense quadratic form, if double-double sums determine it to the last
    /// place. They vectorise, and an exact sum doesn't. `magnitude` is that of `estimate_value`.
    fn evaluate_compensated(&self, x: &[f64], magnitude: f64) -> Option<f64> {
        let Self::Quadratic { q: q @ Products::Dense(matrix), linear, constant } = self else {
            return None;
        };
        let mut sum = ExactSum::default();
        sum.add(*constant);
        let columns = matrix.weights().as_slice().chunks(x.len()).enumerate();
        for (i, column) in columns.filter(|&(i, _)| x[i] != 0.0) {
            // This rounds every term to a multiple of one power of two, so their sum is exact.
            let offset = 3.0 * q.compute_field(i, x).1;
            let round = |term: f64| (term + offset) - offset;
            let [high, low] = vectorized(
                #[inline(always)]
                || {
                    [
                        sum_terms(column, x, |q, x| round(q * x)),
                        sum_terms(column, x, |q, x| q.mul_add(x, -round(q * x))),
                    ]
                },
            );
            [high, low, linear[i]].into_iter().for_each(|part| sum.add_product(part, x[i]));
        }
        let max_error = magnitude * (2.0 * x.len() as f64 * f64::EPSILON).powi(2);
        Some(sum.to_f64()).filter(|value| max_error <= f64::EPSILON * value.abs())
    }

    /// Returns the value in floating point, and the magnitude that its rounding error scales with.
    fn estimate_value(&self, x: &[f64]) -> (f64, f64) {
        let (mut value, mut magnitude) = (0.0, 0.0);
        let mut add_term = |term: f64, term_magnitude: f64| {
            (value, magnitude) = (value + term, magnitude + term_magnitude.abs());
        };
        match self {
            Self::Quadratic { q, linear, constant } => {
                add_term(*constant, *constant);
                for (i, (&c, &x_i)) in
                    linear.iter().zip(x).enumerate().filter(|(i, _)| x[*i] != 0.0)
                {
                    let (field, field_magnitude) = q.compute_field(i, x);
                    add_term(x_i * (field + c), x_i * (field_magnitude + c.abs()));
                }
            }
            Self::Cut(edges) => {
                edges
                    .iter()
                    .map(|edge| compute_cut_term(edge, x))
                    .for_each(|term| add_term(term, term));
            }
            Self::SquaredResidual { a, b } => {
                let mut residuals: Vec<_> = b.iter().map(|b| (-b, b.abs())).collect();
                for &(row, column, entry) in a {
                    let (term, sums) = (entry * x[column as usize], &mut residuals[row as usize]);
                    *sums = (sums.0 + term, sums.1 + term.abs());
                }
                // The second term covers a residual that rounds to zero.
                residuals
                    .into_iter()
                    .for_each(|(r, size)| add_term(r * r, size * (r.abs() + f64::EPSILON * size)));
            }
        }
        (value, magnitude)
    }

    pub(crate) fn evaluate_exactly(&self, x: &[f64]) -> ExactSum {
        let mut sum = ExactSum::default();
        match self {
            Self::Quadratic { q, linear, constant } => {
                sum.add(*constant);
                linear.iter().zip(x).for_each(|(&c, &x_i)| sum.add_product(c, x_i));
                q.entries()
                    .filter(|&(i, j, _)| x[i] != 0.0 && x[j] != 0.0)
                    .for_each(|(i, j, entry)| sum.add_triple_product(entry, x[i], x[j]));
            }
            Self::Cut(edges) => edges.iter().for_each(|edge| sum.add(compute_cut_term(edge, x))),
            Self::SquaredResidual { a, b } => {
                let mut entries = a.iter().peekable();
                for (row, b) in (0..).zip(b) {
                    let mut residual = ExactSum::default();
                    residual.add(-b);
                    while let Some(&(_, column, entry)) = entries.next_if(|entry| entry.0 == row) {
                        residual.add_product(entry, x[column as usize]);
                    }
                    sum.add_square(&residual);
                }
            }
        }
        sum
    }

    /// Bounds the sum of the magnitudes of the expanded objective's variable terms, where each |xᵢ|
    /// is at most `sizes[i]`. Also returns whether all their coefficients are integers.
    pub(crate) fn bound_terms(&self, sizes: &[f64]) -> (f64, bool) {
        let mut all_integers = true;
        let mut measure = |coefficient: f64| {
            all_integers &= coefficient.fract() == 0.0;
            coefficient.abs()
        };
        let magnitude = match self {
            Self::Quadratic { q, linear, .. } => {
                let products: f64 =
                    q.entries().map(|(i, j, q)| measure(q) * sizes[i] * sizes[j]).sum();
                products + linear.iter().zip(sizes).map(|(&c, size)| measure(c) * size).sum::<f64>()
            }
            Self::Cut(edges) => {
                let bound_edge = |&(i, j, weight): &Edge| {
                    measure(weight) * (1.0 + sizes[i as usize] + sizes[j as usize]).powi(2)
                };
                edges.iter().map(bound_edge).sum()
            }
            Self::SquaredResidual { a, b } => {
                let mut rows: Vec<f64> = b.iter().map(|&b| measure(b)).collect();
                a.iter().for_each(|&(row, column, entry)| {
                    rows[row as usize] += measure(entry) * sizes[column as usize]
                });
                dot(&rows, &rows)
            }
        };
        (magnitude, all_integers)
    }

    /// An upper bound on the number of terms that an evaluation sums.
    pub(crate) fn term_count(&self) -> usize {
        match self {
            Self::Quadratic { q, linear, .. } => q.entry_count() + linear.len(),
            Self::Cut(edges) => edges.len(),
            Self::SquaredResidual { a, b } => a.len() + b.len(),
        }
    }

    /// Expands the objective into products and linear terms, and passes them to `builder`.
    pub(crate) fn build_model(&self, builder: ModelBuilder<'_>) -> Result<QuadraticModel, Error> {
        let n = builder.bounds.len();
        match self {
            Self::Quadratic { q, linear, .. } => builder.build_from(|| q.entries(), linear),
            Self::Cut(edges) => {
                // An edge is cut if x + y - 2xy is 1.
                let non_loops = || {
                    edges
                        .iter()
                        .map(|&(i, j, weight)| (i as usize, j as usize, weight))
                        .filter(|(i, j, _)| i != j)
                };
                let mut degrees = vec![0.0; n];
                non_loops().for_each(|(i, j, weight)| {
                    [i, j].into_iter().for_each(|end| degrees[end] += weight)
                });
                builder.build_from(
                    || non_loops().map(|(i, j, weight)| (i, j, -2.0 * weight)),
                    &degrees,
                )
            }
            Self::SquaredResidual { a, b } => {
                let mut linear = vec![0.0; n];
                a.iter().for_each(|&(row, column, entry)| {
                    linear[column as usize] -= 2.0 * entry * b[row as usize]
                });
                let rows: Vec<_> = a.chunk_by(|first, second| first.0 == second.0).collect();
                // Where the rows overlap much, a matrix product computes AᵀA faster and in less memory.
                let pair_count: usize = rows.iter().map(|row| row.len().pow(2)).sum();
                if n <= MAX_DENSE_NEURONS && pair_count > n * n {
                    let gram = compute_gram_matrix(&rows, n)?;
                    return builder.build_from(|| iterate_dense_entries(&gram), &linear);
                }
                let multiply = |x: &Entry, y: &Entry| (x.1 as usize, y.1 as usize, x.2 * y.2);
                let products = || {
                    rows.iter().flat_map(|row| {
                        row.iter().flat_map(|x| row.iter().map(move |y| multiply(x, y)))
                    })
                };
                builder.build_from(products, &linear)
            }
        }
    }
}

fn compute_cut_term(&(i, j, weight): &Edge, x: &[f64]) -> f64 {
    weight * (x[i as usize] - x[j as usize]).abs()
}

/// The matrix Q of a quadratic form.
pub(crate) enum Products {
    Sparse(Arc<Sparse>),
    Dense(Arc<Matrix>),
}

impl Products {
    pub(crate) fn new(q: &Arc<dyn Coupling>) -> Result<Self, Error> {
        Ok(match (q.downcast(), q.downcast()) {
            (Some(sparse), _) => Self::Sparse(sparse),
            (_, Some(matrix)) => Self::Dense(matrix),
            _ => Self::Dense(Arc::new(Matrix::new(q.to_matrix()?)?)),
        })
    }

    fn entry_count(&self) -> usize {
        match self {
            Self::Sparse(sparse) => sparse.row_range(sparse.neurons() - 1).end,
            Self::Dense(matrix) => matrix.weights().len(),
        }
    }

    /// Returns the dot product of `x` with row `i` of a sparse Q or column `i` of a dense one, and
    /// the sum of its terms' magnitudes.
    fn compute_field(&self, i: usize, x: &[f64]) -> (f64, f64) {
        match self {
            Self::Sparse(sparse) => {
                let (columns, entries) = sparse.row(i);
                let terms = columns.iter().zip(entries).map(|(&j, entry)| entry * x[j as usize]);
                terms
                    .fold((0.0, 0.0), |(sum, magnitude), term| (sum + term, magnitude + term.abs()))
            }
            Self::Dense(matrix) => {
                let column = &matrix.weights().as_slice()[i * x.len()..][..x.len()];
                vectorized(
                    #[inline(always)]
                    || (dot(column, x), sum_terms(column, x, |q, x| (q * x).abs())),
                )
            }
        }
    }

    fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let (sparse, dense) = match self {
            Self::Sparse(sparse) => (Some(sparse.entries()), None),
            Self::Dense(matrix) => (None, Some(iterate_dense_entries(matrix.weights()))),
        };
        sparse.into_iter().flatten().chain(dense.into_iter().flatten())
    }
}

/// Iterates over the nonzero entries of the transpose of `q`, which has the same quadratic form.
fn iterate_dense_entries(q: &DMatrix<f64>) -> impl Iterator<Item = (usize, usize, f64)> {
    q.as_slice().chunks(q.nrows()).enumerate().flat_map(|(j, column)| {
        (0..).zip(column).filter(|(_, q)| **q != 0.0).map(move |(i, &q)| (j, i, q))
    })
}

/// Computes AᵀA from blocks of 256 rows of A.
fn compute_gram_matrix(rows: &[&[Entry]], column_count: usize) -> Result<DMatrix<f64>, Error> {
    let mut gram = DMatrix::zeros(column_count, column_count);
    for rows in rows.chunks(256) {
        checkpoint()?;
        let mut block = DMatrix::zeros(column_count, rows.len());
        for (index, row) in rows.iter().enumerate() {
            row.iter().for_each(|&(_, column, value)| block[(column as usize, index)] += value);
        }
        gram.gemm(1.0, &block, &block.transpose(), 1.0);
    }
    Ok(gram)
}
