//! Dense weights: one replica, with 16 variables in the lanes.
//!
//! With replicas in the lanes, a move in any one of them costs a pass over all their neighbours. Here
//! it costs a sixteenth of that, and one long annealing run finds lower energies than many short ones.

use ceilnet_compute::{Buffer, LANES, instruction_set};
use ceilnet_engine::Matrix;
use ceilnet_neuron::Level;
use fearless_simd::{dispatch, f32x16, prelude::*};

use super::slice::{Variables, load_budgets, load_uniforms};
use super::sparse::SWEEPS_PER_REFRESH;
use super::{Annealer, RandomTable, Replicas};
use crate::model::{NeuronCost, NeuronCosts};

type Lanes = [f32; LANES];

pub(super) struct Dense {
    /// Row-major. Like `a` and `max_level`, each row is padded with fixed variables.
    weights: Buffer<Lanes>,
    a: Buffer<Lanes>,
    max_level: Buffer<Lanes>,
}

impl Dense {
    pub(super) fn new(matrix: &Matrix, costs: &NeuronCosts) -> Self {
        let (n, width) = (costs.neurons.len(), costs.neurons.len().next_multiple_of(LANES));
        let mut weights = Buffer::<Lanes>::zeros(n * width / LANES);
        for (row, column) in
            weights.as_flattened_mut().chunks_mut(width).zip(matrix.weights().as_slice().chunks(n))
        {
            row.iter_mut().zip(column).for_each(|(to, &weight)| *to = weight as f32);
        }
        let collect_costs =
            |part: fn(&NeuronCost) -> f64| collect_padded(n, costs.neurons.iter().map(part));
        Self {
            weights,
            a: collect_costs(|cost| cost.a),
            max_level: collect_costs(|cost| cost.max_level.into()),
        }
    }
}

fn collect_padded(count: usize, values: impl Iterator<Item = f64>) -> Buffer<Lanes> {
    let mut lanes = Buffer::<Lanes>::zeros(count.div_ceil(LANES));
    lanes.as_flattened_mut().iter_mut().zip(values).for_each(|(lane, value)| *lane = value as f32);
    lanes
}

impl Annealer for Dense {
    fn create_replicas<'a>(&'a self, costs: &'a NeuronCosts) -> Box<dyn Replicas + 'a> {
        let zeros = || Buffer::zeros(self.a.len());
        Box::new(Replica { dense: self, costs, levels: zeros(), linear: zeros(), sweeps: 0 })
    }

    fn bytes_per_variable(&self) -> usize {
        8
    }
}

struct Replica<'a> {
    dense: &'a Dense,
    costs: &'a NeuronCosts,
    levels: Buffer<Lanes>,
    /// b - Σ wy.
    linear: Buffer<Lanes>,
    sweeps: usize,
}

impl Replicas for Replica<'_> {
    fn reset_to(&mut self, levels: &[Level]) {
        (self.levels, self.sweeps) =
            (collect_padded(levels.len(), levels.iter().map(|&level| level.into())), 0);
    }

    fn run_sweep(&mut self, temperature: f32, random_table: &mut RandomTable) {
        let (Dense { weights, a, max_level }, costs) = (self.dense, &self.costs.neurons);
        let needs_refresh = self.sweeps.is_multiple_of(SWEEPS_PER_REFRESH);
        if needs_refresh {
            self.linear = collect_padded(costs.len(), costs.iter().map(|cost| cost.b));
        }
        let (weights, levels, linear) = (&weights[..], &mut self.levels[..], &mut self.linear[..]);
        dispatch!(instruction_set(), simd => {
            for (row, &level) in weights.chunks(linear.len()).zip(levels.as_flattened()).filter(|_| needs_refresh) {
                subtract_scaled(simd, level, row, linear);
            }
            for (vector, levels) in levels.iter_mut().enumerate() {
                let (offset, mut later) = (random_table.lcg.next_offset(), !0);
                let budget = load_budgets(simd, random_table, offset, temperature);
                loop {
                    let variables = Variables {
                        levels: f32x16::load_array_ref(simd, levels),
                        linear: f32x16::load_array_ref(simd, &linear[vector]),
                        a: f32x16::load_array_ref(simd, &a[vector]),
                        max_level: f32x16::load_array_ref(simd, &max_level[vector]),
                    };
                    // Only the first move is applied, because it changes the fields of the later lanes.
                    let lane = (variables.find_moving_lanes(budget) & later).trailing_zeros() as usize;
                    if lane >= LANES {
                        break;
                    }
                    let step = variables.sample_steps(budget, load_uniforms(simd, random_table, offset))[lane];
                    levels[lane] += step;
                    subtract_scaled(simd, step, &weights[(vector * LANES + lane) * linear.len()..], linear);
                    later = !1 << lane;
                }
            }
        });
        self.sweeps += 1;
    }

    fn energies(&self) -> Vec<f64> {
        let variables = self.levels.as_flattened().iter().zip(self.linear.as_flattened());
        let terms = self.costs.neurons.iter().zip(variables);
        vec![
            terms
                .map(|(cost, (&y, &linear))| cost.compute_energy_term(linear.into(), y.into()))
                .sum(),
        ]
    }

    /// The only replica can only be copied to itself.
    fn copy_replicas(&mut self, _: &[[usize; 2]]) {}

    fn get_levels(&self, _: usize) -> Vec<Level> {
        self.levels.as_flattened()[..self.costs.neurons.len()]
            .iter()
            .map(|&level| level as Level)
            .collect()
    }
}

#[inline(always)]
fn subtract_scaled<S: Simd>(simd: S, factor: f32, row: &[Lanes], sums: &mut [Lanes]) {
    for (sums, weights) in sums.iter_mut().zip(row) {
        (f32x16::load_array_ref(simd, sums) - f32x16::load_array_ref(simd, weights) * factor)
            .store_array(sums);
    }
}
