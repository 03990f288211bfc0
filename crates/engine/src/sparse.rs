//! Sparse weights in compressed sparse row (CSR) format. Time and memory are proportional to the
//! number of nonzero weights.

use std::ops::Range;

use ceilnet_compute::compute_fingerprint;
use nalgebra::DMatrix;

use crate::matrix::MAX_WEIGHT;
use crate::{Conditions, Coupling, Error, check_dense_size, rounding_bound};

/// Maximum number of neurons of a [`Sparse`] matrix.
pub const MAX_SPARSE_NEURONS: usize = 1 << 26;
/// Maximum number of entries of a [`Sparse`] matrix.
pub const MAX_SPARSE_ENTRIES: usize = 1 << 29;

/// A weight matrix in CSR format. It gives the same trajectories as its dense form, including ties.
#[derive(Clone, Debug, PartialEq)]
pub struct Sparse {
    /// Index of each row's first entry, followed by the number of entries.
    row_offsets: Vec<u32>,
    /// Column indices, ascending within each row.
    columns: Vec<u32>,
    weights: Vec<f64>,
}

impl Sparse {
    /// Creates a matrix from `(row, column, weight)` triplets in any order, summing duplicates. To
    /// avoid a copy it calls `entries` twice, and both calls must yield the same triplets.
    ///
    /// # Errors
    /// If `shape` is empty, not square or too large, there are too many entries, an index is out of
    /// bounds, or a weight is NaN or at least 1e290 in magnitude.
    pub fn new<I: IntoIterator<Item = (usize, usize, f64)>>(
        shape: [usize; 2],
        entries: impl Fn() -> I,
    ) -> Result<Self, Error> {
        let [neurons, columns] = shape;
        if neurons != columns || neurons == 0 {
            return Err(Error::NotSquare { rows: neurons, columns });
        }
        check_limit(neurons, "neurons", MAX_SPARSE_NEURONS)?;
        let (mut row_offsets, mut count) = (vec![0u32; neurons + 2], 0);
        for (row, column, value) in entries() {
            if row.max(column) >= neurons {
                return Err(Error::IndexOutOfBounds { row, column, neurons });
            } else if value.is_nan() || value.abs() >= MAX_WEIGHT {
                return Err(Error::Weight { row, column, value });
            }
            count += 1;
            check_limit(count, "entries", MAX_SPARSE_ENTRIES)?;
            row_offsets[row + 2] += 1;
        }
        (2..row_offsets.len()).for_each(|row| row_offsets[row] += row_offsets[row - 1]);
        // The offset of row r is now at index r + 1. Filling the row advances it to the offset of
        // row r + 1.
        let (mut columns, mut weights) = (vec![0; count], vec![0.0; count]);
        for (row, column, weight) in entries() {
            let index = row_offsets[row + 1] as usize;
            (columns[index], weights[index]) = (column as u32, weight);
            row_offsets[row + 1] += 1;
        }
        row_offsets.pop();
        Ok(Self { row_offsets, columns, weights }.into_canonical())
    }

    /// Creates a matrix from the nonzero entries of a dense `matrix`.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn from_matrix(matrix: &DMatrix<f64>) -> Result<Self, Error> {
        let (rows, columns) = matrix.shape();
        Self::new([rows, columns], || {
            let entries = matrix.iter().enumerate().filter(|(_, weight)| **weight != 0.0);
            entries.map(|(index, &weight)| (index % rows, index / rows, weight))
        })
    }

    /// Returns the ascending column indices and the weights of the inputs of `neuron`.
    #[inline(always)]
    pub fn row(&self, neuron: usize) -> (&[u32], &[f64]) {
        (&self.columns[self.row_range(neuron)], &self.weights[self.row_range(neuron)])
    }

    /// Returns the index range of the row of `neuron` within [`entries`](Self::entries).
    #[inline(always)]
    pub fn row_range(&self, neuron: usize) -> Range<usize> {
        self.row_offsets[neuron] as usize..self.row_offsets[neuron + 1] as usize
    }

    /// Returns every nonzero `(row, column, weight)`, in row-major order.
    pub fn entries(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        (0..self.neurons()).flat_map(|row| {
            let (columns, weights) = self.row(row);
            columns
                .iter()
                .zip(weights)
                .map(move |(&column, &weight)| (row, column as usize, weight))
        })
    }

    /// Returns the weight at `row` and `column`, or zero if none is stored.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (columns, weights) = self.row(row);
        columns.binary_search(&(column as u32)).map_or(0.0, |index| weights[index])
    }

    /// Returns whether W equals its transpose: then the fingerprints of mirrored entries cancel.
    fn is_symmetric(&self) -> bool {
        let hash = |(i, j, weight): (usize, usize, f64)| {
            compute_fingerprint(&[(i.min(j) as u64) << 32 | i.max(j) as u64, weight.to_bits()])
        };
        self.entries().filter(|(i, j, _)| i != j).map(hash).fold(0, |sum, hash| sum ^ hash) == 0
    }

    /// Sorts each row, sums duplicate entries and removes zeros.
    fn into_canonical(mut self) -> Self {
        let (mut row, mut entry_count) = (Vec::new(), 0);
        for neuron in 0..self.neurons() {
            let (columns, weights) = self.row(neuron);
            row.clear();
            row.extend(columns.iter().copied().zip(weights.iter().copied()));
            row.sort_by_key(|&(column, _)| column);
            self.row_offsets[neuron] = entry_count as u32;
            for duplicates in row.chunk_by(|a, b| a.0 == b.0) {
                self.columns[entry_count] = duplicates[0].0;
                self.weights[entry_count] = duplicates.iter().map(|(_, weight)| weight).sum();
                entry_count += usize::from(self.weights[entry_count] != 0.0);
            }
        }
        let last = self.neurons();
        self.row_offsets[last] = entry_count as u32;
        self.columns.truncate(entry_count);
        self.weights.truncate(entry_count);
        self
    }
}

impl Coupling for Sparse {
    fn neurons(&self) -> usize {
        self.row_offsets.len() - 1
    }

    #[inline(always)]
    fn field(&self, neuron: usize, signals: &[f64], _: &[f64]) -> f64 {
        let (columns, weights) = self.row(neuron);
        columns.iter().zip(weights).map(|(&column, weight)| weight * signals[column as usize]).sum()
    }

    #[inline(always)]
    fn self_coupling(&self, neuron: usize) -> f64 {
        self.get(neuron, neuron)
    }

    /// Uses the dense matrix's bound, so that both formats have the same ties.
    #[inline(always)]
    fn rounding(&self, neuron: usize) -> f64 {
        rounding_bound(self.neurons(), self.row(neuron).1.iter().map(|weight| weight.abs()).sum())
    }

    fn to_matrix(&self) -> Result<DMatrix<f64>, Error> {
        let n = check_dense_size(self.neurons())?;
        let mut matrix = DMatrix::zeros(n, n);
        self.entries().for_each(|(row, column, weight)| matrix[(row, column)] = weight);
        Ok(matrix)
    }

    fn parameter_count(&self) -> usize {
        self.weights.len()
    }

    fn conditions(&self) -> Option<Conditions> {
        let mut column_maxima = vec![0.0; self.neurons()];
        self.entries()
            .for_each(|(_, j, weight)| column_maxima[j] = weight.abs().max(column_maxima[j]));
        // Looking up each mirrored entry misses the cache, so it is skipped where it can't fail.
        let suspect_count = if self.is_symmetric() { 0 } else { usize::MAX };
        let pairs = self.entries().take(suspect_count).map(|(i, j, _)| (i.min(j), i.max(j)));
        Some(Conditions::from_weights(|i, j| self.get(i, j), &column_maxima, pairs))
    }
}

fn check_limit(found: usize, name: &'static str, limit: usize) -> Result<(), Error> {
    if found <= limit { Ok(()) } else { Err(Error::TooLarge { found, name, limit }) }
}
