//! The fields of a state that changes by chains of moves, most of which are undone.

use ceilnet_compute::{add_scaled, vectorized};
use ceilnet_neuron::Level;

use crate::model::QuadraticModel;
use crate::weights::Weights;

/// Each variable's field Σⱼ wᵢⱼ yⱼ, updated lazily.
///
/// Applying a move costs a pass over its variable's weights, and undoing it costs another. A short
/// chain reads only a few fields, so it is cheaper to keep its moves pending and to correct each
/// field that is read.
pub(super) struct Fields<'a> {
    weights: &'a Weights,
    /// The weights as a full matrix, if they fit. Without it, nothing can be read while moves are pending.
    table: Option<&'a [f64]>,
    values: Vec<f64>,
    /// The variable and the change of level of each move in the chain.
    moves: Vec<(usize, f64)>,
    /// The number of `moves` that `values` includes.
    applied_count: usize,
    /// The operations that applying the other moves would take.
    pending_cost: usize,
    /// The operations so far, which the owner resets.
    pub(super) operation_count: usize,
}

impl<'a> Fields<'a> {
    pub(super) fn new(
        model: &'a QuadraticModel,
        table: Option<&'a [f64]>,
        levels: &[Level],
    ) -> Self {
        let (weights, values) = (&model.weights, model.compute_fields(levels));
        Self {
            weights,
            table,
            values,
            moves: Vec::new(),
            applied_count: 0,
            pending_cost: 0,
            operation_count: 0,
        }
    }

    /// Must precede reading about `read_count` fields after a move.
    #[inline(always)]
    pub(super) fn prepare_reads(&mut self, read_count: usize) {
        let correction_cost = read_count * (self.moves.len() - self.applied_count);
        if self.table.is_some() && correction_cost < 2 * self.pending_cost {
            self.operation_count += correction_cost;
        } else {
            self.apply_pending_moves();
        }
    }

    #[inline(always)]
    pub(super) fn get_field(&self, variable: usize) -> f64 {
        let (table, n) = (self.table.unwrap_or_default(), self.values.len());
        let pending = self.moves[self.applied_count..].iter();
        pending.fold(self.values[variable], |field, &(moved, step)| {
            field + table[moved * n + variable] * step
        })
    }

    #[inline(always)]
    pub(super) fn get_weight(&self, i: usize, j: usize) -> f64 {
        self.table
            .map_or_else(|| self.weights.get_entry(i, j), |table| table[i * self.values.len() + j])
    }

    #[inline(always)]
    pub(super) fn push_move(&mut self, variable: usize, step: f64) {
        self.moves.push((variable, step));
        self.pending_cost += self.estimate_update_cost(variable);
    }

    /// Keeps the chain's moves.
    pub(super) fn commit_chain(&mut self) {
        self.apply_pending_moves();
        self.moves.clear();
        self.applied_count = 0;
    }

    /// Discards the chain's moves.
    #[inline(always)]
    pub(super) fn undo_chain(&mut self) {
        for index in 0..self.applied_count {
            self.add_weights(self.moves[index].0, -self.moves[index].1);
        }
        self.moves.clear();
        (self.applied_count, self.pending_cost) = (0, 0);
    }

    fn apply_pending_moves(&mut self) {
        for index in self.applied_count..self.moves.len() {
            self.add_weights(self.moves[index].0, self.moves[index].1);
        }
        (self.applied_count, self.pending_cost) = (self.moves.len(), 0);
    }

    fn add_weights(&mut self, variable: usize, factor: f64) {
        self.operation_count += self.estimate_update_cost(variable);
        let values = &mut self.values[..];
        match self.weights {
            Weights::Sparse(sparse) => {
                let (neighbours, weights) = sparse.row(variable);
                neighbours
                    .iter()
                    .zip(weights)
                    .for_each(|(&j, weight)| values[j as usize] += factor * weight);
            }
            Weights::Dense(matrix) => vectorized(
                #[inline(always)]
                || {
                    add_scaled(
                        values,
                        factor,
                        &matrix.weights().as_slice()[variable * values.len()..],
                    )
                },
            ),
        }
    }

    #[inline(always)]
    fn estimate_update_cost(&self, variable: usize) -> usize {
        match self.weights {
            Weights::Sparse(sparse) => sparse.row_range(variable).len(),
            Weights::Dense(_) => self.values.len() / 4,
        }
    }
}
